package workflow

import (
	"cmp"
	"fmt"
	"maps"
)

// Options is what a workflow is validated and resolved against. The zero value knows no templates
// but the workflow's own.
//
// +kubebuilder:object:generate=false
type Options struct {
	// Lookup finds a WorkflowTemplate or ClusterWorkflowTemplate, and returns nil, nil if there is
	// none. Its error is passed up, wrapped, and is not a [*ValidationError].
	Lookup func(ResourceRef) (*WorkflowTemplate, error)
	// Defaults is merged under the workflow's spec.
	Defaults *Spec
	// Check may refuse a template that the workflow can reach, other than steps or a DAG. It sees
	// the merged spec and template, with their tags, and must not change them. Each error of an
	// [errors.Join] is a problem of its own.
	Check func(*Spec, *Template) error
}

// Resolved is a spec with everything that it refers to, as a run freezes it.
//
// +kubebuilder:object:generate=false
type Resolved struct {
	// Spec has workflowTemplateRef, the caller's defaults and templateDefaults merged in. It keeps
	// its TemplateDefaults only if [ResolveRef] may need them.
	Spec *Spec
	// Templates are those of other resources that the spec reaches, by [TemplateRef.Key], with
	// templateDefaults and their resource's podMetadata merged in.
	Templates map[string]*Template
}

// Validate returns a [*ValidationError] with everything that would keep the workflow from running.
func Validate(wf *Workflow, o Options) error {
	v := newValidator(&report{}, o, runnable)
	v.checkWorkflow(wf)
	return v.result()
}

// Resolve validates the workflow, and gathers what its run needs. The result shares no memory with
// the workflow or its templates, which are not changed.
func Resolve(wf *Workflow, o Options) (*Resolved, error) {
	v := newValidator(&report{}, o, runnable)
	v.checkWorkflow(wf)
	if err := v.result(); err != nil {
		return nil, err
	}
	spec := v.spec.DeepCopy()
	if !v.lateRefs {
		spec.TemplateDefaults = nil
	}
	return &Resolved{Spec: spec, Templates: v.storedTemplates()}, nil
}

// ResolveRef resolves a templateRef whose name held a tag, once that has its value. frozen is the
// run's [Resolved.Spec], and the result adds to its [Resolved.Templates].
func ResolveRef(ref TemplateRef, frozen *Spec, o Options) (map[string]*Template, error) {
	v := newValidator(&report{}, o, runnable)
	v.useSpec(frozen, place{})
	v.reaching = true
	if r := v.resource(ResourceRef{ref.Name, ref.ClusterScope}, place{}.key("templateRef", "name")); r != nil {
		v.reach(v.find(r, ref.Template, place{}.key("templateRef", "template")))
	}
	v.drain()
	if err := v.result(); err != nil {
		return nil, err
	}
	return v.storedTemplates(), nil
}

// resource is the templates of one object.
type resource struct {
	// ref is zero for the workflow's own templates.
	ref     ResourceRef
	entries []*entry
	byName  map[string]*entry
	// queued counts the leading entries that are known to be queued.
	queued int
	// podMetadata is what its spec adds to its templates when another workflow calls them.
	podMetadata *Metadata
	// malformed is set if its spec could not be read, which has been reported.
	malformed bool
}

// entry is a template and where it was written.
type entry struct {
	template *Template
	at       place
	owner    *resource
	// prepared is set once template has its defaults, and queued once it is due to be checked.
	prepared, queued bool
	// reached is set if a run can call it.
	reached bool
}

func (r ResourceRef) label() string {
	if r.ClusterScope {
		return kindClusterTemplate + " " + quote(r.Name)
	}
	return kindTemplate + " " + quote(r.Name)
}

func (t *WorkflowTemplate) ref() ResourceRef {
	return ResourceRef{Name: t.Name, ClusterScope: t.Kind == kindClusterTemplate}
}

// add takes in those of the templates whose names are not taken by an earlier call.
func (r *resource) add(templates []Template, spec place) {
	earlier := maps.Clone(r.byName)
	for i := range templates {
		t := &templates[i]
		if earlier[t.Name] != nil {
			continue
		}
		e := &entry{template: t, at: spec.key("templates").index(i), owner: r}
		r.entries = append(r.entries, e)
		r.byName[t.Name] = cmp.Or(r.byName[t.Name], e)
	}
}

// fetch returns the object, or nil after reporting why there is none.
func (v *validator) fetch(ref ResourceRef, at place) *WorkflowTemplate {
	if ref.Name == "" {
		v.errorf(at, "is required")
		return nil
	}
	t, asked := v.fetched[ref]
	if !asked && v.options.Lookup != nil && v.lookupErr == nil {
		var err error
		if t, err = v.options.Lookup(ref); err != nil {
			t, v.lookupErr = nil, fmt.Errorf("look up %s: %w", ref.label(), err)
		}
		v.fetched[ref] = t
	}
	if t == nil && v.mode != partial && v.lookupErr == nil {
		v.errorf(at, "%s was not found", ref.label())
	}
	return t
}

func (v *validator) resource(ref ResourceRef, at place) *resource {
	if r := v.resources[ref]; r != nil {
		return r
	}
	t := v.fetch(ref, at)
	if t == nil {
		return nil
	}
	spec := place{origin: t.origin, label: ref.label()}.key("spec")
	r := &resource{ref: ref, byName: map[string]*entry{}, podMetadata: t.Spec.PodMetadata}
	if r.malformed = !v.wellFormed(&t.Spec, spec); !r.malformed {
		r.add(t.Spec.Templates, spec)
	}
	v.resources[ref] = r
	return r
}

// find returns the named template with its defaults, or nil after reporting that there is none.
func (v *validator) find(r *resource, name string, at place) *entry {
	e := r.byName[name]
	switch {
	case name == "":
		v.errorf(at, "is required")
		return nil
	case e != nil:
		v.prepare(e)
	case r.malformed:
	case r.ref.Name != "":
		v.errorf(at, "%s has no template %s%s", r.ref.label(), quote(name), v.hint(name, maps.Keys(r.byName)))
	case !v.baseMissing:
		v.errorf(at, "there is no template %s%s", quote(name), v.hint(name, maps.Keys(r.byName)))
	}
	return e
}

func (v *validator) prepare(e *entry) {
	if !e.prepared {
		e.prepared = true
		e.template = v.withDefaults(e.template, e.owner.podMetadata, e.at)
	}
}

// reach has the template checked in its turn. e may be nil.
func (v *validator) reach(e *entry) {
	if e != nil && !e.queued {
		v.prepare(e)
		e.queued, e.reached = true, v.reaching
		v.queue = append(v.queue, e)
	}
}

func (v *validator) reachAll(r *resource) {
	for ; r.queued < len(r.entries); r.queued++ {
		v.reach(r.entries[r.queued])
	}
}

// callee returns the template that a task or hook of a template in r calls. It is nil if that is
// decided by a tag, or after a problem.
func (v *validator) callee(r *resource, name string, ref *TemplateRef, at place) *Template {
	if ref != nil {
		if hasTag(ref.Name) {
			v.lateRefs = true
			return nil
		}
		if r = v.resource(ResourceRef{ref.Name, ref.ClusterScope}, at.key("templateRef", "name")); r == nil {
			return nil
		}
		name, at = ref.Template, at.key("templateRef")
	}
	return v.calleeByName(r, name, at.key("template"))
}

func (v *validator) calleeByName(r *resource, name string, at place) *Template {
	if hasTag(name) {
		v.reachAll(r)
		return nil
	}
	e := v.find(r, name, at)
	if v.reach(e); e == nil {
		return nil
	}
	return e.template
}

func (v *validator) storedTemplates() map[string]*Template {
	var stored map[string]*Template
	for ref, r := range v.resources {
		for name, e := range r.byName {
			if !e.reached {
				continue
			}
			if stored == nil {
				stored = map[string]*Template{}
			}
			stored[TemplateRef{ref.Name, name, ref.ClusterScope}.Key()] = e.template.DeepCopy()
		}
	}
	return stored
}
