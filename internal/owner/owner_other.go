//go:build !linux

package owner

import (
	"context"
	"net"
)

// Where there is no lsof, as on Windows, this fails, and so nobody counts as the owner.
func holdsOtherEnd(ctx context.Context, conn *net.TCPConn) (bool, error) {
	return listedByLsof(ctx, "/usr/sbin/lsof", conn)
}
