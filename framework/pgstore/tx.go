package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// tx answers from its cache where it can, and otherwise asks the database. Its changes go to the
// cache at once, and to the database with the next question or with the commit.
type tx struct {
	ctx context.Context
	// link is nil for a read that must make do with the mirror.
	link  *link
	state *state
	// hasState is false until the first round trip of a read has filled in the state.
	hasState bool

	cache cache
	// mirrored is set if the cache is the mirror. Otherwise it began empty, and has no heads.
	mirrored bool
	// asked counts the questions about each of the mirroredSections, where the cache is not the mirror.
	asked map[rows.Section]int
	// listed is the last list of heads, whose objects are likely to be read in turn.
	listed []rows.Head
	scans  int

	// write is nil for a read.
	write *write
}

// write is what one body has changed.
type write struct {
	changes *changes
	changed bool
	// announce is set if other processes should hear of it even if it takes no revision.
	announce bool
	// edits are what it has done to the mirror, and bytes is the most by which that has grown.
	edits []func(cache)
	bytes int
	// The link has the statements of earlier bodies before the index begins, until a savepoint has been sent between them.
	begins       int
	hasSavepoint bool
}

// notMirrored is the panic with which a read leaves its body if the mirror is not enough.
type notMirrored struct{}

// ask sends a question, with all that is queued before it, and reports whether all is well.
func (t *tx) ask(queue func(*link)) bool {
	if t.link == nil {
		panic(notMirrored{})
	}
	if w := t.write; w != nil && w.changed && !w.hasSavepoint {
		t.link.queued, w.hasSavepoint = slices.Insert(t.link.queued, w.begins, statement{sql: `SAVEPOINT body`}), true
	} else if w != nil {
		w.begins = 0
	}
	queue(t.link)
	t.hasState = true
	return t.link.send(t.ctx) == nil
}

func (t *tx) failed() bool { return t.link != nil && t.link.err != nil }

func (t *tx) edit(change func(cache)) {
	if t.failed() {
		return
	}
	change(t.cache)
	if t.mirrored {
		t.write.edits = append(t.write.edits, change)
	}
}

// wrote follows each change. It keeps a large write from filling the memory, and a slow one from passing for frozen.
func (t *tx) wrote(span rows.Span) {
	const mostBytes, mostStatements = 4 << 20, 2000
	t.write.changed = true
	t.write.changes.note(span)
	if l := t.link; l.bytes > mostBytes || len(l.queued) > mostStatements || time.Since(l.spoke) > frozenAfter/5 {
		t.ask(func(*link) {})
	}
}

func (t *tx) current() *state {
	if !t.hasState {
		t.ask(func(*link) {})
	}
	if t.failed() {
		return &state{}
	}
	return t.state
}

func (t *tx) Revision() int64 { return t.current().revision }

func (t *tx) NextRevision() int64 {
	t.write.changed = true
	t.state.revision++
	return t.Revision()
}

func (t *tx) Alive(session string) bool { return slices.Contains(t.current().alive, session) }

func (t *tx) Heads(q rows.Query) (found []rows.Head) {
	if t.mirrored {
		found = t.cache.Heads(q)
	} else {
		t.ask(func(l *link) { l.queryHeads(q, &found) })
	}
	if t.failed() {
		return nil
	}
	if len(found) > 1 {
		t.listed = found
	}
	return found
}

func (t *tx) PutHead(h *rows.Head) {
	if h.ID == 0 {
		id := t.state.lastID + 1
		h.ID = id
		t.edit(func(c cache) { c.setMark(id, wholeObjects) })
	}
	t.state.lastID = max(t.state.lastID, h.ID)
	if head := *h; t.mirrored {
		t.edit(func(c cache) { c.PutHead(&head) })
	}
	t.link.putHead(h)
	t.wrote(rows.One(rows.Key{Object: h.ID}))
}

func (t *tx) PutRevisions(h *rows.Head) {
	if head := *h; t.mirrored {
		t.edit(func(c cache) { c.PutRevisions(&head) })
	}
	t.link.changeHead(`UPDATE substorm_heads SET revision = $2, feed_revision = $3 WHERE id = $1`, h.ID, h.Revision, h.FeedRevision)
	t.wrote(rows.One(rows.Key{Object: h.ID}))
}

func (t *tx) DeleteHead(id int64) {
	t.edit(func(c cache) { c.DeleteHead(id) })
	t.link.exec(`WITH head AS (DELETE FROM substorm_heads WHERE id = $1) DELETE FROM substorm_rows WHERE object = $1`, id)
	t.wrote(rows.One(rows.Key{Object: id}))
}

func (t *tx) Put(row rows.Row) {
	if row.Data == nil {
		row.Data = []byte{} // which is not NULL
	}
	if row.Object != 0 {
		t.write.bytes += len(row.Data)
		t.edit(func(c cache) { c.keep(row) })
	} else if isMirrored(row.Section) {
		t.edit(func(c cache) { c.Put(row) })
	}
	t.link.put(row)
	t.wrote(rows.One(row.Key))
}

func (t *tx) Delete(span rows.Span) {
	t.edit(func(c cache) { c.Delete(span) })
	where, values := inSpan(span)
	t.link.exec(`DELETE FROM substorm_rows WHERE `+where, values...)
	t.wrote(span)
}

func (t *tx) Scan(span rows.Span, visit func(rows.Row)) {
	if !t.isCached(span) {
		t.ask(func(l *link) { l.scan(span, visit) })
	} else if !t.failed() {
		t.cache.Scan(span, visit)
	}
}

func (t *tx) ScanChanged(object int64, section rows.Section, after, until int64, visit func(rows.Row)) {
	if !t.isCached(rows.All(object, section)) {
		const changed = ` FROM substorm_rows WHERE object = $1 AND section = $2 AND revision > $3 AND revision <= $4 AND revision != 0`
		t.ask(func(l *link) {
			l.selectRows(`SELECT `+rowFields+changed, args{object, int64(section), after, until}, visit)
		})
	} else if !t.failed() {
		t.cache.ScanChanged(object, section, after, until, visit)
	}
}

// longRead is how many scans a read may make of the mirror, which no commit can change meanwhile.
const longRead = 500

// isCached reports whether the cache has all of a span, once it has been given what is worth keeping.
func (t *tx) isCached(span rows.Span) bool {
	if t.scans++; t.link == nil && t.scans > longRead {
		return false
	}
	object, last := span.First.Object, lastSection(span)
	if object == 0 {
		return span.First.Section == last && isMirrored(last) && (t.mirrored || t.cacheSection(last))
	}
	if _, known := t.cache.mark(object); !known {
		t.cacheObject(object)
	}
	lacks, _ := t.cache.mark(object)
	return last < lacks
}

func isMirrored(section rows.Section) bool { return slices.Contains(mirroredSections, section) }

// cacheSection reads the whole of a section once it has been asked about a few times, as a list does of the claims.
func (t *tx) cacheSection(section rows.Section) bool {
	const few = 4
	if t.asked == nil {
		t.asked = map[rows.Section]int{}
	}
	if t.asked[section]++; t.asked[section] == few {
		t.ask(func(l *link) { l.scan(rows.All(0, section), t.cache.Put) })
	}
	return t.asked[section] >= few
}

// cacheObject reads the first rows of an object, and of those that follow it in a list.
func (t *tx) cacheObject(object int64) {
	const readAhead = 256
	objects, limit := []int64{object}, manyRows
	if i := slices.IndexFunc(t.listed, func(h rows.Head) bool { return h.ID == object }); i >= 0 {
		for _, h := range t.listed[i+1 : min(i+readAhead, len(t.listed))] {
			if _, known := t.cache.mark(h.ID); !known {
				objects, limit = append(objects, h.ID), int(store.StatusRow)+1
			}
		}
	}
	var fill func(cache)
	t.ask(func(l *link) { fill = l.queryObjects(objects, limit) })
	t.edit(fill)
}
