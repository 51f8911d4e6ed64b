// Package shared keeps what spans runs: locks, admission, memoized results and the engines'
// heartbeats. All of it lives in small records that change by compare-and-swap, so any number of
// processes can share it.
//
// It starts no goroutine and reads no clock, and the same calls give the same results. Every call
// can be repeated, and must be after an error, whose outcome is unknown.
package shared

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
)

// format is the newest format of a record that this release reads, and the one it writes.
const format = 1

// ErrFormat means that a record was written by a newer release.
var ErrFormat = errors.New("stored in a format that this release cannot read")

// Key names a record.
type Key struct {
	Namespace, Name string
}

// Records is the engine's Records, with absence and conflict as results instead of errors.
type Records interface {
	// Get returns an empty version if there is no such record.
	Get(ctx context.Context, key Key) (value []byte, version string, err error)
	// Swap and Delete report whether the record was at that version.
	Swap(ctx context.Context, key Key, value []byte, version string) (bool, error)
	Delete(ctx context.Context, key Key, version string) (bool, error)
}

// recordKey names the record of that kind for a name of any length.
func recordKey(namespace, kind, name string) Key {
	const longest = 512
	if len(name) > longest {
		return Key{namespace, fmt.Sprintf("%s#%x", kind, sha256.Sum256([]byte(name)))}
	}
	return Key{namespace, kind + "/" + name}
}

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// snapshot is a record as it was read. Its value is zero if there was none.
type snapshot[T any] struct {
	value   T
	data    []byte
	version string
}

func read[T any](ctx context.Context, records Records, key Key) (snapshot[T], error) {
	data, version, err := records.Get(ctx, key)
	if err != nil || version == "" {
		return snapshot[T]{}, err
	}
	// A newer format need not fit T, so its number counts for more than a failure to decode.
	var stored envelope[T]
	err = json.Unmarshal(data, &stored)
	if stored.Format > format {
		err = fmt.Errorf("%w: it has format %d, and this release reads up to %d", ErrFormat, stored.Format, format)
	}
	if err != nil {
		return snapshot[T]{}, fmt.Errorf("record %s/%s: %w", key.Namespace, key.Name, err)
	}
	return snapshot[T]{stored.Value, data, version}, nil
}

// edit applies change to a record until no other writer comes in between. The change is given the
// version that it edits, and says whether the record is still needed. What it leaves as it was is
// not written.
func edit[T any](ctx context.Context, records Records, key Key, change func(value *T, version string) (keep bool)) error {
	for ctx.Err() == nil {
		old, err := read[T](ctx, records, key)
		if err != nil {
			return err
		}
		if done, err := write(ctx, records, key, &old, change(&old.value, old.version)); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func write[T any](ctx context.Context, records Records, key Key, s *snapshot[T], keep bool) (bool, error) {
	if !keep {
		if s.version == "" {
			return true, nil
		}
		return records.Delete(ctx, key, s.version)
	}
	data, err := json.Marshal(envelope[*T]{format, &s.value})
	if err != nil || bytes.Equal(data, s.data) {
		return true, err
	}
	return records.Swap(ctx, key, data, s.version)
}

// StoreID returns the identity of the store that the records belong to. The first caller's
// candidate becomes it.
func StoreID(ctx context.Context, records Records, namespace, candidate string) (string, error) {
	var id string
	err := edit(ctx, records, Key{namespace, "store"}, func(stored *string, version string) bool {
		if version == "" {
			*stored = candidate
		}
		id = *stored
		return true
	})
	return id, err
}
