//go:build unix

package hostpath

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock returns nil if another process holds the file.
func tryLock(name string) (unlock func(), err error) {
	file, err := os.OpenFile(name, os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, nil
		}
		return nil, &fs.PathError{Op: "flock", Path: name, Err: err}
	}
	// The last holder may have removed the file since it was opened.
	locked, _ := file.Stat()
	if current, _ := os.Stat(name); !os.SameFile(locked, current) {
		file.Close()
		return nil, nil
	}
	return func() {
		os.Remove(name)
		file.Close()
	}, nil
}

// changeTime is when the inode last changed. Unlike the modification time, "cp -p" cannot keep it.
func changeTime(name string, info fs.FileInfo) int64 {
	stat := unix.Stat
	if info.Mode().Type() == fs.ModeSymlink {
		stat = unix.Lstat
	}
	var status unix.Stat_t
	if stat(name, &status) != nil {
		return info.ModTime().UnixNano()
	}
	return status.Ctim.Nano()
}
