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
	done, err := e.await(ctx, sub, func(wf *workflow.Workflow) bool { return wf.Status.Phase.Final() })
	if err == nil {
		done, err = e.result(ctx, done, nil)
	}
	if last := sub.last.Load(); errors.Is(err, ErrNotFound) && last != nil {
		return last.DeepCopy(), nil
	}
	return done, err
}

// Watch yields a run as it is, and again after changes, until it has yielded the final phase or an
// error. A reader that is slow skips versions, and holds nothing up.
func (e *Engine) Watch(ctx context.Context, key Key) iter.Seq2[*workflow.Workflow, error] {
	key = e.core.qualify(key)
	return func(yield func(*workflow.Workflow, error) bool) {
		sub := e.subscribers.add(key, true)
		defer sub.cancel()
		for seen := int64(0); ; {
			_, err := e.awaitEntry(ctx, sub, func(entry Entry) bool { return entry.Version != seen })
			began := time.Now()
			var wf *workflow.Workflow
			if err == nil {
				wf, seen, err = e.read(ctx, key)
			}
			if last := sub.last.Load(); errors.Is(err, ErrNotFound) && last != nil {
				wf, err = last.DeepCopy(), nil
			}
			cost := time.Since(began)
			if last := err != nil || wf.Status.Phase.Final(); !yield(wf, err) || last {
				return
			}
			// Reading a large run again and again must not take a core from running it.
			sleep(ctx, 4*cost)
		}
	}
}

func (e *Engine) read(ctx context.Context, key Key) (*workflow.Workflow, int64, error) {
	entry, err := e.get(ctx, key)
	if err != nil {
		return nil, 0, err
	}
	wf, err := e.show(entry.Workflow)
	return wf, entry.Version, err
}

// await returns the run once the condition holds: whole if the driver left it so, or else a summary.
func (e *Engine) await(ctx context.Context, sub *subscription, condition func(*workflow.Workflow) bool) (*workflow.Workflow, error) {
	entry, err := e.awaitEntry(ctx, sub, func(entry Entry) bool { return condition(entry.Workflow) })
	last := sub.last.Load()
	if last != nil && (err == nil && endingOf(last) == endingOf(entry.Workflow) || errors.Is(err, ErrNotFound)) && condition(last) {
		return last, nil
	}
	return entry.Workflow, err
}

// result returns a copy of the whole of a run that await returned.
func (e *Engine) result(ctx context.Context, wf *workflow.Workflow, err error) (*workflow.Workflow, error) {
	if err != nil {
		return nil, err
	}
	if wf.Status.Nodes != nil {
		return wf.DeepCopy(), nil
	}
	return e.Get(context.WithoutCancel(ctx), KeyOf(wf))
}

func (e *Engine) awaitEntry(ctx context.Context, sub *subscription, condition func(Entry) bool) (Entry, error) {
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
