package expression

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

const (
	maxSource  = 64 << 10 // bytes in one expression or condition
	maxNodes   = 10_000   // operands and operators in one expression or condition
	maxNesting = 100      // depth of a condition's parentheses, and of a value's lists and maps
	maxValue   = 8 << 20  // bytes in one value that an expression builds
	maxWork    = 64 << 20 // bytes that one evaluation reads and builds
	maxText    = 16 << 20 // bytes in one rendered text

	elementSize = 8  // what each element of a list or map counts, beside its text
	stepCost    = 64 // what each turn of map, filter and the like counts as work
)

// ErrLimit is wrapped by every error that reports input past one of the package's limits.
var ErrLimit = errors.New("limit exceeded")

var (
	errSource  = fmt.Errorf("%w: an expression may be %d KiB long", ErrLimit, maxSource>>10)
	errNodes   = fmt.Errorf("%w: an expression may have %d operands and operators", ErrLimit, maxNodes)
	errNesting = fmt.Errorf("%w: nesting may be %d deep", ErrLimit, maxNesting)
	errValue   = fmt.Errorf("%w: an expression may build a value of %d MiB, nested %d deep", ErrLimit, maxValue>>20, maxNesting)
	errWork    = fmt.Errorf("%w: an expression may read and build %d MiB in all", ErrLimit, maxWork>>20)
	errText    = fmt.Errorf("%w: a text may grow to %d MiB", ErrLimit, maxText>>20)
)

// sizeOf measures a value as if nothing in it were shared, which is what printing or
// comparing it costs. It gives up just past maxValue, so it ends even on a cycle.
func sizeOf(value any) int {
	switch v := value.(type) {
	case nil, bool, int, float64:
		return 0
	case string:
		return len(v)
	}
	return addSize(0, reflect.ValueOf(value), 0)
}

func addSize(size int, v reflect.Value, depth int) int {
	if depth > maxNesting {
		return maxValue + 1
	}
	switch v.Kind() {
	case reflect.Interface:
		return addSize(size, v.Elem(), depth)
	case reflect.String:
		return size + v.Len()
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && size <= maxValue; i++ {
			size = addSize(size+elementSize, v.Index(i), depth+1)
		}
	case reflect.Map:
		for entry := v.MapRange(); size <= maxValue && entry.Next(); {
			size = addSize(size+elementSize, entry.Key(), depth+1)
			size = addSize(size, entry.Value(), depth+1)
		}
	}
	return size
}

// excerpt shortens user text for an error message.
func excerpt(s string) string {
	const limit = 120
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return strings.Join(strings.Fields(s), " ")
}
