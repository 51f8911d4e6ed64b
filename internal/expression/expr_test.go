package expression

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/expression/budget"
)

func TestExpressions(t *testing.T) {
	for source, want := range map[string]string{
		// Strings go in raw, and the rest as compact JSON.
		`'a"b'`:               `a"b`,
		`[1, "a", {b: true}]`: `[1,"a",{"b":true}]`,
		`7 / 2`:               `3.5`,
		`2000000.0`:           `2000000`,

		// What JSON writes as a string goes in without its quotes.
		`date('2024-03-01') - duration('24h')`: `2024-02-29T00:00:00Z`,
		`sprig.semver('v1.2')`:                 `1.2.0`,
		`[date('2024-03-01')]`:                 `["2024-03-01T00:00:00Z"]`,

		// Variables are strings in nested maps.
		`retries + retries`:                       "22",
		`tasks['a-b'].status`:                     "Succeeded",
		`tasks['a' + '-b'].outputs.result`:        "42",
		`let t = tasks['a-b']; t.outputs.result`:  "42",
		`let retries = retries + '!'; retries`:    "2!",
		`workflow.labels['example.com/a']`:        "b",
		`workflow.parameters`:                     `{"colour":"red"}`,
		`workflow.parameters[item.key]`:           "red",
		`'colour' in workflow.parameters`:         "true",
		`item.key[0:3]`:                           "col",
		`inputs.parameters.tag`:                   "{{retries}} {{=1+1}}",
		`inputs.parameters.missing ?? 'default'`:  "default",
		`tasks.nobody?.status ?? 'none'`:          "none",
		`tasks.skipped.outputs.result ?? 'other'`: "other",
		`true ? 1 : tasks.loop.outputs.result`:    "1",

		`asInt(retries) * 10`:               "20",
		`asFloat('1.5') + 1`:                "2.5",
		`toJson(filter([1, 3], {# > 1}))`:   "[3]",
		`reduce(1..4, #acc + #)`:            "10",
		`date('2024-03-01').Year()`:         "2024",
		`keys({b: 1, c: 2, a: 3})`:          `["a","b","c"]`,
		`values({b: 1, c: 2, a: 3})`:        `[3,1,2]`,
		`toPairs({b: 1, a: 3})`:             `[["a",3],["b",1]]`,
		`trim(' a ') + ('-b-' | trim('-'))`: "ab",
		`uniq([1, 1, 2])`:                   `[1,2]`,

		`jsonpath(inputs.parameters.json, '$.n') == 3`:                             "true",
		`jsonpath(inputs.parameters.json, '$.staff[1].name')`:                      "Bo",
		`jsonpath(inputs.parameters.json, '$.staff[*].name')`:                      `["Ada","Bo"]`,
		`jsonpath(inputs.parameters.json, '$.staff[0:1]')`:                         `[{"age":36,"name":"Ada"}]`,
		`jsonpath(inputs.parameters.json, '$.staff[?(@.age>42 && @.age<44)].age')`: `[43]`,
		`jsonpath(inputs.parameters.json, '$.staff[?(@.name=="Cy")]')`:             `[]`,
		`jsonpath(inputs.parameters.json, '$.o.*')`:                                `[2,1,3]`,
		`jsonpath(inputs.parameters.json, '$..age')`:                               `[36,43]`,

		`jsonpath(inputs.parameters.json, '$.staff.length')`:                         "2",
		`jsonpath(inputs.parameters.json, '$.staff.[0].age')`:                        "36",
		`jsonpath('{"length":7}', '$.length')`:                                       "7",
		`jsonpath('{"a-b":{"c/d":1} }', '$.a-b.c/d')`:                                "1",
		`jsonpath('[{"x":"v.a-b","n-":2}]', '$[?@.x == "v.a-b" && 1 > 1.5e-3]..n-')`: "[2]",

		`sprig.b64dec('aGk=')`:                        "hi",
		`sprig.add(1, retries, 3.0) / 4`:              "1.5",
		`sprig.trunc(sprig.add(1, 1), item.key)`:      "co",
		`sprig.default('x', nil)`:                     "x",
		`sprig.until(3)`:                              "[0,1,2]",
		`sprig.seq(1, 2, 5)`:                          "1 3 5",
		`sprig.keys({b: 1, c: 2, a: 3})`:              `["a","b","c"]`,
		`sprig.merge({a: 1}, {a: 2, b: 3})`:           `{"a":1,"b":3}`,
		`len(sprig.randAlpha(8))`:                     "8",
		`sprig.regexReplaceAll('a+', 'baab', '-')`:    "b-b",
		`sprig.merge({}, {v: sprig.semver('1.2.3')})`: `{"v":"1.2.3"}`,
		`let a = {}; sprig.merge(a, {x: a}, {x: a})`:  `{"x":{}}`,

		`sprig.set(workflow.parameters, 'b', workflow.parameters.colour).b + workflow.labels['example.com/a']`: "redb",

		// Sprig leaves these to two other modules, whose older versions answer 0 and false.
		`sprig.add('1.5', 1)`:                                "2",
		`sprig.int64(duration('1ms'))`:                       "1000000",
		`sprig.semverCompare('>=1.2.0-0 <3', 'v2.0.0-rc.1')`: "true",
	} {
		got, err := render("{{="+source+" }}", sample, Plain)
		assert.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	const document = `{"id":9007199254740993,"huge":12345678901234567890,"n":1472953,"v":1.10,"two":2.0,"l":[3.0,1.50,2]}`
	for source, want := range map[string]string{
		`j.id`:                                  "9007199254740993",
		`j.huge`:                                "12345678901234567890",
		`string(j.n) + ' ' + sprig.quote(j.v)`:  `1472953 "1.10"`,
		`toJson([j.v, j.huge])`:                 "[1.10,12345678901234567890]",
		`sprig.mustToJson(sprig.pick(j, 'id'))`: `{"id":9007199254740993}`,
		`sprig.fromJson(text).id`:               "9007199254740993",
		`jsonpath(text, '$.l[?(@ > 1.5)]')`:     "[3.0,2]",
		`jsonpath(text, '$.l[?@ > 1.5]')`:       "[3.0,2]",
		`sortBy(j.l, #)`:                        "[1.50,2,3.0]",

		// They are still numbers to whatever computes.
		`j.id + 2`:                              "9007199254740995",
		`j.id * 4096 > 0`:                       "true",
		`j.id == 9007199254740992`:              "false",
		`j.huge == j.huge && j.huge != 1`:       "true",
		`j.two == 2 && 3 in j.l && -j.v < 0`:    "true",
		`j.l[j.two] + sum(j.l) + max(j.l)`:      "11.5",
		`sprig.add(j.two, asInt(j.v), j.n)`:     "1472956",
		`type(j.n) + ' ' + sprig.kindOf(j.two)`: "float float64",
	} {
		got, err := render("{{=let j = fromJSON(text); "+source+" }}", Vars{"text": document}, Plain)
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
	_, err := render("{{=sprig.add(fromJSON(text).huge, 1)}}", Vars{"text": document}, Plain)
	assert.ErrorContains(t, err, "too large to compute with")
}

func TestUnsetIsNilOnlyInAnExpression(t *testing.T) {
	scope := values{"workflow.priority": {Text: "0", Unset: true}, "workflow.name": {Text: "w"}}
	got, err := render("{{workflow.priority}} {{=workflow.priority ?? 'none'}} {{=workflow}}", scope, Plain)
	require.NoError(t, err)
	assert.Equal(t, `0 none {"name":"w"}`, got)
}

func TestExpressionErrors(t *testing.T) {
	for source, want := range map[string]string{
		`1 +`:                      "unexpected token EOF",
		`1 == 'a'`:                 "mismatched types",
		`len(retries) == '1'`:      "mismatched types",
		`retries == 0`:             "retries is text, and so never equals 0",
		`true != item`:             "item is text",
		`jsonpath(item, '$[')`:     "unexpected end of the path",
		`asint('1')`:               "unknown function asint",
		`sprig.nothing()`:          "unknown function sprig.nothing",
		`sprig.env('HOME')`:        "sprig.env is not available",
		`sprig.expandenv('$A')`:    "sprig.expandenv is not available",
		`sprig.getHostByName('a')`: "is not available",
		`sprig.genPrivateKey('a')`: "is not available",

		`sprig.unset(workflow.parameters, 'colour'); workflow.parameters.colour`: "sprig.unset changes workflow.parameters",
	} {
		_, err := ParseExpr(source)
		assert.ErrorContains(t, err, want, source)
	}
	for source, want := range map[string]string{
		`nobody`:                              "unknown variable nobody",
		`$env`:                                "unknown variable $env",
		`tasks.nobody.status`:                 "unknown variable tasks.nobody.status",
		`let s = sprig; s.env('A')`:           "unknown variable sprig",
		`inputs.parameters.missing`:           "it gives nil",
		`asInt(tasks.skipped.outputs.result)`: "{{tasks.skipped.outputs.result}} has no value",
		`jsonpath('[]', '$[?@.n-1 > 0]')`:     "unexpected",
		`inputs.parameters.json[0]`:           "is not a list",
		`let r = retries; r[0 + 0]`:           "is not a list",
		`first(retries)`:                      "is not a list",
		`asInt('many')`:                       "int(many)",
		`retries > 1`:                         "invalid operation: string > int",
		`sprig.trim()`:                        "sprig.trim: got 0 arguments, want 1",
		`sprig.repeat('a', 'b')`:              `argument 1 is the string "a", want int`,
		`sprig.trunc(2.5, 'abc')`:             "want int",
		`sprig.fail('no')`:                    "sprig.fail: no",
		`sprig.div(1, 0)`:                     "divide by zero",
		`jsonpath('{', '$.a')`:                "is not JSON",
		`jsonpath('{"b":1}', '$.a')`:          "nothing at $.a",
	} {
		_, err := render("{{="+source+"}}", sample, Plain)
		require.ErrorContains(t, err, want, source)
		assert.NotContains(t, err.Error(), "\n", source)
	}
}

func TestExpressionLimits(t *testing.T) {
	doubling := func(first, next string) string {
		source := "let v0 = " + first + ";"
		for i := range 60 {
			source += fmt.Sprintf("let v%d = %s;", i+1, strings.ReplaceAll(next, "@", fmt.Sprint("v", i)))
		}
		return source + "v60 == v60"
	}
	for _, source := range []string{
		"'" + strings.Repeat("a", budget.MaxSource) + "'",
		strings.Repeat("1+", maxNodes) + "1",
		`1..1000000000000`,
		`repeat('a', 999999) + repeat(repeat('a', 999999), 999999)`,
		`let a = 1..9999; all(a, all(a, all(a, true)))`,
		`let a = 1..99999; all(a, # in a)`,
		`uniq(1..99999)`,
		`let a = map(1..5000, 1); len(uniq(a)) + len(uniq(a))`,
		`let a = sprig.repeat(99999, 'é'); trim(a, a)`,
		`let a = sprig.repeat(99999, 'é'); sprig.trimAll(a, a)`,
		`sprig.semverCompare(sprig.repeat(9999, '1 - 2 || ') + '1', '1.0.0')`,
		`reduce(1..999, [#acc], [])`,
		doubling(`[1]`, `[@, @]`),
		doubling(`'a'`, `@ + @`),
		doubling(`'a'`, `sprig.cat(@, @)`),
		`let d = {}; sprig.set(d, 'self', d)`,
		`sprig.repeat(1000000000000, 'ab')`,
		`sprig.until(1000000000000)`,
		`sprig.until(-1000000000000)`,
		`sprig.untilStep(9223372036854775806, 9223372036854775807, 5)`,
		`sprig.seq(1000000000000)`,
		`sprig.seq(0, 2, 1000000000000)`,
		`sprig.randAlpha(1000000000)`,
		`sprig.randBytes(1000000000)`,
		`sprig.nindent(1000000000000, 'a')`,
		`let a = sprig.repeat(99999, 'a'); sprig.replace('', a, a)`,
		`let a = sprig.repeat(99999, 'a'); sprig.regexReplaceAll('a', a, a)`,
		`let a = sprig.repeat(99999, 'a'); sprig.wrapWith(1, a, a)`,
		`sprig.join(sprig.repeat(99999, 'a'), 1..99999)`,
		`jsonpath('[[[[[[[[[1]]]]]]]]]', '$' + repeat('[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0]', 9))`,
	} {
		_, err := render("{{="+source+" }}", sample, Plain)
		assert.ErrorIs(t, err, budget.ErrLimit, excerpt(source))
	}

	got, err := render(`{{=let a = fromJSON(list); sum(map(0..len(a)-1, a[#]))}}`, Vars{"list": "[" + strings.Repeat("1,", 49_999) + "1]"}, Plain)
	require.NoError(t, err, "ordinary work on a long list is within the limits")
	assert.Equal(t, "50000", got)
}

// lookupOnly is a Scope that fails the test if it is enumerated.
type lookupOnly struct {
	Scope
	t *testing.T
}

func (s lookupOnly) Names(prefix string) []string {
	s.t.Errorf("listed the names under %q", prefix)
	return nil
}

func TestExpressionsReadOnlyWhatTheyName(t *testing.T) {
	e, err := ParseExpr(`tasks['a-b'].status == 'Succeeded' && workflow.parameters[item.key] == 'red'`)
	require.NoError(t, err)
	got, err := e.Bool(lookupOnly{sample, t})
	require.NoError(t, err)
	assert.True(t, got)
}

func TestBareExpressions(t *testing.T) {
	parse := func(source string) *Expr {
		e, err := ParseExpr(source)
		require.NoError(t, err)
		return e
	}
	text, ok, err := parse(`['a', retries]`).String(sample)
	require.NoError(t, err)
	assert.True(t, ok)
	assert.Equal(t, "[a 2]", text)

	_, ok, err = parse(`tasks.skipped.outputs.result`).String(sample)
	require.NoError(t, err)
	assert.False(t, ok)

	_, err = parse(`'true'`).Bool(sample)
	assert.ErrorContains(t, err, `the string "true" is not true or false`)

	env := map[string]any{"response": map[string]any{"statusCode": 201, "headers": map[string][]string{"A": {"b"}}}}
	got, err := parse(`response.statusCode < 300 && response.headers['A'][0] == 'b' && response.x?.y == nil`).BoolIn(env)
	require.NoError(t, err)
	assert.True(t, got)
	_, err = parse(`request.url == ''`).BoolIn(env)
	assert.ErrorContains(t, err, "unknown variable request.url")
}

func BenchmarkParseExpr(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, _ = ParseExpr(`asInt(tasks['a-b'].outputs.result) > 1`)
	}
}
