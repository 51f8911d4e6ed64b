package incidents_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// In the incident, an exit hook's pod finished, and its node stayed Pending.

func (b *bed) hookFinishes(config engine.Config, main string, pods int) {
	eng := b.start(config)
	wf := b.settled(eng, b.submit(eng, b.workflow("w", "podGC: {strategy: OnPodCompletion}", main)))
	b.requirePhase(wf, workflow.Succeeded)
	for _, node := range wf.Status.Nodes {
		assert.Equal(b.t, workflow.Succeeded, node.Phase, "%s: %s", node.Name, node.Message)
	}
	b.assertEachRanOnce(pods)
}

func TestIncidentExitHookStaysPending(t *testing.T) {
	const main = `steps: [[{name: each, template: slow, withItems: [1, 2, 3], hooks: {exit: {template: quick}}}],
    [{name: last, template: big, hooks: {exit: {template: slow}}}]]`
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		for name, faults := range map[string][]fake.Fault{
			"AllLost":   {fake.DroppedEvents()},
			"SomeLost":  {fake.DroppedEvents().Every(2)},
			"Repeated":  {fake.RepeatedEvents()},
			"Reordered": {fake.ReorderedEvents()},
			"Stale":     {fake.DelayedEvents(90 * time.Second)},
			"AllAtOnce": {fake.DroppedEvents().Every(5), fake.ReorderedEvents().Every(2), fake.RepeatedEvents().Every(3), fake.DelayedEvents(40 * time.Second).Every(4)},
		} {
			t.Run(name, func(t *testing.T) {
				onFake(t, config, 0, func(b *bed, cluster *fake.Cluster) {
					var last *fake.Injection
					for _, fault := range faults {
						last = cluster.Inject(fault)
					}
					b.hookFinishes(engine.Config{}, main, 8)
					assert.Positive(b.t, last.Strikes())
				})
			})
		}
	})
}

// removals are the ways in which a running pod is taken away.
var removals = map[string]func(*bed, corev1.Pod) error{
	"Deleted": func(b *bed, pod corev1.Pod) error {
		return b.admin.CoreV1().Pods(pod.Namespace).Delete(b.t.Context(), pod.Name, metav1.DeleteOptions{})
	},
	"ForceDeleted": func(b *bed, pod corev1.Pod) error {
		return b.admin.CoreV1().Pods(pod.Namespace).Delete(b.t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
	},
	"Evicted": func(b *bed, pod corev1.Pod) error {
		return b.admin.CoreV1().Pods(pod.Namespace).EvictV1(b.t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
	},
}

// hookIsRemoved takes away a hook's pod, whose command exits 0 when it is told to stop.
func (b *bed) hookIsRemoved(remove func(*bed, corev1.Pod) error) {
	eng := b.start(engine.Config{})
	key := b.submit(eng, b.workflow("w", "onExit: polite", "suspend: {duration: 1s}"))
	b.await("the hook to run", func() bool { return b.get(eng, key).Root().Hook("exit").Phase == workflow.Running })
	require.NoError(b.t, remove(b, b.pods(key)[0]))
	wf := b.settled(eng, key)
	b.requirePhase(wf, workflow.Error)
	assert.Contains(b.t, wf.Status.Root().Hook("exit").Message, "pod deleted")
	for _, pod := range b.pods(key) {
		assert.NotNil(b.t, pod.DeletionTimestamp, "the pod was replaced")
	}
}

func TestIncidentExitHookLosesItsPod(t *testing.T) {
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		for name, remove := range removals {
			t.Run(name, func(t *testing.T) {
				onFake(t, config, 0, func(b *bed, _ *fake.Cluster) { b.hookIsRemoved(remove) })
			})
			t.Run(name+"Unseen", func(t *testing.T) {
				onFake(t, config, 0, func(b *bed, cluster *fake.Cluster) {
					b.hookIsRemoved(func(b *bed, pod corev1.Pod) error {
						cluster.Inject(fake.DroppedEvents())
						return remove(b, pod)
					})
				})
			})
		}
	})
}
