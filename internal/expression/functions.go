package expression

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"

	"github.com/settle/settle/internal/expression/budget"
)

// function is the form in which expr-lang calls Go. It turns a panic into an error.
type function = func(args ...any) (any, error)

var builtins = sync.OnceValue(func() conf.FunctionsTable {
	table := conf.FunctionsTable{}
	for _, f := range builtin.Builtins {
		table[f.Name] = f
	}
	return table
})

// functions holds what expressions can call beside the built-ins, or in their place.
var functions = sync.OnceValue(func() conf.FunctionsTable {
	all := sprigFunctions()
	all["asInt"] = adapt("asInt", builtin.Int)
	all["asFloat"] = adapt("asFloat", builtin.Float)
	all["toJson"] = adapt("toJson", toJSON)
	addNumberFunctions(all)
	for _, name := range []string{"uniq", "trim"} {
		all[name] = builtins()[name].Func // They are listed here only so that they can be given a price.
	}
	for name, size := range sizes {
		all[name] = guarded(all[name], size)
	}
	for name, pay := range prices {
		all[name] = paid(all[name], pay)
	}
	all[meterMatch] = func(args ...any) (any, error) { return matchOperands(args[0].(*evaluation), args[1], args[2]) }
	for _, name := range []string{"keys", "values", "toPairs"} {
		all[name] = inKeyOrder(builtins()[name].Func)
	}
	all[readVariable] = func(args ...any) (any, error) {
		return args[0].(*evaluation).read(args[1].(*variable), args[2:])
	}
	all[meterValue] = func(args ...any) (any, error) { return args[1], args[0].(*evaluation).ChargeValue(args[1]) }
	all[meterStep] = func(args ...any) (any, error) { return nil, args[0].(*evaluation).Charge(budget.StepCost) }
	all[checkIndexed] = func(args ...any) (any, error) { return args[0], refuseText(args[0]) }
	return newTable(all)
})

func newTable(all map[string]function) conf.FunctionsTable {
	table := make(conf.FunctionsTable, len(all))
	for name, f := range all {
		table[name] = &builtin.Function{Name: name, Func: f}
	}
	return table
}

// adapt wraps a Go function that returns a value, or a value and an error.
func adapt(name string, goFunc any) function {
	f := reflect.ValueOf(goFunc)
	return func(args ...any) (any, error) {
		in, err := arguments(f.Type(), args)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		out := f.Call(in)
		if len(out) == 2 && !out[1].IsNil() {
			return nil, fmt.Errorf("%s: %w", name, out[1].Interface().(error))
		}
		return out[0].Interface(), nil
	}
}

func arguments(f reflect.Type, args []any) ([]reflect.Value, error) {
	fixed := f.NumIn()
	if f.IsVariadic() {
		fixed--
	}
	if len(args) < fixed || len(args) > fixed && !f.IsVariadic() {
		return nil, fmt.Errorf("got %d arguments, want %d", len(args), fixed)
	}
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		want := f.In(min(i, f.NumIn()-1))
		if i >= fixed {
			want = want.Elem()
		}
		switch v := reflect.ValueOf(arg); {
		case arg == nil:
			in[i] = reflect.Zero(want)
		case v.Type().AssignableTo(want):
			in[i] = v
		case convertsExactly(v, want):
			in[i] = v.Convert(want)
		default:
			return nil, fmt.Errorf("argument %d is %s, want %s", i+1, describe(arg), want)
		}
	}
	return in, nil
}

// convertsExactly lets the 2.0 of JSON pass for an integer, but not 2.5.
func convertsExactly(v reflect.Value, to reflect.Type) bool {
	return isNumber(v) && isNumber(reflect.Zero(to)) && v.Convert(to).Convert(v.Type()).Equal(v)
}

func isNumber(v reflect.Value) bool { return v.CanInt() || v.CanUint() || v.CanFloat() }

// inKeyOrder makes a function that lists a map's entries give the same list every time.
func inKeyOrder(list function) function {
	return func(args ...any) (any, error) {
		if len(args) != 1 || reflect.ValueOf(args[0]).Kind() != reflect.Map {
			return list(args...)
		}
		m := reflect.ValueOf(args[0])
		keys := m.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		all := make([]any, 0, len(keys))
		for _, key := range keys {
			single := reflect.MakeMap(m.Type())
			single.SetMapIndex(key, m.MapIndex(key))
			one, err := list(single.Interface())
			if err != nil {
				return nil, err
			}
			all = append(all, reflect.ValueOf(one).Index(0).Interface())
		}
		return all, nil
	}
}

func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

// matchOperands is expr-lang's operator "matches".
func matchOperands(ev *evaluation, text, pattern any) (bool, error) {
	if text == nil || pattern == nil {
		return false, nil
	}
	return matches(&ev.Budget, text, pattern)
}

// refuseText refuses x[0] and first(x) for a string, which would give the code of a byte.
func refuseText(indexed any) error {
	if text, ok := indexed.(string); ok {
		return fmt.Errorf("%s is not a list: read it with fromJSON first, or take characters with [0:1]", describe(text))
	}
	return nil
}
