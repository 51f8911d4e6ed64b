package engine

import (
	"time"

	"github.com/settle/settle/internal/machine"
)

// dispatch hands calls to the pools, a few at a time, so that runs take turns and few have to be
// called off.
func (r *runner) dispatch() error {
	s, limit := r.shift, r.Limits.Launches
	for {
		window := 2 * limit
		if r.stops.Len() > 0 {
			window += limit
		} else if s.handed.Load() >= int64(4*limit) {
			window = 2
		}
		if len(r.busy) >= window {
			// One of those will wake the run.
			r.gateAt = time.Time{}
			return nil
		}
		e := r.nextEffect(r.Now())
		if e == nil {
			return nil
		}
		s.handed.Add(1)
		s.poolFor(e).add(func() {
			if !s.members.leased() {
				e.calledOff.Store(true)
			}
			s.perform(r.ctx, e)
			s.handed.Add(-1)
			r.inbox.finish(e)
			r.wake()
		})
	}
}

func (s *shift) poolFor(e *effect) *pool {
	switch {
	case e.chore != nil:
		return s.chores
	case e.verb == machine.Stop:
		return s.stops
	}
	return s.launches
}
