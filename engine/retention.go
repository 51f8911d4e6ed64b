package engine

import (
	"cmp"
	"time"

	"github.com/settle/settle/internal/duration"
	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// expiry is when a finished run's ttlStrategy has it deleted, or zero.
func expiry(wf *workflow.Workflow) time.Time {
	ttl := cmp.Or(wf.Status.StoredSpec, &wf.Spec).TTLStrategy
	if ttl == nil || !wf.Status.Phase.Final() || wf.Status.FinishedAt.IsZero() {
		return time.Time{}
	}
	seconds := ttl.SecondsAfterCompletion
	switch wf.Status.Phase {
	case workflow.Succeeded:
		seconds = cmp.Or(ttl.SecondsAfterSuccess, seconds)
	case workflow.Failed:
		seconds = cmp.Or(ttl.SecondsAfterFailure, seconds)
	}
	if seconds == nil {
		return time.Time{}
	}
	return wf.Status.FinishedAt.Add(time.Duration(*seconds) * time.Second)
}

// podGCTime is until when podGC's delay keeps the pods of a finished run, or zero. They do not
// outlast the run.
func podGCTime(wf *workflow.Workflow) time.Time {
	gc := cmp.Or(wf.Status.StoredSpec, &wf.Spec).PodGC
	if gc == nil || gc.Strategy == "" || gc.DeleteDelayDuration == "" {
		return time.Time{}
	}
	delay, _ := duration.Parse(gc.DeleteDelayDuration) // It has been validated.
	return machine.Earliest(wf.Status.FinishedAt.Add(delay), expiry(wf))
}

// podGCDueAt is when to come back for the pods that a run's clean-up has left, or zero.
func podGCDueAt(wf *workflow.Workflow) time.Time {
	if state := wf.Status.Settle; state == nil || !state.PodGCDue {
		return time.Time{}
	}
	return podGCTime(wf)
}

// nextVisit is when a run that has settled needs an engine again, or zero.
func nextVisit(wf *workflow.Workflow) time.Time {
	return machine.Earliest(podGCDueAt(wf), expiry(wf))
}

// withoutPodGC returns a run whose release keeps the pods.
func withoutPodGC(run *Run) *Run {
	kept, spec := *run, *run.Spec
	kept.Spec, spec.PodGC = &spec, nil
	return &kept
}
