package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/workflow"
)

// subscribers are the calls that wait for news of runs.
type subscribers struct {
	mu    sync.RWMutex
	byKey map[Key][]*subscription
}

type subscription struct {
	key Key
	// eager asks for every save, and not only those that concern the run's ending.
	eager   bool
	changed chan struct{}
	// last is the whole run as it ended. It outlasts a run that expires at once.
	last atomic.Pointer[workflow.Workflow]
	// refusal is set if this engine has left the run to others. It ends a wait that is exclusive.
	refusal   atomic.Pointer[error]
	exclusive bool
	// readTook is how long the last read of the whole run took.
	readTook time.Duration
	cancel   func()
}

func (s *subscribers) add(key Key, eager bool) *subscription {
	sub := &subscription{key: key, eager: eager, changed: make(chan struct{}, 1)}
	sub.cancel = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.byKey[key] = slices.DeleteFunc(s.byKey[key], func(other *subscription) bool { return other == sub }); len(s.byKey[key]) == 0 {
			delete(s.byKey, key)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey = map[Key][]*subscription{}
	}
	s.byKey[key] = append(s.byKey[key], sub)
	return sub
}

// notify does not block. Without ending, it reaches only the eager.
func (s *subscribers) notify(key Key, ending bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sub := range s.byKey[key] {
		if ending || sub.eager {
			signal(sub.changed)
		}
	}
}

func (s *subscribers) refuse(key Key, why error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, sub := range s.byKey[key] {
		sub.refusal.Store(&why)
		signal(sub.changed)
	}
}

// bequeath leaves a run that has ended with those who wait for it, if there are any.
func (s *subscribers) bequeath(header *workflow.Workflow, whole func(*workflow.Workflow) *workflow.Workflow) {
	s.mu.RLock()
	heirs := slices.Clone(s.byKey[KeyOf(header)])
	s.mu.RUnlock()
	heirs = slices.DeleteFunc(heirs, func(sub *subscription) bool {
		last := sub.last.Load()
		return last != nil && endingOf(last) == endingOf(header)
	})
	if len(heirs) == 0 {
		return
	}
	wf := whole(header)
	for _, sub := range heirs {
		sub.last.Store(wf)
	}
}
