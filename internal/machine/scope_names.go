package machine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/settle/settle/workflow"
)

// Names implements expression.Scope. It lists what may exist, and keeps what does.
func (s *scope) Names(prefix string) []string {
	return slices.DeleteFunc(s.candidates(prefix), func(name string) bool {
		if !strings.HasPrefix(name, prefix) {
			return true
		}
		_, known := s.Lookup(name)
		return !known
	})
}

func (s *scope) candidates(prefix string) (names []string) {
	switch root, _, _ := strings.Cut(prefix, "."); root {
	case "workflow":
		return s.m.workflowNames()
	case "item":
		if c := s.call; c != nil && c.item >= 0 {
			names = qualify("item.", sortedKeys(c.task.loop.fields(c.item))...)
		}
	case "inputs", "outputs":
		if s.try != nil {
			names = templateNames(s.try.call.template.Template)
		}
	case "steps", "tasks":
		names = append(s.taskNames(prefix), root+".name")
	default:
		return append(qualify("lastRetry.", "exitCode", "status", "duration", "message"), "node.name", "pod.name")
	}
	if outer := s.outer(); outer != nil {
		names = append(names, outer.candidates(prefix)...)
	}
	return names
}

func qualify(prefix string, names ...string) []string {
	qualified := make([]string, len(names))
	for i, name := range names {
		qualified[i] = prefix + name
	}
	return qualified
}

// valueNames names each parameter and artifact as prefix + kind + "." + name + suffix.
func valueNames(prefix, suffix string, parameters []workflow.Parameter, artifacts []workflow.Artifact) (names []string) {
	for i := range parameters {
		names = append(names, prefix+"parameters."+parameters[i].Name+suffix)
	}
	for i := range artifacts {
		names = append(names, prefix+"artifacts."+artifacts[i].Name+suffix)
	}
	return names
}

func templateNames(t *workflow.Template) []string {
	artifactField := ""
	if isAttempt(t.NodeType()) {
		artifactField = ".path"
	}
	return slices.Concat(
		valueNames("inputs.", "", t.Inputs.Parameters, nil),
		valueNames("inputs.", artifactField, nil, t.Inputs.Artifacts),
		valueNames("outputs.", ".path", t.Outputs.Parameters, t.Outputs.Artifacts))
}

func (s *scope) taskNames(prefix string) (names []string) {
	if t, _ := s.task(prefix); t != nil {
		return s.namesOf(t)
	}
	if s.try != nil && s.try.body != nil && prefix == s.try.body.plan.prefix+"." {
		for i := range s.try.body.tasks {
			names = append(names, s.namesOf(&s.try.body.tasks[i])...)
		}
	}
	return names
}

func (s *scope) namesOf(t *task) []string {
	prefix, declared := t.body.plan.prefix+"."+t.site.Name+".", t.declaredOutputs()
	names := qualify(prefix, "id", "status", "startedAt", "finishedAt", "hostNodeName", "ip", "exitCode", "outputs.result")
	names = append(names, valueNames(prefix+"outputs.", "", declared.Parameters, declared.Artifacts)...)
	if c := s.callOf(t); c != nil && c.node.Outputs != nil {
		names = append(names, valueNames(prefix+"outputs.", "", c.node.Outputs.Parameters, c.node.Outputs.Artifacts)...)
	}
	return names
}

func (m *Machine) workflowNames() []string {
	globals := cmp.Or(m.wf.Status.Outputs, &workflow.Outputs{})
	return slices.Concat(
		qualify("workflow.", "name", "namespace", "uid", "mainEntrypoint", "serviceAccountName", "priority",
			"status", "duration", "scheduledTime", "failures", "parameters.json", "labels.json", "annotations.json"),
		qualify("workflow.creationTimestamp.", append(strings.Split(timeLetters, ""), "RFC3339")...),
		qualify("workflow.labels.", sortedKeys(m.wf.Labels)...),
		qualify("workflow.annotations.", sortedKeys(m.wf.Annotations)...),
		valueNames("workflow.", "", m.spec().Arguments.Parameters, nil),
		valueNames("workflow.outputs.", "", globals.Parameters, globals.Artifacts))
}
