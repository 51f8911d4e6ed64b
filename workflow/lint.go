package workflow

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// Lint returns the problems of every Workflow and WorkflowTemplate in the bundle, by file and line.
// Unlike [Validate], it lets a parameter lack its value, and it adds warnings: for what is probably
// a mistake, and for what would behave differently on Argo Workflows. Templates are looked up in
// the bundle first, and then with o.Lookup.
func Lint(b *Bundle, o Options) []Problem {
	r := report{warn: true}
	lintBundle(&r, b, o, linted)
	return r.sorted()
}

func lintBundle(r *report, b *Bundle, o Options, m mode) {
	inBundle, elsewhere := map[ResourceRef]*WorkflowTemplate{}, o.Lookup
	for _, t := range b.Templates {
		inBundle[t.ref()] = t
	}
	o.Lookup = func(ref ResourceRef) (*WorkflowTemplate, error) {
		if t := inBundle[ref]; t != nil || elsewhere == nil {
			return t, nil
		}
		return elsewhere(ref)
	}
	lint := func(from origin, check func(*validator)) {
		v := newValidator(r, o, m)
		v.compareScalars(from)
		if check(v); v.lookupErr != nil {
			r.errorf(place{origin: from}, "%v", v.lookupErr)
		}
	}
	for _, wf := range b.Workflows {
		lint(wf.origin, func(v *validator) {
			v.checkWorkflow(wf)
			v.checkRunName(wf)
			v.compareWorkflow(wf)
		})
	}
	for _, t := range b.Templates {
		lint(t.origin, func(v *validator) { v.checkWorkflowTemplate(t) })
	}
}

// checkRunName is not part of [Validate], because an engine names a run, and checks that name itself.
func (v *validator) checkRunName(wf *Workflow) {
	key, name := "name", wf.Name
	if name == "" {
		key, name = "generateName", wf.GenerateName+"x"
	}
	if faults := apivalidation.NameIsDNSSubdomain(name, false); len(faults) > 0 {
		v.errorf(place{origin: wf.origin}.key("metadata", key), "%s", strings.Join(faults, "; "))
	}
}

// warnIdle points out those of the fields that are set where Argo, too, accepts and ignores them.
func (v *validator) warnIdle(at place, where string, fields ...field) {
	for _, f := range fields {
		if f.set && v.warn && v.written(at.key(f.name)) {
			v.warnf(at.key(f.name), "has no effect %s", where)
		}
	}
}

func (v *validator) warnIdleFields(t *Template, at place) {
	if t.hasTasks() {
		v.warnIdle(at, "on steps or a dag, whose tasks inherit only nodeSelector, affinity and tolerations",
			field{"serviceAccountName", t.ServiceAccountName != ""}, field{"automountServiceAccountToken", t.AutomountServiceAccountToken != nil},
			field{"volumes", len(t.Volumes) > 0}, field{"schedulerName", t.SchedulerName != ""}, field{"hostAliases", len(t.HostAliases) > 0},
			field{"securityContext", t.SecurityContext != nil}, field{"podSpecPatch", t.PodSpecPatch != ""},
			field{"podResources", t.PodResources != nil}, field{"resourceClaims", len(t.ResourceClaims) > 0},
			field{"priorityClassName", t.PriorityClassName != ""}, field{"archiveLocation", t.ArchiveLocation != nil})
	} else {
		v.warnIdle(at, "on a template without tasks", field{"failFast", t.FailFast != nil})
	}
	for i, p := range t.Inputs.Parameters {
		v.warnIdle(at.key("inputs", "parameters").index(i), "on an input", field{"globalName", p.GlobalName != ""})
	}
	for i := range t.Inputs.Artifacts {
		v.warnIdle(at.key("inputs", "artifacts").index(i), "on an input", field{"globalName", t.Inputs.Artifacts[i].GlobalName != ""})
	}
	for i, p := range t.Outputs.Parameters {
		v.warnIdle(at.key("outputs", "parameters").index(i), "here; put it in valueFrom", field{"default", p.Default != nil && p.ValueFrom != nil})
	}
}
