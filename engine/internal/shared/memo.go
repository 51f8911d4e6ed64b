package shared

import (
	"context"
	"strconv"

	"github.com/settle/settle/internal/machine"
)

func memoKey(namespace, cache, key string) Key {
	return recordKey(namespace, "memo", strconv.Quote(cache)+"/"+key)
}

// Memo returns an entry of a cache, however old, or nil.
func (t *Table) Memo(ctx context.Context, namespace, cache, key string) (*machine.Memo, error) {
	stored, err := read[*machine.Memo](ctx, t.records, memoKey(namespace, cache, key))
	return stored.value, err
}

// Memoize stores an entry, unless the cache has one that is at least as new.
func (t *Table) Memoize(ctx context.Context, namespace string, memo *machine.Memo) error {
	return edit(ctx, t.records, memoKey(namespace, memo.Cache, memo.Key), func(stored **machine.Memo, _ string) bool {
		if *stored == nil || memo.StoredAt.After((*stored).StoredAt.Time) {
			*stored = memo
		}
		return true
	})
}
