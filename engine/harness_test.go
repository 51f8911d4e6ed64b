package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/taskresult"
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

// world is an executor whose pods do what their arguments say. It cannot be watched.
type world struct {
	// quota, if positive, limits the pods that run.
	quota int
	// before may refuse or hold up a call, which is "start", "observe", "stop" or "release".
	before func(ctx context.Context, call string) error

	mu       sync.Mutex
	pods     map[string]*pod
	created  []string
	calls    map[string]int
	observed int
	releases []engine.Release
	wakers   map[*func(engine.Change)]bool
}

type pod struct {
	attempt engine.Attempt
	report  taskresult.Report
	timer   *time.Timer
}

var errQuota = &engine.WaitError{Err: errors.New("exceeded quota"), Queue: "quota"}

func newWorld() *world {
	return &world{pods: map[string]*pod{}, calls: map[string]int{}, wakers: map[*func(engine.Change)]bool{}}
}

func (w *world) call(ctx context.Context, name string) error {
	w.mu.Lock()
	w.calls[name]++
	before := w.before
	w.mu.Unlock()
	if before != nil {
		return before(ctx, name)
	}
	return nil
}

// on sets what happens before each call of one kind.
func (w *world) on(call string, f func(context.Context) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.before = func(ctx context.Context, name string) error {
		if name == call && f != nil {
			return f(ctx)
		}
		return nil
	}
}

func always(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func (w *world) count(call string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calls[call]
}

// tasks lists the task of each pod that was ever created.
func (w *world) tasks() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.created)
}

func (w *world) existing() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pods)
}

func (w *world) running() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.countRunning()
}

func (w *world) countRunning() (n int) {
	for _, p := range w.pods {
		if p.report.Stage != taskresult.Ended {
			n++
		}
	}
	return n
}

func (w *world) Check(*workflow.Spec, *workflow.Template) error { return nil }

func (w *world) Start(ctx context.Context, a *engine.Attempt) error {
	if err := w.call(ctx, "start"); err != nil {
		return err
	}
	args := a.Template.Container.Args
	takes, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.quota > 0 && w.countRunning() >= w.quota {
		return errQuota
	}
	if w.pods[a.IdempotencyKey()] == nil {
		p := &pod{attempt: *a, report: taskresult.Report{NodeID: a.NodeID, Stage: taskresult.Running}}
		w.pods[a.IdempotencyKey()], w.created = p, append(w.created, a.Task+a.Hook)
		p.timer = time.AfterFunc(takes, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.end(p, workflow.Phase(args[1]))
		})
		w.announce(p)
	}
	return nil
}

func (w *world) end(p *pod, phase workflow.Phase) {
	if p.timer.Stop(); p.report.Stage != taskresult.Ended {
		p.report.Stage, p.report.Phase = taskresult.Ended, phase
		w.announce(p)
	}
}

func (w *world) announce(p *pod) {
	for wake := range w.wakers {
		(*wake)(engine.Change{Run: p.attempt.Run.Key, NodeID: p.attempt.NodeID})
	}
}

func (w *world) Observe(ctx context.Context, _ *engine.Run, attempts []*engine.Attempt) (reports []taskresult.Report, err error) {
	if err := w.call(ctx, "observe"); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observed += len(attempts)
	for _, a := range attempts {
		if p := w.pods[a.IdempotencyKey()]; p != nil {
			reports = append(reports, p.report)
		} else {
			reports = append(reports, taskresult.Report{NodeID: a.NodeID, Stage: taskresult.Absent})
		}
	}
	return reports, nil
}

func (w *world) Stop(ctx context.Context, a *engine.Attempt) error {
	if err := w.call(ctx, "stop"); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.pods[a.IdempotencyKey()]; p != nil {
		w.end(p, workflow.Failed)
	}
	return nil
}

// Release removes the pod of an attempt, and those of a run only to purge them.
func (w *world) Release(ctx context.Context, r engine.Release) error {
	if err := w.call(ctx, "release"); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Attempt != nil {
		delete(w.pods, r.Attempt.IdempotencyKey())
		return nil
	}
	w.releases = append(w.releases, r)
	maps.DeleteFunc(w.pods, func(_ string, p *pod) bool { return r.Purge && p.attempt.Run.ID == r.Run.ID })
	return nil
}

func (w *world) Logs(_ context.Context, a *engine.Attempt, _ engine.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(a.NodeName)), nil
}

func (w *world) Runs(_ context.Context, store string) (runs []*engine.Run, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pods {
		if p.attempt.Run.Store == store {
			runs = append(runs, p.attempt.Run)
		}
	}
	return runs, nil
}

// watched is a world that announces its changes.
type watched struct{ *world }

func (w watched) Watch(ctx context.Context, wake func(engine.Change)) error {
	w.mu.Lock()
	w.wakers[&wake] = true
	// As an informer does, it first tells of what exists: a pod can end before the watch begins.
	for _, p := range w.pods {
		w.announce(p)
	}
	w.mu.Unlock()
	<-ctx.Done()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.wakers, &wake)
	return nil
}

// link is one engine's connection to a store, which the engine takes for a durable one.
type link struct {
	engine.Store

	mu   sync.Mutex
	down bool
	// onUpdate may refuse an update, or make it and then fail.
	onUpdate func(update engine.Update, apply func() error) error
	updates  int
}

var errDown = errors.New("connection refused")

func (l *link) cut(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
}

func (l *link) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return errDown
	}
	return nil
}

func (l *link) Get(ctx context.Context, key engine.Key) (engine.Entry, error) {
	if err := l.check(); err != nil {
		return engine.Entry{}, err
	}
	return l.Store.Get(ctx, key)
}

func (l *link) List(ctx context.Context, query engine.Query) (engine.Page, error) {
	if err := l.check(); err != nil {
		return engine.Page{}, err
	}
	return l.Store.List(ctx, query)
}

func (l *link) Update(ctx context.Context, update engine.Update) (version int64, err error) {
	if err := l.check(); err != nil {
		return 0, err
	}
	apply := func() (err error) {
		version, err = l.Store.Update(ctx, update)
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.updates++; l.onUpdate != nil {
		err = l.onUpdate(update, apply)
	} else {
		err = apply()
	}
	return version, err
}

func (l *link) Records() engine.Records {
	return linkedRecords{l.Store.(interface{ Records() engine.Records }).Records(), l}
}

type linkedRecords struct {
	engine.Records
	link *link
}

func (r linkedRecords) Get(ctx context.Context, key engine.Key) (engine.Record, error) {
	if err := r.link.check(); err != nil {
		return engine.Record{}, err
	}
	return r.Records.Get(ctx, key)
}
