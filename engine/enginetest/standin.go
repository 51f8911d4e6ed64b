package enginetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

const exitHook = "exit"

// replacement puts a pod in place of what one selector names, where that is no pod already.
type replacement struct {
	*subject
	template string
	// given names the output parameters that mocks give it.
	given []string
}

func (s *subject) mock(selector fake.Selector, all []mock) {
	r := replacement{subject: s, template: selector.Template}
	for _, m := range all {
		if m.selector.Task == selector.Task && m.selector.Template == selector.Template {
			r.given = append(r.given, slices.Sorted(maps.Keys(m.outcome.Parameters))...)
		}
	}
	switch {
	case selector.Task != "":
		r.fromRoot(strings.FieldsFunc(selector.Task, func(c rune) bool { return c == '.' }), selector.Hook)
	case selector.Template != "":
		seen := map[*workflow.Spec]bool{}
		r.everywhere(s.home(), seen)
		r.calledBy(s.home(), r.root(), seen)
	}
}

// root is the workflow as a task that calls its entrypoint.
func (r replacement) root() *workflow.Task {
	spec, home := &r.wf.Spec, r.home()
	root := &workflow.Task{Template: cmp.Or(spec.Entrypoint, home.Entrypoint), OnExit: cmp.Or(spec.OnExit, home.OnExit), Hooks: map[string]workflow.Hook{}}
	maps.Copy(root.Hooks, home.Hooks)
	maps.Copy(root.Hooks, spec.Hooks)
	return root
}

func (r replacement) fromRoot(path []string, hook string) {
	if root, spec := r.root(), &r.wf.Spec; r.along(r.home(), root, path, hook) {
		spec.Entrypoint, spec.OnExit, spec.Hooks = root.Template, root.OnExit, root.Hooks
	}
}

// everywhere replaces the template in a spec, and in all that it refers to.
func (r replacement) everywhere(spec *workflow.Spec, seen map[*workflow.Spec]bool) {
	if seen[spec] {
		return
	}
	seen[spec] = true
	for i := range spec.Templates {
		r.standIn(&spec.Templates[i])
		for _, task := range tasksOf(&spec.Templates[i]) {
			r.calledBy(spec, task, seen)
		}
	}
}

func (r replacement) calledBy(spec *workflow.Spec, task *workflow.Task, seen map[*workflow.Spec]bool) {
	r.everywhere(r.scopeOf(spec, task.TemplateRef), seen)
	for _, hook := range task.Hooks {
		r.everywhere(r.scopeOf(spec, hook.TemplateRef), seen)
	}
	if task.Inline != nil {
		for _, inner := range tasksOf(task.Inline) {
			r.calledBy(spec, inner, seen)
		}
	}
}

// scopeOf is the spec in which a call from that one finds its template.
func (r replacement) scopeOf(spec *workflow.Spec, ref *workflow.TemplateRef) *workflow.Spec {
	if ref == nil {
		return spec
	}
	return r.resource(workflow.ResourceRef{Name: ref.Name, ClusterScope: ref.ClusterScope})
}

// along replaces what lies at the path below a task, and reports whether it did. The templates on
// the way are copied, because other tasks may call them too. The path may enter the hook anywhere.
func (r replacement) along(spec *workflow.Spec, task *workflow.Task, path []string, hook string) bool {
	if hook != "" && r.alongHook(spec, task, path, hook) {
		return true
	}
	spec = r.scopeOf(spec, task.TemplateRef)
	name := &task.Template
	if task.TemplateRef != nil {
		name = &task.TemplateRef.Template
	}
	template := cmp.Or(task.Inline, findTemplate(spec, *name).DeepCopy())
	if template == nil || !r.inside(spec, template, path, hook) {
		return false
	}
	if task.Inline == nil {
		original := r.original(template.Name)
		template.Name = fmt.Sprintf("%s-mocked-%d", original, len(r.originals))
		r.originals[template.Name], *name = original, template.Name
		spec.Templates = append(spec.Templates, *template)
	}
	return true
}

func (r replacement) inside(spec *workflow.Spec, template *workflow.Template, path []string, hook string) bool {
	if len(path) == 0 {
		return hook == "" && r.standIn(template)
	}
	return slices.ContainsFunc(tasksOf(template), func(task *workflow.Task) bool {
		return task.Name == path[0] && r.along(spec, task, path[1:], hook)
	})
}

func (r replacement) alongHook(spec *workflow.Spec, task *workflow.Task, path []string, name string) bool {
	if name == exitHook && task.OnExit != "" {
		call := workflow.Task{Template: task.OnExit}
		replaced := r.along(spec, &call, path, "")
		task.OnExit = call.Template
		return replaced
	}
	hook := task.Hooks[name]
	call := workflow.Task{Template: hook.Template, TemplateRef: hook.TemplateRef}
	if !r.along(spec, &call, path, "") {
		return false
	}
	hook.Template = call.Template
	task.Hooks[name] = hook
	return true
}

func tasksOf(template *workflow.Template) (tasks []*workflow.Task) {
	groups := template.Steps
	if template.DAG != nil {
		groups = [][]workflow.Task{template.DAG.Tasks}
	}
	for _, group := range groups {
		for i := range group {
			tasks = append(tasks, &group[i])
		}
	}
	return tasks
}

// standIn turns the template into a pod that its callers cannot tell from it, and reports whether
// it did.
func (r replacement) standIn(t *workflow.Template) bool {
	if t.NodeType() == workflow.NodePod || r.template != "" && r.template != r.original(t.Name) {
		return false
	}
	if t.Plugin != nil { // A function's outputs need not be declared.
		for _, name := range r.given {
			if t.Outputs.Parameter(name) == nil {
				t.Outputs.Parameters = append(t.Outputs.Parameters, workflow.Parameter{Name: name})
			}
		}
	}
	*t = workflow.Template{
		Name: t.Name, Annotations: t.Annotations, Inputs: t.Inputs, Outputs: t.Outputs, Timeout: t.Timeout,
		RetryStrategy: t.RetryStrategy, Synchronization: t.Synchronization, Memoize: t.Memoize,
		Container: &corev1.Container{Image: "mock", Command: []string{"mock"}},
	}
	for i, input := range t.Inputs.Artifacts {
		t.Inputs.Artifacts[i].Path = "/mock/in/" + input.Name
	}
	for i, output := range t.Outputs.Parameters {
		from := &workflow.ValueFrom{Path: "/mock/parameters/" + output.Name, Default: cmp.Or(output.ValueFrom, &workflow.ValueFrom{}).Default}
		t.Outputs.Parameters[i] = workflow.Parameter{Name: output.Name, GlobalName: output.GlobalName, ValueFrom: from}
	}
	for i, output := range t.Outputs.Artifacts {
		t.Outputs.Artifacts[i] = workflow.Artifact{Name: output.Name, GlobalName: output.GlobalName, Optional: output.Optional, Path: "/mock/out/" + output.Name}
	}
	return true
}
