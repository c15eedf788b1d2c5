package rows

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// memory is the DB that lasts as long as its process. It is its own Tx while mu is held.
// The heads and rows that it points to are replaced, never changed.
type memory struct {
	mu     sync.RWMutex
	closed bool

	revision, lastID int64
	byID             map[int64]*Head
	indexes          [indexCount]ordered[*Head]
	rows, changed    ordered[*Row]

	sessionsBegun int
	sessions      map[string]bool

	// undo takes back the changes of the transaction under way, if it is run from the end.
	undo []func()
}

// NewMemory returns an empty DB that writes nothing to disk and starts no goroutine.
func NewMemory() DB {
	m := &memory{byID: map[int64]*Head{}, sessions: map[string]bool{}}
	m.rows.compare = func(a, b *Row) int { return compareKeys(&a.Key, &b.Key) }
	m.changed.compare = func(a, b *Row) int {
		if c := cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Section, b.Section), cmp.Compare(a.Revision, b.Revision)); c != 0 {
			return c
		}
		return compareKeys(&a.Key, &b.Key)
	}
	for i := range m.indexes {
		m.indexes[i].compare = memoryIndexes[i].compare
	}
	return m
}

func compareKeys(a, b *Key) int {
	if c := cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Section, b.Section)); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Ordinal, b.Ordinal))
}

func compareFeed(a, b *Head) int {
	return cmp.Or(cmp.Compare(a.FeedRevision, b.FeedRevision), cmp.Compare(a.ID, b.ID))
}

var memoryIndexes = [indexCount]struct {
	has     func(*Head) bool
	compare func(a, b *Head) int
}{
	ByUID: {
		func(*Head) bool { return true },
		func(a, b *Head) int { return strings.Compare(a.UID, b.UID) },
	},
	ByKey: {
		func(h *Head) bool { return !h.Removed },
		func(a, b *Head) int { return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.Run, b.Run)) },
	},
	ByLatest: {
		func(h *Head) bool { return h.Latest },
		func(a, b *Head) int { return strings.Compare(a.Key, b.Key) },
	},
	ByOwner: {
		func(h *Head) bool { return h.Owner != "" },
		func(a, b *Head) int { return cmp.Or(strings.Compare(a.Owner, b.Owner), compareFeed(a, b)) },
	},
	ByFeed: {func(*Head) bool { return true }, compareFeed},
	ByActivity: {
		func(h *Head) bool { return !h.Removed && (!h.Finished || h.Collecting) },
		func(a, b *Head) int { return cmp.Compare(a.ID, b.ID) },
	},
	ByDue: {
		func(h *Head) bool { return !h.Due.IsZero() },
		func(a, b *Head) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.ID, b.ID)) },
	},
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func (m *memory) usable(ctx context.Context) error {
	if m.closed {
		return cmp.Or(ctx.Err(), ErrClosed)
	}
	return ctx.Err()
}

func (m *memory) Read(ctx context.Context, body func(Tx) error) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := m.usable(ctx); err != nil {
		return err
	}
	return body(m)
}

func (m *memory) Write(ctx context.Context, _ Durability, body func(Tx) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return err
	}
	defer func() {
		for _, undo := range slices.Backward(m.undo) {
			undo()
		}
		m.undo = nil
	}()
	if err := body(m); err != nil {
		return err
	}
	m.undo = nil
	return nil
}

func (m *memory) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

func (m *memory) BeginSession(ctx context.Context) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.usable(ctx); err != nil {
		return "", err
	}
	m.sessionsBegun++
	id := strconv.Itoa(m.sessionsBegun)
	m.sessions[id] = true
	return id, nil
}

func (m *memory) LeaseLeft(string) time.Duration { return Forever }

func (m *memory) NextCommit() <-chan struct{} { return nil }

func (m *memory) EndSession(id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sessions, id)
	return nil
}

func (m *memory) Alive(session string) bool { return m.sessions[session] }

func (m *memory) Compact(context.Context) error { return nil }

func (m *memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	return nil
}

func (m *memory) Revision() int64 { return m.revision }

func (m *memory) NextRevision() int64 {
	m.undo = append(m.undo, func() { m.revision-- })
	m.revision++
	return m.revision
}

func (m *memory) Heads(q Query) (found []Head) {
	if len(q.Keys) > 0 {
		for _, key := range q.Keys {
			if h, has := m.indexes[ByLatest].get(&Head{Key: key}); has && (q.Limit == 0 || len(found) < q.Limit) {
				found = append(found, *h)
			}
		}
		return found
	}
	first := &Head{UID: q.Text, Key: q.Text, Owner: q.Text, FeedRevision: q.After + 1}
	last := &Head{UID: q.Text, Key: q.Text, Owner: q.Text, FeedRevision: math.MaxInt64, ID: math.MaxInt64, Run: math.MaxInt, Due: endOfTime}
	if q.Index == ByLatest {
		last.Key = q.Last
	}
	for h := range m.indexes[q.Index].between(first, last, q.Limit) {
		found = append(found, *h)
	}
	return found
}

func (m *memory) PutHead(h *Head) {
	if h.ID == 0 {
		m.lastID++
		h.ID = m.lastID
	}
	m.changeHead(m.byID[h.ID], new(*h))
}

func (m *memory) PutRevisions(h *Head) {
	changed := *m.byID[h.ID]
	changed.Revision, changed.FeedRevision = h.Revision, h.FeedRevision
	m.PutHead(&changed)
}

func (m *memory) DeleteHead(id int64) {
	m.Delete(Span{First: Key{Object: id}, Last: Key{Object: id, Section: math.MaxInt}})
	m.changeHead(m.byID[id], nil)
}

func (m *memory) changeHead(old, next *Head) {
	m.undo = append(m.undo, func() { m.swapHead(next, old) })
	m.swapHead(old, next)
}

// swapHead replaces one head with another. Either may be nil.
func (m *memory) swapHead(old, next *Head) {
	for i, index := range memoryIndexes {
		if old != nil && index.has(old) {
			m.indexes[i].remove(old)
		}
		if next != nil && index.has(next) {
			m.indexes[i].add(next)
		}
	}
	if old != nil {
		delete(m.byID, old.ID)
	}
	if next != nil {
		m.byID[next.ID] = next
	}
}

func (m *memory) Scan(span Span, visit func(Row)) {
	for row := range m.rows.between(&Row{Key: span.First}, &Row{Key: span.Last}, span.Limit) {
		visit(*row)
	}
}

func (m *memory) ScanChanged(object int64, section Section, after, until int64, visit func(Row)) {
	if after >= until {
		return
	}
	first := &Row{Key: Key{Object: object, Section: section}, Revision: after + 1}
	for row := range m.changed.between(first, &Row{Key: Key{Object: object, Section: section + 1}}, 0) {
		if row.Revision > until {
			return
		}
		visit(*row)
	}
}

func (m *memory) Put(row Row) {
	old, _ := m.rows.get(&row)
	m.changeRow(old, &row)
}

func (m *memory) Delete(span Span) {
	for _, row := range slices.Collect(m.rows.between(&Row{Key: span.First}, &Row{Key: span.Last}, 0)) {
		m.changeRow(row, nil)
	}
}

func (m *memory) changeRow(old, next *Row) {
	m.undo = append(m.undo, func() { m.swapRow(next, old) })
	m.swapRow(old, next)
}

// swapRow replaces one row with another. Either may be nil.
func (m *memory) swapRow(old, next *Row) {
	if old != nil {
		m.rows.remove(old)
		if old.Revision > 0 {
			m.changed.remove(old)
		}
	}
	if next != nil {
		m.rows.add(next)
		if next.Revision > 0 {
			m.changed.add(next)
		}
	}
}
