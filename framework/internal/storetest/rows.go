package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// exercise makes random calls on a database, and notes all that they find.
type exercise struct {
	*rand.Rand
	tx   rows.Tx
	seen []string
}

func pick[T any](e *exercise, choices ...T) T { return choices[e.IntN(len(choices))] }

func (e *exercise) note(values ...any) { e.seen = append(e.seen, fmt.Sprintln(values...)) }

func (e *exercise) name() string { return pick(e, "", "a", "a ", "a!", "B", "10", "9", "é", "a\x00b") }

func (e *exercise) section(object int64) rows.Section {
	if object == 0 {
		return pick(e, store.FenceRows, store.ContentRows)
	}
	return rows.Section(e.IntN(2))
}

func (e *exercise) key() rows.Key {
	object := e.Int64N(3)
	return rows.Key{Object: object, Section: e.section(object), Name: e.name(), Index: e.Int64N(20), Ordinal: e.Int64N(2) << 40}
}

func (e *exercise) span() rows.Span {
	key, last := e.key(), e.key()
	last.Object, last.Section = key.Object, e.section(key.Object)
	named := rows.Named(key.Object, key.Section, key.Name)
	return pick(e, rows.One(key), named, named.From(key.Index), named.At(key.Index), rows.All(key.Object, key.Section), rows.Span{First: key, Last: last})
}

// head returns one of a few heads, whose keys and runs obey the store's rules of uniqueness.
func (e *exercise) head() *rows.Head {
	id, yes := 1+e.Int64N(12), func() bool { return e.IntN(2) == 0 }
	at := func() time.Time {
		return pick(e, time.Time{}, Epoch, Epoch.Add(1), Epoch.AddDate(290, 0, 0))
	}
	h := &rows.Head{
		ID: id, UID: fmt.Sprint(id), Kind: e.name(), Key: fmt.Sprint(id % 4), Run: int(20 - id), LastRun: e.IntN(9), Owner: pick(e, "", "1", "2"),
		User: e.name(), Cluster: e.name(), Generation: e.Int64(), Revision: e.Int64N(5), FeedRevision: e.Int64N(5),
		Finished: yes(), Removed: yes(), Collecting: yes(), Awaited: yes(), Expires: at(), Due: at(),
	}
	h.Latest = id <= 4 && !h.Removed
	return h
}

func (e *exercise) change() {
	h := e.head()
	exists := len(e.tx.Heads(rows.Query{Index: rows.ByUID, Text: h.UID})) > 0
	switch n := e.IntN(100); {
	case n < 80:
		e.tx.Put(rows.Row{Key: e.key(), Revision: e.Int64N(5), Data: []byte(e.name())})
	case n < 93:
		e.tx.PutHead(h)
	case n < 94:
		e.tx.Delete(e.span())
	case n < 96 || !exists:
		e.note(e.tx.NextRevision())
	case n < 99:
		e.tx.PutRevisions(h)
	default:
		e.tx.DeleteHead(h.ID)
	}
}

func (e *exercise) look() {
	e.note(e.tx.Revision())
	for index := rows.ByUID; index <= rows.ByDue; index++ {
		q := rows.Query{Index: index, Text: fmt.Sprint(e.IntN(4)), Last: fmt.Sprint(e.IntN(4)), After: e.Int64N(4), Limit: e.IntN(3)}
		e.note(q, e.tx.Heads(q))
	}
	e.note(e.tx.Heads(rows.Query{Index: rows.ByLatest, Text: "0", Last: "3", Keys: []string{"0", "2", "3"}, Limit: e.IntN(3)}))
	for range 4 {
		span := e.span().Take(pick(e, 0, 0, 1, 3))
		e.tx.Scan(span, func(row rows.Row) { e.note(span, row) })
	}
	// These come in no fixed order, and a map is printed in the order of its keys.
	key, changed := e.key(), map[rows.Key]string{}
	e.tx.ScanChanged(key.Object, key.Section, e.Int64N(4), e.Int64N(6), func(row rows.Row) { changed[row.Key] += fmt.Sprint(row) })
	e.note(changed)
}

// SameRows makes random calls on an empty database, through any of its handles, and expects the results that memory gives.
func SameRows(t *testing.T, seed uint64, handles ...rows.DB) {
	abandoned := errors.New("abandoned")
	run := func(handles ...rows.DB) []string {
		e, turns := &exercise{Rand: rand.New(rand.NewPCG(seed, 0))}, rand.New(rand.NewPCG(seed, 1))
		next := func() rows.DB { return handles[turns.IntN(len(handles))] }
		for range 30 {
			e.note(next().Write(t.Context(), rows.SurvivesCrash, func(tx rows.Tx) error {
				e.tx = tx
				for range e.IntN(120) {
					e.change()
				}
				e.look()
				return pick(e, nil, nil, nil, abandoned)
			}))
			lookSeed, before := e.Uint64(), len(e.seen)
			e.note(next().Read(t.Context(), func(tx rows.Tx) error {
				e.tx, e.seen, e.Rand = tx, e.seen[:before], rand.New(rand.NewPCG(lookSeed, 0))
				e.look()
				return nil
			}))
		}
		return e.seen
	}
	Equal(t, run(handles...), run(rows.NewMemory()))
}
