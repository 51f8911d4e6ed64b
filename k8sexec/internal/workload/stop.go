package workload

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/settle/settle/internal/podfinalizer"
	"github.com/settle/settle/k8sexec/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/k8sexec/internal/request"
	"github.com/settle/settle/taskresult"
)

// minExpiryAge is the age at which a deadline of one second has surely passed for the kubelet. It
// checks a deadline when the pod changes, and then not again for a minute.
const minExpiryAge = 2 * time.Second

// Stopper stops and deletes workloads of either kind.
type Stopper struct {
	client kubernetes.Interface
	// purgeGrace is the grace period in seconds of a pod that is purged, or nil for its own.
	purgeGrace *int64
}

// NewStopper returns a stopper that acts through the client.
func NewStopper(client kubernetes.Interface, purgeGrace *int64) Stopper {
	return Stopper{client, purgeGrace}
}

// Stop ends a pod that still runs. One that has begun gets a deadline in the past, which keeps its
// log, and any other is deleted. Each way stands in for the other where its verb is not allowed.
func (s Stopper) Stop(ctx context.Context, state *podstate.State) error {
	if state.Deleting {
		return s.PreventRerun(ctx, state)
	}
	if !state.Active() {
		return nil
	}
	expire := func() error { return s.expire(ctx, state) }
	remove := func() error { return s.Delete(ctx, state) }
	switch {
	case !state.HasPod():
		return remove()
	case state.Report.Stage < taskresult.Running || state.Admitted.IsZero() || time.Since(state.Admitted) < minExpiryAge:
		return request.Either(remove, expire)
	}
	err := expire()
	if err != nil && !apierror.Transient(err) {
		return request.Either(remove, func() error { return err })
	}
	return err
}

// Purge deletes a workload or, if that is not allowed, at least stops its pod.
func (s Stopper) Purge(ctx context.Context, state *podstate.State) error {
	err := s.delete(ctx, state, s.purgeGrace)
	if apierror.Denied(err) && state.Active() && state.HasPod() {
		return request.FirstError(err, s.expire(ctx, state))
	}
	return err
}

// Delete deletes the attempt's Job with its pod, or else its pod.
func (s Stopper) Delete(ctx context.Context, state *podstate.State) error {
	return s.delete(ctx, state, nil)
}

func (s Stopper) delete(ctx context.Context, state *podstate.State, grace *int64) error {
	finalizerErr := s.RemoveFinalizer(ctx, state)
	var err error
	switch {
	case state.HasJob():
		err = s.deleteJob(ctx, state)
	case !state.Deleting:
		pods := withGrace{s.client.CoreV1().Pods(state.Run.Namespace), grace}
		err = request.Delete(ctx, "pods", pods, state.Pod.Name, state.Pod.UID)
	}
	return request.FirstError(err, finalizerErr)
}

// withGrace deletes with a grace period in seconds, or with the object's own if that is nil.
type withGrace struct {
	client  request.Deleter
	seconds *int64
}

func (w withGrace) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	options.GracePeriodSeconds = w.seconds
	return w.client.Delete(ctx, name, options)
}

// PreventRerun deletes a Job whose pod has been deleted. If a queue did that by suspending the
// Job, resuming it would run the task again, beside its own retry.
func (s Stopper) PreventRerun(ctx context.Context, state *podstate.State) error {
	if !state.HasJob() || !state.Deleting {
		return nil
	}
	return request.IgnoreDenied(s.deleteJob(ctx, state))
}

// RemoveFinalizer lets a pod go once it is deleted.
func (s Stopper) RemoveFinalizer(ctx context.Context, state *podstate.State) error {
	if !state.HasFinalizer {
		return nil
	}
	return s.LetGo(ctx, state.Where())
}

// LetGo is [Stopper.RemoveFinalizer] for a pod that is known to have the finalizer.
func (s Stopper) LetGo(ctx context.Context, pod podstate.Pod) error {
	return apierror.Classify(podfinalizer.Remove(ctx, s.client.CoreV1().Pods(pod.Namespace), pod.Name, pod.UID), "patch", "pods")
}

func (s Stopper) deleteJob(ctx context.Context, state *podstate.State) error {
	return request.Delete(ctx, "jobs", s.client.BatchV1().Jobs(state.Run.Namespace), state.Job.Name, state.Job.UID)
}

func (s Stopper) expire(ctx context.Context, state *podstate.State) error {
	// A UID cannot change, so naming it spares a later pod of the same name.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"activeDeadlineSeconds":1}}`, state.Pod.UID)
	_, err := s.client.CoreV1().Pods(state.Run.Namespace).Patch(ctx, state.Pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return apierror.Classify(request.IgnoreNotFound(err), "patch", "pods")
}
