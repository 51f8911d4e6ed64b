package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/otlptranslator"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/settle/settle/cmd/settle/internal/argoconfig"
	"github.com/settle/settle/cmd/settle/internal/argometrics"
	"github.com/settle/settle/cmd/settle/internal/cli"
	"github.com/settle/settle/cmd/settle/internal/controller"
	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/telemetry"
)

// gcPercent replaces Go's 100. A controller mostly waits for the API server, so it has time to collect
// more often, and a large run then peaks at about a sixth less memory.
const gcPercent = 40

// sharedFlags holds the flags that "settle manifests" passes on to the controller.
type sharedFlags struct {
	pods                              cli.Pods
	httpSecrets                       bool
	httpTemplates, ignoreArgo         bool
	parallelism, namespaceParallelism int
	workers                           int
	lease                             time.Duration
	logLevel                          slog.Level
	configMap                         *pflag.Flag
	ignoredSettings                   []string
}

func (b *sharedFlags) addFlags(flags *pflag.FlagSet) {
	b.pods.AddFlags(flags)
	flags.String("configmap", argoconfig.DefaultName, "the ConfigMap with Argo's settings, as `[NAMESPACE/]NAME`; empty for none")
	b.configMap = flags.Lookup("configmap")
	flags.StringArrayVar(&b.ignoredSettings, "ignore-setting", nil, "do not read this `KEY` of the ConfigMap (repeatable)")
	flags.BoolVar(&b.httpTemplates, "http-templates", false, "run http templates, which can reach whatever the controller can")
	flags.BoolVar(&b.httpSecrets, "http-secrets", false, "let http templates take headers from any Secret in their namespace")
	flags.BoolVar(&b.ignoreArgo, "ignore-argo", false, "start even if an Argo controller with the same instance ID is running")
	flags.IntVar(&b.parallelism, "parallelism", 0, "the most workflows that run at once (default: no limit)")
	flags.IntVar(&b.namespaceParallelism, "namespace-parallelism", 0, "the most workflows that run at once in each namespace (default: no limit)")
	flags.IntVar(&b.workers, "workers", controller.DefaultWorkers, "how many workflows are worked on at the same moment")
	flags.DurationVar(&b.lease, "lease", controller.DefaultLease, "how long a dead leader keeps the others waiting; 0 turns the election off")
	flags.TextVar(&b.logLevel, "log-level", slog.LevelInfo, "debug, info, warn or error")
}

// config takes the controller's own namespace.
func (b *sharedFlags) config(namespace string) (controller.Config, error) {
	switch {
	case b.parallelism < 0 || b.namespaceParallelism < 0 || b.workers < 1:
		return controller.Config{}, errors.New("--parallelism and --namespace-parallelism may not be negative, and --workers must be positive")
	case b.httpSecrets && !b.httpTemplates:
		return controller.Config{}, errors.New("--http-secrets needs --http-templates")
	case b.lease != 0 && b.lease < time.Second:
		return controller.Config{}, errors.New("--lease must be 0, or at least 1s")
	}
	config := controller.Config{Lease: b.lease, Workers: b.workers, IgnoreArgo: b.ignoreArgo, NamespaceParallelism: b.namespaceParallelism}
	config.HTTPSecrets = b.httpSecrets
	config.Engine.Limits.Runs = b.parallelism
	if b.httpTemplates {
		config.Engine.HTTPClient = &http.Client{}
	}
	var err error
	if name := b.configMap.Value.String(); name != "" {
		config.ConfigMap = controller.ConfigMap{Optional: !b.configMap.Changed, Ignored: b.ignoredSettings}
		config.ConfigMap.Key, err = qualify("--configmap", name, namespace)
		if err != nil {
			return config, err
		}
	}
	config.Pods, err = b.pods.Config()
	return config, err
}

// qualify reads the value of a flag that has the form [NAMESPACE/]NAME.
func qualify(flag, text, namespace string) (types.NamespacedName, error) {
	key := types.NamespacedName{Namespace: namespace, Name: text}
	var problems []string
	if namespace, name, qualified := strings.Cut(text, "/"); qualified {
		key = types.NamespacedName{Namespace: namespace, Name: name}
		problems = validation.IsDNS1123Label(namespace)
	}
	if len(problems)+len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return key, fmt.Errorf("%s %q is not of the form [NAMESPACE/]NAME", flag, text)
	}
	return key, nil
}

func addScopeFlags(flags *pflag.FlagSet, scope *controller.Scope) {
	flags.BoolVar(&scope.Namespaced, "namespaced", false, "serve only the controller's own namespace")
	flags.StringVar(&scope.InstanceID, "instance-id", "", "serve the Workflows with this controller-instanceid label, not those without one")
}

type controllerFlags struct {
	sharedFlags
	cluster cli.Cluster
	scope   controller.Scope
	burst   int
	listen  string
}

func newControllerCommand() *cobra.Command {
	var f controllerFlags
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the Workflow objects of a cluster, in place of Argo's controller",
		Long: "Run the argoproj.io/v1alpha1 Workflows of a cluster, in place of Argo's controller.\n" +
			"It needs the CRDs of \"settle manifests\". Its lease is in the namespace that --namespace names.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	f.addFlags(flags)
	f.cluster.AddFlags(flags)
	addScopeFlags(flags, &f.scope)
	flags.IntVar(&f.burst, "burst", 0, "how many requests may exceed --qps at once (default: twice --qps)")
	flags.StringVar(&f.listen, "listen", "", "serve /healthz, /readyz and /metrics on this `ADDRESS`, such as :8080")
	return cmd
}

func (f *controllerFlags) run(cmd *cobra.Command) error {
	connection, err := f.cluster.Connect()
	if err != nil {
		return err
	}
	config, err := f.config(connection.Namespace)
	if err != nil {
		return cli.BadInput(err)
	}
	config.RegistryLookup, err = f.pods.RegistryLookup()
	if err != nil {
		return err
	}
	if f.burst > 0 {
		connection.Config.Burst = f.burst
	}
	config.Scope = f.scope
	config.Namespace = connection.Namespace
	config.Metrics = argometrics.New()
	logFrom := func(level slog.Level) *slog.Logger {
		return slog.New(config.Metrics.WrapLog(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})))
	}
	log := logFrom(f.logLevel)
	config.Engine.Logger = log
	// At its own verbose levels, client-go logs what requests carry.
	klog.SetSlogLogger(logFrom(max(f.logLevel, slog.LevelInfo)))

	var metrics http.Handler
	if f.listen != "" {
		metrics, err = exportMetrics(&config.Engine, config.Metrics)
		if err != nil {
			return err
		}
	}
	c, err := controller.New(connection.Config, config)
	if err != nil {
		return cli.BadInput(err)
	}
	if f.listen != "" {
		mux := c.Probes()
		mux.Handle("GET /metrics", metrics)
		server, err := listen(cmd.Context(), f.listen, mux, log)
		if err != nil {
			return err
		}
		defer server.Close()
	}
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	}
	return c.Run(cmd.Context())
}

// exportMetrics has the engine's events counted, and returns the handler that shows those counts and the built-in ones.
func exportMetrics(config *engine.Config, builtIn *argometrics.Metrics) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(
		otelprometheus.WithRegisterer(registry),
		otelprometheus.WithoutScopeInfo(),
		otelprometheus.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithSuffixes),
	)
	if err != nil {
		return nil, err
	}
	observer, err := telemetry.New(telemetry.Config{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)), Reserved: builtIn.Reserved(), Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	config.OnEvent = observer.OnEvent
	// One workflow's ill-named metric must not hide the others.
	return promhttp.HandlerFor(builtIn.Beside(registry), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}), nil
}

func listen(ctx context.Context, address string, handler http.Handler, log *slog.Logger) (*http.Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	log.Info("listening", "address", listener.Addr().String())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("cannot serve probes and metrics", "error", err)
		}
	}()
	return server, nil
}
