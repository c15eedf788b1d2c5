package framework

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/internal/owner"
	"github.com/substorm-dev/substorm/realis"
)

// taskGuard closes the tasks' listener to other Unix users where no task can be theirs: on
// an embedded scheduler of this user's. On a cluster, tasks come from any host and user.
type taskGuard struct {
	client    *realis.Client
	ephemeral bool
	// onCluster is set once the scheduler has turned out to be no embedded one of this user's.
	onCluster atomic.Bool
}

func (g *taskGuard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch allowed, err := g.allows(r); {
		case allowed:
			next.ServeHTTP(w, r)
		case err != nil:
			http.Error(w, "the controller cannot tell whether this is one of its tasks", http.StatusServiceUnavailable)
		default:
			http.Error(w, "this controller serves only the Unix user who started it", http.StatusForbidden)
		}
	})
}

func (g *taskGuard) allows(r *http.Request) (bool, error) {
	if g.onCluster.Load() || !g.mayBeEmbedded(r) {
		return true, nil
	}
	owned, ownerErr := owner.Sent(r)
	if owned || errors.Is(ownerErr, owner.ErrNoSocket) {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	reply, err := g.client.Raw().GetTierConfigs(ctx)
	if err != nil {
		return false, err
	}
	if reply.ServerInfo != nil && reply.ServerInfo.StatsUrlPrefix == owner.Mark() {
		return false, ownerErr
	}
	g.onCluster.Store(true)
	return true, nil
}

// mayBeEmbedded spares a cluster's tasks the question to the scheduler, which may be down while they start.
func (g *taskGuard) mayBeEmbedded(r *http.Request) bool {
	scheduler, err := url.Parse(g.client.Cluster())
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	return g.ephemeral || isLoopback(peer) || err == nil && isLoopback(scheduler.Hostname())
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
