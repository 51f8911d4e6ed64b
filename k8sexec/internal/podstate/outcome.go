package podstate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

const (
	deleted = "pod deleted"
	// The exit codes of a process that SIGKILL or SIGTERM ended.
	exitKilled, exitTerminated = 137, 143
)

func (r reading) ended() bool {
	return r.Status.Phase == corev1.PodSucceeded || r.Status.Phase == corev1.PodFailed || r.completedUnaided()
}

// completedUnaided recognises a success about a second before the kubelet, which first tears the
// pod down, reports it.
//
// Exit code 0 alone would not do: the kubelet holds back an eviction's reason with the phase, and a
// command may exit 0 when it is told to stop. But a pod is stopped by a preStop hook and a signal.
// With no hook, a wrapper that saw no signal proves that its command ended by itself.
func (r reading) completedUnaided() bool {
	if len(r.info.Wrapped) == 0 || len(r.info.Sidecars) > 0 || r.Status.Reason != "" || r.state.Deleting {
		return false
	}
	for i := range r.Spec.Containers {
		c := &r.Spec.Containers[i]
		ended := r.container(c.Name).Terminated
		if ended == nil || ended.ExitCode != 0 || c.Lifecycle != nil {
			return false
		}
		if header, ok := r.header(c.Name); c.Name != podinfo.Upload && (!ok || !header.Undisturbed) {
			return false
		}
	}
	for _, status := range r.Status.InitContainerStatuses { // Admission may have added a sidecar.
		if status.State.Terminated == nil {
			return false
		}
	}
	return r.condition(corev1.DisruptionTarget).Status != corev1.ConditionTrue
}

// lingers recognises a pod whose own containers have ended, and which a container that admission
// added, such as a mesh's proxy, would keep running for good. That container is also the witness
// against an eviction, which would have killed it within the grace period.
func (r reading) lingers(now time.Time) bool {
	const slack = 5 * time.Second
	if r.Status.Phase != corev1.PodRunning || r.state.Deleting || r.nodeSilent() {
		return false
	}
	var own, others int
	for _, status := range r.Status.ContainerStatuses {
		switch ended := status.State.Terminated; {
		case r.isOwn(status.Name) && (ended == nil || now.Sub(ended.FinishedAt.Time) < r.grace()+slack):
			return false
		case r.isOwn(status.Name):
			own++
		case status.State.Running != nil:
			others++
		}
	}
	return own > 0 && others > 0
}

func (r reading) isOwn(name string) bool {
	return name == podinfo.Main || name == podinfo.Upload ||
		slices.ContainsFunc(r.info.Members, func(m podinfo.Member) bool { return m.Name == name })
}

// judge gives an ended pod its outcome.
func (r reading) judge() {
	report := &r.state.Report
	report.Stage = taskresult.Ended
	if main := r.container(podinfo.Main).Terminated; main != nil {
		report.Outputs = &workflow.Outputs{ExitCode: ptr.To(strconv.Itoa(int(main.ExitCode)))}
	} else if r.Status.Phase == corev1.PodSucceeded && len(r.info.Members) == 0 {
		report.Outputs = &workflow.Outputs{ExitCode: ptr.To("0")}
	}
	var culprit string
	if report.Phase, report.Disrupted = r.disruption(); report.Disrupted != "" {
		report.Message = report.Disrupted
	} else {
		report.Phase, report.Message, culprit = r.verdict()
	}
	if report.Phase == workflow.Succeeded && r.signalled() {
		// The kubelet can lose the reason for an eviction.
		report.Disrupted = "the pod was told to stop before its command ended"
		report.Phase, report.Message = workflow.Failed, report.Disrupted
	}
	r.state.Collect = r.collection(culprit)
}

func (r reading) signalled() bool {
	return slices.ContainsFunc(r.info.Wrapped, func(name string) bool {
		header, ok := r.header(name)
		return ok && header.Signalled
	})
}

// disruption says how the pod was evicted or deleted while it ran. A deletion is an Error, which is
// also what it looks like to an engine that never sees the pod again.
func (r reading) disruption() (workflow.Phase, string) {
	if r.state.Deleting {
		grace := time.Duration(ptr.Deref(r.DeletionGracePeriodSeconds, 0)) * time.Second
		if !r.endedBefore(r.DeletionTimestamp.Add(-grace)) {
			return workflow.Error, r.deletion()
		}
	}
	if r.Status.Reason == "Evicted" {
		return workflow.Failed, explain(r.Status.Reason, r.Status.Message)
	}
	target := r.condition(corev1.DisruptionTarget)
	if target.Status == corev1.ConditionTrue && (target.Reason == corev1.PodReasonTerminationByKubelet || !r.endedBefore(target.LastTransitionTime.Time)) {
		return workflow.Failed, cmp.Or(explain(target.Reason, target.Message), "the pod was disrupted")
	}
	return "", ""
}

func (r reading) deletion() string {
	if target := r.condition(corev1.DisruptionTarget); target.Status == corev1.ConditionTrue {
		return explain(deleted, target.Reason, target.Message)
	}
	return deleted
}

// endedBefore reports whether all containers had surely ended by then. Times are in whole seconds.
func (r reading) endedBefore(instant time.Time) bool {
	statuses := r.Status.ContainerStatuses
	return len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		ended := s.State.Terminated
		return ended == nil || ended.FinishedAt.IsZero() || !ended.FinishedAt.Time.Before(instant)
	})
}

// verdict judges a pod that was not disrupted, and names the container that is to blame.
func (r reading) verdict() (phase workflow.Phase, message, culprit string) {
	if r.Status.Phase == corev1.PodFailed && r.Status.Reason+r.Status.Message != "" {
		return workflow.Failed, explain(r.Status.Reason, r.Status.Message), ""
	}
	if name, ended := r.firstFailure(); ended != nil {
		if strings.HasPrefix(name, podinfo.HelperPrefix) {
			return workflow.Error, r.exitMessage(name, ended), name
		}
		return workflow.Failed, r.exitMessage(name, ended), name
	}
	if r.Status.Phase == corev1.PodFailed {
		for _, status := range r.statuses() {
			if waiting := status.State.Waiting; waiting != nil {
				return workflow.Error, explain("the pod failed before "+status.Name+" started", waiting.Reason, waiting.Message), ""
			}
		}
		return workflow.Failed, "the pod failed, and gives no reason", ""
	}
	if missing := r.missingReport(); missing != "" {
		return workflow.Error, missing, ""
	}
	return workflow.Succeeded, "", ""
}

// firstFailure finds the cause of a failure: an init container, then a task, then a member that
// did not run, then the upload, then a sidecar.
func (r reading) firstFailure() (name string, failure *corev1.ContainerStateTerminated) {
	const initOrTask, dependent, upload, sidecar, none = 0, 1, 2, 3, 4
	best := none
	for _, status := range r.statuses() {
		ended, rank := status.State.Terminated, initOrTask
		switch {
		case r.isSidecar(status.Name):
			ended, rank = sidecarFailure(status), sidecar
		case status.Name == podinfo.Upload:
			rank = upload
		case r.dependencyFailed(status.Name):
			rank = dependent
		}
		if ended != nil && ended.ExitCode != 0 && rank < best {
			name, failure, best = status.Name, ended, rank
		}
	}
	return name, failure
}

// isSidecar is also true of one that admission added.
func (r reading) isSidecar(name string) bool {
	return slices.ContainsFunc(r.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	})
}

// sidecarFailure looks at the run before the last too, because the kubelet restarts a sidecar.
func sidecarFailure(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	for _, ended := range []*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
		if ended != nil && !slices.Contains([]int32{0, exitKilled, exitTerminated}, ended.ExitCode) {
			return ended
		}
	}
	return nil
}

func (r reading) missingReport() string {
	if len(r.info.Parameters)+len(r.info.Artifacts) == 0 && !r.info.Result {
		return ""
	}
	for _, name := range r.info.Wrapped {
		if _, ok := r.header(name); !ok {
			return fmt.Sprintf("container %s ended without reporting its outputs", name)
		}
	}
	if len(r.info.Artifacts) > 0 && !r.uploaded() {
		return "the upload of the artifacts did not finish"
	}
	return ""
}

func (r reading) uploaded() bool {
	ended := r.container(podinfo.Upload).Terminated
	return ended != nil && ended.ExitCode == 0
}

func (r reading) exitMessage(name string, ended *corev1.ContainerStateTerminated) string {
	text := ended.Message
	if _, isReport := wrapper.ParseHeader(text); isReport {
		text = ""
	}
	return explain(name, fmt.Sprintf("%s (exit code %d)", cmp.Or(ended.Reason, "Error"), ended.ExitCode), text)
}

func (r reading) collection(culprit string) *Collection {
	if len(r.info.Wrapped) == 0 && !r.info.Result {
		return nil
	}
	collection := &Collection{Culprit: culprit}
	for _, name := range r.info.Wrapped {
		if header, ok := r.header(name); ok {
			collection.Headers = append(collection.Headers, Header{header, name})
		}
	}
	ran := r.state.Report.Outputs != nil
	collection.LogIsResult = ran && r.info.Result && !slices.Contains(r.info.Wrapped, podinfo.Main)
	if r.uploaded() {
		collection.Uploaded = r.info.Artifacts
	}
	return collection
}
