package store

import (
	"context"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// NameCluster notes the name under which a scheduler is served. identity is what the scheduler calls itself. It returns
// the name that holds, which is an earlier one for as long as that has a leader or unfinished work.
func (s *Store) NameCluster(ctx context.Context, identity, name string) (holds string, err error) {
	err = s.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		key := rows.Key{Section: ClusterRows, Name: identity}
		if need(t, key, &holds) == nil && (holds == name || t.isClusterInUse(holds)) {
			return nil
		}
		holds = name
		put(t, key, 0, &name)
		return nil
	})
	return holds, err
}

func (t *tx) isClusterInUse(name string) bool {
	return t.holder(ServeClaim(name)).Session != "" ||
		slices.ContainsFunc(t.Heads(rows.Query{Index: rows.ByActivity}), func(h Head) bool { return h.Cluster == name })
}
