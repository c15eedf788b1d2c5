package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// DefaultKeptRuns is how many runs of a name are kept, the latest included, unless a submission has said otherwise.
const DefaultKeptRuns = 10

// Submission is a new run, or a change to what is wanted of the latest one. The store sets the Run and the Generation.
type Submission struct {
	// Object, if it has the latest run's UID, replaces what was submitted for that. With another UID it is a new
	// run, and its status (which has tasks only in a retry) is stored too. If it is nil, only the Requests change.
	//
	// A file with no Content must be one of the latest run's, or of the Object's owner.
	Object spec.Object
	Digest string
	// KeptRuns, unless it is 0, is the name's bound from now on.
	KeptRuns int
	// Requests replace those that were stored.
	Requests Requests

	// Private is that of a new run.
	Private json.RawMessage
	// Inherits has a new run go on from the latest: it gets a copy of its entries, and takes over its children.
	Inherits bool
	// Entries take the place of some of those.
	Entries []Entry
	// KeptMetrics, if set, is an Aurora task of the latest run whose metrics the new run begins with.
	KeptMetrics string
}

// Submit calls decide with the latest run of a key, or nil, applies the Submission that it returns, if any, and returns
// the latest run as it then is. decide must be quick and must not use the store. An error from it is returned as it is.
func (s *Store) Submit(ctx context.Context, key string, decide func(latest *Object) (*Submission, error)) (*Object, error) {
	outcome, err := s.SubmitOnce(ctx, key, nil, decide)
	return outcome.Run, err
}

// Outcome is the run that a submission has left.
type Outcome struct {
	Run *Object
	// Repeated is set if an earlier request with the same RequestKey left it, so that this one has done nothing.
	Repeated bool
}

// SubmitOnce is Submit that does nothing if the request has been made before. A nil request is always new.
func (s *Store) SubmitOnce(ctx context.Context, key string, request *RequestKey, decide func(latest *Object) (*Submission, error)) (Outcome, error) {
	outcomes, err := s.SubmitAll(ctx, Order{key, request, decide})
	if err != nil {
		return Outcome{}, err
	}
	return outcomes[0], nil
}

// Order has the arguments of one SubmitOnce.
type Order struct {
	Key     string
	Request *RequestKey
	Decide  func(latest *Object) (*Submission, error)
}

// SubmitAll carries out some Orders in turn, in one transaction.
func (s *Store) SubmitAll(ctx context.Context, orders ...Order) ([]Outcome, error) {
	outcomes := make([]Outcome, len(orders))
	err := s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) (err error) {
		for i := 0; i < len(orders) && err == nil; i++ {
			outcomes[i], err = t.submitOnce(orders[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

func (t *tx) submitOnce(order Order) (Outcome, error) {
	first, err := t.firstRun(order.Request)
	if err != nil || first != nil {
		return Outcome{Run: first, Repeated: true}, err
	}
	run, err := t.submitOver(order.Key, order.Decide)
	if err == nil && order.Request != nil {
		t.remember(order.Request, &run.Head)
	}
	return Outcome{Run: run}, err
}

func (t *tx) submitOver(key string, decide func(latest *Object) (*Submission, error)) (*Object, error) {
	latest, err := t.latest(key)
	if err != nil {
		return nil, err
	}
	submission, err := decide(latest)
	if err != nil || submission == nil {
		return latest, err
	}
	h, err := t.submit(key, latest, submission, nil)
	if err != nil {
		return nil, err
	}
	return t.object(h)
}

// TrySubmit returns the error that Submit would for a Submission that has an Object, and writes nothing.
func (s *Store) TrySubmit(ctx context.Context, key string, decide func(latest *Object) (*Submission, error)) error {
	_, err := read(ctx, s, func(t *tx) (*Object, error) {
		latest, err := t.latest(key)
		if err != nil {
			return nil, err
		}
		submission, err := decide(latest)
		if err != nil || submission == nil {
			return nil, err
		}
		return nil, t.checkFiles(kind.Of(submission.Object).Files, t.find(Ref{Key: key}))
	})
	return err
}

// latest returns nil if the key is free.
func (t *tx) latest(key string) (*Object, error) {
	h := t.find(Ref{Key: key})
	if h == nil {
		return nil, nil
	}
	return t.object(h)
}

// submit applies a Submission. The owner is nil unless a parent makes it.
func (t *tx) submit(key string, latest *Object, s *Submission, owner *Head) (*Head, error) {
	switch {
	case s.Object == nil && latest == nil:
		return nil, ErrNotFound
	case s.Object == nil:
		return t.request(latest.Head, &s.Requests), nil
	case s.Object.Meta().UID == "":
		return nil, errors.New("the submission has no UID")
	case latest != nil && latest.Head.Kind != kind.Of(s.Object).Name:
		return nil, NameTaken(&latest.Head)
	case s.KeptRuns < 0:
		return nil, fmt.Errorf("%d runs cannot be kept", s.KeptRuns)
	case s.Object.Key() != key:
		return nil, fmt.Errorf("%s cannot be stored as %s", s.Object.Key(), key)
	}
	var earlier *Head
	record := submittedRecord{Metadata: s.Object.Meta(), Spec: kind.Of(s.Object).Spec, Digest: s.Digest, KeptRuns: s.KeptRuns}
	if latest != nil {
		earlier = new(latest.Head)
		record.KeptRuns = cmp.Or(s.KeptRuns, latest.KeptRuns)
	}
	var h *Head
	if earlier != nil && earlier.UID == s.Object.Meta().UID {
		if err := t.keepEarlier(latest, s.Requests.Apply(s.Object)); err != nil {
			return nil, err
		}
		h = t.resubmit(latest, s)
		record.Upgraded = latest.Upgraded && s.Digest == latest.Digest
	} else {
		var err error
		if h, err = t.beginRun(earlier, s, owner); err != nil {
			return nil, err
		}
	}
	put(t, only(h, SubmittedRow), 0, &record)
	t.relistings[h.ID].submitted = record.Metadata
	if err := t.addFiles(h, kind.Of(s.Object).Files, earlier, owner); err != nil {
		return nil, err
	}
	t.trimRuns(key, cmp.Or(record.KeptRuns, DefaultKeptRuns), s.Object.Meta().CreationTimestamp)
	return h, nil
}

// resubmit brings a head up to date with a new spec for the same run.
func (t *tx) resubmit(latest *Object, s *Submission) *Head {
	h := latest.Head
	h.Cluster = cmp.Or(h.Cluster, s.Object.Meta().Cluster)
	if h.Finished {
		h.Expires = Expiry(latest.Value.Overview().CompletionTime, kind.Of(s.Object).TTLSeconds)
	}
	if shared := joinGroups(s.Object.Meta().SharedWith); h.Owner == "" && shared != h.SharedWith {
		h.SharedWith = shared
		t.shareDescendants(&h)
	}
	return t.request(h, &s.Requests)
}

// request replaces an object's Requests, which begins a new generation.
func (t *tx) request(h Head, requests *Requests) *Head {
	h.Generation++
	t.putHead(&h)
	put(t, only(&h, RequestsRow), 0, requests)
	return &h
}

// beginRun adds a run, with its status, after the earlier one if there is one.
func (t *tx) beginRun(earlier *Head, s *Submission, owner *Head) (*Head, error) {
	meta, parts := s.Object.Meta(), kind.Of(s.Object)
	h := &Head{
		UID: meta.UID, Kind: parts.Name, Key: meta.Key(), Run: 1, Latest: true,
		User: meta.User, SharedWith: joinGroups(meta.SharedWith), Cluster: meta.Cluster, Generation: 1, Collecting: parts.HasMetrics,
	}
	if t.find(Ref{UID: h.UID}) != nil {
		return nil, fmt.Errorf("the UID %s is another object's", h.UID)
	}
	if earlier != nil {
		if !earlier.Finished {
			return nil, fmt.Errorf("a new run cannot begin: %w", ErrInUse)
		}
		h.Run, earlier.Latest = earlier.LastRun+1, false
		t.putHead(earlier)
	}
	if owner != nil {
		h.Owner, h.SharedWith, h.Awaited = refOf(owner), owner.SharedWith, true
	}
	if s.Object.Finished() {
		h.Finished, h.Expires = true, Expiry(s.Object.Overview().CompletionTime, parts.TTLSeconds)
	}
	h.LastRun = h.Run
	t.putHead(h)
	summary, stored, err := t.putFirstTasks(h, s.Object)
	if err != nil {
		return nil, err
	}
	put(t, only(h, StatusRow), 0, &statusRecord{Status: kind.Of(summary).Status, Private: s.Private, sizes: stored})
	if !s.Requests.IsZero() {
		put(t, only(h, RequestsRow), 0, &s.Requests)
	}
	if s.KeptMetrics != "" && earlier != nil {
		t.copyMetrics(h, earlier, s.KeptMetrics)
	}
	if s.Inherits && earlier != nil {
		err = t.inherit(h, earlier)
		t.shareDescendants(h)
	}
	for _, entry := range s.Entries {
		t.putEntry(h, entry)
	}
	return h, err
}

// NameTaken returns the error for a key that another object has.
func NameTaken(by *Head) error {
	article := "a"
	if strings.ContainsAny(by.Kind[:1], "AEIOU") {
		article = "an"
	}
	message := fmt.Sprintf("%s is the name of %s %s: delete that, or choose another name", by.Key, article, by.Kind)
	return &spec.FieldError{Field: "metadata.name", Message: message}
}
