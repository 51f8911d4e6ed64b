package incidents_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// In the incident, a role lacked one verb. One source then said that a task's outputs were complete
// and another that they were not, and the workflow stayed Running with all its nodes done.

type permission struct{ verb, resource string }

func (p permission) String() string { return p.verb + " " + p.resource }

// permissions lists those of the executor's minimal rules, after the zero one, which is none.
func permissions(config k8sexec.Config) []permission {
	all := []permission{{}}
	for _, rule := range config.Rules() {
		for _, verb := range rule.Verbs {
			all = append(all, permission{verb, rule.Resources[0]})
		}
	}
	return all
}

func (p permission) name() string {
	if p.verb == "" {
		return "nothing"
	}
	return strings.NewReplacer(" ", "-", "/", "-").Replace(p.String())
}

func (p permission) takeFrom(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	for i, rule := range rules {
		if rule.Resources[0] == p.resource {
			rules[i].Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb == p.verb })
		}
	}
	return slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Verbs) == 0 })
}

// withoutPermission runs a workflow that has a use for every verb: it launches, observes and stops
// pods, reads an output from a log, and collects its garbage.
func (b *bed) withoutPermission(lacking permission, size int) {
	t := b.t
	if err := b.executor().Preflight(t.Context(), ""); lacking.verb == "" {
		assert.NoError(t, err)
	} else {
		assert.ErrorContains(t, err, lacking.String())
	}
	eng := b.start(engine.Config{})
	wf := b.settled(eng, b.submit(eng, b.workflow("w", "podGC: {strategy: OnWorkflowCompletion}", `steps: [
    [{name: server, template: server}], [{name: big, template: big}, {name: each, template: slow, withItems: [1, 2]}]]`)))
	if wf.Status.Phase == workflow.Succeeded || lacking.verb == "" {
		b.requirePhase(wf, workflow.Succeeded)
		assert.Len(t, wf.Status.Task("big").Output("out"), size)
		return
	}
	require.NotNil(t, wf.Status.Settle.RootCause)
	assert.Equal(t, workflow.Error, wf.Status.Settle.RootCause.Phase)
	assert.Contains(t, wf.Status.Settle.RootCause.Message, lacking.String())
}

func TestIncidentPartialRBAC(t *testing.T) {
	eachKind(t, func(t *testing.T, config k8sexec.Config) {
		for _, lacking := range permissions(config) {
			t.Run("without-"+lacking.name(), func(t *testing.T) {
				onFake(t, config, 0, func(b *bed, cluster *fake.Cluster) {
					if lacking.verb != "" {
						cluster.Inject(fake.Forbidden(lacking.verb, lacking.resource))
					}
					b.patience = time.Minute
					b.withoutPermission(lacking, bigSize)
				})
			})
		}
	})
}

func TestIncidentOutputsArriveLateOrNever(t *testing.T) {
	for name, want := range map[string]workflow.Phase{"late": workflow.Succeeded, "never": workflow.Error} {
		t.Run(name, func(t *testing.T) {
			onFake(t, k8sexec.Config{}, 0, func(b *bed, cluster *fake.Cluster) {
				unreadable := cluster.Inject(fake.Failing("get", "pods/log", apierrors.NewInternalError(errors.New("kubelet unreachable"))))
				eng := b.start(engine.Config{})
				key := b.submit(eng, b.workflow("w", "", "dag: {tasks: [{name: big, template: big}]}"))
				b.await("two reads of the log", func() bool { return unreadable.Strikes() >= 2 })
				status := b.get(eng, key)
				assert.Equal(b.t, map[string]bool{status.Task("big").ID: false}, status.TaskResultsCompletionStatus)
				if name == "late" {
					unreadable.Heal()
				}
				wf := b.settled(eng, key)
				b.requirePhase(wf, want)
				if name == "never" {
					assert.Contains(b.t, wf.Status.Task("big").Message, "get pods/log")
				}
			})
		})
	}
}
