package k8sexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

const (
	logReaders = 8
	// logTurn is how long one call of Observe goes on opening logs.
	logTurn = 10 * time.Second
)

// reportFromLogs reads several logs at a time, so that a node which does not answer costs no other
// pod its outputs. Pods that get no turn are left for the next call: to report them as unread would
// use up their grace period.
func (e *Executor) reportFromLogs(ctx context.Context, pods []*podstate.State) []taskresult.Report {
	reports := make([]taskresult.Report, len(pods))
	begun, slots := time.Now(), make(chan struct{}, logReaders)
	var readers sync.WaitGroup
	for i, state := range pods {
		slots <- struct{}{}
		readers.Go(func() {
			defer func() { <-slots }()
			if ctx.Err() == nil && time.Since(begun) < logTurn {
				reports[i] = e.report(ctx, state)
			} else {
				e.cache.Wake(state)
			}
		})
	}
	readers.Wait()
	return slices.DeleteFunc(reports, func(report taskresult.Report) bool { return report.Stage == 0 })
}

// report completes a state's report with its outputs.
func (e *Executor) report(ctx context.Context, state *podstate.State) taskresult.Report {
	report := state.Report
	report.Outputs = report.Outputs.DeepCopy()
	if state.Collect == nil {
		return report
	}
	report.Outputs = cmp.Or(report.Outputs, &workflow.Outputs{})
	err := e.collect(ctx, state, &report)
	switch mayPass := apierror.Transient(err) || errors.Is(err, wrapper.ErrDamaged); {
	case err == nil:
	case mayPass && !state.Deleting:
		report.Unread = err.Error()
	case report.Phase == workflow.Succeeded:
		report.Phase, report.Message = workflow.Error, err.Error()
	}
	return report
}

func (e *Executor) collect(ctx context.Context, state *podstate.State, report *taskresult.Report) error {
	var problems []error
	for _, header := range state.Collect.Headers {
		said, err := e.readReport(ctx, state, header)
		if err != nil {
			return fmt.Errorf("cannot read the outputs: %w", err)
		}
		if message := strings.TrimSpace(said.Message); message != "" && header.Container == state.Collect.Culprit {
			report.Message += ": " + strings.ToValidUTF8(message, "")
		}
		problems = append(problems, addOutputs(report.Outputs, said, state.Collect.Uploaded))
	}
	if state.Collect.LogIsResult {
		result, err := e.logAsResult(ctx, state)
		if err != nil {
			return fmt.Errorf("cannot read the result: %w", err)
		}
		report.Outputs.Result = asResult(result)
	}
	return errors.Join(problems...)
}

func addOutputs(outputs *workflow.Outputs, said wrapper.Report, uploaded []workflow.Artifact) error {
	var problems []error
	if said.Fault != "" {
		problems = append(problems, errors.New(strings.ToValidUTF8(said.Fault, "")))
	}
	if said.Result != nil {
		outputs.Result = asResult(*said.Result)
	}
	for _, name := range slices.Sorted(maps.Keys(said.Parameters)) {
		value := strings.TrimSuffix(said.Parameters[name], "\n")
		if len(value) > wrapper.MaxOutput {
			problems = append(problems, fmt.Errorf("output parameter %s is larger than %d KiB: pass it as an artifact", name, wrapper.MaxOutput>>10))
			continue
		}
		outputs.Parameters = append(outputs.Parameters, workflow.Parameter{Name: name, Value: &value})
	}
	for _, artifact := range uploaded {
		if slices.Contains(said.Artifacts, artifact.Name) {
			outputs.Artifacts = append(outputs.Artifacts, *artifact.DeepCopy())
		}
	}
	return errors.Join(problems...)
}

func asResult(stdout string) *string {
	stdout = strings.TrimSuffix(stdout, "\n")
	return ptr.To(stdout[max(0, len(stdout)-wrapper.MaxOutput):])
}

// readReport reads the end of the log, and all of it if something else wrote much there too.
func (e *Executor) readReport(ctx context.Context, state *podstate.State, header podstate.Header) (said wrapper.Report, err error) {
	const slack = 100
	if header.LogLines() == 0 {
		return header.Inline()
	}
	for _, tail := range []*int64{ptr.To(int64(header.LogLines() + slack)), nil} {
		err = e.readLog(ctx, state, &corev1.PodLogOptions{Container: header.Container, TailLines: tail}, func(log io.Reader) (err error) {
			said, err = header.FromLog(log)
			return err
		})
		if !errors.Is(err, wrapper.ErrDamaged) {
			break
		}
	}
	return said, err
}

func (e *Executor) logAsResult(ctx context.Context, state *podstate.State) (string, error) {
	var end tailBuffer
	err := e.readLog(ctx, state, &corev1.PodLogOptions{Container: podinfo.Main}, func(log io.Reader) error {
		_, err := io.Copy(&end, log)
		return err
	})
	if err == nil && strings.HasPrefix(string(end), logGone) {
		err = errors.New("the pod's log is gone")
	}
	return string(end), err
}

// logGone starts what a kubelet sends, with status 200, in place of a log that it has dropped.
const logGone = "unable to retrieve container logs for "

// tailBuffer keeps at least the last result's worth of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	const keep = wrapper.MaxOutput + len("\n")
	if *t = append(*t, p...); len(*t) > 2*keep {
		*t = append((*t)[:0], (*t)[len(*t)-keep:]...)
	}
	return len(p), nil
}

func (e *Executor) readLog(ctx context.Context, state *podstate.State, options *corev1.PodLogOptions, read func(io.Reader) error) error {
	log, err := e.client.CoreV1().Pods(state.Run.Namespace).GetLogs(state.Pod.Name, options).Stream(ctx)
	if err == nil {
		defer log.Close()
		if err = read(log); errors.Is(err, wrapper.ErrDamaged) {
			return err
		}
	}
	return apierror.Classify(err, "get", "pods/log")
}
