package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A new Framework that has Spec.Metrics has an open collection, and its time to live cannot end before that
// is closed. Its metrics can be read for as long as it can.

const pointsPerRow, rowsPerPage = 256, 64

// Collection returns all that has been collected of a Framework but the points.
func (s *Store) Collection(ctx context.Context, uid string) (*Collection, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (_ *Collection, err error) {
		byOrder := map[int64]Reading{}
		var order []int64
		t.Scan(rows.All(h.ID, ReadingRows), func(row rows.Row) {
			var r Reading
			err = cmp.Or(err, decode(t, row, &r))
			byOrder[row.Index], order = r, append(order, row.Index)
		})
		slices.Sort(order)
		c := &Collection{Open: h.Collecting && !h.Removed, Abandoned: h.Collecting && h.Removed}
		for _, n := range order {
			c.Readings = append(c.Readings, byOrder[n])
		}
		return c, unreadable(h, err)
	})
}

// MetricPoints returns some of a metric's points that come after a step, in order, or none if there are no more.
func (s *Store) MetricPoints(ctx context.Context, uid, auroraTaskID, metric string, after int) ([]spec.MetricPoint, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) ([]spec.MetricPoint, error) {
		span := rows.Named(h.ID, PointRows, PointsName(auroraTaskID, metric)).From(int64(after) + 1).Take(rowsPerPage)
		found, err := list[[]spec.MetricPoint](t, span)
		return slices.DeleteFunc(slices.Concat(found...), func(p spec.MetricPoint) bool { return p.Step <= after }), unreadable(h, err)
	})
}

// SaveMetrics stores a Reading with the points that it has gained, by name and in order. It returns ErrStale unless the
// collection is open and r.Version is one more than the stored one, which is 0 for a new attempt. That check, and not a
// claim, is what keeps a value from being stored twice. Only the last KeptAttempts attempts are kept.
//
// It does not wait for the disk. A batch that a loss of power takes has its offset with it, and is read again.
func (s *Store) SaveMetrics(ctx context.Context, uid string, r *Reading, points map[string][]spec.MetricPoint) error {
	return s.write(ctx, rows.SurvivesCrash, func(t *tx) (err error) {
		h := t.find(Ref{UID: uid})
		if h == nil {
			return ErrNotFound
		}
		var stored Reading
		var key rows.Key
		t.Scan(rows.Named(h.ID, ReadingRows, r.AuroraTaskID), func(row rows.Row) { key, err = row.Key, decode(t, row, &stored) })
		switch {
		case err != nil:
			return unreadable(h, err)
		case h.Removed || !h.Collecting || r.Version != stored.Version+1:
			return ErrStale
		case stored.Version == 0:
			key = t.beginReading(h, r.AuroraTaskID)
		}
		put(t, key, 0, r)
		for metric, gained := range points {
			for some := range slices.Chunk(gained, pointsPerRow) {
				last := int64(some[len(some)-1].Step)
				put(t, rows.Key{Object: h.ID, Section: PointRows, Name: PointsName(r.AuroraTaskID, metric), Index: last}, 0, &some)
			}
		}
		t.feed(h)
		t.PutRevisions(h)
		return nil
	})
}

// beginReading returns the key of a new Reading, and drops the oldest with its points if there would be too many.
func (t *tx) beginReading(h *Head, auroraTaskID string) rows.Key {
	key := rows.Key{Object: h.ID, Section: ReadingRows, Name: auroraTaskID}
	others := t.keys(rows.All(h.ID, ReadingRows))
	if len(others) == 0 {
		return key
	}
	slices.SortFunc(others, func(a, b rows.Key) int { return cmp.Compare(a.Index, b.Index) })
	key.Index = others[len(others)-1].Index + 1
	if oldest := others[0]; len(others) >= KeptAttempts {
		t.Delete(rows.One(oldest))
		t.Delete(pointsOf(h, oldest.Name))
	}
	return key
}

func pointsOf(h *Head, auroraTaskID string) rows.Span {
	// "!" is the character after the space that PointsName puts behind the task's id.
	return rows.Span{
		First: rows.Key{Object: h.ID, Section: PointRows, Name: PointsName(auroraTaskID, "")},
		Last:  rows.Key{Object: h.ID, Section: PointRows, Name: auroraTaskID + "!", Index: -1},
	}
}

// CloseCollection is no error if the collection is closed already, as that of a removed Framework is.
func (s *Store) CloseCollection(ctx context.Context, uid string) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		if h := t.find(Ref{UID: uid}); h != nil && h.Collecting && !h.Removed {
			h.Collecting = false
			t.putHead(h)
		}
		return nil
	})
}
