package framework

import (
	"cmp"
	"context"
	"errors"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// mayHaveRunUnseen reports whether unfinished work may have jobs at Aurora that the store does not know,
// because that has been restored from a backup. Only a controller that drives the work can find out.
func (c *Controller) mayHaveRunUnseen(m *Metadata) bool {
	cluster := cmp.Or(m.Cluster, c.config.Cluster)
	return c.finder.Suspects(m) && cluster != "" && cluster != embeddedCluster
}

// findJobs returns what Aurora has under a role. Of several callers, one searches for all.
func (c *Controller) findJobs(ctx context.Context, role string) (engine.Traces, error) {
	select {
	case c.finding <- struct{}{}:
		defer func() { <-c.finding }()
		return c.finder.Find(ctx, c.config.Client, role)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// isDamaged reports whether a Framework's record cannot be read, so that no controller will take it up.
func (c *Controller) isDamaged(ctx context.Context, uid string) bool {
	_, err := c.store.Load(ctx, uid)
	_, damaged := errors.AsType[*store.UnreadableError](err)
	return damaged
}
