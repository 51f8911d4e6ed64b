package podcache

import (
	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

// leftovers has, for each run, the pods that its release would have to deal with. Unlike the cache's
// entries they never expire, so they can tell what a run has left without a list of its pods.
type leftovers map[runKey]map[podstate.Object]leftover

type runKey struct {
	engine.Key
	id string
}

// leftover is a pod that may still run, or else has the finalizer.
type leftover struct {
	generation int
	// atRest says that the pod has ended, and is not being deleted.
	atRest bool
}

func (l leftovers) note(state *podstate.State) {
	run := runKey{state.Run, state.RunID}
	if !state.HasFinalizer && (!state.Active() || state.Deleting) {
		delete(l[run], state.Pod)
		if len(l[run]) == 0 {
			delete(l, run)
		}
		return
	}
	if l[run] == nil {
		l[run] = map[podstate.Object]leftover{}
	}
	l[run][state.Pod] = leftover{generation: state.Generation, atRest: !state.Active() && !state.Deleting}
}

// noteLeftover needs the caller to hold the lock.
func (c *Cache) noteLeftover(state *podstate.State) {
	if c.leftovers != nil && state.HasPod() {
		c.leftovers.note(state)
	}
}

// resetLeftovers begins again with a full list of the pods. A pod that was created while the list was
// under way is among the entries.
func (c *Cache) resetLeftovers(listed []*podstate.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leftovers = leftovers{}
	for _, state := range listed {
		c.noteLeftover(state)
	}
	for _, e := range c.entries {
		if !e.tombstone && !e.state.Ended() {
			c.noteLeftover(e.state)
		}
	}
}

func (c *Cache) forgetLeftovers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leftovers = nil
}

// Held returns the run's pods that still have the finalizer, but for those of later generations. ok is
// false unless a watch is running, and every pod of the run is at rest.
func (c *Cache) Held(run *engine.Run) (held []podstate.Pod, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for object, pod := range c.leftovers[runKey{run.Key, run.ID}] {
		if !pod.atRest {
			return nil, false
		}
		if pod.generation <= run.Generation {
			held = append(held, podstate.Pod{Namespace: run.Namespace, Object: object})
		}
	}
	return held, c.leftovers != nil
}
