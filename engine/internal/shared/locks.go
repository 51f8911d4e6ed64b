package shared

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/machine"
)

// wanted is a lock, and how many may hold it.
type wanted struct {
	lock  machine.Lock
	limit int
}

func lockKey(lock machine.Lock) Key {
	return recordKey(lock.Namespace, "lock", lock.String())
}

// Acquire answers a [machine.AskLocks]: it takes all the locks, or queues the node for all of them.
// Limits has the limit of each lock, which is 1 for a mutex.
func (t *Table) Acquire(ctx context.Context, now time.Time, run Run, q machine.Question, limits []int) (Outcome, error) {
	a := acquisition{table: t, now: now, stamps: map[machine.Lock]string{}}
	a.waiter = waiter{party: party{Run: run, Node: q.NodeID}, Present: true}
	for i, lock := range q.Locks {
		a.locks = append(a.locks, wanted{lock, limits[i]})
	}
	slices.SortFunc(a.locks, func(a, b wanted) int { return cmp.Compare(a.lock.String(), b.lock.String()) })
	a.locks = slices.CompactFunc(a.locks, func(a, b wanted) bool { return a.lock == b.lock })
	a.waiter.Several = len(a.locks) > 1
	for _, h := range q.Held {
		a.waiter.Held = append(a.waiter.Held, held{h.Lock, h.NodeID})
	}

	for {
		done, err := a.try(ctx)
		if err != nil {
			return Outcome{}, err
		}
		if done {
			a.outcome.Wake = tidy(a.outcome.Wake, run.ID)
			return a.outcome, nil
		}
	}
}

// Release takes a node off the locks, as their holder or as a waiter, and returns the runs to wake,
// which may include its own. It never touches what a later generation of the run holds.
func (t *Table) Release(ctx context.Context, now time.Time, run Run, nodeID string, locks []machine.Lock) ([]Run, error) {
	var wake []Run
	for _, lock := range locks {
		runs, err := t.leave(ctx, now, lockKey(lock), party{Run: run, Node: nodeID}.id())
		if err != nil {
			return tidy(wake, ""), err
		}
		wake = append(wake, runs...)
	}
	return tidy(wake, ""), nil
}

// acquisition takes several records as if at once. It takes them in one order, and gives them back
// if one is refused.
//
// A former owner of the run may be doing the same for the same node. So a lock is given back only
// if its stamp has not changed since before the refusal, and whoever gets the last lock stamps them
// all again before it relies on them.
type acquisition struct {
	table  *Table
	now    time.Time
	waiter waiter
	locks  []wanted
	// stamps are those that the node's locks had when they were last seen.
	stamps  map[machine.Lock]string
	outcome Outcome
}

// try reports whether it came to an answer.
func (a *acquisition) try(ctx context.Context) (bool, error) {
	var wake []Run
	for _, w := range a.locks {
		v, taken, err := a.table.ask(ctx, a.now, lockKey(w.lock), gate{Limit: w.limit}, a.waiter)
		if err != nil {
			return false, err
		}
		a.outcome.Wake = append(a.outcome.Wake, v.wakeAfterRefusal()...)
		if taken == nil {
			if done, err := a.giveBack(ctx, w); !done || err != nil {
				return false, err
			}
			return true, a.refuse(ctx, w.lock, v.gate)
		}
		a.stamps[w.lock], wake = taken.Stamp, append(wake, v.wake()...)
	}
	a.outcome.Wake = append(a.outcome.Wake, wake...)
	if !a.waiter.Several {
		return true, nil
	}
	return a.confirm(ctx)
}

func (a *acquisition) confirm(ctx context.Context) (bool, error) {
	for _, w := range a.locks {
		v, err := a.visit(ctx, w, func(g *gate, _ *line, stamp string) {
			if h := g.holder(a.waiter.id()); h != nil {
				h.Stamp = stamp
			}
		})
		if err != nil || v.gate.holder(a.waiter.id()) == nil {
			return false, err
		}
	}
	return true, nil
}

// giveBack leaves the node queued for all its other locks, and reports whether it now holds none.
func (a *acquisition) giveBack(ctx context.Context, refused wanted) (bool, error) {
	done := true
	for _, w := range slices.Backward(a.locks) {
		if w == refused {
			continue
		}
		stamp, seen := a.stamps[w.lock]
		v, err := a.visit(ctx, w, func(g *gate, l *line, _ string) {
			if h := g.holder(a.waiter.id()); h == nil || seen && h.Stamp == stamp {
				g.Limit = w.limit
				g.dropHolder(a.waiter.id())
				g.enqueue(a.waiter)
				l.add(a.waiter)
			}
		})
		if err != nil {
			return false, err
		}
		if h := v.gate.holder(a.waiter.id()); h != nil {
			a.stamps[w.lock], done = h.Stamp, false
		}
	}
	return done, nil
}

func (a *acquisition) refuse(ctx context.Context, lock machine.Lock, refused *gate) error {
	answer := &a.outcome.Answer
	answer.Wait = fmt.Sprintf("Waiting for %s lock. Lock status: %d/%d", lock, refused.free(), refused.Limit)
	for _, h := range refused.Holders {
		answer.Holders = append(answer.Holders, machine.Holder{Lock: lock, RunID: h.ID, Run: h.Name, NodeID: h.Node})
	}
	return a.breakCycle(ctx)
}

// breakCycle ends the wait with an error if it is part of a cycle, and this run is the last of the
// cycle's in rank. If another is, it wakes that one.
func (a *acquisition) breakCycle(ctx context.Context) error {
	cycle, err := findCycle(ctx, a.table.records, a.waiter)
	if err != nil || cycle == nil {
		return err
	}
	victim := slices.MaxFunc(cycle, func(a, b wait) int { return compareRuns(a.Run, b.Run) })
	if victim.ID != a.waiter.ID {
		a.outcome.Wake = append(a.outcome.Wake, victim.Run)
		return nil
	}
	a.outcome.Answer = machine.Answer{Err: describeCycle(cycle)}
	for _, w := range a.locks {
		wake, err := a.table.leave(ctx, a.now, lockKey(w.lock), a.waiter.id())
		if err != nil {
			return err
		}
		a.outcome.Wake = append(a.outcome.Wake, wake...)
	}
	return nil
}

func (a *acquisition) visit(ctx context.Context, w wanted, apply change) (visit, error) {
	v, err := a.table.visit(ctx, a.now, lockKey(w.lock), apply)
	if err == nil {
		a.outcome.Wake = append(a.outcome.Wake, v.wakeAfterRefusal()...)
	}
	return v, err
}

// wakeAfterRefusal leaves out those whose turn it was before. Otherwise runs that cannot use their
// turn would wake each other without end.
func (v visit) wakeAfterRefusal() []Run {
	if v.moved {
		return v.wake()
	}
	return nil
}
