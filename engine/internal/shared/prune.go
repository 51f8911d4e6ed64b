package shared

import (
	"context"
	"slices"
	"time"

	"github.com/settle/settle/internal/machine"
)

// Prune takes off the locks those nodes of the run that keep denies: they asked, and the save that
// should have followed was lost. If there are any, it first calls fence, which must fail unless the
// caller's state of the run is the stored one. It returns the runs to wake.
func (t *Table) Prune(ctx context.Context, now time.Time, run Run, locks []machine.Lock, keep func(nodeID string) bool, fence func() error) ([]Run, error) {
	var wake []Run
	stray := func(p party) bool { return p.ID == run.ID && p.Generation == run.Generation && !keep(p.Node) }
	found := map[machine.Lock]gate{}
	for _, lock := range locks {
		stored, err := read[gate](ctx, t.records, lockKey(lock))
		if err != nil {
			return nil, err
		}
		g := stored.value
		g.Holders = slices.DeleteFunc(g.Holders, func(h holder) bool { return !stray(h.party) })
		g.Queue = slices.DeleteFunc(g.Queue, func(w waiter) bool { return !stray(w.party) })
		if len(g.Holders)+len(g.Queue) > 0 {
			found[lock] = g
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	if err := fence(); err != nil {
		return nil, err
	}
	for _, lock := range locks {
		strays, ok := found[lock]
		if !ok {
			continue
		}
		v, err := t.visit(ctx, now, lockKey(lock), func(g *gate, l *line, _ string) {
			for _, was := range strays.Holders {
				if g.unchanged(was) != nil {
					g.dropHolder(was.id())
				}
			}
			for _, w := range strays.Queue {
				g.dropWaiter(w.id())
				l.remove(w.id())
			}
		})
		if err != nil {
			return tidy(wake, ""), err
		}
		wake = append(wake, v.wake()...)
	}
	return tidy(wake, ""), nil
}
