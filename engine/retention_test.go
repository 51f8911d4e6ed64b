package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func TestRetention(t *testing.T) {
	gone := func(t *testing.T, eng *engine.Engine, key engine.Key) {
		t.Helper()
		_, err := eng.Get(t.Context(), key)
		assert.ErrorIs(t, err, engine.ErrNotFound)
	}
	bubble(t, "Delete takes a run in any state, with no Start", func(t *testing.T) {
		w := newWorld()
		config := engine.Config{Executor: watched{w}, Store: &link{Store: engine.NewMemoryStore()}}
		server, stop := started(t, config)
		ends(t, server, submit(t, server, flow(t, "finished", onePod)), workflow.Succeeded)
		submit(t, server, flow(t, "live", twoPods))
		stop()
		eng := newEngine(t, config)
		submit(t, eng, flow(t, "new", onePod))
		for _, name := range []string{"finished", "live", "new"} {
			require.NoError(t, eng.Delete(t.Context(), named(name)))
			gone(t, eng, named(name))
		}
		assert.Zero(t, w.existing())
		assert.Len(t, w.tasks(), 2)
	})
	bubble(t, "the row goes last, also across a restart", func(t *testing.T) {
		w := newWorld()
		config := engine.Config{Executor: watched{w}, Store: &link{Store: engine.NewMemoryStore()}}
		eng := newEngine(t, config)
		_, err := eng.Run(t.Context(), flow(t, "w", onePod))
		require.NoError(t, err)
		w.on("release", always(errDown))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, eng.Delete(ctx, named("w")), context.DeadlineExceeded)
		assert.NotNil(t, current(t, eng, named("w")).DeletionTimestamp)

		w.on("release", nil)
		started(t, config)
		pass(time.Second)
		gone(t, eng, named("w"))
		assert.Zero(t, w.existing())
	})
	bubble(t, "what clean-up gives up on is swept", func(t *testing.T) {
		w := newWorld()
		eng, _ := started(t, engine.Config{Executor: watched{w}})
		ends(t, eng, submit(t, eng, flow(t, "kept", onePod)), workflow.Succeeded)
		w.on("release", always(errDown))
		require.NoError(t, eng.Delete(t.Context(), submit(t, eng, flow(t, "w", onePod))))
		assert.Equal(t, 2, w.existing())
		w.on("release", nil)
		pass(10 * time.Minute)
		assert.Equal(t, 1, w.existing())
	})
	for name, store := range map[string]func() engine.Store{"its own": func() engine.Store { return nil }, "a shared": engine.NewMemoryStore} {
		bubble(t, "ttlStrategy on "+name+" store", func(t *testing.T) {
			w := newWorld()
			eng, _ := started(t, engine.Config{Executor: watched{w}, Store: store()})
			key := submit(t, eng, flow(t, "w", "\n  ttlStrategy: {secondsAfterCompletion: 1, secondsAfterSuccess: 100}"+onePod))
			ends(t, eng, key, workflow.Succeeded)
			pass(99 * time.Second)
			assert.Equal(t, 1, w.existing())
			pass(2 * time.Second)
			gone(t, eng, key)
			assert.Zero(t, w.existing())
		})
	}
}

func TestPodGCDelayOutlastsTheRun(t *testing.T) {
	const spec = "\n  podGC: {strategy: OnWorkflowCompletion, deleteDelayDuration: 1h}" + onePod
	goesAfterAnHour := func(t *testing.T, w *world) {
		t.Helper()
		pass(time.Hour - 2*time.Second)
		assert.Equal(t, 1, w.existing())
		pass(4 * time.Second)
		assert.Zero(t, w.existing())
	}
	bubble(t, "on an engine that serves, where it holds up no callback", func(t *testing.T) {
		w, called := newWorld(), make(chan struct{}, 2)
		announce := func(context.Context, *workflow.Workflow) error { called <- struct{}{}; return nil }
		eng, _ := started(t, engine.Config{Executor: watched{w}, OnComplete: announce})
		key := submit(t, eng, flow(t, "w", spec))
		ends(t, eng, key, workflow.Succeeded)
		assert.Len(t, called, 1)
		goesAfterAnHour(t, w)
		assert.Len(t, called, 1)
		assert.False(t, current(t, eng, key).Status.Settle.PodGCDue)
	})
	bubble(t, "in a durable store, where any later engine sees to it", func(t *testing.T) {
		w := newWorld()
		config := engine.Config{Executor: watched{w}, Store: &link{Store: engine.NewMemoryStore()}}
		_, err := newEngine(t, config).Run(t.Context(), flow(t, "w", spec))
		require.NoError(t, err)
		started(t, config)
		started(t, config)
		goesAfterAnHour(t, w)
		pass(time.Hour)
		entry, err := config.Store.Get(t.Context(), named("w"))
		require.NoError(t, err)
		assert.Empty(t, entry.Owner)
		assert.Zero(t, entry.Due)
	})
	bubble(t, "but not where no engine would come back", func(t *testing.T) {
		w, began := newWorld(), time.Now()
		_, err := newEngine(t, engine.Config{Executor: watched{w}}).Run(t.Context(), flow(t, "w", spec))
		require.NoError(t, err)
		assert.Equal(t, time.Minute, time.Since(began))
		assert.Zero(t, w.existing())
	})
	for name, c := range map[string]struct {
		ttl  string
		want time.Duration
	}{"is done only then": {"", time.Hour}, "or when the run expires": {"\n  ttlStrategy: {secondsAfterCompletion: 5}", 5 * time.Second}} {
		bubble(t, "a Reconciler "+name, func(t *testing.T) {
			w := newWorld()
			done := newResource(t, flow(t, "w", c.ttl+spec)).finish(amnesiac(t, engine.Config{Executor: w}))
			assert.Equal(t, c.want, time.Since(done.Status.FinishedAt.Time))
			assert.Zero(t, w.existing())
		})
	}
}
