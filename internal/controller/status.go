package controller

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle/settle/workflow"
)

// Argo's command line rewrites a status through its own types, which drops status.settle. So the
// copy that counts travels as the annotations of a stored template that nothing refers to. Unlike
// the object's annotations, these have no size limit of their own, and "argo resubmit" leaves them
// behind.
const (
	carrierKey = "settle/state"
	// carrierUID binds the status to the object that it was written for.
	carrierUID   = "uid"
	carrierPhase = "phase"
	carrierState = "state"
)

// Above these sizes, nodes are compressed. The first is Argo's. The second is lower because the
// API server takes every update apart, and an unfinished run has many more to come.
const (
	maxPlainFinished   = 1 << 20
	maxPlainUnfinished = 128 << 10
	// minNodeBytes is less than any node takes.
	minNodeBytes = 128
)

// encodeStatus compresses the nodes if they are many, or if it would otherwise exceed room.
func encodeStatus(wf *workflow.Workflow, room int, p *packer) ([]byte, error) {
	status, err := withCarrier(wf)
	if err != nil {
		return nil, err
	}
	status.Nodes = nil
	plainLimit := maxPlainUnfinished
	if status.Phase.Completed() {
		*p, plainLimit = packer{}, maxPlainFinished
	}
	if len(wf.Status.Nodes)*minNodeBytes <= plainLimit && len(p.blocks) == 0 {
		rest, err := status.MarshalJSON()
		if err != nil || len(wf.Status.Nodes) == 0 {
			return rest, err
		}
		nodes, err := json.Marshal(wf.Status.Nodes)
		if err != nil || len(nodes) <= min(plainLimit, room-len(rest)) {
			return withField(rest, "nodes", nodes), err
		}
	}
	status.TaskResultsCompletionStatus = nil // The nodes say the same.
	rest, err := status.MarshalJSON()
	if err != nil {
		return nil, err
	}
	compressed, err := p.pack(wf.Status.Nodes)
	return withField(rest, "compressedNodes", append(base64.StdEncoding.AppendEncode([]byte{'"'}, compressed), '"')), err
}

func withCarrier(wf *workflow.Workflow) (workflow.Status, error) {
	status := wf.Status
	notes := map[string]string{carrierUID: string(wf.UID), carrierPhase: string(status.Phase)}
	if status.Settle != nil {
		state, err := json.Marshal(status.Settle)
		if err != nil {
			return status, err
		}
		notes[carrierState] = string(state)
		shown := *status.Settle
		shown.Work = nil
		status.Settle = &shown
	}
	status.StoredTemplates = map[string]*workflow.Template{carrierKey: {Metadata: workflow.Metadata{Annotations: notes}}}
	maps.Copy(status.StoredTemplates, wf.Status.StoredTemplates)
	return status, nil
}

// decodeStatus returns an empty status for one that was written for another object, and reports
// whether it is that of a run which another controller began.
func decodeStatus(raw json.RawMessage, uid types.UID) (_ workflow.Status, foreign bool) {
	status, err := readStatus(raw)
	carrier := status.StoredTemplates[carrierKey]
	delete(status.StoredTemplates, carrierKey)
	switch {
	case carrier == nil && status.Phase != "":
		// Argo's status has parts that ours cannot hold. What could be read is good for display.
		return status, true
	case carrier == nil, carrier.Metadata.Annotations[carrierUID] != string(uid):
		return workflow.Status{}, false
	}
	notes := carrier.Metadata.Annotations
	if state := notes[carrierState]; state != "" {
		err = errors.Join(err, json.Unmarshal([]byte(state), &status.Settle))
	}
	if err != nil {
		status.Malformed = &workflow.Malformed{JSON: raw, Cause: err.Error()}
	}
	// "argo retry" empties the phase. Older versions set it to Running.
	if workflow.Phase(notes[carrierPhase]).Completed() && !status.Phase.Completed() {
		status.Phase = ""
	}
	return status, false
}

// readStatus returns what it could read, also with an error.
func readStatus(raw json.RawMessage) (workflow.Status, error) {
	var status workflow.Status
	var packed struct {
		CompressedNodes []byte `json:"compressedNodes"`
	}
	err := errors.Join(status.UnmarshalJSON(raw), json.Unmarshal(raw, &packed))
	if len(packed.CompressedNodes) > 0 && err == nil {
		status.Nodes, err = decompressNodes(packed.CompressedNodes)
	}
	if status.Malformed != nil {
		err = errors.New(status.Malformed.Cause)
	}
	status.Malformed, status.Settle = nil, nil
	return status, err
}
