// Package wfobject converts between a run and the Workflow object that stores it in a cluster, in a
// form that Argo's tools can read and edit. The controller and the command line share it.
package wfobject

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// Resource and Kind are those of Workflow objects.
var (
	Resource = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "workflows"}
	Kind     = Resource.GroupVersion().WithKind("Workflow")
)

// etcd takes 1.5 MiB by default. An unfinished run stays below that by enough to store its end.
const (
	maxUnfinished = 1300 << 10
	maxFinished   = 1500 << 10
)

// object is a Workflow as the API server has it. The CRD lets any spec and status in.
type object struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            json.RawMessage   `json:"spec,omitempty"`
	Status          json.RawMessage   `json:"status,omitempty"`
}

// Document is a Workflow object, decoded as far as it can be.
type Document struct {
	// Workflow has Status.Malformed set if Settle wrote its status and cannot read it.
	Workflow *workflow.Workflow
	Origin   Origin
	// Restored says that the status was written for another object, and came with this one when it was created.
	Restored bool
	Terms

	// spec is written back as it came, so that a save never changes what the author wrote.
	spec   json.RawMessage
	packer packer
}

// Decode reads a Workflow object from its JSON. A damaged spec or status is no error.
func Decode(data []byte) (*Document, error) {
	var o object
	if err := json.Unmarshal(data, &o); err != nil {
		return nil, err
	}
	o.Metadata.ManagedFields = managersToSend(o.Metadata.ManagedFields)
	d := &Document{spec: o.Spec, Workflow: &workflow.Workflow{TypeMeta: o.TypeMeta, ObjectMeta: o.Metadata}}
	if o.Spec != nil {
		if err := d.Workflow.Spec.UnmarshalJSON(o.Spec); err != nil {
			return nil, err
		}
	}
	stored := readStatus(o.Status)
	d.Workflow.Status, d.Origin = stored.decode(&o.Metadata)
	d.Restored = stored.carrier != nil && stored.carrier.UID != string(o.Metadata.UID)
	d.Terms = stored.terms()
	return d, nil
}

// managersToSend returns the managed fields for an update. Tracking who set which field is much of
// the cost of an update, so one empty entry makes the server stop it. If somebody uses server-side
// apply on the object, the update has no entry, which leaves them as they are.
func managersToSend(managers []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	for _, manager := range managers {
		if manager.Operation == metav1.ManagedFieldsOperationApply {
			return nil
		}
	}
	return []metav1.ManagedFieldsEntry{{}}
}

// Encode returns the object with the metadata and status of wf, which is a later state of the
// document's run. The error matches [engine.ErrTooLarge] if the object would not fit.
func (d *Document) Encode(wf *workflow.Workflow) ([]byte, error) {
	limit := maxUnfinished
	if wf.Status.Phase.Completed() {
		limit = maxFinished
	}
	status, err := encodeStatus(wf, d.Terms, maxUnfinished-len(d.spec), &d.packer)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(object{
		TypeMeta: metav1.TypeMeta{APIVersion: workflow.APIVersion, Kind: Kind.Kind}, Metadata: metadataOf(wf), Spec: d.spec,
	})
	if err != nil {
		return nil, err
	}
	data = withField(data, "status", status)
	if len(data) > limit {
		return nil, fmt.Errorf("the Workflow would have %d bytes, and the limit is %d: %w", len(data), limit, engine.ErrTooLarge)
	}
	return data, nil
}

// withField adds a field to a JSON object that is not empty. Unlike a json.RawMessage, it does not
// scan the value again, which for a large status costs as much as encoding it.
func withField(object []byte, name string, value []byte) []byte {
	return slices.Concat(object[:len(object)-1], []byte(`,"`+name+`":`), value, []byte("}"))
}

// FromUnstructured is [Decode] for an object of the dynamic client.
func FromUnstructured(from *unstructured.Unstructured) (*Document, error) {
	data, err := from.MarshalJSON()
	if err != nil {
		return nil, err
	}
	d, err := Decode(data)
	if err != nil {
		return nil, err
	}
	d.Workflow.ManagedFields = nil
	return d, nil
}

// SetStatus puts wf's status, labels and annotations into the object that it was decoded from.
func SetStatus(into *unstructured.Unstructured, wf *workflow.Workflow) error {
	d, err := FromUnstructured(into)
	if err != nil {
		return err
	}
	data, err := d.Encode(wf)
	if err != nil {
		return err
	}
	var encoded unstructured.Unstructured
	if err := utiljson.Unmarshal(data, &encoded.Object); err != nil {
		return err
	}
	into.Object["status"] = encoded.Object["status"]
	into.SetLabels(encoded.GetLabels())
	into.SetAnnotations(encoded.GetAnnotations())
	return nil
}
