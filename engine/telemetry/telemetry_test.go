package telemetry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/telemetry"
	"github.com/settle/settle/workflow"
)

const everyKindOfNode = `
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: w.1}
spec:
  entrypoint: main
  onExit: fail
  templates:
  - name: main
    steps:
    - - {name: each, template: work, withItems: ["a.b[0]"], hooks: {exit: {template: work}}}
    - - {name: inner, template: graph}
  - name: graph
    dag:
      tasks:
      - {name: loop, template: flaky, withItems: [x]}
      - {name: hooked, template: work, hooks: {seen: {template: work, expression: "true"}}}
  - name: work
    plugin: {work: {}}
    metrics:
      prometheus:
      - {name: jobs, help: Jobs., labels: [{key: status, value: "{{status}}"}], counter: {value: "2"}}
  - name: flaky
    retryStrategy: {limit: 1}
    plugin: {flaky: {}}
  - name: fail
    plugin: {flaky: {}}
`

// observeRun runs that workflow, and returns the span contexts that its calls of "work" were given.
func observeRun(t *testing.T, config telemetry.Config) (tasks []trace.SpanContext) {
	synctest.Test(t, func(t *testing.T) {
		observer, err := telemetry.New(config)
		require.NoError(t, err)
		seen := make(chan trace.SpanContext, 4)
		eng, err := engine.New(engine.Config{OnEvent: observer.OnEvent, Funcs: map[string]engine.Func{
			"work": engine.NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
				seen <- trace.SpanContextFromContext(observer.TaskContext(ctx))
				time.Sleep(3 * time.Second)
				return struct{}{}, nil
			}),
			"flaky": engine.NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
				if engine.AttemptFrom(ctx).Number == 0 {
					return struct{}{}, errors.New("not yet")
				}
				return struct{}{}, nil
			}),
		}})
		require.NoError(t, err)
		wf, err := workflow.Parse([]byte(everyKindOfNode))
		require.NoError(t, err)
		_, err = eng.Run(t.Context(), wf)
		require.NoError(t, err)
		for range 4 {
			tasks = append(tasks, <-seen)
		}
	})
	return tasks
}

func TestEveryNodeIsASpanUnderItsParent(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tasks := observeRun(t, telemetry.Config{SpanProcessor: recorder})

	names := map[trace.SpanID]string{{}: "none"}
	spans := map[string]sdktrace.ReadOnlySpan{}
	for _, span := range recorder.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		name := "run"
		if node, ok := attributes.Value("settle.node.name"); ok {
			name = strings.Replace(node.AsString(), "w.1", "W", 1)
		}
		names[span.SpanContext().SpanID()], spans[name] = name, span
		assert.Equal(t, tasks[0].TraceID(), span.SpanContext().TraceID())
	}
	parents := map[string]string{}
	for name, span := range spans {
		parents[name] = names[span.Parent().SpanID()]
	}
	assert.Len(t, recorder.Ended(), len(parents))
	assert.Equal(t, map[string]string{
		"run": "none", "W": "run", "W.onExit": "run", "W[0]": "W", "W[1]": "W",
		"W[0].each(0:a.b[0])":          "W[0]",
		"W[0].each(0:a.b[0]).onExit":   "W[0].each(0:a.b[0])",
		"W[1].inner":                   "W[1]",
		"W[1].inner.loop":              "W[1].inner",
		"W[1].inner.loop(0:x)":         "W[1].inner.loop",
		"W[1].inner.loop(0:x)(0)":      "W[1].inner.loop(0:x)",
		"W[1].inner.loop(0:x)(1)":      "W[1].inner.loop(0:x)",
		"W[1].inner.hooked":            "W[1].inner",
		"W[1].inner.hooked.hooks.seen": "W[1].inner.hooked",
	}, parents)

	each := spans["W[0].each(0:a.b[0])"]
	assert.Equal(t, "each", each.Name())
	assert.InDelta(t, 3, each.EndTime().Sub(each.StartTime()).Seconds(), 0.1)
	assert.Equal(t, each.SpanContext(), tasks[0])
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "not yet"}, spans["W[1].inner.loop(0:x)(0)"].Status())
}

func TestSamplerChoosesWholeRuns(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tasks := observeRun(t, telemetry.Config{SpanProcessor: recorder, Sampler: sdktrace.ParentBased(sdktrace.NeverSample())})
	assert.Empty(t, recorder.Ended())
	assert.False(t, tasks[0].IsSampled())
}

// collect returns each series' value, which for a histogram is its count.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	series := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		add := func(labels attribute.Set, value float64) {
			series[fmt.Sprintf("%s{%s}", m.Name, labels.Encoded(attribute.DefaultEncoder()))] = value
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, float64(point.Value))
			}
		case metricdata.Sum[float64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Value)
			}
		case metricdata.Gauge[float64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, point.Value)
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				add(point.Attributes, float64(point.Count))
			}
		}
	}
	return series
}

func TestMetricsOfARun(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	observeRun(t, telemetry.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	assert.Subset(t, collect(t, reader), map[string]float64{
		"settle.runs.started{namespace=default}":                                                1,
		"settle.runs.finished{namespace=default,phase=Failed}":                                  1,
		"settle.run.duration{namespace=default,phase=Failed}":                                   1,
		"settle.attempts.finished{namespace=default,phase=Succeeded,template=work,type=Plugin}": 4,
		"settle.attempt.duration{namespace=default,phase=Failed,template=flaky,type=Plugin}":    1,
		"settle.retries{namespace=default,template=flaky}":                                      1,
		"settle.hooks.failed{namespace=default,template=fail}":                                  1,
		"argo_workflows_jobs{status=Succeeded}":                                                 8,
	})
}

func TestTemplatesMetricsAreCheckedAndBounded(t *testing.T) {
	var log bytes.Buffer
	reader := sdkmetric.NewManualReader()
	observer, err := telemetry.New(telemetry.Config{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	require.NoError(t, err)
	measure := func(m workflow.Metric, value float64) { observer.OnEvent(engine.MetricEvent{Metric: &m, Value: value}) }

	measure(workflow.Metric{Name: "level", Gauge: &workflow.Gauge{}}, 10)
	measure(workflow.Metric{Name: "level", Gauge: &workflow.Gauge{Operation: "Add"}}, 5)
	measure(workflow.Metric{Name: "level", Gauge: &workflow.Gauge{Operation: "Sub"}}, 1)
	measure(workflow.Metric{Name: "size", Histogram: &workflow.Histogram{}}, 7)
	observer.OnEvent(engine.WaitEvent{Wait: workflow.Wait{Reason: workflow.WaitLock}})
	assert.Empty(t, log.String())
	measure(workflow.Metric{Name: "level", Counter: &workflow.Counter{}}, 1)
	measure(workflow.Metric{Name: "level", Gauge: &workflow.Gauge{}}, math.NaN())
	measure(workflow.Metric{Name: "count", Counter: &workflow.Counter{}}, -1)
	assert.Equal(t, 3, strings.Count(log.String(), "metric dropped"))
	assert.Equal(t, map[string]float64{
		"argo_workflows_level{}": 14, "argo_workflows_size{}": 1, "settle.waits{namespace=,reason=Lock}": 1,
	}, collect(t, reader))

	for i := range 3000 {
		measure(workflow.Metric{Name: "m" + strconv.Itoa(i), Counter: &workflow.Counter{}}, 1)
		measure(workflow.Metric{Name: "level", Gauge: &workflow.Gauge{}, Labels: []workflow.MetricLabel{{Key: "id", Value: strconv.Itoa(i)}}}, 1)
	}
	assert.Contains(t, log.String(), "500 metrics already")
	assert.Contains(t, log.String(), "2000 sets of labels already")
	assert.LessOrEqual(t, len(collect(t, reader)), 2500)
}
