//go:build !unix

package owner

import "io/fs"

// Has reports false, since this system has no Unix users.
func Has(fs.FileInfo) bool { return false }
