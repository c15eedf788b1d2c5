package framework

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/engine"
)

// RemoveFences removes the cluster's fences that have done their work. A fence is a cron template that
// keeps a launch which got no answer from landing, and is due an hour later. A Controller removes
// them by itself while it drives or serves, so this is for a program that does neither for long.
// It makes no request unless one is due.
func (c *Controller) RemoveFences(ctx context.Context) error {
	if c.config.Client == nil {
		return errNoClient
	}
	due, err := c.store.DueFences(ctx, c.config.Cluster, now())
	if err != nil {
		return err
	}
	return engine.RemoveFences(ctx, c.config.Client, c.store, due)
}
