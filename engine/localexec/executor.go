package localexec

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec/internal/hostpath"
	"github.com/settle/settle/engine/localexec/internal/tree"
	"github.com/settle/settle/taskresult"
)

// Config configures an [Executor]. The zero value works.
type Config struct {
	// Dir holds the attempts' directories, and their logs until the run is deleted. The default is
	// a temporary directory that [Executor.Close] removes. Runs that outlive the process need one.
	Dir string
	// ArtifactDir stands for the artifact repository: an S3 location with only a key is that path
	// in it. Outputs replace what has their key. The default is "artifacts" in Dir.
	ArtifactDir string
	// Entrypoints gives, by image, the command of containers that have none.
	Entrypoints map[string][]string
	// Env is added to every task's environment, as NAME=value. A template's own variables win.
	Env []string
	// Source supplies the ConfigMaps that variables refer to. Without it they are refused.
	Source engine.Source
	// HTTPClient downloads http input artifacts. Without it they are refused.
	HTTPClient *http.Client
	// Grace is the time between SIGTERM and SIGKILL when an attempt is stopped. The default is 10 s.
	Grace time.Duration
	// Parallelism is how many attempts run at once, not counting daemons. The others stay Pending.
	// The default is 256, since each takes processes, open files and a thread of this process.
	Parallelism int
}

const (
	defaultGrace       = 10 * time.Second
	defaultParallelism = 256
)

// Executor runs attempts as processes. It is an [engine.Executor], an [engine.Watcher] and an
// [engine.LogReader].
type Executor struct {
	config Config
	claims hostpath.Claims[*task]
	// slots has an element for each attempt that counts against Config.Parallelism.
	slots   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// dir is absolute, and empty until it is first needed.
	dir string
	// tasks is keyed by run ID, then node ID.
	tasks  map[string]map[string]*task
	closed bool

	// waking is apart from mu, so that a watcher may call the executor, or wait for one who does.
	waking   sync.Mutex
	watchers map[*func(engine.Change)]struct{}
}

var (
	_ engine.Executor  = (*Executor)(nil)
	_ engine.Watcher   = (*Executor)(nil)
	_ engine.LogReader = (*Executor)(nil)

	errClosed = errors.New("the local executor is closed")
	errEnding = errors.New("the attempt's processes are still ending")
)

// New returns an executor. Call [Executor.Close] when done with it.
func New(config Config) *Executor {
	config.Grace = cmp.Or(config.Grace, defaultGrace)
	if config.Parallelism <= 0 {
		config.Parallelism = defaultParallelism
	}
	return &Executor{
		config:   config,
		slots:    make(chan struct{}, config.Parallelism),
		tasks:    map[string]map[string]*task{},
		watchers: map[*func(engine.Change)]struct{}{},
	}
}

// Start launches the attempt, unless it exists already.
func (e *Executor) Start(_ context.Context, attempt *engine.Attempt) error {
	if err := e.check(attempt.Run.Spec, attempt.Template); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return &engine.WaitError{Err: errClosed}
	}
	if old := e.tasks[attempt.Run.ID][attempt.NodeID]; old != nil {
		if old.Run.Generation >= attempt.Run.Generation {
			return nil
		}
		if old.stop(); !old.ended() {
			return &engine.WaitError{Err: errEnding}
		}
	}
	if err := e.open(); err != nil {
		return err
	}
	t := newTask(e, attempt)
	if e.tasks[attempt.Run.ID] == nil {
		e.tasks[attempt.Run.ID] = map[string]*task{}
	}
	e.tasks[attempt.Run.ID][attempt.NodeID] = t
	e.running.Go(t.run)
	return nil
}

// open settles on the executor's directory. The caller holds the lock.
func (e *Executor) open() (err error) {
	dir := e.config.Dir
	if e.dir != "" {
		return nil
	}
	if dir == "" {
		if e.closed {
			return errClosed
		}
		if dir, err = os.MkdirTemp("", "settle-"); err != nil {
			return err
		}
	}
	e.dir, err = filepath.Abs(dir)
	return err
}

// runDir and attemptDir escape the IDs, so that none can name another directory.
func (e *Executor) runDir(run *engine.Run) string {
	return filepath.Join(e.dir, "run-"+url.QueryEscape(run.ID))
}

func (e *Executor) attemptDir(attempt *engine.Attempt) string {
	return filepath.Join(e.runDir(attempt.Run), "node-"+url.QueryEscape(attempt.NodeID))
}

// find returns that very attempt, or nil.
func (e *Executor) find(run *engine.Run, nodeID string) *task {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t := e.tasks[run.ID][nodeID]; t != nil && t.Run.Generation == run.Generation {
		return t
	}
	return nil
}

// Observe reports on the attempts. One that this executor does not know is Interrupted.
func (e *Executor) Observe(_ context.Context, run *engine.Run, attempts []*engine.Attempt) ([]taskresult.Report, error) {
	reports := make([]taskresult.Report, len(attempts))
	for i, attempt := range attempts {
		reports[i] = taskresult.Report{NodeID: attempt.NodeID, Stage: taskresult.Interrupted}
		if t := e.find(run, attempt.NodeID); t != nil {
			reports[i] = t.observe()
		}
	}
	return reports, nil
}

// Stop signals the attempt's processes, and kills them after the grace period.
func (e *Executor) Stop(_ context.Context, attempt *engine.Attempt) error {
	if t := e.find(attempt.Run, attempt.NodeID); t != nil {
		t.stop()
	}
	return nil
}

// Release forgets an attempt, or those of a run, and on a purge removes their logs. Artifacts stay.
func (e *Executor) Release(_ context.Context, release engine.Release) error {
	dir, err := e.forget(release)
	if err != nil || dir == "" {
		return err
	}
	return tree.Remove(dir)
}

// forget returns the directory to remove, if any.
func (e *Executor) forget(release engine.Release) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	tasks := e.tasks[release.Run.ID]
	released := tasks
	if a := release.Attempt; a != nil {
		released = map[string]*task{a.NodeID: tasks[a.NodeID]}
	}
	var err error
	purge := release.Purge
	for nodeID, t := range released {
		switch {
		case t == nil:
		case t.Run.Generation > release.Run.Generation:
			purge = false
		case t.ended():
			delete(tasks, nodeID)
		default:
			t.stop()
			err = &engine.WaitError{Err: errEnding}
		}
	}
	if len(tasks) == 0 {
		delete(e.tasks, release.Run.ID)
	}
	if err != nil || !purge || !e.hasDir() {
		return "", err
	}
	if release.Attempt != nil {
		return e.attemptDir(release.Attempt), nil
	}
	return e.runDir(release.Run), nil
}

// hasDir opens a directory that may hold files, and creates none. The caller holds the lock.
func (e *Executor) hasDir() bool {
	return e.dir != "" || e.config.Dir != "" && e.open() == nil
}

// Watch calls wake whenever an attempt changes, until ctx ends.
func (e *Executor) Watch(ctx context.Context, wake func(engine.Change)) error {
	e.waking.Lock()
	e.watchers[&wake] = struct{}{}
	e.waking.Unlock()

	// What changed before this call would otherwise wait for the engine's next resync.
	var runs []engine.Key
	e.mu.Lock()
	for _, tasks := range e.tasks {
		for _, t := range tasks {
			runs = append(runs, t.Run.Key)
			break
		}
	}
	e.mu.Unlock()
	for _, run := range runs {
		wake(engine.Change{Run: run})
	}

	<-ctx.Done()
	e.waking.Lock()
	defer e.waking.Unlock()
	delete(e.watchers, &wake)
	return nil
}

func (e *Executor) changed(t *task) {
	e.waking.Lock()
	defer e.waking.Unlock()
	for wake := range e.watchers {
		(*wake)(engine.Change{Run: t.Run.Key, NodeID: t.NodeID})
	}
}

// Close stops what still runs and waits for it. Such attempts are interrupted, not failed: they run
// again when their run resumes. It removes the temporary directory, if there is one.
func (e *Executor) Close() error {
	e.mu.Lock()
	e.closed = true
	for _, tasks := range e.tasks {
		for _, t := range tasks {
			t.cancel(errClosed)
		}
	}
	dir := e.dir
	e.mu.Unlock()
	e.running.Wait()
	if e.config.Dir != "" || dir == "" {
		return nil
	}
	return tree.Remove(dir)
}
