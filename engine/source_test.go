package engine_test

import (
	"context"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func library(t *testing.T) engine.Source {
	t.Helper()
	source, err := engine.FSSource(fstest.MapFS{
		"README.md":        {Data: []byte("not: [yaml")},
		".hidden/old.yaml": {Data: []byte("not: [yaml")},
		"lib/library.yml": {Data: []byte(`
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec: {templates: [{name: pod, container: {image: busybox, args: [1m, Succeeded]}}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, labels: {workflows.argoproj.io/configmap-type: Parameter}}
data: {takes: 5m, slots: "2"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unlabelled}
data: {takes: 5m}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: elsewhere, namespace: other, labels: {workflows.argoproj.io/configmap-type: Parameter}}
data: {takes: 5m}`)},
	})
	require.NoError(t, err)
	return engine.Sources(engine.BundleSource(&workflow.Bundle{}), source)
}

const referring = `
  templates:
  - {name: main, steps: [[{name: a, templateRef: {name: library, template: pod}}]]}`

func configured(configMap string) string {
	return `
  templates:
  - name: main
    inputs: {parameters: [{name: takes, valueFrom: {configMapKeyRef: {name: ` + configMap + `, key: takes}}}]}
    container: {image: busybox, args: ["{{inputs.parameters.takes}}", Succeeded]}`
}

func TestSources(t *testing.T) {
	for name, c := range map[string]struct {
		spec    string
		takes   time.Duration
		message string
	}{
		"a template":             {spec: referring, takes: time.Minute},
		"a parameter":            {spec: configured("settings"), takes: 5 * time.Minute},
		"not without the label":  {spec: configured("unlabelled"), message: "configmap-type: Parameter"},
		"not across a namespace": {spec: configured("elsewhere"), message: "does not exist"},
		"a semaphore and a cache": {takes: 2 * time.Minute, spec: `
  templates:
  - {name: main, steps: [[{name: a, template: job, withItems: [1, 2, 3, 4]}], [{name: b, template: cached}]]}
  - name: job
    synchronization: {semaphores: [{configMapKeyRef: {name: settings, key: slots}}]}
    steps: [[{name: a, template: pod, arguments: {parameters: [{name: takes, value: 0s}]}}], [{name: b, template: pod}, {name: c, template: cached}]]
  - {name: cached, memoize: {key: k, cache: {configMap: {name: c}}}, container: {image: busybox, args: [30s, Succeeded]}}`},
	} {
		bubble(t, name, func(t *testing.T) {
			began := time.Now()
			done, err := newEngine(t, engine.Config{Executor: watched{newWorld()}, Source: library(t)}).Run(t.Context(), flow(t, "w", c.spec))
			require.NoError(t, err)
			assert.Equal(t, c.message == "", done.Status.Phase == workflow.Succeeded, done.Status.Message)
			assert.Contains(t, done.Status.Message, c.message)
			assert.Equal(t, c.takes, time.Since(began))
		})
	}
}

func TestFSSourceNamesABadFile(t *testing.T) {
	_, err := engine.FSSource(fstest.MapFS{"lib/bad.yaml": {Data: []byte("not: [yaml")}})
	assert.ErrorContains(t, err, "lib/bad.yaml")
}

// sluggish is a source that cannot be read until a time.
type sluggish struct {
	engine.Source
	until time.Time
}

func (s sluggish) Template(ctx context.Context, namespace string, ref workflow.ResourceRef) (*workflow.WorkflowTemplate, error) {
	if time.Now().Before(s.until) {
		return nil, &engine.WaitError{Err: errDown}
	}
	return s.Source.Template(ctx, namespace, ref)
}

func (s sluggish) ConfigMap(ctx context.Context, key engine.Key) (*corev1.ConfigMap, error) {
	if time.Now().Before(s.until) {
		return nil, &engine.WaitError{Err: errDown}
	}
	return s.Source.ConfigMap(ctx, key)
}

func TestLookupsWaitForABoundedTime(t *testing.T) {
	for name, spec := range map[string]string{"template": referring, "ConfigMap": configured("settings")} {
		for outage, want := range map[time.Duration]workflow.Phase{5 * time.Second: workflow.Succeeded, time.Hour: workflow.Error} {
			bubble(t, name+" after "+outage.String(), func(t *testing.T) {
				config := engine.Config{
					Executor: newWorld(), Source: sluggish{library(t), time.Now().Add(outage)},
					Timeouts: engine.Timeouts{Lookup: 20 * time.Second},
				}
				r := newResource(t, flow(t, "w", spec))
				r.once(amnesiac(t, config))
				waits, err := newReconciler(t, config).Explain(r.get())
				require.NoError(t, err)
				require.NotEmpty(t, waits)
				assert.Equal(t, workflow.WaitLookup, waits[0].Reason)
				assert.Contains(t, waits[0].Message, errDown.Error())
				assert.Equal(t, want, r.finish(amnesiac(t, config)).Status.Phase)
			})
		}
	}
}
