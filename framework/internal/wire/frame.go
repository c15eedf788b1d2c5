package wire

import (
	"fmt"
	"strings"
	"time"
)

// Heartbeat is the longest that a stream stays silent. With nothing to say, it sends an empty line.
const Heartbeat = 15 * time.Second

// Frame is one line of a stream. The last has End, and a stream that stops without it has been cut off.
type Frame[Item any] struct {
	Item   *Item  `json:"item,omitempty"`
	Cursor string `json:"cursor,omitempty" doc:"Resumes the stream after this item, as the parameter after."`
	Shared int    `json:"shared,omitempty" doc:"If set, the cursor is the one before, which has this many bytes, with the text of this one added."`
	End    bool   `json:"end,omitempty" doc:"Set in the last frame. A stream that stops without it has been cut off."`
	Error  *Error `json:"error,omitempty" doc:"Says why the stream has ended, if not by itself."`
}

// longCursor is the size from which cursors share their start. That of a log grows with the number of running tasks, and every line has one.
const longCursor = 1024

func (f *Frame[Item]) setCursor(cursor, previous string) {
	if len(cursor) >= longCursor && strings.HasPrefix(cursor, previous) {
		f.Shared = len(previous)
	}
	f.Cursor = cursor[f.Shared:]
}

// Cursors puts together the cursors of one stream. Those that share their start share their memory.
type Cursors struct{ latest strings.Builder }

// Next takes the Shared and the Cursor of a Frame, and returns its whole cursor.
func (c *Cursors) Next(shared int, rest string) (string, error) {
	switch {
	case rest == "" && shared == 0:
		return "", nil
	case shared == 0:
		c.latest.Reset()
	case shared != c.latest.Len():
		return "", fmt.Errorf("a cursor shares %d bytes with one of %d", shared, c.latest.Len())
	}
	c.latest.WriteString(rest)
	return c.latest.String(), nil
}
