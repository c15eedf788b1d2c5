package loops

import (
	"context"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/taskapi"
)

// A replica is a controller that serves from a store which several machines share.

func (l *Loops) isReplica() bool { return l.config.Store.IsShared() && !l.config.Ephemeral }

// commitsEvery bounds how often the commits of other processes have the loops look at the store.
const commitsEvery = 100 * time.Millisecond

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// followCommits has the loops take up what other processes have written without waiting for their next look, until ctx ends.
func (l *Loops) followCommits(ctx context.Context) {
	for commit := l.config.Store.NextCommit(); commit != nil; {
		select {
		case <-commit:
		case <-ctx.Done():
			return
		}
		commit = l.config.Store.NextCommit()
		l.Nudge()
		pause(ctx, commitsEvery)
	}
}

// checkName refuses to serve a scheduler that is served under another spelling of its address, since each spelling
// would have its own leader and its own queues. It waits for the scheduler and the store, and returns nil if ctx ends.
func (l *Loops) checkName(ctx context.Context) error {
	for logged := ""; l.isReplica() && ctx.Err() == nil; {
		name := l.config.Cluster
		identity, err := taskapi.ClusterName(ctx, l.config.Client)
		if err == nil && identity != "" {
			name, err = l.config.Store.NameCluster(ctx, identity, name)
		}
		switch {
		case err == nil && name == l.config.Cluster:
			return nil
		case err == nil:
			return fmt.Errorf("%w: the scheduler at %s calls itself %q, and this store has that cluster as %s; give every replica the same address",
				engine.ErrWrongCluster, l.config.Cluster, identity, name)
		case ctx.Err() == nil && err.Error() != logged:
			logged = err.Error()
			l.config.Logger.WarnContext(ctx, "cannot tell yet which cluster this is", "error", err)
		}
		pause(ctx, l.config.PollInterval)
	}
	return nil
}
