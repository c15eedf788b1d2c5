package service

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
)

// QueueTree is the queues of one cluster, as their controller last stored them.
type QueueTree struct {
	Cluster string `json:"cluster"`
	// Controller describes the live controller that serves the cluster. With none, the figures may be out of date.
	Controller string `json:"controller,omitempty"`
	// Root's waiting work has the Ref of each Framework as its ID. That and the Reason are "" for work that the caller may not read.
	Root queue.Status `json:"root"`
}

// Queues returns the queues of every cluster that has some in the store. They are at most one poll interval old.
func (s *Service) Queues(ctx context.Context) ([]QueueTree, error) {
	v, err := s.viewOf(ctx, Selector{})
	if err != nil {
		return nil, err
	}
	published, err := s.config.Store.Queues(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := s.sharedWork(ctx, v.access)
	if err != nil {
		return nil, err
	}
	var trees []QueueTree
	for _, q := range published {
		hideOthers(&q.Root, v.access, q.Cluster, shared)
		tree := QueueTree{Cluster: q.Cluster, Root: q.Root}
		if tree.Controller, err = s.config.Store.Holder(ctx, store.ServeClaim(q.Cluster)); err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	return trees, nil
}

// sharedWork has the UIDs of the unfinished work that is shared with the caller.
func (s *Service) sharedWork(ctx context.Context, a *access) (map[string]bool, error) {
	if !a.named || a.user.Admin || len(a.user.Groups) == 0 {
		return nil, nil
	}
	active, err := s.config.Store.Active(ctx)
	shared := map[string]bool{}
	for i := range active.Heads {
		shared[active.Heads[i].UID] = a.shares(&active.Heads[i])
	}
	return shared, err
}

func hideOthers(q *queue.Status, a *access, cluster string, shared map[string]bool) {
	for i := range q.Line {
		wait := &q.Line[i]
		if !shared[store.ParseRef(wait.ID).UID] && a.authorize(read, &store.Head{User: wait.User, Cluster: cluster}, q.Path) != nil {
			wait.ID, wait.Reason = "", "" // A reason can name other work.
		}
	}
	for i := range q.Queues {
		hideOthers(&q.Queues[i], a, cluster, shared)
	}
}

// SetQueues replaces the queues' configuration. One that is not valid changes nothing.
// Work stays where it is, and a queue that has been removed drains.
func (s *Service) SetQueues(ctx context.Context, config queue.Config) error {
	if err := callerOf(ctx).authorize(administer, nil, ""); err != nil {
		return err
	}
	own, err := OwnQueues(&config)
	if err != nil {
		return err
	}
	if err := s.checkRunsQueues(ctx); err != nil {
		return err
	}
	s.config.Loops.SetQueues(own)
	return nil
}

// checkRunsQueues keeps a server's user, who cannot choose the process that answers, from a change that would have no effect.
func (s *Service) checkRunsQueues(ctx context.Context) error {
	if !isConfined(ctx) || s.config.Loops.Stats().Serving {
		return nil
	}
	holder, err := s.config.Store.Holder(ctx, store.ServeClaim(s.config.Cluster))
	if err == nil && holder != "" {
		err = fmt.Errorf("%w: the queues are those of another controller (%s); ask that one, or change the configuration that each starts with", ErrConflict, holder)
	}
	return err
}

// OwnQueues returns a validated copy, or nil for nil.
func OwnQueues(config *queue.Config) (*queue.Config, error) {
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
