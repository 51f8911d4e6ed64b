package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/workflow"
)

// runner drives one run of an Engine. It has no goroutine: whatever concerns the run queues a pass.
type runner struct {
	shift   *shift
	ctx     context.Context
	cancel  context.CancelFunc
	retired chan struct{}

	// wakes counts the calls of wake that no pass has answered yet.
	wakes atomic.Int64
	job   func()
	// stale says that the stored run may have changed, and seize that it is to be taken from any
	// owner.
	stale, seize, drain atomic.Bool
	leaveBy             atomic.Pointer[time.Time]

	// turn guards the rest, but for the driver's inbox.
	turn chanLock
	driver
	// entry is the run's place in the store. Its Workflow is not kept.
	entry Entry
	// runID is that of the run whose functions may be running here.
	runID string
	timer *time.Timer
	// faults counts the store's errors in a row, and faultUntil is the end of the pause after them.
	faults     int
	faultUntil time.Time
	// heldUntil is the end of the pause for another engine's edit, asked for at heldVersion.
	heldUntil   time.Time
	heldVersion int64
	// parted says that the run is gone or another's.
	parted bool
}

func newRunner(s *shift, key Key) *runner {
	r := &runner{shift: s, retired: make(chan struct{}), turn: newChanLock()}
	r.ctx, r.cancel = context.WithCancel(s.ctx)
	r.core, r.keeper, r.key, r.job = s.core, r, key, r.work
	return r
}

// wake queues a pass, unless one is queued. It does not block.
func (r *runner) wake() {
	if r.wakes.Add(1) == 1 {
		r.shift.loops.add(r.job)
	}
}

func (r *runner) work() {
	wakes := r.wakes.Load()
	r.turn.lock()
	next, finished := r.pass()
	if finished && r.retire() {
		// The count stays above zero, so no pass is ever queued again.
		r.turn.unlock()
		return
	}
	again := reached(next, r.Now())
	if !again {
		r.setTimer(next)
	}
	r.turn.unlock()
	if again || r.wakes.Add(-wakes) > 0 {
		r.shift.loops.add(r.job)
	}
}

func (r *runner) setTimer(at time.Time) {
	switch {
	case r.timer == nil && at.IsZero():
	case r.timer == nil:
		r.timer = time.AfterFunc(at.Sub(r.Now()), r.wake)
	case at.IsZero():
		r.timer.Stop()
	default:
		r.timer.Reset(at.Sub(r.Now()))
	}
}

// retire removes the runner, unless it has just been asked to load the run again.
func (r *runner) retire() bool {
	s, leaving := r.shift, r.leaveBy.Load() != nil
	s.mu.Lock()
	if r.stale.Load() && !leaving {
		s.mu.Unlock()
		return false
	}
	delete(s.runners, r.key)
	s.mu.Unlock()
	r.setTimer(time.Time{})
	r.cancel()
	close(r.retired)
	if leaving {
		// Another call may have come to want the run meanwhile.
		s.take(r.key, r.seize.Load())
	}
	return true
}

// pass goes round the loop once. It returns when to do so again, or that there is no need.
func (r *runner) pass() (next time.Time, finished bool) {
	if r.leaveBy.Load() != nil {
		return time.Time{}, r.leave()
	}
	if !r.shift.members.leased() {
		return time.Time{}, false
	}
	if r.faults > 0 && r.faultUntil.After(r.Now()) {
		return r.faultUntil, false
	}
	if r.heldUntil.After(r.Now()) && !r.stale.Load() {
		return r.heldUntil, false
	}
	r.heldUntil = time.Time{}
	if err := r.guard("the engine", r.tend); err != nil {
		return r.stumble(err), false
	}
	r.faults = 0
	if !r.heldUntil.IsZero() {
		return r.heldUntil, false
	}
	if r.parted {
		r.collect()
		return r.entry.Due, len(r.busy) == 0 && r.entry.Due.IsZero()
	}
	return r.nextRound(r.Now()), false
}

func (r *runner) tend() error {
	e := r.shift.engine
	r.draining, r.lastVisit = r.drain.Load(), !e.durable && !e.started.Load()
	if r.stale.Swap(false) || r.wf == nil && (!r.parted || reached(r.entry.Due, r.Now())) {
		if err := r.reload(); err != nil {
			return err
		}
	}
	if r.parted || !r.heldUntil.IsZero() {
		return nil
	}
	if err := r.round(r.ctx); err != nil {
		return err
	}
	if r.done() {
		return r.close()
	}
	// The run is claimed even if there is nothing to do, so that no other engine looks at it.
	if err := r.fence(r.ctx); err != nil {
		return err
	}
	return r.protect(r.ctx, r.dispatch)
}

// stumble drops the machine after a failure of the store, and says when to load it again.
func (r *runner) stumble(err error) time.Time {
	r.unload()
	r.parted = false
	r.faults++
	r.faultUntil = r.Now()
	conflict := errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound)
	if !conflict || r.faults > 2 {
		r.faultUntil = r.faultUntil.Add(r.dice.backoff(r.faults, min(retryLimit, 2*r.Timeouts.Poll)))
	}
	if !conflict && r.faults == 1 && r.ctx.Err() == nil {
		r.Logger.Warn("the run waits for the store", "run", r.key.String(), "error", err)
	}
	return r.faultUntil
}

// reload takes up the stored run, or parts with it.
func (r *runner) reload() error {
	s := r.shift
	entry, err := s.engine.get(r.ctx, r.key)
	if errors.Is(err, ErrFormat) {
		if entry, err = s.engine.summary(r.ctx, r.key); err == nil || errors.Is(err, ErrFormat) {
			return r.declineRun(entry, ErrFormat)
		}
	}
	switch {
	case errors.Is(err, ErrNotFound):
		r.part()
		s.engine.subscribers.notify(r.key, true)
		return nil
	case err != nil:
		return err
	case r.wf != nil && entry.Version == r.entry.Version:
		return nil
	case !r.seize.Load() && !s.members.vacant(entry.Owner):
		r.part()
		return nil
	case entry.Owner == s.members.id && r.yield(entry):
		return nil
	}
	wf := entry.Workflow
	if err := r.cannotDrive(wf); err != nil {
		return r.declineRun(entry, err)
	}
	if state := wf.Status.Settle; state != nil && state.RunID != r.runID {
		r.abandonCalls(r.runID)
		r.runID = state.RunID
	}
	r.entry, r.parted = entry, false
	r.entry.Workflow, r.storeID, r.deleting = nil, *s.members.storeID.Load(), wf.DeletionTimestamp != nil
	if err := r.load(r.ctx, wf); err != nil {
		return err
	}
	if entry.Owner == s.members.id && entry.Due.IsZero() {
		r.fenced = true
		r.seize.Store(false)
	}
	return nil
}

// cannotDrive says why the run has to be left to another engine.
func (r *runner) cannotDrive(wf *workflow.Workflow) error {
	if err := checkFormat(wf); err != nil {
		return err
	}
	// To end a run takes none of its functions, but does take its executor.
	ending := wf.Status.Phase.Final() || wf.Spec.Shutdown == workflow.ShutdownTerminate
	if err := r.lacks(wf); err != nil && (!ending || errors.Is(err, errLacksExecutor)) {
		return err
	}
	return nil
}

func (r *runner) declineRun(entry Entry, why error) error {
	r.Logger.Warn("leaving the run to another engine", "run", r.key.String(), "reason", why)
	r.shift.decline(r.key, entry.Version)
	r.shift.engine.subscribers.refuse(r.key, fmt.Errorf("this engine cannot drive run %s: %w", r.key, why))
	r.part()
	if entry.Owner == r.shift.members.id {
		return r.handBack(r.ctx)
	}
	return nil
}

// part lets go of everything in this process that belongs to the run.
func (r *runner) part() {
	r.unload()
	r.abandonCalls(r.runID)
	r.parted, r.entry = true, Entry{}
}

// close deals with a run to which nothing more is owed: it deletes it, or leaves it until its next visit.
func (r *runner) close() error {
	e, visit := r.shift.engine, nextVisit(r.wf)
	e.subscribers.bequeath(r.wf, r.whole)
	defer e.subscribers.notify(r.key, true)
	switch {
	case r.deleting:
		err := e.stored(r.ctx, func(ctx context.Context) error { return r.Store.Delete(ctx, r.key, r.entry.Version) })
		if err != nil {
			return err
		}
		visit = time.Time{}
	case reached(expiry(r.wf), r.Now()):
		// The mark makes the deletion outlast a crash, and fail if the run has been retried.
		r.deleting = true
		r.wake()
		return r.driver.save(r.ctx, revision{wf: markDeleted(r.wf, metav1.NewTime(r.Now())), definition: true})
	case r.entry.Owner != "" || r.entry.Due.Sub(visit).Abs() >= time.Millisecond:
		if err := r.amend(r.ctx, func(*workflow.State) {}); err != nil {
			return err
		}
	}
	if r.part(); e.private {
		r.entry.Due = visit
	}
	return nil
}

// podAttempt returns the attempt of a Pod node of the loaded run, or nil.
func (r *runner) podAttempt(ctx context.Context, nodeID string) *Attempt {
	if r.turn.lockUnless(ctx) != nil {
		return nil
	}
	defer r.turn.unlock()
	if r.m != nil {
		if a := r.m.Attempt(nodeID); a != nil && a.Type == workflow.NodePod {
			return attemptOf(r.run, a)
		}
	}
	return nil
}

func (r *runner) save(ctx context.Context, change revision) error {
	e, entry := r.shift.engine, Entry{Version: r.entry.Version, Owner: r.shift.members.id}
	if settled(change.wf) && change.wf.DeletionTimestamp == nil && !r.collecting {
		entry.Owner, entry.Due = "", nextVisit(change.wf)
		e.subscribers.bequeath(change.wf, r.whole)
	}
	var err error
	if entry.Version, err = e.update(ctx, updateOf(entry, change)); err != nil {
		return err
	}
	r.entry = entry
	r.seize.Store(false)
	e.subscribers.notify(r.key, change.wf.Status.Phase.Final())
	return nil
}

func (r *runner) stored(ctx context.Context) (*workflow.Workflow, error) {
	entry, err := r.shift.engine.get(ctx, r.key)
	if err == nil && entry.Version != r.entry.Version {
		err = ErrConflict
	}
	return entry.Workflow, err
}

// patience spares the save that says "Running" of a function that is quick.
func (r *runner) patience(n news) time.Duration {
	if n.ended == 0 && !n.external {
		return 20 * time.Millisecond
	}
	return 0
}
