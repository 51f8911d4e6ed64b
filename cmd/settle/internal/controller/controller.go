// Package controller serves Argo's Workflow objects with an [engine.Reconciler].
package controller

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/settle/settle/cmd/settle/internal/argoconfig"
	"github.com/settle/settle/cmd/settle/internal/argometrics"
	"github.com/settle/settle/cmd/settle/internal/croncontroller"
	"github.com/settle/settle/cmd/settle/internal/wfobject"
	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/registry"
)

const (
	name = "settle-controller"
	// DefaultWorkers is how many Workflows are reconciled at the same moment.
	DefaultWorkers = 32
)

// Scope says which Workflows a controller serves.
type Scope struct {
	// Namespace is the controller's own. It holds the lease and the count of running workflows.
	Namespace string
	// Namespaced limits the controller to that namespace.
	Namespaced bool
	// InstanceID limits it to Workflows with that controller-instanceid label. If it is empty, the
	// controller serves those without the label.
	InstanceID string
}

// Validate says why the scope cannot be used.
func (s Scope) Validate() error {
	if problems := validation.IsDNS1123Label(s.Namespace); len(problems) > 0 {
		return fmt.Errorf("namespace %q: %s", s.Namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Label(s.name()); len(problems) > 0 {
		return fmt.Errorf("instance ID %q gives the name %q: %s", s.InstanceID, s.name(), strings.Join(problems, "; "))
	}
	return nil
}

// name is that of the controller's lease, account and Deployment.
func (s Scope) name() string {
	if s.InstanceID == "" {
		return name
	}
	return name + "-" + s.InstanceID
}

// selector selects the objects of the scope's instance.
func (s Scope) selector() string {
	if s.InstanceID == "" {
		return "!" + wfobject.LabelInstanceID
	}
	return wfobject.LabelInstanceID + "=" + s.InstanceID
}

// served is the namespace whose Workflows the controller serves, or empty for all.
func (s Scope) served() string {
	if s.Namespaced {
		return s.Namespace
	}
	return metav1.NamespaceAll
}

// Config configures a controller. What it leaves unset may come from its ConfigMap.
type Config struct {
	Scope
	ConfigMap ConfigMap
	// Pods configures the executor. The controller sets its Namespace, Resources, Images, Amend, ArtifactsOf and LazyFinalizer.
	Pods k8sexec.Config
	// Engine configures the Reconciler. The controller sets its Executor, Records, Source,
	// Namespace, Defaults, FindRun and ListRuns.
	Engine engine.Config
	// NamespaceParallelism caps the Workflows that run at once in each namespace, unless it is zero.
	NamespaceParallelism int
	// Lease is the duration of the leader's lease. If it is zero, there is no election.
	Lease time.Duration
	// RegistryLookup lets the executor ask registries for the entrypoints of images.
	RegistryLookup bool
	// HTTPSecrets lets http templates take headers from the Secrets of their namespace.
	HTTPSecrets bool
	// IgnoreArgo starts the controller without looking for an Argo controller that serves the same Workflows.
	IgnoreArgo bool
	// Workers defaults to [DefaultWorkers].
	Workers int
	// Metrics may be nil.
	Metrics *argometrics.Metrics

	settings argoconfig.Settings
}

// Controller runs the Workflows of a cluster or of a namespace.
type Controller struct {
	cluster *rest.Config
	// flags is the configuration without the ConfigMap.
	flags Config
	pods  kubernetes.Interface
	// Events and the lease have clients of their own, so that pods cannot use up their rate.
	events, leases kubernetes.Interface
	ready          atomic.Bool
}

// New returns a controller. It makes no request to the cluster.
func New(cluster *rest.Config, config Config) (*Controller, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if config.Metrics == nil {
		config.Metrics = argometrics.New()
	}
	cluster = rest.CopyConfig(cluster)
	cluster.Wrap(config.Metrics.WrapTransport)
	typed := rest.CopyConfig(cluster)
	typed.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	if config.RegistryLookup {
		config.Pods.Images = registry.New(client, registry.Config{})
	}
	if config.HTTPSecrets {
		config.Engine.Secrets = k8sexec.NewSecretSource(client)
	}
	config.Engine.Records = k8sexec.NewRecords(client)
	config.Engine.Source = k8sexec.NewSource(client, objects)
	config.Engine.Namespace = config.Namespace
	config.Engine.Logger = cmp.Or(config.Engine.Logger, slog.New(slog.DiscardHandler))

	c := &Controller{cluster: cluster, flags: config, pods: client}
	c.events, err = kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, err
	}
	c.leases, err = kubernetes.NewForConfig(typed)
	return c, err
}

// Run serves until ctx ends, and then finishes the passes under way and gives up the lease. Pods
// keep running, for the next leader. It returns an error if it loses the lease.
func (c *Controller) Run(ctx context.Context) error {
	var following sync.WaitGroup
	defer following.Wait()
	// The passes that are under way when ctx ends still send Events.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	settings := &reloader{client: c.leases, flags: c.flags, mayServe: c.mayServe, recorder: newRecorder(recording, c.events)}
	if err := settings.start(ctx); err != nil {
		return err
	}
	following.Go(func() { settings.follow(ctx) })
	c.ready.Store(true)
	defer c.ready.Store(false)
	for ctx.Err() == nil {
		if err := c.runInstance(settings); err != nil {
			return err
		}
	}
	return nil
}

// mayServe reports at once a missing CRD or role, and an Argo controller that serves the same Workflows.
func (c *Controller) mayServe(ctx context.Context, scope Scope) error {
	workflows, err := newWorkflows(c.cluster, scope.served(), scope.InstanceID)
	if err != nil {
		return err
	}
	if err := workflows.check(ctx); err != nil || c.flags.IgnoreArgo {
		return err
	}
	return refuseArgo(ctx, c.leases, scope, c.flags.Engine.Logger)
}

// runInstance takes the lease of the present instance ID, and serves for as long as that ID holds.
// New settings get a new loop, which takes up every run from its status, as a new leader would.
func (c *Controller) runInstance(settings *reloader) error {
	first := settings.current.Load()
	serve := func(leading context.Context) error {
		for {
			now := settings.current.Load()
			if now.sameInstance != first.sameInstance || first.sameInstance.Err() != nil || leading.Err() != nil {
				return nil
			}
			if err := c.serve(leading, now.valid.Done(), now.config, settings.recorder); err != nil {
				return err
			}
		}
	}
	config := first.config
	if config.Lease == 0 {
		return serve(context.WithoutCancel(first.sameInstance))
	}
	return lead(first.sameInstance, c.leases, metav1.ObjectMeta{Namespace: config.Namespace, Name: config.name()}, config.Lease, serve)
}

// serve runs Workflows until stop is closed, or at once ends all work when leading ends.
func (c *Controller) serve(leading context.Context, stop <-chan struct{}, config Config, recorder record.EventRecorder) error {
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	background, cancel := context.WithCancel(leading)
	defer cancel()
	workflows, err := newWorkflows(c.cluster, config.served(), config.InstanceID)
	if err != nil {
		return err
	}
	config.Pods.Resources, err = k8sexec.NewResources(c.cluster, k8sexec.ResourceConfig{Confine: true})
	if err != nil {
		return err
	}
	l, err := newLoop(workflows, c.pods, config, recorder)
	if err != nil {
		return err
	}
	log := config.Engine.Logger
	schedules, err := croncontroller.New(c.cluster, croncontroller.Config{
		Namespace: config.served(), Selector: config.selector(), Source: config.Engine.Source, Defaults: config.Engine.Defaults,
		Logger: log, Recorder: recorder, Metrics: config.Metrics,
	})
	if err != nil {
		return err
	}
	sweeping.Go(func() { schedules.Run(background) })
	sweeper := podSweeper{client: c.pods, scope: config.Scope, findRun: l.findRun}
	sweeping.Go(func() {
		wait.UntilWithContext(background, func(ctx context.Context) {
			if err := sweeper.sweep(ctx); err != nil && ctx.Err() == nil {
				log.Warn("cannot remove the finalizers that pods no longer need", "error", err)
			}
		}, sweepInterval)
	})
	log.Info("serving workflows", "namespace", cmp.Or(config.served(), "(all)"), "selector", workflows.selector())
	return l.run(leading, stop, cmp.Or(config.Workers, DefaultWorkers))
}

// Probes answers /healthz and /readyz. A replica that waits for the lease is ready too, or a
// rolling update could never replace the leader.
func (c *Controller) Probes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.ready.Load() {
			http.Error(w, "not connected to the API server", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
