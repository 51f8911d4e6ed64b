// Package podinfo records in a pod's labels and annotations which attempt it is and what it will
// report, and reads that back. A process that did not create the pod needs nothing else to read it.
package podinfo

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// Labels and annotations of what is created for a run.
const (
	LabelRun   = "settle/run-id"
	LabelStore = "settle/store"
	// LabelJob holds the name of a pod's Job.
	LabelJob = "settle/job"
	// LabelCompleted is Argo's. It turns true when the pod's [Finalizer] is removed after its end.
	LabelCompleted = argo + "completed"
	// AnnotationRun holds the run's name, which may not fit a label.
	AnnotationRun = "settle/run"
	// AnnotationAttempt holds an [Info].
	AnnotationAttempt = "settle/attempt"
	// AnnotationNodeName holds the start of the node's name.
	AnnotationNodeName = argo + "node-name"
	// AnnotationDefaultContainer names the container whose log is the task's.
	AnnotationDefaultContainer = "kubectl.kubernetes.io/default-container"

	argo = "workflows.argoproj.io/"
)

// The names of containers.
const (
	Main = "main"
	// HelperPrefix starts the name of every container and volume that Settle adds.
	HelperPrefix = "settle-"
	// Init installs the wrapper and then is the reporter. Fetch downloads input artifacts, Place
	// unpacks them, and Upload stores the output artifacts.
	Init   = HelperPrefix + "init"
	Fetch  = HelperPrefix + "fetch"
	Place  = HelperPrefix + "place"
	Upload = HelperPrefix + "upload"
	// Progress is a sidecar whose log says how far the task has come.
	Progress = HelperPrefix + "progress"
)

// IsFetcher reports whether the container downloads artifacts. There is one for each tool, whose name may follow [Fetch].
func IsFetcher(container string) bool { return strings.HasPrefix(container, Fetch) }

// IsUploader is the same for [Upload].
func IsUploader(container string) bool { return strings.HasPrefix(container, Upload) }

// maxText bounds the texts that a workflow's data can make long.
const maxText = 2048

// Info describes an attempt, and what its pod reports.
type Info struct {
	NodeID     string `json:"node"`
	Generation int    `json:"generation,omitempty"`
	Template   string `json:"template,omitempty"`
	Task       string `json:"task,omitempty"`
	// Item has only the start of a long value.
	Item   *engine.Item `json:"item,omitempty"`
	Number int          `json:"try,omitempty"`
	Hook   string       `json:"hook,omitempty"`
	// Daemon says that the pod is meant to run until it is stopped.
	Daemon bool `json:"daemon,omitempty"`

	// Result says that the main container's standard output is wanted.
	Result bool `json:"result,omitempty"`
	// Parameters are the output parameters that are read from files.
	Parameters []string `json:"parameters,omitempty"`
	// Artifacts are the output artifacts and archived logs, with the places that they go to.
	Artifacts []workflow.Artifact `json:"artifacts,omitempty"`
	// Wrapped names the containers that end with the wrapper's report.
	Wrapped []string `json:"wrapped,omitempty"`
	// Reporter names the container whose log holds those reports. It is empty in the pods of the first
	// release, whose wrappers use their own logs.
	Reporter string `json:"reporter,omitempty"`
	// Members are those of a container set.
	Members []Member `json:"members,omitempty"`
	// Sidecars names the template's sidecars, which are among the pod's init containers.
	Sidecars []string `json:"sidecars,omitempty"`
	// Unguarded names the sidecars that must run only once, and that no wrapper keeps from restarting.
	Unguarded []string `json:"unguarded,omitempty"`
}

// Member is one container of a set.
type Member struct {
	Name  string   `json:"name"`
	After []string `json:"after,omitempty"`
}

// New describes an attempt whose pod reports nothing.
func New(attempt *engine.Attempt) Info {
	info := Info{
		NodeID: attempt.NodeID, Generation: attempt.Run.Generation, Template: attempt.Template.Name,
		Task: shorten(attempt.Task), Number: attempt.Number, Hook: attempt.Hook, Daemon: ptr.Deref(attempt.Template.Daemon, false),
	}
	if item := attempt.Item; item != nil {
		info.Item = &engine.Item{Index: item.Index, Value: shorten(item.Value)}
	}
	return info
}

// Of reads the description of a pod or Job. It reports false for one that is not an attempt.
func Of(object metav1.Object) (Info, bool) {
	var info Info
	err := json.Unmarshal([]byte(object.GetAnnotations()[AnnotationAttempt]), &info)
	return info, err == nil && object.GetLabels()[LabelRun] != ""
}

// Mark names and labels a pod as the attempt's. It overwrites any of these values that were set before.
func Mark(meta *metav1.ObjectMeta, attempt *engine.Attempt, info Info) error {
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	MarkRun(meta, attempt.Run)
	meta.Name = attempt.Name
	meta.GenerateName = ""
	meta.Annotations[AnnotationAttempt] = string(text)
	meta.Annotations[AnnotationNodeName] = shorten(attempt.NodeName)
	meta.Annotations[argo+"node-id"] = attempt.NodeID
	meta.Labels[argo+"workflow"] = ShortName(attempt.Run.Name)
	// Argo's CLI finds pods by the label above. Its controller leaves alone those of another instance.
	meta.Labels[argo+"controller-instanceid"] = "settle"
	meta.Labels[LabelCompleted] = "false"
	if attempt.Hook == "exit" {
		meta.Labels[argo+"on-exit"] = "true"
	}
	return nil
}

// MarkRun labels an object as belonging to the run, and gives it the run's owner.
func MarkRun(meta *metav1.ObjectMeta, run *engine.Run) {
	meta.Namespace = run.Namespace
	metav1.SetMetaDataAnnotation(meta, AnnotationRun, run.Name)
	metav1.SetMetaDataLabel(meta, LabelRun, run.ID)
	delete(meta.Labels, LabelStore)
	if run.Store != "" {
		meta.Labels[LabelStore] = run.Store
	}
	if run.Owner != nil && !hasOwner(meta, run.Owner) {
		meta.OwnerReferences = append(meta.OwnerReferences, *run.Owner.DeepCopy())
	}
}

// hasOwner also compares kinds and names, because the objects of a fake client have no UIDs.
func hasOwner(object metav1.Object, owner *metav1.OwnerReference) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool {
		return o.UID == owner.UID && o.Kind == owner.Kind && o.Name == owner.Name
	})
}

// FromPredecessor reports whether an earlier run of the same name made the object. That run has
// ended, because neither a store nor an owner has two live runs of one name.
func FromPredecessor(object metav1.Object, run *engine.Run) bool {
	other := RunOf(object)
	sameStore := run.Store != "" && other.Store == run.Store
	sameOwner := run.Owner != nil && hasOwner(object, run.Owner)
	return other.ID != "" && other.ID != run.ID && other.Name == run.Name && (sameStore || sameOwner)
}

// RunOf is the run that [MarkRun] gave the object to, without its spec and generation.
func RunOf(object metav1.Object) *engine.Run {
	return &engine.Run{
		Key: engine.Key{Namespace: object.GetNamespace(), Name: object.GetAnnotations()[AnnotationRun]},
		ID:  object.GetLabels()[LabelRun], Store: object.GetLabels()[LabelStore],
	}
}

// Selector selects what was created for the run.
func Selector(run *engine.Run) string { return LabelRun + "=" + run.ID }

// ShortName is the name if that fits a label, and else its start and its hash.
func ShortName(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	hash := fnv.New64a()
	hash.Write([]byte(name))
	suffix := fmt.Sprintf("-%016x", hash.Sum64())
	return strings.TrimRight(name[:validation.LabelValueMaxLength-len(suffix)], ".-") + suffix
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "")
}
