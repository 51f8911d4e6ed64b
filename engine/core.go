package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/engine/internal/shared"
	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// core is what the runs of one Engine or Reconciler share.
type core struct {
	Config
	funcs, http *callRunner
	gates       gates
	// table is nil without Records.
	table *shared.Table
	dice  *dice
	// batch is about how many nodes a run creates between two saves, or 0 for the default.
	batch int

	// queuedRuns counts the runs that may be in line for a lock or admission, and linedUp signals
	// another.
	queuedRuns atomic.Int64
	linedUp    chan struct{}

	lastIndexed atomic.Pointer[attemptIndex]

	// waker, while set, makes a run go round its loop soon, and ask again for what it was
	// refused. It does not block.
	waker atomic.Pointer[func(Key)]
	// watchedSince is set while the executor's Watch runs.
	watchedSince atomic.Pointer[time.Time]
}

func newCore(config Config) (*core, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &core{
		Config:  config,
		linedUp: make(chan struct{}, 1),
		funcs:   newFuncExecutor(config.Funcs, config.Logger),
		http:    newHTTPExecutor(config.HTTPClient, config.Logger),
		dice:    &dice{rand: rand.New(config.Rand)},
	}
	c.gates = gates{core: c, byNamespace: map[string]*gate{}}
	return c, nil
}

func (c *core) machineOptions() machine.Options {
	return machine.Options{
		MaxNodes:     c.Limits.Nodes,
		MaxLoopItems: c.Limits.LoopItems,
		MaxBytes:     c.Limits.Bytes,
		Batch:        c.batch,
		StopGrace:    c.Timeouts.Stop,
		OutputGrace:  c.Timeouts.Outputs,
		Admission:    c.Limits.Runs > 0 || c.RunLimit != nil,
	}
}

func checkFormat(wf *workflow.Workflow) error {
	if state := wf.Status.Settle; state != nil && state.Version > workflow.FormatVersion {
		return fmt.Errorf("run %s is %w: it has format %d", KeyOf(wf), ErrFormat, state.Version)
	}
	return nil
}

// loadMachine survives any status, and gives this package's errors.
func (c *core) loadMachine(wf *workflow.Workflow) (m *machine.Machine, err error) {
	if err := checkFormat(wf); err != nil {
		return nil, err
	}
	if malformed := wf.Status.Malformed; malformed != nil {
		return nil, errors.New(malformed.Cause)
	}
	err = c.guard("loading the run", func() (err error) {
		m, err = machine.Load(wf, c.machineOptions())
		return err
	})
	return m, err
}

// runnerFor returns what runs nodes of that type in this process, or nil.
func (c *core) runnerFor(kind workflow.NodeType) *callRunner {
	switch kind {
	case workflow.NodePlugin:
		return c.funcs
	case workflow.NodeHTTP:
		return c.http
	}
	return nil
}

func (c *core) executorFor(kind workflow.NodeType) Executor {
	if runner := c.runnerFor(kind); runner != nil {
		return runner
	}
	if c.Executor == nil {
		return noExecutor{}
	}
	return c.Executor
}

// wake reports whether the run will be woken, which needs an active Engine or Reconciler.Watch.
func (c *core) wake(key Key) bool {
	wake := c.waker.Load()
	if wake != nil {
		(*wake)(key)
	}
	return wake != nil
}

// watch passes on the executors' changes until ctx ends, and returns once they have all let go.
func (c *core) watch(ctx context.Context, changed func(Change)) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	for _, runner := range []*callRunner{c.funcs, c.http} {
		watchers.Go(func() { _ = runner.Watch(ctx, changed) })
	}
	watcher, ok := c.Executor.(Watcher)
	for ok {
		since := c.Now()
		c.watchedSince.Store(&since)
		err := c.guard("the executor's Watch", func() error { return watcher.Watch(ctx, changed) })
		c.watchedSince.Store(nil)
		if ctx.Err() != nil {
			return
		}
		c.Logger.Warn("cannot watch attempts, so polling them", "error", err)
		changed(Change{})
		ok = sleep(ctx, c.Timeouts.Sweep)
	}
}

// resyncInterval is how long attempts may go unobserved. A watch earns its trust over time, since
// nothing says when it has begun to deliver.
func (c *core) resyncInterval(now time.Time) time.Duration {
	since := c.watchedSince.Load()
	if since == nil {
		return c.Timeouts.Poll
	}
	return min(max(now.Sub(*since), c.Timeouts.Poll), c.Timeouts.Resync)
}

// panicError is a panic that was recovered.
type panicError struct {
	where string
	cause string
}

func (e *panicError) Error() string { return "panic in " + e.where + ": " + e.cause }

// guard turns a panic of f into its error.
func (c *core) guard(where string, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &panicError{where, fmt.Sprint(cause)}
			c.Logger.Error("recovered from a panic", "in", where, "stack", string(debug.Stack()))
		}
	}()
	return f()
}

// call guards and bounds a call of the user's code. One that is cut short gives a [*WaitError].
func (c *core) call(ctx context.Context, where string, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeouts.Call)
	defer cancel()
	err := c.guard(where, func() error { return f(ctx) })
	if err != nil && ctx.Err() != nil && asWait(err) == nil {
		return &WaitError{Err: err}
	}
	return err
}

func asWait(err error) *WaitError {
	wait, _ := errors.AsType[*WaitError](err)
	return wait
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// signal does not block. The channel has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// every calls f after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func(context.Context)) {
	for sleep(ctx, interval) {
		f(ctx)
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// reached reports whether t is set, and not after now.
func reached(t, now time.Time) bool {
	return !t.IsZero() && !t.After(now)
}

// dice is a source of randomness for many goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

// name returns n characters that are valid anywhere in a Kubernetes name, and spell no word.
func (d *dice) name(n int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	d.mu.Lock()
	defer d.mu.Unlock()
	name := make([]byte, n)
	for i := range name {
		name[i] = alphabet[d.rand.IntN(len(alphabet))]
	}
	return string(name)
}

// id returns a name of about 95 random bits.
func (d *dice) id() string { return d.name(20) }

// backoff is the pause after that many failures in a row. It doubles up to limit, and is then
// shortened at random by up to a half.
func (d *dice) backoff(failures int, limit time.Duration) time.Duration {
	const first = 50 * time.Millisecond
	pause := min(first<<min(max(failures-1, 0), 20), limit)
	d.mu.Lock()
	defer d.mu.Unlock()
	return pause - time.Duration(d.rand.Int64N(int64(pause/2)+1))
}
