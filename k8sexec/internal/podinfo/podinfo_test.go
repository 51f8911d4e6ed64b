package podinfo

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func TestAMarkedPodIsValidAndExplainsItself(t *testing.T) {
	long := "x" + strings.Repeat("é", 200<<10)
	run := &engine.Run{Key: engine.Key{Namespace: "ns", Name: strings.Repeat("a.", 100) + "a"}, ID: "id", Store: "store", Generation: 2}
	attempt := &engine.Attempt{
		Run: run, NodeID: "node", NodeName: long, Name: "pod", Task: long, Item: &engine.Item{Index: 3, Value: long},
		Template: &workflow.Template{Name: "work"},
	}
	meta := &metav1.ObjectMeta{Labels: map[string]string{LabelRun: "forged"}}
	require.NoError(t, Mark(meta, attempt, New(attempt)))
	assert.Empty(t, validation.ValidateObjectMeta(meta, true, validation.NameIsDNSSubdomain, field.NewPath("metadata")))

	info, ok := Of(meta)
	require.True(t, ok)
	assert.Equal(t, New(attempt), info)
	assert.Equal(t, &engine.Run{Key: run.Key, ID: run.ID, Store: run.Store}, RunOf(meta))
}

func TestMarkingTwiceAddsOneOwnerAndKeepsNoForgedStore(t *testing.T) {
	run := &engine.Run{ID: "id", Owner: &metav1.OwnerReference{UID: "owner"}}
	meta := &metav1.ObjectMeta{Labels: map[string]string{LabelStore: "forged"}}
	MarkRun(meta, run)
	MarkRun(meta, run)
	assert.Equal(t, []metav1.OwnerReference{*run.Owner}, meta.OwnerReferences)
	assert.NotContains(t, meta.Labels, LabelStore)
}

// A later release must understand the pods that are running when it takes over.
func TestTheDescriptionKeepsItsFormat(t *testing.T) {
	meta := &metav1.ObjectMeta{Labels: map[string]string{"settle/run-id": "id"}, Annotations: map[string]string{"settle/attempt": `{
		"node":"n","generation":1,"template":"t","task":"a.b","item":{"Index":2,"Value":"v"},"try":3,"hook":"exit","daemon":true,
		"result":true,"parameters":["p"],"artifacts":[{"name":"a"}],"wrapped":["main"],"members":[{"name":"main","after":["m"]}],"sidecars":["s"]}`}}
	info, ok := Of(meta)
	require.True(t, ok)
	assert.Equal(t, Info{
		NodeID: "n", Generation: 1, Template: "t", Task: "a.b", Item: &engine.Item{Index: 2, Value: "v"}, Number: 3, Hook: "exit", Daemon: true,
		Result: true, Parameters: []string{"p"}, Artifacts: []workflow.Artifact{{Name: "a"}}, Wrapped: []string{"main"},
		Members: []Member{{Name: "main", After: []string{"m"}}}, Sidecars: []string{"s"},
	}, info)

	meta.Labels = nil
	_, ok = Of(meta)
	assert.False(t, ok, "a copy without the label is no attempt")
}

func TestShortNamesStayApart(t *testing.T) {
	start := strings.Repeat("x", 63)
	assert.Equal(t, start, ShortName(start))
	assert.NotEqual(t, ShortName(start+"a"), ShortName(start+"b"))
	assert.Len(t, ShortName(start+"a"), 63)
}
