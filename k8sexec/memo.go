package k8sexec

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/settle/settle/engine"
)

const memoLife = time.Minute

// memo keeps answers for a while, so that many attempts share one request.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]*answer[V]
	swept   time.Time
}

type answer[V any] struct {
	asked time.Time
	// ready is closed once value and err are set.
	ready chan struct{}
	value V
	err   error
}

// get returns the answer for the key. An error reaches only those who were waiting for it.
func (m *memo[K, V]) get(ctx context.Context, key K, ask func() (V, error)) (V, error) {
	a, first := m.entry(key)
	if first {
		defer close(a.ready)
		a.err = errUnanswered // in case ask panics
		defer func() {
			if a.err != nil {
				m.forget(key)
			}
		}()
		if a.value, a.err = ask(); a.err != nil && ctx.Err() != nil {
			a.err = &engine.WaitError{Err: a.err} // The others must not fail because this caller left.
		}
		return a.value, a.err
	}
	select {
	case <-a.ready:
		return a.value, a.err
	case <-ctx.Done():
		return *new(V), &engine.WaitError{Err: ctx.Err()}
	}
}

var errUnanswered = errors.New("the lookup did not finish")

func (m *memo[K, V]) entry(key K) (a *answer[V], first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.answers[key]; a != nil && time.Since(a.asked) < memoLife {
		return a, false
	}
	if m.answers == nil {
		m.answers = map[K]*answer[V]{}
	}
	if time.Since(m.swept) > memoLife {
		maps.DeleteFunc(m.answers, func(_ K, a *answer[V]) bool { return time.Since(a.asked) >= memoLife })
		m.swept = time.Now()
	}
	a = &answer[V]{asked: time.Now(), ready: make(chan struct{})}
	m.answers[key] = a
	return a, true
}

func (m *memo[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.answers, key)
}
