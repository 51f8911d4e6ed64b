package podstate

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/taskresult"
)

// ReadJob returns the state of a Job that has no pod, or nil if it is not an attempt. While a Job
// has its pod, only the pod counts, so that outcomes are the same with Jobs as without.
func ReadJob(job *batchv1.Job, bounds Bounds) *State {
	info, ok := podinfo.Of(job)
	if !ok {
		return nil
	}
	state := newState(job, info)
	state.Job = Object{job.Name, job.UID}
	state.Report.Stage = taskresult.Pending
	r := reading{Pod: &corev1.Pod{Spec: job.Spec.Template.Spec}, info: info, state: state}
	state.Report.Grace = r.grace()
	if hadPod(job) || state.Deleting {
		gone := state.Vanished()
		gone.Deleting = state.Deleting
		return gone
	}
	state.Unexplained = true
	r.stuck("the Job has not created its pod", state.Created, bounds.Schedule)
	return state
}

func hadPod(job *batchv1.Job) bool {
	for _, condition := range job.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && condition.Type != batchv1.JobSuspended {
			return true
		}
	}
	return job.Status.Succeeded+job.Status.Failed > 0
}
