//go:build unix

package owner

import (
	"io/fs"
	"os"
	"syscall"
)

// Has reports whether a file belongs to the Unix user who runs this process.
func Has(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
