//go:build darwin || freebsd

package sqlstore

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

func isShared(dir string) (bool, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(dir, &info); err != nil {
		return false, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return info.Flags&unix.MNT_LOCAL == 0, nil
}
