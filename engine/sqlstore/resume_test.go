package sqlstore_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/sqlstore"
	"github.com/settle/settle/workflow"
)

const crashedWorkflow = `
metadata: {name: a}
spec:
  entrypoint: main
  onExit: quick
  ttlStrategy: {secondsAfterCompletion: 1}
  podGC: {strategy: OnPodCompletion}
  templates:
    - name: main
      dag:
        tasks:
          - {name: loop, template: locked, withItems: [x, z]}
          - {name: flaky, template: flaky}
    - name: locked
      synchronization: {mutexes: [{name: m}]}
      container: {image: i, command: ["takes 1s, fails 0"]}
    - name: flaky
      retryStrategy: {limit: 1, backoff: {duration: 2s}}
      container: {image: i, command: ["takes 0s, fails 1"]}
    - name: quick
      container: {image: i, command: ["takes 0s, fails 0"]}
`

// The first engine loses its store for good before or after one write, which is how a crash looks
// to the next. Each write has its turn, from the claim of the run to its deletion.
func TestResumeAfterACrashAtEveryWrite(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, db := newSQLite(t).with(t, "_pragma", "synchronous(off)").open(t)
		for point, crashed := 1, true; crashed && !t.Failed(); point++ {
			executor := newPods()
			var verdict atomic.Value
			config := engine.Config{
				Executor: executor, Limits: engine.Limits{Runs: 1}, Timeouts: engine.Timeouts{Lease: 5 * time.Second},
				OnComplete: func(_ context.Context, wf *workflow.Workflow) error {
					verdict.Store(wf.Status.Phase)
					return nil
				},
			}
			dying := &faulty{Store: store, left: never}
			config.Store = dying
			first, stop := serve(t, config)
			time.Sleep(time.Millisecond)
			dying.set(point)
			_, err := first.Submit(t.Context(), parse(t, crashedWorkflow))
			require.NoError(t, err)
			awaitTrue(t, point, func() bool { return dying.spend(0) != nil || count(t, db, "settle_runs") == 0 })
			crashed = dying.spend(0) != nil
			stop()

			config.Store = store
			_, stop = serve(t, config)
			awaitTrue(t, point, func() bool { return count(t, db, "settle_runs") == 0 })
			stop()
			created, live := executor.counts()
			assert.Equal(t, map[string]int{"a.loop(0:x)": 1, "a.loop(1:z)": 1, "a.flaky(0)": 1, "a.flaky(1)": 1, "a.onExit": 1}, created, "point %d", point)
			assert.Zero(t, live, "point %d", point)
			assert.Equal(t, workflow.Succeeded, verdict.Load(), "point %d", point)
			assert.Zero(t, count(t, db, "settle_records WHERE CAST(name AS TEXT) NOT IN ('store', 'engines')"), "locks or places after point %d", point)
			assert.True(t, crashed || point > 20, "only %d points", point)
		}
	})
}

func awaitTrue(t *testing.T, point int, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(time.Second) {
		require.True(t, time.Now().Before(deadline), "stuck after a crash at point %d", point)
	}
}

const twoCalls = `
metadata: {name: a}
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: first, template: call}
        - - {name: second, template: call}
    - name: call
      plugin: {call: {}}
`

// calls is a function that takes a minute, and notes the idempotency key of each call by task.
type calls struct {
	mu   sync.Mutex
	keys map[string][]string
}

func (c *calls) funcs() map[string]engine.Func {
	c.keys = map[string][]string{}
	return map[string]engine.Func{"call": engine.NewFunc(func(ctx context.Context, _ struct{}) (struct{}, error) {
		attempt := engine.AttemptFrom(ctx)
		c.mu.Lock()
		c.keys[attempt.Task] = append(c.keys[attempt.Task], attempt.IdempotencyKey())
		c.mu.Unlock()
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
		return struct{}{}, ctx.Err()
	})}
}

func (c *calls) of(task string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.keys[task]
}

func TestStoreThatIsDownLosesNothingAndStartsNothing(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, _ := d.open(t)
		var c calls
		flaky := &faulty{Store: store, left: never}
		eng, _ := serve(t, engine.Config{Store: flaky, Funcs: c.funcs()})
		_, err := eng.Submit(t.Context(), parse(t, twoCalls))
		require.NoError(t, err)

		time.Sleep(10 * time.Second)
		flaky.set(0)
		time.Sleep(time.Hour)
		assert.Empty(t, c.of("second"), "the outcome of the first is not saved")
		_, err = eng.Get(t.Context(), key("a"))
		assert.ErrorIs(t, err, errDown)

		flaky.set(never)
		assert.Equal(t, workflow.Succeeded, await(t, eng, "a").Status.Phase)
		assert.Len(t, c.of("first"), 1)
		assert.Len(t, c.of("second"), 1)
	})
}

func TestRunsOfAnEngineThatIsCutOffMoveWithinTheLease(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, _ := d.open(t)
		var c calls
		cutOff, funcs := &faulty{Store: store, left: never}, c.funcs()
		first, _ := serve(t, engine.Config{Store: cutOff, Funcs: funcs})
		_, err := first.Submit(t.Context(), parse(t, twoCalls))
		require.NoError(t, err)
		time.Sleep(time.Second)
		second, _ := serve(t, engine.Config{Store: store, Funcs: funcs})
		time.Sleep(40 * time.Second)
		require.Len(t, c.of("first"), 1, "a run stays with an engine that is alive")

		cutOff.set(0)
		time.Sleep(30 * time.Second)
		keys := c.of("first")
		require.Len(t, keys, 2)
		assert.Equal(t, keys[0], keys[1])

		// The first engine returns with an outcome that it may no longer save.
		cutOff.set(never)
		time.Sleep(20 * time.Second)
		assert.Empty(t, c.of("second"))
		assert.Equal(t, workflow.Succeeded, await(t, second, "a").Status.Phase)
		assert.Len(t, c.of("second"), 1)
	})
}

func TestSubmitInTransaction(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		var c calls
		eng, _ := serve(t, engine.Config{Store: store, Funcs: c.funcs()})
		for _, commit := range []bool{false, true} {
			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			within := engine.WithTransaction(sqlstore.InTransaction(store, tx.QueryRowContext))
			first, err := eng.Submit(t.Context(), parse(t, twoCalls), within)
			require.NoError(t, err)
			again, err := eng.Submit(t.Context(), parse(t, twoCalls), within)
			require.NoError(t, err)
			assert.Equal(t, first.UID, again.UID)
			_, err = eng.Submit(t.Context(), parse(t, twoCalls+"  priority: 1\n"), within)
			assert.ErrorIs(t, err, engine.ErrExists)
			if commit {
				require.NoError(t, tx.Commit())
			} else {
				require.NoError(t, tx.Rollback())
				time.Sleep(5 * time.Second)
				assert.Empty(t, c.of("first"))
			}
		}
		assert.Equal(t, workflow.Succeeded, await(t, eng, "a").Status.Phase)
	})
}

func TestEngineLeavesANewerRunAloneAndEndsAMalformedOne(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		var c calls
		config := engine.Config{Store: store, Funcs: c.funcs(), Namespace: "ns"}
		idle, err := engine.New(config)
		require.NoError(t, err)
		for _, name := range []string{"newer", "malformed"} {
			wf := parse(t, twoCalls)
			wf.Name = name
			_, err := idle.Submit(t.Context(), wf)
			require.NoError(t, err)
		}
		execute(t, db, `UPDATE settle_runs SET format = 99 WHERE name = 'newer'`)
		execute(t, db, `UPDATE settle_runs SET status = '{"message": 5}' WHERE name = 'malformed'`)

		eng, _ := serve(t, config)
		assert.Equal(t, workflow.Error, await(t, eng, "malformed").Status.Phase)
		time.Sleep(5 * time.Second)
		waits, err := eng.Explain(t.Context(), key("newer"))
		require.NoError(t, err)
		require.Len(t, waits, 1)
		assert.Contains(t, waits[0].Message, "format 99")
		assert.Equal(t, 1, count(t, db, "settle_runs WHERE name = 'newer' AND revision = 0"))
		assert.Empty(t, c.of("first"))
	})
}
