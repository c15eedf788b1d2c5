package store

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Head is the part of an object that is read without decoding anything.
type Head = rows.Head

// Ref says which object is meant. With a UID it finds one that was removed less than RemovedFor ago too,
// and then its Key may be empty. With only a Key it means the latest run.
type Ref struct {
	Key, UID string
	Run      int
}

// ParseRef reads "name" or "namespace/name", which "@uid" or "#run" may follow.
func ParseRef(name string) Ref {
	var ref Ref
	ref.Key, ref.UID, _ = strings.Cut(name, "@")
	if key, number, found := strings.Cut(ref.Key, "#"); found {
		if run, err := strconv.Atoi(number); err == nil && run > 0 {
			ref.Key, ref.Run = key, run
		}
	}
	if !strings.Contains(ref.Key, "/") {
		ref.Key = spec.DefaultNamespace + "/" + ref.Key
	}
	return ref
}

// Means reports whether the Ref may mean that object.
func (r Ref) Means(h *Head) bool {
	return (r.Key == "" || r.Key == h.Key) && (r.UID == "" || r.UID == h.UID) && (r.Run == 0 || r.Run == h.Run)
}

// refOf returns the text by which an object's children name their owner.
func refOf(h *Head) string { return h.Key + "@" + h.UID }

// Head finds an object, even a damaged one.
func (s *Store) Head(ctx context.Context, ref Ref) (*Head, error) {
	return readObject(ctx, s, ref, func(_ *tx, h *Head) (*Head, error) { return h, nil })
}

// KeptHeads returns the head of every run that is kept, of every name, even a damaged one.
func (s *Store) KeptHeads(ctx context.Context) ([]Head, error) {
	return read(ctx, s, func(t *tx) (kept []Head, _ error) {
		for _, latest := range t.Heads(rows.Query{Index: rows.ByLatest, Last: afterEveryKey}) {
			if latest.LastRun == 1 {
				kept = append(kept, latest)
			} else {
				kept = append(kept, t.runs(latest.Key)...)
			}
		}
		return kept, nil
	})
}

// afterEveryKey is DEL, which sorts after every character of a key, since keys are ASCII.
const afterEveryKey = "\x7f"

// find returns nil if there is no such object.
func (t *tx) find(ref Ref) *Head {
	query := rows.Query{Index: rows.ByLatest, Text: ref.Key, Last: ref.Key}
	switch {
	case ref.UID != "":
		query = rows.Query{Index: rows.ByUID, Text: ref.UID}
	case ref.Run != 0:
		query = rows.Query{Index: rows.ByKey, Text: ref.Key}
	}
	for _, h := range t.Heads(query) {
		if ref.Means(&h) {
			return &h
		}
	}
	return nil
}

// runs returns the runs of a key that are kept, oldest first.
func (t *tx) runs(key string) []Head { return t.Heads(rows.Query{Index: rows.ByKey, Text: key}) }

// children includes those that have been removed and not yet purged.
func (t *tx) children(parent *Head) []Head {
	return t.Heads(rows.Query{Index: rows.ByOwner, Text: refOf(parent)})
}

// putHead stores a head whose fields have changed.
func (t *tx) putHead(h *Head) {
	switch {
	case h.Removed: // Due is when it will be purged.
	case h.Collecting || h.Awaited:
		h.Due = time.Time{}
	default:
		h.Due = h.Expires
	}
	h.Revision = t.newRevision()
	t.feed(h)
	isNew := h.ID == 0
	t.PutHead(h)
	t.noteForListing(h, isNew)
}

// touch records that some of an object's rows have changed.
func (t *tx) touch(h *Head) {
	h.Revision = t.newRevision()
	t.feed(h)
	t.PutRevisions(h)
}

// feed moves a head to the end of the feed, for the caller to store.
func (t *tx) feed(h *Head) {
	h.FeedRevision = t.newRevision()
	t.subjects = appendSubjects(t.subjects, h, h.FeedRevision-1)
}

// Expiry returns when a time to live ends. That is never, the zero time, if there is none or it is longer than a Duration's 292 years.
func Expiry(finished time.Time, ttlSeconds *int) time.Time {
	if ttlSeconds == nil || int64(*ttlSeconds) > math.MaxInt64/int64(time.Second) {
		return time.Time{}
	}
	return finished.Add(time.Duration(*ttlSeconds) * time.Second).UTC()
}

// CheckLatest returns ErrNotFound unless the latest run of a key has the UID.
func (s *Store) CheckLatest(ctx context.Context, key, uid string) error {
	latest, err := s.Head(ctx, Ref{Key: key})
	if err == nil && latest.UID != uid {
		return ErrNotFound
	}
	return err
}
