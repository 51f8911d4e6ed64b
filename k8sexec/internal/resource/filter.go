package resource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// gojq has no limit on memory, so a filter is rewritten to pay for each value that it handles, and to
// pay ahead wherever one operation can build far more than it is given.
const (
	maxFilter      = 16 << 10
	maxFilterValue = 8 << 20
	maxFilterWork  = 128 << 20
	maxFilterDepth = 100

	elementCost = 32
	stepCost    = 256
)

var errFilterLimit = fmt.Errorf("a jqFilter may handle values of %d MiB, nested %d deep, and %d MiB in all",
	maxFilterValue>>20, maxFilterDepth, maxFilterWork>>20)

// unmetered are the built-ins whose cost is not known ahead.
var unmetered = []string{"combinations", "fromstream", "transpose", "strflocaltime", "jn", "yn"}

// operators names the functions of the prelude that stand in for operators.
var operators = map[gojq.Operator]string{
	gojq.OpMul: "_times", gojq.OpUpdateAdd: "_addTo", gojq.OpUpdateMul: "_timesBy",
}

var assignments = []gojq.Operator{
	gojq.OpAssign, gojq.OpModify, gojq.OpUpdateSub, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt,
}

// prelude defines what a rewritten filter calls. Setting an index fills the list up to it.
func prelude() string {
	text := `
def _room($path): _pay([$path[]? | (.start? // .) | numbers | fabs * 32] | add // 0);
def _reach(f): reduce (path(f) | _room(.)) as $_ (.; .);
def _times(a; b): b as $b | a as $a
  | _pay(if [$a, $b | type] | sort == ["number", "string"] then ($a | length) * ($b | length) else 0 end) | $a * $b;
def _addTo(f; x): x as $x | _reach(f) | f |= (. + $x | _meter);
def _timesBy(f; x): x as $x | _reach(f) | f |= (_times(.; $x) | _meter);
def _pattern($re): (strings // "" | length) as $n | ($re | tostring | length) as $m
  | if $n > 16384 or $m > 1024 or $n * $m > 524288
    then error("a pattern may have 1 KiB, its text 16 KiB, and their sizes a product of 512 Ki") end;
`
	guard := func(name, params, check string) {
		text += fmt.Sprintf("def _%[1]s_(%[2]s): %[1]s(%[2]s); def %[1]s(%[2]s): %[3]s | _%[1]s_(%[2]s);\n", name, params, check)
	}
	guard("join", "$s", "_pay(length * ($s | length))")
	guard("strftime", "$f", "_pay(1024 * ($f | length))")
	guard("setpath", "$p; $v", "_room($p)")
	guard("pick", "f", "_reach(f)")
	for _, name := range []string{"test", "match", "capture", "scan", "splits"} {
		guard(name, "$re", "_pattern($re)")
	}
	for _, name := range []string{"test", "match", "capture", "scan", "splits", "split"} {
		guard(name, "$re; $flags", "_pattern($re)")
	}
	for _, name := range []string{"sub", "gsub"} {
		guard(name, "$re; s", "_pattern($re)")
		guard(name, "$re; s; $flags", "_pattern($re)")
	}
	return text + "."
}

// compileFilter returns code for one run, which calls stop when it passes a limit. An error alone
// would not do, since a filter can catch it.
func compileFilter(source string, stop context.CancelCauseFunc) (*gojq.Code, error) {
	if len(source) > maxFilter {
		return nil, fmt.Errorf("a jqFilter may be %d KiB long", maxFilter>>10)
	}
	query, err := gojq.Parse(source)
	if err != nil {
		return nil, err
	}
	if err := rewrite(reflect.ValueOf(query)); err != nil {
		return nil, err
	}
	whole, err := gojq.Parse(prelude())
	if err != nil {
		return nil, err
	}
	whole.Term = group(query)

	work := 0
	pay := func(value any, size int) any {
		if work += stepCost + size; size > maxFilterValue || work > maxFilterWork {
			stop(errFilterLimit)
			return errFilterLimit
		}
		return value
	}
	return gojq.Compile(whole,
		gojq.WithFunction("_step", 0, 0, func(v any, _ []any) any { return pay(v, 0) }),
		gojq.WithFunction("_meter", 0, 0, func(v any, _ []any) any { return pay(v, addSize(0, v, 0)) }),
		gojq.WithFunction("_pay", 1, 1, func(v any, args []any) any {
			size, ok := gojq.ToFloat64(args[0])
			if !ok || math.IsNaN(size) {
				size = math.Inf(1)
			}
			return pay(v, int(min(size, maxFilterValue+1)))
		}))
}

// addSize measures a value as if nothing in it were shared. It gives up just past the limit.
func addSize(size int, value any, depth int) int {
	if depth > maxFilterDepth || size > maxFilterValue {
		return maxFilterValue + 1
	}
	switch v := value.(type) {
	case string:
		size += len(v)
	case json.Number:
		size += len(v)
	case *big.Int:
		size += v.BitLen()
	case []any:
		for i := 0; i < len(v) && size <= maxFilterValue; i++ {
			size = addSize(size+elementCost, v[i], depth+1)
		}
	case map[string]any:
		for key, member := range v {
			if size = addSize(size+elementCost+len(key), member, depth+1); size > maxFilterValue {
				break
			}
		}
	}
	return size
}

// rewrite meters a syntax tree, children first. Reflection makes sure that no kind of node is missed.
func rewrite(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = rewrite(v.Index(i))
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			err = rewrite(v.Field(i))
		}
	case reflect.Pointer:
		if text, ok := v.Interface().(*gojq.String); ok && text != nil {
			// gojq tells the literal parts of an interpolation by their shape, so they stay as they are.
			isLiteral := func(part *gojq.Query) bool { return part.Term.Str != nil }
			return rewrite(reflect.ValueOf(slices.DeleteFunc(slices.Clone(text.Queries), isLiteral)))
		}
		if !v.IsNil() {
			if err = rewrite(v.Elem()); err == nil {
				err = rewriteNode(v.Interface())
			}
		}
	}
	return err
}

func rewriteNode(node any) error {
	switch n := node.(type) {
	case *gojq.Import:
		return errors.New("a jqFilter cannot import modules")
	case *gojq.Func:
		return checkName(n.Name)
	case *gojq.FuncDef:
		// A parameter $x also defines the function x.
		for _, param := range n.Args {
			if err := checkName(strings.TrimPrefix(param, "$")); err != nil {
				return err
			}
		}
		return checkName(n.Name)
	case *gojq.Term:
		meterIterations(n)
	case *gojq.Query:
		meterQuery(n)
	}
	return nil
}

func checkName(name string) error {
	if strings.HasPrefix(name, "_") || slices.Contains(unmetered, name) {
		return fmt.Errorf("%s is not available in a jqFilter", name)
	}
	return nil
}

// meterIterations pays for the x of x[], which is copied.
func meterIterations(t *gojq.Term) {
	for i, suffix := range slices.Backward(t.SuffixList) {
		if suffix.Iter {
			head, rest := *t, t.SuffixList[i:]
			head.SuffixList = t.SuffixList[:i]
			meterIterations(&head)
			*t = *group(pipe(&gojq.Query{Term: &head}, call("_meter")))
			t.SuffixList = rest
			return
		}
	}
}

func meterQuery(q *gojq.Query) {
	if q.Op == gojq.OpPipe || q.Op == gojq.OpComma || q.Term == nil && q.Left == nil {
		return
	}
	inner := &gojq.Query{Term: q.Term, Left: q.Left, Op: q.Op, Right: q.Right}
	if name := operators[q.Op]; name != "" {
		inner = call(name, q.Left, q.Right)
	} else if slices.Contains(assignments, q.Op) {
		// Through a function, the path is compiled once however deeply assignments nest.
		inner.Left = call("_target")
		inner = pipe(call("_reach", inner.Left), inner)
		inner.FuncDefs = []*gojq.FuncDef{{Name: "_target", Body: q.Left}}
	}
	*q = gojq.Query{FuncDefs: q.FuncDefs, Term: group(pipe(call("_step"), pipe(inner, call("_meter"))))}
}

func group(q *gojq.Query) *gojq.Term { return &gojq.Term{Type: gojq.TermTypeQuery, Query: q} }

func pipe(left, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: left, Op: gojq.OpPipe, Right: right}
}

func call(name string, args ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}}}
}
