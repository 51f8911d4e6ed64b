package podcache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

var id = podstate.Identity{RunID: "run", NodeID: "node"}

func pod(stage taskresult.Stage, phase workflow.Phase) *podstate.State {
	return &podstate.State{Identity: id, Pod: podstate.Object{Name: "pod", UID: "first"}, Report: taskresult.Report{Stage: stage, Phase: phase}}
}

var pending, running, succeeded = pod(taskresult.Pending, ""), pod(taskresult.Running, ""), pod(taskresult.Ended, workflow.Succeeded)

// watched runs a test in virtual time, on a cache that is turned on.
func watched(t *testing.T, test func(t *testing.T, c *Cache, wakes *int)) {
	synctest.Test(t, func(t *testing.T) {
		var c Cache
		var wakes int
		wake := func(engine.Change) { wakes++ }
		defer c.subscribe(&wake)()
		test(t, &c, &wakes)
	})
}

func assertHolds(t *testing.T, c *Cache, want *podstate.State, fresh bool) {
	t.Helper()
	state, isFresh := c.Get(id)
	assert.Equal(t, want, state)
	assert.Equal(t, fresh, isFresh)
}

func TestNothingIsKeptWithoutAWatch(t *testing.T) {
	var c Cache
	assert.Equal(t, running, c.Put(running, time.Now()))
	assertHolds(t, &c, nil, false)

	first, second := func(engine.Change) {}, func(engine.Change) {}
	leaveFirst, leaveSecond := c.subscribe(&first), c.subscribe(&second)
	c.event(succeeded)
	leaveFirst()
	assertHolds(t, &c, succeeded, true)
	leaveSecond()
	assertHolds(t, &c, nil, false)
}

func TestOnlyAnOutcomeIsBelievedForGood(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, _ *int) {
		c.event(running)
		assertHolds(t, c, running, true)
		time.Sleep(podTTL)
		assertHolds(t, c, running, false)
		c.event(succeeded)
		time.Sleep(podTTL)
		assertHolds(t, c, succeeded, true)
	})
}

func TestASlowAnswerDoesNotReplaceNews(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, _ *int) {
		asked := time.Now()
		time.Sleep(time.Second)
		c.event(running)
		assert.Equal(t, running, c.Put(pending, asked))
		assert.Equal(t, succeeded, c.Put(succeeded, asked), "an end is newer than anything else")
	})
}

func TestASlowAnswerDoesNotReviveADeletedPod(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, _ *int) {
		asked := time.Now()
		c.event(running.Vanished())
		c.Put(running, asked)
		assertHolds(t, c, nil, false)

		time.Sleep(2 * tombstoneTTL)
		c.drop(entry.expired)
		assert.Empty(t, c.entries)
	})
}

func TestTheFirstOutcomeStandsAndOnlyChangesWake(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, wakes *int) {
		for _, state := range []*podstate.State{running, running, succeeded, running, running.Vanished()} {
			c.event(state)
		}
		assertHolds(t, c, succeeded.Vanished(), true)
		assert.Equal(t, 2, *wakes)
	})
}

func TestAnEndWakesOnceAlthoughARequestSawItFirst(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, wakes *int) {
		c.Put(succeeded, time.Now())
		c.event(succeeded)
		c.Put(succeeded, time.Now())
		assert.Equal(t, 1, *wakes)
	})
}

func TestADismissedPodDoesNotHideItsSuccessor(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, _ *int) {
		c.Tombstone(running)
		c.Forget(id)
		c.event(running)
		assertHolds(t, c, nil, false)

		successor := *running
		successor.Pod.UID = "second"
		c.event(&successor)
		assertHolds(t, c, &successor, true)
	})
}

func TestAListDropsTheUnfinishedPodsThatItLacks(t *testing.T) {
	for held, left := range map[*podstate.State]*podstate.State{running: nil, succeeded: succeeded} {
		watched(t, func(t *testing.T, c *Cache, wakes *int) {
			c.Put(held, time.Now())
			*wakes = 0
			assert.NoError(t, (&sink{cache: c}).Replace(nil, ""))
			assertHolds(t, c, left, left != nil)
			assert.Equal(t, left == nil, *wakes == 1)
		})
	}
}

var run = &engine.Run{Key: id.Run, ID: id.RunID, Generation: id.Generation}

func atRest(c *Cache) bool {
	_, ok := c.Held(run)
	return ok
}

func TestARunIsAtRestOnlyOnceTheWatchHasSeenItsPodsEnd(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, _ *int) {
		assert.False(t, atRest(c), "nothing has been listed")
		c.Put(pending, time.Now())
		c.resetLeftovers(nil)
		assert.False(t, atRest(c), "the pod was created during the list")

		lingering := *succeeded
		lingering.Lingering = true
		c.event(&lingering)
		c.Forget(id)
		assert.False(t, atRest(c), "a sidecar still runs")
		c.event(succeeded)
		c.Put(running, time.Now().Add(time.Second))
		assert.True(t, atRest(c))

		c.forgetLeftovers()
		assert.False(t, atRest(c), "the watch has ended")
	})
}

func TestAPodIsHeldUntilItsFinalizerGoes(t *testing.T) {
	watched(t, func(t *testing.T, c *Cache, wakes *int) {
		c.resetLeftovers(nil)
		own := *succeeded
		own.HasFinalizer = true
		retried := own
		retried.Generation++
		retried.Pod.UID = "later"
		c.event(&own)
		c.event(&retried)
		c.Forget(id)
		held, ok := c.Held(run)
		assert.True(t, ok)
		assert.Equal(t, []podstate.Pod{own.Where()}, held, "the outcome of a later generation may not be stored yet")

		released := *succeeded
		released.Labels = map[string]string{podinfo.LabelCompleted: "true"}
		before := *wakes
		c.event(&released)
		held, _ = c.Held(run)
		assert.Empty(t, held)
		assert.Equal(t, before, *wakes)
		assert.NotContains(t, c.entries, id, "nobody will ask for it again")
	})
}
