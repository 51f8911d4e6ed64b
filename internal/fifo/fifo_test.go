package fifo_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/fifo"
)

func TestItemsLeaveInOrderThroughBursts(t *testing.T) {
	var queue fifo.Queue[int]
	pushed, popped := 0, 0
	for _, burst := range []struct{ in, out int }{{3, 2}, {500, 400}, {1, 102}, {5, 5}} {
		for range burst.in {
			queue.Push(pushed)
			pushed++
		}
		for range burst.out {
			require.Len(t, queue.All(), pushed-popped)
			require.Equal(t, popped, queue.Pop())
			popped++
		}
		require.Equal(t, pushed-popped, queue.Len())
	}
}
