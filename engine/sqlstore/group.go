package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/settle/settle/engine"
)

const (
	// A group has at most groupWrites writes, and only those of less than groupedBytes.
	groupWrites  = 256
	groupedBytes = 64 << 10
	// groupPatience is how long a commit may keep the next one from starting. One that waits for a
	// locked row, or on a connection that hangs, so holds up no other run for long.
	groupPatience = 100 * time.Millisecond
)

// errUngrouped means that a write has surely had no effect in its group, and has to be made alone.
var errUngrouped = errors.New("the write cannot share a commit")

// write is one call of Create or Update.
type write struct {
	ctx context.Context
	run *change
	// version is that which an update replaces. It is zero for a new run.
	version int64
	// done gets the outcome of a write that has waited for a group.
	done chan outcome
}

// versionAfter returns the run's version once the write has changed the row with that ID, or zero if the ID is.
func (w *write) versionAfter(id int64) int64 {
	switch {
	case id == 0:
		return 0
	case w.version == 0:
		return versionOf(id, 0)
	}
	return w.version + 1
}

// outcome has the run's new version, or zero if the name was taken or the version was another.
type outcome struct {
	version int64
	err     error
}

// committer lets the writes that arrive during a commit share the next one. A write that finds it idle
// goes at once, so it adds no delay. No write returns before its commit is durable.
type committer struct {
	// alone makes one write, and returns the new version. together makes several of different runs, and returns
	// the IDs of their rows. Each is zero for a write that changed nothing.
	alone    func(context.Context, *write) (int64, error)
	together func(context.Context, []*write) ([]int64, error)

	mu sync.Mutex
	// turn stands for the commit that the waiting writes wait for. It is nil while the committer is idle.
	turn    *turn
	waiting []*write
}

type turn struct {
	// overdue ends the turn after groupPatience. It is set only once a write waits, because a timer
	// is a noticeable part of a small save.
	overdue *time.Timer
}

func (c *committer) commit(ctx context.Context, w *write) (int64, error) {
	if w.run.size() >= groupedBytes {
		return c.alone(ctx, w)
	}
	w.ctx = ctx
	if own := c.beginOrEnqueue(w); own != nil {
		defer c.endTurn(own)
		return c.alone(ctx, w)
	}
	select {
	case result := <-w.done:
		if errors.Is(result.err, errUngrouped) {
			return c.alone(ctx, w)
		}
		return result.version, result.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// beginOrEnqueue returns the caller's turn, or nil if the write waits for another's.
func (c *committer) beginOrEnqueue(w *write) *turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn == nil {
		c.turn = &turn{}
		return c.turn
	}
	w.done = make(chan outcome, 1)
	c.waiting = append(c.waiting, w)
	c.limitTurn()
	return nil
}

// limitTurn needs the caller to hold the lock.
func (c *committer) limitTurn() {
	if t := c.turn; t.overdue == nil && len(c.waiting) > 0 {
		t.overdue = time.AfterFunc(groupPatience, func() { c.endTurn(t) })
	}
}

// endTurn lets the next group go, unless the turn is over already.
func (c *committer) endTurn(t *turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn != t {
		return
	}
	if t.overdue != nil {
		t.overdue.Stop()
	}
	c.turn = nil
	if group := c.takeGroup(); len(group) > 0 {
		c.turn = &turn{}
		c.limitTurn()
		go c.commitGroup(group, c.turn)
	}
}

// takeGroup returns the next writes, in their order. The caller holds the lock.
func (c *committer) takeGroup() (group []*write) {
	taken := make(map[engine.Key]bool, min(len(c.waiting), groupWrites))
	for len(c.waiting) > 0 && len(group) < groupWrites {
		w := c.waiting[0]
		c.waiting[0] = nil
		c.waiting = c.waiting[1:]
		switch key := (engine.Key{Namespace: w.run.namespace, Name: w.run.name}); {
		case w.ctx.Err() != nil:
		case taken[key]:
			w.done <- outcome{err: errUngrouped} // One statement cannot write a row twice.
		default:
			taken[key] = true
			group = append(group, w)
		}
	}
	return group
}

func (c *committer) commitGroup(group []*write, own *turn) {
	defer c.endTurn(own)
	ctx, cancel := whileAnyWaits(group)
	defer cancel()
	versions, err := c.writeGroup(ctx, group)
	for i, w := range group {
		if err != nil {
			w.done <- outcome{err: err}
		} else {
			w.done <- outcome{version: versions[i]}
		}
	}
}

// writeGroup turns a panic of the driver into an error, because no caller could recover from it here.
func (c *committer) writeGroup(ctx context.Context, group []*write) (versions []int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in the driver: %v", cause)
		}
	}()
	if len(group) == 1 {
		version, err := c.alone(ctx, group[0])
		return []int64{version}, err
	}
	ids, err := c.together(ctx, group)
	for i, id := range ids {
		versions = append(versions, group[i].versionAfter(id))
	}
	return versions, err
}

// whileAnyWaits returns a context that ends once those of all the writes have.
func whileAnyWaits(group []*write) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(group[0].ctx))
	go func() {
		defer cancel()
		for _, w := range group {
			select {
			case <-w.ctx.Done():
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}
