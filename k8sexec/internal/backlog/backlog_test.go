package backlog

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

// rig is a running backlog, whose removals fail with the errors in refusals until those are used up.
type rig struct {
	*Backlog
	stop func()

	mu       sync.Mutex
	tried    []string
	refusals []error
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{}
		r.Backlog = New(r.remove)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { r.Run(ctx) })
		r.stop = func() {
			cancel()
			running.Wait()
		}
		defer r.stop()
		synctest.Wait()
		test(t, r)
	})
}

func (r *rig) remove(ctx context.Context, pod podstate.Pod) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.tried = append(r.tried, pod.Name)
	if len(r.refusals) > 0 {
		err, r.refusals = r.refusals[0], r.refusals[1:]
	}
	return err
}

func (r *rig) triedAfter(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tried
}

func (r *rig) createPodsFor(d time.Duration) {
	for range d / (quiet / 2) {
		r.Yield()
		time.Sleep(quiet / 2)
	}
}

func pod(name string) podstate.Pod { return podstate.Pod{Object: podstate.Object{Name: name}} }

func TestAPodWaitsForAQuietMoment(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		require.True(t, r.Add(pod("a")))
		require.True(t, r.Add(pod("a")))
		r.createPodsFor(patience / 2)
		assert.Empty(t, r.triedAfter(0))
		assert.Equal(t, []string{"a"}, r.triedAfter(quiet))
		assert.Empty(t, r.held)
	})
}

func TestAPodWaitsOnlySoLong(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Add(pod("a"))
		r.createPodsFor(patience / 2)
		r.Add(pod("b"))
		r.createPodsFor(patience / 2)
		assert.Equal(t, []string{"a"}, r.triedAfter(0))
	})
}

func TestAChangeEndsTheWait(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"changed", "deleted", "swept"} {
			r.Add(pod(name))
		}
		r.Notice(&podstate.State{Pod: pod("changed").Object, HasFinalizer: true})
		r.Notice(&podstate.State{Pod: pod("deleted").Object, HasFinalizer: true, Deleting: true})
		r.Notice(&podstate.State{Pod: pod("swept").Object})
		r.Notice(&podstate.State{Pod: pod("not stored").Object, HasFinalizer: true, Deleting: true})
		assert.Equal(t, []string{"deleted"}, r.triedAfter(0))
		assert.Equal(t, []string{"deleted", "changed"}, r.triedAfter(time.Hour))
	})
}

func TestOnlyAnErrorThatPassesIsTriedAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		busy := &engine.WaitError{Err: errors.New("too many requests")}
		r.refusals = []error{busy, busy, errors.New("forbidden")}
		r.Add(pod("a"))
		assert.Len(t, r.triedAfter(time.Hour), 3)
		assert.Empty(t, r.held)
	})
}

func TestAShutdownWorksTheBacklogOff(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Add(pod("a"))
		r.Add(pod("b"))
		r.stop()
		assert.ElementsMatch(t, []string{"a", "b"}, r.triedAfter(0))
		assert.False(t, r.Add(pod("c")), "nobody would remove it")
	})
}
