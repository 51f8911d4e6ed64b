package workflow_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/workflow"
)

// A shape gives the tasks that task i of n needs.
type shape func(i, n int) []int

func chain(i, _ int) []int {
	return span(max(i-1, 0), i)
}

// layered has layers of a hundred tasks, each of which needs ten of the layer before.
func layered(i, _ int) []int {
	var needs []int
	for k := 0; k < 10 && i >= 100; k++ {
		needs = append(needs, (i/100-1)*100+(i+7*k)%100)
	}
	return needs
}

func join(i, n int) []int {
	if i < n-1 {
		return nil
	}
	return span(0, i)
}

func span(from, to int) []int {
	var all []int
	for i := from; i < to; i++ {
		all = append(all, i)
	}
	return all
}

// largeDAG returns a workflow in which every task with dependencies uses the result of one.
func largeDAG(n int, needs shape) string {
	return largeDAGUsing(n, needs, func(i int) int { return needs(i, n)[0] })
}

// halfwayBack is, in a layered DAG, an ancestor that is half as deep as task i.
func halfwayBack(i int) int {
	return i/200*100 + (i+7)%100
}

func largeDAGUsing(n int, needs shape, uses func(i int) int) string {
	var b strings.Builder
	b.WriteString("entrypoint: main\ntemplates:\n- {name: run, container: {image: i}}\n- name: main\n  dag:\n    tasks:\n")
	for i := range n {
		fmt.Fprintf(&b, "    - name: t%d\n      template: run\n", i)
		all := needs(i, n)
		if len(all) == 0 {
			continue
		}
		fmt.Fprintf(&b, "      arguments: {parameters: [{name: p, value: '{{tasks.t%d.outputs.result}}'}]}\n      dependencies:\n", uses(i))
		for _, need := range all {
			fmt.Fprintf(&b, "      - t%d\n", need)
		}
	}
	return document(b.String())
}

func benchmarkShapes(b *testing.B, prepare func(b *testing.B, text string) (measured func())) {
	for _, s := range []struct {
		name string
		text func(n int) string
	}{
		{"chain", func(n int) string { return largeDAG(n, chain) }},
		{"layered", func(n int) string { return largeDAG(n, layered) }},
		{"distant", func(n int) string { return largeDAGUsing(n, layered, halfwayBack) }},
		{"join", func(n int) string { return largeDAG(n, join) }},
	} {
		for _, n := range []int{1000, 100_000} {
			b.Run(fmt.Sprint(s.name, "/", n), func(b *testing.B) {
				measured := prepare(b, s.text(n))
				b.ReportAllocs()
				for b.Loop() {
					measured()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/task")
			})
		}
	}
}

func BenchmarkParse(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, text string) func() {
		return func() { parse(b, text) }
	})
}

func BenchmarkResolve(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, text string) func() {
		wf := parse(b, text)
		return func() {
			_, err := workflow.Resolve(wf, workflow.Options{})
			require.NoError(b, err)
		}
	})
}

func BenchmarkDecodeStatus(b *testing.B) {
	const n = 10_000
	now := workflow.At(time.Unix(1_800_000_000, 0))
	status := workflow.Status{Nodes: map[string]*workflow.Node{}}
	for i := range n {
		id := fmt.Sprint("w-", i)
		status.Nodes[id] = &workflow.Node{ID: id, Name: id, Type: workflow.NodePod, Phase: workflow.Succeeded, StartedAt: now, FinishedAt: now}
	}
	data := []byte(asJSON(b, status))
	for b.Loop() {
		require.NoError(b, json.Unmarshal(data, &status))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/node")
}
