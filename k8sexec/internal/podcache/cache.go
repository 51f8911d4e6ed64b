// Package podcache keeps the states of the executor's pods while a watch keeps them current.
package podcache

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

const (
	// podTTL is how long an unfinished pod's state is used without an event. Reading the pod again
	// after that repairs a lost event.
	podTTL = 30 * time.Second
	// jobTTL is the same for a Job without a pod. It is short because Jobs are not watched.
	jobTTL = 2 * time.Second
	// retention is how long a state is kept without an event. It bounds the memory for runs that
	// other processes drive.
	retention = 10 * time.Minute
	// tombstoneTTL is how long a tombstone is kept. It outlasts the responses that are on their way.
	tombstoneTTL = time.Minute
)

// Cache holds pods' states by attempt. Its zero value is ready, and holds nothing until a watch
// starts. A pod that it lacks may still exist.
type Cache struct {
	mu      sync.Mutex
	entries map[podstate.Identity]entry
	// leftovers is nil unless a watch has listed the pods, and still runs.
	leftovers leftovers
	// wakers has an element for each call of Watch.
	wakers map[*func(engine.Change)]struct{}
}

type entry struct {
	state *podstate.State
	seen  time.Time
	// tombstone marks a pod that is being deleted, so that late events and responses cannot bring it back.
	tombstone bool
}

func (e entry) expired() bool {
	age := time.Since(e.seen)
	return age > retention || e.tombstone && age > tombstoneTTL
}

func (e entry) isTombstoneOf(state *podstate.State) bool {
	return e.tombstone && cmp.Or(e.state.Job, e.state.Pod) == cmp.Or(state.Job, state.Pod)
}

// Get returns an attempt's state, or nil, and whether it is recent enough to use without asking the server.
func (c *Cache) Get(id podstate.Identity) (state *podstate.State, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[id]
	switch {
	case !ok, e.tombstone:
		return nil, false
	case e.state.Ended():
		return e.state, true
	case !e.state.HasPod():
		return e.state, time.Since(e.seen) < jobTTL
	}
	return e.state, time.Since(e.seen) < podTTL
}

// Put stores the response to a request that was sent at the time asked, unless an event has come
// since. It returns the newer of the two states.
func (c *Cache) Put(state *podstate.State, asked time.Time) *podstate.State {
	c.mu.Lock()
	e := c.entries[state.Identity]
	held := e.state != nil && !e.tombstone
	newlyEnded := state.Ended() && !e.tombstone && (e.state == nil || !e.state.Ended())
	if held && !e.seen.Before(asked) && !newlyEnded {
		c.mu.Unlock()
		return e.state
	}
	state = c.store(state)
	c.mu.Unlock()
	if newlyEnded { // The event, when it comes, will change nothing and so wake nobody.
		c.Wake(state)
	}
	return state
}

// store keeps an ended pod's first outcome: its later deletion does not change that.
func (c *Cache) store(state *podstate.State) *podstate.State {
	e := c.entries[state.Identity]
	if c.entries == nil || e.isTombstoneOf(state) {
		return state
	}
	if !e.tombstone && state.ReplacedBy(e.state) {
		return e.state
	}
	if old := e.state; old != nil && old.Ended() && old.Pod == state.Pod {
		kept := *old
		kept.Deleting = old.Deleting || state.Deleting
		kept.Lingering = state.Lingering
		kept.HasFinalizer = state.HasFinalizer
		state = &kept
	}
	c.entries[state.Identity] = entry{state: state, seen: time.Now()}
	c.noteLeftover(state)
	return state
}

// Forget drops an attempt's state.
func (c *Cache) Forget(id podstate.Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.entries[id].tombstone {
		delete(c.entries, id)
	}
}

// Tombstone drops a state, and ignores all later events and responses about its pod.
func (c *Cache) Tombstone(state *podstate.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries != nil {
		c.entries[state.Identity] = entry{state: state, seen: time.Now(), tombstone: true}
	}
}

// event stores a state from the watch, and wakes the watchers if its report has changed.
func (c *Cache) event(state *podstate.State) {
	c.mu.Lock()
	old, known := c.entries[state.Identity]
	c.noteLeftover(state)
	if (!known || old.isTombstoneOf(state)) && state.Deleting { // Most likely its attempt was released, and nobody will ask.
		c.entries[state.Identity] = entry{state: state, seen: time.Now(), tombstone: true}
		c.mu.Unlock()
		c.Wake(state)
		return
	}
	if !known && state.Released() {
		c.mu.Unlock()
		return
	}
	state = c.store(state)
	c.mu.Unlock()
	if !known || old.state.Pod != state.Pod || !reflect.DeepEqual(&old.state.Report, &state.Report) {
		c.Wake(state)
	}
}

// Wake tells the callers of Watch to observe the attempt.
func (c *Cache) Wake(state *podstate.State) {
	c.mu.Lock()
	wakers := slices.Collect(maps.Keys(c.wakers))
	c.mu.Unlock()
	for _, wake := range wakers {
		(*wake)(engine.Change{Run: state.Run, NodeID: state.NodeID})
	}
}

// drop drops the entries that match, and returns their states.
func (c *Cache) drop(match func(entry) bool) []*podstate.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	var dropped []*podstate.State
	for id, e := range c.entries {
		if match(e) {
			delete(c.entries, id)
			dropped = append(dropped, e.state)
		}
	}
	return dropped
}
