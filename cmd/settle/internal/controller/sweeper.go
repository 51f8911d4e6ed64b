package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/settle/settle/cmd/settle/internal/wfobject"
	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/podfinalizer"
	"github.com/settle/settle/workflow"
)

const (
	// labelController marks a pod with the name of the controller that created it.
	labelController = "settle/controller"
	// The executor writes these. For a Workflow's pod, the store is the Workflow's UID.
	labelStore        = "settle/store"
	labelRunID        = "settle/run-id"
	annotationRunName = "settle/run"
	annotationNodeID  = wfobject.ArgoPrefix + "node-id"

	sweepInterval = 10 * time.Minute
)

// markPod says which controller a pod belongs to.
func (s Scope) markPod(pod *corev1.Pod) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, labelController, s.name())
}

// podSweeper removes the finalizers that no pass will remove: those that a controller had put off when
// it died, and those of a Workflow that was deleted while none ran. They would keep a node from being
// drained, and a namespace from being deleted.
type podSweeper struct {
	client  kubernetes.Interface
	scope   Scope
	findRun func(context.Context, engine.Key) (*workflow.Workflow, error)
}

// heldPod is a pod with the finalizer that has ended, or is being deleted.
type heldPod struct {
	name                 string
	uid                  types.UID
	store, runID, nodeID string
	deleting             bool
}

// sweep lists the pods before it reads their Workflows. A retry is saved before it makes a pod, so a node
// that has ended is then never mistaken for the outcome of a later pod.
func (s podSweeper) sweep(ctx context.Context) error {
	byRun, err := s.heldPods(ctx)
	failures := []error{err}
	for key, pods := range byRun {
		failures = append(failures, s.sweepRun(ctx, key, pods))
	}
	return errors.Join(failures...)
}

func (s podSweeper) heldPods(ctx context.Context) (map[engine.Key][]heldPod, error) {
	lister := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.client.CoreV1().Pods(s.scope.served()).List(ctx, options)
	})
	options := metav1.ListOptions{LabelSelector: labelController + "=" + s.scope.name() + "," + wfobject.LabelCompleted + "!=true"}
	byRun := map[engine.Key][]heldPod{}
	err := lister.EachListItem(ctx, options, func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		deleting := pod.DeletionTimestamp != nil
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if (deleting || ended) && slices.Contains(pod.Finalizers, podfinalizer.Name) {
			key := engine.Key{Namespace: pod.Namespace, Name: pod.Annotations[annotationRunName]}
			byRun[key] = append(byRun[key], heldPod{
				name: pod.Name, uid: pod.UID, deleting: deleting,
				store: pod.Labels[labelStore], runID: pod.Labels[labelRunID], nodeID: pod.Annotations[annotationNodeID],
			})
		}
		return nil
	})
	return byRun, err
}

func (s podSweeper) sweepRun(ctx context.Context, key engine.Key, pods []heldPod) error {
	wf, err := s.findRun(ctx, key)
	if err != nil && !errors.Is(err, engine.ErrNotFound) {
		return err
	}
	var failures []error
	for _, pod := range pods {
		if pod.isOrphan(wf) || pod.isStoredIn(wf) {
			failures = append(failures, podfinalizer.Remove(ctx, s.client.CoreV1().Pods(key.Namespace), pod.name, pod.uid))
		}
	}
	return errors.Join(failures...)
}

// isOrphan reports whether the pod and its Workflow have both been deleted. wf is what has that name now, or nil.
func (p heldPod) isOrphan(wf *workflow.Workflow) bool {
	return p.deleting && (wf == nil || string(wf.UID) != p.store)
}

// isStoredIn reports whether wf has the pod's outcome.
func (p heldPod) isStoredIn(wf *workflow.Workflow) bool {
	if wf == nil || wf.Status.Settle == nil || wf.Status.Settle.RunID != p.runID {
		return false
	}
	node := wf.Status.Nodes[p.nodeID]
	return node != nil && node.Phase.Final()
}
