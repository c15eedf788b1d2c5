package realis

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"github.com/apache/thrift/lib/go/thrift"
)

// PollTasksInParts is [Client.PollTasks] for a caller that sums tasks up and does not keep them. It gives
// them to take while the reply arrives, and so holds a few megabytes however many there are, unless
// the protocol is JSON. It returns the size of the reply, uncompressed.
//
// The first part of a reply has first set. When a reply breaks off and the call is tried again,
// first is set once more, and the earlier parts must be forgotten. After an error they all must.
// A call that succeeds gives at least one part. The time that take needs counts towards Config.RequestTimeout.
func (c *Client) PollTasksInParts(ctx context.Context, q Query, take func(tasks []TaskState, first bool)) (int, error) {
	parts := &taskParts{take: take}
	rest, err := c.pollTasks(ctx, q, parts)
	if err != nil {
		return 0, err
	}
	parts.give(rest.Tasks)
	return parts.removed + rest.Bytes, nil
}

const (
	// partBytes is how much of a reply is read before its tasks are taken out.
	partBytes = 3 << 20
	// smallTaskBytes sizes a part. If tasks are smaller still, some wait for the next.
	smallTaskBytes = 500
)

// taskParts takes tasks out of a reply that has not all arrived. What it leaves
// is a reply with fewer tasks, which is then read and judged like any other.
type taskParts struct {
	take func(tasks []TaskState, first bool)
	// removed counts the bytes that have been taken out of the present reply.
	removed int
}

func (p *taskParts) give(tasks []TaskState) { p.take(tasks, p.removed == 0) }

// read reads the rest of a reply, and leaves its last part in the buffer.
func (p *taskParts) read(reply *bytes.Buffer, method string, rest io.Reader) error {
	p.removed = 0
	for {
		// A reply from which nothing can be taken is looked at only each time that it has doubled.
		wanted := int64(max(partBytes, reply.Len()))
		if n, err := reply.ReadFrom(io.LimitReader(rest, wanted)); err != nil || n < wanted {
			return err
		}
		p.takeFrom(method, reply)
	}
}

// takeFrom removes the tasks at the start of a reply's list, up to the first that is cut off or that the scanner does not take.
func (p *taskParts) takeFrom(method string, reply *bytes.Buffer) {
	data := reply.Bytes()
	s := newTaskScanner(data)
	var tasks []TaskState
	var count, start, end int
	s.reply(method, tasksResult, tasksList, func() {
		s.require(s.kind() == thrift.STRUCT)
		count = max(s.i32(), 0)
		start = s.pos
		tasks, end = s.tasks(min(count, len(data)/smallTaskBytes))
		s.giveUp()
	})
	if len(tasks) == 0 {
		return
	}
	p.give(tasks)
	p.removed += end - start
	binary.BigEndian.PutUint32(data[start-4:], uint32(count-len(tasks)))
	reply.Truncate(start + copy(data[start:], data[end:]))
}
