package k8sexec

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/apierror"
	"github.com/settle/settle/k8sexec/internal/podstate"
	"github.com/settle/settle/taskresult"
	"github.com/settle/settle/workflow"
)

// patience is how long a pod or Job may take to start before its events are read.
const patience = 5 * time.Second

// explain adds to freshly read states what only events tell, such as a volume that cannot be
// mounted. It is a courtesy: without the right to list events, the bounds still end those waits.
func (e *Executor) explain(ctx context.Context, run *engine.Run, live states) {
	slow := map[podstate.Object]*podstate.State{}
	for _, state := range live {
		if state.Unexplained && !state.Created.IsZero() && time.Since(state.Created) > patience {
			slow[cmp.Or(state.Pod, state.Job)] = state
		}
	}
	if len(slow) == 0 {
		return
	}
	options := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning}
	if len(slow) == 1 {
		for object := range slow {
			options.FieldSelector += ",involvedObject.name=" + object.Name
		}
	}
	latest := map[*podstate.State]*corev1.Event{}
	_ = listEach(ctx, "events", e.client.CoreV1().Events(run.Namespace).List, options, func(event *corev1.Event) {
		state := slow[podstate.Object{Name: event.InvolvedObject.Name, UID: event.InvolvedObject.UID}]
		if state == nil || event.Reason == "FailedScheduling" { // That is in the past.
			return
		}
		if before := latest[state]; before == nil || !event.LastTimestamp.Before(&before.LastTimestamp) {
			latest[state] = event
		}
	})
	for state, event := range latest {
		report := &state.Report
		report.Message = event.Reason + ": " + event.Message
		if event.Reason == "FailedCreate" && refusedForGood(event.Message) {
			report.Stage, report.Phase, report.Deadline = taskresult.Ended, workflow.Error, time.Time{}
		}
	}
}

// refusedForGood classifies a refusal that the Job controller met, of which only the text is left.
func refusedForGood(message string) bool {
	refused := strings.Contains(message, " is forbidden: ") || strings.Contains(message, " is invalid: ") || strings.Contains(message, "denied the request")
	return refused && apierror.Denied(&apierrors.StatusError{ErrStatus: metav1.Status{
		Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message,
	}})
}
