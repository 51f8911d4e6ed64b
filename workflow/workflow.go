// Package workflow holds a workflow's spec and status, in the JSON of Argo Workflows.
//
//   - Get a [Workflow] from [Parse] or [ParseFiles], or write one as a struct literal with the help
//     of [Args], [Inputs], [Items], [Call] and [Int]. Give it data with [Workflow.SetParameter].
//   - Check it with [Validate], or a set of files with [Lint]. An engine does so itself, with
//     [Resolve], which also gathers the templates that a run needs.
//   - Read a run from its [Status]. [Status.Task] finds a task by name, and [State.RootCause] says
//     why the run failed.
//
// It does no I/O and reads no clock.
//
// +kubebuilder:object:generate=true
package workflow

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object paths=.

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIVersion is the apiVersion of every document that this package reads.
const APIVersion = "argoproj.io/v1alpha1"

// Annotations that change how a workflow runs.
const (
	// AnnotationVerdict set to "strict" fails the run for any failure that continueOn does not
	// excuse, even one that a task such as "depends: a.Failed" handles.
	AnnotationVerdict = "settle/verdict"
	// AnnotationOnFailure set to "cancel" stops all other work at the first unexcused failure.
	AnnotationOnFailure = "settle/on-failure"

	annotationDataParameters = "settle/data-parameters"
)

// Workflow is a spec and the status of its run.
//
// +kubebuilder:object:root=true
type Workflow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`

	origin origin `json:"-"`
}

// WorkflowTemplate is a reusable spec. Its Kind is WorkflowTemplate or ClusterWorkflowTemplate.
//
// +kubebuilder:object:root=true
type WorkflowTemplate struct { //nolint:revive // Argo's name for the kind; Template is one of its parts.
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec Spec `json:"spec"`

	origin origin `json:"-"`
}

// SetParameter gives a workflow parameter a value that is data: it is never scanned for tags.
func (w *Workflow) SetParameter(name, value string) {
	if p := w.Spec.Arguments.Parameter(name); p != nil {
		p.Value, p.ValueFrom = &value, nil
	} else {
		w.Spec.Arguments.Parameters = append(w.Spec.Arguments.Parameters, Parameter{Name: name, Value: &value})
	}
	if !w.IsDataParameter(name) {
		names := strings.TrimPrefix(w.Annotations[annotationDataParameters]+","+name, ",")
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, annotationDataParameters, names)
	}
}

// IsDataParameter reports whether the parameter was given by [Workflow.SetParameter].
func (w *Workflow) IsDataParameter(name string) bool {
	return slices.Contains(strings.Split(w.Annotations[annotationDataParameters], ","), name)
}

func (w *Workflow) dataParameters() names {
	all := names{}
	for name := range strings.SplitSeq(w.Annotations[annotationDataParameters], ",") {
		all[name] = true
	}
	return all
}
