package engine

import (
	"context"
	"errors"
	"time"

	"github.com/settle/settle/internal/machine"
)

// A busy run saves faster than another engine can read its nodes, so an edit from there could lose
// every race. Such an edit first holds the run: it sets the Due of the owned run to a time ahead,
// which takes no nodes. The owner's next save conflicts, and it then saves nothing until the edit
// makes the run due, or that time comes.
const (
	minHold = time.Second
	maxHold = time.Minute
)

func held(entry Entry, now time.Time) bool {
	return entry.Owner != "" && entry.Due.After(now) && !entry.Workflow.Status.Phase.Final()
}

// hold makes room for an edit whose last try took that long. Edits share a hold, since a second
// one would itself make the first edit conflict.
func (e *Engine) hold(ctx context.Context, key Key, took time.Duration) error {
	for {
		entry, err := e.summary(ctx, key)
		now := e.core.Now()
		if err != nil || entry.Owner == "" || entry.Workflow.Status.Phase.Final() || held(entry, now) {
			return err
		}
		entry.Due = now.Add(min(minHold+4*took, maxHold))
		if _, err = e.update(ctx, Update{Entry: entry}); !errors.Is(err, ErrConflict) {
			return err
		}
		if !sleep(ctx, e.core.dice.backoff(1, editPause)) {
			return ctx.Err()
		}
	}
}

// yield unloads a run that is held, and reports whether it has. It does so once for each hold, and
// for maxHold at most, whatever the other engine's clock says.
func (r *runner) yield(entry Entry) bool {
	now := r.Now()
	if !held(entry, now) || entry.Version == r.heldVersion {
		return false
	}
	r.unload()
	r.parted, r.heldVersion, r.heldUntil = false, entry.Version, machine.Earliest(entry.Due, now.Add(maxHold))
	return true
}
