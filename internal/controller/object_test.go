package controller

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

var emptySpec = json.RawMessage("{}")

func runOf(phase workflow.Phase, nodes int) *workflow.Workflow {
	wf := &workflow.Workflow{ObjectMeta: metav1.ObjectMeta{Name: "nightly", UID: "u1", Generation: 2}}
	wf.Status = workflow.Status{
		Phase:  phase,
		Nodes:  map[string]*workflow.Node{},
		Settle: &workflow.State{Version: 1, RunID: "r1", Generation: 3, Work: json.RawMessage(`{"z":9007199254740993,"a":1}`)},
	}
	for i := range nodes {
		id, at := fmt.Sprint("nightly-", uint32(i)*2654435761), workflow.At(time.Unix(1e9, int64(i)*7919_013))
		wf.Status.Nodes[id] = &workflow.Node{
			ID: id, Name: fmt.Sprintf("nightly[0].item(%d:%d)", i, i), DisplayName: fmt.Sprintf("item(%d:%d)", i, i), Type: workflow.NodePod,
			BoundaryID: "nightly", TemplateName: "work", Phase: workflow.Succeeded, StartedAt: at, FinishedAt: at, Progress: "1/1",
		}
	}
	return wf
}

func mustEncode(t testing.TB, wf *workflow.Workflow) []byte {
	t.Helper()
	data, err := encode(wf, emptySpec)
	require.NoError(t, err)
	return data
}

func mustDecode(t *testing.T, data []byte) *document {
	t.Helper()
	d, err := decode(data)
	require.NoError(t, err)
	return d
}

func TestRoundTrip(t *testing.T) {
	for _, c := range []struct {
		phase      workflow.Phase
		nodes      int
		compressed bool
	}{
		{workflow.Running, 100, false},
		{workflow.Running, 1000, true},
		{workflow.Succeeded, 1000, false},
		{workflow.Succeeded, 10_000, true},
	} {
		wf := runOf(c.phase, c.nodes)
		data := mustEncode(t, wf)
		assert.Equal(t, c.compressed, bytes.Contains(data, []byte(`"compressedNodes"`)), c)
		assert.Len(t, readAsArgo(t, data).Status.Nodes, c.nodes)
		assert.Equal(t, toJSON(t, wf.Status), toJSON(t, mustDecode(t, data).workflow.Status))
		assert.Empty(t, wf.Labels, "encoding changes nothing")
	}
}

func TestStateSurvivesArgosTypes(t *testing.T) {
	wf := runOf(workflow.Running, 1)
	rewritten := toJSON(t, readAsArgo(t, mustEncode(t, wf)))
	require.NotContains(t, string(rewritten), `"settle":`)
	assert.Equal(t, wf.Status.Settle, mustDecode(t, rewritten).workflow.Status.Settle)
}

func TestStatusBelongsToOneObject(t *testing.T) {
	for name, change := range map[string]func(*argoWorkflow){
		"as submitted":    func(wf *argoWorkflow) { wf.Generation = 1 },
		"copied, updated": func(wf *argoWorkflow) { wf.UID = "u2" },
	} {
		wf := readAsArgo(t, mustEncode(t, runOf(workflow.Succeeded, 1)))
		change(wf)
		d := mustDecode(t, toJSON(t, wf))
		assert.Zero(t, d.workflow.Status, name)
		assert.False(t, d.foreign, name)
	}

	wf := readAsArgo(t, mustEncode(t, runOf(workflow.Succeeded, 1)))
	assert.True(t, settled(wf))
	wf.UID = "u2"
	assert.False(t, settled(wf))
}

func TestRetryThatLeavesThePhaseRunning(t *testing.T) {
	wf := readAsArgo(t, mustEncode(t, runOf(workflow.Failed, 1)))
	wf.Status.Phase = "Running"
	assert.Empty(t, mustDecode(t, toJSON(t, wf)).workflow.Status.Phase)
}

func TestUnreadableStatus(t *testing.T) {
	packed := func(nodes string) []byte {
		var buffer bytes.Buffer
		writer := gzip.NewWriter(&buffer)
		_, err := writer.Write([]byte(nodes))
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		return buffer.Bytes()
	}
	for want, compressed := range map[string][]byte{
		"over 32 MiB":    packed(strings.Repeat(" ", maxNodeBytes) + "{}"),
		"500000 objects": packed(`{"a":{"inputs":{"parameters":[` + strings.Repeat("{},", maxNodeObjects) + `{}]}}}`),
		"invalid header": []byte("this is not gzip"),
		"is null":        packed(`{"a":null}`),
	} {
		wf := readAsArgo(t, mustEncode(t, runOf(workflow.Running, 0)))
		wf.Status.CompressedNodes = compressed
		assert.Contains(t, mustDecode(t, toJSON(t, wf)).workflow.Status.Malformed.Cause, want)
	}
}

func TestTooLarge(t *testing.T) {
	wf := runOf(workflow.Running, 60_000)
	for _, node := range wf.Status.Nodes {
		node.Message = rand.Text()
	}
	_, err := encode(wf, emptySpec)
	assert.ErrorIs(t, err, engine.ErrTooLarge)
}

func TestEncodeIntoUnstructured(t *testing.T) {
	var stored unstructured.Unstructured
	require.NoError(t, stored.UnmarshalJSON(mustEncode(t, runOf(workflow.Running, 1000))))
	wf, err := Decode(&stored)
	require.NoError(t, err)
	wf.Status.Phase = workflow.Failed
	require.NoError(t, Encode(wf, &stored))
	assert.Equal(t, "Failed", stored.GetLabels()[labelPhase])
	again, err := Decode(&stored)
	require.NoError(t, err)
	assert.Equal(t, wf.Status, again.Status)
}

func BenchmarkEncode(b *testing.B) {
	wf := runOf(workflow.Running, 10_000)
	b.ReportAllocs()
	for b.Loop() {
		mustEncode(b, wf)
	}
}
