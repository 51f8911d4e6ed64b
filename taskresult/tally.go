package taskresult

import (
	"cmp"
	"time"

	"github.com/settle/settle/workflow"
)

// Tally is what the reports on one attempt add up to. The zero Tally has heard nothing. It can be
// stored as JSON.
type Tally struct {
	// Known is the best knowledge so far.
	Known Report `json:"known,omitzero"`
	// EndedAt is when the attempt was first heard to have ended.
	EndedAt time.Time `json:"endedAt,omitzero"`
}

// Outcome is how an attempt ended.
type Outcome struct {
	// Phase is Succeeded, Failed or Error.
	Phase   workflow.Phase
	Message string
	Outputs *workflow.Outputs
}

// Add folds in a report that was heard at now, by the precedence in the package's documentation.
func (t *Tally) Add(report Report, now time.Time) {
	known := &t.Known
	if known.Stage == Ended && known.Unread == "" {
		return
	}
	report.Disrupted = cmp.Or(known.Disrupted, report.Disrupted)
	switch {
	case known.Stage == Ended:
		t.complete(report)
	case report.Stage == Absent:
		*known = Report{Stage: Ended, Phase: workflow.Error, Message: cmp.Or(report.Message, report.Disrupted, "pod deleted")}
	case report.Stage == Interrupted:
		*known = Report{}
	case report.Stage >= known.Stage:
		*known = report
	default:
		known.Disrupted = report.Disrupted
	}
	if known.Stage == Ended && t.EndedAt.IsZero() {
		t.EndedAt = now
	}
}

// complete hears more of an attempt that has ended, and whose outputs are unread.
func (t *Tally) complete(report Report) {
	known := &t.Known
	switch report.Stage {
	case Ended:
		if known.Phase != workflow.Succeeded {
			report.Phase, report.Message = known.Phase, known.Message
		}
		report.Outputs = cmp.Or(report.Outputs, known.Outputs)
		*known = report
	case Absent, Interrupted:
		*known = known.withoutOutputs()
	}
}

// withoutOutputs gives up on unread outputs.
func (r Report) withoutOutputs() Report {
	lost := "outputs could not be read: " + r.Unread
	if r.Phase == workflow.Succeeded {
		r.Phase, r.Message = workflow.Error, lost
	} else {
		r.Message += "; " + lost
	}
	r.Unread = ""
	return r
}

// Outcome returns how the attempt ended, if that is decided by now. Once it has ended, it is
// decided by EndedAt plus grace at the latest.
func (t *Tally) Outcome(now time.Time, grace time.Duration) (Outcome, bool) {
	known := t.Known
	if known.Stage != Ended || known.Unread != "" && now.Before(t.EndedAt.Add(grace)) {
		return Outcome{}, false
	}
	if known.Unread != "" {
		known = known.withoutOutputs()
	}
	switch {
	case !known.Phase.Completed():
		known.Phase, known.Message = workflow.Error, "the executor reported an end with the phase '"+string(known.Phase)+"'"
	case known.Phase == workflow.Succeeded && known.Disrupted != "":
		known.Phase, known.Message = workflow.Error, known.Disrupted
	}
	return Outcome{Phase: known.Phase, Message: known.Message, Outputs: known.Outputs}, true
}
