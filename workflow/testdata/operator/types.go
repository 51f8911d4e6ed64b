// Package operator is a user's API, from which controller-gen makes the CRD beside it.
//
// +groupName=test.settle.example
// +versionName=v1
package operator

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 crd paths=. output:crd:dir=.

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/workflow"
)

// Pipeline has a workflow's spec and status as its own.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Pipeline struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   workflow.Spec   `json:"spec"`
	Status workflow.Status `json:"status,omitzero,omitempty"`
}
