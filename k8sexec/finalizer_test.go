package k8sexec_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

func (s simulated) deletePods() {
	s.t.Helper()
	require.NoError(s.t, s.Client().CoreV1().Pods("ns").DeleteCollection(s.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	synctest.Wait()
}

func TestAPodThatIsDeletedWhileNoEngineRuns(t *testing.T) {
	short := map[string]string{"p": "kept"}
	for name, c := range map[string]struct {
		outcome fake.Outcome
		phase   workflow.Phase
		message string
	}{
		"after it succeeded":   {fake.Outcome{Parameters: short}, workflow.Succeeded, ""},
		"after it failed":      {fake.Outcome{Parameters: short, ExitCode: 3}, workflow.Failed, "exit code 3"},
		"while it ran":         {fake.Outcome{Duration: time.Hour}, workflow.Error, "pod deleted"},
		"before it had a node": {fake.Outcome{Fate: fake.Unschedulable}, workflow.Error, "pod deleted"},
		"with a long output":   {fake.Outcome{Parameters: map[string]string{"p": strings.Repeat("x", 5000)}}, workflow.Error, "the pod was deleted and its log with it"},
	} {
		for _, jobs := range []bool{false, true} {
			simulate(t, k8sexec.Config{Finalizer: true, Jobs: jobs}, c.outcome, func(s simulated) {
				attempt := s.start(s.executor(), fileOutput+`container: {image: i, command: [c]}`)
				time.Sleep(time.Minute)
				s.deletePods()

				executor := s.executor()
				report := observeOne(s.t, executor, attempt)
				assert.Equal(s.t, c.phase, report.Phase, name)
				assert.Contains(s.t, report.Message, c.message, name)
				if c.phase != workflow.Error {
					assert.Equal(s.t, "kept", outputValue(s.t, report, "p"))
				}
				require.NoError(s.t, executor.Release(s.t.Context(), engine.Release{Run: attempt.Run, Attempt: attempt, Phase: report.Phase}))
				assert.Empty(s.t, s.pods(), name)
			})
		}
	}
}

func TestALazyFinalizerDoesNotHoldUpADeletion(t *testing.T) {
	simulate(t, k8sexec.Config{Finalizer: true, LazyFinalizer: true}, fake.Outcome{}, func(s simulated) {
		executor := s.executor()
		watchPods(s.t, executor, func(engine.Change) {})
		attempt := s.start(executor, `container: {image: i}`)
		time.Sleep(time.Minute)
		require.NoError(s.t, executor.Release(s.t.Context(), engine.Release{Run: attempt.Run, Attempt: attempt, Phase: workflow.Succeeded}))
		synctest.Wait()
		require.NotEmpty(s.t, s.pods()[0].Finalizers)
		s.deletePods()
		assert.Empty(s.t, s.pods())
	})
}

func TestNoFinalizerOutlivesItsRun(t *testing.T) {
	for _, jobs := range []bool{false, true} {
		config := k8sexec.Config{Finalizer: true, Jobs: jobs}
		for _, outcome := range []fake.Outcome{{}, {Duration: fake.Forever}, {Fate: fake.Unschedulable}, {Fate: fake.Drained}, {Fate: fake.NodeLost}} {
			simulate(t, config, outcome, func(s simulated) {
				s.run(`container: {image: i}, timeout: 2h`)()
				require.NotEmpty(s.t, s.Pods(fake.Selector{})[0].Finalizers)
				for _, pod := range s.pods() {
					assert.Empty(s.t, pod.Finalizers, outcome)
				}
			})
		}
		simulate(t, config, fake.Outcome{}, func(s simulated) {
			attempt := s.start(s.executor(), `container: {image: i}`)
			s.config.Finalizer = false
			require.NoError(s.t, s.executor().Release(s.t.Context(), engine.Release{Run: attempt.Run, Purge: true}))
			assert.Empty(s.t, s.pods(), "deleting a run needs no setting")
		})
	}
}
