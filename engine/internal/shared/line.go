package shared

import (
	"slices"
)

// frontSize is how many of a process's waiters at one gate are in its record.
const frontSize = 16

// line is those who wait at one gate and asked through this process.
//
// Only the front of each process's line is in the gate's record, which so stays small however many
// wait. That is enough for the order to hold across processes. The rest needs no saving: after a
// crash, every run that waits asks again.
type line struct {
	// byKey has the waiters of each quota key, in order.
	byKey map[string][]*waiter
	byID  map[partyID]*waiter
	// nested are the waiters that hold locks. All are in the record, for the search for cycles.
	nested map[partyID]*waiter
	// published are the waiters that the record had when this process last wrote or read it.
	published map[partyID]bool
}

func newLine() line {
	return line{byKey: map[string][]*waiter{}, byID: map[partyID]*waiter{}, nested: map[partyID]*waiter{}}
}

func (l *line) empty() bool { return len(l.byID) == 0 && len(l.published) == 0 }

func (l *line) search(w *waiter) int {
	i, _ := slices.BinarySearchFunc(l.byKey[w.Quota.Key], w, func(a, b *waiter) int { return compareWaiters(*a, *b) })
	return i
}

func (l *line) add(w waiter) {
	l.remove(w.id())
	w.Present = false
	l.byID[w.id()] = &w
	l.byKey[w.Quota.Key] = slices.Insert(l.byKey[w.Quota.Key], l.search(&w), &w)
	if len(w.Held) > 0 {
		l.nested[w.id()] = &w
	}
}

func (l *line) remove(id partyID) {
	w := l.byID[id]
	if w == nil {
		return
	}
	delete(l.byID, id)
	delete(l.nested, id)
	i, key := l.search(w), w.Quota.Key
	if l.byKey[key] = slices.Delete(l.byKey[key], i, i+1); len(l.byKey[key]) == 0 {
		delete(l.byKey, key)
	}
}

// lost removes and returns the waiters that were dropped from the record. One that still waits has
// to ask again.
func (l *line) lost(g *gate) []Run {
	queued := make(map[partyID]bool, len(g.Queue))
	for _, w := range g.Queue {
		queued[w.id()] = true
	}
	var lost []Run
	for id := range l.published {
		if w := l.byID[id]; w != nil && !queued[id] {
			lost = append(lost, w.Run)
			l.remove(id)
		}
	}
	return lost
}

// publish makes the gate's queue hold the front of this line, and no more of it. It returns that
// front, which is published once the gate has been written.
func (l *line) publish(g *gate) map[partyID]bool {
	front := map[partyID]bool{}
	for _, w := range l.front(g.shares()) {
		front[w.id()] = true
	}
	for id := range l.nested {
		front[id] = true
	}
	queued := map[partyID]bool{}
	g.Queue = slices.DeleteFunc(g.Queue, func(w waiter) bool {
		id := w.id()
		queued[id] = true
		return !front[id] && (l.published[id] || l.byID[id] != nil)
	})
	for id := range front {
		if !queued[id] {
			g.enqueue(*l.byID[id])
		}
	}
	return front
}

// front returns the first few waiters of the keys that are served next.
func (l *line) front(s shares) []*waiter {
	heads := make([]*waiter, 0, frontSize+1)
	order := func(a, b *waiter) int { return s.compare(a.party, b.party) }
	for _, waiters := range l.byKey {
		if len(heads) < frontSize || order(waiters[0], heads[frontSize-1]) < 0 {
			i, _ := slices.BinarySearchFunc(heads, waiters[0], order)
			heads = slices.Insert(heads, i, waiters[0])[:min(len(heads)+1, frontSize)]
		}
	}
	var front []*waiter
	for _, head := range heads {
		waiters := l.byKey[head.Quota.Key]
		front = append(front, waiters[:min(len(waiters), frontSize/len(heads))]...)
	}
	return front
}
