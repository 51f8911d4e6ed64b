package podcache

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/podstate"
)

// Source says which pods to watch, and how to read them.
type Source struct {
	Client kubernetes.Interface
	// Namespace is empty for all.
	Namespace string
	Bounds    podstate.Bounds
	// Notice, if set, is told of every pod that the watch sees. It must not block.
	Notice func(*podstate.State)
}

// Watch keeps the cache current, and calls wake for each attempt whose report changes. It returns
// when ctx ends, or with an error if the server refuses for good.
//
// It runs the reflector of an informer without the queue and the store, which would hold pods.
func (c *Cache) Watch(ctx context.Context, source Source, wake func(engine.Change)) error {
	defer c.subscribe(&wake)()
	var janitor sync.WaitGroup
	defer janitor.Wait()
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	janitor.Go(func() { wait.UntilWithContext(ctx, func(context.Context) { c.drop(entry.expired) }, tombstoneTTL) })

	sink := &sink{cache: c, bounds: source.Bounds, notice: source.Notice}
	// A resync does nothing here. But with no period, client-go v0.34 waits on a global channel, and
	// that stops the clock of a test in virtual time.
	options := cache.ReflectorOptions{Name: "settle", ResyncPeriod: 24 * time.Hour}
	reflector := cache.NewReflectorWithOptions(source.listWatch(sink), &corev1.Pod{}, sink, options)
	const firstPause, lastPause = 500 * time.Millisecond, 30 * time.Second
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		begun := time.Now()
		err := apierror.Classify(reflector.ListAndWatchWithContext(ctx), "list and watch", "pods")
		c.forgetLeftovers()
		if err != nil && !apierror.Transient(err) {
			return err
		}
		if time.Since(begun) > lastPause {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait.Jitter(pause, 1)):
		}
	}
}

// subscribe turns the cache on. The last subscriber to leave empties it.
func (c *Cache) subscribe(wake *func(engine.Change)) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.wakers) == 0 {
		c.wakers = map[*func(engine.Change)]struct{}{}
		c.entries = map[podstate.Identity]entry{}
	}
	c.wakers[wake] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.wakers, wake)
		if len(c.wakers) == 0 {
			c.entries = nil
		}
	}
}

func (s Source) listWatch(sink *sink) cache.ListerWatcher {
	pods := s.Client.CoreV1().Pods(s.Namespace)
	return listWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = podinfo.LabelRun
			return pods.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = podinfo.LabelRun
			changes, err := pods.Watch(ctx, options)
			if err == nil && options.ResourceVersion == "" && options.SendInitialEvents == nil {
				s.catchUp(ctx, sink)
			}
			return changes, err
		},
	}, s.Client}
}

// catchUp lists the pods again after a watch has begun. It is for the fake clientset of client-go
// v0.34, whose list has no version to watch from, and whose watch misses what happened in between.
// If it fails, the cache repairs itself later, as after any lost event.
func (s Source) catchUp(ctx context.Context, sink *sink) {
	list, err := s.Client.CoreV1().Pods(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: podinfo.LabelRun})
	if err != nil {
		return
	}
	for i := range list.Items {
		_ = sink.Update(&list.Items[i]) // It never fails.
	}
}

// listWatch tells the reflector whether its client can stream a list.
type listWatch struct {
	*cache.ListWatch
	client kubernetes.Interface
}

// IsWatchListSemanticsUnSupported is what reflectors ask from client-go v0.35 on. A fake clientset
// says that it cannot stream, and a reflector that is not told so never syncs.
func (l listWatch) IsWatchListSemanticsUnSupported() bool {
	client, ok := l.client.(interface{ IsWatchListSemanticsUnSupported() bool })
	return ok && client.IsWatchListSemanticsUnSupported()
}

// sink is the store of one reflector.
type sink struct {
	cache  *Cache
	bounds podstate.Bounds
	notice func(*podstate.State)
}

func (s *sink) event(state *podstate.State) {
	s.cache.event(state)
	if s.notice != nil {
		s.notice(state)
	}
}

// digest replaces a pod, which is much larger, while the reflector gathers a streamed list.
type digest struct {
	metav1.ObjectMeta
	state *podstate.State
}

// read returns nil for a pod that is not an attempt.
func (s *sink) read(object any) *podstate.State {
	switch object := object.(type) {
	case *corev1.Pod:
		return podstate.Read(object, s.bounds, time.Now())
	case *digest:
		return object.state
	}
	return nil
}

func (s *sink) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		pod, ok := object.(*corev1.Pod)
		if !ok {
			return object, nil
		}
		return &digest{metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}, s.read(pod)}, nil
	}
}

func (s *sink) Add(object any) error { return s.Update(object) }

func (s *sink) Update(object any) error {
	if state := s.read(object); state != nil {
		s.event(state)
	}
	return nil
}

// Delete keeps the pod's last state, which may be the only record of its outcome.
func (s *sink) Delete(object any) error {
	if state := s.read(object); state != nil {
		gone := state.Vanished()
		gone.HasFinalizer = false // The event has the pod as it was before its last finalizer went.
		s.event(gone)
	}
	return nil
}

// Replace takes in a full list. An unfinished pod that the list lacks may have been deleted with no
// event, so it is dropped, and the next observation asks the server.
func (s *sink) Replace(objects []any, _ string) error {
	listed := make(map[podstate.Identity]bool, len(objects))
	var states []*podstate.State
	for _, object := range objects {
		if state := s.read(object); state != nil {
			listed[state.Identity] = true
			states = append(states, state)
			s.event(state)
		}
	}
	s.cache.resetLeftovers(states)
	missing := func(e entry) bool { return !listed[e.state.Identity] && !e.state.Ended() && !e.tombstone }
	for _, state := range s.cache.drop(missing) {
		s.cache.Wake(state)
	}
	return nil
}

func (s *sink) Resync() error { return nil }
