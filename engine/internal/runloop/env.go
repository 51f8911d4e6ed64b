package runloop

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle/settle/engine/internal/fault"
	"github.com/settle/settle/engine/internal/inproc"
	"github.com/settle/settle/engine/internal/locks"
	"github.com/settle/settle/engine/internal/quarantine"
	"github.com/settle/settle/engine/internal/random"
	"github.com/settle/settle/engine/internal/runstate"
	"github.com/settle/settle/engine/internal/throttle"
	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/internal/record"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// MaxRetryPause is the longest pause before a call that failed is made again.
const MaxRetryPause = 10 * time.Second

// Run identifies a run to an executor. Its fields are those of engine.Run. It is replaced and
// never changed, so calls in flight can share it.
type Run struct {
	Key        types.NamespacedName
	ID         string
	Generation int
	Store      string
	NameSuffix string
	Owner      *metav1.OwnerReference
	Spec       *workflow.Spec
}

// Release says what an executor is to free. Its fields are those of engine.Release.
type Release struct {
	Run     *Run
	Attempt *machine.Attempt
	Phase   workflow.Phase
	Purge   bool
}

// Executor is the loop's view of an engine.Executor.
type Executor interface {
	Start(ctx context.Context, run *Run, attempt *machine.Attempt) error
	Observe(ctx context.Context, run *Run, attempts []*machine.Attempt) ([]taskresult.Report, error)
	Stop(ctx context.Context, run *Run, attempt *machine.Attempt) error
	Release(ctx context.Context, release Release) error
}

// Source supplies what a run refers to.
type Source interface {
	// ConfigMap returns a ConfigMap, or [fault.ErrNotFound].
	ConfigMap(ctx context.Context, key types.NamespacedName) (*corev1.ConfigMap, error)
	// Templates returns the template that ref names and all that it reaches, checked and frozen.
	Templates(ctx context.Context, namespace string, ref workflow.TemplateRef, spec *workflow.Spec) (map[string]*workflow.Template, error)
}

// Timeouts has the fields of engine.Timeouts, with their defaults filled in.
type Timeouts struct {
	Launch, Lookup, Stop, Outputs, Cleanup, Call, Lease, Drain, Poll, Resync, Sweep time.Duration
}

// Config is an engine.Config in the loop's terms.
type Config struct {
	// Executor is nil if the engine runs no pods.
	Executor Executor
	// NeedsRelease says whether the release of a run that ends in that phase has to be stored as owed. If it is nil, all do.
	NeedsRelease func(run *Run, phase workflow.Phase) bool
	// WatchExecutor reports changes of attempts until ctx ends. It is nil if they have to be polled.
	WatchExecutor func(ctx context.Context, changed func(run types.NamespacedName, nodeID string)) error
	// CallInProcess carries out an attempt at a Go function or an HTTP request.
	CallInProcess func(ctx context.Context, run *Run, attempt *machine.Attempt) taskresult.Report
	// InProcessLimits caps the calls of CallInProcess at once.
	InProcessLimits inproc.Limits
	Source          Source
	Artifacts       ArtifactConfig

	// Records and Locks are nil if runs can have no locks, admission or memoized results.
	Records record.Store
	Locks   *locks.Table
	// Quota returns the cap on concurrent runs that the run counts against.
	Quota               func(*workflow.Workflow) locks.Quota
	CrossNamespaceLocks bool

	// Lacks names the Go function or the HTTP client that a template needs and the engine does not
	// have, or returns nil. The field may be nil.
	Lacks func(*workflow.Template) error

	// Events and OnComplete may be nil.
	Events     Events
	OnComplete func(ctx context.Context, wf *workflow.Workflow) error
	// OnScheduledComplete takes the place of OnComplete for the runs of schedules. It may be nil.
	OnScheduledComplete func(ctx context.Context, wf *workflow.Workflow) error

	Machine machine.Options
	// Launches is how many calls may be starting or releasing attempts at once.
	Launches int
	Timeouts Timeouts

	Logger *slog.Logger
	Guard  fault.Guard
	Now    func() time.Time
	Rand   *random.Locked
}

// Env is what all the loops of one Engine or Reconciler share. It is safe for concurrent use.
type Env struct {
	Config
	// InProcess runs the Go functions and HTTP requests.
	InProcess *inproc.Runner
	// Slots has the places for them.
	Slots *inproc.Slots
	// Notifier tells runs of changes between their passes.
	Notifier *Notifier

	throttle *throttle.Throttle
	gate     *quarantine.Gate
	// executor is Config.Executor or, if that is nil, one that refuses everything.
	executor Executor
}

// NewEnv returns an environment in which runs poll until [Env.Listen] is called.
func NewEnv(config Config) *Env {
	env := &Env{Config: config, executor: config.Executor}
	if config.Executor == nil {
		env.executor = noExecutor{}
	}
	env.Notifier = newNotifier(&env.Config)
	env.InProcess = inproc.NewRunner(env.Notifier.changed, config.Logger)
	env.Slots = inproc.NewSlots(config.InProcessLimits, env.Notifier.changed)
	env.gate = quarantine.NewGate(env.InProcess)
	env.throttle = throttle.New(throttle.Config{
		Waker: env.Notifier, Rand: config.Rand, Launches: config.Launches, Resync: config.Timeouts.Resync, Expiry: config.Timeouts.Launch,
	})
	return env
}

// Listen tells the listener of every change that concerns a run, from now until ctx ends. It
// returns a function that waits until all of its goroutines have returned. Only one listener may be
// active at a time.
func (e *Env) Listen(ctx context.Context, listener Listener) (wait func()) {
	e.Notifier.listen(listener)
	var background sync.WaitGroup
	background.Go(func() { e.Notifier.watchExecutor(ctx) })
	if e.Locks != nil {
		background.Go(func() { e.pollLocks(ctx) })
	}
	return func() {
		<-ctx.Done()
		background.Wait()
		e.Notifier.listen(nil)
	}
}

// LoadMachine returns the machine of a stored run. A status that is damaged gives an error, and
// never a panic.
func (e *Env) LoadMachine(wf *workflow.Workflow) (m *machine.Machine, err error) {
	if err := runstate.CheckFormat(wf); err != nil {
		return nil, err
	}
	if err := runstate.Damage(wf); err != nil {
		return nil, err
	}
	if malformed := wf.Status.Malformed; malformed != nil {
		return nil, errors.New(malformed.Cause)
	}
	err = e.Guard.Recover("loading the run", func() (err error) {
		m, err = machine.Load(wf, e.Machine)
		return err
	})
	return m, err
}

// LoadRun is like [Env.LoadMachine], and also describes the run to an executor. It does so even
// if the machine cannot be loaded, so that the run can be cleaned up.
func (e *Env) LoadRun(wf *workflow.Workflow) (*machine.Machine, *Run, error) {
	run := runOf(wf)
	m, err := e.LoadMachine(wf)
	// Rendering the spec takes time, and only an executor reads it.
	if err == nil && e.Executor != nil {
		err = e.Guard.Recover("loading the run", func() error {
			run.Spec = m.Spec()
			return nil
		})
	}
	if err != nil {
		return nil, run, err
	}
	return m, run, nil
}

// runOf describes a run to an executor, with an empty spec.
func runOf(wf *workflow.Workflow) *Run {
	state := cmp.Or(wf.Status.Settle, &workflow.State{})
	return &Run{Key: runstate.KeyOf(wf), ID: state.RunID, Generation: state.Generation, NameSuffix: state.NameSuffix, Spec: &workflow.Spec{}}
}

// ErrNoExecutor refuses a template that needs a pod.
var ErrNoExecutor = errors.New("containers, scripts and resources need Config.Executor")

// noExecutor stands in for a nil Config.Executor.
type noExecutor struct{}

func (noExecutor) Start(context.Context, *Run, *machine.Attempt) error { return ErrNoExecutor }
func (noExecutor) Stop(context.Context, *Run, *machine.Attempt) error  { return ErrNoExecutor }
func (noExecutor) Release(context.Context, Release) error              { return nil }

func (noExecutor) Observe(context.Context, *Run, []*machine.Attempt) ([]taskresult.Report, error) {
	return nil, ErrNoExecutor
}
