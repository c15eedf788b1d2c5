package realis

import (
	"cmp"
	"context"
	"errors"

	"github.com/substorm-dev/substorm/internal/embedded"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// embeddedHost is the host of every real process that the embedded scheduler runs.
const embeddedHost = "127.0.0.1"

// noteScheduler learns from a reply whether it came from the embedded scheduler, which is its own observer.
func (c *Client) noteScheduler(from endpoint, reply *aurora.Response) {
	var observer string
	if embedded.IsCluster(orZero(reply.ServerInfo).ClusterName) {
		observer = from.String()
	}
	c.embeddedObserver.Store(&observer)
}

// findObserver makes one call for noteScheduler, if there has been none and the host may be the embedded scheduler's.
func (c *Client) findObserver(ctx context.Context, host string) error {
	if !c.observerUnset || host != embeddedHost || c.embeddedObserver.Load() != nil {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, c.config.ConnectTimeout)
	defer cancel()
	if _, err := c.Tiers(bounded); err != nil {
		// The cause is only quoted, since that deadline is not the caller's.
		return cmp.Or(c.stopped(ctx), errors.New("the scheduler does not say where it is: "+err.Error()))
	}
	return nil
}

// observerTemplate returns Config.ObserverURL, or what stands in for it. It is empty where ObserverPort holds.
func (c *Client) observerTemplate() string {
	if c.observerUnset {
		return *orZero(c.embeddedObserver.Load())
	}
	return c.config.ObserverURL
}
