package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/dag"
	"github.com/settle/settle/workflow"
)

// dagFlow orders the tasks of a DAG.
type dagFlow struct {
	*body
	progress *dag.Progress
	// named are the targets that the template names, if any.
	named []int
}

func (b *body) openDAG() error {
	written, err := b.try.scope().render(b.try.call.template.DAG.Target)
	if err != nil {
		return fmt.Errorf("dag.target: %w", err)
	}
	f := &dagFlow{body: b}
	for name := range strings.FieldsSeq(written) {
		target, ok := b.plan.index[name]
		if !ok {
			return fmt.Errorf("dag.target: there is no task %q", name)
		}
		f.named = append(f.named, target)
	}
	var ready []int
	f.progress, ready = b.plan.graph.Start(f.named...)
	b.dag = f
	f.offerAll(ready)
	return nil
}

func (f *dagFlow) offerAll(ready []int) {
	for _, index := range ready {
		f.offer(&f.tasks[index])
	}
}

func (f *dagFlow) taskSettled(t *task) {
	f.offerAll(f.progress.Finish(t.index))
	if f.try.halt != nil {
		f.m.agenda.poke(f.body)
	}
}

// admits evaluates a task's dependencies, all of which have settled.
func (f *dagFlow) admits(t *task) bool {
	if t.site.depends != nil {
		return t.site.depends.Holds(func(name string) dag.Outcome { return f.tasks[f.plan.index[name]].outcome() })
	}
	return !slices.ContainsFunc(f.plan.graph.Needs(t.index), func(need int) bool {
		return !f.tasks[need].outcome().Is(dag.Passed)
	})
}

// omitRest records the tasks that a shutdown or deadline has left without their dependencies, as
// any other failure does. It reports whether it is through with those that are ready.
func (f *dagFlow) omitRest() bool {
	// A run that has met a limit gets no more nodes than it must.
	if h := f.try.halt; h == nil || h.Phase != workflow.Failed {
		return true
	}
	for f.ready.Len() > 0 {
		if f.m.hold(f.body, nil) {
			return false
		}
		if t := f.ready.Pop(); t.head == nil && !f.admits(t) {
			t.omit()
		}
	}
	return true
}

func (t *task) omit() { t.newCall(-1).skip(workflow.Omitted, "omitted: depends condition not met") }

func (t *task) outcome() dag.Outcome {
	outcome := dag.Outcome{Result: dag.Daemoned, Excused: t.head.excused()}
	switch t.head.node.Phase {
	case workflow.Succeeded:
		outcome.Result = dag.Succeeded
	case workflow.Failed:
		outcome.Result = dag.Failed
	case workflow.Error:
		outcome.Result = dag.Errored
	case workflow.Skipped:
		outcome.Result = dag.Skipped
	case workflow.Omitted:
		outcome.Result = dag.Omitted
	}
	if t.loop != nil {
		outcome.AnySucceeded, outcome.AllFailed = t.loop.succeeded > 0, t.loop.failed == len(t.loop.calls)
	}
	return outcome
}

// targets are the tasks that decide the verdict: those named, or else those that none depends on.
func (f *dagFlow) targets() []int {
	if f.named != nil {
		return f.named
	}
	var leaves []int
	for i := range f.tasks {
		if len(f.plan.graph.Dependents(i)) == 0 {
			leaves = append(leaves, i)
		}
	}
	slices.SortFunc(leaves, func(a, b int) int { return cmp.Compare(f.tasks[a].site.Name, f.tasks[b].site.Name) })
	return leaves
}

// blamed returns the failure that decides the DAG's phase, or nil if it has succeeded.
func (f *dagFlow) blamed() *call {
	blames := f.blames()
	switch first := f.try.call.template.DAG.FailFast; {
	case len(blames) == 0:
		return nil
	case first == nil || *first:
		return blames[0]
	}
	return blames[len(blames)-1]
}

// blames returns, for each target that is bad, the failure behind it. A target is bad if it failed
// with no excuse, or if it did not run and the nearest task that did, on some path to it, failed.
func (f *dagFlow) blames() (blames []*call) {
	var behind []*call
	for _, i := range f.plan.graph.Order() {
		switch head := f.tasks[i].head; {
		case head != nil && head.node.Phase.Unsuccessful():
			if behind == nil {
				behind = make([]*call, len(f.tasks))
			}
			behind[i] = head
		case behind != nil && head != nil && !head.ran():
			for _, need := range f.plan.graph.Needs(i) {
				behind[i] = cmp.Or(behind[i], behind[need])
			}
		}
	}
	if behind == nil {
		return nil
	}
	for _, target := range f.targets() {
		if blame := behind[target]; blame != nil && (blame != f.tasks[target].head || blame.failed()) {
			blames = append(blames, blame)
		}
	}
	return blames
}
