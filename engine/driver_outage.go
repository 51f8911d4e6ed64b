package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/workflow"
)

// outage is a spell of failures that a timeout bounds: those of Observe until the run ends, and
// those of its clean-up after. It is stored when it begins and ends, so the bound outlasts a driver.
type outage struct {
	since time.Time
	cause string
}

func outageOf(wf *workflow.Workflow) outage {
	if state := wf.Status.Settle; state != nil {
		return outage{state.FailingSince.Time, state.FailingWith}
	}
	return outage{}
}

// extend notes a failure, and returns how long the outage has lasted.
func (o *outage) extend(err error, now time.Time) time.Duration {
	if o.since.IsZero() {
		*o = outage{now, fmt.Sprintf("%.256s", err)}
	}
	return now.Sub(o.since)
}

// storedIn allows for the rounding of a stored time.
func (o outage) storedIn(wf *workflow.Workflow) bool {
	return wf.Status.Settle == nil || outageOf(wf).since.Unix() == o.since.Unix()
}

// stampOutage puts the outage in a run that is about to be saved.
func (d *driver) stampOutage(wf *workflow.Workflow) {
	if d.wf != nil && d.final() != wf.Status.Phase.Final() {
		d.outage = outage{}
	}
	if !d.outage.storedIn(wf) {
		state := *wf.Status.Settle
		state.FailingSince, state.FailingWith = workflow.At(d.outage.since), d.outage.cause
		wf.Status.Settle = &state
	}
}

// saveOutage saves an outage's beginning or end, if no other save has.
func (d *driver) saveOutage(ctx context.Context) error {
	if d.wf == nil || d.outage.storedIn(d.wf) {
		return nil
	}
	return d.amend(ctx, func(*workflow.State) {})
}

// withOutage adds to the waits of an unfinished run that its attempts cannot be observed.
func withOutage(waits []workflow.Wait, wf *workflow.Workflow) []workflow.Wait {
	o := outageOf(wf)
	if o.since.IsZero() || !slices.ContainsFunc(waits, isForAttempt) {
		return waits
	}
	return append(waits, workflow.Wait{
		Reason: workflow.WaitLookup, Message: "attempts cannot be observed: " + o.cause, Since: workflow.At(o.since),
	})
}

func isForAttempt(w workflow.Wait) bool {
	return slices.Contains([]workflow.WaitReason{workflow.WaitTask, workflow.WaitLaunch, workflow.WaitOutputs, workflow.WaitStop}, w.Reason)
}
