package telemetry_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/telemetry"
	"github.com/settle/settle/workflow"
)

func Example() {
	// A program would use an exporter's reader, and sdktrace.NewBatchSpanProcessor(exporter).
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()

	observer, err := telemetry.New(telemetry.Config{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		SpanProcessor: spans,
	})
	if err != nil {
		log.Fatal(err)
	}
	eng, err := engine.New(engine.Config{OnEvent: observer.OnEvent})
	if err != nil {
		log.Fatal(err)
	}

	wf := &workflow.Workflow{Spec: workflow.Spec{
		Entrypoint: "pause",
		Templates:  []workflow.Template{{Name: "pause", Suspend: &workflow.Suspend{Duration: "1ms"}}},
	}}
	if _, err := eng.Run(context.Background(), wf); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// pause
	// workflow
}
