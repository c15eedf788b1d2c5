package store

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// tx is a transaction, with the helpers that every rule uses.
type tx struct {
	rows.Tx
	db         rows.DB
	soundFiles *sync.Map
	// revision is given to all that the transaction changes. It is 0 until it is first needed.
	revision int64
	// subjects are told of the transaction once it has been committed.
	subjects []string
	// relistings are by the head's ID.
	relistings map[int64]*relisting
	// encodingError fails the transaction.
	encodingError error
}

// read returns what body makes of one snapshot.
func read[T any](ctx context.Context, s *Store, body func(*tx) (T, error)) (T, error) {
	var result, none T
	if err := s.settle(ctx); err != nil {
		return none, err
	}
	err := s.db.Read(ctx, func(inner rows.Tx) (err error) {
		result, err = body(&tx{Tx: inner, db: s.db, soundFiles: &s.soundFiles})
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

// readObject is read for a body that is about one object.
func readObject[T any](ctx context.Context, s *Store, ref Ref, body func(*tx, *Head) (T, error)) (T, error) {
	return read(ctx, s, func(t *tx) (none T, _ error) {
		h := t.find(ref)
		if h == nil {
			return none, ErrNotFound
		}
		return body(t, h)
	})
}

func (s *Store) write(ctx context.Context, d rows.Durability, body func(*tx) error) error {
	var t tx
	committing := false
	err := s.db.Write(ctx, d, func(inner rows.Tx) error {
		t = tx{Tx: inner, db: s.db, soundFiles: &s.soundFiles}
		err := body(&t)
		if err == nil {
			t.relistAll()
		}
		err = cmp.Or(err, t.encodingError)
		committing = err == nil
		return err
	})
	if err == nil {
		s.news.post(t.subjects...)
	} else if committing && s.IsShared() {
		s.doubts.raised.Add(1)
	}
	return err
}

func (t *tx) newRevision() int64 {
	if t.revision == 0 {
		t.revision = t.NextRevision()
	}
	return t.revision
}

// put stores a value as JSON. Its revision is 0 unless ScanChanged must find it.
func put[T any](t *tx, key rows.Key, revision int64, value *T) {
	data, err := json.Marshal(value)
	t.encodingError = cmp.Or(t.encodingError, err)
	t.Put(rows.Row{Key: key, Revision: revision, Data: data})
}

func decode[T any](t *tx, row rows.Row, into *T) error {
	if row.Damaged {
		return errChecksum
	}
	return t.db.Unmarshal(row.Data, into)
}

// get decodes one row, and reports whether there is one.
func get[T any](t *tx, key rows.Key, into *T) (found bool, err error) {
	t.Scan(rows.One(key), func(row rows.Row) {
		found = true
		err = decode(t, row, into)
	})
	return found, err
}

// need is get for a row whose absence is damage.
func need[T any](t *tx, key rows.Key, into *T) error {
	found, err := get(t, key, into)
	if !found {
		return errChecksum
	}
	return err
}

// list decodes the rows of a span.
func list[T any](t *tx, span rows.Span) (values []T, err error) {
	t.Scan(span, func(row rows.Row) {
		var value T
		err = cmp.Or(err, decode(t, row, &value))
		values = append(values, value)
	})
	return values, err
}

func (t *tx) keys(span rows.Span) (keys []rows.Key) {
	t.Scan(span, func(row rows.Row) { keys = append(keys, row.Key) })
	return keys
}

func (t *tx) hasRows(span rows.Span) bool { return len(t.keys(span.Take(1))) > 0 }
