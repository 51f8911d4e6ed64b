// Package request has the forms of API request that the executor's parts share.
package request

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/k8sexec/internal/apierror"
)

// ListEach visits each object that the options select. It reads a page at a time, so that a large
// run needs little memory.
func ListEach[List runtime.Object, Item any](ctx context.Context, resource string,
	list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
	return apierror.Classify(err, "list", resource)
}

// Deleter is the part of a typed client that deletes.
type Deleter interface {
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Delete deletes the object with that name and UID, and what it owns. If another object has the
// name, the one that was meant is gone already.
func Delete(ctx context.Context, resource string, client Deleter, name string, uid types.UID) error {
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	err := client.Delete(ctx, name, options)
	if apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID") {
		return nil
	}
	return apierror.Classify(IgnoreNotFound(err), "delete", resource)
}

// Patcher is the part of a typed client that patches.
type Patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// RemoveFinalizer takes one finalizer off the object with that name and UID, if it still exists.
func RemoveFinalizer[T any](ctx context.Context, resource string, client Patcher[T], name string, uid types.UID, finalizer string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"$deleteFromPrimitiveList/finalizers":[%q]}}`, uid, finalizer)
	_, err := client.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return apierror.Classify(IgnoreNotFound(err), "patch", resource)
}

// Either tries the second way if the first is not allowed. If neither is, the error names both.
func Either(first, second func() error) error {
	denied := first()
	if !apierror.Denied(denied) {
		return denied
	}
	err := second()
	if apierror.Denied(err) {
		return fmt.Errorf("%w; and %w", denied, err)
	}
	return err
}

// IgnoreNotFound is for requests about an object that may be gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IgnoreDenied is for requests that the executor can do without.
func IgnoreDenied(err error) error {
	if apierror.Denied(err) {
		return nil
	}
	return err
}

// ForEach makes a request for each item. It goes on after an error, unless that asks for another try.
func ForEach[T any](items []T, request func(T) error) error {
	var first error
	for _, item := range items {
		err := request(item)
		if apierror.Transient(err) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// FirstError picks one error. It prefers one that asks for another try, so that no work is given up early.
func FirstError(errs ...error) error {
	if i := slices.IndexFunc(errs, apierror.Transient); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}
