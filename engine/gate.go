package engine

import (
	"slices"
	"sync"
	"time"
)

// gates make the launches in a namespace back off together once something, such as a quota, refuses
// them as a queue.
//
// A shut gate lets one launch through after each pause, and one more for each attempt that ends or
// launch that succeeds. So a full quota gets a trickle of requests however many attempts wait, and
// a freed slot is used at once. Runs take turns.
type gates struct {
	core        *core
	mu          sync.Mutex
	byNamespace map[string]*gate
}

type gate struct {
	// cause is the latest refusal, or nil once the gate is open again.
	cause *WaitError
	// failures and successes count those in a row.
	failures, successes int
	// credit is how many launches may go now, and nextAt when one may go regardless.
	credit int
	nextAt time.Time
	// quietUntil is the end of the pause that the cause itself asked for.
	quietUntil time.Time
	movedAt    time.Time
	// line is the runs that wait, and calledAt when its first was told that it may go.
	line     []Key
	inLine   map[Key]bool
	calledAt time.Time
}

// gateLimit is the longest pause of a gate, and so how late a slot that others freed can be used.
const gateLimit = 5 * time.Second

// with runs f on the namespace's gate, if it has one, and then wakes the runs that f returns.
func (g *gates) with(namespace string, f func(*gate) []Key) {
	var wake []Key
	g.mu.Lock()
	if at := g.byNamespace[namespace]; at != nil {
		wake = f(at)
	}
	g.mu.Unlock()
	for _, key := range wake {
		g.core.wake(key)
	}
}

// pass lets one launch of the run through, or says why not and when to ask again.
func (g *gates) pass(run Key, now time.Time) (shut *WaitError, retryAt time.Time) {
	g.with(run.Namespace, func(at *gate) []Key {
		if at.cause == nil {
			return nil
		}
		open := (at.credit > 0 || reached(at.nextAt, now)) && !now.Before(at.quietUntil)
		// Turns need a way to call the first in line, and lapse if it does not come.
		first := len(at.line) == 0 || at.line[0] == run || g.core.waker.Load() == nil
		if open && (first || now.Sub(latest(at.calledAt, at.nextAt)) > gateLimit) {
			at.credit = max(at.credit-1, 0)
			at.nextAt = now.Add(g.core.dice.backoff(at.failures+1, gateLimit))
			if !first {
				at.remove(at.line[0])
			}
			at.remove(run)
			return at.call(now)
		}
		if !at.inLine[run] {
			at.line, at.inLine[run] = append(at.line, run), true
		}
		shut, retryAt = at.cause, latest(at.nextAt, at.quietUntil)
		if !first {
			retryAt = now.Add(g.core.Timeouts.Resync)
		}
		return nil
	})
	return shut, retryAt
}

func (g *gates) shut(namespace string) (shut bool) {
	g.with(namespace, func(at *gate) []Key {
		shut = at.cause != nil
		return nil
	})
	return shut
}

// call returns the first in line.
func (at *gate) call(now time.Time) []Key {
	at.calledAt = now
	return slices.Clone(at.line[:min(len(at.line), 1)])
}

func (at *gate) remove(run Key) {
	if !at.inLine[run] {
		return
	}
	delete(at.inLine, run)
	if i := slices.Index(at.line, run); i == 0 {
		at.line = at.line[1:]
	} else {
		at.line = slices.Delete(at.line, i, i+1)
	}
}

// leave takes a run out of the line.
func (g *gates) leave(run Key) {
	g.with(run.Namespace, func(at *gate) []Key {
		first := len(at.line) > 0 && at.line[0] == run
		if at.remove(run); first {
			return at.call(g.core.Now())
		}
		return nil
	})
}

func (g *gates) refused(namespace string, cause *WaitError, now time.Time) {
	g.mu.Lock()
	if g.byNamespace[namespace] == nil {
		g.prune(now)
		g.byNamespace[namespace] = &gate{inLine: map[Key]bool{}}
	}
	g.mu.Unlock()
	g.with(namespace, func(at *gate) []Key {
		at.cause, at.credit, at.successes = cause, 0, 0
		at.failures++
		at.quietUntil = now.Add(cause.After)
		at.nextAt = now.Add(g.core.dice.backoff(at.failures, gateLimit))
		return at.call(now)
	})
}

// prune drops the gates that no wait can depend on any more.
func (g *gates) prune(now time.Time) {
	for namespace, at := range g.byNamespace {
		if now.Sub(latest(at.nextAt, at.movedAt)) > g.core.Timeouts.Launch {
			delete(g.byNamespace, namespace)
		}
	}
}

// answered notes a launch that the queue did not refuse. A streak of successes widens the gate, and
// then opens it.
func (g *gates) answered(namespace string, launched bool, now time.Time) {
	g.with(namespace, func(at *gate) []Key {
		if launched {
			at.movedAt, at.failures = now, 0
			at.successes++
		}
		if at.cause == nil {
			return nil
		}
		if at.successes >= 2*g.core.Limits.Launches {
			line := at.line
			at.cause, at.line, at.inLine = nil, nil, map[Key]bool{}
			return line
		}
		if at.credit++; at.successes > 2 {
			at.credit++
		}
		return at.call(now)
	})
}

// freed notes that attempts have ended. A quota may take a moment to notice, so the pauses start
// again from the shortest.
func (g *gates) freed(namespace string, attempts int, now time.Time) {
	if attempts == 0 {
		return
	}
	g.with(namespace, func(at *gate) []Key {
		if at.cause == nil {
			return nil
		}
		at.credit, at.failures = min(at.credit+attempts, g.core.Limits.Launches), 0
		return at.call(now)
	})
}

func (g *gates) movedAt(namespace string) (moved time.Time) {
	g.with(namespace, func(at *gate) []Key {
		moved = at.movedAt
		return nil
	})
	return moved
}
