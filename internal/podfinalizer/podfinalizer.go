// Package podfinalizer has the finalizer of a task's pod, which both the executor and the controller remove.
package podfinalizer

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Name keeps a deleted pod's status until its outcome is stored.
const Name = "settle/outcome"

// Remove lets go of the pod with that name and UID if it still exists, and of no later one.
// The attempt is over, and to say so by Argo's label in the same write costs nothing.
func Remove(ctx context.Context, pods corev1client.PodInterface, name string, uid types.UID) error {
	patch := fmt.Appendf(nil,
		`{"metadata":{"uid":%q,"labels":{"workflows.argoproj.io/completed":"true"},"$deleteFromPrimitiveList/finalizers":[%q]}}`, uid, Name)
	_, err := pods.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
