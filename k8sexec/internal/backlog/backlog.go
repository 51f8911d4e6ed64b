// Package backlog removes the finalizers of finished pods when the API server has time for that, so
// that a burst of tasks is not slowed by the writes that tidy up after it.
package backlog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"

	"github.com/settle/settle/internal/fifo"
	"github.com/settle/settle/k8sexec/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

const (
	// quiet is how long no pod must have been created or added for the backlog to be worked off.
	quiet = time.Second
	// patience is the longest that a pod waits for that.
	patience = time.Minute
	// flushTime is how long the backlog may hold up a shutdown.
	flushTime = 5 * time.Second
	// tryTime keeps a request that hangs from holding a worker for good.
	tryTime = 30 * time.Second
	workers = 16
)

// Backlog holds the pods whose outcomes are stored, and that still have the finalizer. It is safe for
// concurrent use.
type Backlog struct {
	remove func(context.Context, podstate.Pod) error
	added  chan struct{}

	mu   sync.Mutex
	held map[podstate.Pod]struct{}
	// line has the pods that wait for their turn. Some may no longer be held.
	line fifo.Queue[entry]
	// urgent has the pods that were deleted, and those whose first try failed. It is nil unless Run is running.
	urgent urgentQueue
	busyAt time.Time
}

type urgentQueue = workqueue.TypedRateLimitingInterface[podstate.Pod]

type entry struct {
	pod podstate.Pod
	due time.Time
}

// New returns a backlog that removes a finalizer by calling remove.
func New(remove func(context.Context, podstate.Pod) error) *Backlog {
	return &Backlog{remove: remove, added: make(chan struct{}, 1), held: map[podstate.Pod]struct{}{}}
}

// Add takes a pod on. It reports false, and does not, unless [Backlog.Run] is running.
func (b *Backlog) Add(pod podstate.Pod) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, held := b.held[pod]; held || b.urgent == nil {
		return held
	}
	b.held[pod] = struct{}{}
	b.busyAt = time.Now()
	b.line.Push(entry{pod: pod, due: b.busyAt.Add(patience)})
	select {
	case b.added <- struct{}{}:
	default:
	}
	return true
}

// Yield says that a pod is being created, which goes first.
func (b *Backlog) Yield() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busyAt = time.Now()
}

// Notice takes in a change of any pod. One that somebody has deleted must not be kept waiting.
func (b *Backlog) Notice(state *podstate.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	pod := state.Where()
	switch _, held := b.held[pod]; {
	case !state.HasFinalizer:
		delete(b.held, pod)
	case held && state.Deleting:
		b.urgent.Add(pod)
	}
}

// Run works the backlog off until ctx ends, and then makes a short last effort. While one call runs,
// another returns at once.
func (b *Backlog) Run(ctx context.Context) {
	urgent := b.open()
	if urgent == nil {
		return
	}
	var hurrying sync.WaitGroup
	for range workers {
		hurrying.Go(func() { b.hurry(ctx, urgent) })
	}
	var tries errgroup.Group
	tries.SetLimit(workers)
	for pod, ok := b.awaitTurn(ctx); ok; pod, ok = b.awaitTurn(ctx) {
		tries.Go(func() error {
			b.try(ctx, urgent, pod)
			return nil
		})
	}
	urgent.ShutDown()
	hurrying.Wait()
	_ = tries.Wait() // None fails.
	b.flush(context.WithoutCancel(ctx), b.close())
}

func (b *Backlog) open() urgentQueue {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.urgent != nil {
		return nil
	}
	b.urgent = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[podstate.Pod](quiet, patience))
	return b.urgent
}

// close returns the pods that are still held.
func (b *Backlog) close() []podstate.Pod {
	b.mu.Lock()
	defer b.mu.Unlock()
	left := slices.Collect(maps.Keys(b.held))
	clear(b.held)
	b.line = fifo.Queue[entry]{}
	b.urgent = nil
	return left
}

// flush leaves what fails, or does not fit in its time, to whoever sweeps up after a crash.
func (b *Backlog) flush(ctx context.Context, pods []podstate.Pod) {
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	workqueue.ParallelizeUntil(ctx, workers, len(pods), func(i int) { _ = b.remove(ctx, pods[i]) })
}

func (b *Backlog) hurry(ctx context.Context, urgent urgentQueue) {
	for pod, closed := urgent.Get(); !closed; pod, closed = urgent.Get() {
		b.try(ctx, urgent, pod)
		urgent.Done(pod)
	}
}

// awaitTurn returns the first pod in line, at a quiet moment or when it is due. It reports false once ctx has ended.
func (b *Backlog) awaitTurn(ctx context.Context) (podstate.Pod, bool) {
	for ctx.Err() == nil {
		pod, later, ok := b.takeFirst()
		if ok {
			return pod, true
		}
		select {
		case <-ctx.Done():
		case <-b.added:
		case <-later:
		}
	}
	return podstate.Pod{}, false
}

// takeFirst returns the first pod if its turn has come. Otherwise later says when to ask again, and is nil
// while the line is empty.
func (b *Backlog) takeFirst() (pod podstate.Pod, later <-chan time.Time, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.line.Len() == 0 {
		return pod, nil, false
	}
	if pause := min(time.Until(b.busyAt.Add(quiet)), time.Until(b.line.Peek().due)); pause > 0 {
		return pod, time.After(pause), false
	}
	return b.line.Pop().pod, nil, true
}

// try removes the pod's finalizer, if that is still to do. It gives up only on an error that will not pass.
func (b *Backlog) try(ctx context.Context, urgent urgentQueue, pod podstate.Pod) {
	ctx, cancel := context.WithTimeout(ctx, tryTime)
	defer cancel()
	if b.isHeld(pod) {
		if err := b.remove(ctx, pod); apierror.Transient(err) || err != nil && ctx.Err() != nil {
			urgent.AddRateLimited(pod)
			return
		}
	}
	urgent.Forget(pod)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.held, pod)
}

func (b *Backlog) isHeld(pod podstate.Pod) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, held := b.held[pod]
	return held
}
