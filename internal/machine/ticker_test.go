package machine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A machine measures realtime gauges when it is loaded too, so this is no scenario.
func TestRealtimeGaugesAreMeasuredWhileTheirSubjectRuns(t *testing.T) {
	for _, forgetful := range []bool{false, true} {
		w := newWorld(t, document(`metrics: {prometheus: [{name: run, help: h, gauge: {realtime: true, value: "{{workflow.duration}}"}}]}
templates:
- name: main
  metrics: {prometheus: [{name: task, help: h, gauge: {realtime: true, value: "{{duration}}"}}]}
  container: {image: x, args: [sleep 20]}`))
		w.forgetful = forgetful
		w.runUntil(epoch.Add(time.Hour))
		assert.ElementsMatch(t, []string{
			"0s: metric run[] = 0", "0s: metric task[] = 0",
			"5s: metric run[] = 5", "5s: metric task[] = 5",
			"15s: metric run[] = 15", "15s: metric task[] = 15",
			"20s: metric run[] = 20", "20s: metric task[] = 20",
		}, slices.Compact(slices.Sorted(slices.Values(w.log))))
	}
}
