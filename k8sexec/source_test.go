package k8sexec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/workflow"
)

func TestSourceTemplates(t *testing.T) {
	object := func(text string) runtime.Object {
		o := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: argoproj.io/v1alpha1, "+text+"}"), o))
		return o
	}
	source := k8sexec.NewSource(nil, dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(),
		object(`kind: WorkflowTemplate, metadata: {name: t, namespace: team, uid: u1}, spec: {entrypoint: ours}`),
		object(`kind: ClusterWorkflowTemplate, metadata: {name: t}, spec: {entrypoint: shared}`),
		object(`kind: WorkflowTemplate, metadata: {name: misspelt, namespace: team}, spec: {entrypont: a}`),
	))
	for want, ref := range map[string]workflow.ResourceRef{"ours": {Name: "t"}, "shared": {Name: "t", ClusterScope: true}} {
		template, err := source.Template(t.Context(), "team", ref)
		require.NoError(t, err)
		assert.Equal(t, want, template.Spec.Entrypoint)
	}
	_, err := source.Template(t.Context(), "other", workflow.ResourceRef{Name: "t"})
	assert.ErrorIs(t, err, engine.ErrNotFound)
	_, err = source.Template(t.Context(), "team", workflow.ResourceRef{Name: "misspelt"})
	assert.ErrorContains(t, err, "spec.entrypont")
}

func TestSourceConfigMaps(t *testing.T) {
	client := clientfake.NewSimpleClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "c"}, Data: map[string]string{"k": "v"}})
	source := k8sexec.NewSource(client, nil)
	configMap, err := source.ConfigMap(t.Context(), engine.Key{Namespace: "team", Name: "c"})
	require.NoError(t, err)
	assert.Equal(t, "v", configMap.Data["k"])

	client.PrependReactor("get", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewServiceUnavailable("restarting")
	})
	_, err = source.ConfigMap(t.Context(), engine.Key{Namespace: "team", Name: "c"})
	assert.ErrorAs(t, err, new(*engine.WaitError))
	_, err = source.ConfigMap(t.Context(), engine.Key{Namespace: "team", Name: "../secrets/c"})
	assert.ErrorIs(t, err, engine.ErrNotFound)
}
