package collect

import (
	"bytes"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// window is how much of a file one request reads, and so the longest line that is parsed in one piece.
const window = 1 << 20

const blanks = " \t"

// ending says what comes after the last byte that has been read.
type ending int

const (
	moreToCome ending = iota
	// finished is the end of what a process that exited by itself wrote.
	finished
	// interrupted is the end of a file that may have been cut anywhere, even within a number.
	interrupted
)

// splitter cuts a file into lines, in the same places however its bytes arrive. It holds
// none of them: what it does not consume is read again.
type splitter struct {
	window int
	// inPieces has a line that is longer than the window cut between words, and not skipped.
	inPieces bool
	line     func(text []byte, cut bool)
	skipped  func()
}

// split takes the bytes at a position, no more than the window, and moves the position past those that it consumes.
func (s splitter) split(data []byte, pos *store.Position, end ending) {
	full := len(data) == s.window
	from := 0
	emit := func(to int, cut bool) {
		if !pos.Skipping && to > from {
			s.line(data[from:to], cut)
		}
		from, pos.Skipping = min(to+1, len(data)), false
	}
	for {
		stops := "\r\n" // a return redraws a progress bar
		if pos.Skipping && s.inPieces {
			stops = "\r\n" + blanks
		}
		i := bytes.IndexAny(data[from:], stops)
		if i < 0 {
			break
		}
		emit(from+i, false)
	}
	switch {
	case !full && end != moreToCome:
		emit(len(data), end == interrupted)
	case pos.Skipping:
		from = len(data)
	case !full || from > 0:
	case s.inPieces && bytes.ContainsAny(data, blanks):
		emit(lastGap(data), false)
	default:
		from, pos.Skipping = len(data), true
		s.skipped()
	}
	pos.Offset += int64(from)
}

// lastGap returns the last blank that is not within a name = value, or else the last at all, or -1.
func lastGap(text []byte) int {
	for before := bytes.TrimRight(text, blanks); ; {
		i := bytes.LastIndexAny(before, blanks)
		if i < 0 {
			return bytes.LastIndexAny(text, blanks)
		}
		before = bytes.TrimRight(text[:i], blanks)
		if text[i+1] != '=' && at(before, len(before)-1) != '=' {
			return i
		}
	}
}
