// Package podfinalizer has the finalizer of a task's pod, which both the executor and the controller remove.
package podfinalizer

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"
)

// Name keeps a deleted pod's status until its outcome is stored.
const Name = "settle/outcome"

// RemovalPatch returns the strategic merge patch that lets go of the pod with that UID, and of no later one.
// The attempt is over, and to say so by Argo's label in the same write costs nothing.
func RemovalPatch(uid types.UID) []byte {
	return fmt.Appendf(nil,
		`{"metadata":{"uid":%q,"labels":{"workflows.argoproj.io/completed":"true"},"$deleteFromPrimitiveList/finalizers":[%q]}}`, uid, Name)
}
