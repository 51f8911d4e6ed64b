package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/workflow"
)

// Config configures an [Engine] or a [Reconciler]. The zero value works.
type Config struct {
	// Executor runs container, script, container set and resource templates. Without one they are
	// refused.
	Executor Executor
	// NeedsRelease, if set, says at once whether the Executor's Release of a run that has just ended has
	// anything to do that takes time, or must be repeated after a crash. If not, Release is called only once,
	// and a run that owes nothing else is saved once less.
	NeedsRelease func(Release) bool
	// Funcs are the Go functions that plugin templates call, by name.
	Funcs map[string]Func
	// HTTPClient sends the requests of http templates. Without one they are refused.
	HTTPClient *http.Client

	// Store keeps an Engine's runs. The default keeps them in memory.
	Store Store
	// Records keeps what spans runs. The default is the result of the Store's method
	// "Records() Records", if it has one. An Engine needs them, and all that share a store must
	// share them. A Reconciler without them refuses locks and memoize.
	Records Records
	// Source supplies the templates and ConfigMaps that workflows refer to.
	Source Source
	// Secrets supplies the Secrets from which http templates take headers. Without it those are refused.
	Secrets SecretSource

	// Namespace is that of workflows and keys which name none, and holds the engine's own records.
	// The default is the result of the Executor's method "Namespace() string", or else "default".
	Namespace string
	// Defaults supplies what a workflow's spec leaves out.
	Defaults *workflow.Spec
	// RunLimit caps the runs that go at once among those with the same key, such as a customer.
	// A limit of zero is none. It must give the same key each time that it sees a run.
	RunLimit func(*workflow.Workflow) (key string, limit int)
	// CrossNamespaceLocks lets a workflow use a mutex or semaphore of another namespace. Without
	// it, nothing that a workflow locks, caches or looks up is outside its own.
	CrossNamespaceLocks bool
	// FindRun lets a Reconciler free the locks and places of runs that were deleted without
	// [Reconciler.Finalize]. It must read past any cache, and return [ErrNotFound] for a run that
	// is gone.
	FindRun func(ctx context.Context, key Key) (*workflow.Workflow, error)
	// ListRuns lets artifact GC spare what other runs need. The default is [ListRunsOf] the Store. A
	// Reconciler without it deletes only the keys that have the run's UID or name in them.
	ListRuns RunLister

	// Logger gets what the engine does, and never a parameter's value. The default discards it.
	Logger *slog.Logger
	// OnEvent is told of each change once it is stored: in order for each run, and concurrently
	// across runs. It holds up the run, so it must not block, or call the engine.
	OnEvent func(Event)
	// OnComplete is called after every ending of a run, until it returns nil, also across crashes.
	// The RunID and Generation in Status.Settle identify the ending. It cannot change the verdict.
	OnComplete func(ctx context.Context, wf *workflow.Workflow) error

	Limits   Limits
	Timeouts Timeouts

	// Now is the clock, for simulating a Reconciler. An Engine waits on real timers, so test one
	// with testing/synctest instead.
	Now func() time.Time
	// Rand makes run IDs, generated names and jitter. Set it only to make a test repeatable.
	Rand rand.Source
}

// Limits bound how much happens at once. Zero fields take their defaults.
type Limits struct {
	// Runs caps the runs that go at once, over all engines that share [Records]. The others wait
	// in order of priority, then age. The default is no cap.
	Runs int
	// Launches is how many calls may be starting or releasing attempts at once: in an Engine, or
	// in one pass of a Reconciler. With 1, a pass stays on its caller's goroutine. The default is 32.
	Launches int
	// Funcs is how many Go functions and HTTP requests may run at once in an Engine or Reconciler.
	// Further attempts wait, and runs take turns. The default is 1024. See also [Func.WithLimit].
	Funcs int
	// Nodes bounds the nodes of a run, and LoopItems the items of one loop. The defaults are two
	// million and one million.
	Nodes, LoopItems int
	// Bytes bounds the size of the values that a run holds. The default is 1 GiB.
	Bytes int
}

// Timeouts bound the waits on infrastructure. Zero fields take their defaults.
type Timeouts struct {
	// Launch is how long an attempt's launch may be refused. Where attempts queue, as for a quota,
	// it counts from the last launch that succeeded. The default is 30 minutes.
	Launch time.Duration
	// Lookup is how long a ConfigMap, template or record may be unreadable, or an executor unable
	// to observe. The default is 5 minutes.
	Lookup time.Duration
	// Stop is the grace period of an attempt whose executor names none, and of a Go function whose
	// run is terminated. The default is 30 seconds.
	Stop time.Duration
	// Outputs is how long the outputs of an attempt that has ended may be unreadable. The default is
	// 30 seconds.
	Outputs time.Duration
	// Cleanup is how long to try releasing what a finished run holds, and deleting its artifacts. The
	// default is 10 minutes.
	Cleanup time.Duration
	// Call bounds one call of an Executor, Store, Records, Source or OnComplete. The default is a
	// minute.
	Call time.Duration
	// Lease is how soon other engines take over the runs of one that has gone silent. The default
	// is 30 seconds.
	Lease time.Duration
	// Drain is how long Go functions and HTTP requests may go on after the context of
	// [Engine.Start] has ended. The default is 30 seconds, and a negative value is no time.
	Drain time.Duration
	// Poll is how often to look at what cannot be watched: an executor that is no [Watcher], and
	// the runs, edits and locks of other engines. For those it is the longest pause: an engine looks
	// sooner while it finds work there. The default is a second.
	Poll time.Duration
	// Resync is how often to observe the attempts of a [Watcher], in case it missed a change. The
	// default is a minute.
	Resync time.Duration
	// Sweep is how often to look for resources whose run is gone. The default is 10 minutes.
	Sweep time.Duration
}

// withDefaults fills in the config, or says what is wrong with it.
func (c Config) withDefaults() (Config, error) {
	var problems []error
	if l := c.Limits; min(l.Runs, l.Launches, l.Funcs, l.Nodes, l.LoopItems, l.Bytes) < 0 {
		problems = append(problems, errors.New("engine: Config.Limits has a negative field"))
	}
	c.Limits.Launches = cmp.Or(c.Limits.Launches, 32)
	c.Limits.Funcs = cmp.Or(c.Limits.Funcs, 1024)
	for name, fn := range c.Funcs {
		if fn.limit < 0 {
			problems = append(problems, fmt.Errorf("engine: Config.Funcs[%q] has a negative limit", name))
		}
	}

	t := &c.Timeouts
	t.Drain = cmp.Or(t.Drain, 30*time.Second)
	for _, field := range []struct {
		name     string
		value    *time.Duration
		fallback time.Duration
	}{
		{"Launch", &t.Launch, 30 * time.Minute},
		{"Lookup", &t.Lookup, 5 * time.Minute},
		{"Stop", &t.Stop, 30 * time.Second},
		{"Outputs", &t.Outputs, 0},
		{"Cleanup", &t.Cleanup, 10 * time.Minute},
		{"Call", &t.Call, time.Minute},
		{"Lease", &t.Lease, 30 * time.Second},
		{"Poll", &t.Poll, time.Second},
		{"Resync", &t.Resync, time.Minute},
		{"Sweep", &t.Sweep, 10 * time.Minute},
	} {
		if *field.value < 0 {
			problems = append(problems, fmt.Errorf("engine: Config.Timeouts.%s is negative", field.name))
		}
		*field.value = cmp.Or(*field.value, field.fallback)
	}

	if e, ok := c.Executor.(interface{ Namespace() string }); ok && c.Namespace == "" {
		c.Namespace = e.Namespace()
	}
	c.Namespace = cmp.Or(c.Namespace, metav1.NamespaceDefault)
	if c.Records == nil {
		c.Records = recordsOf(c.Store)
	}
	if c.Source == nil {
		c.Source = Sources()
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Rand == nil {
		c.Rand = rand.NewPCG(rand.Uint64(), rand.Uint64())
	}
	return c, errors.Join(problems...)
}
