package resource

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/itchyny/gojq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const longList = `"x" * 99999 | explode | `

func TestFilterLimits(t *testing.T) {
	// In virtual time the timeout never comes first.
	synctest.Test(t, func(t *testing.T) {
		for _, filter := range []string{
			`"x" * 2000000000`, `2000000000 * "x"`, `{a: "x"} | .a *= 2e9`, `try ("x" * 2e9) catch 1`,
			`reduce range(40) as $i ("x"; . + .)`, `reduce range(40) as $i ("x"; "\(.)\(.)")`,
			`reduce range(60) as $i (1; [., .]) | tojson`, `[range(1e9)]`, `def f: [f]; f`,
			`null | .[500000000] = 1`, `null | .[500000000] |= 1`, `null | setpath([500000000]; 1)`, `null | pick(.[500000000])`,
			`("x" * 1e6) as $s | [range(9999) | ""] | join($s)`, `("x" * 1e6) as $s | [range(9999) | ""] | .[] += $s`,
			`def f: f; f`, `"1" * 5e6 | tonumber`, `"1" * 5e6 | fromjson | . + 1`, `reduce range(40) as $i (3; . * .)`,
			`"x" * 2e6 | indices("x" * 1e6)`, longList + `. - .`, longList + `. -= .`, longList + `contains(.)`, longList + `rindex(.[:9999])`,
		} {
			assert.ErrorIs(t, runFilter(filter, &boundedText{}, nil), errFilterLimit, filter)
		}
	})
	for filter, want := range map[string]string{
		`combinations(9)`: "combinations is not", `def _meter: .; 1`: "_meter is not", `def f($_meter): 1; 1`: "_meter is not",
		`"x" * 99999 | gsub(""; "y")`: "a pattern may",
		`[1] | .[[1]]`:                "use indices", `[1] | getpath([[1]])`: "use indices", `[1] | nth([1])`: "use indices", `[1] as {([1]): $x} | $x`: "use indices",
	} {
		assert.ErrorContains(t, runFilter(filter, &boundedText{}, nil), want, filter)
	}
}

func TestMeteringKeepsAFiltersMeaning(t *testing.T) {
	object := map[string]any{"n": 2, "labels": map[string]any{"a": "x-1", "b": "y"}, "items": []any{
		map[string]any{"name": "a", "ports": []any{1, 2}}, map[string]any{"name": "b", "ports": []any{3}},
	}}
	for _, filter := range []string{
		`.`, `.items[].ports[]`, `.missing[]?`, `.n.x[]?`, `.n[]?`, `.items[] | select(.name == "b") | .ports[-1]`, `.items[1:]`,
		`[.items[].name] | join(",")`, `.labels | to_entries | map("\(.key)=\(.value)")`, `.labels | with_entries(.value |= ascii_upcase)`,
		`del(.items[0], .labels.a)`, `.items[].name = "c"`, `.items[0].ports[1:] = [7]`, `.n += 1 | .n *= 3 | .z //= 1`, `(1, 2) * (3, .n)`, `. * {n: 3}`,
		`.labels.a | test("^x"), gsub("-"; "_"), capture("(?<d>\\d)"), split("-"), @base64, @json "v\(.)"`, `{n, (.labels.b): -.n}`,
		`reduce .items[] as {$name} (""; . + $name)`, `def twice(f): f | f; .n | twice(. + 1)`, `[paths]`, `[.. | numbers]`, `pick(.labels.a)`,
		`.missing // "none"`, `if .n > 1 and true then first(.items[]).name else empty end`, `(.items[] | select(.name == "a")).ports |= length`,
		`(5, 7) - (1, .n)`, `.items[0].ports - [1]`, `.n -= (1, 2)`, `.items | min, max, min_by(.ports), max_by(1), min_by(1), nth(1), .[-1]`, `[] | min, max`,
		`contains({n: 2})`, `.labels.a | index("-"), inside("ax-1"), (.[2:] | tonumber)`, `getpath(["labels", "a"]) |= 1`, `. as {("n"): $n} | $n`, `.labels["a", "b"]`,
	} {
		query, err := gojq.Parse(filter)
		require.NoError(t, err)
		var want, got strings.Builder
		results := query.Run(object)
		for result, ok := results.Next(); ok; result, ok = results.Next() {
			if _, failed := result.(error); failed {
				want.WriteString("error")
				break
			} else if _, isText := result.(string); !isText {
				data, _ := gojq.Marshal(result)
				result = string(data)
			}
			fmt.Fprintln(&want, result)
		}
		if runFilter(filter, &got, object) != nil {
			got.WriteString("error")
		}
		assert.Equal(t, want.String(), got.String(), filter)
	}
}
