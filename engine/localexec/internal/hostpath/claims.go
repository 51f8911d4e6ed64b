// Package hostpath lets tasks share the host's file system: it gives them turns at a path, and
// tells what a task wrote from what it found there.
package hostpath

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/settle/settle/internal/filelock"
)

// Within reports whether name is dir or lies under it, going by the text of both.
func Within(dir, name string) bool {
	relative, err := filepath.Rel(dir, name)
	return err == nil && filepath.IsLocal(relative)
}

// Claims gives holders turns at paths. The zero value is ready.
type Claims[Holder any] struct {
	mu   sync.Mutex
	held []*claim[Holder]
}

type claim[Holder any] struct {
	holder   Holder
	paths    []string
	released chan struct{}
}

// Take waits until nobody here holds a path that overlaps one of these, and no other process of
// this user holds the same path. Before each wait it calls blocked, with the zero Holder for
// another process, and gives up if that fails.
func (c *Claims[Holder]) Take(ctx context.Context, holder Holder, paths []string,
	blocked func(path string, by Holder) error) (release func(), err error) {
	// One order for all keeps processes from deadlock.
	mine := &claim[Holder]{holder, slices.Compact(slices.Sorted(slices.Values(paths))), make(chan struct{})}
	if err := c.await(ctx, mine, blocked); err != nil {
		return nil, err
	}
	var unlocks []func()
	release = func() {
		for _, unlock := range unlocks {
			unlock()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held = slices.DeleteFunc(c.held, func(other *claim[Holder]) bool { return other == mine })
		close(mine.released)
	}
	var stranger Holder
	for _, path := range mine.paths {
		unlock, err := filelock.Take(ctx, lockName(path), func() error { return blocked(path, stranger) })
		if err != nil {
			release()
			return nil, err
		}
		unlocks = append(unlocks, unlock)
	}
	return release, nil
}

func (c *Claims[Holder]) await(ctx context.Context, mine *claim[Holder], blocked func(string, Holder) error) error {
	for {
		path, other := c.tryTake(mine)
		if other == nil {
			return nil
		}
		if err := blocked(path, other.holder); err != nil {
			return err
		}
		select {
		case <-other.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryTake records the claim, or returns one that stands in its way.
func (c *Claims[Holder]) tryTake(mine *claim[Holder]) (string, *claim[Holder]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.held {
		for _, path := range mine.paths {
			if slices.ContainsFunc(other.paths, func(held string) bool { return Within(held, path) || Within(path, held) }) {
				return path, other
			}
		}
	}
	c.held = append(c.held, mine)
	return "", nil
}

// lockName is the file that stands for path among processes.
func lockName(path string) string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("settle-%d-%.12x.lock", os.Getuid(), sha256.Sum256([]byte(path))))
}
