package owner

import (
	"context"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

func holdsOtherEnd(_ context.Context, conn *net.TCPConn) (bool, error) {
	peer, own := ends(conn)
	uid, held, err := socketUser(peer, own)
	if err != nil || !held {
		return false, err
	}
	// After a reset the peer's port is free, and the socket that was found may be a later one.
	return isOurs(uid) && isConnected(conn), nil
}

func isConnected(conn *net.TCPConn) (connected bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, err := syscall.Getpeername(int(fd))
		connected = err == nil
	})
	return connected && err == nil
}

func isOurs(uid uint32) bool {
	self := os.Geteuid()
	if uid == 0 || int(uid) == self {
		return true
	}
	names := []string{strconv.Itoa(self)}
	if account, err := user.LookupId(names[0]); err == nil {
		names = append(names, account.Username)
	}
	table, _ := os.ReadFile("/etc/subuid") // Without it, nobody has subordinate ids.
	return isSubordinate(string(table), uid, names...)
}

// isSubordinate reports whether a table in the format of /etc/subuid gives an id to a user with one of these names.
func isSubordinate(table string, uid uint32, names ...string) bool {
	for line := range strings.Lines(table) {
		for _, name := range names {
			span, listed := strings.CutPrefix(strings.TrimSpace(line), name+":")
			firstText, countText, _ := strings.Cut(span, ":")
			first, firstErr := strconv.ParseUint(firstText, 10, 32)
			count, countErr := strconv.ParseUint(countText, 10, 32)
			if listed && firstErr == nil && countErr == nil && first <= uint64(uid) && uint64(uid) < first+count {
				return true
			}
		}
	}
	return false
}
