// Package v1 defines the Database resource.
//
// +groupName=example.com
// +kubebuilder:object:generate=true
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle/settle/workflow"
)

// GroupVersion is that of the Database resource.
var GroupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Database is a database whose schema is kept at a version.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Wanted,type=string,JSONPath=.spec.version
// +kubebuilder:printcolumn:name=Installed,type=string,JSONPath=.status.version
// +kubebuilder:printcolumn:name=Upgrade,type=string,JSONPath=.status.upgrade.phase
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DatabaseSpec   `json:"spec"`
	Status DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what the user wants.
type DatabaseSpec struct {
	// +kubebuilder:validation:MinLength=1
	Version string `json:"version"`
}

// DatabaseStatus is how far the operator has come.
type DatabaseStatus struct {
	// Version is that of the last upgrade that succeeded.
	Version string `json:"version,omitempty"`
	// From and To are the versions of the latest upgrade, and Upgrade is the whole state of its run.
	From    string          `json:"from,omitempty"`
	To      string          `json:"to,omitempty"`
	Upgrade workflow.Status `json:"upgrade,omitzero"`

	// Conditions are those of the upgrade, and ObservedGeneration is the last that wanted its version.
	Conditions         []workflow.Condition `json:"conditions,omitempty"`
	ObservedGeneration int64                `json:"observedGeneration,omitempty"`
}

// DatabaseList is a list of databases.
//
// +kubebuilder:object:root=true
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Database `json:"items"`
}
