package localexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/localexec/internal/hostpath"
	"github.com/settle/settle/engine/localexec/internal/tree"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// loopback is the address of every task.
const loopback = "127.0.0.1"

var errStopped = errors.New("stopped")

// task is one attempt, from its launch to its outcome.
type task struct {
	engine.Attempt
	executor *Executor
	pod      pod
	// dir holds the logs and scratch, which holds all that goes when the attempt ends. In that,
	// home is where the containers start.
	dir, scratch, home string
	repository         repository

	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	// made lists the host paths that were created for this attempt.
	made []string
	// before is what was at each output's path before the attempt.
	before map[string]hostpath.Snapshot

	mu     sync.Mutex
	report taskresult.Report
	// unready counts the containers that do not serve yet.
	unready int
}

func newTask(e *Executor, attempt *engine.Attempt) *task {
	t := &task{
		Attempt:    *attempt,
		executor:   e,
		pod:        podOf(attempt.Template),
		dir:        e.attemptDir(attempt),
		repository: repository(cmp.Or(e.config.ArtifactDir, filepath.Join(e.dir, "artifacts"))),
		done:       make(chan struct{}),
		before:     map[string]hostpath.Snapshot{},
		report:     taskresult.Report{NodeID: attempt.NodeID, Stage: taskresult.Pending, Grace: e.config.Grace},
	}
	t.scratch = filepath.Join(t.dir, "scratch")
	t.home = filepath.Join(t.scratch, "home")
	t.unready = len(t.pod.mains) + len(t.pod.sidecars)
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	if t.Template.ContainerSet != nil {
		for _, c := range t.pod.mains {
			t.report.Containers = append(t.report.Containers, taskresult.Container{Name: c.Name, Phase: workflow.Pending})
		}
	}
	return t
}

func (t *task) stop() { t.cancel(errStopped) }

func (t *task) ended() bool { return closed(t.done) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (t *task) daemon() bool { return t.Template.Daemon != nil && *t.Template.Daemon }

func (t *task) observe() taskresult.Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	report := t.report
	report.Containers = slices.Clone(report.Containers)
	return report
}

func (t *task) update(change func(*taskresult.Report)) {
	t.mu.Lock()
	change(&t.report)
	t.mu.Unlock()
	t.executor.changed(t)
}

// outcome is how a container or a whole attempt ended.
type outcome struct {
	phase   workflow.Phase
	message string
	// exitCode is nil if no command was tried.
	exitCode *int
}

func errored(err error) outcome { return outcome{phase: workflow.Error, message: err.Error()} }

// or returns the first of the two that is no success.
func (o outcome) or(other outcome) outcome {
	if o.phase == workflow.Succeeded {
		o.phase, o.message = other.phase, other.message
	}
	return o
}

func (t *task) run() {
	defer t.cancel(nil)
	result, outputs := t.execute()
	interrupted := result.phase != workflow.Succeeded && errors.Is(context.Cause(t.ctx), errClosed)
	t.update(func(r *taskresult.Report) {
		defer close(t.done)
		if interrupted {
			*r = taskresult.Report{NodeID: r.NodeID, Stage: taskresult.Interrupted}
			return
		}
		r.Stage, r.Ready = taskresult.Ended, false
		r.Phase, r.Message, r.Outputs = result.phase, result.message, outputs
		for i, c := range r.Containers {
			if !c.Phase.Final() {
				r.Containers[i] = taskresult.Container{Name: c.Name, Phase: workflow.Error, Message: result.message}
			}
		}
	})
}

func (t *task) execute() (outcome, *workflow.Outputs) {
	release, err := t.awaitTurn()
	if err == nil {
		defer release()
		defer t.cleanUp()
		err = t.prepare()
	}
	if t.ctx.Err() != nil {
		return outcome{phase: workflow.Failed, message: "stopped before it began"}, nil
	}
	if err != nil {
		return errored(err), nil
	}

	var stdout tail
	result := t.runPod(&stdout)
	outputs, err := t.collect(result, &stdout)
	if err != nil {
		result = result.or(errored(err))
	}
	return result, outputs
}

// awaitTurn takes the paths first, so that no holder of a slot waits for anything.
func (t *task) awaitTurn() (release func(), err error) {
	releasePaths, err := t.executor.claims.Take(t.ctx, t, t.hostPaths(), t.blocked)
	if err != nil || t.daemon() {
		return releasePaths, err
	}
	slots := t.executor.slots
	select {
	case slots <- struct{}{}:
	default:
		t.waitsFor(fmt.Sprintf("a turn: at most %d local tasks run at once", cap(slots)))
		select {
		case slots <- struct{}{}:
		case <-t.ctx.Done():
			releasePaths()
			return nil, t.ctx.Err()
		}
	}
	return func() {
		<-slots
		releasePaths()
	}, nil
}

func (t *task) waitsFor(what string) {
	if message := "waiting for " + what; message != t.observe().Message {
		t.update(func(r *taskresult.Report) { r.Message = message })
	}
}

// blocked says what the attempt waits for, or why waiting is of no use.
func (t *task) blocked(path string, by *task) error {
	holder := "another process"
	if by != nil {
		holder = by.NodeName
		if by.daemon() && by.Run.ID == t.Run.ID {
			return fmt.Errorf("path %s is held by the daemon %s for as long as it runs: give one of them another path", path, holder)
		}
	}
	t.waitsFor(fmt.Sprintf("path %s, which %s holds", path, holder))
	return nil
}

// resolve returns where a path of the template lies on the host.
func (t *task) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(t.workingDir(t.pod.main()), path)
}

func (t *task) workingDir(c *container) string {
	if filepath.IsAbs(c.WorkingDir) {
		return filepath.Clean(c.WorkingDir)
	}
	return filepath.Join(t.home, c.WorkingDir)
}

func (t *task) outputPaths() (paths []string) {
	for _, p := range t.Template.Outputs.Parameters {
		if p.ValueFrom != nil && p.ValueFrom.Path != "" {
			paths = append(paths, t.resolve(p.ValueFrom.Path))
		}
	}
	for _, a := range t.Template.Outputs.Artifacts {
		paths = append(paths, t.resolve(a.Path))
	}
	return paths
}

// hostPaths are the declared paths that other tasks could use too.
func (t *task) hostPaths() []string {
	paths := append(t.outputPaths(), t.mountPaths()...)
	for _, a := range t.Template.Inputs.Artifacts {
		if a.Located() {
			paths = append(paths, t.resolve(a.Path))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return hostpath.Within(t.scratch, path) })
}

// makeDirs removes what an earlier generation left. Of an interrupted run of this attempt it keeps
// the logs, which a reader may be following.
func (t *task) makeDirs() error {
	marker := filepath.Join(t.dir, fmt.Sprint("generation-", t.Run.Generation))
	stale := t.dir
	if exists(marker) {
		stale = t.scratch
	}
	if err := tree.Remove(stale); err != nil {
		return err
	}
	if err := os.MkdirAll(t.home, 0o700); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

func (t *task) prepare() error {
	if err := t.makeDirs(); err != nil {
		return err
	}
	for _, path := range t.outputPaths() {
		t.before[path] = hostpath.Snap(path)
	}
	if err := t.mount(); err != nil {
		return err
	}
	for _, artifact := range t.Template.Inputs.Artifacts {
		if err := t.stage(artifact); err != nil {
			return fmt.Errorf("input artifact %s: %w", artifact.Name, err)
		}
	}
	return nil
}

// cleanUp cannot change the outcome. What it fails to remove, the next task to need the path reports.
func (t *task) cleanUp() {
	for _, path := range append(t.made, t.scratch) {
		_ = tree.Remove(path)
	}
}
