// Package podstate says what a pod's status means for its attempt. It makes no request, and reads
// no clock.
package podstate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/podfinalizer"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// Bounds limit how long a pod may stay in a state from which it may never recover.
type Bounds struct {
	Schedule, Start, Fault, NodeLost time.Duration
}

// Identity tells an attempt from all others. The run's ID alone would not: a restored backup has it
// too, and anyone can write it on a pod in a namespace of their own.
type Identity struct {
	Run        engine.Key
	RunID      string
	Generation int
	NodeID     string
}

// IdentityOf returns the attempt's identity.
func IdentityOf(attempt *engine.Attempt) Identity {
	return Identity{attempt.Run.Key, attempt.Run.ID, attempt.Run.Generation, attempt.NodeID}
}

// Object names a pod or a Job, and no later one of the same name.
type Object struct {
	Name string
	UID  types.UID
}

// Pod names a pod in any namespace.
type Pod struct {
	Namespace string
	Object
}

// State is all that is kept of a pod. It is not changed once it is shared.
type State struct {
	Identity
	// Pod has no name while a Job has no pod, and Job has none for a bare pod.
	Pod, Job Object
	Labels   map[string]string
	Created  time.Time
	// Admitted is when a kubelet took the pod, or zero.
	Admitted time.Time
	// Deleting says that the pod's deletion has begun, or is done.
	Deleting bool
	// HasFinalizer says that the pod stays, when it is deleted, until the executor lets it go.
	HasFinalizer bool
	// ReportsProgress says that the pod has the helper whose log holds the task's progress.
	ReportsProgress bool
	// Unexplained says that the pod has not started, and that only its events can say why.
	Unexplained bool
	// AwaitsQuota says that a Job has no pod, and that its events show no refusal for good. It is
	// most likely waiting for room in a quota.
	AwaitsQuota bool
	// Lingering says that the attempt has ended, and that a container which is not the template's
	// keeps its pod running.
	Lingering bool
	// Stall is set if the pod is stuck, and its status does not say since when.
	Stall Stall

	// Report lacks the outputs that Collect describes.
	Report taskresult.Report
	// Collect is nil unless the pod has ended, and has more to report than an exit code.
	Collect *Collection
}

// Stall is a state that a pod may stay in for a limited time, which counts from when the executor
// first sees it. The report's own deadline, if it has one, still holds.
type Stall struct {
	// Cause tells one stall of a pod from its next. It is empty if there is no stall.
	Cause string
	Limit time.Duration
}

// Collection says where an ended pod's outputs are.
type Collection struct {
	// Headers are the wrappers' reports.
	Headers []Header
	// Reporter is the container whose log holds their bodies. If it is empty, each is in the log of
	// its own container.
	Reporter string
	// Uploaded are the artifacts that are stored if a report names them.
	Uploaded []workflow.Artifact
	// Culprit is the container that the failure's message is about.
	Culprit string
}

// InLog reports whether any of the outputs must be read from a log.
func (c *Collection) InLog() bool {
	return c != nil && slices.ContainsFunc(c.Headers, func(h Header) bool { return !h.IsInline() })
}

// Header is the start of one container's report.
type Header struct {
	wrapper.Header
	Container string
}

// Ended reports whether the attempt has an outcome.
func (s *State) Ended() bool { return s.Report.Stage == taskresult.Ended }

// Active reports whether any container may still run.
func (s *State) Active() bool { return !s.Ended() || s.Lingering }

// Released reports whether the pod has ended, and says that its outcome is stored.
func (s *State) Released() bool {
	return !s.Active() && !s.HasFinalizer && s.Labels[podinfo.LabelCompleted] == "true"
}

// Where names the attempt's pod.
func (s *State) Where() Pod { return Pod{s.Run.Namespace, s.Pod} }

// HasPod is false for a Job whose pod is not created yet, or is gone.
func (s *State) HasPod() bool { return s.Pod.Name != "" }

// HasJob is false for a bare pod.
func (s *State) HasJob() bool { return s.Job.Name != "" }

// ReplacedBy reports whether the other state, which may be nil, is of a later pod of the same Job.
// A Job has two if it was suspended and resumed while no engine ran.
func (s *State) ReplacedBy(other *State) bool {
	return other != nil && s.HasJob() && s.Job == other.Job && s.HasPod() && other.HasPod() && other.Created.After(s.Created)
}

// Vanished returns the state of a pod that is known to be gone.
func (s *State) Vanished() *State {
	gone := *s
	gone.Deleting = true
	if !s.Ended() {
		report := &gone.Report
		gone.Stall = Stall{}
		report.Stage = taskresult.Ended
		report.Phase = workflow.Error
		report.Ready = false
		report.Deadline = time.Time{}
		report.Disrupted = cmp.Or(report.Disrupted, deleted)
		report.Message = report.Disrupted
	}
	return &gone
}

// reading is the work of turning one pod into its state.
type reading struct {
	*corev1.Pod
	info   podinfo.Info
	bounds Bounds
	state  *State
}

// Read returns the state of a pod, or nil if it is not an attempt.
func Read(pod *corev1.Pod, bounds Bounds, now time.Time) *State {
	info, ok := podinfo.Of(pod)
	if !ok {
		return nil
	}
	state := newState(pod, info)
	state.Pod = Object{pod.Name, pod.UID}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Name == pod.Labels[podinfo.LabelJob] {
		state.Job = Object{owner.Name, owner.UID}
	}
	if pod.Spec.NodeName != "" && pod.Status.StartTime != nil {
		state.Admitted = pod.Status.StartTime.Time
	}
	state.HasFinalizer = slices.Contains(pod.Finalizers, podfinalizer.Name)
	state.Report.Host = pod.Spec.NodeName
	state.Report.IP = pod.Status.PodIP
	r := reading{Pod: pod, info: info, bounds: bounds, state: state}
	state.ReportsProgress = r.isSidecar(podinfo.Progress)
	state.Report.Grace = r.grace()
	state.Lingering = r.lingers(now)
	if state.Lingering || r.ended() {
		r.judge()
	} else {
		r.progress()
	}
	r.describeMembers()
	if state.Deleting && r.awaitsNode() { // Only a finalizer keeps it, and no kubelet will end it.
		return state.Vanished()
	}
	return state
}

func newState(object metav1.Object, info podinfo.Info) *State {
	run := podinfo.RunOf(object)
	return &State{
		Identity: Identity{run.Key, run.ID, info.Generation, info.NodeID}, Labels: object.GetLabels(),
		Created: object.GetCreationTimestamp().Time, Deleting: object.GetDeletionTimestamp() != nil,
		Report: taskresult.Report{NodeID: info.NodeID},
	}
}

// grace is at least a second, because zero would mean the engine's default.
func (r reading) grace() time.Duration {
	seconds := ptr.Deref(r.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(max(1, seconds)) * time.Second
}

// statuses are those of all containers, in the order in which they start.
func (r reading) statuses() []corev1.ContainerStatus {
	if len(r.Status.InitContainerStatuses) == 0 {
		return r.Status.ContainerStatuses
	}
	return slices.Concat(r.Status.InitContainerStatuses, r.Status.ContainerStatuses)
}

// container is the state of one that is not an init container.
func (r reading) container(name string) corev1.ContainerState {
	for i := range r.Status.ContainerStatuses {
		if status := &r.Status.ContainerStatuses[i]; status.Name == name {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func (r reading) condition(kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range r.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// header is the start of the report with which a wrapped container ended.
func (r reading) header(name string) (wrapper.Header, bool) {
	ended := r.container(name).Terminated
	if ended == nil || !slices.Contains(r.info.Wrapped, name) {
		return wrapper.Header{}, false
	}
	header, ok := wrapper.ParseHeader(ended.Message)
	return header, ok && header.ExitCode == ended.ExitCode
}

// explain joins those parts of a message that are not empty.
func explain(parts ...string) string {
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
