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
	// trust is how long an unfinished pod's state is believed without news. Reading it again after
	// that repairs a lost event.
	trust = 30 * time.Second
	// jobTrust is the same for a Job without a pod, of which no event tells.
	jobTrust = 2 * time.Second
	// retention is how long a state is kept without news. It bounds what is kept for runs that
	// other processes drive.
	retention = 10 * time.Minute
	// dismissal is the same for a pod that is dismissed. It outlasts the answers that are on their way.
	dismissal = time.Minute
)

// Cache holds pods' states by attempt. Its zero value is ready, and holds nothing until a watch
// starts. A state that it lacks proves nothing.
type Cache struct {
	mu      sync.Mutex
	entries map[podstate.Identity]entry
	// wakers has an element for each call of Watch.
	wakers map[*func(engine.Change)]struct{}
}

type entry struct {
	state *podstate.State
	seen  time.Time
	// dismissed marks a pod that is going, so that events and answers still on their way cannot revive it.
	dismissed bool
}

func (e entry) expired() bool {
	age := time.Since(e.seen)
	return age > retention || e.dismissed && age > dismissal
}

func (e entry) dismisses(state *podstate.State) bool {
	return e.dismissed && cmp.Or(e.state.Job, e.state.Pod) == cmp.Or(state.Job, state.Pod)
}

// Get returns an attempt's state, or nil, and whether it can be believed without asking the server.
func (c *Cache) Get(id podstate.Identity) (state *podstate.State, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[id]
	switch {
	case !ok, e.dismissed:
		return nil, false
	case e.state.Ended():
		return e.state, true
	case e.state.Pod.Name == "":
		return e.state, time.Since(e.seen) < jobTrust
	}
	return e.state, time.Since(e.seen) < trust
}

// Put stores what a request that was sent at that time returned, unless there has been news since.
// It returns the newer of the two.
func (c *Cache) Put(state *podstate.State, asked time.Time) *podstate.State {
	c.mu.Lock()
	e := c.entries[state.Identity]
	held := e.state != nil && !e.dismissed
	newlyEnded := state.Ended() && !e.dismissed && (e.state == nil || !e.state.Ended())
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
	if c.entries == nil || e.dismisses(state) {
		return state
	}
	if old := e.state; old != nil && old.Ended() && old.Pod == state.Pod {
		kept := *old
		kept.Deleting, kept.Lingering = old.Deleting || state.Deleting, state.Lingering
		state = &kept
	}
	c.entries[state.Identity] = entry{state: state, seen: time.Now()}
	return state
}

// Forget drops an attempt's state.
func (c *Cache) Forget(id podstate.Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.entries[id].dismissed {
		delete(c.entries, id)
	}
}

// Dismiss drops a state, and keeps out all later news of its pod.
func (c *Cache) Dismiss(state *podstate.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries != nil {
		c.entries[state.Identity] = entry{state: state, seen: time.Now(), dismissed: true}
	}
}

// event stores news from the watch, and passes it on.
func (c *Cache) event(state *podstate.State) {
	c.mu.Lock()
	old, known := c.entries[state.Identity]
	if (!known || old.dismisses(state)) && state.Deleting { // It was released, most likely.
		c.entries[state.Identity] = entry{state: state, seen: time.Now(), dismissed: true}
		c.mu.Unlock()
		c.Wake(state)
		return
	}
	state = c.store(state)
	c.mu.Unlock()
	if !known || old.state.Pod != state.Pod || !reflect.DeepEqual(&old.state.Report, &state.Report) {
		c.Wake(state)
	}
}

// Wake tells those who watch to observe the attempt.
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
