// Package bookmark keeps how far a reader has come in the output of a Framework's tasks, and writes that as a cursor.
//
// Tasks write side by side and their lines have no times, so nothing less than an offset for each log that may
// still grow can say where a reader is. Neighbouring tasks that stand alike share one entry, so those that
// have been read to their end, or not at all, take almost no room.
package bookmark

import (
	"cmp"
	"slices"
)

// Task names a task. Generation tells apart those that have had the same index.
type Task struct {
	FrameworkAttempt int
	Role             string
	Generation       int64
	Index            int
}

func (t Task) compare(other Task) int {
	return cmp.Or(cmp.Compare(t.FrameworkAttempt, other.FrameworkAttempt), cmp.Compare(t.Role, other.Role),
		cmp.Compare(t.Generation, other.Generation), cmp.Compare(t.Index, other.Index))
}

func (t Task) plus(n int) Task {
	t.Index += n
	return t
}

// Attempt names an attempt of a task.
type Attempt struct {
	Task
	ID int
}

// Position is a place in the output of one process: a run, and an offset in each of its two streams.
type Position struct {
	Process string
	Run     int
	Offsets [2]int64
}

// Progress is how much has been read of an open attempt, which is one that may have more.
type Progress struct {
	// Tail says that a process with no Position is read from near its end, and not from its start.
	Tail bool
	// Marked says that the reader has been told of the attempt's end.
	Marked    bool
	Positions []Position
}

// Header is what a Bookmark knows besides its tasks.
type Header struct {
	// Run is the number of the Framework's run. Framework and Query are checksums of its UID and of the query.
	Run              int
	Framework, Query uint32
	// Tail is the first query's.
	Tail int
	// Finished says that the Framework had finished before the first query.
	Finished bool
	// FrameworkAttempt and Generation are where the future begins. A task of which the Bookmark has no entry
	// is wanted if it is of a later Framework attempt, or is of this one and has at least this Generation.
	FrameworkAttempt int
	Generation       int64
}

// Bookmark is not safe for concurrent use.
type Bookmark struct {
	Header
	// spans are in order, and do not overlap.
	spans []span
	text  writer
}

// span is some neighbouring tasks that have the same entry, which is kept encoded.
type span struct {
	first Task
	count int
	entry string
}

// entry is what is known of one task. Its attempts from next on are all to come, and those before are done unless they are open.
type entry struct {
	next int
	open []openAttempt
}

type openAttempt struct {
	id int
	Progress
}

func (e *entry) find(id int) (int, bool) {
	return slices.BinarySearchFunc(e.open, id, func(o openAttempt, id int) int { return cmp.Compare(o.id, id) })
}

// Wants reports whether an attempt may have output that has not been read.
func (b *Bookmark) Wants(a Attempt) bool {
	e, known := b.entryOf(a.Task)
	if !known {
		return cmp.Or(cmp.Compare(a.FrameworkAttempt, b.FrameworkAttempt), cmp.Compare(a.Generation, b.Generation)) >= 0
	}
	_, open := e.find(a.ID)
	return open || a.ID >= e.next
}

// Skips reports whether the attempt before this one is still to come.
func (b *Bookmark) Skips(a Attempt) bool {
	e, _ := b.entryOf(a.Task)
	return a.ID > e.next
}

// Progress returns how much has been read of an attempt, and whether it is open.
func (b *Bookmark) Progress(a Attempt) (Progress, bool) {
	e, _ := b.entryOf(a.Task)
	if i, open := e.find(a.ID); open {
		return e.open[i].Progress, true
	}
	return Progress{}, false
}

// Expect notes that an attempt is to come. Like Put and Close, it gives up the task's earlier attempts that are not open.
func (b *Bookmark) Expect(a Attempt) {
	e, _ := b.entryOf(a.Task)
	e.next = max(e.next, a.ID)
	b.change(a.Task, e)
}

// Put opens an attempt, or replaces its Progress.
func (b *Bookmark) Put(a Attempt, p Progress) {
	e, _ := b.entryOf(a.Task)
	i, open := e.find(a.ID)
	if !open {
		e.open = slices.Insert(e.open, i, openAttempt{id: a.ID})
	}
	e.open[i].Progress = p
	e.next = max(e.next, a.ID+1)
	b.change(a.Task, e)
}

// Move is Put for one process.
func (b *Bookmark) Move(a Attempt, to Position) {
	p, _ := b.Progress(a)
	if i := p.find(to.Process); i >= 0 {
		p.Positions[i] = to
	} else {
		p.Positions = append(p.Positions, to)
	}
	b.Put(a, p)
}

func (p Progress) find(process string) int {
	return slices.IndexFunc(p.Positions, func(at Position) bool { return at.Process == process })
}

// Close notes that an attempt has nothing more.
func (b *Bookmark) Close(a Attempt) {
	e, _ := b.entryOf(a.Task)
	if i, open := e.find(a.ID); open {
		e.open = slices.Delete(e.open, i, i+1)
	}
	e.next = max(e.next, a.ID+1)
	b.change(a.Task, e)
}

// Retain closes every open attempt but some, and returns the first that it has closed, or nil.
func (b *Bookmark) Retain(attempts []Attempt) (lost *Attempt) {
	kept := map[Attempt]Progress{}
	for _, a := range attempts {
		if p, open := b.Progress(a); open {
			kept[a] = p
		}
	}
	spans := b.spans
	b.spans, b.text.stale = nil, true
	for _, s := range spans {
		e := decodeEntry(s.entry)
		for _, o := range e.open {
			for i := 0; i < s.count && lost == nil; i++ {
				a := Attempt{s.first.plus(i), o.id}
				if _, found := kept[a]; !found {
					lost = &a
				}
			}
		}
		s.entry = entry{next: e.next}.encode()
		b.spans = appendSpan(b.spans, s)
	}
	for _, a := range attempts {
		if p, open := kept[a]; open {
			b.Put(a, p)
		}
	}
	return lost
}

// Reach notes that a Framework attempt has begun, and that all that is wanted of the earlier ones has been opened.
func (b *Bookmark) Reach(frameworkAttempt int) {
	if frameworkAttempt <= b.FrameworkAttempt {
		return
	}
	b.FrameworkAttempt, b.Generation, b.text.stale = frameworkAttempt, 0, true
	b.spans = slices.DeleteFunc(b.spans, func(s span) bool {
		return s.first.FrameworkAttempt < frameworkAttempt && len(decodeEntry(s.entry).open) == 0
	})
}

// locate returns the place of the span that has a task, or of where that span would be.
func (b *Bookmark) locate(t Task) (int, bool) {
	i, _ := slices.BinarySearchFunc(b.spans, t, func(s span, t Task) int { return s.first.plus(s.count - 1).compare(t) })
	return i, i < len(b.spans) && b.spans[i].first.compare(t) <= 0
}

func (b *Bookmark) entryOf(t Task) (entry, bool) {
	i, known := b.locate(t)
	if !known {
		return entry{}, false
	}
	return decodeEntry(b.spans[i].entry), true
}

func (b *Bookmark) change(t Task, e entry) {
	if encoded := e.encode(); b.set(t, encoded) {
		b.text.note(span{t, 1, encoded})
	}
}

// set gives a task an entry, and reports whether that is a change.
func (b *Bookmark) set(t Task, encoded string) bool {
	i, known := b.locate(t)
	pieces, end := []span{{t, 1, encoded}}, i
	if known {
		old := b.spans[i]
		if old.entry == encoded {
			return false
		}
		before := t.Index - old.first.Index
		pieces, end = []span{{old.first, before, old.entry}, pieces[0], {t.plus(1), old.count - before - 1, old.entry}}, i+1
	}
	from, to := max(0, i-1), min(len(b.spans), end+1)
	var joined []span
	for _, s := range slices.Concat(b.spans[from:i], pieces, b.spans[end:to]) {
		joined = appendSpan(joined, s)
	}
	b.spans = slices.Replace(b.spans, from, to, joined...)
	return true
}

// appendSpan joins a span to the last if it can, and leaves out an empty one.
func appendSpan(spans []span, s span) []span {
	if s.count == 0 {
		return spans
	}
	if n := len(spans); n > 0 && spans[n-1].entry == s.entry && spans[n-1].first.plus(spans[n-1].count) == s.first {
		spans[n-1].count += s.count
		return spans
	}
	return append(spans, s)
}
