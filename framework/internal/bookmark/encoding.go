package bookmark

import (
	"encoding/binary"
	"math"
)

// encoder writes numbers that are not negative, and text.
type encoder []byte

func (e *encoder) large(n int64) { *e = binary.AppendUvarint(*e, uint64(n)) }
func (e *encoder) number(n int)  { e.large(int64(n)) }

func (e *encoder) flag(set bool) {
	if set {
		e.number(1)
	} else {
		e.number(0)
	}
}

func (e *encoder) text(text string) {
	e.number(len(text))
	*e = append(*e, text...)
}

// decoder reads what an encoder wrote. After a fault it gives zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) upTo(limit int64) int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(limit) {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

// The limits leave room to add to a number.
func (d *decoder) large() int64 { return d.upTo(math.MaxInt64 / 2) }
func (d *decoder) number() int  { return int(d.upTo(math.MaxInt32 / 2)) }
func (d *decoder) flag() bool   { return d.upTo(1) == 1 }

// length reads the number of some items that follow, each of which takes a byte at least.
func (d *decoder) length() int {
	n := d.number()
	if n > len(d.rest) {
		d.rest, d.failed = nil, true
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.length()
	text := string(d.rest[:n])
	d.rest = d.rest[n:]
	return text
}

func (e *encoder) header(h Header) {
	e.number(h.Run)
	e.large(int64(h.Framework))
	e.large(int64(h.Query))
	e.number(min(h.Tail, math.MaxInt32/2))
	e.flag(h.Finished)
	e.number(h.FrameworkAttempt)
	e.large(h.Generation)
}

func (d *decoder) header() Header {
	return Header{
		Run: d.number(), Framework: uint32(d.upTo(math.MaxUint32)), Query: uint32(d.upTo(math.MaxUint32)),
		Tail: d.number(), Finished: d.flag(), FrameworkAttempt: d.number(), Generation: d.large(),
	}
}

// spans leaves out the name of a task that follows from the span before.
func (e *encoder) spans(spans []span) {
	var next Task
	for _, s := range spans {
		e.flag(s.first != next)
		if s.first != next {
			e.number(s.first.FrameworkAttempt)
			e.text(s.first.Role)
			e.large(s.first.Generation)
			e.number(s.first.Index)
		}
		e.number(s.count - 1)
		*e = append(*e, s.entry...)
		next = s.first.plus(s.count)
	}
}

func (d *decoder) spans() (spans []span) {
	var next Task
	for len(d.rest) > 0 {
		if d.flag() {
			next = Task{FrameworkAttempt: d.number(), Role: d.text(), Generation: d.large(), Index: d.number()}
		}
		s := span{first: next, count: d.number() + 1, entry: d.entry().encode()}
		spans, next = append(spans, s), next.plus(s.count)
	}
	return spans
}

func (en entry) encode() string {
	e := make(encoder, 0, 32)
	e.number(en.next)
	e.number(len(en.open))
	for _, o := range en.open {
		e.number(o.id)
		e.flag(o.Tail)
		e.flag(o.Marked)
		e.number(len(o.Positions))
		for _, at := range o.Positions {
			e.text(at.Process)
			e.number(at.Run)
			e.large(at.Offsets[0])
			e.large(at.Offsets[1])
		}
	}
	return string(e)
}

func (d *decoder) entry() entry {
	en := entry{next: d.number()}
	for n := d.length(); n > 0 && !d.failed; n-- {
		o := openAttempt{id: d.number(), Progress: Progress{Tail: d.flag(), Marked: d.flag()}}
		for n := d.length(); n > 0 && !d.failed; n-- {
			o.Positions = append(o.Positions, Position{d.text(), d.number(), [2]int64{d.large(), d.large()}})
		}
		d.failed = d.failed || len(en.open) > 0 && en.open[len(en.open)-1].id >= o.id
		en.open = append(en.open, o)
	}
	return en
}

func decodeEntry(encoded string) entry { return (&decoder{rest: []byte(encoded)}).entry() }
