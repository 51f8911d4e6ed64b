package telemetry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// theRun stands, among the names of nodes, for the run as a whole.
const theRun = ""

// tracer has a provider of its own, because only a provider can choose the IDs of spans.
type tracer struct {
	tracer  trace.Tracer
	sampler sdktrace.Sampler
}

func newTracer(config Config) *tracer {
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(config.SpanProcessor),
		sdktrace.WithResource(cmp.Or(config.Resource, resource.Default())),
		sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithIDGenerator(chosenIDs{}),
	)
	t := &tracer{tracer: provider.Tracer(scope), sampler: config.Sampler}
	if t.sampler == nil {
		t.sampler = sdktrace.AlwaysSample()
	}
	return t
}

func traceOf(runID string, generation int) trace.TraceID {
	sum := sha256.Sum256([]byte(runID + "/" + strconv.Itoa(generation)))
	return trace.TraceID(sum[:16])
}

func spanOf(id trace.TraceID, nodeName string) trace.SpanID {
	sum := sha256.Sum256(append(id[:], nodeName...))
	return trace.SpanID(sum[:8])
}

// chosenIDs gives a span the IDs that are in the context under this very type.
type chosenIDs struct {
	trace trace.TraceID
	span  trace.SpanID
}

func (chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids, _ := ctx.Value(chosenIDs{}).(chosenIDs)
	return ids.trace, ids.span
}

func (c chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, span := c.NewIDs(ctx)
	return span
}

func (t *tracer) sampled(id trace.TraceID) bool {
	parameters := sdktrace.SamplingParameters{ParentContext: context.Background(), TraceID: id}
	return t.sampler.ShouldSample(parameters).Decision == sdktrace.RecordAndSample
}

// within returns ctx with the span of the named node as the parent.
func (t *tracer) within(ctx context.Context, id trace.TraceID, nodeName string) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: id, SpanID: spanOf(id, nodeName), TraceFlags: trace.TraceFlags(0).WithSampled(t.sampled(id)),
	}))
}

func (t *tracer) record(ctx context.Context, event engine.Event) {
	switch event := event.(type) {
	case engine.RunEvent:
		if status := &event.Workflow.Status; status.Phase.Final() {
			t.emit(ctx, event.EventSubject, &workflow.Node{
				Name: theRun, Phase: status.Phase, Message: status.Message, StartedAt: status.StartedAt, FinishedAt: status.FinishedAt,
			})
		}
	case engine.NodeEvent:
		if event.Node.Phase.Final() {
			t.emit(ctx, event.EventSubject, event.Node)
		}
	}
}

func (t *tracer) emit(ctx context.Context, subject engine.EventSubject, node *workflow.Node) {
	id := traceOf(subject.RunID, subject.Generation)
	if !t.sampled(id) {
		return
	}
	attributes := []attribute.KeyValue{
		attribute.String("settle.run.namespace", subject.Run.Namespace),
		attribute.String("settle.run.name", subject.Run.Name),
		attribute.String("settle.run.id", subject.RunID),
		attribute.Int("settle.run.generation", subject.Generation),
		attribute.String("settle.phase", string(node.Phase)),
	}
	name := "workflow"
	if node.Name != theRun {
		ctx = t.within(ctx, id, parentOf(node))
		name = spanName(node)
		attributes = append(attributes, nodeAttributes(node)...)
	}
	end := cmp.Or(node.FinishedAt.Time, subject.Time)
	ctx = context.WithValue(ctx, chosenIDs{}, chosenIDs{id, spanOf(id, node.Name)})
	_, span := t.tracer.Start(ctx, name, trace.WithTimestamp(cmp.Or(node.StartedAt.Time, end)), trace.WithAttributes(attributes...))
	if node.Phase.Unsuccessful() {
		span.SetStatus(codes.Error, node.Message)
	}
	span.End(trace.WithTimestamp(end))
}

// spanName leaves out the run's name, loop items and attempt numbers, so that like spans group.
func spanName(node *workflow.Node) string {
	if node.BoundaryID == "" || node.NodeFlag.Hooked {
		return cmp.Or(templateOf(node), string(node.Type))
	}
	name, _, _ := strings.Cut(node.DisplayName, "(")
	return name
}

func nodeAttributes(node *workflow.Node) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("settle.node.id", node.ID),
		attribute.String("settle.node.name", node.Name),
		attribute.String("settle.node.type", string(node.Type)),
	}
	optional := func(key, value string) {
		if value != "" {
			attributes = append(attributes, attribute.String(key, value))
		}
	}
	optional("settle.template", templateOf(node))
	optional("k8s.node.name", node.HostNodeName)
	if node.Outputs != nil && node.Outputs.ExitCode != nil {
		optional("settle.exit_code", *node.Outputs.ExitCode)
	}
	return attributes
}

// parentOf names the node that this one is part of, by the formulas of node names: N(0) for an
// attempt, N.onExit and N.hooks.h, P[0] and P[0].step, P.task, and either with (0:item) after it.
func parentOf(node *workflow.Node) string {
	name := node.Name
	switch {
	case node.NodeFlag.Retried:
		return beforeLast(name, "(")
	case node.NodeFlag.Hooked && strings.HasSuffix(name, ".onExit") && node.BoundaryID != "":
		return beforeLast(name, ".")
	case node.BoundaryID == "":
		return theRun
	case node.NodeFlag.Hooked:
		return beforeLast(name, ".hooks.")
	case node.Type == workflow.NodeStepGroup:
		return beforeLast(name, "[")
	case !strings.HasSuffix(name, ")"):
		return beforeLast(name, ".")
	}
	task := beforeLast(name, "(")
	if group := beforeLast(task, "."); strings.HasSuffix(group, "]") {
		return group // The items of a step have no node of their own above them.
	}
	return task
}

func beforeLast(s, separator string) string {
	return s[:max(0, strings.LastIndex(s, separator))]
}
