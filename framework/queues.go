package framework

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/queue"
)

// QueueTree is the queues of one cluster, as their controller last stored them.
type QueueTree struct {
	Cluster string `json:"cluster"`
	// Controller describes the live controller that serves the cluster. With none, the figures may be out of date.
	Controller string `json:"controller,omitempty"`
	// Root's waiting work has IDs of the form that Ref gives.
	Root queue.Status `json:"root"`
}

// Queues returns the queues of every cluster that has some in the Store. They are at most one poll interval old.
func (c *Controller) Queues(ctx context.Context) ([]QueueTree, error) {
	boards, err := c.boards(ctx)
	var trees []QueueTree
	for i := 0; i < len(boards) && err == nil; i++ {
		tree := QueueTree{Cluster: boards[i].cluster, Root: boards[i].Root}
		tree.Controller, err = c.store.Holder(ctx, engine.ServeClaim(tree.Cluster))
		trees = append(trees, tree)
	}
	return trees, err
}

// SetQueues replaces Config.Queues. A configuration that is not valid changes nothing.
// Work stays where it is, and a queue that has been removed drains.
func (c *Controller) SetQueues(config queue.Config) error {
	own, err := ownQueues(&config)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues.Store(own)
	if c.running != nil {
		c.running.loop.Do(func(e *engine.Engine) { e.SetQueues(own) })
	}
	return nil
}

// ownQueues returns a validated copy, or nil for nil.
func ownQueues(config *queue.Config) (*queue.Config, error) {
	if config == nil {
		return nil, nil
	}
	if err := config.Validate(); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	own := new(queue.Config)
	if err := json.Unmarshal(encoded, own); err != nil {
		return nil, err
	}
	return own, nil
}

type board struct {
	cluster string
	engine.Board
}

func (c *Controller) boards(ctx context.Context) ([]board, error) {
	stored, err := c.store.Boards(ctx)
	if err != nil {
		return nil, err
	}
	boards := make([]board, len(stored))
	for i, b := range stored {
		boards[i].cluster = b.Cluster
		if err := json.Unmarshal(b.Content, &boards[i].Board); err != nil {
			return nil, unreadableBoard(b.Cluster, err)
		}
	}
	return boards, nil
}

func unreadableBoard(cluster string, err error) error {
	return fmt.Errorf("%w: the queues of %s: %w", ErrStoreUnavailable, cluster, err)
}

// explainWaits fills in the place in line of those that wait in a queue. It changes Frameworks that share nothing with the store.
func (c *Controller) explainWaits(ctx context.Context, frameworks ...*Framework) {
	waiting := map[string]*QueueStatus{}
	for _, f := range frameworks {
		if q := f.Status.Queue; q != nil && !share.Fits(q.Wants, q.Holds) {
			waiting[Ref(f)] = q
		}
	}
	if len(waiting) == 0 {
		return
	}
	if len(frameworks) == 1 {
		q := frameworks[0].Status.Queue
		stored, _ := c.store.Boards(ctx) // a status is worth having without the explanation
		for _, b := range stored {
			if wait, found := engine.WaitOnBoard(b.Content, Ref(frameworks[0])); found {
				q.Position, q.WaitsFor = wait.Position, wait.Reason
			}
		}
		return
	}
	var visit func(*queue.Status)
	visit = func(s *queue.Status) {
		for _, wait := range s.Line {
			if q := waiting[wait.ID]; q != nil {
				q.Position, q.WaitsFor = wait.Position, wait.Reason
			}
		}
		for i := range s.Queues {
			visit(&s.Queues[i])
		}
	}
	boards, _ := c.boards(ctx) // likewise
	for i := range boards {
		visit(&boards[i].Root)
	}
}

// guard applies the queues' rules to one user's changes. It is read before a transaction and used within it.
type guard struct {
	user    User
	configs map[string]*queue.Config // by cluster
}

func (c *Controller) guard(ctx context.Context) (guard, error) {
	boards, err := c.store.Boards(ctx)
	g := guard{userOf(ctx), map[string]*queue.Config{}}
	for i := 0; i < len(boards) && err == nil; i++ {
		if g.configs[boards[i].Cluster], err = engine.ConfigOnBoard(boards[i].Content); err != nil {
			err = unreadableBoard(boards[i].Cluster, err)
		}
	}
	if own := c.queues.Load(); own != nil {
		g.configs[c.config.Cluster] = own
	}
	return g, err
}

// mayChange lets only its owner, or an admin of its queue, touch a Framework on a cluster that has queues.
func (g guard) mayChange(f *Framework) error {
	path := "root" // until it is placed
	if q := f.Status.Queue; q != nil && q.Name != "" {
		path = q.Name
	}
	for cluster, config := range g.configs {
		governs := f.Metadata.Cluster == cluster || f.Metadata.Cluster == ""
		if governs && !config.MayChange(g.user.Name, g.user.Groups, f.Metadata.User, path) {
			return fmt.Errorf("%w: it belongs to user %q, and %q is no admin of queue %s", ErrForbidden, f.Metadata.User, g.user.Name, path)
		}
	}
	return nil
}

// mayGrow refuses a change that asks for more than its queue could ever give, and would otherwise leave running work waiting.
func (g guard) mayGrow(stored, next *Framework) error {
	config, q, want := g.configs[stored.Metadata.Cluster], stored.Status.Queue, share.Total(&next.Spec)
	if config == nil || q == nil || q.Name == "" || share.Fits(want, share.Total(&stored.Spec)) {
		return nil
	}
	_, err := config.Check(engine.Work(stored, want))
	if rejection, ok := errors.AsType[*queue.Rejection](err); ok && rejection.Queue != q.Name {
		return nil // the rules have changed since it was placed; its own queue will judge
	}
	return err
}
