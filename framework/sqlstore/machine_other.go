//go:build !linux && !darwin && !freebsd && !windows

package sqlstore

// isShared cannot tell on this system, and so gives the safe answer.
func isShared(string) (bool, error) { return true, nil }
