package runloop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/settle/settle/engine/internal/fault"
	"github.com/settle/settle/engine/internal/runstate"
	"github.com/settle/settle/engine/internal/timing"
	"github.com/settle/settle/workflow"
)

// finalizer takes over from the other parts once a run has its final phase and they are through. It
// releases what the run holds, deletes its artifacts, then calls OnComplete, and stores that it has done so.
type finalizer struct {
	noHooks
	run       *loadedRun
	parts     []part
	artifacts artifactCollector
	// delivered is the last generation that OnComplete has accepted. It outlasts this load of the
	// run, so that a failed save does not repeat the callback.
	delivered *runstate.Generation

	// active says that the finalizer has taken over.
	active bool
	// released, purged and notified say what has been done, whether or not that is saved yet.
	released, purged, notified bool
	// keptPods says that the release has kept the pods for podGC's delay, and podGCDue that the delay
	// has passed.
	keptPods, podGCDue bool

	// current is the call that is under way, and queued is set until the loop has handed it out.
	current *cleanupCall
	queued  *Call
	// failures counts the tries of the current call that have failed, and retryAt is the next try.
	failures int
	retryAt  time.Time
}

// cleanupCall is a call about a run that has ended.
type cleanupCall struct {
	kind   CallKind
	callee string
	do     func(context.Context) error
	// retryAll says that every failure is worth another try, and not only a transient one.
	retryAll bool
	// bounded says that the tries end after Timeouts.Cleanup.
	bounded bool
	// needsLastCall says that they do not end with this one, because the callee has to be told of the last.
	needsLastCall bool
	// onSuccess, if set, is called even if the run has been unloaded since the call began.
	onSuccess func()
	// onEnd is called once the call has succeeded, or has been given up.
	onEnd func()

	returned bool
	err      error
}

func (f *finalizer) nextWake(time.Time) time.Time { return f.retryAt }

// takeNewWaits returns nothing, since no event tells of a run after its final phase.
func (*finalizer) takeNewWaits() []waitID { return nil }

func (f *finalizer) nextCall(time.Time) *Call {
	call := f.queued
	f.queued = nil
	return call
}

// done reports whether nothing more is owed to the run for now.
func (f *finalizer) done() bool {
	return f.active && runstate.Settled(f.run.header) && !f.podGCDue && (f.purged || !f.run.settings.Deleting) && f.run.inFlight.len() == 0
}

// mayTakeOver reports whether the machine and the other parts have nothing left to do.
func (f *finalizer) mayTakeOver(now time.Time) bool {
	if f.run.machine == nil {
		return true
	}
	return !f.run.pending.urgent && !slices.ContainsFunc(f.parts, func(p part) bool { return p.delaysCleanup(now) })
}

// advance queues the next call that is owed to a final run or, if none is, saves what has been done.
func (f *finalizer) advance(ctx context.Context, now time.Time) error {
	f.releaseIfSettled(ctx)
	f.active = f.active || f.mayTakeOver(now)
	if !f.active || f.run.inFlight.len() > 0 || f.current != nil && !f.current.returned {
		return nil
	}
	if f.current != nil {
		f.review(f.current, now)
		f.current = nil
	}
	if err := f.artifacts.saveOutcome(ctx); err != nil {
		return err
	}
	next := f.nextOwed(now)
	if next == nil || !next.bounded {
		f.run.outage = outage{}
	}
	if next == nil || f.retryAt.After(now) {
		return f.saveProgress(ctx)
	}
	if err := f.run.fence(ctx); err != nil {
		return err
	}
	f.queue(next)
	return nil
}

// releaseIfSettled releases a run for which nothing is owed, because its executor needs no second try.
// It does not leave that to a call, which a host need not make for a run that has settled.
func (f *finalizer) releaseIfSettled(ctx context.Context) {
	run := f.run
	if !run.settledAtOnce || run.env.Executor == nil {
		return
	}
	run.settledAtOnce = false
	release := Release{Run: run.identity, Phase: run.header.Status.Phase}
	if err := run.env.Guard.Call(ctx, "clean-up", func(ctx context.Context) error { return run.env.Executor.Release(ctx, release) }); err != nil {
		run.env.Logger.Warn("cannot release a run", "run", run.key.String(), "error", err)
	}
}

func (f *finalizer) queue(c *cleanupCall) {
	f.current = c
	f.retryAt = time.Time{}
	f.queued = &Call{Kind: c.kind, callee: c.callee, do: c.do, onReturn: func(err error) {
		c.returned = true
		c.err = err
		if err == nil && c.onSuccess != nil {
			c.onSuccess()
		}
	}}
}

// review ends a call that has returned, or sets the time of its next try.
func (f *finalizer) review(c *cleanupCall, now time.Time) {
	if errors.Is(c.err, errDeleting) {
		f.run.outage.extend(c.err, now)
		f.retryAt = now.Add(f.run.env.Timeouts.Poll)
		return
	}
	if env := f.run.env; c.err != nil {
		f.failures++
		transient := fault.AsTransient(c.err) != nil
		overdue := c.bounded && f.run.outage.extend(c.err, now) >= env.Timeouts.Cleanup && !c.needsLastCall
		if (transient || c.retryAll) && !overdue {
			if !transient || f.failures == 1 {
				env.Logger.Warn("will try again", "run", f.run.key.String(), "call", c.callee, "error", c.err)
			}
			f.retryAt = now.Add(env.Rand.Backoff(f.failures, MaxRetryPause))
			return
		}
		env.Logger.Error("giving up", "run", f.run.key.String(), "call", c.callee, "error", c.err)
	}
	c.onEnd()
	f.failures = 0
}

// saveProgress stores what has been done, unless it is stored already.
func (f *finalizer) saveProgress(ctx context.Context) error {
	stored := f.run.header.Status.Settle
	if stored == nil {
		return nil
	}
	want := *stored
	want.CallbackDue = stored.CallbackDue && !f.notified
	if f.released && !f.artifacts.owed() {
		want.CleanupDue = false
		want.PodGCDue = f.keptPods
	}
	if want.CleanupDue == stored.CleanupDue && want.PodGCDue == stored.PodGCDue && want.CallbackDue == stored.CallbackDue {
		return nil
	}
	return f.run.amend(ctx, func(state *workflow.State) { *state = want })
}

// nextOwed returns the next call that is owed to the run, or nil. What needs no call it does itself.
func (f *finalizer) nextOwed(now time.Time) *cleanupCall {
	wf := f.run.header
	state := cmp.Or(wf.Status.Settle, &workflow.State{})
	f.podGCDue = timing.Reached(runstate.PodGCDue(wf), now) && (f.keptPods || !f.released)
	// The purge comes after the artifacts, so that it also removes what was started to delete those.
	collect := f.artifacts.owed()
	purge := f.run.settings.Deleting && !collect
	if state.CleanupDue && !f.released || purge && !f.purged || f.podGCDue {
		if call := f.release(now, purge); call != nil {
			return call
		}
	}
	if collect {
		return f.artifacts.call(now)
	}
	if !state.CallbackDue || f.notified {
		return nil
	}
	if f.run.env.callbackFor(wf) == nil || runstate.Begun(wf) && *f.delivered == runstate.GenerationOf(wf) {
		f.notified = true
		return nil
	}
	return f.callback()
}

// release returns the call that frees what the run holds, or nil if it holds nothing outside this process.
func (f *finalizer) release(now time.Time, deleting bool) *cleanupCall {
	release, keepPods := f.describeRelease(now, deleting)
	onEnd := func() {
		f.released = true
		f.purged = deleting
		f.keptPods = keepPods
		f.podGCDue = false
	}
	steps := f.releaseParts()
	if env := f.run.env; env.Executor != nil {
		steps = append(steps, func(ctx context.Context) error { return env.Executor.Release(ctx, release) })
	}
	if release.Run.ID == "" || len(steps) == 0 {
		onEnd()
		return nil
	}
	do := func(ctx context.Context) (err error) {
		for _, step := range steps {
			err = errors.Join(err, step(ctx))
		}
		return err
	}
	return &cleanupCall{kind: CleanupCall, callee: "clean-up", do: do, retryAll: deleting, bounded: true, onEnd: onEnd}
}

// describeRelease returns what the executor is told, and whether that keeps the pods for podGC's delay.
func (f *finalizer) describeRelease(now time.Time, deleting bool) (release Release, keepPods bool) {
	wf := f.run.header
	purge := deleting || runstate.HasCondition(wf, runstate.ConditionAbandoned)
	release = Release{Run: f.run.identity, Phase: wf.Status.Phase, Purge: purge}
	keepPods = runstate.KeepPodsUntil(wf).After(now) && !purge && !f.run.settings.LastVisit
	if keepPods {
		spec := *release.Run.Spec
		spec.PodGC = nil
		run := *release.Run
		run.Spec = &spec
		release.Run = &run
	}
	return release, keepPods
}

// releaseParts frees what the run holds in this process, and returns the other parts' clean-ups.
func (f *finalizer) releaseParts() (steps []func(context.Context) error) {
	// A stale copy of a run that has ended must not cancel the functions of its next generation.
	if f.run.fenced {
		f.run.env.InProcess.Abandon(f.run.identity.ID)
	}
	for _, p := range f.parts {
		p.leaveQueues()
		if step := p.cleanup(); step != nil && !runstate.Cleaned(f.run.header) {
			steps = append(steps, step)
		}
	}
	return steps
}

// callbackFor returns what is to be called once the run has ended, or nil.
func (e *Env) callbackFor(wf *workflow.Workflow) func(context.Context, *workflow.Workflow) error {
	if e.OnScheduledComplete != nil && wf.Labels[workflow.LabelCronWorkflow] != "" {
		return e.OnScheduledComplete
	}
	return e.OnComplete
}

// callback returns the call of OnComplete. It is repeated for ever, unless the run is being deleted.
func (f *finalizer) callback() *cleanupCall {
	wf := f.run.withNodes(f.run.header)
	onComplete := f.run.env.callbackFor(wf)
	return &cleanupCall{
		kind:      CallbackCall,
		callee:    "OnComplete",
		do:        func(ctx context.Context) error { return onComplete(ctx, wf.DeepCopy()) },
		retryAll:  true,
		bounded:   f.run.settings.Deleting,
		onSuccess: func() { *f.delivered = runstate.GenerationOf(wf) },
		onEnd:     func() { f.notified = true },
	}
}
