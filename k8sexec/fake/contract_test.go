package fake_test

import (
	"strings"
	"testing"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
)

func TestContract(t *testing.T) {
	for kind, config := range map[string]k8sexec.Config{"Pods": {}, "Jobs": {Jobs: true}} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			enginetest.TestExecutor(t, func(*testing.T) enginetest.ExecutorSetup {
				cluster := fake.NewCluster(fake.Config{})
				executor := func() engine.Executor { return k8sexec.New(cluster.Client(), config) }
				return enginetest.ExecutorSetup{Executor: executor(), Restart: executor, Prepare: func(a *engine.Attempt, p enginetest.Program) {
					// Only the template's name tells two generations of an attempt apart.
					a.Template.Name += strings.Repeat("-retried", a.Run.Generation)
					cluster.On(fake.Template(a.Template.Name), outcomeOf(p))
				}}
			})
		})
	}
}

func outcomeOf(p enginetest.Program) fake.Outcome {
	if p.Blocks {
		return fake.Outcome{Log: p.Stdout, Duration: fake.Forever}
	}
	outcome := fake.Outcome{ExitCode: p.ExitCode, Result: strings.TrimSuffix(p.Stdout, "\n"), Parameters: map[string]string{}, Missing: []string{"unwritten"}}
	for name, content := range p.Parameters {
		outcome.Parameters[name] = strings.TrimSuffix(content, "\n")
	}
	return outcome
}
