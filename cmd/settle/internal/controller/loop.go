package controller

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/settle/settle/cmd/settle/internal/argoconfig"
	"github.com/settle/settle/cmd/settle/internal/argometrics"
	"github.com/settle/settle/cmd/settle/internal/wfobject"
	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
)

const (
	// drainTimeout is how long the passes under way may take once the controller is told to stop.
	drainTimeout = 10 * time.Second
	// passTimeout keeps a request that hangs from holding a worker for good.
	passTimeout = 5 * time.Minute
	// resyncPeriod is how often every Workflow is queued for no reason. The controller does not depend
	// on that, but an informer without a period stops the clock of tests in virtual time.
	resyncPeriod = 24 * time.Hour
)

// loop gives each Workflow that needs it a pass of the Reconciler.
type loop struct {
	workflows    workflows
	reconciler   *engine.Reconciler
	informer     cache.SharedIndexInformer
	queue        workqueue.TypedRateLimitingInterface[engine.Key]
	queueConfig  workqueue.TypedRateLimitingQueueConfig[engine.Key]
	recorder     record.EventRecorder
	log          *slog.Logger
	metrics      *argometrics.Metrics
	settings     argoconfig.Settings
	repositories repositories

	mu   sync.Mutex
	runs map[engine.Key]*run
}

// newLoop gives the config's engine its Executor, FindRun and ListRuns, and adds Kubernetes Events to its OnEvent.
func newLoop(workflows workflows, client kubernetes.Interface, config Config, recorder record.EventRecorder) (*loop, error) {
	l := &loop{
		workflows:    workflows,
		informer:     cache.NewSharedIndexInformer(workflows.listWatch(), &metav1.PartialObjectMetadata{}, resyncPeriod, nil),
		recorder:     recorder,
		log:          config.Engine.Logger,
		metrics:      config.Metrics,
		settings:     config.settings,
		repositories: repositories{client: client, shared: config.ConfigMap.Key.Namespace, fallback: config.settings.Repository},
		runs:         map[engine.Key]*run{},
	}
	l.queueConfig.Name = argometrics.WorkflowQueue
	l.queueConfig.MetricsProvider = config.Metrics.Queues()
	config.Pods.ArtifactsOf = l.artifactsOf
	config.Pods.LazyFinalizer = true // The podSweeper makes up for a crash.
	executor := k8sexec.New(client, config.Pods)
	config.Engine.Executor = executor
	config.Engine.NeedsRelease = executor.NeedsRelease
	config.Engine.FindRun = l.findRun
	config.Engine.ListRuns = l.listRuns
	observe := config.Engine.OnEvent
	config.Engine.OnEvent = func(event engine.Event) {
		l.record(event)
		if observe != nil {
			observe(event)
		}
	}
	var err error
	l.reconciler, err = engine.NewReconciler(config.Engine)
	return l, err
}

// run serves until stop is closed, and then lets the passes under way finish. When ctx ends, they are
// cut short.
func (l *loop) run(ctx context.Context, stop <-chan struct{}, workers int) error {
	l.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[engine.Key](50*time.Millisecond, time.Minute),
		l.queueConfig,
	)
	defer l.metrics.Lead(l.census)()
	var watchers, passes sync.WaitGroup
	defer watchers.Wait()
	defer passes.Wait()
	defer l.queue.ShutDown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := l.connectInformer(); err != nil {
		return err
	}
	watchers.Go(func() { l.informer.RunWithContext(ctx) })
	watchers.Go(func() { _ = l.reconciler.Watch(ctx, l.queue.Add) }) // Only a second Watch fails.
	if l.settings.Retention != nil {
		watchers.Go(func() { wait.UntilWithContext(ctx, l.retain, retentionInterval) })
	}
	for range workers {
		passes.Go(func() { l.work(ctx) })
	}

	select {
	case <-stop:
	case <-ctx.Done():
	}
	l.queue.ShutDown()
	defer time.AfterFunc(drainTimeout, cancel).Stop()
	passes.Wait()
	return nil
}

func (l *loop) connectInformer() error {
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			l.queue.Add(engine.Key{Namespace: name.Namespace, Name: name.Name})
		}
	}
	if err := l.informer.SetTransform(trim); err != nil {
		return err
	}
	_, err := l.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) },
	})
	return err
}

// trim keeps in the informer's cache only the metadata that decides whether to read a Workflow.
func trim(object any) (any, error) {
	if meta, ok := object.(*metav1.PartialObjectMetadata); ok {
		meta.ManagedFields = nil
		meta.OwnerReferences = nil
		wfobject.TrimMetadata(&meta.ObjectMeta)
	}
	return object, nil
}

// listed returns what the informer has of the Workflow, or nil.
func (l *loop) listed(key engine.Key) *metav1.PartialObjectMetadata {
	object, _, _ := l.informer.GetStore().GetByKey(key.String()) // An informer's store has no errors.
	meta, _ := object.(*metav1.PartialObjectMetadata)
	return meta
}

func (l *loop) allListed() []*metav1.PartialObjectMetadata {
	var all []*metav1.PartialObjectMetadata
	for _, object := range l.informer.GetStore().List() {
		all = append(all, object.(*metav1.PartialObjectMetadata))
	}
	return all
}

func (l *loop) work(ctx context.Context) {
	for {
		key, closed := l.queue.Get()
		if closed || l.queue.ShuttingDown() {
			return
		}
		after, err := l.guardedSync(ctx, key)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			err = l.unblockDeletion(ctx, key, err)
			l.log.Error("pass failed", "workflow", key.String(), "error", err)
			l.event(key, corev1.EventTypeWarning, reasonError, err.Error())
			l.queue.AddRateLimited(key)
		default:
			l.queue.Forget(key)
			if after > 0 {
				l.queue.AddAfter(key, after)
			}
		}
		l.queue.Done(key)
	}
}

// guardedSync keeps a pass that panics or hangs from harming other Workflows.
func (l *loop) guardedSync(ctx context.Context, key engine.Key) (after time.Duration, err error) {
	defer l.metrics.BeginPass()()
	defer func() {
		if cause := recover(); cause != nil {
			l.log.Error("pass panicked", "workflow", key.String(), "stack", string(debug.Stack()))
			l.metrics.Failed(argometrics.Panic)
			l.forget(key)
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return l.sync(ctx, key)
}
