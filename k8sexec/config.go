package k8sexec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/artifactstore"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/k8sexec/internal/workload"
	"github.com/settle/settle/workflow"
)

// The images of the helper containers, unless [Config] names others. They name their registry,
// because CRI-O refuses a short name that could mean several.
const (
	DefaultHelperImage   = "docker.io/library/busybox:1.37-musl"
	DefaultArtifactImage = "docker.io/rclone/rclone:1.73"
	DefaultGitImage      = "docker.io/alpine/git:v2.49.1"
	DefaultCurlImage     = "docker.io/curlimages/curl:8.16.0"
)

// Config configures an [Executor]. Its zero value works.
type Config struct {
	// Namespace, if set, is the only one in which the executor acts and watches. A run in any other
	// ends in Error. It is also the engine's default namespace.
	Namespace string
	// ServiceAccounts, if not nil, lists the only accounts that a task may run as. One that names
	// none runs as "default".
	ServiceAccounts []string
	// Amend may change each pod, helpers included, before it is created, or refuse it with an error.
	// An [*engine.WaitError] means "not now". It is called concurrently, and may be called again for
	// the same attempt. The pod's name and Settle's labels are written after it.
	Amend func(ctx context.Context, attempt *engine.Attempt, pod *corev1.Pod) error
	// TaskDefaults lies under each container that runs a template's commands, by a strategic merge, as
	// Argo's mainContainer does. A podSpecPatch goes over both.
	TaskDefaults *corev1.Container

	// Jobs creates each pod through a batch/v1 Job. Do not change it while runs are in flight.
	Jobs bool
	// Finalizer puts the finalizer "settle/outcome" on each pod until its outcome is stored, so that a
	// pod which is deleted while no engine runs keeps its verdict. It costs a second write for each pod.
	// Such a pod, and its namespace, cannot go until the run is resumed or deleted, so set it only if
	// runs are stored and an engine will come back for them.
	Finalizer bool
	// LazyFinalizer lets that second write wait, for up to a minute, while [Executor.Watch] runs and other
	// pods start and end. A pod that is deleted does not wait. What waits is lost if the process dies,
	// so set it only if something sweeps up such pods, as "settle controller" does when it starts.
	LazyFinalizer bool
	// Resources runs resource templates, which are refused without it. See [NewResources].
	Resources engine.Executor
	// Timeouts bound the waits for a pod that does not start, or whose node is lost.
	Timeouts Timeouts
	// GCGracePeriodSeconds, if set, replaces the grace period of a pod that still runs when podGC, or the
	// deletion of its run, removes it.
	GCGracePeriodSeconds *int64

	// Entrypoints gives the entrypoint of images, by their names as templates spell them. To collect
	// a container's result or files, or to run a sidecar only once, the executor must know its
	// command, which the API does not reveal.
	Entrypoints map[string][]string
	// LookupEntrypoint is asked for the ENTRYPOINT and CMD of images that Entrypoints lacks. It
	// returns nothing for an image that it does not know, and may return an [*engine.WaitError].
	// Answers are kept for a minute.
	LookupEntrypoint func(ctx context.Context, image string) (entrypoint, cmd []string, err error)
	// Images is asked about the images that neither Entrypoints nor LookupEntrypoint knows. Package
	// registry has one that reads them from their registries.
	Images ImageInspector

	// HelperImage has a statically linked busybox, 1.35 or later, as /bin/busybox and /bin/sh.
	HelperImage string
	// HelperResources are those of the containers that run it. By default, one that runs before the
	// task asks for the task's processor and memory, and one that runs beside it for very little.
	HelperResources *corev1.ResourceRequirements
	// Helpers gives the containers that Settle adds to a pod its Env, EnvFrom, ImagePullPolicy and the
	// fields that its SecurityContext sets. Nothing else of it is read.
	Helpers *corev1.Container

	// Source, if set, is asked for the ConfigMaps of artifact repositories before the cluster is.
	Source engine.Source
	// Artifacts is the repository of workflows that have no artifactRepositoryRef. Without it, that
	// is the default one in their namespace's ConfigMap artifact-repositories.
	Artifacts *ArtifactRepository
	// ArtifactsOf is asked for a run's repository before Artifacts and any ConfigMap are. It returns nil
	// to leave the choice to those. It is called concurrently.
	ArtifactsOf func(ctx context.Context, run *engine.Run) (*ArtifactRepository, error)
	// ArtifactImage has rclone, 1.73 or later, in its PATH. For artifactGC it needs a POSIX shell too.
	ArtifactImage string
	// GitImage has git and ssh, for git artifacts. CurlImage has curl, for http artifacts that are
	// outputs or have auth. Only the pods that have such artifacts pull them.
	GitImage, CurlImage string
	// ArtifactResources are those of the containers that run these three. The default requests 10m and 64Mi,
	// with limits of 1 and 256Mi, or the nearest that the namespace's LimitRanges allow.
	ArtifactResources *corev1.ResourceRequirements
}

// ImageInspector finds out what an image runs. It is called concurrently, and only for a container
// that has no command and must be wrapped. The executor does not cache its answers.
type ImageInspector interface {
	// Command returns the ENTRYPOINT and CMD of the image of one container of the pod. The pod is
	// not created yet, and must not be changed. An [*engine.WaitError] means "not now". Any other
	// error says why the command cannot be learned.
	Command(ctx context.Context, pod *corev1.Pod, container *corev1.Container) (entrypoint, cmd []string, err error)
}

// kind returns the kind of workload that runs attempts.
func (c *Config) kind(client kubernetes.Interface) workload.Kind {
	if c.Jobs {
		return workload.Jobs(client, c.Timeouts.bounds())
	}
	return workload.Pods(client, c.Timeouts.bounds())
}

// check refuses what would otherwise fail every pod, or store artifacts in the wrong place.
func (c *Config) check() error {
	switch t := c.Timeouts; {
	case min(t.Schedule, t.Start, t.Fault, t.NodeLost) < 0:
		return errors.New("k8sexec.Config.Timeouts has a negative field")
	case c.Artifacts != nil:
		if err := (*artifactstore.Repository)(c.Artifacts).Check(); err != nil {
			return fmt.Errorf("k8sexec.Config.Artifacts: %w", err)
		}
	}
	return nil
}

// ArtifactRepository is the bucket for artifacts that name none.
type ArtifactRepository struct {
	// Exactly one of these is set, with no key. Its Secrets are in the namespace of each run, and the
	// executor never reads them.
	S3    workflow.S3Artifact
	GCS   workflow.GCSArtifact
	Azure workflow.AzureArtifact
	OSS   workflow.OSSArtifact
	// KeyFormat is the prefix for outputs that name no key. It may use pod.name, inputs.parameters
	// and the variables of workflow. By default it is the namespace, the run's name and ID, and the pod.
	KeyFormat string
	// ArchiveLogs stores each task's log, unless its workflow says otherwise.
	ArchiveLogs bool
}

// Timeouts say how long a pod may stay in a state before its attempt fails. Zero means the default,
// and a negative one is refused.
type Timeouts struct {
	// Schedule is the wait for a node. It is also the wait for a Job to create its pod, which starts
	// again whenever another Job gets one. The default is an hour. Time behind a scheduling gate, in a
	// suspended Job, or with a scheduler other than the default one does not count.
	Schedule time.Duration
	// Start is the time that a node may take to mount volumes and pull images. The default is 30 minutes.
	Start time.Duration
	// Fault is how long the kubelet may go on reporting an error, such as an image that cannot be
	// pulled or a missing Secret. The default is 5 minutes.
	Fault time.Duration
	// NodeLost is how long a running pod's node may be silent. The default is 10 minutes.
	NodeLost time.Duration
}

func (t Timeouts) bounds() podstate.Bounds {
	return podstate.Bounds{
		Schedule: cmp.Or(t.Schedule, time.Hour),
		Start:    cmp.Or(t.Start, 30*time.Minute),
		Fault:    cmp.Or(t.Fault, 5*time.Minute),
		NodeLost: cmp.Or(t.NodeLost, 10*time.Minute),
	}
}
