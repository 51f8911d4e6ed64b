package engine

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// Event is a [RunEvent], [NodeEvent], [WaitEvent] or [MetricEvent]. What it points to is shared with
// the engine, and must not be changed.
//
// Events are for display and telemetry: a crash can lose some. To act on a run's ending, use
// [Config.OnComplete].
type Event interface {
	Subject() EventSubject
}

// EventSubject says which run an event is about, and when it happened.
type EventSubject struct {
	Run        Key
	RunID      string
	Generation int
	Time       time.Time
}

// Subject returns s.
func (s EventSubject) Subject() EventSubject { return s }

// RunEvent says that a run has a new phase. It comes before the events of the run's nodes or, if
// the phase is final, after them.
type RunEvent struct {
	EventSubject
	From workflow.Phase
	// Workflow is the run without its nodes.
	Workflow *workflow.Workflow
}

// NodeEvent says that a node is new, or has a new phase. A parent is new before its children are.
type NodeEvent struct {
	EventSubject
	// From is empty if the node is new.
	From workflow.Phase
	Node *workflow.Node
}

// WaitEvent says that a run has begun to wait for a refused launch, a lock, admission, a lookup or
// an approval. [Engine.Explain] gives all of a run's waits.
type WaitEvent struct {
	EventSubject
	Wait workflow.Wait
}

// MetricEvent is one value of a metric that a workflow or a template declares.
type MetricEvent struct {
	EventSubject
	// NodeID is empty for a metric of the workflow.
	NodeID string
	// Metric has the tags in its labels replaced.
	Metric *workflow.Metric
	Value  float64
}

// publish tells of a save, which took the run from that phase to its present one.
func (d *driver) publish(ctx context.Context, from workflow.Phase, ready *machine.Ready) {
	waits := d.newWaits
	d.newWaits = nil
	if d.OnEvent == nil && !d.Logger.Enabled(ctx, slog.LevelInfo) {
		return
	}
	subject, phase := d.subject(), d.wf.Status.Phase
	if phase != from && !phase.Final() {
		d.emit(ctx, RunEvent{subject, from, d.wf})
	}
	for _, change := range ready.Changes {
		node := change.Node
		if node.Phase == change.From {
			continue
		}
		d.emit(ctx, NodeEvent{subject, change.From, node})
		if d.noteApproval(node) {
			waits = append(waits, workflow.Wait{Reason: workflow.WaitApproval, NodeID: node.ID, Task: node.Name, Since: node.StartedAt})
		}
	}
	for _, wait := range d.describe(waits) {
		d.emit(ctx, WaitEvent{subject, wait})
	}
	for _, m := range ready.Measurements {
		d.emit(ctx, MetricEvent{subject, m.NodeID, m.Metric, m.Value})
	}
	if phase != from && phase.Final() {
		d.emit(ctx, RunEvent{subject, from, d.wf})
	}
}

// noteApproval reports whether the node waits to be resumed.
func (d *driver) noteApproval(node *workflow.Node) bool {
	if node == nil || node.Type != workflow.NodeSuspend {
		return false
	}
	if node.Phase != workflow.Running {
		delete(d.approvals, node.ID)
		return false
	}
	if d.approvals == nil {
		d.approvals = map[string]bool{}
	}
	d.approvals[node.ID] = true
	return true
}

// publishDecisions tells of the suspend nodes that were decided by an edit of the stored run.
func (d *driver) publishDecisions(ctx context.Context, wf *workflow.Workflow) {
	if d.OnEvent == nil {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(d.approvals)) {
		if node := wf.Status.Nodes[id]; node != nil && node.Phase.Final() {
			d.emit(ctx, NodeEvent{d.subject(), workflow.Running, node})
		}
	}
	d.approvals = nil
	for _, node := range wf.Status.Nodes {
		d.noteApproval(node)
	}
}

func (d *driver) subject() EventSubject {
	subject := EventSubject{Run: d.key, Time: d.Now()}
	if state := d.wf.Status.Settle; state != nil {
		subject.RunID, subject.Generation = state.RunID, state.Generation
	}
	return subject
}

// describe completes those of the waits that it can from the machine's own account of them.
func (d *driver) describe(waits []workflow.Wait) []workflow.Wait {
	if d.m == nil {
		return waits
	}
	for i, wait := range waits {
		for _, full := range d.m.WaitsOf(wait.NodeID) {
			if full.Reason == wait.Reason || full.Reason == workflow.WaitTimer && wait.Reason == workflow.WaitApproval {
				waits[i] = full
			}
		}
	}
	return waits
}

// emit logs no message of a node or a run, because those can quote a parameter.
func (d *driver) emit(ctx context.Context, event Event) {
	run := slog.String("run", d.key.String())
	switch e := event.(type) {
	case RunEvent:
		d.Logger.LogAttrs(ctx, slog.LevelInfo, "run changed phase", run, slog.String("phase", string(e.Workflow.Status.Phase)))
	case NodeEvent:
		// A node's name holds its loop item, so it is left out too.
		d.Logger.LogAttrs(ctx, slog.LevelDebug, "node changed phase", run,
			slog.String("node", e.Node.ID), slog.String("template", e.Node.TemplateName), slog.String("phase", string(e.Node.Phase)))
	case WaitEvent:
		d.Logger.LogAttrs(ctx, slog.LevelInfo, "run waits", run, slog.String("reason", string(e.Wait.Reason)), slog.String("node", e.Wait.NodeID))
	}
	if d.OnEvent != nil {
		_ = d.guard("OnEvent", func() error { d.OnEvent(event); return nil })
	}
}
