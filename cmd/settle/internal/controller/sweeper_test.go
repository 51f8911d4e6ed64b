package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/workflow"
)

func (r *rig) sweep() {
	require.NoError(r, podSweeper{client: r.cluster.Client(), scope: Scope{Namespace: "settle"}, findRun: r.loop.findRun}.sweep(r.Context()))
}

func (r *rig) listPods() []corev1.Pod {
	list, err := r.cluster.Client().CoreV1().Pods("team").List(r.Context(), metav1.ListOptions{})
	require.NoError(r, err)
	return list.Items
}

// heldPods returns the names of the nodes whose pods have a finalizer.
func (r *rig) heldPods() (names []string) {
	for _, pod := range r.listPods() {
		if len(pod.Finalizers) > 0 {
			names = append(names, pod.Annotations["workflows.argoproj.io/node-name"])
		}
	}
	return names
}

// holdAgain leaves every pod as a controller would that died before it let any go.
func (r *rig) holdAgain() {
	pods := r.cluster.Client().CoreV1().Pods("team")
	patch := []byte(`{"metadata":{"finalizers":["settle/outcome"],"labels":{"workflows.argoproj.io/completed":"false"}}}`)
	for _, pod := range r.listPods() {
		_, err := pods.Patch(r.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(r, err)
	}
}

func TestASweepLetsGoOfExactlyThePodsWhoseOutcomesAreStored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.podConfig = k8sexec.Config{Finalizer: true}
		r.restart()
		chain := podsOf(`dag: {tasks: [{name: a, template: work}, {name: b, template: work, depends: a}]}`)
		r.submit("ended", chain)
		r.pass(time.Hour)
		r.submit("midway", chain)
		r.pass(90 * time.Second)
		r.stop()
		r.pass(time.Hour)
		r.holdAgain()
		require.Len(r, r.heldPods(), 4)

		r.sweep()
		assert.Equal(r, []string{"midway.b"}, r.heldPods(), "it ended while no controller ran")
		r.start()
		r.pass(time.Minute)
		r.requirePhase("midway", workflow.Succeeded)
		assert.Empty(r, r.heldPods())
	})
}

func TestPodsOfAWorkflowThatWasDeletedMeanwhileAreLetGo(t *testing.T) {
	withRig(t, func(r *rig) {
		r.podConfig = k8sexec.Config{Finalizer: true}
		r.restart()
		for _, name := range []string{"kept", "deleted", "replaced"} {
			r.submit(name, twoSteps("", ""))
		}
		r.stop()
		require.NoError(r, r.api.delete(r.Context(), keyOf("deleted"), ""))
		require.NoError(r, r.api.delete(r.Context(), keyOf("replaced"), ""))
		r.submit("replaced", twoSteps("", ""))
		pods := r.cluster.Client().CoreV1().Pods("team")
		list := r.listPods()
		require.Len(r, list, 3)
		for _, pod := range list {
			require.NoError(r, pods.Delete(r.Context(), pod.Name, metav1.DeleteOptions{}))
		}
		r.pass(time.Hour)

		r.sweep()
		list = r.listPods()
		require.Len(r, list, 1)
		assert.Equal(r, "kept", list[0].Annotations[annotationRunName])
		r.start()
	})
}
