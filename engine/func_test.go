package engine

import (
	"context"
	"encoding/json"
	"errors"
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
	Wait time.Duration `json:"wait"`
}

func TestFuncIsNotCalledWithInputThatDoesNotFit(t *testing.T) {
	called := false
	fn := NewFunc(func(context.Context, funcFields) (struct{}, error) { called = true; return struct{}{}, nil })
	report := completeCall(t, funcRunner(fn), funcAttempt(`{"width": "wide"}`))
	assert.Equal(t, workflow.Error, report.Phase)
	assert.Equal(t, "input.width is not a valid int", report.Message)
	assert.False(t, called)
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
