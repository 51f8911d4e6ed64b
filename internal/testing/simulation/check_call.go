package simulation

import (
	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// launch checks that an attempt may start now, notes what it was given, and returns its pod.
func (r *run) launch(a *engine.Attempt, input string) *pod {
	status := &r.stored.Status
	earlierPod := r.cluster.find(r.idOf(a.NodeID))
	switch node := status.Nodes[a.NodeID]; {
	case node == nil || status.Settle.RunID != a.Run.ID || r.generation() != a.Run.Generation:
		r.journal.violated(saveThenAct, "%s was started before it was stored", a.NodeName)
	case node.Phase.Final() || status.Phase.Final():
		r.journal.violated(nothingAfterEnd, "%s was started when it was %s and its run %s", a.NodeName, node.Phase, status.Phase)
	case node.Type == workflow.NodePod && !mayReplace(earlierPod, node):
		r.journal.violated(nothingRunsTwice, "%s has a second pod", a.NodeName)
	}
	if earlier, launched := r.current.launched[a.NodeName]; launched && earlier != input {
		// Only a global output can change meanwhile, and only if the workflow lets its writer race.
		if !r.plan.template(a.Template.Name).usesGlobal() {
			r.journal.violated(inputsAreRight, "%s was given %q, and then %q", a.NodeName, earlier, input)
		}
	}
	r.current.launched[a.NodeName] = input
	p := newPod(a, r.plan.template(a.Template.Name), r.keyOf(a.NodeName, input), r.clock.now())
	p.repeats = earlierPod != nil && (earlierPod.interrupted || earlierPod.repeats)
	r.journal.logf("launched %s with %q, which %s", p.name, input, p.behavior.ending)
	return p
}

// mayReplace reports whether a node may get a pod after the earlier one, which is nil if there is
// none. A pod that was deleted before anyone saw it run cannot be told from one that was never made.
// The node of a pod that repeats an interrupted one is Running before that, so its phase does not tell.
func mayReplace(earlier *pod, node *workflow.Node) bool {
	return earlier == nil || earlier.interrupted || earlier.deleted && (node.Phase == workflow.Pending || earlier.repeats)
}

func (r *run) checkRelease(p *pod) {
	node := r.stored.Status.Nodes[p.nodeID]
	if p.generation == r.generation() && (node == nil || !node.Phase.Final()) {
		r.journal.violated(saveThenAct, "the pod of %s was released before its outcome was stored", p.name)
	}
}

// noteAnnouncement takes a call of OnComplete.
func (r *run) noteAnnouncement(wf *workflow.Workflow) {
	if wf.Status.Settle.Generation != r.generation() {
		return
	}
	if stored := r.stored.Status.Phase; !stored.Final() || stored != wf.Status.Phase {
		r.journal.violated(saveThenAct, "%s was announced as %s, and is stored as %s", wf.Name, wf.Status.Phase, stored)
	}
	r.current.announced = true
}

// checkWaits takes what Explain said of the run while it was unfinished.
func (r *run) checkWaits(waits []workflow.Wait, err error) {
	if err != nil || len(waits) == 0 {
		r.journal.violated(waitsHaveReasons, "Explain gives no wait (error: %v), and %s", err, r.openNodes())
	}
}
