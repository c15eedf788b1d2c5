package pgstore

import (
	"context"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A process that drives work keeps a mirror: a cache with every head, the mirroredSections, and the objects that it has
// written. A write then needs no round trip but its commit, and a read only one, to learn that the mirror is up to date.
//
// A process that has been the only writer for a while saves that one too. Each of its commits reserves the
// database for a moment, and any other writer waits that out before it commits. Until then the mirror has every commit that
// has been answered, whatever has become of the connection.
const (
	aloneAfter  = 2 * time.Second
	reservation = 50 * time.Millisecond
)

// mirroredBytes bounds the rows of objects, and is checked each time that half as much has been written.
const mirroredBytes = 128 << 20

type mirror struct {
	// draft is the writer's copy, and has the changes that are not yet committed. It shares its rows' data with settled.
	draft rows.DB
	grown int

	mu sync.RWMutex
	// settled is the readers' copy, or nil. The writer may look at these fields without mu, since it alone changes them.
	settled rows.DB
	state   state
	// freshUntil is the last time at which the database is known to have stood there.
	freshUntil time.Time
}

// edit applies changes to a copy of the mirror.
func edit(db rows.DB, edits ...func(cache)) {
	_ = db.Write(context.Background(), rows.SurvivesCrash, func(tx rows.Tx) error { // Memory does not fail.
		for _, change := range edits {
			change(cache{tx})
		}
		return nil
	})
}

// settle gives readers the edits that the draft has had.
func (m *mirror) settle(s state, freshUntil time.Time, edits ...func(cache)) {
	if m.grown > mirroredBytes/2 {
		trim := func(c cache) { c.trim(mirroredBytes) }
		edit(m.draft, trim)
		edits, m.grown = append(edits, trim), 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(m.settled, edits...)
	m.state, m.freshUntil = s, freshUntil
}

func (m *mirror) drop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.draft, m.settled = nil, nil
}

// outcome is what has come of trying a read on the mirror.
type outcome int

const (
	answered outcome = iota
	// lacking means that the mirror does not have what the read needs, and unsure that it may be out of date.
	lacking
	unsure
)

// read runs body on the mirror if that was up to date at some time since the read began. seen is a state from since then, or nil.
func (m *mirror) read(ctx context.Context, began time.Time, seen *state, body func(rows.Tx) error) (result outcome, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	switch {
	case m.settled == nil:
		return lacking, nil
	case m.freshUntil.After(began):
		seen = &m.state
	case seen == nil || seen.position != m.state.position:
		return unsure, nil
	}
	defer func() {
		if cause := recover(); cause == (notMirrored{}) {
			result = lacking
		} else if cause != nil {
			panic(cause)
		}
	}()
	return answered, m.settled.Read(ctx, func(settled rows.Tx) error {
		return body(&tx{state: seen, hasState: true, cache: cache{settled}, mirrored: true})
	})
}

// catchUp brings the mirror to a state, at which the link holds the lock.
func (m *mirror) catchUp(ctx context.Context, l *link, to state) error {
	var update func(cache)
	if m.settled != nil && m.state.position == to.position {
		return nil
	} else if m.settled != nil {
		update = queryChanges(ctx, l, m.state.position)
	}
	if update != nil && l.err == nil {
		edit(m.draft, update)
		m.settle(to, time.Time{}, update)
		return nil
	}
	var found mirrored
	l.selectHeads(`true`, nil, &found.heads)
	for _, section := range mirroredSections {
		l.scan(rows.All(0, section), found.addRow)
	}
	if err := l.send(ctx); err != nil {
		return err
	}
	draft, settled := rows.NewMemory(), rows.NewMemory()
	edit(draft, found.putIn)
	edit(settled, found.putIn)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.draft, m.settled, m.state, m.freshUntil = draft, settled, to, time.Time{}
	return nil
}

// mirrored is what has been read for the mirror.
type mirrored struct {
	heads []rows.Head
	rows  []rows.Row
}

func (m *mirrored) addRow(row rows.Row) { m.rows = append(m.rows, row) }

func (m *mirrored) putIn(c cache) {
	for i := range m.heads {
		c.PutHead(&m.heads[i])
	}
	for _, row := range m.rows {
		c.Put(row)
	}
}

// queryChanges returns the edit that takes in the commits after a position, or nil if they are not on record.
func queryChanges(ctx context.Context, l *link, from position) func(cache) {
	const (
		since   = ` FROM substorm_commits WHERE number > $1`
		objects = `SELECT DISTINCT unnest(objects)` + since
		names   = `SELECT DISTINCT unnest(sections) AS s, unnest(names) AS n` + since
	)
	var onRecord bool
	var touched []int64
	var spans []rows.Span
	var found mirrored
	var section int
	var name []byte
	after := args{from.number}
	l.get(`SELECT EXISTS (SELECT FROM substorm_commits WHERE number = $1 AND stamp = $2) AND NOT EXISTS (SELECT`+since+` AND everything), ARRAY(`+objects+`)`,
		args{from.number, from.stamp}, &onRecord, &touched)
	l.each(names, after, args{&section, &name}, func() { spans = append(spans, rows.Named(0, rows.Section(section), string(name))) })
	l.selectHeads(`id = ANY (ARRAY(`+objects+`))`, after, &found.heads)
	l.selectRows(`SELECT r.* FROM (`+names+`) wanted,
		LATERAL (SELECT `+rowFields+` FROM substorm_rows WHERE object = 0 AND section = s AND name = n OFFSET 0) r`, after, found.addRow)
	if l.send(ctx) != nil || !onRecord {
		return nil
	}
	return func(c cache) {
		for _, object := range touched {
			c.DeleteHead(object)
		}
		for _, span := range spans {
			c.Delete(span)
		}
		found.putIn(c)
	}
}
