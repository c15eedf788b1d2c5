package bookmark

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
)

// A cursor is parts in base64 with dots between them: the whole Bookmark as it once was, and then what has
// changed. Each part is its kind, its content, and two bytes of a checksum of it and of all before it.
//
// So a line's cursor is the one before it with a few bytes more, and the two share their memory. The text is
// written afresh when it has grown by a share of its size, which makes the cost of a line independent of the number of tasks.
const (
	wholePart byte = iota
	packedWholePart
	// changesPart has new entries of single tasks.
	changesPart
	// linePart moves one offset. It counts only as the last part.
	linePart
)

const (
	// packFrom is the size from which a Bookmark is worth compressing.
	packFrom = 512
	// maxChanges bounds the changes in a cursor, since each takes a reader time.
	maxChanges = 1024
	// maxBytes bounds a cursor, packed or not. It has room for half a million running tasks.
	maxBytes = 16 << 20
)

// writer has the text of the latest cursor.
type writer struct {
	strings.Builder
	sum uint32
	// wholeSize is the size of the first part, and changes counts the entries in the others and in pending.
	wholeSize, changes int
	// pending has the changes that the text lacks, unless it is stale and must be written afresh.
	pending []span
	stale   bool

	packer         *flate.Writer
	part, inBase64 []byte
}

func (w *writer) note(change span) {
	if w.changes++; w.changes > maxChanges {
		w.stale = true
	}
	if !w.stale {
		w.pending = append(w.pending, change)
	}
}

func (w *writer) add(kind byte, content []byte) {
	w.part = append(append(w.part[:0], kind), content...)
	w.sum = crc32.Update(w.sum, crc32.IEEETable, w.part)
	w.part = binary.BigEndian.AppendUint16(w.part, uint16(w.sum))
	w.inBase64 = base64.RawURLEncoding.AppendEncode(w.inBase64[:0], w.part)
	if w.Len() > 0 {
		w.WriteByte('.')
	}
	w.Write(w.inBase64)
}

// restart goes back to an earlier text. The cursors that have been given out keep their memory.
func (w *writer) restart(text string, sum uint32) {
	w.Reset()
	w.Grow(len(text) + slack(len(text)) + 32)
	w.WriteString(text)
	w.sum = sum
}

// slack is by how much a text may grow before it is written afresh.
func slack(size int) int { return 16 + size/8 }

// Cursor returns the Bookmark as text.
func (b *Bookmark) Cursor() string {
	w := &b.text
	if !w.stale && len(w.pending) > 0 {
		var changes encoder
		changes.spans(w.pending)
		w.add(changesPart, changes)
	}
	if w.stale || w.wholeSize == 0 || w.Len() > w.wholeSize+slack(w.wholeSize) {
		var whole encoder
		whole.header(b.Header)
		whole.spans(b.spans)
		w.restart("", 0)
		if len(whole) < packFrom {
			w.add(wholePart, whole)
		} else {
			w.add(packedWholePart, w.pack(whole))
		}
		w.wholeSize, w.changes, w.stale = w.Len(), 0, false
	}
	w.pending = w.pending[:0]
	return w.String()
}

// pack cannot fail, since its level is valid and it writes to memory.
func (w *writer) pack(content []byte) []byte {
	var packed bytes.Buffer
	if w.packer == nil {
		w.packer, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	w.packer.Reset(&packed)
	_, _ = w.packer.Write(content)
	_ = w.packer.Close()
	return packed.Bytes()
}

// Lines moves a process to a Position, and returns a function that gives the cursor for any later offset in one
// of its streams. That function does not move the Bookmark, and is good until the Bookmark is next used.
func (b *Bookmark) Lines(a Attempt, from Position, stream int) (cursorAt func(offset int64) string) {
	b.Move(a, from)
	w, base := &b.text, b.Cursor()
	sum := w.sum
	spanAt, _ := b.locate(a.Task)
	progress, _ := b.Progress(a)
	var log encoder
	log.number(spanAt)
	log.number(a.Index - b.spans[spanAt].first.Index)
	log.number(a.ID)
	log.number(2*progress.find(from.Process) + stream)
	named := len(log)
	return func(offset int64) string {
		if w.Len() > len(base)+slack(len(base)) {
			w.restart(base, sum)
		}
		log = log[:named]
		log.large(offset)
		w.add(linePart, log)
		return w.String()
	}
}

var errDamaged = errors.New("it is not a cursor of a log line, or it has been cut or changed")

// Parse returns the Bookmark of a cursor.
func Parse(cursor string) (*Bookmark, error) {
	if len(cursor) > maxBytes {
		return nil, fmt.Errorf("it is longer than the %d MiB that a cursor can have", maxBytes>>20)
	}
	var p parser
	for part := range strings.SplitSeq(cursor, ".") {
		if !p.read(part) {
			return nil, errDamaged
		}
	}
	if p.line != nil && !p.moveToLine() {
		return nil, errDamaged
	}
	return p.bookmark, nil
}

// parser's methods report whether all is well.
type parser struct {
	bookmark *Bookmark
	sum      uint32
	changes  int
	// line is the content of the latest part, if that is a linePart.
	line *decoder
}

func (p *parser) read(text string) bool {
	part, err := base64.RawURLEncoding.Strict().DecodeString(text)
	end := len(part) - 2
	if err != nil || end < 1 {
		return false
	}
	p.sum = crc32.Update(p.sum, crc32.IEEETable, part[:end])
	kind, d := part[0], &decoder{rest: part[1:end]}
	if uint16(p.sum) != binary.BigEndian.Uint16(part[end:]) || (p.bookmark == nil) != (kind <= packedWholePart) {
		return false
	}
	p.line = nil
	switch kind {
	case packedWholePart:
		d.rest, err = io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(d.rest)), maxBytes))
		return err == nil && len(d.rest) < maxBytes && p.readWhole(d)
	case wholePart:
		return p.readWhole(d)
	case changesPart:
		return p.readChanges(d)
	}
	p.line = d
	return kind == linePart
}

func (p *parser) readWhole(d *decoder) bool {
	p.bookmark = &Bookmark{Header: d.header(), spans: d.spans()}
	spans := p.bookmark.spans
	for i := 1; i < len(spans); i++ {
		if before := spans[i-1]; before.first.plus(before.count).compare(spans[i].first) > 0 {
			return false
		}
	}
	return !d.failed
}

func (p *parser) readChanges(d *decoder) bool {
	changes := d.spans()
	if p.changes += len(changes); p.changes > maxChanges || d.failed {
		return false
	}
	for _, change := range changes {
		p.bookmark.set(change.first, change.entry)
	}
	return true
}

func (p *parser) moveToLine() bool {
	b, d := p.bookmark, p.line
	spanAt, within, id, log, offset := d.number(), d.number(), d.number(), d.number(), d.large()
	if d.failed || spanAt >= len(b.spans) {
		return false
	}
	a := Attempt{b.spans[spanAt].first.plus(within), id}
	progress, _ := b.Progress(a)
	if log/2 >= len(progress.Positions) {
		return false
	}
	progress.Positions[log/2].Offsets[log%2] = offset
	b.Put(a, progress)
	return true
}
