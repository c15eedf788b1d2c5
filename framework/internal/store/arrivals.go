package store

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Arrival says that a task has asked the barrier of a controller that does not drive its Framework.
type Arrival struct {
	UID, TaskRole string
	Index         int
	AuroraTaskID  string
}

// PostArrival leaves word for a Framework's driver, who sees it in the feed. It returns ErrNotFound if
// there is no driver. It does not wait for the disk, since the task asks again until it has been heard.
func (s *Store) PostArrival(ctx context.Context, a Arrival) error {
	return s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
		h := t.find(Ref{UID: a.UID})
		if h == nil || h.Finished || h.Removed || t.holder(h.Key).Session == "" {
			return ErrNotFound
		}
		put(t, rows.Key{Object: h.ID, Section: ArrivalRows, Name: a.TaskRole, Index: int64(a.Index)}, 0, &a.AuroraTaskID)
		t.feed(h)
		t.PutRevisions(h)
		return nil
	})
}

// Arrivals returns the Aurora task id that was last posted for each of a Framework's tasks. It leaves out any that is damaged.
func (s *Store) Arrivals(ctx context.Context, uid string) ([]string, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (ids []string, _ error) {
		t.Scan(rows.All(h.ID, ArrivalRows), func(row rows.Row) {
			var id string
			if decode(t, row, &id) == nil {
				ids = append(ids, id)
			}
		})
		return ids, nil
	})
}
