package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// callBody carries out an attempt, and returns its phase, message and outputs.
type callBody func(ctx context.Context, attempt *Attempt) taskresult.Report

// callRunner is the [Executor] and [Watcher] of attempts that run in this process, one goroutine
// each. Only Watch and drain block.
type callRunner struct {
	check  func(*workflow.Template) error
	body   callBody
	logger *slog.Logger

	mu   sync.Mutex
	runs map[string]map[callID]*call // by run ID
	// wakers is replaced and never changed, so that it can be used outside the lock.
	wakers []*func(Change)
	// awaited counts the calls that drain waits for. If idle is set, it is closed when none is left.
	awaited int
	idle    chan struct{}
}

type callID struct {
	generation int
	nodeID     string
}

type call struct {
	run Key
	// attempt is a copy, because the caller may clear its Template once it has ended.
	attempt Attempt
	cancel  context.CancelFunc
	awaited bool
	report  taskresult.Report
}

func newCallRunner(check func(*workflow.Template) error, body callBody, logger *slog.Logger) *callRunner {
	return &callRunner{
		check:  check,
		body:   body,
		logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		runs:   map[string]map[callID]*call{},
	}
}

func (r *callRunner) Check(_ *workflow.Spec, template *workflow.Template) error {
	return r.check(template)
}

func (r *callRunner) Start(ctx context.Context, attempt *Attempt) error {
	run, id := attempt.Run, callID{attempt.Run.Generation, attempt.NodeID}
	r.mu.Lock()
	calls := r.runs[run.ID]
	if calls[id] != nil {
		r.mu.Unlock()
		return nil
	}
	if calls == nil {
		calls = map[callID]*call{}
		r.runs[run.ID] = calls
	}
	// The call outlives the pass that starts it, and ends only by Stop, Release or drop.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c := &call{run: run.Key, attempt: *attempt, cancel: cancel, awaited: true}
	c.report = taskresult.Report{NodeID: attempt.NodeID, Stage: taskresult.Running}
	calls[id] = c
	r.awaited++
	wakers := r.wakers
	r.mu.Unlock()

	go r.perform(ctx, c)
	callWakers(wakers, Change{Run: run.Key, NodeID: attempt.NodeID})
	return nil
}

func (r *callRunner) perform(ctx context.Context, c *call) {
	attempt := &c.attempt
	report := taskresult.Report{Phase: workflow.Error, Message: "the function called runtime.Goexit"}
	defer func() {
		if cause := recover(); cause != nil {
			report = erroredCall(fmt.Errorf("panic: %v", cause))
			r.logger.Error("task panicked", "run", c.run.String(), "node", attempt.NodeName, "stack", string(debug.Stack()))
		}
		report.NodeID, report.Stage = attempt.NodeID, taskresult.Ended
		r.finish(c, report)
	}()
	report = r.body(context.WithValue(ctx, attemptKey{}, attempt), attempt)
}

func (r *callRunner) finish(c *call, report taskresult.Report) {
	c.cancel()
	r.mu.Lock()
	c.report = report
	r.stopAwaiting(c)
	wakers := r.wakers
	r.mu.Unlock()
	callWakers(wakers, Change{Run: c.run, NodeID: report.NodeID})
}

// stopAwaiting needs the lock.
func (r *callRunner) stopAwaiting(c *call) {
	if !c.awaited {
		return
	}
	c.awaited = false
	if r.awaited--; r.awaited == 0 && r.idle != nil {
		close(r.idle)
		r.idle = nil
	}
}

func (r *callRunner) Observe(_ context.Context, run *Run, attempts []*Attempt) ([]taskresult.Report, error) {
	reports := make([]taskresult.Report, len(attempts))
	for i, attempt := range attempts {
		reports[i] = r.reportOn(run, attempt.NodeID)
	}
	return reports, nil
}

// reportOn is Observe for one attempt. The loop calls it for every task, so it allocates nothing.
func (r *callRunner) reportOn(run *Run, nodeID string) taskresult.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.runs[run.ID][callID{run.Generation, nodeID}]; c != nil {
		return c.report
	}
	return taskresult.Report{NodeID: nodeID, Stage: taskresult.Interrupted}
}

func (r *callRunner) Stop(_ context.Context, attempt *Attempt) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.runs[attempt.Run.ID][callID{attempt.Run.Generation, attempt.NodeID}]; c != nil {
		c.cancel()
	}
	return nil
}

// Release forgets outcomes. A call that still runs has ignored Stop, and is abandoned.
func (r *callRunner) Release(_ context.Context, release Release) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := release.Run
	calls := r.runs[run.ID]
	if release.Attempt != nil {
		r.forget(calls, callID{run.Generation, release.Attempt.NodeID})
	} else {
		for id := range calls {
			if id.generation <= run.Generation {
				r.forget(calls, id)
			}
		}
	}
	if len(calls) == 0 {
		delete(r.runs, run.ID)
	}
	return nil
}

// forget needs the lock.
func (r *callRunner) forget(calls map[callID]*call, id callID) {
	if c := calls[id]; c != nil {
		c.cancel()
		r.stopAwaiting(c)
		delete(calls, id)
	}
}

// drop cancels a run's calls and discards their outcomes, so that whoever drives the run next finds
// them Interrupted and not Failed.
func (r *callRunner) drop(runID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.runs[runID] {
		c.cancel()
	}
	delete(r.runs, runID)
}

// drain waits until every call that was not abandoned has returned, or ctx ends.
func (r *callRunner) drain(ctx context.Context) {
	r.mu.Lock()
	if r.awaited == 0 {
		r.mu.Unlock()
		return
	}
	if r.idle == nil {
		r.idle = make(chan struct{})
	}
	idle := r.idle
	r.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

func (r *callRunner) Watch(ctx context.Context, wake func(Change)) error {
	r.mu.Lock()
	r.wakers = append(slices.Clone(r.wakers), &wake)
	var missed []Change
	for _, calls := range r.runs {
		for id, c := range calls {
			missed = append(missed, Change{Run: c.run, NodeID: id.nodeID})
		}
	}
	r.mu.Unlock()
	for _, change := range missed {
		wake(change)
	}

	<-ctx.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakers = slices.DeleteFunc(slices.Clone(r.wakers), func(w *func(Change)) bool { return w == &wake })
	return nil
}

func callWakers(wakers []*func(Change), change Change) {
	for _, wake := range wakers {
		(*wake)(change)
	}
}

func failedCall(err error) taskresult.Report {
	return taskresult.Report{Phase: workflow.Failed, Message: err.Error()}
}

func erroredCall(err error) taskresult.Report {
	return taskresult.Report{Phase: workflow.Error, Message: err.Error()}
}

// refuseForCall names the fields of a template that need a pod, and the output parameters that
// subject, by what gives says of it, will never have.
func refuseForCall(t *workflow.Template, subject string, gives func(output string) bool) error {
	var problems []error
	refuse := func(set bool, field string) {
		if set {
			problems = append(problems, fmt.Errorf("%s needs a pod, and %s has none", field, subject))
		}
	}
	refuse(t.Daemon != nil && *t.Daemon, "daemon")
	refuse(len(t.InitContainers) > 0, "initContainers")
	refuse(len(t.Sidecars) > 0, "sidecars")
	refuse(len(t.Inputs.Artifacts) > 0, "inputs.artifacts")
	refuse(len(t.Outputs.Artifacts) > 0, "outputs.artifacts")
	for _, p := range t.Outputs.Parameters {
		field := "outputs.parameters." + p.Name
		if from := p.ValueFrom; from != nil {
			refuse(from.Path != "", field+".valueFrom.path")
			refuse(from.JSONPath != "", field+".valueFrom.jsonPath")
			refuse(from.JQFilter != "", field+".valueFrom.jqFilter")
		} else if p.Value == nil && p.Default == nil && !gives(p.Name) {
			problems = append(problems, fmt.Errorf("%s: %s has no such output", field, subject))
		}
	}
	return errors.Join(problems...)
}
