package workflow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/expression"
	"github.com/settle/settle/workflow/internal/document"
)

// The limits that Argo has, and Settle does not.
const (
	argoNameLength = 63
	argoListLength = 200
)

// The compare methods warn of what would behave differently on Argo.

func (v *validator) compareWorkflow(wf *Workflow) {
	if len(wf.Name) > argoNameLength {
		v.warnf(place{origin: wf.origin}.key("metadata", "name"), "Argo refuses a name of more than %d characters", argoNameLength)
	}
}

func (v *validator) compareSpec() {
	if len(v.spec.Templates) > argoListLength {
		v.warnf(v.at.key("templates"), "Argo's full CRDs refuse more than %d templates", argoListLength)
	}
	if v.spec.Hooks[exitHook].Expression != "" {
		v.warnf(v.at.key("hooks", exitHook, "expression"), "Argo ignores this, and always runs the hook; Settle runs it only if this is true")
	}
}

func (v *validator) compareTemplate(t *Template, at place) {
	if t.Plugin != nil {
		v.warnf(at.key("plugin"), "Settle calls a Go function; Argo needs an executor plugin of the same name")
	}
	if t.DAG != nil && len(t.DAG.Tasks) > argoListLength {
		v.warnf(at.key("dag", "tasks"), "Argo's full CRDs refuse more than %d tasks in a dag", argoListLength)
	}
	if t.PendingTimeout != "" && v.retried(t) {
		v.warnf(at.key("pendingTimeout"), "Argo does not enforce this on a template that is retried; Settle does")
	}
}

func (v *validator) retried(t *Template) bool {
	return t != nil && (t.RetryStrategy != nil || v.spec.RetryStrategy != nil)
}

func (v *validator) compareTask(s scope) {
	if !v.warn {
		return
	}
	m := s.tasks.members[s.task]
	_, hasExitHook := m.Hooks[exitHook]
	if s.tasks.graph != nil && (hasExitHook || m.OnExit != "") && v.retried(m.callee) && len(s.tasks.graph.Dependents(s.task)) > 0 {
		v.warnf(m.at, "if %s fails and its exit hook succeeds, Argo can report the dag as Succeeded; in Settle the failure stands", quote(m.Name))
	}
	if s.tasks.graph != nil && m.ContinueOn != nil && len(m.Dependencies) > 0 && len(s.tasks.graph.Dependents(s.task)) == 0 {
		v.warnf(m.at.key("continueOn"), "if a dependency fails and %s never runs, Argo lets this excuse that failure; Settle does not", quote(m.Name))
	}
	if failFast := s.template.FailFast; failFast != nil && *failFast && (v.retried(m.callee) || m.ContinueOn != nil) {
		v.warnf(m.at, "on Argo, failFast reacts to a failure of %s that is retried or excused; Settle waits for its final outcome", quote(m.Name))
	}
}

// compareLocks looks at the text, because parsing has already moved a singular lock into its list.
func (v *validator) compareLocks(at place) {
	if !v.warn {
		return
	}
	for _, key := range []string{"mutex", "semaphore"} {
		if v.written(at.key(key)) {
			v.warnf(at.key(key), "Argo 4 refuses this spelling; use the list mutexes or semaphores")
		}
	}
}

// roots are the first parts of all variables' names.
var roots = []string{
	"workflow", "inputs", "outputs", "tasks", "steps", "item", "pod", "node", "retries", "lastRetry",
	"status", "duration", "exitCode", "resourcesDuration", "request", "response",
}

// compareRef looks at a reference that validation has let through.
func (v *validator) compareRef(ref expression.Ref, s scope, at place) {
	if !v.warn {
		return
	}
	root, rest, dotted := strings.Cut(ref.Name, ".")
	name, variable, _ := strings.Cut(rest, ".")
	switch {
	case slices.Contains(roots, root):
	case ref.Expression:
		v.warnf(at, "there is no variable %s, so the expression fails; Argo can leave it as text", quote(root))
	case dotted:
		if hint := v.hint(root, slices.Values(roots)); hint != "" {
			v.warnf(at, "there is no variable %s, so the tag stays as text%s", quote(root), hint)
		}
	}
	if s.tasks == nil || s.tasks.prefix != root || s.task == afterAll || s.hook || ref.Expression {
		return
	}
	i, ok := s.tasks.byName[name]
	if !ok || variable != "outputs.result" && variable != "exitCode" {
		return
	}
	if producer := s.tasks.members[i]; producer.When != "" && !producer.Loops() && s.tasks.members[s.task].When == "" {
		v.warnf(at, "if %s is skipped, Argo waits for this value for ever; Settle uses the input's default, or ends the task in Error", quote(name))
	}
}

// anyScalar matches the paths at which Argo takes a number or a boolean for a string.
var anyScalar = regexp.MustCompile(`\.withItems\[|\.parameters\[\d+]\.(value|default|valueFrom\.default|enum\[\d+])$`)

func (v *validator) compareScalars(from origin) {
	if !v.warn || from.file == nil {
		return
	}
	v.text(from).Get("spec").Retyped(place{}.key("spec").path, func(path *document.Path, scalar *document.Node, as string) {
		// An item that is a boolean is one in Settle too.
		if where := path.String(); anyScalar.MatchString(where) && (scalar.Kind != document.Bool || !strings.Contains(where, ".withItems[")) {
			v.warnf(place{origin: from, path: path}, "Argo reads this as %s, and Settle as %s; put it in quotes", quote(as), quote(scalar.Text))
		}
	})
}
