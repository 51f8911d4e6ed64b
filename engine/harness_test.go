package engine_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// bubble runs a test in virtual time.
func bubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// pass lets virtual time go by, and everything that it sets off happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// flow parses a workflow whose entrypoint is main. The spec may use the template "pod", whose
// arguments are how long it runs and how it ends, and "gate", which waits for approval.
func flow(tb testing.TB, name, spec string) *workflow.Workflow {
	tb.Helper()
	spec = strings.Replace(spec, "templates:\n", `templates:
  - name: pod
    inputs: {parameters: [{name: takes, value: 1m}, {name: ends, value: Succeeded}]}
    container: {image: busybox, command: [work], args: ["{{inputs.parameters.takes}}", "{{inputs.parameters.ends}}"]}
  - name: gate
    suspend: {}
`, 1)
	return bareFlow(tb, name, spec)
}

func bareFlow(tb testing.TB, name, spec string) *workflow.Workflow {
	tb.Helper()
	const head = "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {name: %s, namespace: default}\nspec:\n  entrypoint: main%s"
	wf, err := workflow.Parse(fmt.Appendf(nil, head, name, spec))
	require.NoError(tb, err)
	return wf
}

const (
	onePod = `
  templates:
  - {name: main, steps: [[{name: a, template: pod}]]}`
	twoPods = `
  templates:
  - {name: main, steps: [[{name: a, template: pod}], [{name: b, template: pod}]]}`
	gated = `
  templates:
  - {name: main, steps: [[{name: first, template: gate}], [{name: second, template: gate}]]}`
	oneCall = `
  templates:
  - {name: main, plugin: {work: {}}}`
	failing = `
  templates:
  - name: main
    steps:
    - [{name: a, template: pod}]
    - [{name: b, template: pod, arguments: {parameters: [{name: ends, value: Failed}]}}]`
)

func fanOut(n int) string {
	return fmt.Sprintf(`
  templates:
  - {name: main, steps: [[{name: a, template: pod, withSequence: {count: "%d"}}]]}`, n)
}

func named(name string) engine.Key { return engine.Key{Namespace: "default", Name: name} }

func work(fn func(context.Context) error) map[string]engine.Func {
	return map[string]engine.Func{"work": engine.NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, fn(ctx)
	})}
}

func newEngine(tb testing.TB, config engine.Config) *engine.Engine {
	tb.Helper()
	eng, err := engine.New(config)
	require.NoError(tb, err)
	return eng
}

// started returns an engine that serves until stop is called, or the test ends.
func started(tb testing.TB, config engine.Config) (eng *engine.Engine, stop func()) {
	tb.Helper()
	eng = newEngine(tb, config)
	return eng, background(tb, eng.Start)
}

func background(tb testing.TB, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(tb, serve(ctx)) })
	stop = func() { cancel(); serving.Wait() }
	tb.Cleanup(stop)
	return stop
}

func submit(t *testing.T, eng *engine.Engine, wf *workflow.Workflow) engine.Key {
	t.Helper()
	stored, err := eng.Submit(t.Context(), wf)
	require.NoError(t, err)
	synctest.Wait()
	return engine.KeyOf(stored)
}

func current(t *testing.T, eng *engine.Engine, key engine.Key) *workflow.Workflow {
	t.Helper()
	wf, err := eng.Get(t.Context(), key)
	require.NoError(t, err)
	return wf
}

// ends waits for a run to end in that phase.
func ends(t *testing.T, eng *engine.Engine, key engine.Key, phase workflow.Phase) *workflow.Workflow {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Hour)
	defer cancel()
	wf, err := eng.Wait(ctx, key)
	if err != nil {
		waits, _ := eng.Explain(t.Context(), key)
		require.NoError(t, err, "it waits for %+v", waits)
	}
	require.Equal(t, phase, wf.Status.Phase, wf.Status.Message)
	synctest.Wait()
	return wf
}

func waitsOf(t *testing.T, eng *engine.Engine, key engine.Key) []workflow.Wait {
	t.Helper()
	waits, err := eng.Explain(t.Context(), key)
	require.NoError(t, err)
	require.NotEmpty(t, waits)
	return waits
}

func shown(t *testing.T, wf *workflow.Workflow, displayName string) *workflow.Node {
	t.Helper()
	for _, node := range wf.Status.Nodes {
		if node.DisplayName == displayName {
			return node
		}
	}
	require.Fail(t, "no such node", displayName)
	return nil
}
