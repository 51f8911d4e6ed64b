package simulation

import (
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/workflow"
)

// finishedAttempt is an attempt that a retry might keep.
type finishedAttempt struct {
	result result
	// command is what the attempt was given, or empty if it was never launched.
	command string
	// interrupted says that it was stopped through no fault of its own.
	interrupted bool
	// raced says that it was launched in a generation in which timing decided the value of a global output.
	raced bool
}

// isKept reports whether a retry kept the attempt of that name, if the run has one. The cluster
// knows that without asking the engine: the attempt had finished, and nothing was launched for it again.
func (r *run) isKept(name string) bool {
	if r.previous == nil {
		return false
	}
	_, hadFinished := r.previous.attempts[name]
	return hadFinished && !r.current.hasLaunched(name)
}

// recordEnding notes what the checks of this generation and the next need to know of the nodes.
func (r *run) recordEnding() {
	g := r.current
	g.nodes = map[string]*workflow.Node{}
	g.attempts = map[string]finishedAttempt{}
	for _, node := range r.stored.Status.Nodes {
		g.nodes[node.Name] = node
		switch {
		case !isExecuted(node) && !r.isApproval(node):
		case r.plan.template(node.TemplateName).memoized:
			// A hit launches nothing either, so it cannot be told from an attempt that was kept.
		case r.isKept(node.Name) && r.previous.attempts[node.Name].result == resultOf(node):
			g.attempts[node.Name] = r.previous.attempts[node.Name]
		default:
			g.attempts[node.Name] = finishedAttempt{result: resultOf(node), command: g.launched[node.Name], interrupted: r.wasInterrupted(node)}
		}
	}
}

// noteRace marks the attempts that this generation launched. A later one may have no race, and keep them.
func (g *generation) noteRace() {
	for name, attempt := range g.attempts {
		attempt.raced = attempt.raced || g.hasLaunched(name)
		g.attempts[name] = attempt
	}
}

// wasInterrupted reports false if the attempt may have failed by itself.
func (r *run) wasInterrupted(node *workflow.Node) bool {
	t := r.plan.template(node.TemplateName)
	switch p := r.podOf(node); {
	case node.Phase != workflow.Failed || t.timeout != noTimeout || r.plan.mayCancel():
		return false
	case t.kind == approvalKind:
		return !r.rejects(node) && !r.isSignalled(node)
	default:
		return p == nil || p.behavior.ending == succeeds && t.kind != daemonKind
	}
}

// mayCancel reports whether a failure in the workflow can stop other tasks, which is then part of that failure.
func (p *plan) mayCancel() bool {
	return p.annotation == workflow.AnnotationOnFailure || slices.ContainsFunc(p.templates, func(t *template) bool {
		return t.failFast || t.retry != nil && t.retry.maxDuration > 0
	})
}

// retryCheck holds what a retry kept and reran against the rules. Between what it must keep and
// what it must rerun lie cases that the rules leave open.
type retryCheck struct {
	run      *run
	previous *generation
	want     *prediction
	failures failureSets
}

func (r *run) checkRetry(want *prediction) {
	c := retryCheck{run: r, previous: r.previous, want: want, failures: classifyFailures(r.previous.prediction, r.current.from)}
	for _, o := range want.outcomes {
		before, hadFinished := r.previous.attempts[o.name]
		switch {
		case !o.isAttempt || !hadFinished || want.isRacy(o.name):
		case r.isKept(o.name):
			r.journal.count(keptStat)
			if reason := c.whyItMustRerun(o, before); reason != "" {
				r.journal.violated(retryReruns, "%s was kept as %s, although %s", o.name, before.result.phase, reason)
			}
		case !c.mayRerun(o, before):
			r.journal.violated(retryKeeps, "%s was %s, and ran again for no reason", o.name, before.result.phase)
		}
	}
}

// correctable matches the values that can change without any task giving another result. A retry
// may keep a task that was given an older one.
var correctable = regexp.MustCompile(`(given|setting|lookup|text)\d+|10\.\d+\.\d+\.\d+`)

// whyItMustRerun returns an empty text if the attempt may be kept.
func (c retryCheck) whyItMustRerun(o *outcome, before finishedAttempt) string {
	switch {
	case before.interrupted:
		return "it had been stopped from outside"
	case c.failures.mustRerun[o.name] != "":
		return c.failures.mustRerun[o.name]
	case before.command != "" && !before.raced && correctable.ReplaceAllString(before.command, "") != correctable.ReplaceAllString(o.command, ""):
		return "it was given " + before.command + ", and a fresh run gives it " + o.command
	case c.isAskedFor(o):
		return "the retry starts from " + c.run.current.from
	case c.isInWorkflowHook(o, exitHook):
		return "it is part of the workflow's exit handler"
	}
	for _, other := range c.want.outcomes {
		switch {
		case !c.run.current.hasLaunched(other.name):
		case o.isKind(daemonKind) && o.precedes(other) && other.isWithin(o.parent):
			return other.name + " needs it"
		case dependsOn(o, other):
			return "it follows " + other.name + ", which ran again"
		}
	}
	return ""
}

// dependsOn reports whether o follows the task that an attempt is part of. A hook, a daemon or an
// earlier try only delays what follows it.
func dependsOn(o, attempt *outcome) bool {
	if !attempt.precedes(o) || attempt.isKind(daemonKind) {
		return false
	}
	branch, _ := branches(attempt, o)
	for each := range attempt.lineage {
		if each.hook != "" {
			return false
		}
		if each == branch {
			break
		}
	}
	return !branch.isTry()
}

// isAskedFor reports whether o is part of the task that the retry starts from, or follows that.
func (c retryCheck) isAskedFor(o *outcome) bool {
	from := c.want.find(c.run.current.from)
	return from != nil && (o.isWithin(from) || dependsOn(o, from))
}

func (c retryCheck) isInWorkflowHook(o *outcome, name string) bool {
	return slices.ContainsFunc(c.want.root.hooks, func(h *outcome) bool { return h.hook == name && o.isWithin(h) })
}

func (c retryCheck) mayRerun(o *outcome, before finishedAttempt) bool {
	if o.isKind(daemonKind) || before.command != o.command || c.mayRedoFailure(o.name) || c.isAskedFor(o) {
		return true
	}
	for outer := range o.lineage {
		isWorkflowHook := outer.hook != "" && outer.parent == nil
		startsAfresh := outer.hook != "" && c.mayRedoFailureUnder(outer.name) || outer.isTry() && c.mayRedoFailure(outer.name)
		if isWorkflowHook || startsAfresh || c.hasOtherInput(outer) {
			return true
		}
	}
	return slices.ContainsFunc(c.want.outcomes, func(other *outcome) bool { return other.precedes(o) && c.mayHaveChanged(other) })
}

// mayRedoFailure reports whether the node was unsuccessful, and the rules do not say that it stays so.
func (c retryCheck) mayRedoFailure(name string) bool {
	node := c.previous.nodes[name]
	return node != nil && node.Phase.Unsuccessful() && !c.failures.mustStay[name]
}

func (c retryCheck) hasOtherInput(o *outcome) bool {
	node := c.previous.nodes[o.name]
	return node != nil && o.template != nil && inputOf(node) != o.input
}

func (c retryCheck) mayHaveChanged(o *outcome) bool {
	if slices.ContainsFunc(c.want.racy, func(prefix string) bool { return c.hasRacyChange(o, prefix) }) {
		return true
	}
	node := c.previous.nodes[o.name]
	switch {
	case c.isAskedFor(o):
		return true
	case o.hasNoNode:
		return false
	case node == nil || node.Phase != o.phase || c.hasOtherInput(o) || c.mayRedoFailure(o.name):
		return true
	}
	// A daemon's restart is no reason to run what it has served, unless that may have overwritten its input.
	readsGlobal := slices.ContainsFunc(o.references(), func(r reference) bool { return r.field == globalField })
	return c.run.current.hasLaunched(o.name) && (!o.isKind(daemonKind) || readsGlobal)
}

// hasRacyChange reports whether a node that belongs to o, and that the interpreter cannot predict,
// was launched or had been unsuccessful.
func (c retryCheck) hasRacyChange(o *outcome, prefix string) bool {
	if !strings.HasPrefix(prefix, o.name) {
		return false
	}
	for name := range c.run.current.launched {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return c.mayRedoFailureUnder(prefix)
}

// mayRedoFailureUnder is mayRedoFailure for any node whose name begins with the prefix.
func (c retryCheck) mayRedoFailureUnder(prefix string) bool {
	for name := range c.previous.nodes {
		if strings.HasPrefix(name, prefix) && c.mayRedoFailure(name) {
			return true
		}
	}
	return false
}
