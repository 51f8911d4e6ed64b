package hooks_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/hooks"
	"github.com/settle/settle/workflow"
)

func Example() {
	list := hooks.List("clean-up", map[string]workflow.Hook{"page": {Template: "page", Expression: "failed"}})
	subject := hooks.Subject{Phase: workflow.Failed, Hooks: list, Progress: make([]hooks.Progress, len(list))}
	holds := func(expression string) (bool, error) { return expression == "failed", nil }

	for plan := hooks.Decide(subject, holds); !plan.Settled; plan = hooks.Decide(subject, holds) {
		for _, firing := range plan.Fire {
			fmt.Println("run", list[firing.Index].Template)
			subject.Progress[firing.Index] = hooks.Finished
		}
	}
	// Output:
	// run page
	// run clean-up
}

func TestListPutsTheExitHandlerLast(t *testing.T) {
	declared := map[string]workflow.Hook{"z": {Template: "z"}, hooks.Exit: {Template: "declared"}, "a": {Template: "a"}}
	templates := func(list []hooks.Hook) (names []string) {
		for _, hook := range list {
			names = append(names, hook.Template)
		}
		return names
	}
	assert.Equal(t, []string{"a", "z", "declared"}, templates(hooks.List("", declared)))
	assert.Equal(t, []string{"a", "z", "short"}, templates(hooks.List("short", declared)))
}

func TestDecide(t *testing.T) {
	fire := func(index int) hooks.Plan { return hooks.Plan{Fire: []hooks.Firing{{Index: index}}} }
	settled := hooks.Plan{Settled: true}
	for name, test := range map[string]struct {
		phase      workflow.Phase
		shutdown   workflow.Shutdown
		hook, exit string
		progress   [2]hooks.Progress
		want       hooks.Plan
	}{
		"a hook fires while its subject runs":  {phase: workflow.Running, hook: "true", want: fire(0)},
		"a hook fires once":                    {phase: workflow.Running, hook: "true", progress: [2]hooks.Progress{hooks.Finished}},
		"exit waits for a hook that fires now": {phase: workflow.Failed, hook: "true", want: fire(0)},
		"exit waits for a hook that runs":      {phase: workflow.Failed, hook: "true", progress: [2]hooks.Progress{hooks.Running}},
		"exit needs no expression":             {phase: workflow.Error, hook: "false", want: fire(1)},
		"exit honours its expression":          {phase: workflow.Succeeded, hook: "false", exit: "false", want: settled},
		"a skipped subject fires nothing":      {phase: workflow.Skipped, hook: "true", want: settled},
		"Stop fires only exit":                 {phase: workflow.Failed, shutdown: workflow.ShutdownStop, hook: "true", want: fire(1)},
		"Terminate fires nothing":              {phase: workflow.Failed, shutdown: workflow.ShutdownTerminate, hook: "true", want: settled},
	} {
		list := hooks.List("", map[string]workflow.Hook{"hook": {Expression: test.hook}, hooks.Exit: {Expression: test.exit}})
		subject := hooks.Subject{Phase: test.phase, Shutdown: test.shutdown, Hooks: list, Progress: test.progress[:]}
		assert.Equal(t, test.want, hooks.Decide(subject, strconv.ParseBool), name)
	}
}

func TestAnExpressionThatFailsIsReported(t *testing.T) {
	list := hooks.List("", map[string]workflow.Hook{"page": {Expression: "nonsense"}})
	plan := hooks.Decide(hooks.Subject{Phase: workflow.Running, Hooks: list}, strconv.ParseBool)
	require.Len(t, plan.Fire, 1)
	assert.ErrorIs(t, plan.Fire[0].Err, strconv.ErrSyntax)
	assert.ErrorContains(t, plan.Fire[0].Err, `hook "page"`)
}
