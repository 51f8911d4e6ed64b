package simulation

import (
	"slices"

	"github.com/settle/settle/workflow"
)

// compareWithInterpreter holds a finished run against a fresh run without faults, in which the
// attempts that a retry kept give the same results as before.
func (r *run) compareWithInterpreter() {
	want := predict(r.plan, premises{r.seed, r.current.revision, r.givenResults(), r.current.keptWhole})
	racyRead := func(read globalRead) bool { return r.hasRacyWriter(want, read.name) }
	if !want.globals.readsAreCertain(want.isRacy) || slices.ContainsFunc(want.globals.reads, racyRead) {
		r.current.noteRace()
		return
	}
	if want.unsure {
		return
	}
	r.current.prediction = want
	r.journal.count(comparedStat)
	r.compareInputs(want)
	if r.previous == nil {
		r.compareNodes(want, interpreterAgrees)
		r.compareGlobals(want, interpreterAgrees)
		r.compareOrder(want)
		return
	}
	r.journal.count(retriesComparedStat)
	r.compareNodes(want, retryEqualsFresh)
	r.compareGlobals(want, retryEqualsFresh)
	r.checkRetry(want)
}

// hasRacyWriter reports whether timing made a template run that writes the global output, as a
// hook does when failFast cancels its subject.
func (r *run) hasRacyWriter(want *prediction, global string) bool {
	for name, node := range r.current.nodes {
		if t := r.plan.template(node.TemplateName); t != nil && t.global == global && want.isRacy(name) {
			return true
		}
	}
	return false
}

// givenResults returns the results that do not follow from an attempt's behavior: those that a
// retry kept, those of pods that a fault removed, and those of approvals that a signal decided.
func (r *run) givenResults() map[string]result {
	given := map[string]result{}
	for name, node := range r.current.nodes {
		p := r.podOf(node)
		switch {
		case r.isKept(name):
			given[name] = r.previous.attempts[name].result
		case p != nil && (p.deleted || p.evicted):
			given[name] = resultOf(node)
		case r.isSignalled(node):
			given[name] = resultOf(node)
		}
	}
	return given
}

// compareInputs goes in the order of execution, so that it reports a cause before its effects.
func (r *run) compareInputs(want *prediction) {
	for _, o := range want.outcomes {
		got, launched := r.current.launched[o.name]
		if launched && o.isAttempt && got != o.command && !want.isRacy(o.name) {
			r.journal.violated(inputsAreRight, "%s was given %q in generation %d, and should have been given %q", o.name, got, r.generation(), o.command)
		}
	}
}

func (r *run) compareNodes(want *prediction, rule invariant) {
	status := &r.stored.Status
	expected := map[string]bool{}
	// Parts come first, so that the difference which is reported is a cause rather than its parent.
	for _, o := range slices.Backward(want.outcomes) {
		expected[o.name] = true
		switch node := r.current.nodes[o.name]; {
		case o.hasNoNode || want.isRacy(o.name):
		case node == nil:
			r.journal.violated(rule, "%s is missing, and should be %s", o.name, o.phase)
		case node.Phase != o.phase:
			r.journal.violated(rule, "%s is %s (%s), and should be %s", o.name, node.Phase, node.Message, o.phase)
		case resultOf(node).values.token != o.values.token && !o.isKind(daemonKind):
			r.journal.violated(rule, "%s has the token %q, and should have %q", o.name, resultOf(node).values.token, o.values.token)
		}
	}
	for _, node := range sortedNodes(status) {
		if !expected[node.Name] && node.Type != workflow.NodeStepGroup && !want.isRacy(node.Name) {
			r.journal.violated(rule, "%s is %s, and should not exist", node.Name, node.Phase)
		}
	}
	if status.Phase != want.verdict {
		r.journal.violated(rule, "%s is %s (%s), and should be %s", r.plan.name, status.Phase, status.Message, want.verdict)
	}
}

func (r *run) compareGlobals(want *prediction, rule invariant) {
	for _, t := range r.plan.templates {
		if t.global == "" || r.hasRacyWriter(want, t.global) || !areOrdered(want.globals.writers[t.global], want.isRacy) {
			continue
		}
		got := valueOf(r.stored.Status.Outputs.Parameter(t.global))
		if last := want.globals.last(t.global); got != last {
			r.journal.violated(rule, "the global output %s of %s is %q, and should be %q", t.global, r.plan.name, got, last)
		}
	}
}

// compareOrder checks that each node began after those that it follows had ended, and after its backoff.
func (r *run) compareOrder(want *prediction) {
	for _, o := range want.outcomes {
		for _, earlier := range o.follows {
			for _, first := range withNodes(earlier) {
				if first.isKind(daemonKind) || want.isRacy(first.name) {
					continue
				}
				for _, then := range withNodes(o) {
					r.checkOrder(first, then)
				}
			}
		}
	}
}

// withNodes returns the outcome, or its parts if it has no node of its own.
func withNodes(o *outcome) []*outcome {
	if o.hasNoNode {
		return o.parts
	}
	return []*outcome{o}
}

func (r *run) checkOrder(first, then *outcome) {
	g := r.current
	if g.nodes[first.name] == nil || g.nodes[then.name] == nil {
		return
	}
	pause := g.nodes[then.name].StartedAt.Sub(g.nodes[first.name].FinishedAt.Time)
	if g.history[then.name].began < g.history[first.name].ended || pause < then.pause {
		r.journal.violated(interpreterAgrees, "%s should begin at least %s after %s has ended", then.name, then.pause, first.name)
	}
}
