package incidents_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// In the incident, Terminate left a workflow Running for good: its nodes were failed before their
// pods had ended, and their results never completed.

// state is something that a run can be doing when it is told to end.
type state struct {
	name, spec, task string
	// reason and message are what the run then waits for.
	reason  workflow.WaitReason
	message string
}

var (
	launching = state{"launching", "", "template: quick", workflow.WaitLaunch, "quota"}
	running   = state{"running", "", "template: polite", workflow.WaitTask, ""}
	stubborn  = state{"ignoring-term", "", "template: stubborn", workflow.WaitTask, ""}
	states    = []state{
		running,
		{"pending", "", "template: unschedulable", workflow.WaitTask, "chedul"},
		{"backoff", "", "template: failing", workflow.WaitBackoff, ""},
		{"approval", "", "template: approval", workflow.WaitApproval, ""},
		{"suspended", "suspend: true", "template: quick", workflow.WaitSuspended, ""},
		{"hook", "", `template: approval, hooks: {told: {expression: "true", template: polite}}`, workflow.WaitTask, ""},
		{"lost-node", "", "template: lost", workflow.WaitTask, "does not respond"},
	}
	// Stop lets an exit hook run to its end, so only Terminate can end this one.
	inExitHook = state{"exit-hook", "", "template: quick, hooks: {exit: {template: polite}}", workflow.WaitTask, "onExit"}
)

// reach submits a run, and returns once it is in the state.
func (b *bed) reach(eng *engine.Engine, s state) engine.Key {
	key := b.submit(eng, b.workflow(s.name, "onExit: slow\n  "+s.spec,
		"dag: {tasks: [{name: work, "+s.task+"}, {name: next, template: quick, depends: work}]}"))
	b.await(s.name, func() bool {
		waits, err := eng.Explain(b.t.Context(), key)
		require.NoError(b.t, err)
		status := b.get(eng, key)
		return slices.ContainsFunc(waits, func(w workflow.Wait) bool {
			begun := w.Reason != workflow.WaitTask || s.name == "pending" || status.Nodes[w.NodeID].Phase == workflow.Running
			return w.Reason == s.reason && strings.Contains(w.Task+w.Message, s.message) && begun
		})
	})
	return key
}

// shutDown ends a run. slack is the time that the cluster itself may add, and then is called once
// the order is stored.
func (b *bed) shutDown(eng *engine.Engine, key engine.Key, how workflow.Shutdown, slack time.Duration, then func()) {
	t, order := b.t, eng.Terminate
	if how == workflow.ShutdownStop {
		order = eng.Stop
	}
	limit := time.Now().Add(grace + 30*time.Second + slack)
	require.NoError(t, order(t.Context(), key))
	then()
	wf := b.settled(eng, key)
	b.requirePhase(wf, workflow.Failed)
	assert.NotEqual(t, workflow.Succeeded, wf.Status.Task("next").Phase)

	ended := wf.Status.FinishedAt
	if handler := wf.Status.Root().Hook("exit"); how == workflow.ShutdownStop {
		require.Equal(t, workflow.Succeeded, handler.Phase, "Stop lets the exit handler finish")
		ended = handler.StartedAt
	} else {
		assert.Empty(t, handler.Phase, "Terminate starts no exit handler")
	}
	assert.False(t, ended.After(limit), "the run ended %v too late", ended.Sub(limit))

	b.await("the clean-up", func() bool { return !b.get(eng, key).Settle.CleanupDue })
	b.await("no pod to run that the API can stop", func() bool {
		return !slices.ContainsFunc(b.pods(key), func(pod corev1.Pod) bool {
			unreachable := pod.Spec.NodeName == "no-such-node" && pod.DeletionTimestamp != nil
			return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && !unreachable
		})
	})
	assert.WithinDuration(t, wf.Status.FinishedAt.Time, time.Now(), time.Second+slack, "a pod outlived the run")
}

var shutdowns = []workflow.Shutdown{workflow.ShutdownTerminate, workflow.ShutdownStop}

func statesFor(how workflow.Shutdown, more ...state) []state {
	if how == workflow.ShutdownTerminate {
		more = append(more, inExitHook)
	}
	return slices.Concat(states, more)
}

var quotaFull = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1"))

func TestIncidentShutdownNeverEnds(t *testing.T) {
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		for _, how := range shutdowns {
			for _, s := range statesFor(how, stubborn, launching) {
				t.Run(string(how)+"/"+s.name, func(t *testing.T) {
					onFake(t, config, 0, func(b *bed, cluster *fake.Cluster) {
						then := func() {}
						if s == launching {
							then = cluster.Inject(fake.Failing("create", "", quotaFull)).Heal
						}
						eng := b.start(engine.Config{})
						key := b.reach(eng, s)
						time.Sleep(5 * time.Second)
						b.shutDown(eng, key, how, 0, then)
					})
				})
			}
		}
	})
}
