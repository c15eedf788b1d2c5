package store

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A store remembers the UIDs of the Frameworks and Pipelines that it has removed. That is how their directories are
// told from those of another store, and from those of runs that a restored backup has never known.

// keptGone is how many are remembered. The rows are a ring, in which the newest takes the place of the oldest.
const keptGone = 100_000

func (t *tx) noteGone(h *Head) {
	if h.Kind != spec.KindFramework && h.Kind != spec.KindPipeline {
		return
	}
	var count int64
	counter := rows.Key{Section: GoneRows, Name: "count"}
	_, _ = get(t, counter, &count) // a damaged count begins the ring again
	put(t, rows.Key{Section: GoneRows, Name: "uid", Index: count % keptGone}, 0, &h.UID)
	put(t, counter, 0, new(count+1))
}

// GoneUIDs returns the UIDs of the last Frameworks and Pipelines to have been removed. It passes over damaged rows.
func (s *Store) GoneUIDs(ctx context.Context) ([]string, error) {
	return read(ctx, s, func(t *tx) (uids []string, _ error) {
		t.Scan(rows.Named(0, GoneRows, "uid"), func(row rows.Row) {
			var uid string
			if decode(t, row, &uid) == nil {
				uids = append(uids, uid)
			}
		})
		return uids, nil
	})
}
