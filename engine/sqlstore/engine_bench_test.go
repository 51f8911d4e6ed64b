package sqlstore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/sqlstore"
	"github.com/settle/settle/workflow"
)

const benchmarkHead = `
metadata: {generateName: run-}
spec:
  entrypoint: main
  templates:
    - {name: nothing, plugin: {nothing: {}}}
    - name: main
      steps:
`

func chain(steps int) string {
	var source strings.Builder
	for i := range steps {
		fmt.Fprintf(&source, "        - [{name: s%d, template: nothing}]\n", i)
	}
	return benchmarkHead + source.String()
}

func loop(items int) string {
	return benchmarkHead + fmt.Sprintf("        - [{name: s, template: nothing, withSequence: {count: %d}}]\n", items)
}

// runCounting runs a workflow of functions that do nothing, and returns how often it was saved.
func runCounting(t testing.TB, store engine.Store, wf *workflow.Workflow) int64 {
	nothing := engine.NewFunc(func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	eng, err := engine.New(engine.Config{Store: store, Funcs: map[string]engine.Func{"nothing": nothing}})
	require.NoError(t, err)
	done, err := eng.Run(t.Context(), wf)
	require.NoError(t, err)
	require.Equal(t, workflow.Succeeded, done.Status.Phase, done.Status.Message)
	page, err := store.List(t.Context(), engine.Query{Name: done.Name})
	require.NoError(t, err)
	return sqlstore.Saves(page.Entries[0])
}

func TestAStepCostsAtMostTwoCommits(t *testing.T) {
	store, _ := newSQLite(t).open(t)
	short, long := runCounting(t, store, parse(t, chain(1))), runCounting(t, store, parse(t, chain(51)))
	assert.LessOrEqual(t, long-short, int64(2*50))
}

// BenchmarkRun commits durably, as both databases do by default.
func BenchmarkRun(b *testing.B) {
	for _, d := range databases {
		for _, shape := range []struct {
			name   string
			tasks  int
			source func(int) string
		}{{"Chain", 500, chain}, {"Loop", 50_000, loop}} {
			b.Run(d.name+"/"+shape.name, func(b *testing.B) {
				store, _ := d.create(b).open(b)
				wf, saves := parse(b, shape.source(shape.tasks)), int64(0)
				for b.Loop() {
					saves += runCounting(b, store, wf)
				}
				tasks := float64(b.N * shape.tasks)
				b.ReportMetric(tasks/b.Elapsed().Seconds(), "tasks/s")
				b.ReportMetric(float64(saves)/tasks, "commits/task")
			})
		}
	}
}
