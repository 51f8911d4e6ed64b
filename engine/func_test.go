package engine

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

func callAttempt(template *workflow.Template) *Attempt {
	return &Attempt{Run: &Run{Key: Key{"ns", "wf"}, ID: "id"}, NodeID: "wf-1", Template: template}
}

func funcAttempt(input string) *Attempt {
	return callAttempt(&workflow.Template{Plugin: map[string]json.RawMessage{"f": json.RawMessage(input)}})
}

func funcRunner(fn Func) *callRunner {
	return newFuncExecutor(map[string]Func{"f": fn}, nil)
}

func observeCall(t *testing.T, r *callRunner, attempt *Attempt) taskresult.Report {
	t.Helper()
	reports, err := r.Observe(t.Context(), attempt.Run, []*Attempt{attempt})
	require.NoError(t, err)
	require.Len(t, reports, 1)
	require.Equal(t, attempt.NodeID, reports[0].NodeID)
	return reports[0]
}

func completeCall(t *testing.T, r *callRunner, attempt *Attempt) taskresult.Report {
	t.Helper()
	require.NoError(t, r.Start(t.Context(), attempt))
	r.drain(t.Context())
	report := observeCall(t, r, attempt)
	require.Equal(t, taskresult.Ended, report.Stage)
	return report
}

type funcSize struct {
	Width int `json:"width"`
}

type funcFields struct {
	funcSize
	Name    string         `json:"name"`
	Ratio   *float64       `json:"ratio"`
	Crop    bool           `json:"crop"`
	Sizes   []funcSize     `json:"sizes"`
	Counts  map[string]int `json:"counts"`
	Wait    time.Duration  `json:"wait"`
	Address netip.Addr     `json:"address"`
	Quoted  int64          `json:"quoted,string"`
	Hidden  string         `json:"-"`
}

func TestFuncInput(t *testing.T) {
	for input, want := range map[string]funcFields{
		`null`:                                  {},
		`{"width": 3}`:                          {funcSize: funcSize{3}},
		`{"width": " 3\n", "name": "007"}`:      {funcSize: funcSize{3}, Name: "007"},
		`{"ratio": "1.5", "crop": "true"}`:      {Ratio: new(1.5), Crop: true},
		`{"ratio": "null"}`:                     {},
		`{"sizes": "[{\"width\": \"1\"}]"}`:     {Sizes: []funcSize{{1}}},
		`{"counts": {"a": "1", "b": 2}}`:        {Counts: map[string]int{"a": 1, "b": 2}},
		`{"wait": "90s", "address": "::1"}`:     {Wait: 90 * time.Second, Address: netip.IPv6Loopback()},
		`{"quoted": "9", "crop": "false"}`:      {Quoted: 9},
		`"{\"width\": 4, \"name\": \"{{x}}\"}"`: {funcSize: funcSize{4}, Name: "{{x}}"},
	} {
		got, err := funcInput[funcFields](json.RawMessage(input))
		require.NoError(t, err, input)
		assert.Equal(t, want, got, input)
	}
}

func TestFuncInputThatDoesNotFit(t *testing.T) {
	for input, want := range map[string]string{
		`{"widht": 3}`:                         `input has the unknown field "widht"`,
		`{"Hidden": "x"}`:                      `input has the unknown field "Hidden"`,
		`{"sizes": [{}, {"depth": 1}]}`:        `input.sizes[1] has the unknown field "depth"`,
		`{"width": "wide"}`:                    "input.width is not a valid int",
		`{"width": ""}`:                        "input.width is not a valid int",
		`{"width": "null"}`:                    "input.width is not a valid int",
		`{"width": "1, \"name\": \"mallet\""}`: "input.width is not a valid int",
		`{"counts": {"a": "1.5"}}`:             "input.counts is not a valid int",
		`{"wait": "30"}`:                       "input.wait is not a valid time.Duration",
		`{"name": 5}`:                          "input.name is not a valid string",
	} {
		called := false
		fn := NewFunc(func(context.Context, funcFields) (struct{}, error) { called = true; return struct{}{}, nil })
		report := completeCall(t, funcRunner(fn), funcAttempt(input))
		assert.Equal(t, workflow.Error, report.Phase, input)
		assert.Equal(t, want, report.Message, input)
		assert.False(t, called, input)
	}
}

func TestFuncOutputs(t *testing.T) {
	type fields struct {
		URL   string        `json:"url"`
		Count int64         `json:"count"`
		Items []string      `json:"items"`
		Took  time.Duration `json:"took"`
		Maybe *int          `json:"maybe"`
	}
	parameters := func(pairs ...string) (list []workflow.Parameter) {
		for i := 0; i < len(pairs); i += 2 {
			list = append(list, workflow.Parameter{Name: pairs[i], Value: &pairs[i+1]})
		}
		return list
	}
	for name, c := range map[string]struct {
		out        any
		wantResult bool
		want       *workflow.Outputs
	}{
		"nothing":   {struct{}{}, true, nil},
		"string":    {"a\n<b>", false, &workflow.Outputs{Result: new("a\n<b>")}},
		"list":      {[]string{"a&b"}, false, &workflow.Outputs{Result: new(`["a&b"]`)}},
		"nil slice": {[]int(nil), true, &workflow.Outputs{Result: new("[]")}},
		"map":       {map[string]int{"b": 2, "a": 1}, true, &workflow.Outputs{Result: new(`{"a":1,"b":2}`), Parameters: parameters("a", "1", "b", "2")}},
		"struct": {&fields{URL: "?a&b", Count: 1<<53 + 1, Took: time.Second}, false,
			&workflow.Outputs{Parameters: parameters("count", "9007199254740993", "items", "[]", "took", "1s", "url", "?a&b")}},
	} {
		got, err := funcOutputs(c.out, c.wantResult)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestFuncCheck(t *testing.T) {
	r := newFuncExecutor(map[string]Func{
		"f":     NewFunc(func(context.Context, funcFields) (funcSize, error) { return funcSize{}, nil }),
		"empty": {},
	}, nil)
	for template, want := range map[string]string{
		`{"plugin": {"f": {"width": "{{item}}", "{{key}}": 1, "wait": "{{item}}s"}}}`:   "",
		`{"plugin": {"f": "{{item}}"}, "outputs": {"parameters": [{"name": "width"}]}}`: "",
		`{"plugin": {"f": {"widht": "{{item}}"}}}`:                                      `plugin.f: input has the unknown field "widht"`,
		`{"plugin": {"f": {"width": "wide"}}}`:                                          "plugin.f: input.width is not a valid int",
		`{"plugin": {"g": {}}}`:                                                         `plugin.g: no such Go function: this program has ["empty" "f"]`,
		`{"plugin": {"empty": {}}}`:                                                     "make it with NewFunc",
		`{"plugin": {"f": {}, "g": {}}}`:                                                "exactly one key",
		`{"plugin": {"f": {}}, "daemon": true}`:                                         "daemon needs a pod",
		`{"plugin": {"f": {}}, "outputs": {"parameters": [{"name": "height"}]}}`:        "outputs.parameters.height: the function f has no such output",
		`{"plugin": {"f": {}}, "outputs": {"artifacts": [{"name": "a"}]}}`:              "outputs.artifacts needs a pod",
	} {
		var parsed workflow.Template
		require.NoError(t, json.Unmarshal([]byte(template), &parsed))
		if err := r.Check(nil, &parsed); want == "" {
			assert.NoError(t, err, template)
		} else {
			assert.ErrorContains(t, err, want, template)
		}
	}
}

func TestFuncOutcomes(t *testing.T) {
	for _, c := range []struct {
		body    func() (any, error)
		phase   workflow.Phase
		message string
	}{
		{func() (any, error) { return nil, nil }, workflow.Succeeded, ""},
		{func() (any, error) { return nil, errors.New("no space") }, workflow.Failed, "no space"},
		{func() (any, error) { panic("boom") }, workflow.Error, "panic: boom"},
		{func() (any, error) { runtime.Goexit(); return nil, nil }, workflow.Error, "the function called runtime.Goexit"},
		{func() (any, error) { return make(chan int), nil }, workflow.Error, "output: json: unsupported type: chan int"},
	} {
		r := funcRunner(NewFunc(func(context.Context, struct{}) (any, error) { return c.body() }))
		report := completeCall(t, r, funcAttempt(`{}`))
		assert.Equal(t, c.phase, report.Phase)
		assert.Equal(t, c.message, report.Message)
	}
}

func TestCallRunsOnceAndIsKeptUntilReleased(t *testing.T) {
	var keys []string
	r := funcRunner(NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
		keys = append(keys, AttemptFrom(ctx).IdempotencyKey())
		return struct{}{}, nil
	}))
	attempt, retried := funcAttempt(`{}`), funcAttempt(`{}`)
	retried.Run.Generation = 1
	assert.Equal(t, taskresult.Interrupted, observeCall(t, r, attempt).Stage)
	completeCall(t, r, attempt)
	completeCall(t, r, attempt)
	completeCall(t, r, retried)
	assert.Equal(t, []string{"id/0/wf-1", "id/1/wf-1"}, keys)

	require.NoError(t, r.Release(t.Context(), Release{Run: attempt.Run}))
	assert.Equal(t, taskresult.Interrupted, observeCall(t, r, attempt).Stage)
	assert.Equal(t, taskresult.Ended, observeCall(t, r, retried).Stage, "a later generation is not released")
	require.NoError(t, r.Release(t.Context(), Release{Run: retried.Run, Attempt: retried}))
	assert.Empty(t, r.runs)
	assert.Nil(t, AttemptFrom(t.Context()))
}

func TestCallEndsByStopAndNotByShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := funcRunner(NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
			<-ctx.Done()
			return struct{}{}, ctx.Err()
		}))
		attempt := funcAttempt(`{}`)
		pass, endPass := context.WithCancel(t.Context())
		require.NoError(t, r.Start(pass, attempt))
		endPass()
		grace, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		r.drain(grace)
		assert.Equal(t, taskresult.Running, observeCall(t, r, attempt).Stage)

		r.drop("id")
		r.drain(t.Context())
		assert.Equal(t, taskresult.Interrupted, observeCall(t, r, attempt).Stage)

		require.NoError(t, r.Start(t.Context(), attempt))
		require.NoError(t, r.Stop(t.Context(), attempt))
		r.drain(t.Context())
		assert.Equal(t, workflow.Failed, observeCall(t, r, attempt).Phase)
	})
}

func TestCallThatIgnoresStopIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		r := funcRunner(NewFunc(func(context.Context, struct{}) (string, error) { <-stuck; return "late", nil }))
		attempt := funcAttempt(`{}`)
		require.NoError(t, r.Start(t.Context(), attempt))
		require.NoError(t, r.Stop(t.Context(), attempt))
		require.NoError(t, r.Release(t.Context(), Release{Run: attempt.Run, Attempt: attempt, Purge: true}))
		r.drain(t.Context())

		close(stuck)
		synctest.Wait()
		assert.Equal(t, taskresult.Interrupted, observeCall(t, r, attempt).Stage)
		assert.Zero(t, r.awaited)
	})
}

func TestCallWakesWatchers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := funcRunner(NewFunc(func(context.Context, struct{}) (struct{}, error) { time.Sleep(time.Hour); return struct{}{}, nil }))
		require.NoError(t, r.Start(t.Context(), funcAttempt(`{}`)))
		changes := make(chan Change, 8)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { assert.NoError(t, r.Watch(ctx, func(c Change) { changes <- c })) }()

		want, began := Change{Run: Key{"ns", "wf"}, NodeID: "wf-1"}, time.Now()
		assert.Equal(t, want, <-changes)
		assert.Zero(t, time.Since(began), "a late watcher hears of what it missed")
		assert.Equal(t, want, <-changes)
		assert.Equal(t, time.Hour, time.Since(began))
		cancel()
		synctest.Wait()
		assert.Empty(t, r.wakers)
	})
}

func BenchmarkFuncCall(b *testing.B) {
	r := funcRunner(NewFunc(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil }))
	attempts := []*Attempt{funcAttempt(`{}`)}
	attempt, ctx := attempts[0], b.Context()
	b.ReportAllocs()
	for b.Loop() {
		_ = r.Start(ctx, attempt)
		r.drain(ctx)
		_, _ = r.Observe(ctx, attempt.Run, attempts)
		_ = r.Release(ctx, Release{Run: attempt.Run, Attempt: attempt})
	}
}
