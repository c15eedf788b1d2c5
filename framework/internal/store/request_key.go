package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A request's key is kept apart from the run that it made. It must outlast that run, which
// a time to live, a bound on runs or a deletion may remove before the request is repeated.

// RequestKeysFor is how long a RequestKey is remembered at the least. It is also remembered for as long as its run is kept.
const RequestKeysFor = 30 * 24 * time.Hour

// RequestKey identifies a submission that must take effect only once.
type RequestKey struct {
	// ID is the same for each repeat, and so must Fingerprint be. Neither has a space.
	ID, Fingerprint string
	Time            time.Time
}

// requestKeyRecord is one of the RequestKeyRows.
type requestKeyRecord struct {
	Fingerprint string    `json:"fingerprint"`
	Key         string    `json:"key"`
	UID         string    `json:"uid"`
	Run         int       `json:"run"`
	Until       time.Time `json:"until"`
	// Change is set, in place of the run, for the key of a change.
	Change *ChangeNote `json:"change,omitempty"`
}

func requestKeyRow(id string) rows.Key { return rows.Key{Section: RequestKeyRows, Name: id} }

// FirstRun returns the run that an earlier request with the same ID has left, or nil if there was no such request.
// It returns ErrKeyReused if that had another Fingerprint, and ErrFinished if its run can no longer be read.
func (s *Store) FirstRun(ctx context.Context, request *RequestKey) (*Object, error) {
	return read(ctx, s, func(t *tx) (*Object, error) { return t.firstRun(request) })
}

func (t *tx) firstRun(request *RequestKey) (*Object, error) {
	if request == nil {
		return nil, nil
	}
	var first requestKeyRecord
	found, err := get(t, requestKeyRow(request.ID), &first)
	if err != nil {
		return nil, fmt.Errorf("%w: the note of its request key is damaged: %w", ErrUnavailable, err)
	}
	if !found || t.hasLapsed(&first, request.Time) {
		return nil, nil
	}
	if first.Fingerprint != request.Fingerprint {
		return nil, fmt.Errorf("%w: the one for run %d of %s had another name or spec; give each request a key of its own",
			ErrKeyReused, first.Run, first.Key)
	}
	h := t.find(Ref{UID: first.UID})
	if h == nil || h.Removed && !h.Finished {
		return nil, fmt.Errorf("%w: this request was carried out as run %d of %s, which has been removed since; give another key to run it again",
			ErrFinished, first.Run, first.Key)
	}
	return t.object(h)
}

func (t *tx) hasLapsed(r *requestKeyRecord, now time.Time) bool {
	if now.Before(r.Until) {
		return false
	} else if r.Change != nil {
		return true
	}
	h := t.find(Ref{UID: r.UID})
	return h == nil || h.Removed
}

// remember notes the run that a request has left.
func (t *tx) remember(request *RequestKey, run *Head) {
	t.forgetLapsedKeys(request.Time)
	until := request.Time.Add(RequestKeysFor)
	put(t, requestKeyRow(request.ID), 0, &requestKeyRecord{Fingerprint: request.Fingerprint, Key: run.Key, UID: run.UID, Run: run.Run, Until: until})
	t.lookAgain(request.ID, until)
}

// dueText sorts as its time does.
func dueText(due time.Time) string { return due.UTC().Format(time.RFC3339) }

func (t *tx) lookAgain(id string, due time.Time) {
	t.Put(rows.Row{Key: rows.Key{Section: RequestKeyDueRows, Name: dueText(due) + " " + id}})
}

// forgetLapsedKeys looks at a few of the keys that are due. Each new key does so, which bounds their number with no work in the background.
func (t *tx) forgetLapsedKeys(now time.Time) {
	const few = 8
	due := rows.Span{First: rows.Key{Section: RequestKeyDueRows}, Last: rows.Key{Section: RequestKeyDueRows, Name: dueText(now)}}
	for _, row := range t.keys(due.Take(few)) {
		_, id, _ := strings.Cut(row.Name, " ")
		t.Delete(rows.One(row))
		var record requestKeyRecord
		if need(t, requestKeyRow(id), &record) != nil || t.hasLapsed(&record, now) {
			t.Delete(rows.One(requestKeyRow(id)))
		} else if !now.Before(record.Until) { // otherwise the ID has been used anew, and has a later row too
			t.lookAgain(id, now.Add(RequestKeysFor))
		}
	}
}
