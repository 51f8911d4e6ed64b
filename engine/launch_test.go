package engine_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

func slowly(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestFullQuota(t *testing.T) {
	bubble(t, "a queue that moves is served promptly and in turns, and never times out", func(t *testing.T) {
		w, began := newWorld(), time.Now()
		w.quota = 10
		eng, _ := started(t, engine.Config{Executor: watched{w}, Timeouts: engine.Timeouts{Launch: 5 * time.Minute}})
		for i := range 3 {
			submit(t, eng, flow(t, fmt.Sprint("w", i), fanOut(100)))
		}
		pass(10 * time.Minute)
		for i := range 3 {
			assert.NotRegexp(t, `^\d/`, current(t, eng, named(fmt.Sprint("w", i))).Status.Progress, "every run has had its share")
		}
		for i := range 3 {
			ends(t, eng, named(fmt.Sprint("w", i)), workflow.Succeeded)
		}
		assert.Len(t, w.tasks(), 300)
		assert.Less(t, time.Since(began), 30*time.Minute+30*time.Second)
		assert.Less(t, w.count("start"), 1500)
	})
	bubble(t, "one that stands causes no storm, says why, and ends at the bound", func(t *testing.T) {
		w, began := newWorld(), time.Now()
		w.on("start", always(errQuota))
		eng, _ := started(t, engine.Config{Executor: watched{w}})
		for i := range 20 {
			submit(t, eng, flow(t, fmt.Sprint("w", i), fanOut(20)))
		}
		pass(10 * time.Minute)
		assert.Less(t, w.count("start"), 250)
		for _, wait := range waitsOf(t, eng, named("w19")) {
			assert.Equal(t, workflow.WaitLaunch, wait.Reason)
			assert.Contains(t, wait.Message, "exceeded quota")
			assert.WithinDuration(t, began.Add(30*time.Minute), wait.Until.Time, 0)
		}
		done := ends(t, eng, named("w19"), workflow.Failed)
		assert.Equal(t, workflow.Error, shown(t, done, "a(0:0)").Phase)
		assert.Contains(t, shown(t, done, "a(0:0)").Message, "exceeded quota")
		assert.Equal(t, 30*time.Minute, time.Since(began))
	})
	bubble(t, "a restart does not reset the bound", func(t *testing.T) {
		w, began := newWorld(), time.Now()
		w.on("start", always(errQuota))
		config := engine.Config{Executor: watched{w}, Store: engine.NewMemoryStore()}
		eng, stop := started(t, config)
		key := submit(t, eng, flow(t, "w", onePod))
		pass(20 * time.Minute)
		stop()
		eng, _ = started(t, config)
		ends(t, eng, key, workflow.Failed)
		assert.Equal(t, 30*time.Minute, time.Since(began))
	})
}

func TestLaunchErrors(t *testing.T) {
	for name, c := range map[string]struct {
		start func(context.Context) error
		want  string
		after time.Duration
	}{
		"permanent": {always(errors.New("forbidden: create pods")), "forbidden: create pods", 0},
		"panic":     {func(context.Context) error { panic("boom") }, "boom", 0},
		"limited":   {always(&engine.WaitError{Err: errors.New("no account"), Limit: time.Minute}), "no account", time.Minute},
		"hanging":   {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "deadline exceeded", 31 * time.Minute},
	} {
		bubble(t, name, func(t *testing.T) {
			w, began := newWorld(), time.Now()
			w.on("start", c.start)
			done, err := newEngine(t, engine.Config{Executor: watched{w}}).Run(t.Context(), flow(t, "w", onePod))
			require.NoError(t, err)
			assert.Equal(t, workflow.Error, shown(t, done, "a").Phase)
			assert.Contains(t, shown(t, done, "a").Message, c.want)
			assert.WithinRange(t, done.Status.FinishedAt.Time, began.Add(c.after), began.Add(c.after*21/20))
		})
	}
}

func TestRefusalCostsNoAttempt(t *testing.T) {
	bubble(t, "with a retry strategy", func(t *testing.T) {
		w := newWorld()
		var refusals atomic.Int32
		w.on("start", func(context.Context) error {
			if refusals.Add(1) <= 5 {
				return &engine.WaitError{Err: errors.New("too many requests"), After: 20 * time.Second}
			}
			return nil
		})
		began := time.Now()
		done, err := newEngine(t, engine.Config{Executor: watched{w}}).Run(t.Context(), flow(t, "w", "\n  retryStrategy: {limit: 1}"+onePod))
		require.NoError(t, err)
		assert.Equal(t, workflow.Succeeded, shown(t, done, "a(0)").Phase)
		assert.Equal(t, 160*time.Second, time.Since(began))
	})
}

func TestLongBatchOfLaunches(t *testing.T) {
	bubble(t, "holds up neither another run nor Terminate", func(t *testing.T) {
		w := newWorld()
		var inFlight atomic.Int32
		w.on("start", func(context.Context) error {
			assert.LessOrEqual(t, inFlight.Add(1), int32(4))
			time.Sleep(time.Second)
			inFlight.Add(-1)
			return nil
		})
		eng, _ := started(t, engine.Config{Executor: watched{w}, Limits: engine.Limits{Launches: 4}})
		big := submit(t, eng, flow(t, "big", fanOut(1000)))
		began := time.Now()
		ends(t, eng, submit(t, eng, flow(t, "small", onePod)), workflow.Succeeded)
		assert.Less(t, time.Since(began), 65*time.Second)
		assert.Equal(t, workflow.Succeeded, shown(t, current(t, eng, big), "a(0:0)").Phase)

		began = time.Now()
		require.NoError(t, eng.Terminate(t.Context(), big))
		ends(t, eng, big, workflow.Failed)
		assert.LessOrEqual(t, time.Since(began), 2*time.Second)
		pass(5 * time.Second)
		assert.Zero(t, w.running(), "no launch lands after its stop")
	})
}

func TestObserving(t *testing.T) {
	bubble(t, "is limited to what changed, and to a resync", func(t *testing.T) {
		w := newWorld()
		eng, _ := started(t, engine.Config{Executor: watched{w}})
		pass(time.Hour)
		ends(t, eng, submit(t, eng, flow(t, "w", "\n  parallelism: 20"+fanOut(200))), workflow.Succeeded)
		assert.LessOrEqual(t, w.observed, 3*200)
	})
	bubble(t, "repairs lost events", func(t *testing.T) {
		w := newWorld()
		eng, _ := started(t, engine.Config{Executor: watched{w}})
		pass(time.Hour)
		w.mu.Lock()
		clear(w.wakers)
		w.mu.Unlock()
		began := time.Now()
		ends(t, eng, submit(t, eng, flow(t, "w", onePod)), workflow.Succeeded)
		assert.LessOrEqual(t, time.Since(began), 2*time.Minute)
	})
	bubble(t, "outlasts an outage", func(t *testing.T) {
		w := newWorld()
		w.on("observe", always(&engine.WaitError{Err: errDown}))
		eng, _ := started(t, engine.Config{Executor: watched{w}})
		key := submit(t, eng, flow(t, "w", onePod))
		pass(4 * time.Minute)
		w.on("observe", nil)
		ends(t, eng, key, workflow.Succeeded)
	})
	for name, err := range map[string]error{"for good": errDown, "for too long": &engine.WaitError{Err: errDown}} {
		bubble(t, "that fails "+name+" ends the attempt, with the cause", func(t *testing.T) {
			w := newWorld()
			w.on("observe", always(err))
			done, err := newEngine(t, engine.Config{Executor: w}).Run(t.Context(), flow(t, "w", onePod))
			require.NoError(t, err)
			assert.Equal(t, workflow.Error, shown(t, done, "a").Phase)
			assert.Contains(t, shown(t, done, "a").Message, errDown.Error())
		})
	}
}

func TestTerminateEndsARunThatCannotBeStopped(t *testing.T) {
	for _, call := range []string{"start", "stop"} {
		bubble(t, "with a hanging "+call, func(t *testing.T) {
			w := newWorld()
			w.on(call, slowly(10*time.Minute))
			eng, _ := started(t, engine.Config{Executor: watched{w}, Timeouts: engine.Timeouts{Stop: 5 * time.Second}})
			key, began := submit(t, eng, flow(t, "w", onePod)), time.Now()
			require.NoError(t, eng.Terminate(t.Context(), key))
			assert.Contains(t, shown(t, ends(t, eng, key, workflow.Failed), "a").Message, "stop unconfirmed")
			assert.Equal(t, 35*time.Second, time.Since(began))
			pass(11 * time.Minute)
			assert.Zero(t, w.existing(), "what is left of the attempt is purged")
		})
	}
}
