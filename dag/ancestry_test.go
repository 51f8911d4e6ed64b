package dag

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A shape gives the tasks that task i of n needs.
type shape func(i, n int) []int

func between(from, to int) (tasks []int) {
	for i := from; i < to; i++ {
		tasks = append(tasks, i)
	}
	return tasks
}

// layers are a hundred tasks wide, and each task needs ten of the layer before.
func layers(i, _ int) (needs []int) {
	for k := 0; k < 10 && i >= 100; k++ {
		needs = append(needs, (i/100-1)*100+(i+7*k)%100)
	}
	return needs
}

// pairsJoined is chains of two, and a last task that needs the end of each.
func pairsJoined(i, n int) []int {
	switch half := n / 2; {
	case i == n-1:
		return between(half, i)
	case i >= half:
		return []int{i - half}
	}
	return nil
}

// pairsFannedOut is chains of two, each of which needs both of the first two tasks.
func pairsFannedOut(i, _ int) []int {
	switch {
	case i < 2:
		return nil
	case i%2 == 0:
		return []int{0, 1}
	}
	return []int{i - 1}
}

func build(t *testing.T, n int, needs shape) *Graph {
	t.Helper()
	tasks := make([]Task, n)
	for i := range tasks {
		tasks[i].Name = strconv.Itoa(i)
		for _, need := range needs(i, n) {
			tasks[i].Needs = append(tasks[i].Needs, strconv.Itoa(need))
		}
	}
	g, err := New(tasks)
	require.NoError(t, err)
	return g
}

func TestDistantAncestorsAreFoundWithLittleEffort(t *testing.T) {
	const n = 10_000
	for name, c := range map[string]struct {
		needs shape
		pair  func(i int) (ancestor, task int)
	}{
		"layers, far":  {layers, func(i int) (int, int) { return i, n/2 + i/100*100 + i*31%100 }},
		"layers, near": {layers, func(i int) (int, int) { return i, i/100*100 + 300 + (i+30)%100 }},
		"join":         {pairsJoined, func(i int) (int, int) { return i, n - 1 }},
		"fan":          {pairsFannedOut, func(i int) (int, int) { return 1, 2*i + 3 }},
	} {
		g, most := build(t, n, c.needs), 0
		for i := range n/2 - 1 {
			found, effort := g.findPath(c.pair(i))
			require.True(t, found, "%s: %d", name, i)
			most = max(most, effort)
		}
		assert.LessOrEqual(t, most, 1024, name)
	}
}

func TestLongSearchesAgreeWithAWholeWalk(t *testing.T) {
	const n = 600
	for _, needs := range []shape{layers, pairsJoined, pairsFannedOut} {
		g := build(t, n, needs)
		for task := n - 1; task >= 0; task -= 37 {
			for other, reached := range g.withAncestors([]int{task}) {
				require.Equal(t, reached && other != task, g.IsAncestor(other, task), "is %d an ancestor of %d", other, task)
			}
		}
	}
}
