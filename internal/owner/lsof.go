package owner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// listedByLsof looks for the other end among this user's open files. It is the way on
// macOS, which can withhold its table of sockets from a program that Apple has not signed.
func listedByLsof(ctx context.Context, lsof string, conn *net.TCPConn) (bool, error) {
	peer, own := ends(conn)
	out, err := exec.CommandContext(ctx, lsof, "-nPw", "-Fn", "-a", "-u", strconv.Itoa(os.Geteuid()), fmt.Sprintf("-iTCP:%d", peer.Port())).Output()
	// It exits with 1 when it finds nothing.
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return false, err
	}
	return slices.Contains(strings.Split(string(out), "\n"), fmt.Sprintf("n%s->%s", peer, own)), nil
}
