package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A change to a run, such as a restart, can have a RequestKey as a submission can. Its note is written twice:
// first to tie the key to a run, and then, in the transaction that makes the change, to say that it is done.

// ChangeNote is what is known of a change that has a RequestKey.
type ChangeNote struct {
	// UID is that of the run which the name meant when the key was first seen, or "" if it meant none.
	UID string `json:"uid,omitempty"`
	// Removed says that this run had been removed by then.
	Removed bool `json:"removed,omitempty"`
	// Done is set once the change has been made, and Answer is then what its caller was to be told.
	Done   bool            `json:"done,omitempty"`
	Answer json.RawMessage `json:"answer,omitempty"`
}

// BeginChange returns the note of a request's key. If the key is new, it ties that to the run which ref now means.
// The ref is nil for a change that concerns no one run. It returns ErrKeyReused if the key has had another Fingerprint.
func (s *Store) BeginChange(ctx context.Context, request *RequestKey, ref *Ref) (note ChangeNote, err error) {
	err = s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		record, err := t.changeRecord(request)
		if err != nil {
			return err
		}
		if record == nil {
			record = &requestKeyRecord{Fingerprint: request.Fingerprint, Until: request.Time.Add(RequestKeysFor), Change: t.newNote(ref)}
			t.forgetLapsedKeys(request.Time)
			put(t, requestKeyRow(request.ID), 0, record)
			t.lookAgain(request.ID, record.Until)
		}
		note = *record.Change
		return nil
	})
	return note, err
}

func (t *tx) newNote(ref *Ref) *ChangeNote {
	if ref != nil {
		if h := t.find(*ref); h != nil {
			return &ChangeNote{UID: h.UID, Removed: h.Removed}
		}
	}
	return &ChangeNote{}
}

// changeRecord returns nil for a key that is new.
func (t *tx) changeRecord(request *RequestKey) (*requestKeyRecord, error) {
	var record requestKeyRecord
	switch found, err := get(t, requestKeyRow(request.ID), &record); {
	case err != nil:
		return nil, fmt.Errorf("%w: the note of its request key is damaged: %w", ErrUnavailable, err)
	case !found || t.hasLapsed(&record, request.Time):
		return nil, nil
	case record.Fingerprint != request.Fingerprint || record.Change == nil:
		return nil, fmt.Errorf("%w: give each request a key of its own", ErrKeyReused)
	}
	return &record, nil
}

// ChangeNote returns the note of a change that has begun.
func (s *Store) ChangeNote(ctx context.Context, request *RequestKey) (ChangeNote, error) {
	return read(ctx, s, func(t *tx) (ChangeNote, error) {
		record, err := t.changeRecord(request)
		if record == nil {
			return ChangeNote{}, err
		}
		return *record.Change, nil
	})
}

// EndChange notes that a change has been made, unless that is known already.
func (s *Store) EndChange(ctx context.Context, request *RequestKey, answer json.RawMessage) error {
	return s.changeOnce(ctx, request, answer, func(*tx) error { return nil })
}

// SubmitChange is Submit and EndChange in one transaction. It does nothing if the change has been made.
func (s *Store) SubmitChange(ctx context.Context, request *RequestKey, answer json.RawMessage, key string, decide func(*Object) (*Submission, error)) error {
	return s.changeOnce(ctx, request, answer, func(t *tx) error {
		_, err := t.submitOver(key, decide)
		return err
	})
}

func (s *Store) changeOnce(ctx context.Context, request *RequestKey, answer json.RawMessage, change func(*tx) error) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		record, err := t.changeRecord(request)
		switch {
		case err != nil:
			return err
		case record == nil:
			return fmt.Errorf("%w: the note of its request key has gone", ErrUnavailable)
		case record.Change.Done:
			return nil
		}
		record.Change.Done, record.Change.Answer = true, answer
		put(t, requestKeyRow(request.ID), 0, record)
		return change(t)
	})
}
