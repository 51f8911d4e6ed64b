package machine

import (
	"slices"

	"github.com/settle/settle/workflow"
)

// Snapshot returns the whole run, with the fields that exist for display filled in. It costs a
// walk of the run. Each node is a copy, but what it points to is shared.
func (m *Machine) Snapshot() *workflow.Workflow {
	wf := m.header()
	d := drawing{status: &wf.Status}
	wf.Status.Nodes = make(map[string]*workflow.Node, len(m.nodes))
	if m.root.node != nil {
		d.call(m.root)
	}
	if len(wf.Status.Nodes) < len(m.nodes) {
		for id, n := range m.nodes {
			if wf.Status.Nodes[id] == nil {
				wf.Status.Nodes[id] = new(*n.Node)
			}
		}
	}
	return wf
}

// drawing derives Argo's flow edges from the tree.
type drawing struct {
	status *workflow.Status
}

// figure is a call, or a part of one, that has been drawn.
type figure struct {
	// exits are the nodes that whatever follows hangs off.
	exits       []*workflow.Node
	done, total int
}

func (f *figure) include(part figure) {
	f.done, f.total = f.done+part.done, f.total+part.total
}

func (d *drawing) place(n *node) *workflow.Node {
	status := *n.Node
	status.Children, status.OutboundNodes = nil, nil
	d.status.Nodes[n.ID] = &status
	return &status
}

func link(from []*workflow.Node, to string) {
	for _, status := range from {
		if len(status.Children) == 0 || status.Children[len(status.Children)-1] != to {
			status.Children = append(status.Children, to)
		}
	}
}

func label(status *workflow.Node, f figure) figure {
	switch {
	case f.total == 1 && f.done == 1:
		status.Progress = "1/1"
	case f.total > 0:
		status.Progress = progress(f.done, f.total)
	}
	return f
}

func (d *drawing) call(c *call) (f figure) {
	status := d.place(c.node)
	switch {
	case c.isGroup():
		f = d.under(status, c.task.loop.calls)
	case c.node.Type == workflow.NodeRetry:
		f.exits = []*workflow.Node{status}
		for _, t := range c.tries {
			status.Children = append(status.Children, t.node.ID)
			drawn := d.try(t, d.place(t.node))
			f.include(drawn)
			f.exits = drawn.exits
		}
	case c.ran():
		f = d.try(c.lastTry(), status)
	default:
		f.exits = []*workflow.Node{status}
	}
	label(status, f)
	for _, hook := range c.hooks.fired() {
		if hook.node == nil {
			continue
		}
		f.include(d.call(hook))
		if c.task != nil || !hook.isExitHandler() {
			status.Children = append(status.Children, hook.node.ID)
		}
	}
	return f
}

// under draws calls, some of which may be nil, as the children of a group.
func (d *drawing) under(group *workflow.Node, calls []*call) (f figure) {
	for _, c := range calls {
		if c != nil {
			group.Children = append(group.Children, c.node.ID)
			drawn := d.call(c)
			f.include(drawn)
			f.exits = append(f.exits, drawn.exits...)
		}
	}
	if f.exits == nil {
		f.exits = []*workflow.Node{group}
	}
	return label(group, f)
}

func (d *drawing) try(t *try, status *workflow.Node) figure {
	var f figure
	switch b := t.body; {
	case b == nil:
		return d.leaf(t, status)
	case b.steps != nil:
		f = d.steps(b.steps, status)
	default:
		f = d.dag(b.dag, status)
	}
	if status.Phase.Final() {
		for _, exit := range f.exits {
			if exit != status {
				status.OutboundNodes = append(status.OutboundNodes, exit.ID)
			}
		}
	}
	return label(status, f)
}

func (d *drawing) leaf(t *try, status *workflow.Node) figure {
	f := figure{exits: []*workflow.Node{status}}
	if isLeaf(status.Type) {
		f.total = 1
	}
	if f.total == 1 && status.Phase == workflow.Succeeded {
		f.done = 1
	}
	if status.Type == workflow.NodePod {
		put(&d.status.TaskResultsCompletionStatus, status.ID, status.Phase.Final())
	}
	if len(t.members) > 0 {
		f.exits = d.members(t, status)
	}
	return label(status, f)
}

// members draws a container set, and returns the containers that none depends on.
func (d *drawing) members(t *try, pod *workflow.Node) (exits []*workflow.Node) {
	drawn := map[string]*workflow.Node{}
	for _, member := range t.members {
		drawn[member.DisplayName] = d.place(member)
		exits = append(exits, drawn[member.DisplayName])
	}
	for i, container := range t.call.template.ContainerSet.Containers[:len(exits)] {
		if len(container.Dependencies) == 0 {
			pod.Children = append(pod.Children, exits[i].ID)
		}
		for _, need := range container.Dependencies {
			if before := drawn[need]; before != nil {
				before.Children = append(before.Children, exits[i].ID)
			}
		}
	}
	return slices.DeleteFunc(exits, func(member *workflow.Node) bool { return len(member.Children) > 0 })
}

func (d *drawing) steps(flow *stepsFlow, status *workflow.Node) figure {
	f := figure{exits: []*workflow.Node{status}}
	for g, group := range flow.groups {
		if group == nil {
			break
		}
		link(f.exits, group.ID)
		var calls []*call
		members := flow.members(g)
		for i := range members {
			calls = slices.AppendSeq(calls, members[i].calls)
		}
		drawn := d.under(d.place(group), calls)
		f.include(drawn)
		f.exits = drawn.exits
	}
	return f
}

func (d *drawing) dag(flow *dagFlow, status *workflow.Node) (f figure) {
	exits := make([][]*workflow.Node, len(flow.tasks))
	graph := flow.plan.graph
	for _, i := range graph.Order() {
		head := flow.tasks[i].head
		if head == nil {
			continue
		}
		if len(graph.Needs(i)) == 0 {
			status.Children = append(status.Children, head.node.ID)
		}
		for _, need := range graph.Needs(i) {
			link(exits[need], head.node.ID)
		}
		drawn := d.call(head)
		f.include(drawn)
		exits[i] = drawn.exits
	}
	if status.Phase.Final() {
		for _, target := range flow.targets() {
			f.exits = append(f.exits, exits[target]...)
		}
	}
	if f.exits == nil {
		f.exits = []*workflow.Node{status}
	}
	return f
}
