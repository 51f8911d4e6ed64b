package wfobject

import (
	"encoding/base64"
	"encoding/json"
	"maps"

	"github.com/settle/settle/workflow"
)

// Argo's command line rewrites a status through its own types, which drops status.settle. So the
// state that counts is kept in the annotations of a stored template that nothing refers to, the
// carrier. Unlike the object's own annotations these have no size limit, and a plain "argo resubmit"
// does not copy them.
const carrierKey = "settle/state"

// carrier is those annotations.
type carrier struct {
	// UID is that of the object for which the status was written.
	UID string `json:"uid"`
	// Phase is the one that Settle wrote. If the status has another, somebody has edited it.
	Phase workflow.Phase `json:"phase"`
	// State is the JSON of Status.Settle, or empty if the run has not begun.
	State string `json:"state"`
	// Policy is the JSON of Terms.Policy, or empty if that says nothing.
	Policy string `json:"policy"`
	// Progress is the run's own, which counts tasks. It is empty if the status shows the same.
	Progress string `json:"progress"`
}

func (c carrier) template() *workflow.Template {
	annotations := map[string]string{"uid": c.UID, "phase": string(c.Phase)}
	if c.State != "" {
		annotations["state"] = c.State
	}
	if c.Policy != "" {
		annotations["policy"] = c.Policy
	}
	if c.Progress != "" {
		annotations["progress"] = c.Progress
	}
	return &workflow.Template{Metadata: workflow.Metadata{Annotations: annotations}}
}

// Above these sizes, nodes are compressed. The first is Argo's. The second is lower because the
// API server parses every update, and an unfinished run has many more to come.
const (
	maxPlainFinished   = 1 << 20
	maxPlainUnfinished = 128 << 10
	// minNodeBytes is less than any node takes.
	minNodeBytes = 128
)

// encodeStatus compresses the nodes if they are many, or if the status would otherwise exceed room.
func encodeStatus(wf *workflow.Workflow, terms Terms, room int, p *packer) ([]byte, error) {
	status, err := withCarrier(wf, terms.Policy)
	if err != nil {
		return nil, err
	}
	status.Nodes = nil
	status.StoredSpec = withoutIdlePodGC(status.StoredSpec)
	plainLimit := maxPlainUnfinished
	if status.Phase.Completed() {
		plainLimit = maxPlainFinished
	}
	if len(wf.Status.Nodes)*minNodeBytes <= plainLimit && (len(p.blocks) == 0 || status.Phase.Completed()) {
		rest, err := encodeWithoutNodes(&status, terms.Repository)
		if err != nil || len(wf.Status.Nodes) == 0 {
			return rest, err
		}
		nodes, err := json.Marshal(wf.Status.Nodes)
		if err != nil || len(nodes) <= min(plainLimit, room-len(rest)) {
			return withField(rest, "nodes", nodes), err
		}
	}
	status.TaskResultsCompletionStatus = nil // The nodes say the same.
	rest, err := encodeWithoutNodes(&status, terms.Repository)
	if err != nil {
		return nil, err
	}
	compressed, err := p.pack(wf.Status.Nodes)
	quoted := append(make([]byte, 0, base64.StdEncoding.EncodedLen(len(compressed))+len(`""`)), '"')
	quoted = append(base64.StdEncoding.AppendEncode(quoted, compressed), '"')
	return withField(rest, "compressedNodes", quoted), err
}

// withoutIdlePodGC leaves out a podGC that has no strategy, such as the controller's default delay
// gives. It deletes nothing, but Argo's web page would say that it does.
func withoutIdlePodGC(spec *workflow.Spec) *workflow.Spec {
	if spec == nil || spec.PodGC == nil || spec.PodGC.Strategy != "" {
		return spec
	}
	without := *spec
	without.PodGC = nil
	return &without
}

func encodeWithoutNodes(status *workflow.Status, repository *RepositoryRef) ([]byte, error) {
	data, err := status.MarshalJSON()
	if err != nil || repository == nil {
		return data, err
	}
	ref, err := json.Marshal(repository)
	return withField(data, "artifactRepositoryRef", ref), err
}

// withCarrier returns wf's status with the carrier, and a short copy of the state for people to read.
func withCarrier(wf *workflow.Workflow, policy Policy) (workflow.Status, error) {
	status := wf.Status
	carried := carrier{UID: string(wf.UID), Phase: status.Phase}
	if policy != (Policy{}) {
		text, err := json.Marshal(policy)
		if err != nil {
			return status, err
		}
		carried.Policy = string(text)
	}
	if status.Settle != nil {
		state, err := json.Marshal(status.Settle)
		if err != nil {
			return status, err
		}
		carried.State = string(state)
		shown := *status.Settle
		shown.Work = nil
		status.Settle = &shown
	}
	if steps, reported := reportedProgress(status.Nodes); reported && status.Progress != "" {
		carried.Progress = status.Progress
		status.Progress = steps.String()
	}
	status.StoredTemplates = map[string]*workflow.Template{carrierKey: carried.template()}
	maps.Copy(status.StoredTemplates, wf.Status.StoredTemplates)
	return status, nil
}
