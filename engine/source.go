package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/workflow"
)

// Source supplies what workflows refer to. Its methods return [ErrNotFound] for what does not
// exist, and a [*WaitError] if asking again may help.
type Source interface {
	// Template returns a WorkflowTemplate of the namespace, or a ClusterWorkflowTemplate.
	Template(ctx context.Context, namespace string, ref workflow.ResourceRef) (*workflow.WorkflowTemplate, error)
	// ConfigMap returns a ConfigMap that holds parameters or a semaphore's limit.
	ConfigMap(ctx context.Context, key Key) (*corev1.ConfigMap, error)
}
