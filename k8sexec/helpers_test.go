package k8sexec_test

import (
	"context"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

func decodeYAML[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

// podRun is a run named "run" with the spec in that YAML.
func podRun(t testing.TB, namespace, spec string) *engine.Run {
	t.Helper()
	return &engine.Run{Key: engine.Key{Namespace: namespace, Name: "run"}, ID: "id-1", Store: "store", Spec: decodeYAML[workflow.Spec](t, spec)}
}

// podAttempt is an attempt at the template in that YAML.
func podAttempt(t testing.TB, run *engine.Run, name, template string) *engine.Attempt {
	t.Helper()
	return &engine.Attempt{
		Run: run, NodeID: "node-" + name, NodeName: run.Name + "." + name, Name: run.Name + "-" + name, Task: name,
		Template: decodeYAML[workflow.Template](t, template), Pod: &run.Spec.PodSettings,
	}
}

func observeOne(t testing.TB, executor engine.Executor, attempt *engine.Attempt) taskresult.Report {
	t.Helper()
	reports, err := executor.Observe(t.Context(), attempt.Run, []*engine.Attempt{attempt})
	require.NoError(t, err)
	require.Len(t, reports, 1)
	return reports[0]
}

// watchPods runs the executor's watch until the test ends.
func watchPods(t testing.TB, executor *k8sexec.Executor, wake func(engine.Change)) {
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	done.Go(func() { assert.NoError(t, executor.Watch(ctx, wake)) })
	t.Cleanup(func() {
		cancel()
		done.Wait()
	})
}

func podLog(t testing.TB, executor *k8sexec.Executor, attempt *engine.Attempt, options engine.LogOptions) string {
	t.Helper()
	log, err := executor.Logs(t.Context(), attempt, options)
	require.NoError(t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	return string(text)
}

func outputValue(t testing.TB, report taskresult.Report, name string) string {
	t.Helper()
	parameter := report.Outputs.Parameter(name)
	require.NotNil(t, parameter, "output %s; the attempt says %q", name, report.Message)
	return *parameter.Value
}
