package expression

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/expr-lang/expr/conf"
)

const (
	readOperand = "read operand"
	needBool    = "need bool"
	prefix      = "prefix "
)

// whenFunctions holds a condition's operators, by symbol. Their operands are strings,
// float64s, booleans and lists, and none converts one to another, except +.
var whenFunctions = sync.OnceValue(func() conf.FunctionsTable {
	all := map[string]function{
		readOperand: func(a ...any) (any, error) { return a[0].(*evaluation).operands[a[1].(int)], nil },
		needBool:    func(a ...any) (any, error) { return asBool(a[0]) },

		"==": func(a ...any) (any, error) { return reflect.DeepEqual(a[0], a[1]), nil },
		"!=": func(a ...any) (any, error) { return !reflect.DeepEqual(a[0], a[1]), nil },
		"in": func(a ...any) (any, error) { return isIn(a[0], a[1]) },
		"=~": func(a ...any) (any, error) { return matches(a[0].(*evaluation), a[1], a[2]) },
		"!~": func(a ...any) (any, error) { return not(matches(a[0].(*evaluation), a[1], a[2])) },
		"<":  ordering(func(order int) bool { return order < 0 }),
		"<=": ordering(func(order int) bool { return order <= 0 }),
		">":  ordering(func(order int) bool { return order > 0 }),
		">=": ordering(func(order int) bool { return order >= 0 }),

		prefix + "!": func(a ...any) (any, error) { return not(asBool(a[0])) },
	}
	for symbol, f := range map[string]func(x, y float64) float64{
		"+":  func(x, y float64) float64 { return x + y },
		"-":  func(x, y float64) float64 { return x - y },
		"*":  func(x, y float64) float64 { return x * y },
		"/":  func(x, y float64) float64 { return x / y },
		"%":  math.Mod,
		"**": math.Pow,
		"&":  func(x, y float64) float64 { return float64(int64(x) & int64(y)) },
		"|":  func(x, y float64) float64 { return float64(int64(x) | int64(y)) },
		"^":  func(x, y float64) float64 { return float64(int64(x) ^ int64(y)) },
		"<<": func(x, y float64) float64 { return float64(uint64(x) << uint64(y)) },
		">>": func(x, y float64) float64 { return float64(uint64(x) >> uint64(y)) },

		prefix + "-": func(x, _ float64) float64 { return -x },
		prefix + "~": func(x, _ float64) float64 { return float64(^int64(x)) },
	} {
		all[symbol] = arithmetic(symbol, f)
	}
	all["+"] = orConcatenate(all["+"])
	return newTable(all)
})

func not(b bool, err error) (bool, error) { return !b, err }

func arithmetic(symbol string, f func(x, y float64) float64) function {
	return func(args ...any) (any, error) {
		var numbers [2]float64
		for i, arg := range args {
			var ok bool
			if numbers[i], ok = arg.(float64); !ok {
				return nil, fmt.Errorf("%s needs numbers, not %s (text with punctuation needs quotes)", symbol, describe(arg))
			}
		}
		return f(numbers[0], numbers[1]), nil
	}
}

func orConcatenate(add function) function {
	return func(a ...any) (any, error) {
		_, left := a[0].(string)
		_, right := a[1].(string)
		switch {
		case !left && !right:
			return add(a...)
		case sizeOf(a[0])+sizeOf(a[1]) > maxValue:
			return nil, errValue
		}
		return fmt.Sprintf("%v%v", a[0], a[1]), nil
	}
}

func ordering(holds func(order int) bool) function {
	return func(a ...any) (any, error) {
		switch x := a[0].(type) {
		case float64:
			if y, ok := a[1].(float64); ok {
				return !math.IsNaN(x) && !math.IsNaN(y) && holds(cmp.Compare(x, y)), nil
			}
		case string:
			if y, ok := a[1].(string); ok {
				return holds(cmp.Compare(x, y)), nil
			}
		}
		return nil, fmt.Errorf("cannot order %s and %s", describe(a[0]), describe(a[1]))
	}
}

func isIn(value, list any) (bool, error) {
	items, ok := list.([]any)
	if !ok {
		return false, fmt.Errorf("in needs a list of two or more, such as (a, b), not %s", describe(list))
	}
	return slices.ContainsFunc(items, func(item any) bool { return reflect.DeepEqual(item, value) }), nil
}

func matches(ev *evaluation, value, pattern any) (bool, error) {
	text, isText := value.(string)
	source, isPattern := pattern.(string)
	if !isText || !isPattern {
		return false, fmt.Errorf("a match needs two strings, not %s and %s", describe(value), describe(pattern))
	}
	return ev.match(source, text)
}
