package engine

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle/settle/workflow"
)

func TestMemoryIndexCostsWhatItReturnsAndKeepsNothing(t *testing.T) {
	const runs = 1000
	store, epoch := &memoryStore{}, time.Unix(1e9, 0)
	versions := map[Key]int64{}
	for i := range runs {
		wf := &workflow.Workflow{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}
		// 7 and runs have no common factor, so each second has one run.
		due := epoch.Add(time.Duration(i*7%runs) * time.Second)
		version, err := store.Create(t.Context(), Entry{Workflow: wf, Owner: strconv.Itoa(i % 100), Due: due})
		require.NoError(t, err)
		versions[Key{Name: wf.Name}] = version
	}
	assert.Len(t, slices.Collect(store.index.candidates(Query{DueBy: epoch.Add(4 * time.Second)}, runs+1)), 5)
	assert.Len(t, slices.Collect(store.index.candidates(Query{Owner: "3"}, runs+1)), 10)

	for key, version := range versions {
		require.NoError(t, store.Delete(t.Context(), key, version))
	}
	assert.Zero(t, store.index)
}
