package realis_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/substorm-dev/substorm/realis"
)

// zkPacket returns 32-bit numbers behind their length.
func zkPacket(numbers ...int32) []byte {
	return must(binary.Append(nil, binary.BigEndian, append([]int32{4 * int32(len(numbers))}, numbers...)))
}

// answerInTurn gives each request the next of some replies.
func answerInTurn(conn net.Conn, replies [][]byte) {
	defer func() { _ = conn.Close() }()
	request := make([]byte, 1024)
	for _, reply := range replies {
		_, _ = conn.Read(request)
		_, _ = conn.Write(reply)
	}
	_, _ = io.Copy(io.Discard, conn)
}

func TestWhatZooKeepersPortClaimsIsNotAllocated(t *testing.T) {
	const huge = 1 << 30
	greeting := zkPacket(0, 10_000, 0, 1, 0)
	parentStatistics := make([]byte, 68)
	lockNode := slices.Concat(zkPacket(1, 0, 0, 0, 1, 16), []byte("-lock-0000000001"), parentStatistics)
	binary.BigEndian.PutUint32(lockNode, uint32(len(lockNode)-4))
	var clients sync.WaitGroup
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for name, c := range map[string]struct {
		replies [][]byte
		want    string
	}{
		"a web server":        {[][]byte{[]byte("HTTP/1.1 400 Bad Request\r\n\r\n")}, `the port is not ZooKeeper's: its answer begins with "HTTP"`},
		"an SSH server":       {[][]byte{[]byte("SSH-2.0-OpenSSH\r\n")}, `begins with "SSH-"`},
		"a long password":     {[][]byte{zkPacket(0, 10_000, 0, 1, huge)}, "malformed"},
		"no timeout":          {[][]byte{zkPacket(0, 0, 0, 1, 0)}, "malformed"},
		"a long reply":        {[][]byte{greeting, []byte("HTTP")}, "claims 1213486160 bytes"},
		"a short reply":       {[][]byte{greeting, zkPacket(1)}, "claims 4 bytes"},
		"many children":       {[][]byte{greeting, zkPacket(1, 0, 0, 0, huge)}, "malformed"},
		"children below zero": {[][]byte{greeting, zkPacket(1, 0, 0, 0, -1)}, "malformed"},
		"a node's long data":  {[][]byte{greeting, lockNode, zkPacket(2, 0, 0, 0, huge)}, "malformed"},
	} {
		clients.Go(func() {
			client := impatient(t, realis.Config{Cluster: "zk://z", Dial: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				go answerInTurn(far, c.replies)
				return near, nil
			}})
			_, err := client.Schedulers(t.Context())
			if !errors.Is(err, realis.ErrUnavailable) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
	clients.Wait()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 256<<20 {
		t.Errorf("allocated %d bytes", allocated)
	}
}
