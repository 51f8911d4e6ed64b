package incidents_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// In the incident, a status write lost a version conflict, so a Job was never created. The clean-up
// then asked for a name that it had derived wrongly, and failed on the 404.

// contested is a workflow whose pods' names are too long for a Job.
func (b *bed) contested() *workflow.Workflow {
	return b.workflow("a.b-"+strings.Repeat("c", 59), "podGC: {strategy: OnWorkflowCompletion}",
		"steps: [[{name: first, template: quick}], [{name: second, template: retried}]]")
}

// keeper keeps a workflow in a ConfigMap, as a controller does in its own resource. A rival writes
// to it just before every third save.
type keeper struct {
	configMaps       typedcorev1.ConfigMapInterface
	saves, conflicts int
}

func (k *keeper) load(ctx context.Context) (*workflow.Workflow, error) {
	stored, err := k.configMaps.Get(ctx, "run", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var wf workflow.Workflow
	err = json.Unmarshal(stored.BinaryData["run"], &wf)
	wf.ResourceVersion = stored.ResourceVersion
	return &wf, err
}

func (k *keeper) save(ctx context.Context, wf *workflow.Workflow) error {
	if k.saves++; k.saves%3 == 1 {
		patch := `{"data":{"rival":"` + strings.Repeat("x", k.saves) + `"}}`
		if _, err := k.configMaps.Patch(ctx, "run", types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	holder, err := holderOf(wf)
	if err == nil {
		holder, err = k.configMaps.Update(ctx, holder, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) {
		k.conflicts++
	}
	if err == nil {
		wf.ResourceVersion = holder.ResourceVersion
	}
	return err
}

func holderOf(wf *workflow.Workflow) (*corev1.ConfigMap, error) {
	text, err := json.Marshal(wf)
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "run", ResourceVersion: wf.ResourceVersion}, BinaryData: map[string][]byte{"run": text}}, err
}

func (b *bed) statusWritesConflict() {
	t, ctx, wf := b.t, b.t.Context(), b.contested()
	k := &keeper{configMaps: b.admin.CoreV1().ConfigMaps(wf.Namespace)}
	holder, err := holderOf(wf)
	require.NoError(t, err)
	_, err = k.configMaps.Create(ctx, holder, metav1.CreateOptions{})
	require.NoError(t, err)
	reconciler, err := engine.NewReconciler(engine.Config{Executor: b.executor()})
	require.NoError(t, err)
	b.await("the run to end and be cleaned up", func() bool {
		wf, err = k.load(ctx)
		require.NoError(t, err)
		result, err := reconciler.Reconcile(ctx, wf, k.save)
		require.NoError(t, err)
		return result.Done
	})
	wf, err = k.load(ctx)
	require.NoError(t, err)
	assert.Greater(t, k.conflicts, 1)
	b.assertClosed(wf)
	b.assertRanAndLeftNothing(wf)
}

func (b *bed) assertRanAndLeftNothing(wf *workflow.Workflow) {
	b.requirePhase(wf, workflow.Succeeded)
	b.assertEachRanOnce(2)
	b.await("the pods and Jobs to go", func() bool {
		jobs, err := b.admin.BatchV1().Jobs(wf.Namespace).List(b.t.Context(), metav1.ListOptions{})
		require.NoError(b.t, err)
		return len(jobs.Items)+len(b.pods(engine.KeyOf(wf))) == 0
	})
}

// contestedStore has a rival write just before every third update.
type contestedStore struct {
	engine.Store
	updates atomic.Int32
}

func (s *contestedStore) Update(ctx context.Context, update engine.Update) (int64, error) {
	if s.updates.Add(1)%3 == 1 {
		entry, err := s.Get(ctx, engine.KeyOf(update.Workflow))
		if err == nil {
			_, err = s.Store.Update(ctx, engine.Update{Entry: entry})
		}
		if err != nil {
			return 0, err
		}
	}
	return s.Store.Update(ctx, update)
}

func TestIncidentStatusConflict(t *testing.T) {
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		t.Run("Reconciler", func(t *testing.T) {
			onFake(t, config, 0, func(b *bed, _ *fake.Cluster) { b.statusWritesConflict() })
		})
		t.Run("Engine", func(t *testing.T) {
			onFake(t, config, 0, func(b *bed, _ *fake.Cluster) {
				eng := b.start(engine.Config{Store: &contestedStore{Store: engine.NewMemoryStore()}, Records: engine.NewMemoryRecords()})
				b.assertRanAndLeftNothing(b.settled(eng, b.submit(eng, b.contested())))
			})
		})
	})
}

func TestIncidentCleanUpFindsNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		onFake(t, config, 0, func(b *bed, cluster *fake.Cluster) {
			gone := cluster.Inject(fake.Failing("delete", "", apierrors.NewNotFound(corev1.Resource("any"), "gone")))
			eng := b.start(engine.Config{})
			key := b.submit(eng, b.contested())
			b.requirePhase(b.settled(eng, key), workflow.Succeeded)
			b.await("the clean-up", func() bool { return !b.get(eng, key).Settle.CleanupDue })
			assert.Equal(b.t, 2, gone.Strikes(), "each was deleted once, and not tried again")
		})
	})
}
