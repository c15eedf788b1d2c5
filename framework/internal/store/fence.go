package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// Fence is a cron template that keeps a late createJob from landing. It outlives its Framework.
type Fence struct {
	Cluster     string    `json:"cluster"`
	Role        string    `json:"role"`
	Environment string    `json:"environment"`
	Name        string    `json:"name"`
	Due         time.Time `json:"due"`
}

func fenceKey(f Fence) rows.Key { return rows.Key{Section: FenceRows, Name: FenceName(f)} }

// AddFence notes a fence that is to be removed later, for the Framework whose key the Session
// has claimed. A second note for one job replaces the first.
func (s *Session) AddFence(ctx context.Context, key string, fence Fence) error {
	return s.store.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		put(t, fenceKey(fence), 0, &fence)
		return s.check(t, key)
	})
}

// DueFences returns the fences that are due, of a cluster or for "" of all, earliest first.
// If some are damaged, it returns the others with the error.
func (s *Store) DueFences(ctx context.Context, cluster string, now time.Time) ([]Fence, error) {
	var damage error
	due, err := read(ctx, s, func(t *tx) (due []Fence, _ error) {
		t.Scan(rows.All(0, FenceRows), func(row rows.Row) {
			var fence Fence
			err := decode(t, row, &fence)
			if err != nil {
				damage = fmt.Errorf("%w: the note of the fence %s is damaged: %w", ErrUnavailable, row.Name, err)
			} else if (cluster == "" || fence.Cluster == cluster) && !fence.Due.After(now) {
				due = append(due, fence)
			}
		})
		return due, nil
	})
	slices.SortStableFunc(due, func(a, b Fence) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Name, b.Name)) })
	return due, cmp.Or(err, damage)
}

// RemoveFence forgets a fence, unless it has been noted again for a later time.
func (s *Store) RemoveFence(ctx context.Context, fence Fence) error {
	return s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		var noted Fence
		if need(t, fenceKey(fence), &noted) != nil || !noted.Due.After(fence.Due) {
			t.Delete(rows.One(fenceKey(fence)))
		}
		return nil
	})
}
