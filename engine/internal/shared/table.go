package shared

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/internal/machine"
)

const (
	// Patience is how long a free place is kept for a waiter that does not ask for it.
	Patience = 30 * time.Second
	// ReapInterval is how often each holder is checked while others wait.
	ReapInterval = 15 * time.Second
)

// Options configure a [Table].
type Options struct {
	// Namespace holds the records of admission.
	Namespace string
	// Parallelism limits the runs that are admitted at once, unless it is zero.
	Parallelism int
	// Holds reports whether a holder still needs its place. Without it, none is reaped.
	//
	// A place is taken before the run is saved. So before it says no about an unfinished run, Holds
	// must make sure that no save which is under way can succeed.
	Holds func(context.Context, Claim) (bool, error)
}

// Claim is a place that a run has taken.
type Claim struct {
	Run Run
	// Admission says that it is the run's admission. Otherwise it is a lock of node NodeID or, if
	// that is empty, of the workflow.
	Admission bool
	NodeID    string
}

// Outcome is the result of asking for locks or admission.
type Outcome struct {
	Answer machine.Answer
	// Wake lists other runs that should ask again. Some may be another process's.
	Wake []Run
}

// Table is one process's access to locks, admission and memoized results. It is safe for concurrent
// use.
//
// A run that was refused asks again when a call returns it to be woken. If nobody calls Poll, it
// must also ask several times within [Patience].
type Table struct {
	records Records
	options Options

	// mu guards desks and their lines. It is never held during I/O.
	mu    sync.Mutex
	desks map[Key]*desk
}

// desk is what this process knows of one gate.
type desk struct {
	// turn lets one call at a time edit the record, so that only other processes cause conflicts.
	turn  chan struct{}
	users int
	line  line
}

// NewTable returns a table on those records.
func NewTable(records Records, options Options) *Table {
	return &Table{records: records, options: options, desks: map[Key]*desk{}}
}

// visit is the result of one edit of a gate.
type visit struct {
	gate *gate
	// moved says that holders were reaped or waiters passed over, so it may be another's turn.
	moved bool
}

// wake returns those whose turn it is.
func (v visit) wake() (wake []Run) {
	for _, w := range v.gate.next() {
		wake = append(wake, w.Run)
	}
	return wake
}

// change edits a gate and this process's line at it. It is repeated after a conflict. The stamp is
// unique to the edit, except that it is empty for a gate that has no record.
type change func(g *gate, l *line, stamp string)

func (t *Table) visit(ctx context.Context, now time.Time, key Key, apply change) (visit, error) {
	d := t.open(key)
	defer t.close(key, d)
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return visit{}, ctx.Err()
	}

	var v visit
	var front map[partyID]bool
	err := edit(ctx, t.records, key, func(g *gate, version string) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		v.gate, v.moved = g, g.passOver(now, Patience)
		d.line.noteDropped(g)
		d.line.publish(g)
		apply(g, &d.line, version)
		front = d.line.publish(g)
		g.noteIdle(now.UTC())
		g.forgetTurns()
		return len(g.Holders)+len(g.Queue) > 0
	})

	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		d.line.published = front
	}
	return v, err
}

func (t *Table) open(key Key) *desk {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.desks[key]
	if d == nil {
		d = &desk{turn: make(chan struct{}, 1), line: newLine()}
		t.desks[key] = d
	}
	d.users++
	return d
}

func (t *Table) close(key Key, d *desk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.users--; d.users == 0 && d.line.empty() {
		delete(t.desks, key)
	}
}

// ask takes a place at a gate for the waiter, or queues it. Its holder is nil if it was refused.
func (t *Table) ask(ctx context.Context, now time.Time, key Key, settings gate, w waiter) (visit, *holder, error) {
	var joined *line
	take := func(g *gate, l *line, stamp string) {
		if l.byID[w.id()] == nil {
			joined = l
		}
		g.Limit, g.Admission = settings.Limit, settings.Admission
		g.supersede(w.Run)
		if g.take(w, stamp, now.UTC()) {
			l.remove(w.id())
		} else {
			l.add(w)
		}
	}
	v, err := t.visit(ctx, now, key, take)
	if err != nil && joined != nil {
		// The record may never have had it, so this line would not notice if it left by another process.
		t.mu.Lock()
		joined.remove(w.id())
		t.mu.Unlock()
	}
	if err == nil && v.gate.holder(w.id()) == nil {
		v, err = t.reap(ctx, now, key, v, take)
	}
	if err != nil {
		return v, nil, err
	}
	return v, v.gate.holder(w.id()), nil
}

// leave takes a party off a gate, as a holder or as a waiter.
func (t *Table) leave(ctx context.Context, now time.Time, key Key, id partyID) ([]Run, error) {
	v, err := t.visit(ctx, now, key, func(g *gate, l *line, _ string) {
		g.dropHolder(id)
		g.dropWaiter(id)
		l.remove(id)
	})
	if err != nil {
		return nil, err
	}
	return v.wake(), nil
}

// reap checks the holders that are due, removes those that have no need of their place, and then
// applies the change.
func (t *Table) reap(ctx context.Context, now time.Time, key Key, v visit, then change) (visit, error) {
	if t.options.Holds == nil {
		return v, nil
	}
	var checked []holder
	dead := map[partyID]bool{}
	for _, h := range v.gate.Holders {
		if now.Sub(h.Checked) >= ReapInterval {
			// A holder that cannot be looked up keeps its place until the next check.
			holds, err := t.options.Holds(ctx, Claim{h.Run, v.gate.Admission, h.Node})
			checked, dead[h.id()] = append(checked, h), err == nil && !holds
		}
	}
	if len(checked) == 0 {
		return v, nil
	}
	reaped := false
	after, err := t.visit(ctx, now, key, func(g *gate, l *line, stamp string) {
		for _, was := range checked {
			switch h := g.unchanged(was); {
			case h == nil:
			case dead[was.id()]:
				g.dropHolder(was.id())
				reaped = true
			default:
				h.Checked = now.UTC()
			}
		}
		then(g, l, stamp)
	})
	after.moved = after.moved || v.moved || reaped
	return after, err
}

// Poll looks at every gate where this process has waiters, and returns the runs that should ask
// again. It is how a release by another process, or the death of a holder, is noticed.
func (t *Table) Poll(ctx context.Context, now time.Time) ([]Run, error) {
	t.mu.Lock()
	keys := slices.SortedFunc(maps.Keys(t.desks), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	t.mu.Unlock()

	var wake []Run
	var errs []error
	for _, key := range keys {
		runs, err := t.poll(ctx, now, key)
		wake, errs = append(wake, runs...), append(errs, err)
	}
	return tidy(wake, ""), errors.Join(errs...)
}

func (t *Table) poll(ctx context.Context, now time.Time, key Key) ([]Run, error) {
	var wake []Run
	look := func(_ *gate, l *line, _ string) { wake = append(wake, l.toAskAgain(now)...) }
	v, err := t.visit(ctx, now, key, look)
	if err == nil {
		v, err = t.reap(ctx, now, key, v, look)
	}
	if err != nil {
		return wake, err
	}
	wake = append(wake, v.wake()...)
	if idle := v.gate.Idle; !idle.IsZero() && now.Sub(idle) >= Patience/2 {
		// A roll call, before the absent are passed over.
		shares := v.gate.shares()
		for _, w := range v.gate.Queue {
			if !w.Present && !shares.full(w.Quota) {
				wake = append(wake, w.Run)
			}
		}
	}
	return wake, nil
}

// Forget takes a run out of this process's queues, because it is suspended or is now another's to
// drive. It keeps what it holds. The records follow at the next call that looks at them.
func (t *Table) Forget(runID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.desks {
		d.line.forget(runID)
	}
}

// tidy sorts runs into the order of a queue, without repeats and without the one that has that ID.
func tidy(runs []Run, except string) []Run {
	runs = slices.DeleteFunc(runs, func(r Run) bool { return r.ID == except })
	slices.SortFunc(runs, compareRuns)
	return slices.CompactFunc(runs, func(a, b Run) bool { return a.ID == b.ID })
}
