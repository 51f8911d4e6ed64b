// Package k8sexec runs a workflow's tasks as Kubernetes pods or Jobs.
//
// It needs no CRD and no image of its own, and its pods need no permissions and no token. A task
// without outputs is a pod with one container, and costs one write to the API server.
// [Config.Rules] lists what the engine itself must be allowed to do.
//
// Give the result of [New] to an engine, as its Executor. Workflows that use more than pods need more:
//   - [NewResources] runs resource templates.
//   - [NewSource] reads WorkflowTemplates and ConfigMaps from the cluster.
//   - [NewRecords] keeps locks and memoized results in the cluster, for an [engine.Reconciler].
//
// Package [github.com/settle/settle/k8sexec/fake] simulates a cluster for tests.
//
// A clientset with default settings sends 5 requests a second, and so starts at most that many
// pods. Raise QPS and Burst in its rest.Config.
package k8sexec

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/backlog"
	"github.com/settle/settle/k8sexec/internal/outputs"
	"github.com/settle/settle/k8sexec/internal/podbuild"
	"github.com/settle/settle/k8sexec/internal/podcache"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/progress"
	"github.com/settle/settle/k8sexec/internal/request"
	"github.com/settle/settle/k8sexec/internal/resource"
	"github.com/settle/settle/k8sexec/internal/runobjects"
	"github.com/settle/settle/k8sexec/internal/workload"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// Executor is an [engine.Executor] that runs each attempt in a pod. It is safe for concurrent use.
type Executor struct {
	client kubernetes.Interface
	config *Config

	// Each method checks the namespace, hands resource templates to Config.Resources, and leaves
	// the rest to these parts.
	kind     workload.Kind
	cache    *podcache.Cache
	pods     *podMaker
	objects  *runobjects.Manager
	finder   finder
	stopper  workload.Stopper
	backlog  *backlog.Backlog
	launcher launcher
	observer *observer
	releaser releaser
}

var (
	_ engine.Executor        = (*Executor)(nil)
	_ engine.Watcher         = (*Executor)(nil)
	_ engine.LogReader       = (*Executor)(nil)
	_ engine.Sweeper         = (*Executor)(nil)
	_ engine.ArtifactDeleter = (*Executor)(nil)
)

var errNoResources = errors.New("resource: this executor does not run resource templates: set k8sexec.Config.Resources")

// New returns an executor. It makes no request and starts no goroutine.
func New(client kubernetes.Interface, config Config) *Executor {
	config.HelperImage = cmp.Or(config.HelperImage, DefaultHelperImage)
	config.ArtifactImage = cmp.Or(config.ArtifactImage, DefaultArtifactImage)
	config.GitImage = cmp.Or(config.GitImage, DefaultGitImage)
	config.CurlImage = cmp.Or(config.CurlImage, DefaultCurlImage)
	e := &Executor{
		client: client, config: &config, kind: config.kind(client), cache: &podcache.Cache{},
		pods: newPodMaker(client, &config), objects: runobjects.New(client), stopper: workload.NewStopper(client, config.GCGracePeriodSeconds),
	}
	e.backlog = backlog.New(e.stopper.LetGo)
	e.finder = finder{client: client, kind: e.kind, cache: e.cache}
	e.launcher = launcher{kind: e.kind, cache: e.cache, finder: e.finder, pods: e.pods, objects: e.objects, stopper: e.stopper}
	e.observer = &observer{
		finder: e.finder, cache: e.cache, stopper: e.stopper,
		outputs: outputs.NewReader(client), progress: progress.NewReader(client, e.cache.Wake),
		deadlines: newDeadlines(config.Timeouts.bounds()),
	}
	e.releaser = releaser{
		kind: e.kind, cache: e.cache, finder: e.finder, observer: e.observer, stopper: e.stopper, backlog: e.backlog, finalizers: config.Finalizer,
	}
	return e
}

// Namespace returns [Config.Namespace], which an engine takes for its default.
func (e *Executor) Namespace() string { return e.config.Namespace }

// Check says why the template could never run with this configuration.
func (e *Executor) Check(spec *workflow.Spec, template *workflow.Template) error {
	if err := e.config.check(); err != nil {
		return err
	}
	spec = cmp.Or(spec, &workflow.Spec{})
	var refused error
	account := podbuild.TemplateAccount(&spec.PodSettings, template)
	if !strings.Contains(account, "{{") && spec.PodSpecPatch+template.PodSpecPatch == "" {
		refused = e.config.allowAccount(account)
	}
	switch {
	case template.Resource == nil:
		return errors.Join(refused, e.pods.check(spec, template))
	case e.config.Resources == nil:
		return errNoResources
	}
	return errors.Join(refused, e.config.Resources.Check(spec, template))
}

// Pod returns the pod that [Executor.Start] would create for the attempt. It writes nothing.
func (e *Executor) Pod(ctx context.Context, attempt *engine.Attempt) (*corev1.Pod, error) {
	return e.pods.build(ctx, attempt)
}

// Start creates the attempt's pod or Job, or adopts the one that exists.
func (e *Executor) Start(ctx context.Context, attempt *engine.Attempt) error {
	if err := e.config.allowNamespace(attempt.Run); err != nil {
		return err
	}
	if !isResource(attempt) {
		e.backlog.Yield()
		return e.launcher.start(ctx, attempt)
	}
	if e.config.Resources == nil {
		return errNoResources
	}
	if err := e.config.allowAccount(podbuild.ServiceAccount(attempt)); err != nil {
		return err
	}
	if err := e.objects.Create(ctx, attempt.Run); err != nil {
		return err
	}
	return e.config.Resources.Start(ctx, attempt)
}

func isResource(attempt *engine.Attempt) bool {
	return attempt.Template != nil && attempt.Template.Resource != nil
}

// Observe reports on the attempts. While [Executor.Watch] runs, it makes requests only for outputs
// and progress that are in a log, and for pods that have had no event for half a minute.
func (e *Executor) Observe(ctx context.Context, run *engine.Run, attempts []*engine.Attempt) ([]taskresult.Report, error) {
	if e.config.allowNamespace(run) != nil { // Nothing was started there, and Start says why.
		var reports []taskresult.Report
		for _, attempt := range attempts {
			reports = append(reports, absent(attempt))
		}
		return reports, nil
	}
	var pods, resources []*engine.Attempt
	for _, attempt := range attempts {
		if isResource(attempt) && e.config.Resources != nil {
			resources = append(resources, attempt)
		} else {
			pods = append(pods, attempt)
		}
	}
	reports, err := e.observer.observe(ctx, run, pods)
	if len(resources) == 0 {
		return reports, err
	}
	more, resourcesErr := e.config.Resources.Observe(ctx, run, resources)
	return append(reports, more...), request.FirstError(err, resourcesErr)
}

// Stop ends the attempt's pod with its grace period. A pod that has run is given a deadline in the
// past, which keeps its log. Any other is deleted. Each way stands in for the other where its verb
// is not allowed.
func (e *Executor) Stop(ctx context.Context, attempt *engine.Attempt) error {
	if e.config.allowNamespace(attempt.Run) != nil {
		return nil
	}
	if isResource(attempt) && e.config.Resources != nil {
		return e.config.Resources.Stop(ctx, attempt)
	}
	state, err := e.finder.findToEnd(ctx, attempt)
	if err != nil || state == nil {
		return err
	}
	return e.stopper.Stop(ctx, state)
}

// Release deletes what podGC and volumeClaimGC say, or with Purge everything, and stops any pod of
// an ended run that still runs. It deletes only objects that carry the run's ID.
func (e *Executor) Release(ctx context.Context, release engine.Release) error {
	if e.config.allowNamespace(release.Run) != nil {
		return nil
	}
	var resourcesErr error
	if e.config.Resources != nil {
		resourcesErr = e.config.Resources.Release(ctx, release)
	}
	if release.Attempt != nil {
		return request.FirstError(resourcesErr, e.releaser.releaseAttempt(ctx, release))
	}
	return request.FirstError(resourcesErr, e.releaser.releaseRun(ctx, release), e.objects.Release(ctx, release))
}

// NeedsRelease reports whether [Executor.Release] may have requests to make for a run that has ended. It makes
// none itself, and is for [engine.Config.NeedsRelease].
func (e *Executor) NeedsRelease(release engine.Release) bool {
	spec := release.Run.Spec
	if spec == nil || spec.PodGC != nil || spec.PodDisruptionBudget != nil || len(spec.VolumeClaimTemplates) > 0 {
		return true
	}
	if e.config.Resources != nil {
		if resources, known := e.config.Resources.(*resource.Executor); !known || resources.HasTasks(release.Run) {
			return true
		}
	}
	held, ok := e.releaser.onlyHeld(release)
	return !ok || len(held) > 0 && !e.config.LazyFinalizer
}

// Logs returns what a container of the attempt's pod has printed. The log lasts as long as the pod.
func (e *Executor) Logs(ctx context.Context, attempt *engine.Attempt, options engine.LogOptions) (io.ReadCloser, error) {
	if err := e.config.allowNamespace(attempt.Run); err != nil {
		return nil, err
	}
	return logReader{client: e.client, kind: e.kind}.open(ctx, attempt, options)
}

// Runs lists the runs of that store which have pods, Jobs, claims or a disruption budget.
func (e *Executor) Runs(ctx context.Context, store string) ([]*engine.Run, error) {
	runs := map[string]*engine.Run{}
	note := func(object metav1.Object) {
		if run := podinfo.RunOf(object); run.ID != "" {
			runs[run.ID] = run
		}
	}
	options := metav1.ListOptions{LabelSelector: podinfo.LabelStore + "=" + store}
	err := request.FirstError(e.kind.EachObject(ctx, e.config.Namespace, options, note), e.objects.Each(ctx, e.config.Namespace, options, note))
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(runs), func(a, b *engine.Run) int { return strings.Compare(a.ID, b.ID) }), nil
}

// Watch watches the executor's pods, which makes [Executor.Observe] free of requests. It returns
// when ctx ends, or with an error if it may not list and watch pods in [Config.Namespace] or, if
// that is empty, in all namespaces.
func (e *Executor) Watch(ctx context.Context, wake func(engine.Change)) error {
	resources, canWatch := e.config.Resources.(engine.Watcher)
	if e.config.Resources != nil && !canWatch {
		return errors.New("the executor of resource templates cannot watch")
	}
	// When either watch returns the other ends too, so that the engine polls for both.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var watches errgroup.Group
	if canWatch {
		watches.Go(func() error {
			defer cancel()
			return resources.Watch(ctx, wake)
		})
	}
	if e.config.LazyFinalizer {
		watches.Go(func() error {
			e.backlog.Run(ctx)
			return nil
		})
	}
	source := podcache.Source{Client: e.client, Namespace: e.config.Namespace, Bounds: e.config.Timeouts.bounds(), Notice: e.backlog.Notice}
	err := e.cache.Watch(ctx, source, wake)
	cancel()
	return cmp.Or(err, watches.Wait())
}
