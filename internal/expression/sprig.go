package expression

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/Masterminds/sprig/v3"
)

// withheld are the Sprig functions that read the host's environment or DNS, or spend its time on keys.
var withheld = []string{
	"env", "expandenv", "getHostByName",
	"bcrypt", "htpasswd", "derivePassword", "genPrivateKey", "buildCustomCert", "genCA", "genCAWithKey",
	"genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
}

// estimate bounds, from its arguments, the size of what a function would build.
// It is a float so that it cannot overflow.
type estimate func(a operands) float64

// estimates covers the functions whose result, or work, can be far larger than their arguments.
var estimates = map[string]estimate{
	"repeat":    func(a operands) float64 { return a.number(0) * a.size(1) },
	"until":     func(a operands) float64 { return sequence(0, a.number(0), 1) },
	"untilStep": func(a operands) float64 { return sequence(a.number(0), a.number(1), a.number(2)) },
	"seq": func(a operands) float64 {
		if len(a) == 3 {
			return sequence(a.number(0), a.number(2), a.number(1))
		}
		return sequence(a.number(0), a.number(1), 1)
	},
	"randAlpha": random, "randAlphaNum": random, "randAscii": random, "randNumeric": random, "randBytes": random,
	"indent": indented, "nindent": indented,
	"replace":  func(a operands) float64 { return float64(strings.Count(a.text(2), a.text(0))) * a.size(1) },
	"join":     func(a operands) float64 { return a.size(0) * a.length(1) },
	"wrapWith": func(a operands) float64 { return a.size(1) * a.size(2) / max(a.number(0)/2, 1) },
	"without":  without, "mustWithout": without,
	"uniq": pairwise, "mustUniq": pairwise,
	"regexReplaceAll": replaced, "mustRegexReplaceAll": replaced,
	"regexReplaceAllLiteral": replaced, "mustRegexReplaceAllLiteral": replaced,
}

func sequence(start, stop, step float64) float64 {
	const exact = 1 << 53 // Beyond this Sprig's counter could overflow and never reach the end.
	if max(math.Abs(start), math.Abs(stop), math.Abs(step)) > exact {
		return math.Inf(1)
	}
	return elementSize * math.Abs(stop-start) / max(math.Abs(step), 1)
}

// random counts each character many times over, because drawing it is slow.
func random(a operands) float64   { return a.number(0) * 128 }
func indented(a operands) float64 { return a.number(0) * float64(strings.Count(a.text(1), "\n")+1) }
func replaced(a operands) float64 { return (a.size(1) + 1) * a.size(2) }
func without(a operands) float64  { return a.length(0) * float64(len(a)) }
func pairwise(a operands) float64 { return a.length(0) * a.length(0) / 4 }

// operands reads arguments before they are checked: one that is missing or of the wrong type is zero.
type operands []any

func (a operands) at(i int) reflect.Value {
	if i >= len(a) {
		return reflect.Value{}
	}
	return reflect.ValueOf(a[i])
}

func (a operands) number(i int) float64 {
	if v := a.at(i); isNumber(v) {
		return v.Convert(reflect.TypeFor[float64]()).Float()
	}
	return 0
}

func (a operands) text(i int) string {
	if v := a.at(i); v.Kind() == reflect.String {
		return v.String()
	}
	return ""
}

func (a operands) size(i int) float64 { return float64(len(a.text(i))) }

func (a operands) length(i int) float64 {
	if v := a.at(i); v.Kind() == reflect.Slice {
		return float64(v.Len())
	}
	return 0
}

func guarded(f function, size estimate) function {
	return func(args ...any) (any, error) {
		if n := size(args); n > maxValue || math.IsNaN(n) {
			return nil, errValue
		}
		return f(args...)
	}
}

func sprigFunctions() map[string]function {
	all := map[string]function{}
	for name, goFunc := range sprig.GenericFuncMap() {
		if slices.Contains(withheld, name) {
			continue
		}
		f := adapt("sprig."+name, goFunc)
		if size := estimates[name]; size != nil {
			f = guarded(f, size)
		}
		all["sprig."+name] = f
	}
	for _, name := range []string{"sprig.merge", "sprig.mergeOverwrite", "sprig.mustMerge", "sprig.mustMergeOverwrite"} {
		all[name] = onCopies(all[name], all["sprig.mustDeepCopy"])
	}
	all["sprig.keys"], all["sprig.values"] = inKeyOrder(all["sprig.keys"]), inKeyOrder(all["sprig.values"])
	return all
}

// onCopies merges copies of the sources. Merging a map into itself could recurse until the stack overflows.
func onCopies(merge, deepCopy function) function {
	return func(args ...any) (_ any, err error) {
		args = slices.Clone(args)
		for i := 1; i < len(args); i++ {
			if args[i] == nil {
				continue
			}
			if args[i], err = deepCopy(args[i]); err != nil {
				return nil, fmt.Errorf("merge: %w", err)
			}
		}
		return merge(args...)
	}
}
