package localexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/engine/localexec/internal/process"
	"github.com/settle/settle/internal/duration"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// mainName is the container that outputs come from.
const mainName = "main"

// pod is the containers of a template. A container or script is a set of one.
type pod struct {
	inits, sidecars, mains []*container
}

type container struct {
	corev1.Container
	// field is where the template has it.
	field        string
	script       string
	dependencies []string
}

func podOf(template *workflow.Template) (p pod) {
	switch {
	case template.Container != nil:
		p.mains = []*container{{Container: *template.Container, field: "container"}}
		p.mains[0].Name = mainName
	case template.Script != nil:
		p.mains = []*container{{Container: template.Script.Container, field: "script", script: template.Script.Source}}
		p.mains[0].Name = mainName
	case template.ContainerSet != nil:
		for i, member := range template.ContainerSet.Containers {
			c := &container{Container: member.Container, field: fmt.Sprintf("containerSet.containers[%d]", i), dependencies: member.Dependencies}
			c.VolumeMounts = slices.Concat(c.VolumeMounts, template.ContainerSet.VolumeMounts)
			p.mains = append(p.mains, c)
		}
	}
	for i, c := range template.InitContainers {
		p.inits = append(p.inits, &container{Container: c.Container, field: fmt.Sprintf("initContainers[%d]", i)})
	}
	for i, c := range template.Sidecars {
		p.sidecars = append(p.sidecars, &container{Container: c.Container, field: fmt.Sprintf("sidecars[%d]", i)})
	}
	return p
}

func (p pod) all() []*container { return slices.Concat(p.inits, p.sidecars, p.mains) }

func (p pod) index(name string) int {
	return slices.IndexFunc(p.mains, func(c *container) bool { return c.Name == name })
}

// main is the container named so, or else the first.
func (p pod) main() *container { return p.mains[max(0, p.index(mainName))] }

// runPod runs the init containers in turn, and then the rest together.
func (t *task) runPod(stdout *tail) outcome {
	for _, c := range t.pod.inits {
		if result := t.runContainer(t.ctx, c, nil, nil); result.phase != workflow.Succeeded {
			return outcome{phase: result.phase, message: result.message}
		}
	}
	ctx, endSidecars := context.WithCancel(t.ctx)
	sidecars := make([]outcome, len(t.pod.sidecars))
	var running sync.WaitGroup
	for i, c := range t.pod.sidecars {
		running.Go(func() {
			sidecars[i] = t.runContainer(ctx, c, nil, t.oneReady)
			if ctx.Err() != nil {
				sidecars[i] = outcome{phase: workflow.Succeeded}
			}
		})
	}
	result := t.runMains(stdout)
	endSidecars()
	running.Wait()
	for _, sidecar := range sidecars {
		result = result.or(sidecar)
	}
	return result
}

// runMains runs each main container once those that it depends on have succeeded.
func (t *task) runMains(stdout *tail) outcome {
	results := make([]outcome, len(t.pod.mains))
	done := make([]chan struct{}, len(results))
	for i := range done {
		done[i] = make(chan struct{})
	}
	// The first failure in time is the cause: those after it may only depend on it.
	verdict := outcome{phase: workflow.Succeeded}
	member := func(i int, c *container) outcome {
		for _, name := range c.dependencies {
			needed := t.pod.index(name)
			if <-done[needed]; results[needed].phase != workflow.Succeeded {
				return errored(fmt.Errorf("%s: did not run, because %s did not succeed", c.Name, name))
			}
		}
		t.update(func(r *taskresult.Report) {
			r.Stage, r.Message, r.IP = taskresult.Running, "", loopback
			setContainer(r, i, outcome{phase: workflow.Running})
		})
		return t.runWithRetries(c, stdout)
	}
	var running sync.WaitGroup
	for i, c := range t.pod.mains {
		running.Go(func() {
			defer close(done[i])
			results[i] = member(i, c)
			t.update(func(r *taskresult.Report) {
				verdict = verdict.or(results[i])
				setContainer(r, i, results[i])
			})
		})
	}
	running.Wait()
	if i := t.pod.index(mainName); i >= 0 {
		verdict.exitCode = results[i].exitCode
	}
	return verdict
}

func setContainer(r *taskresult.Report, i int, state outcome) {
	if r.Containers != nil {
		r.Containers[i].Phase, r.Containers[i].Message = state.phase, state.message
	}
}

func (t *task) oneReady() {
	t.update(func(r *taskresult.Report) {
		t.unready--
		r.Ready = t.unready == 0
	})
}

func (t *task) runWithRetries(c *container, stdout *tail) outcome {
	tries, pause, err := retries(t.Template.ContainerSet)
	if err != nil {
		return errored(err)
	}
	ready := sync.OnceFunc(t.oneReady)
	for try := 1; ; try++ {
		var capture io.Writer
		if t.CaptureResult && c.Name == mainName {
			*stdout, capture = tail{}, stdout
		}
		result := t.runContainer(t.ctx, c, capture, ready)
		if result.phase != workflow.Failed || try >= tries || !sleep(t.ctx, pause) {
			return result
		}
	}
}

// retries returns how often a member of the set, which may be nil, is tried, and the pause between.
func retries(set *workflow.ContainerSet) (tries int, pause time.Duration, err error) {
	if set == nil || set.RetryStrategy == nil || set.RetryStrategy.Retries == nil {
		return 1, 0, nil
	}
	if tries, err = strconv.Atoi(set.RetryStrategy.Retries.String()); err != nil {
		return 0, 0, fmt.Errorf("containerSet.retryStrategy.retries: %w", err)
	}
	if text := set.RetryStrategy.Duration; text != "" {
		if pause, err = duration.Parse(text); err != nil {
			return 0, 0, fmt.Errorf("containerSet.retryStrategy.duration: %w", err)
		}
	}
	return tries, pause, nil
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// runContainer runs the container's command once. It calls ready, unless that is nil, when the
// container serves.
func (t *task) runContainer(ctx context.Context, c *container, stdout io.Writer, ready func()) outcome {
	if ctx.Err() != nil {
		return outcome{phase: workflow.Failed, message: c.Name + ": stopped before it began"}
	}
	command, err := t.command(c)
	if err == nil {
		command.Log, err = os.OpenFile(logPath(t.dir, c.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	if err != nil {
		return errored(fmt.Errorf("%s: %w", c.Name, err))
	}
	defer command.Log.Close()
	command.Stdout = stdout
	if ready != nil {
		defer t.whenReady(ctx, c, &command, ready)()
	}

	code, err := command.Run(ctx)
	result := outcome{phase: workflow.Failed, exitCode: &code}
	switch {
	case errors.Is(err, process.ErrTerminal):
		result.message = fmt.Sprintf("%s: killed (exit code %d): %v", c.Name, code, err)
	case err != nil:
		result.message = fmt.Sprintf("%s: could not start (exit code %d): %v", c.Name, code, err)
	case ctx.Err() != nil:
		result.message = fmt.Sprintf("%s: stopped (exit code %d)", c.Name, code)
	case code != 0:
		result.message = fmt.Sprintf("%s: Error (exit code %d)", c.Name, code)
	default:
		result.phase = workflow.Succeeded
	}
	return result
}

// whenReady has ready called once the command has started and, in a daemon, passed its probe. It
// returns the function that gives up.
func (t *task) whenReady(ctx context.Context, c *container, command *process.Command, ready func()) (giveUp func()) {
	if !t.daemon() || c.ReadinessProbe == nil {
		command.Started = ready
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var probing sync.WaitGroup
	p := prober{c, process.Command{Env: command.Env, Dir: command.Dir}}
	command.Started = func() {
		probing.Go(func() {
			if p.await(ctx, func(err error) {
				t.update(func(r *taskresult.Report) { r.Message = fmt.Sprintf("%s is not ready: %v", c.Name, err) })
			}) {
				t.update(func(r *taskresult.Report) { r.Message = "" })
				ready()
			}
		})
	}
	return func() {
		cancel()
		probing.Wait()
	}
}
