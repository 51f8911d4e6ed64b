//go:build unix

package engine_test

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWaitingRuns measures what 10,000 runs cost while they wait for approval or admission.
func BenchmarkWaitingRuns(b *testing.B) {
	const runs = 10_000
	for name, limits := range map[string]engine.Limits{"approval": {}, "admission": {Runs: 1}} {
		b.Run(name, func(b *testing.B) {
			var waiting atomic.Int32
			all := make(chan struct{})
			eng, _ := started(b, engine.Config{Store: engine.NewMemoryStore(), Limits: limits, OnEvent: func(event engine.Event) {
				if _, ok := event.(engine.WaitEvent); ok && waiting.Add(1) == runs {
					close(all)
				}
			}})
			wf := shape(workflow.Template{Suspend: &workflow.Suspend{}}, nil)
			wf.Spec.Templates = wf.Spec.Templates[:1]
			for range runs {
				_, err := eng.Submit(b.Context(), wf)
				require.NoError(b, err)
			}
			<-all
			runtime.GC()
			before := processorTime(b)
			for b.Loop() {
				time.Sleep(5 * time.Second)
			}
			b.ReportMetric(100*(processorTime(b)-before).Seconds()/b.Elapsed().Seconds(), "%core")
			b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
		})
	}
}
