package machine

import (
	"fmt"
	"slices"

	"github.com/settle/settle/workflow"
)

// Retry reopens a run from its failed tasks, under a spec that is frozen anew. What succeeded stays,
// unless it follows a task that runs again. It returns the edited run, the nodes that changed, and
// the IDs of those that are gone. An empty phase is taken for a retry that Argo's tools began.
func Retry(wf *workflow.Workflow, frozen *workflow.Resolved, options Options) (*workflow.Workflow, []*workflow.Node, []string, error) {
	if phase := wf.Status.Phase; wf.Status.Settle == nil || phase != "" && !phase.Unsuccessful() {
		return nil, nil, nil, fmt.Errorf("%w: this one is %s", ErrNotRetryable, phase)
	}
	old := wf.Status.Settle
	retried := Begin(wf, frozen, old.RunID)
	retried.Spec.Shutdown = ""
	status, state := &retried.Status, retried.Status.Settle
	status.StoredTemplates = merged(wf.Status.StoredTemplates, frozen.Templates)
	status.Outputs, status.Nodes, state.Generation = wf.Status.Outputs, wf.Status.Nodes, old.Generation+1
	state.Locks = old.Locks

	// The tree is read with the new spec, so what that has no place for is left out.
	previous, _ := decodeWork(old)
	state.Work = (&work{Parameters: previous.Parameters, Halt: previous.Halt}).encode()
	m, _, err := load(retried, options)
	if err != nil {
		return nil, nil, nil, err
	}
	r := reopener{kept: map[string]*workflow.Node{}, previous: previous}
	r.notes.Unlocks = previous.Unlocks
	r.root(m.root)
	status.Nodes, state.Work = r.kept, r.notes.encode()
	state.Excused = slices.DeleteFunc(slices.Clone(old.Excused), func(f workflow.Failure) bool { return r.kept[f.NodeID] == nil })
	state.Decisions = slices.DeleteFunc(slices.Clone(old.Decisions), func(d workflow.Decision) bool { return r.kept[d.NodeID] == nil })
	removed := slices.DeleteFunc(sortedKeys(wf.Status.Nodes), func(id string) bool { return r.kept[id] != nil })
	return retried, r.changed, removed, nil
}

// reopener picks the nodes that a retried run keeps.
type reopener struct {
	kept    map[string]*workflow.Node
	changed []*workflow.Node
	// previous are the notes of the run that ended.
	previous, notes work
}

func (r *reopener) root(c *call) {
	switch {
	case c.node == nil:
	case c.node.Phase != workflow.Succeeded:
		r.call(c)
	default:
		// Only a handler went wrong.
		c.walk(r.keepNode)
		r.dropHooks(c, func(hook *call) bool { return hook.isExitHandler() || hook.node.Phase != workflow.Succeeded })
		if c.hooks != nil {
			put(&r.notes.Hooks, c.node.ID, true)
		}
	}
}

// walk visits every node of a call.
func (c *call) walk(visit func(*node)) {
	visit(c.node)
	for _, t := range c.tries {
		t.walk(visit)
	}
	for _, hook := range c.hooks.fired() {
		hook.walk(visit)
	}
}

func (t *try) walk(visit func(*node)) {
	visit(t.node)
	nodes := t.members
	if t.body != nil && t.body.steps != nil {
		nodes = t.body.steps.groups
	}
	for _, n := range nodes {
		if n != nil {
			visit(n)
		}
	}
	for c := range t.body.calls {
		c.walk(visit)
	}
}

func (r *reopener) keepNode(n *node) { r.kept[n.ID] = n.Node }

// keep keeps a call, but for the hooks that were denied their run. It reports whether there are any.
func (r *reopener) keep(c *call) bool {
	c.walk(r.keepNode)
	dropped := r.dropHooks(c, func(hook *call) bool { return !hook.node.Phase.Final() || !hook.ran() || hook.interrupted() })
	missed := r.previous.Shutdown == workflow.ShutdownTerminate && c.hooks.hasExit() && c.hooks.exit() == nil
	if dropped || missed {
		put(&r.notes.Hooks, c.node.ID, true)
	}
	return dropped || missed
}

func (r *reopener) dropHooks(c *call, unwanted func(*call) bool) (dropped bool) {
	for _, hook := range c.hooks.fired() {
		if unwanted(hook) {
			hook.walk(func(n *node) { delete(r.kept, n.ID) })
			dropped = true
		}
	}
	return dropped
}

func (r *reopener) open(n *node) {
	status := *n.Node
	status.Phase, status.Message, status.FinishedAt, status.Outputs = workflow.Running, "", workflow.Time{}, nil
	status.SynchronizationStatus = nil
	r.kept[n.ID], r.changed = &status, append(r.changed, &status)
}

// call reopens a call that runs again. A DAG or steps go on from where they were, in their last
// try. Anything else, and every hook, starts afresh.
func (r *reopener) call(c *call) {
	last := c.lastTry()
	if last == nil || last.body == nil {
		return
	}
	for _, earlier := range c.tries[:last.number] {
		earlier.walk(r.keepNode)
	}
	if last.node != c.node {
		r.open(c.node)
	}
	r.open(last.node)
	if c.task != nil && c.body.try.call.template.Parallelism != nil {
		put(&r.notes.Reopened, c.node.ID, true)
		r.kept[c.node.ID].Phase, r.kept[last.node.ID].Phase = workflow.Pending, workflow.Pending
	}
	if b := last.body; b.steps != nil {
		r.steps(b.steps)
	} else {
		r.dag(b.dag)
	}
}

// sound reports whether a call needs no second run on its own account.
func sound(c *call) bool { return c.node.Phase.Final() && !c.node.Phase.Unsuccessful() }

// sift keeps the calls of a task, but for its daemons and those that redo picks. It reports
// whether the task has work to do again.
func (r *reopener) sift(t *task, redo func(*call) bool) (again bool) {
	again = t.hasWork()
	for c := range t.calls {
		switch {
		case c.isGroup() && (again || !c.node.Phase.Final()):
			r.open(c.node)
		case !c.isGroup() && (c.isDaemon() || !c.node.Phase.Final() || !sound(c) && redo(c)):
			again = true
			r.call(c)
		default:
			again = r.keep(c) || again
		}
	}
	return again
}

func (r *reopener) steps(f *stepsFlow) {
	for g, group := range f.groups {
		if group == nil {
			return
		}
		again, members := false, f.members(g)
		failed := group.Phase != workflow.Succeeded
		for i := range members {
			again = r.sift(&members[i], func(c *call) bool { return failed && c.failed() }) || again
		}
		if r.keepNode(group); again || failed {
			r.open(group)
		}
		if failed {
			return
		}
	}
}

func (r *reopener) dag(f *dagFlow) {
	graph, blamed := f.plan.graph, map[*call]bool{}
	for _, c := range f.blames() {
		blamed[c] = true
	}
	stale, strict := make([]bool, len(f.tasks)), r.previous.Strict || r.previous.Cancel
	for _, i := range graph.Order() {
		t := &f.tasks[i]
		if stale[i] = slices.ContainsFunc(graph.Needs(i), func(need int) bool { return stale[need] }); stale[i] {
			continue
		}
		handled := !strict && slices.ContainsFunc(graph.Dependents(i), func(next int) bool {
			head := f.tasks[next].head
			return head != nil && head.node.Phase == workflow.Succeeded
		})
		again := r.sift(t, func(c *call) bool { return blamed[t.head] || c.failed() && !handled })
		// A daemon starts again for what is left to do, and not for what it has served.
		stale[i] = again && (t.head == nil || !sound(t.head))
	}
}
