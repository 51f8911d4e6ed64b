package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/settle/settle/workflow"
)

// scan takes the runs that are due, and those of engines that are gone.
func (s *shift) scan(ctx context.Context) {
	_, err := s.each(ctx, Query{DueBy: s.Now()}, s.consider)
	for _, owner := range s.members.departed() {
		if err != nil {
			break
		}
		var found int
		if found, err = s.each(ctx, Query{Owner: owner}, s.consider); err == nil && found == 0 {
			s.members.forget(owner)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.Logger.Warn("cannot list the runs that are due", "error", err)
	}
}

// each visits all the summaries that the query selects, oldest run first.
func (s *shift) each(ctx context.Context, query Query, visit func(Entry)) (int, error) {
	var entries []Entry
	for query.Limit = 1000; ; {
		page, err := s.engine.list(ctx, query)
		entries = append(entries, page.Entries...)
		if query.After = page.Next; err != nil || page.Next == "" {
			for _, entry := range slices.Backward(entries) {
				visit(entry)
			}
			return len(entries), err
		}
	}
}

// patrol looks, now and then, for what nothing else would bring up.
func (s *shift) patrol(ctx context.Context) {
	select {
	case <-s.members.joined:
	case <-ctx.Done():
		return
	}
	for {
		s.mu.Lock()
		clear(s.declined)
		s.mu.Unlock()
		var err error
		if !s.engine.private {
			_, err = s.each(ctx, Query{Phases: []workflow.Phase{workflow.Pending, workflow.Running}}, s.consider)
		}
		if err = errors.Join(err, s.sweep(ctx)); err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot sweep", "error", err)
		}
		if !sleep(ctx, s.Timeouts.Sweep) {
			return
		}
	}
}

// sweep purges the resources of runs that the store no longer has. A run is stored before any of
// its resources exists, so one that is listed and then not found is gone for good.
func (s *shift) sweep(ctx context.Context) error {
	sweeper, ok := s.Executor.(Sweeper)
	if !ok {
		return nil
	}
	var runs []*Run
	err := s.call(ctx, "the executor's Runs", func(ctx context.Context) (err error) {
		runs, err = sweeper.Runs(ctx, *s.members.storeID.Load())
		return err
	})
	for _, run := range runs {
		if run.Name != "" && ctx.Err() == nil {
			err = errors.Join(err, s.purgeIfOrphan(ctx, run))
		}
	}
	return err
}

func (s *shift) purgeIfOrphan(ctx context.Context, run *Run) error {
	entry, err := s.engine.summary(ctx, run.Key)
	if err == nil {
		if state := entry.Workflow.Status.Settle; state == nil || state.RunID == run.ID {
			return nil
		}
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	s.Logger.Info("purging the resources of a run that is gone", "run", run.String())
	return s.call(ctx, "the executor", func(ctx context.Context) error {
		return s.Executor.Release(ctx, Release{Run: run, Phase: workflow.Error, Purge: true})
	})
}
