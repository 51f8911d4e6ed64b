package simulation

import (
	"time"

	"k8s.io/utils/ptr"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// attemptID identifies an attempt. No two runs of a simulation have the same name.
type attemptID struct {
	run        string
	generation int
	nodeID     string
}

func idOf(a *engine.Attempt) attemptID { return attemptID{a.Run.Name, a.Run.Generation, a.NodeID} }

// pod is one execution of an attempt. It is a timeline, so that a stale report is simply a report
// about an earlier moment. A call of a Go function is recorded as a pod too.
type pod struct {
	attemptID
	// name is that of the pod's node.
	name           string
	template       *template
	behavior       behavior
	address        string
	capturesResult bool

	createdAt, runsAt, endsAt time.Time
	// stoppedAt is when the pod was first told to stop.
	stoppedAt time.Time
	// killed and evicted say why it ends before its time.
	killed, evicted bool
	// vanishes says that it is removed when it ends.
	vanishes bool
	// gone says that it was removed. If the engine did not do that, it was deleted by someone else,
	// or interrupted, in which case it may run again.
	gone, deleted, interrupted bool
	// repeats says that an earlier pod of the attempt was interrupted.
	repeats bool
}

func newPod(a *engine.Attempt, t *template, key attemptKey, now time.Time) *pod {
	b := key.behavior(t)
	p := &pod{
		attemptID: idOf(a), name: a.NodeName, template: t, behavior: b, capturesResult: a.CaptureResult,
		createdAt: now, runsAt: now.Add(b.pending), endsAt: now.Add(b.pending + b.runs),
	}
	if t.kind == daemonKind {
		p.address = key.address()
	}
	if b.ending == stuck {
		p.runsAt = never
	}
	if b.ending == stuck || b.ending == hangs {
		p.endsAt = never
	}
	return p
}

func (p *pod) exists(now time.Time) bool { return !p.gone && (!p.vanishes || now.Before(p.endsAt)) }
func (p *pod) isLive(now time.Time) bool { return !p.gone && now.Before(p.endsAt) }

func (p *pod) hasSucceeded(now time.Time) bool {
	return p.behavior.ending == succeeds && !p.killed && !p.evicted && !now.Before(p.endsAt)
}

func (p *pod) reportAt(t time.Time) taskresult.Report {
	r := taskresult.Report{NodeID: p.nodeID, Stage: taskresult.Ended}
	switch {
	case t.Before(p.endsAt):
		return p.progressAt(t)
	case p.evicted:
		// The command exits with 0 on the signal, which must not pass for a success.
		r.Phase = workflow.Succeeded
		r.Disrupted = "evicted"
	case p.killed:
		r.Phase = workflow.Failed
		r.Message = "killed"
		r.Outputs = &workflow.Outputs{ExitCode: ptr.To("143")}
	case p.behavior.ending == breaks:
		r.Phase = workflow.Error
		r.Message = "its init container failed"
	case p.behavior.ending == unreadable:
		r.Phase = workflow.Succeeded
		r.Unread = "cannot get pods/log"
	default:
		r.Phase = p.behavior.ending.phase()
		r.Outputs = p.outputs()
	}
	return r
}

func (p *pod) progressAt(t time.Time) taskresult.Report {
	if !t.Before(p.runsAt) {
		return taskresult.Report{NodeID: p.nodeID, Stage: taskresult.Running, Ready: true, IP: p.address}
	}
	r := taskresult.Report{NodeID: p.nodeID, Stage: taskresult.Pending}
	if p.behavior.ending == stuck {
		r.Message = "ImagePullBackOff"
		r.Deadline = p.createdAt.Add(40 * time.Second)
	}
	return r
}

func (p *pod) outputs() *workflow.Outputs {
	out := &workflow.Outputs{ExitCode: ptr.To("0")}
	if p.behavior.ending == fails {
		out.ExitCode = ptr.To("1")
	}
	v := p.behavior.values
	if v == (values{}) {
		return out
	}
	out.Parameters = []workflow.Parameter{{Name: "list", Value: &v.list}, {Name: "token", Value: &v.token}}
	if p.capturesResult {
		out.Result = &v.result
	}
	return out
}
