package loops

import (
	"cmp"
	"context"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/spec"
)

// EmbeddedCluster is the default name of an Ephemeral scheduler.
const EmbeddedCluster = "embedded"

// MayHaveRunUnseen reports whether unfinished work may have jobs at Aurora that the store does not know,
// because that has been restored from a backup. Only a controller that drives the work can find out.
func (l *Loops) MayHaveRunUnseen(m *spec.Metadata) bool {
	cluster := cmp.Or(m.Cluster, l.config.Cluster)
	return l.finder.Suspects(m) && cluster != "" && cluster != EmbeddedCluster
}

// FindJobs returns what Aurora has under a role. Of several callers, one searches for all.
func (l *Loops) FindJobs(ctx context.Context, role string) (poll.Traces, error) {
	select {
	case l.finding <- struct{}{}:
		defer func() { <-l.finding }()
		return l.finder.Find(ctx, l.config.Client, role)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
