package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle/settle/engine/internal/shared"
	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// Engine runs workflows, and keeps them in a [Store]. It is safe for concurrent use.
//
// It has goroutines only during a call of [Engine.Start], [Engine.Run], [Engine.Retry] or
// [Engine.Delete]. Its other methods read or edit the stored run, so they work on any engine that
// shares the store, started or not.
type Engine struct {
	core *core
	// id becomes that of a store which has none.
	id string
	// private says that no other engine can have the store, and durable that it outlasts the process.
	private, durable bool

	// turn guards users, and the opening and closing of the shift.
	turn    chanLock
	users   int
	shift   atomic.Pointer[shift]
	started atomic.Bool

	subscribers subscribers
}

// New returns an engine, which does nothing until it is called.
func New(config Config) (*Engine, error) {
	e := &Engine{private: config.Store == nil && config.Records == nil, turn: newChanLock()}
	if config.Store == nil {
		config.Store = NewMemoryStore()
	}
	_, inMemory := config.Store.(*memoryStore)
	e.durable = !inMemory
	var err error
	if e.core, err = newCore(config); err != nil {
		return nil, err
	}
	if inMemory {
		// Saves cost next to nothing, and a small batch stays in the processor's cache.
		e.core.batch = 128
	}
	if e.core.Records == nil {
		e.core.Records = NewMemoryRecords()
	}
	e.id = e.core.dice.id()
	e.core.share(e.holds)
	return e, nil
}

// Start drives the store's runs, sharing them with the other engines on it, until ctx ends. It then
// lets Go functions finish for Timeouts.Drain, gives up its runs for others to go on with, and
// returns nil. It outlasts a store that is down.
func (e *Engine) Start(ctx context.Context) error {
	if !e.started.CompareAndSwap(false, true) {
		return errors.New("engine: Start is already running")
	}
	defer e.started.Store(false)
	s := e.enter(ctx)
	defer e.exit(s)
	s.serve(ctx)
	return nil
}

// Run submits a workflow, and drives it until it has ended and been cleaned up. It needs no Start,
// and takes up no other run. A workflow that fails is a result, not an error.
//
// If the store has a run of the same name and spec, Run takes that over at once and goes on with it.
//
// If ctx ends first, Run returns ctx's error with the run as it then stands. Under the memory store
// it first terminates the run, and waits for that. Under any other it leaves the run to be resumed.
func (e *Engine) Run(ctx context.Context, wf *workflow.Workflow, opts ...Option) (*workflow.Workflow, error) {
	o := optionsOf(opts)
	if o.tx != nil {
		return nil, errors.New("engine: Run cannot wait inside a transaction: use Submit")
	}
	stored, err := e.create(ctx, wf, o)
	if err != nil {
		return nil, err
	}
	key := KeyOf(stored)
	sub := e.subscribers.add(key, false)
	sub.exclusive = true
	defer sub.cancel()
	unpin := e.pin(ctx, key, true)

	done, err := e.await(ctx, sub, settled)
	cause := ctx.Err()
	if err == nil || cause == nil {
		unpin()
		return e.result(ctx, done, err)
	}
	ctx = context.WithoutCancel(ctx)
	if done, err = stored, nil; !e.durable {
		if err = e.Terminate(ctx, key); err == nil || errors.Is(err, ErrFinished) {
			done, err = e.await(ctx, sub, cleaned)
		}
	}
	unpin()
	done, err = e.result(ctx, done, err)
	if err != nil {
		return nil, errors.Join(cause, err)
	}
	return done, cause
}

// Submit validates a workflow, freezes the templates that it refers to, and stores it for a started
// engine to run. It returns the stored run, whose name is generated if wf has none. Any status of
// wf is discarded.
//
// An invalid workflow gives a [*workflow.ValidationError]. Submitting the same name and spec again
// returns the first run. The same name with another spec gives [ErrExists].
func (e *Engine) Submit(ctx context.Context, wf *workflow.Workflow, opts ...Option) (*workflow.Workflow, error) {
	o := optionsOf(opts)
	stored, err := e.create(ctx, wf, o)
	if err != nil {
		return nil, err
	}
	if o.tx == nil && stored.Status.Phase == workflow.Pending {
		e.prompt(KeyOf(stored))
	}
	return stored.DeepCopy(), nil
}

// Validate says why [Engine.Submit] would refuse the workflow. It stores nothing.
func (e *Engine) Validate(ctx context.Context, wf *workflow.Workflow, opts ...Option) error {
	_, err := e.begin(ctx, wf, optionsOf(opts))
	return err
}

// begin returns the run of a workflow as it is first stored.
func (e *Engine) begin(ctx context.Context, submitted *workflow.Workflow, o options) (*workflow.Workflow, error) {
	if submitted == nil {
		return nil, errors.New("engine: the workflow is nil")
	}
	bare := *submitted
	bare.Status = workflow.Status{}
	wf, id := e.core.prepare(bare.DeepCopy(), o), e.core.dice.id()
	wf.APIVersion, wf.Kind = cmp.Or(wf.APIVersion, workflow.APIVersion), cmp.Or(wf.Kind, "Workflow")
	wf.UID, wf.CreationTimestamp = types.UID(id), metav1.NewTime(workflow.At(e.core.Now()).Time)
	wf.ResourceVersion, wf.Generation, wf.DeletionTimestamp = "", 1, nil
	if wf.Name == "" {
		wf.Name = cmp.Or(wf.GenerateName, "workflow-") + e.core.dice.name(5)
	}
	frozen, err := e.core.resolve(ctx, wf)
	if err != nil {
		return nil, err
	}
	if err := checkKey(KeyOf(wf)); err != nil {
		return nil, err
	}
	return machine.Begin(wf, frozen, id), nil
}

func checkKey(key Key) error {
	var problems []workflow.Problem
	if faults := validation.IsDNS1123Subdomain(key.Name); len(faults) > 0 {
		problems = append(problems, workflow.Problem{Path: "metadata.name", Message: strings.Join(faults, "; ")})
	}
	if faults := validation.IsDNS1123Label(key.Namespace); len(faults) > 0 {
		problems = append(problems, workflow.Problem{Path: "metadata.namespace", Message: strings.Join(faults, "; ")})
	}
	if len(problems) > 0 {
		return &workflow.ValidationError{Problems: problems}
	}
	return nil
}

// create stores a new run, or finds the same one. It returns it without nodes.
func (e *Engine) create(ctx context.Context, wf *workflow.Workflow, o options) (*workflow.Workflow, error) {
	var store Transaction = e.core.Store
	if o.tx != nil {
		store = o.tx
	}
	// A generated name may be taken, and a run that exists may be gone by the time it is read.
	const tries = 8
	for try := 1; ; try++ {
		begun, err := e.begin(ctx, wf, o)
		if err != nil {
			return nil, err
		}
		_, err = store.Create(ctx, Entry{Workflow: begun, Due: e.core.Now()})
		switch {
		case err == nil:
			return begun, nil
		case !errors.Is(err, ErrExists) || try == tries:
			return nil, err
		case wf.Name == "":
			continue
		}
		existing, err := store.Get(ctx, KeyOf(begun))
		if err == nil {
			return sameRun(existing.Workflow, begun)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
}

func sameRun(existing, begun *workflow.Workflow) (*workflow.Workflow, error) {
	if err := checkFormat(existing); err != nil {
		return nil, err
	}
	switch state := existing.Status.Settle; {
	case existing.DeletionTimestamp != nil:
		return nil, fmt.Errorf("run %s %w, and is being deleted", KeyOf(existing), ErrExists)
	case state == nil || state.SpecHash != begun.Status.Settle.SpecHash:
		return nil, fmt.Errorf("run %s %w, with another spec", KeyOf(existing), ErrExists)
	}
	return withoutNodes(existing), nil
}

// holds tells the reaper, from the stored run, whether a place is still needed.
func (e *Engine) holds(ctx context.Context, claim shared.Claim) (bool, error) {
	key := Key{claim.Run.Namespace, claim.Run.Name}
	entry, err := e.summary(ctx, key)
	if err == nil && lives(claim, entry.Workflow) && !claim.Admission {
		entry, err = e.get(ctx, key)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return false, nil
	case err != nil || !lives(claim, entry.Workflow):
		return false, err
	case claim.Admission || machine.HoldsLock(entry.Workflow, claim.NodeID):
		return true, nil
	}
	// The owner may be about to save that it holds the lock. This write makes that save fail.
	entry.Due = e.core.Now()
	if _, err = e.update(ctx, Update{Entry: entry}); err == nil {
		e.prompt(key)
	}
	return false, err
}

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

// chanLock is a mutex for which a context can stop waiting, and which may be held across I/O.
type chanLock chan struct{}

func newChanLock() chanLock { return make(chanLock, 1) }
func (l chanLock) lock()    { l <- struct{}{} }
func (l chanLock) unlock()  { <-l }

func (l chanLock) lockUnless(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
