package engine

import (
	"context"
	"fmt"
)

// stored guards and bounds a call of the store. The memory store needs no bound.
func (e *Engine) stored(ctx context.Context, f func(context.Context) error) error {
	if !e.durable {
		return f(ctx)
	}
	return e.core.call(ctx, "the Store", f)
}

func (e *Engine) get(ctx context.Context, key Key) (entry Entry, err error) {
	err = e.stored(ctx, func(ctx context.Context) (err error) {
		entry, err = e.core.Store.Get(ctx, key)
		return err
	})
	return entry, err
}

func (e *Engine) update(ctx context.Context, update Update) (version int64, err error) {
	err = e.stored(ctx, func(ctx context.Context) (err error) {
		version, err = e.core.Store.Update(ctx, update)
		return err
	})
	return version, err
}

func (e *Engine) list(ctx context.Context, query Query) (page Page, err error) {
	err = e.stored(ctx, func(ctx context.Context) (err error) {
		page, err = e.core.Store.List(ctx, query)
		return err
	})
	return page, err
}

// summary reads a run at a cost that does not grow with it.
func (e *Engine) summary(ctx context.Context, key Key) (Entry, error) {
	if key.Name != "" {
		page, err := e.list(ctx, Query{Namespace: key.Namespace, Name: key.Name, Limit: 1})
		if err != nil {
			return Entry{}, err
		} else if len(page.Entries) > 0 {
			return page.Entries[0], nil
		}
	}
	return Entry{}, fmt.Errorf("run %s: %w", key, ErrNotFound)
}
