package filelock

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/windows"
)

// Try takes the lock, or returns nil if another holds it. The file exists only while it is held.
func Try(name string) (unlock func(), err error) {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return nil, err
	}
	const unshared = 0
	file, err := windows.CreateFile(wide, windows.GENERIC_WRITE, unshared, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, nil
	}
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: name, Err: err}
	}
	return func() { _ = windows.CloseHandle(file) }, nil
}
