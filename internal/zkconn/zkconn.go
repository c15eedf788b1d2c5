// Package zkconn stands between go-zookeeper/zk and its socket. That library allocates whatever
// length a reply claims, so that the "HTTP" of a wrong port costs it over a gigabyte.
package zkconn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
)

// MaxReply is the size of the largest reply that is read. ZooKeeper's own limit is 1 MiB.
const MaxReply = 4 << 20

// ErrNotZooKeeper means that a reply is none that ZooKeeper would send.
var ErrNotZooKeeper = errors.New("the port is not ZooKeeper's")

const (
	// A greeting has a version, a timeout, a session's id and that session's password.
	timeoutAt, sessionAt, passwordAt, maxGreeting = 4, 8, 16, 256
	// A later reply has its request's id, a transaction's id, an error's code and a body.
	codeAt, bodyAt = 12, 16

	opGetData, opGetChildren, opGetChildren2 = 4, 8, 12
)

// Guard returns a connection that passes on only whole replies whose lengths are plausible.
// It tells refused why it turns one down, since the library would only log that.
func Guard(conn net.Conn, refused func(error)) net.Conn {
	return &guarded{Conn: conn, refused: refused}
}

type guarded struct {
	net.Conn
	refused func(error)
	// counted has the operation of each open request, by id, whose reply begins with a count.
	counted sync.Map
	greeted bool
	unread  []byte
}

// Write relies on the library writing each request in one piece: a length, an id and an operation.
func (g *guarded) Write(request []byte) (int, error) {
	if len(request) >= 12 {
		switch operation := number(request, 8); operation {
		case opGetData, opGetChildren, opGetChildren2:
			g.counted.Store(number(request, 4), operation)
		}
	}
	return g.Conn.Write(request)
}

func (g *guarded) Read(p []byte) (int, error) {
	if len(g.unread) == 0 {
		if err := g.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *guarded) receive() error {
	prefix := make([]byte, 4)
	if _, err := io.ReadFull(g.Conn, prefix); err != nil {
		return err
	}
	length := number(prefix, 0)
	switch {
	case !g.greeted && (length < passwordAt+4 || length > maxGreeting):
		return g.refuse(fmt.Errorf("%w: its answer begins with %q", ErrNotZooKeeper, prefix))
	case length < bodyAt || length > MaxReply:
		return g.refuse(fmt.Errorf("a reply claims %d bytes, and must have from %d to %d", length, bodyAt, MaxReply))
	}
	reply := make([]byte, length)
	if _, err := io.ReadFull(g.Conn, reply); err != nil {
		return err
	}
	if !g.isSound(reply) {
		return g.refuse(fmt.Errorf("%w: a reply is malformed", ErrNotZooKeeper))
	}
	g.greeted, g.unread = true, slices.Concat(prefix, reply)
	return nil
}

func (g *guarded) isSound(reply []byte) bool {
	if !g.greeted {
		expired := binary.BigEndian.Uint64(reply[sessionAt:]) == 0
		return number(reply, passwordAt) <= len(reply) && (expired || number(reply, timeoutAt) > 0)
	}
	operation, counted := g.counted.LoadAndDelete(number(reply, 0))
	if !counted || number(reply, codeAt) != 0 {
		return true
	}
	if len(reply) < bodyAt+4 {
		return false
	}
	// A node without data has the length -1.
	count := number(reply, bodyAt)
	return count <= len(reply) && (count >= 0 || operation == opGetData)
}

func (g *guarded) refuse(err error) error {
	g.refused(err)
	return err
}

func number(packet []byte, at int) int { return int(int32(binary.BigEndian.Uint32(packet[at:]))) }
