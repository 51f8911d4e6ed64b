package k8sexec

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/podfinalizer"
	"github.com/settle/settle/k8sexec/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podcache"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/k8sexec/internal/request"
	"github.com/settle/settle/k8sexec/internal/runobjects"
	"github.com/settle/settle/k8sexec/internal/workload"
)

// launcher creates the workloads of attempts, once each.
type launcher struct {
	kind    workload.Kind
	cache   *podcache.Cache
	finder  finder
	pods    *podMaker
	objects *runobjects.Manager
	stopper workload.Stopper
}

func (l launcher) start(ctx context.Context, attempt *engine.Attempt) error {
	if state, _ := l.cache.Get(podstate.IdentityOf(attempt)); state != nil {
		return nil
	}
	pod, err := l.pods.build(ctx, attempt)
	if err != nil {
		return err
	}
	if err := l.objects.Create(ctx, attempt.Run); err != nil {
		return err
	}
	err = l.create(ctx, pod)
	// Admission comes before the check for the name, so a refusal can hide that the pod exists.
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		return l.adopt(ctx, attempt, err)
	}
	return err
}

// create also caches the answer, so that observing a new pod needs no request.
func (l launcher) create(ctx context.Context, pod *corev1.Pod) error {
	asked := time.Now()
	// A real server overwrites this time. Client-go's fake clientset sets none, and timeouts count from it.
	pod.CreationTimestamp = metav1.NewTime(asked)
	state, err := l.kind.Create(ctx, pod)
	if state != nil {
		l.cache.Put(state, asked)
	}
	return err
}

// adopt looks at what has the attempt's name, after a create was refused. It returns nil if that is
// the attempt itself.
func (l launcher) adopt(ctx context.Context, attempt *engine.Attempt, refusal error) error {
	taken := apierrors.IsAlreadyExists(refusal)
	occupant, state, err := l.kind.Get(ctx, attempt)
	if apierror.Denied(err) { // A list may be allowed where a get is not.
		if found, _ := l.finder.find(ctx, attempt.Run, []*engine.Attempt{attempt}); found[attempt.NodeID] != nil {
			return nil
		}
	}
	switch {
	case err != nil && !taken && (apierrors.IsNotFound(err) || !apierror.Transient(err)):
		return refusal
	case apierrors.IsNotFound(err):
		return &engine.WaitError{Err: refusal} // It went away just now.
	case err != nil:
		return err
	case state != nil && state.Identity == podstate.IdentityOf(attempt):
		return nil
	}
	return l.freeName(ctx, attempt.Run, occupant, state)
}

// freeName deletes what an earlier generation or an earlier run left under a name that the run needs.
// It always returns an error, which says whether to wait for the name.
func (l launcher) freeName(ctx context.Context, run *engine.Run, occupant metav1.Object, state *podstate.State) error {
	leaving := request.ErrLeaving(l.kind.Name(), occupant.GetName())
	switch {
	case state != nil && (state.RunID == run.ID && state.Generation < run.Generation || podinfo.FromPredecessor(occupant, run)):
		if err := l.stopper.Delete(ctx, state); err != nil {
			return err
		}
	case occupant.GetDeletionTimestamp() == nil:
		return request.ErrForeign(l.kind.Name(), occupant.GetName())
	case state != nil && state.HasFinalizer:
		return fmt.Errorf("%w, and stays until its own run is resumed or deleted, or its finalizer %s is removed", leaving, podfinalizer.Name)
	}
	return leaving
}
