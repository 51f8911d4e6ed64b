package engine

import (
	"context"
	"errors"

	"github.com/settle/settle/workflow"
)

// leave saves what is known, and hands the run back. It reports false while calls are in flight.
func (r *runner) leave() bool {
	r.draining = true
	for _, e := range r.busy {
		e.calledOff.Store(true)
	}
	if r.wf != nil && r.ctx.Err() == nil && r.shift.members.leased() {
		r.news.urgent = true
		r.inbox.changeAll(r.inProcessAttempts())
		if err := r.round(r.ctx); err != nil {
			r.unload()
		} else if r.done() {
			_ = r.close() // Whatever is left, handing back makes the run due.
		}
	}
	if r.wf == nil || r.ctx.Err() != nil || !r.shift.members.leased() {
		r.unload()
		r.collect()
	}
	if len(r.busy) > 0 {
		return false
	}
	parted := r.parted
	r.part()
	if !parted {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(r.ctx), *r.leaveBy.Load())
		defer cancel()
		if err := r.handBack(ctx); err != nil {
			r.shift.members.stranded.Store(true)
			r.Logger.Warn("cannot hand the run back, so it waits for the lease to end", "run", r.key.String(), "error", err)
		}
	}
	return true
}

// inProcessAttempts are those whose outcome is lost unless it is saved before leaving.
func (r *runner) inProcessAttempts() (nodeIDs []string) {
	if r.m == nil {
		return nil
	}
	_ = r.guard("the state machine", func() error {
		for _, attempt := range r.m.InFlight() {
			if attempt.Type != workflow.NodePod {
				nodeIDs = append(nodeIDs, attempt.NodeID)
			}
		}
		return nil
	})
	return nodeIDs
}

// handBack makes the run nobody's, and due, if it is this engine's.
func (r *runner) handBack(ctx context.Context) error {
	e := r.shift.engine
	for {
		entry, err := e.summary(ctx, r.key)
		if err == nil && entry.Owner == r.shift.members.id {
			entry.Owner, entry.Due = "", r.Now()
			_, err = e.update(ctx, Update{Entry: entry})
		}
		if errors.Is(err, ErrNotFound) {
			return nil
		} else if !errors.Is(err, ErrConflict) || ctx.Err() != nil {
			return err
		}
	}
}
