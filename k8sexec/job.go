package k8sexec

import (
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/k8sexec/internal/podinfo"
)

// jobFor returns a Job that runs the pod once. Retries are the workflow's.
func jobFor(pod *corev1.Pod) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: *pod.ObjectMeta.DeepCopy()}
	job.Name = podinfo.ShortName(pod.Name)
	pod.Labels[podinfo.LabelJob] = job.Name
	job.Spec = batchv1.JobSpec{
		BackoffLimit: ptr.To[int32](0),
		Template:     corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}
	return job
}

// jobQueues knows when a Job last got its pod, by namespace. Behind a full quota it is the Job
// controller that waits and not the engine, and there too a queue that moves must not time out.
type jobQueues struct {
	mu      sync.Mutex
	movedAt map[string]time.Time
}

// moved takes note of the Jobs that have their pods, and returns when the queue last moved.
func (q *jobQueues) moved(namespace string, found states) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, state := range found {
		if state != nil && state.Job.Name != "" && state.Pod.Name != "" && state.Created.After(q.movedAt[namespace]) {
			q.movedAt[namespace] = state.Created
		}
	}
	return q.movedAt[namespace]
}
