package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// maxTriggers bounds the triggers of one Schedule that have yet to fire.
const maxTriggers = 100

// Trigger has a Schedule fire once more, now, even if it is suspended. The firing has no deadline, and keeps to the concurrency policy.
// Trigger returns it, with the name that its child will have, once it is recorded. It waits in the store for a controller if there is none.
func (s *Service) Trigger(ctx context.Context, name string) (firing spec.Firing, err error) {
	err = s.requestTasks(ctx, name, func(o *store.Object, next *store.Submission) error {
		schedule, isSchedule := o.Value.(*spec.Schedule)
		if !isSchedule {
			return fmt.Errorf("%w: its kind is %s, and only a Schedule can be triggered", ErrInvalid, o.Head.Kind)
		}
		waiting, last := schedule.Status.Triggers, schedule.Status.LastTriggerTime
		switch {
		case schedule.Overview().Ending:
			return ErrFinished
		case len(waiting) >= maxTriggers:
			return fmt.Errorf("%w: %d triggers have yet to fire, which is the limit", ErrInvalid, len(waiting))
		case len(waiting) > 0:
			last = waiting[len(waiting)-1]
		}
		// Its time names a trigger, so each is later than the one before, whatever the clock does.
		firing = schedule.FiringAt(async.Later(now().Truncate(time.Millisecond), last.Add(time.Millisecond)), true)
		next.Requests.Triggers = append(slices.Clone(waiting), firing.ScheduledTime)
		willAnswer(ctx, firing)
		return nil
	})
	if err != nil {
		return spec.Firing{}, err
	}
	return firing, nil
}
