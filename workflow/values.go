package workflow

import (
	corev1 "k8s.io/api/core/v1"
)

// Arguments are the values that a caller passes, or that a template takes as its inputs.
type Arguments struct {
	Parameters []Parameter `json:"parameters,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
	Artifacts  []Artifact  `json:"artifacts,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
}

// Parameter returns the named parameter, or nil. The receiver may be nil.
func (a *Arguments) Parameter(name string) *Parameter {
	if a == nil {
		return nil
	}
	return findParameter(a.Parameters, name)
}

// Artifact returns the named artifact, or nil. The receiver may be nil.
func (a *Arguments) Artifact(name string) *Artifact {
	if a == nil {
		return nil
	}
	return findArtifact(a.Artifacts, name)
}

// Outputs are the values that a template declares, or that a node produced.
type Outputs struct {
	Parameters []Parameter `json:"parameters,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
	Artifacts  []Artifact  `json:"artifacts,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
	// Result is the standard output less one final newline. It is kept where a workflow uses it.
	Result   *string `json:"result,omitempty"`
	ExitCode *string `json:"exitCode,omitempty"`
}

// Parameter returns the named parameter, or nil. The receiver may be nil.
func (o *Outputs) Parameter(name string) *Parameter {
	if o == nil {
		return nil
	}
	return findParameter(o.Parameters, name)
}

// Artifact returns the named artifact, or nil. The receiver may be nil.
func (o *Outputs) Artifact(name string) *Artifact {
	if o == nil {
		return nil
	}
	return findArtifact(o.Artifacts, name)
}

func findParameter(list []Parameter, name string) *Parameter {
	for i := range list {
		if list[i].Name == name {
			return &list[i]
		}
	}
	return nil
}

func findArtifact(list []Artifact, name string) *Artifact {
	for i := range list {
		if list[i].Name == name {
			return &list[i]
		}
	}
	return nil
}

// Parameter is a named string. An empty value is a value; nil is none.
type Parameter struct {
	Name      string     `json:"name"`
	Value     *string    `json:"value,omitempty"`
	Default   *string    `json:"default,omitempty"`
	ValueFrom *ValueFrom `json:"valueFrom,omitempty"`
	// GlobalName also publishes an output as workflow.outputs.parameters.NAME.
	GlobalName  string   `json:"globalName,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Description string   `json:"description,omitempty"`
}

func (p *Parameter) fromConfigMap() bool {
	return p.ValueFrom != nil && p.ValueFrom.ConfigMapKeyRef != nil
}

// ValueFrom is where a parameter's value comes from. Default stands in when that gives none.
type ValueFrom struct {
	Path            string                       `json:"path,omitempty"`
	Parameter       string                       `json:"parameter,omitempty"`
	Expression      string                       `json:"expression,omitempty"`
	JSONPath        string                       `json:"jsonPath,omitempty"`
	JQFilter        string                       `json:"jqFilter,omitempty"`
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
	Supplied        *Enabled                     `json:"supplied,omitempty"`
	Default         *string                      `json:"default,omitempty"`
}
