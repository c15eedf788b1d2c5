package framework

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/engine"
)

// ServedBy describes the live controller, in any process, that serves the Controller's cluster. It returns "" if there is none.
func (c *Controller) ServedBy(ctx context.Context) (string, error) {
	return c.store.Holder(ctx, engine.ServeClaim(c.config.Cluster))
}
