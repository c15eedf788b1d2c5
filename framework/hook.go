package framework

import (
	"context"
	"io"

	"github.com/substorm-dev/substorm/framework/internal/hook"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

func init() {
	hook.Of = func(controller io.Closer) *hook.Controller { return controller.(*Controller).inside() }
}

func (c *Controller) inside() *hook.Controller {
	return &hook.Controller{
		Store: c.store, Cluster: c.config.Cluster, HasClient: c.config.Client != nil, Ephemeral: c.config.Ephemeral,
		PollInterval: c.config.PollInterval, StopTimeout: c.config.StopTimeout, Logger: c.config.Logger,
		Closing: c.closing, HasQueues: func() bool { return c.queues.Load() != nil },
		Drive: c.drive, Nudge: c.nudge, Subscribe: c.notices.subscribe, Post: c.notices.post,
		MayHaveRunUnseen: c.mayHaveRunUnseen, FindJobs: c.findJobs,
		Admit: func(ctx context.Context, f *Framework) (*store.Submission, error) {
			f, err := c.admit(ctx, f)
			if err != nil {
				return nil, err
			}
			return &store.Submission{Framework: c.fresh(ctx, f), Digest: digest(f)}, nil
		},
		Guard: func(ctx context.Context) (func(Metadata, string) error, error) {
			rules, err := c.guard(ctx)
			return func(owned Metadata, queue string) error {
				return rules.mayChange(&Framework{Metadata: owned, Status: FrameworkStatus{Queue: &QueueStatus{Name: queue}}})
			}, err
		},
	}
}
