package hostpath

import (
	"io/fs"
	"path"
	"path/filepath"
	"time"

	"github.com/settle/settle/engine/localexec/internal/tree"
)

// File systems date a write by a clock that moves in ticks of at most these lengths.
const (
	fineTick   = 20 * time.Millisecond
	coarseTick = 2 * time.Second
)

// Snapshot is the state of a file or directory before a task runs.
type Snapshot struct {
	top    string
	before map[string]stamp
}

// stamp changes whenever a file is written.
type stamp struct {
	changed int64
	size    int64
}

// Snap records what is at top. It returns only when a new write can no longer get the date of an
// old one, which takes a moment if one was just made.
func Snap(top string) Snapshot {
	s := Snapshot{top, stamps(top)}
	var pause time.Duration
	for _, old := range s.before {
		tick := fineTick
		if old.changed%int64(time.Second) == 0 {
			tick = coarseTick
		}
		pause = max(pause, min(tick, tick-time.Since(time.Unix(0, old.changed))))
	}
	time.Sleep(pause)
	return s
}

// Written returns what has been written since, with the directories that lead to it. Names begin
// with the last element of the snapshot's path.
func (s Snapshot) Written() map[string]bool {
	written := map[string]bool{}
	for name, now := range stamps(s.top) {
		if old, ok := s.before[name]; ok && old == now {
			continue
		}
		for ; name != "." && !written[name]; name = path.Dir(name) {
			written[name] = true
		}
	}
	return written
}

// stamps leaves out what it cannot reach.
func stamps(top string) map[string]stamp {
	found := map[string]stamp{}
	_ = tree.Walk(top, filepath.Base(top), func(name, file string, info fs.FileInfo, err error) error {
		if err == nil {
			found[name] = stamp{changeTime(file, info), info.Size()}
		}
		return nil
	})
	return found
}

// Emptied is the snapshot as if nothing had been there.
func (s Snapshot) Emptied() Snapshot { return Snapshot{top: s.top} }
