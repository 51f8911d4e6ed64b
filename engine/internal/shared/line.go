package shared

import (
	"maps"
	"slices"
	"time"
)

const (
	// frontSize is how many of a process's waiters at one gate are in its record.
	frontSize = 16
	// cycleInterval is how often a waiter that holds locks looks for a cycle.
	cycleInterval = 5 * time.Second
)

// line is those who wait at one gate and asked through this process.
//
// Only the front of each process's line is in the gate's record, which so stays small however many
// wait. That is enough for the order to hold across processes. The rest needs no saving: after a
// crash, every run that waits asks again.
type line struct {
	// byKey has the waiters of each quota key, in order.
	byKey map[string][]*waiter
	byID  map[partyID]*waiter
	byRun map[string][]partyID
	// nested are the waiters that hold locks. All are in the record, for the search for cycles.
	nested        map[partyID]*waiter
	cyclesChecked time.Time
	// published are the waiters that the record had when this process last wrote or read it.
	published map[partyID]bool
	// dropped have left the line unawares. Any that still waits has to ask again.
	dropped map[partyID]Run
}

func newLine() line {
	return line{
		byKey: map[string][]*waiter{}, byID: map[partyID]*waiter{}, byRun: map[string][]partyID{},
		nested: map[partyID]*waiter{}, dropped: map[partyID]Run{},
	}
}

func (l *line) empty() bool { return len(l.byID)+len(l.published)+len(l.dropped) == 0 }

func (l *line) search(w *waiter) int {
	i, _ := slices.BinarySearchFunc(l.byKey[w.Quota.Key], w, func(a, b *waiter) int { return compareWaiters(*a, *b) })
	return i
}

func (l *line) add(w waiter) {
	l.remove(w.id())
	w.Present = false
	l.byID[w.id()], l.byRun[w.ID] = &w, append(l.byRun[w.ID], w.id())
	l.byKey[w.Quota.Key] = slices.Insert(l.byKey[w.Quota.Key], l.search(&w), &w)
	if len(w.Held) > 0 {
		l.nested[w.id()] = &w
	}
}

func (l *line) remove(id partyID) {
	delete(l.dropped, id)
	w := l.byID[id]
	if w == nil {
		return
	}
	delete(l.byID, id)
	delete(l.nested, id)
	if l.byRun[id.run] = slices.DeleteFunc(l.byRun[id.run], func(other partyID) bool { return other == id }); len(l.byRun[id.run]) == 0 {
		delete(l.byRun, id.run)
	}
	i, key := l.search(w), w.Quota.Key
	if l.byKey[key] = slices.Delete(l.byKey[key], i, i+1); len(l.byKey[key]) == 0 {
		delete(l.byKey, key)
	}
}

func (l *line) forget(runID string) {
	for _, id := range slices.Clone(l.byRun[runID]) {
		l.remove(id)
	}
	maps.DeleteFunc(l.dropped, func(id partyID, _ Run) bool { return id.run == runID })
}

// noteDropped takes out of the line those who were dropped from the record.
func (l *line) noteDropped(g *gate) {
	queued := make(map[partyID]bool, len(g.Queue))
	for _, w := range g.Queue {
		queued[w.id()] = true
	}
	for id := range l.published {
		if w := l.byID[id]; w != nil && !queued[id] {
			l.remove(id)
			l.dropped[id] = w.Run
		}
	}
}

// toAskAgain returns those who were dropped, once, and at intervals those who may be in a cycle
// that another process has closed.
func (l *line) toAskAgain(now time.Time) []Run {
	runs := slices.Collect(maps.Values(l.dropped))
	clear(l.dropped)
	if now.Sub(l.cyclesChecked).Abs() >= cycleInterval {
		l.cyclesChecked = now
		for _, w := range l.nested {
			runs = append(runs, w.Run)
		}
	}
	return runs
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
