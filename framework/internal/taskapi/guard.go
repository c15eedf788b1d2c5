package taskapi

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/internal/embedded"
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
	cluster, err := ClusterName(r.Context(), g.client)
	if err != nil {
		return false, err
	}
	if strings.TrimSuffix(cluster, embedded.OpenSuffix) == owner.ClusterName() {
		return false, ownerErr
	}
	g.onCluster.Store(true)
	return true, nil
}

// mayBeEmbedded spares a cluster's tasks the question to the scheduler, which may be down while they start.
func (g *taskGuard) mayBeEmbedded(r *http.Request) bool {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	return g.ephemeral || isLoopback(peer) || IsOnLoopback(g.client)
}

// ClusterName returns the name that the scheduler gives itself, by which an embedded one is known.
func ClusterName(ctx context.Context, client *realis.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	reply, err := client.Raw().GetTierConfigs(ctx)
	if err != nil || reply.ServerInfo == nil {
		return "", err
	}
	return reply.ServerInfo.ClusterName, nil
}

// IsOnLoopback reports whether a client's scheduler is on this machine, as every embedded one is.
func IsOnLoopback(client *realis.Client) bool {
	first, _, _ := strings.Cut(client.Cluster(), ",")
	scheduler, err := url.Parse(first)
	return err == nil && isLoopback(scheduler.Hostname())
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
