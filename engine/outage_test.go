package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func TestOutagesOutlastTheCache(t *testing.T) {
	away := &engine.WaitError{Err: errors.New("the server is away")}
	timeouts := engine.Timeouts{Lookup: 10 * time.Second, Cleanup: 10 * time.Second}

	bubble(t, "a failing Observe is explained, forgotten when it works, and bounded", func(t *testing.T) {
		w, r := newWorld(), newResource(t, flow(t, "w", onePod))
		config := engine.Config{Executor: w, Timeouts: timeouts}
		r.once(amnesiac(t, config))
		w.on("observe", always(away))
		r.once(amnesiac(t, config))
		waits, err := newReconciler(t, config).Explain(r.get())
		require.NoError(t, err)
		assert.Contains(t, waits[len(waits)-1].Message, "the server is away")
		saves := r.saves
		pass(5 * time.Second)
		r.once(amnesiac(t, config))
		assert.Equal(t, saves, r.saves)

		w.on("observe", nil)
		r.once(amnesiac(t, config))
		assert.Zero(t, r.get().Status.Settle.FailingSince)

		w.on("observe", always(away))
		began := time.Now()
		done := r.finish(amnesiac(t, config))
		assert.Contains(t, shown(t, done, "a").Message, "cannot be observed")
		assert.GreaterOrEqual(t, time.Since(began), timeouts.Lookup)
	})
	bubble(t, "a failing clean-up is bounded, from its first failure", func(t *testing.T) {
		w, r := newWorld(), newResource(t, flow(t, "w", onePod))
		config := engine.Config{Executor: w, Timeouts: timeouts}
		w.on("release", always(away))
		done := r.finish(amnesiac(t, config))
		assert.InDelta(t, 10, time.Since(done.Status.FinishedAt.Time).Seconds(), 2)

		pass(time.Hour)
		began := time.Now()
		r.finish(func(ctx context.Context, wf *workflow.Workflow, save engine.SaveFunc, _ ...engine.Option) (engine.Result, error) {
			return newReconciler(t, config).Finalize(ctx, wf, save)
		})
		assert.InDelta(t, 10, time.Since(began).Seconds(), 2)
	})
}

// slowReads is a store whose runs take a second to read.
type slowReads struct{ *link }

func (s slowReads) Get(ctx context.Context, key engine.Key) (engine.Entry, error) {
	defer time.Sleep(time.Second)
	return s.link.Get(ctx, key)
}

func TestDecideOnAnotherEnginesBusyRun(t *testing.T) {
	bubble(t, "goes through while the run is busy", func(t *testing.T) {
		store, w := engine.NewMemoryStore(), newWorld()
		owner, _ := started(t, engine.Config{Store: &link{Store: store}, Executor: watched{w}})
		var chain strings.Builder
		for i := range 200 {
			fmt.Fprintf(&chain, "\n    - [{name: s%d, template: pod, arguments: {parameters: [{name: takes, value: 300ms}]}}]", i)
		}
		key := submit(t, owner, flow(t, "w", `
  templates:
  - {name: main, steps: [[{name: ok, template: gate}, {name: busy, template: chain}]]}
  - name: chain
    steps:`+chain.String()))
		pass(time.Second)

		other, began := newEngine(t, engine.Config{Store: slowReads{&link{Store: store}}}), time.Now()
		require.NoError(t, other.Decide(t.Context(), key, engine.Decision{Node: "ok"}))
		assert.Less(t, time.Since(began), 5*time.Second)
		ends(t, owner, key, workflow.Succeeded)
		assert.Len(t, w.tasks(), 200)
	})
}
