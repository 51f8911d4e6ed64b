package engine

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/settle/settle/workflow"
)

// Wait returns a run once it has its final phase. It outlasts a store that is down.
func (e *Engine) Wait(ctx context.Context, key Key) (*workflow.Workflow, error) {
	sub := e.subscribers.add(e.core.qualify(key), false)
	defer sub.cancel()
	done, err := e.awaitWhole(ctx, sub, func(entry Entry) bool { return entry.Workflow.Status.Phase.Final() })
	return done.Workflow, err
}

// Watch yields a run as it is, and again after changes, until it has yielded the final phase or an
// error. A reader that is slow skips versions, and holds nothing up. It outlasts a store that is down.
func (e *Engine) Watch(ctx context.Context, key Key) iter.Seq2[*workflow.Workflow, error] {
	key = e.core.qualify(key)
	return func(yield func(*workflow.Workflow, error) bool) {
		sub := e.subscribers.add(key, true)
		defer sub.cancel()
		for seen := int64(0); ; {
			entry, err := e.awaitWhole(ctx, sub, func(entry Entry) bool { return entry.Version != seen })
			if last := err != nil || entry.Workflow.Status.Phase.Final(); !yield(entry.Workflow, err) || last {
				return
			}
			seen = entry.Version
			// Reading a large run again and again must not take a core from running it.
			sleep(ctx, 4*sub.readTook)
		}
	}
}

// awaitWhole returns a copy of the run with its nodes, once the condition holds. The condition must
// hold for a run that has settled.
func (e *Engine) awaitWhole(ctx context.Context, sub *subscription, condition func(Entry) bool) (Entry, error) {
	// A run whose summary can be read this often, and whose nodes never, is damaged.
	const tries = 10
	for failures := 0; ; {
		summary, err := e.awaitSummary(ctx, sub, condition)
		if last := sub.last.Load(); last != nil && (errors.Is(err, ErrNotFound) || err == nil && endingOf(last) == endingOf(summary.Workflow)) {
			return Entry{Workflow: last.DeepCopy()}, nil
		} else if err != nil {
			return Entry{}, err
		}
		began := time.Now()
		entry, err := e.read(ctx, sub.key)
		sub.readTook = time.Since(began)
		switch {
		case err == nil && condition(entry):
			return entry, nil
		case err == nil, errors.Is(err, ErrNotFound):
			continue // It has been retried or deleted since.
		}
		if failures++; failures == tries || errors.Is(err, ErrFormat) {
			return Entry{}, err
		}
		if !sleep(ctx, e.core.dice.backoff(failures, e.core.Timeouts.Poll)) {
			return Entry{}, ctx.Err()
		}
	}
}

// awaitSummary returns the run without its nodes, once the condition holds.
func (e *Engine) awaitSummary(ctx context.Context, sub *subscription, condition func(Entry) bool) (Entry, error) {
	var poll <-chan time.Time
	if !e.private {
		ticker := time.NewTicker(e.core.Timeouts.Poll)
		defer ticker.Stop()
		poll = ticker.C
	}
	for {
		entry, err := e.summary(ctx, sub.key)
		switch {
		case errors.Is(err, ErrNotFound), errors.Is(err, ErrFormat):
			return Entry{}, err
		case err == nil && condition(entry):
			return entry, nil
		case sub.exclusive && sub.refusal.Load() != nil:
			return Entry{}, *sub.refusal.Load()
		case err == nil:
			if s := e.shift.Load(); s != nil && s.pinned(sub.key) {
				s.consider(entry)
			}
		}
		select {
		case <-sub.changed:
		case <-poll:
		case <-ctx.Done():
			return Entry{}, ctx.Err()
		}
	}
}
