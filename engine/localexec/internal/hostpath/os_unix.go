//go:build unix

package hostpath

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// changeTime is when the inode last changed. Unlike the modification time, "cp -p" cannot keep it.
func changeTime(name string, info fs.FileInfo) int64 {
	var status unix.Stat_t
	if unix.Lstat(name, &status) != nil {
		return info.ModTime().UnixNano()
	}
	return status.Ctim.Nano()
}
