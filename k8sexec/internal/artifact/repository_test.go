package artifact

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func locatorOf(t *testing.T, repository *Repository, template string) Locator {
	t.Helper()
	run := &engine.Run{Key: engine.Key{Namespace: "ns", Name: "run"}, ID: "id"}
	return Locator{
		Attempt:    &engine.Attempt{Run: run, Name: "run-pod", Template: decode[workflow.Template](t, template)},
		Repository: func() (*Repository, error) { return repository, nil },
	}
}

func TestFromConfigMap(t *testing.T) {
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: ConfigMap, Annotations: map[string]string{annotationDefault: "good"}},
		Data: map[string]string{
			"good":     "archiveLogs: true\ns3:\n  bucket: b\n  keyFormat: f\n",
			"windows":  "\ufeffarchiveLogs: true\r\ns3:\r\n  bucket: b\r\n  keyFormat: f\r\n",
			"gcs":      "gcs: {bucket: b}",
			"nameless": "s3: {endpoint: e}",
		},
	}
	for _, key := range []string{"", "good", "windows"} {
		repository, err := FromConfigMap(configMap, key)
		require.NoError(t, err, key)
		assert.Equal(t, &Repository{S3: workflow.S3Artifact{Bucket: "b"}, KeyFormat: "f", ArchiveLogs: true}, repository)
	}
	for key, want := range map[string]string{"gcs": `unknown field "gcs"`, "nameless": "no s3.bucket", "absent": `no artifact repository "absent"`} {
		_, err := FromConfigMap(configMap, key)
		assert.ErrorContains(t, err, want)
	}
	configMap.Annotations = nil
	_, err := FromConfigMap(configMap, "")
	assert.ErrorContains(t, err, annotationDefault)
}

func TestGeneratedKeys(t *testing.T) {
	for _, c := range []struct {
		format, template, output, key string
		exclusive                     bool
	}{
		{"", `{}`, `{name: a, path: /a}`, "run/run-pod/a.tgz", true},
		{"", `{}`, `{name: a, path: /a, archive: {zip: {}}}`, "run/run-pod/a.zip", true},
		{"", `{}`, `{name: a, path: /a, archive: {none: {}}}`, "run/run-pod/a", true},
		{"", `{}`, `{name: main-logs}`, "run/run-pod/main.log", true},
		{"x/{{ workflow.namespace }}/{{workflow.uid}}/{{pod.name}}", `{}`, `{name: a, path: /a}`, "x/ns/id/run-pod/a.tgz", true},
		{"not-for-other-buckets", `{}`, `{name: a, path: /a, s3: {bucket: own}}`, "run/run-pod/a.tgz", true},
		{"{{workflow.name}}", `{}`, `{name: a, path: /a}`, "run/a.tgz", false},
		{"", `archiveLocation: {s3: {key: chosen}}`, `{name: a, path: /a}`, "chosen/a.tgz", false},
	} {
		location, exclusive, err := locatorOf(t, &Repository{KeyFormat: c.format}, c.template).Generate(decode[workflow.Artifact](t, c.output))
		require.NoError(t, err)
		assert.Equal(t, c.key, location.Key)
		assert.Equal(t, c.exclusive, exclusive, c.key)
	}
}

func TestOnlyALocationWithoutABucketGetsTheRepositorysCredentials(t *testing.T) {
	shared := workflow.S3Artifact{Bucket: "b", Endpoint: "store.example", AccessKeySecret: &corev1.SecretKeySelector{Key: "id"}}
	locator := locatorOf(t, &Repository{S3: shared}, `{}`)

	location, err := locator.Complete(&workflow.S3Artifact{Key: "/k/", Endpoint: "other.example"})
	require.NoError(t, err)
	shared.Key = "k"
	assert.Equal(t, shared, location)

	own := workflow.S3Artifact{Key: "k", Bucket: "own", Endpoint: "other.example"}
	location, err = locator.Complete(&own)
	require.NoError(t, err)
	assert.Equal(t, own, location)

	for _, key := range []string{"", "/", "a/../../b"} {
		_, err := locator.Complete(&workflow.S3Artifact{Key: key})
		assert.ErrorContains(t, err, "is empty or contains", key)
	}
}
