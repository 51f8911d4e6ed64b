package sqlstore

import "github.com/settle/settle/engine"

// Saves counts the commits that wrote the run.
func Saves(entry engine.Entry) int64 { return revisionOf(entry.Version) + 1 }
