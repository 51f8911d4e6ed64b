package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle/settle/workflow"
)

const (
	// atOnce is the least RequeueAfter, since zero asks for no pass.
	atOnce = time.Nanosecond
	// stalePause is how soon to come back when the object was stale.
	stalePause = 100 * time.Millisecond
	// staleLimit is how long after a save the versions that it replaced are passed over unseen.
	staleLimit = 5 * time.Second
	// idleLimit is how long an object is cached without a pass.
	idleLimit = time.Hour
)

// object is what a Reconciler caches of one run.
type object struct {
	reconciler *Reconciler
	// usedAt is guarded by the reconciler's lock.
	usedAt time.Time

	// turn guards the rest, but for the driver's inbox.
	turn chanLock
	driver
	// request is that of the pass under way.
	request request
	// saved is the whole run as it was last saved or loaded.
	saved *workflow.Workflow
	// version is its resource version, if that is known, and replaced those before it.
	version  string
	replaced []string
	savedAt  time.Time
	saveTook time.Duration
	// inFlight counts the attempts that had no outcome at the last save.
	inFlight int
	// latest is the run that was last saved here. Only that can have calls in this process.
	latest endingID
	// unsaved says that the loaded run was begun or reopened in memory.
	unsaved bool
	// spent takes the object out of the cache.
	spent bool
}

// request is the arguments of a pass.
type request struct {
	wf      *workflow.Workflow
	save    SaveFunc
	options options
	// finalize says that the object is being deleted.
	finalize bool
}

func (r *Reconciler) cached(key Key) *object {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.objects[key]
}

func (r *Reconciler) keys() []Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.objects))
}

// open returns the request's object, for the caller alone until it calls close.
func (r *Reconciler) open(ctx context.Context, req request) (*object, error) {
	if req.wf == nil || req.wf.Name == "" || req.save == nil {
		return nil, errors.New("engine: a pass needs a workflow with a name, and a SaveFunc")
	}
	if err := req.options.checkForReconciler(); err != nil {
		return nil, err
	}
	key := r.core.qualify(KeyOf(req.wf))
	for {
		o, idle := r.use(key)
		for _, key := range idle {
			r.Forget(key)
		}
		if err := o.turn.lockUnless(ctx); err != nil {
			return nil, err
		}
		if !o.spent {
			o.request, o.owner, o.deleting = req, req.options.owner, req.finalize
			o.storeID = string(req.wf.UID)
			if o.owner != nil {
				o.storeID = string(o.owner.UID)
			}
			if req.finalize {
				// The garbage collector would delete an exit handler's pod whose owner is going.
				o.owner = nil
			}
			return o, nil
		}
		o.turn.unlock()
	}
}

// use finds or adds an object, and now and then lists those that have been idle for too long.
func (r *Reconciler) use(key Key) (o *object, idle []Key) {
	now := r.core.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if o = r.objects[key]; o == nil {
		o = &object{reconciler: r, turn: newChanLock()}
		o.core, o.keeper, o.key = r.core, o, key
		r.objects[key] = o
	}
	if o.usedAt = now; now.Sub(r.prunedAt) > idleLimit {
		r.prunedAt = now
		for key, other := range r.objects {
			if now.Sub(other.usedAt) > max(idleLimit, 2*r.core.Timeouts.Resync, 2*r.core.Timeouts.Sweep) {
				idle = append(idle, key)
			}
		}
	}
	return o, idle
}

func (o *object) close() {
	defer o.turn.unlock()
	if o.request = (request{}); !o.spent {
		return
	}
	o.unload()
	o.abandonCalls(o.latest.runID)
	r := o.reconciler
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.objects[o.key] == o {
		delete(r.objects, o.key)
	}
}

// superseded reports whether this reconciler has itself just replaced that version of the object.
func (o *object) superseded(wf *workflow.Workflow) bool {
	return slices.Contains(o.replaced, wf.ResourceVersion) && wf.UID == o.saved.UID && o.Now().Sub(o.savedAt) < staleLimit
}

// current reports whether the cached machine is that of wf's status.
func (o *object) current(wf *workflow.Workflow) bool {
	if o.wf == nil || wf.UID != o.saved.UID {
		return false
	}
	is, was := wf.Status, o.saved.Status
	if is.Phase != was.Phase || is.Settle == nil || was.Settle == nil || is.Settle.RunID != was.Settle.RunID {
		return false
	}
	return o.version != "" && wf.ResourceVersion == o.version || reflect.DeepEqual(is, was)
}

func (o *object) save(ctx context.Context, change revision) error {
	// The caller's own name and spec go back to it, whatever the options made of them.
	given, wf := o.request.wf, *change.wf
	wf.Namespace, wf.Spec = given.Namespace, given.Spec
	if change.stepped {
		status := o.m.Snapshot().Status
		wf.Status.Nodes, wf.Status.TaskResultsCompletionStatus = status.Nodes, status.TaskResultsCompletionStatus
	} else if wf.Status.Nodes = withChanges(o.saved.Status.Nodes, change); len(change.removed) == 0 {
		wf.Status.TaskResultsCompletionStatus = o.saved.Status.TaskResultsCompletionStatus
	}
	saved, began := wf, o.Now()
	err := o.guard("the SaveFunc", func() error { return o.request.save(ctx, &wf) })
	switch {
	case apierrors.IsConflict(err):
		return fmt.Errorf("%w: %w", ErrConflict, err)
	case apierrors.IsRequestEntityTooLargeError(err):
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	case err != nil:
		return err
	}
	change.wf.ResourceVersion = wf.ResourceVersion
	o.noteSave(&saved, wf.ResourceVersion, change.stepped)
	o.saveTook = o.savedAt.Sub(began)
	return nil
}

// noteSave takes over a run that is now stored. Its version is the old one if the SaveFunc tells none.
func (o *object) noteSave(wf *workflow.Workflow, version string, stepped bool) {
	if version != wf.ResourceVersion {
		const remembered = 32
		if wf.ResourceVersion != "" {
			o.replaced = append(o.replaced[max(len(o.replaced)-remembered, 0):], wf.ResourceVersion)
		}
		o.version, wf.ResourceVersion = version, version
	} else if stepped || !reflect.DeepEqual(wf.Status, o.saved.Status) {
		o.version = ""
	}
	if o.latest.runID != endingOf(wf).runID {
		o.abandonCalls(o.latest.runID)
	}
	o.saved, o.savedAt, o.latest = wf, o.Now(), endingOf(wf)
	if stepped {
		o.inFlight = len(o.m.InFlight())
	}
}

func (o *object) stored(context.Context) (*workflow.Workflow, error) {
	wf := *o.saved
	if o.wf != nil {
		wf.ObjectMeta = o.wf.ObjectMeta
	}
	return &wf, nil
}

// smallRun is the most nodes of a run whose saves cost too little to put off.
const smallRun = 200

// patience spreads the cost of a save, which grows with the run, over many attempts. Work that
// could start waits only while most of the attempts in flight go on.
func (o *object) patience(n news) time.Duration {
	var pause time.Duration
	switch {
	case o.watchedSince.Load() == nil:
	case n.ended == 0:
		pause = 2 * time.Second
	case n.ended < o.inFlight:
		// The busier the server, the longer it is worth waiting for the others.
		pause = min(2*o.saveTook, time.Second)
	}
	if o.nodes > smallRun && 4*n.ended < o.inFlight {
		pause = max(pause, min(time.Duration(o.nodes)*100*time.Microsecond, 5*time.Second))
	}
	return pause
}
