package shared

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

type fakeRecord struct {
	value   []byte
	version string
}

type fakeRecords struct {
	// around is called before and after each write. It can fail the write, or act in between.
	around func() error

	mu              sync.Mutex
	records         map[Key]fakeRecord
	writes, largest int
}

func newRecords() *fakeRecords {
	return &fakeRecords{records: map[Key]fakeRecord{}, around: func() error { return nil }}
}

func (f *fakeRecords) Get(_ context.Context, key Key) ([]byte, string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.records[key].value, f.records[key].version, nil
}

func (f *fakeRecords) Swap(_ context.Context, key Key, value []byte, version string) (bool, error) {
	return f.write(key, version, func() {
		f.records[key], f.largest = fakeRecord{value, strconv.Itoa(f.writes)}, max(f.largest, len(value))
	})
}

func (f *fakeRecords) Delete(_ context.Context, key Key, version string) (bool, error) {
	return f.write(key, version, func() { delete(f.records, key) })
}

func (f *fakeRecords) write(key Key, version string, apply func()) (bool, error) {
	if err := f.around(); err != nil {
		return false, err
	}
	f.mu.Lock()
	current := f.records[key].version == version
	if current {
		f.writes++
		apply()
	}
	f.mu.Unlock()
	return current, f.around()
}

func TestStoreIDIsTheFirstCandidate(t *testing.T) {
	records := newRecords()
	for _, candidate := range []string{"first", "second"} {
		id, err := StoreID(t.Context(), records, "ns", candidate)
		require.NoError(t, err)
		assert.Equal(t, "first", id)
	}
}

func TestUnreadableRecordIsLeftAlone(t *testing.T) {
	for value, want := range map[string]string{`{"value": [1], "format": 2}`: ErrFormat.Error(), `{`: "record ns/lock/ns/Mutex/m"} {
		f := newFixture(t)
		f.records.records[lockKey(mutex("m"))] = fakeRecord{[]byte(value), "v"}
		_, err := f.table().Acquire(t.Context(), epoch, runNumber(1), question("n", "m"), []int{1})
		assert.ErrorContains(t, err, want)
		assert.Zero(t, f.records.writes)
	}
}

func TestMemo(t *testing.T) {
	table := NewTable(newRecords(), Options{})
	long := strings.Repeat("k", 5000)
	put := func(cache, key, result string, at time.Duration) {
		memo := &machine.Memo{Cache: cache, Key: key, Outputs: &workflow.Outputs{Result: &result}, StoredAt: workflow.At(epoch.Add(at))}
		require.NoError(t, table.Memoize(t.Context(), "ns", memo))
	}
	get := func(namespace, cache, key string) string {
		memo, err := table.Memo(t.Context(), namespace, cache, key)
		require.NoError(t, err)
		if memo == nil {
			return "miss"
		}
		return *memo.Outputs.Result
	}
	put("a", "b/c", "old", 0)
	put("a", "b/c", "new\x00", time.Hour)
	put("a", "b/c", "from a stale engine", time.Minute)
	put("a", long, "long", 0)

	assert.Equal(t, "new\x00", get("ns", "a", "b/c"))
	assert.Equal(t, "long", get("ns", "a", long))
	assert.Equal(t, "miss", get("ns", "a", long+"k"))
	assert.Equal(t, "miss", get("ns", "a/b", "c"))
	assert.Equal(t, "miss", get("other", "a", "b/c"))
	assert.Less(t, len(memoKey("ns", "a", long).Name), 1024)
}
