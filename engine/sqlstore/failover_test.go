package sqlstore_test

import (
	"database/sql"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/sqlstore"
	"github.com/settle/settle/workflow"
)

var tables = []string{"settle_runs", "settle_definitions", "settle_labels", "settle_nodes", "settle_records"}

// fallBehind copies the tables, as a replica has them that gets no further commit. The function that it returns
// fails over to that copy, under the engines that still run. Call both while the engines are at rest.
func fallBehind(t *testing.T, d database, db *sql.DB) (failOver func()) {
	synctest.Wait()
	for _, table := range tables {
		execute(t, db, fmt.Sprintf("CREATE TABLE replica_%s AS SELECT * FROM %[1]s", table))
	}
	keepIDs := ""
	if d.Dialect == sqlstore.Postgres {
		keepIDs = "OVERRIDING SYSTEM VALUE"
	}
	return func() {
		synctest.Wait()
		for _, table := range tables {
			execute(t, db, "DELETE FROM "+table)
			execute(t, db, fmt.Sprintf("INSERT INTO %s %s SELECT * FROM replica_%[1]s", table, keepIDs))
		}
	}
}

const twoPods = `{name: main, steps: [[{name: a, template: pod}], [{name: b, template: pod}]]},
	{name: pod, container: {image: i, command: ['takes 60s, fails 0']}}`

func TestAFailoverThatLosesSaves(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		executor := newSweptPods()
		eng, _ := serve(t, engine.Config{Store: store, Executor: executor})
		submit(t, eng, "w", "", twoPods)
		time.Sleep(30 * time.Second)
		failOver := fallBehind(t, d, db)
		time.Sleep(time.Minute)
		failOver()

		assert.Equal(t, workflow.Succeeded, await(t, eng, "w").Status.Phase)
		created, _ := executor.counts()
		assert.Equal(t, map[string]int{"w[0].a": 1, "w[1].b": 1}, created, "both pods are adopted")
	})
}

func TestAFailoverThatLosesTheOutcomeOfADeletedPod(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		executor := newPods() // It deletes a pod as soon as that is released.
		eng, _ := serve(t, engine.Config{Store: store, Executor: executor})
		submit(t, eng, "w", "", twoPods)
		time.Sleep(30 * time.Second)
		failOver := fallBehind(t, d, db)
		require.Equal(t, workflow.Succeeded, await(t, eng, "w").Status.Phase)
		time.Sleep(time.Minute)
		failOver()

		time.Sleep(10 * time.Minute) // The engine has to find the run again by itself.
		done, err := eng.Get(t.Context(), key("w"))
		require.NoError(t, err)
		assert.Equal(t, workflow.Error, nodeNamed(t, done, "w[0].a").Phase)
		assert.True(t, done.Status.Phase.Unsuccessful(), "the verdict differs from the one that was reported")
	})
}

func TestAFailoverThatLosesASubmit(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		executor := newSweptPods()
		eng, _ := serve(t, engine.Config{Store: store, Executor: executor})
		time.Sleep(time.Second)
		failOver := fallBehind(t, d, db)
		submit(t, eng, "w", "", twoPods)
		time.Sleep(30 * time.Second)
		require.Equal(t, 1, executor.unpurged())
		failOver()

		time.Sleep(30 * time.Minute)
		_, err := eng.Get(t.Context(), key("w"))
		require.ErrorIs(t, err, engine.ErrNotFound)
		assert.Zero(t, executor.unpurged())
	})
}

func TestAFailoverThatLosesAnApproval(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		eng, _ := serve(t, engine.Config{Store: store})
		submit(t, eng, "w", "", "{name: main, suspend: {}}")
		failOver := fallBehind(t, d, db)
		require.NoError(t, eng.Decide(t.Context(), key("w"), engine.Decision{Node: "w"}))
		require.Equal(t, workflow.Succeeded, await(t, eng, "w").Status.Phase)
		failOver()

		time.Sleep(time.Minute)
		require.Equal(t, workflow.Running, phaseOf(t, eng, "w"))
		require.NoError(t, eng.Decide(t.Context(), key("w"), engine.Decision{Node: "w"}))
		assert.Equal(t, workflow.Succeeded, await(t, eng, "w").Status.Phase)
	})
}

func TestAFailoverThatLosesTheGrantOfALock(t *testing.T) {
	eachDatabaseInVirtualTime(t, func(t *testing.T, d database) {
		store, db := d.open(t)
		executor := newSweptPods()
		eng, _ := serve(t, engine.Config{Store: store, Executor: executor})
		time.Sleep(time.Second)
		failOver := fallBehind(t, d, db)
		submit(t, eng, "first", holdsMutex, twoPods)
		time.Sleep(10 * time.Second)
		failOver()

		submit(t, eng, "second", holdsMutex, twoPods)
		time.Sleep(20 * time.Second)
		created, _ := executor.counts()
		assert.Equal(t, map[string]int{"first[0].a": 1, "second[0].a": 1}, created, "both pods run at once")
		assert.Equal(t, workflow.Succeeded, await(t, eng, "second").Status.Phase)
		submit(t, eng, "third", holdsMutex, twoPods)
		assert.Equal(t, workflow.Succeeded, await(t, eng, "third").Status.Phase, "the lost holder does not keep the lock")
	})
}
