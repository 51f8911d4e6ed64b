package shared

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/machine"
)

// wait is a party that holds locks and waits for another.
type wait struct {
	waiter
	lock machine.Lock
}

// blocks reports whether the holder cannot release the lock while this wait lasts.
func (w wait) blocks(lock machine.Lock, h holder) bool {
	return w.ID == h.ID && w.Generation == h.Generation && slices.Contains(w.Held, held{lock, h.Node})
}

// waitGraph is the waits that one party holds up, directly or not, and their gates.
type waitGraph struct {
	gates map[machine.Lock]*gate
	waits []wait
}

// findCycle returns waits of several runs that can never end, starting with that of the party, each
// held up by the next. It returns nil if there are none. A cycle within a run is the machine's.
func findCycle(ctx context.Context, records Records, party waiter) ([]wait, error) {
	graph, err := heldUpBy(ctx, records, party)
	if err != nil {
		return nil, err
	}
	graph.keepStuck()
	for _, w := range graph.waits {
		if w.id() == party.id() {
			if cycle := graph.closeCycle([]wait{w}, map[partyID]bool{}); cycle != nil {
				return cycle, nil
			}
		}
	}
	return nil, nil
}

func heldUpBy(ctx context.Context, records Records, party waiter) (*waitGraph, error) {
	graph := &waitGraph{gates: map[machine.Lock]*gate{}}
	for pending := slices.Clone(party.Held); len(pending) > 0; pending = pending[1:] {
		lock := pending[0].Lock
		if graph.gates[lock] != nil {
			continue
		}
		stored, err := read[gate](ctx, records, lockKey(lock))
		if err != nil {
			return nil, err
		}
		graph.gates[lock] = &stored.value
		for _, w := range stored.value.Queue {
			if len(w.Held) > 0 {
				graph.waits, pending = append(graph.waits, wait{w, lock}), append(pending, w.Held...)
			}
		}
	}
	return graph, nil
}

// keepStuck drops each wait for a lock where a place will come free, until there is none to drop.
func (g *waitGraph) keepStuck() {
	for {
		stuck := slices.DeleteFunc(slices.Clone(g.waits), func(w wait) bool { return !g.jammed(w.lock) })
		if len(stuck) == len(g.waits) {
			return
		}
		g.waits = stuck
	}
}

func (g *waitGraph) jammed(lock machine.Lock) bool {
	blocked := 0
	for _, h := range g.gates[lock].Holders {
		if slices.ContainsFunc(g.waits, func(w wait) bool { return w.blocks(lock, h) }) {
			blocked++
		}
	}
	return blocked >= max(g.gates[lock].Limit, 1)
}

// closeCycle extends the path until it returns to its start by way of another run.
func (g *waitGraph) closeCycle(path []wait, seen map[partyID]bool) []wait {
	first, last := path[0], path[len(path)-1]
	seen[last.id()] = true
	for _, next := range g.waits {
		if !slices.ContainsFunc(g.gates[last.lock].Holders, func(h holder) bool { return next.blocks(last.lock, h) }) {
			continue
		}
		if next.id() == first.id() && slices.ContainsFunc(path, func(w wait) bool { return w.ID != first.ID }) {
			return path
		}
		if !seen[next.id()] {
			if cycle := g.closeCycle(append(path, next), seen); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}

func describeCycle(cycle []wait) error {
	steps := make([]string, len(cycle))
	for i, w := range cycle {
		steps[i] = fmt.Sprintf("node %s of %s waits for %s, which %s holds", w.Node, w.Name, w.lock, cycle[(i+1)%len(cycle)].Name)
	}
	return fmt.Errorf("deadlock: %s", strings.Join(steps, "; "))
}
