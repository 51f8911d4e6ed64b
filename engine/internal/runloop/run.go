package runloop

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/engine/internal/inproc"
	"github.com/settle/settle/engine/internal/locks"
	"github.com/settle/settle/engine/internal/runstate"
	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// loadedRun is what the parts of a loop work on: the machine, and the run as it was last saved.
// It calls no part. A loop drops it, with its parts, whenever a save fails.
type loadedRun struct {
	env   *Env
	saver Saver
	key   types.NamespacedName
	// settings and inFlight belong to the loop, and outlast this load of the run.
	settings *Settings
	inFlight *callsInFlight

	// header is the run as it was last saved, without its nodes.
	header *workflow.Workflow
	// machine is nil for a final run that cannot be loaded. Its nodes are then in storedNodes.
	machine     *machine.Machine
	storedNodes map[string]*workflow.Node
	nodeCount   int
	// identity is the run as executors see it.
	identity *Run

	pending pendingChanges
	outage  outage
	// fenced says that a save has proved this to be the stored run. Until then it has no effects.
	fenced bool
	// orphaned says that the process which last drove the run may have died.
	orphaned bool
	// overflowed says that the run is being stopped because a save was too large.
	overflowed bool
	// settledAtOnce says that the save with the verdict also settled the run, and the executor has yet to be told.
	settledAtOnce bool
	// specChanged is what the next save says in [workflow.ConditionSpecChanged].
	specChanged bool
}

// pendingChanges sums up what the machine has been told since its last step.
type pendingChanges struct {
	Unsaved
	// since is when the machine was first told something that can wait, or zero.
	since time.Time
	// urgent says that the machine has to step now.
	urgent bool
}

// markDirty notes that the machine has been told something that can wait for a later step.
func (p *pendingChanges) markDirty(now time.Time) {
	p.since = machine.Earliest(p.since, now)
}

func (r *loadedRun) final() bool { return r.header.Status.Phase.Final() }

// abort has an attempt stopped, and ended in Error.
func (r *loadedRun) abort(nodeID, why string) {
	r.machine.Abort(nodeID, why)
	r.pending.urgent = true
}

// confirmRelease tells the machine that an attempt has been released. A final run steps at once,
// because its clean-up waits for that.
func (r *loadedRun) confirmRelease(nodeID string) {
	r.machine.Released(nodeID)
	if r.final() {
		r.pending.urgent = true
	}
}

func (r *loadedRun) inProcessID(nodeID string) inproc.ID {
	return inproc.ID{RunID: r.identity.ID, Generation: r.identity.Generation, NodeID: nodeID}
}

// lockOwner is the run as the table of locks knows it.
func (r *loadedRun) lockOwner() locks.Run { return locks.RunOf(r.header) }

// withNodes returns a shallow copy of header with the run's nodes. The machine must have no
// unsaved changes.
func (r *loadedRun) withNodes(header *workflow.Workflow) *workflow.Workflow {
	if r.machine != nil {
		return WithNodes(header, r.machine)
	}
	wf := *header
	wf.Status.Nodes = r.storedNodes
	return &wf
}

// WithNodes returns a shallow copy of a run with the nodes that its machine shows. Unlike stored
// nodes, these have children and progress.
func WithNodes(wf *workflow.Workflow, m *machine.Machine) *workflow.Workflow {
	status := m.Snapshot().Status
	shown := *wf
	if state := wf.Status.Settle; state != nil && len(state.Decisions) < len(status.Settle.Decisions) {
		shown.Status.Settle = ptr.To(*state)
		shown.Status.Settle.Decisions = status.Settle.Decisions
	}
	shown.Status.Nodes = status.Nodes
	shown.Status.TaskResultsCompletionStatus = status.TaskResultsCompletionStatus
	return &shown
}

// save stores a revision, whose Workflow it takes over.
func (r *loadedRun) save(ctx context.Context, revision runstate.Revision) error {
	wf := revision.Workflow
	wf.Status.Nodes = nil
	wf.Status.TaskResultsCompletionStatus = nil
	runstate.SetCondition(&wf.Status, workflow.ConditionSpecChanged, r.specChanged, "the run goes on with the spec that it began with")
	if r.final() != wf.Status.Phase.Final() {
		r.outage = outage{}
	}
	r.outage.storeIn(wf)
	if err := r.saver.Save(ctx, revision); err != nil {
		return err
	}
	r.settledAtOnce = r.settledAtOnce || revision.FromStep && !r.final() && runstate.Cleaned(wf)
	r.header = wf
	r.fenced = true
	return nil
}

// amend saves the run with a change to those fields of its state that the loop keeps.
func (r *loadedRun) amend(ctx context.Context, change func(*workflow.State)) error {
	wf := *r.header
	if wf.Status.Settle != nil {
		state := *wf.Status.Settle
		change(&state)
		wf.Status.Settle = &state
	}
	return r.save(ctx, runstate.Revision{Workflow: &wf})
}

// resave saves the run as it is, which fails unless it is still the stored one.
func (r *loadedRun) resave(ctx context.Context) error {
	return r.amend(ctx, func(*workflow.State) {})
}

// fence makes sure that the run has been saved since it was loaded. That keeps a stale copy from
// having any effect.
func (r *loadedRun) fence(ctx context.Context) error {
	if r.fenced {
		return nil
	}
	return r.resave(ctx)
}

// outage is a series of failures that a timeout bounds: those of Observe until the run ends, and
// those of its clean-up afterwards. Its start is stored, so a restart does not reset the timeout.
type outage struct {
	since time.Time
	cause string
}

func outageOf(wf *workflow.Workflow) outage {
	if state := wf.Status.Settle; state != nil {
		return outage{since: state.FailingSince.Time, cause: state.FailingWith}
	}
	return outage{}
}

// extend notes a failure, and returns how long the outage has lasted.
func (o *outage) extend(err error, now time.Time) time.Duration {
	if o.since.IsZero() {
		*o = outage{since: now, cause: fmt.Sprintf("%.256s", err)}
	}
	return now.Sub(o.since)
}

// isStoredIn compares whole seconds, because a stored time is rounded.
func (o *outage) isStoredIn(wf *workflow.Workflow) bool {
	return wf.Status.Settle == nil || outageOf(wf).since.Unix() == o.since.Unix()
}

// storeIn puts the outage in a run that is about to be saved.
func (o *outage) storeIn(wf *workflow.Workflow) {
	if o.isStoredIn(wf) {
		return
	}
	state := *wf.Status.Settle
	state.FailingSince = workflow.At(o.since)
	state.FailingWith = o.cause
	wf.Status.Settle = &state
}
