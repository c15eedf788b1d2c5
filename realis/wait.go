package realis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pkgerrors "github.com/pkg/errors"
)

// A sighting is what one poll of a wait found.
type sighting[T any] struct {
	value T
	state string // for the error, if the wait goes no further
	done  bool
	fail  error // ErrEnded or ErrNotFound: the wait can never be done
}

type progressKey struct{}

// WithProgress returns a context with which every wait calls report after each look that
// does not end it, with what it saw in words, such as "2 RUNNING, 1 PENDING", or why it saw nothing.
func WithProgress(ctx context.Context, report func(state string)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// poll looks at once and then at each interval. It outlasts any outage, and
// always returns the last value seen.
func poll[T any](ctx context.Context, c *Client, what string, interval time.Duration, look func() (sighting[T], error)) (T, error) {
	last := sighting[T]{state: "nothing was seen"}
	var outage error
	answered := false // if so, a bad reply is not down to a wrong address
	for {
		seen, err := look()
		failure, _ := errors.AsType[*CallError](err)
		switch {
		case err == nil && seen.fail != nil:
			return seen.value, mark(seen.fail, fmt.Errorf("waiting for %s: %s", what, seen.state))
		case err == nil && seen.done:
			return seen.value, nil
		case err == nil:
			last, outage, answered = seen, nil, true
		case failure != nil && (failure.passing || (answered && errors.Is(err, ErrBadReply))):
			if ctx.Err() == nil || !errors.Is(failure.cause, ctx.Err()) {
				outage = err // and not a poll that the context cut short
			}
		case c.stopped(ctx) == nil:
			return last.value, fmt.Errorf("waiting for %s: %w", what, err)
		}
		if report, ok := ctx.Value(progressKey{}).(func(string)); ok && ctx.Err() == nil {
			if outage != nil {
				report(outage.Error())
			} else {
				report(last.state)
			}
		}
		if err := c.sleep(ctx, interval, nil); err != nil {
			if outage != nil {
				err = fmt.Errorf("%w; the last poll failed: %w", err, outage)
			}
			return last.value, pkgerrors.WithStack(fmt.Errorf("waiting for %s: %s: %w", what, last.state, err))
		}
	}
}

// successorGrace is how long a task that Aurora should replace may be without its
// successor before we believe that there is none, or that it was killed while pending.
const successorGrace = 3 * time.Second

// A grace says whether a condition has held for successorGrace.
type grace struct{ since time.Time }

func (g *grace) over(holds bool) bool {
	if !holds {
		g.since = time.Time{}
	} else if g.since.IsZero() {
		g.since = time.Now()
	}
	return holds && time.Since(g.since) >= successorGrace
}

// WaitInstances waits until at least n instances of a job are in one of the
// given states, by default RUNNING. It returns the newest task of each instance,
// also with an error. Tasks from before the job was last created do not count.
//
// A batch task that has FINISHED counts for any state it passed through, since
// it may come and go between two polls. To wait for success, wait for
// [StatusFinished]; a task that finished because it was told to stop counts only
// if KILLED would too. The wait fails with [ErrEnded] once too few instances are
// left to reach n, and with [ErrNotFound] if the job has no task.
func (c *Client) WaitInstances(ctx context.Context, key JobKey, n int, statuses ...Status) ([]Task, error) {
	if statuses == nil {
		statuses = []Status{StatusRunning}
	}
	if _, err := (Query{Jobs: []JobKey{key}, Statuses: statuses}).thrift(); err != nil {
		return nil, err
	}
	if n < 1 || len(statuses) == 0 {
		return nil, invalidf("a wait needs at least one instance and one state; to wait for none to be left, use WaitEnded")
	}
	var hopeless grace
	var memory taskMemory
	return poll(ctx, c, fmt.Sprintf("%d instances of %s to be %s", n, key, joinOr(statuses)), c.config.PollInterval, func() (sighting[[]Task], error) {
		// An update can leave a job short for any length of time. It is looked for
		// first, so that one that ends between the two reads is not missed.
		var updates []UpdateSummary
		var err error
		if !hopeless.since.IsZero() {
			if updates, err = c.Updates(ctx, UpdateQuery{Job: key, Statuses: ActiveUpdateStatuses()}); err != nil {
				return sighting[[]Task]{}, err
			}
		}
		tasks, err := c.Tasks(ctx, key.Query())
		if err != nil {
			return sighting[[]Task]{}, err
		}
		tasks = memory.newest(tasks)
		s := sighting[[]Task]{value: tasks, state: describeTasks(tasks)}
		s.done = count(tasks, func(t Task) bool { return t.counts(statuses) }) >= n
		possible := count(tasks, func(t Task) bool { return t.counts(statuses) || t.Status.Active() })
		// These are short for good whatever comes: only a service gets updates, and only INIT shows a job half made.
		certain := possible < n && possible < len(tasks) && !slices.ContainsFunc(tasks, func(t Task) bool {
			return t.Config.Service || t.Status == StatusInit || t.awaitsSuccessor()
		})
		if hopeless.over(possible < n && len(updates) == 0) || certain {
			s.fail = ErrEnded
			if len(tasks) == 0 {
				s.fail = ErrNotFound
			}
		}
		return s, nil
	})
}

// WaitEnded waits until no task that matches is active or about to be replaced,
// as after a kill, and returns the newest task of each instance. It does not
// judge how they ended, and one killed while PENDING leaves no task at all.
func (c *Client) WaitEnded(ctx context.Context, q Query) ([]Task, error) {
	if q.Statuses != nil || q.Offset != 0 || q.Limit != 0 {
		return nil, invalidf("a wait for tasks to end takes no Statuses, Offset or Limit")
	}
	var quiet grace
	var memory taskMemory
	return poll(ctx, c, "tasks to end", c.config.PollInterval, func() (sighting[[]Task], error) {
		all, err := c.Tasks(ctx, q)
		if err != nil {
			return sighting[[]Task]{}, err
		}
		tasks := memory.newest(all)
		idle := !slices.ContainsFunc(all, func(t Task) bool { return t.Status.Active() })
		done := quiet.over(idle) || (idle && !slices.ContainsFunc(tasks, Task.awaitsSuccessor))
		return sighting[[]Task]{value: tasks, state: describeTasks(tasks), done: done}, nil
	})
}

// WaitUpdate waits until an update is in one of the given states, by default
// ROLLED_FORWARD. It fails with [ErrEnded] if the update ends in another, except
// that ROLLED_FORWARD satisfies a wait for any state on the way to it. A paused
// update is waited for. The summary is the last one seen, also with an error.
func (c *Client) WaitUpdate(ctx context.Context, key UpdateKey, statuses ...UpdateStatus) (UpdateSummary, error) {
	if statuses == nil {
		statuses = []UpdateStatus{UpdateRolledForward}
	}
	if _, err := key.thrift(); err != nil {
		return UpdateSummary{}, err
	}
	if _, err := (UpdateQuery{Key: key, Statuses: statuses}).thrift(); err != nil {
		return UpdateSummary{}, err
	}
	if len(statuses) == 0 {
		return UpdateSummary{}, invalidf("a wait needs at least one state")
	}
	return poll(ctx, c, fmt.Sprintf("update %s to be %s", key, joinOr(statuses)), c.config.PollInterval, func() (sighting[UpdateSummary], error) {
		return c.sightUpdate(ctx, key, statuses...)
	})
}

func (c *Client) sightUpdate(ctx context.Context, key UpdateKey, statuses ...UpdateStatus) (sighting[UpdateSummary], error) {
	u, err := oneUpdate(ctx, key, c.Updates)
	s := sighting[UpdateSummary]{value: u, state: "it is " + string(u.Status)}
	s.done = slices.ContainsFunc(statuses, func(want UpdateStatus) bool {
		forward := want == UpdateRollingForward || want == UpdateRollForwardPaused || want == UpdateRollForwardAwaitingPulse
		return want == u.Status || (forward && u.Status == UpdateRolledForward)
	})
	if !s.done && u.Status.Terminal() {
		s.fail = ErrEnded
	}
	return s, err
}

// WaitBatch waits until an update with AutoPause has paused after a batch, or has
// finished its last one: then its Status is ROLLED_FORWARD, and there is nothing
// to resume. [UpdateDetails.BatchesDone] gives the batch's number.
func (c *Client) WaitBatch(ctx context.Context, key UpdateKey) (UpdateDetails, error) {
	summary, err := c.WaitUpdate(ctx, key, UpdateRollForwardPaused)
	if err != nil {
		return UpdateDetails{UpdateSummary: summary}, err
	}
	details, err := c.awaitDetails(ctx, key)
	if err != nil {
		details.UpdateSummary = summary
	}
	return details, err
}

// awaitDetails is UpdateDetails with the patience of a wait.
func (c *Client) awaitDetails(ctx context.Context, key UpdateKey) (UpdateDetails, error) {
	return poll(ctx, c, "the details of update "+key.String(), c.config.PollInterval, func() (sighting[UpdateDetails], error) {
		details, err := c.UpdateDetails(ctx, key)
		return sighting[UpdateDetails]{value: details, done: true}, err
	})
}

// PulseUntilDone is like [Client.WaitUpdate] for an update with a PulseTimeout,
// which it keeps moving, through a rollback too. Before each pulse it calls
// healthy, if that is not nil. An error from it ends the pulses and the wait,
// and the update soon stops where it is.
func (c *Client) PulseUntilDone(ctx context.Context, key UpdateKey, healthy func(context.Context) error) (UpdateSummary, error) {
	details, err := c.awaitDetails(ctx, key)
	if err != nil {
		return UpdateSummary{}, err
	}
	interval := min(c.config.PollInterval, cmp.Or(details.Settings.PulseTimeout/3, c.config.PollInterval))
	var unhealthy error
	summary, err := poll(ctx, c, fmt.Sprintf("update %s to be %s", key, UpdateRolledForward), interval, func() (sighting[UpdateSummary], error) {
		s, err := c.sightUpdate(ctx, key, UpdateRolledForward)
		if err != nil || s.value.Status.Terminal() {
			return s, err
		}
		if healthy != nil {
			unhealthy = healthy(ctx)
		}
		if s.done = unhealthy != nil; !s.done {
			_, err = c.PulseUpdate(ctx, key)
		}
		return s, err
	})
	if unhealthy != nil {
		err = fmt.Errorf("stopped pulsing update %s: %w", key, unhealthy)
	}
	return summary, err
}

// WaitUpdates waits until a query matches any update, and returns those that it matches.
func (c *Client) WaitUpdates(ctx context.Context, q UpdateQuery) ([]UpdateSummary, error) {
	if isEmptyFilter(q.Statuses) {
		return nil, invalidf("a query with an empty list of states never matches")
	}
	return poll(ctx, c, "an update to match", c.config.PollInterval, func() (sighting[[]UpdateSummary], error) {
		updates, err := c.Updates(ctx, q)
		return sighting[[]UpdateSummary]{value: updates, state: "none does", done: len(updates) > 0}, err
	})
}

// WaitHosts waits until every host is in one of the given modes, by default
// DRAINED, which also satisfies a wait for SCHEDULED or DRAINING. It fails with
// [ErrNotFound] for a host that the scheduler does not know, and with [ErrEnded] for
// one that is not in maintenance. It returns the last mode of each, also with an error.
func (c *Client) WaitHosts(ctx context.Context, hosts []string, modes ...HostMode) (map[string]HostMode, error) {
	if modes == nil {
		modes = []HostMode{HostDrained}
	}
	known := []HostMode{HostNone, HostScheduled, HostDraining, HostDrained}
	if len(modes) == 0 || slices.ContainsFunc(modes, func(m HostMode) bool { return !slices.Contains(known, m) }) {
		return nil, invalidf("the modes to wait for are %q; they must be some of %q", modes, known)
	}
	return poll(ctx, c, "hosts to be "+joinOr(modes), c.config.PollInterval, func() (sighting[map[string]HostMode], error) {
		now, err := c.HostModes(ctx, hosts)
		s := sighting[map[string]HostMode]{value: now}
		var behind []string
		for _, host := range sortedSet(hosts) {
			mode := now[host]
			switch {
			case slices.Contains(modes, mode) || (mode == HostDrained && (slices.Contains(modes, HostDraining) || slices.Contains(modes, HostScheduled))):
				continue
			case mode == "":
				s.fail, mode = ErrNotFound, "unknown to the scheduler"
			case mode == HostNone:
				s.fail = cmp.Or(s.fail, ErrEnded)
			}
			behind = append(behind, host+" is "+string(mode))
		}
		s.state, s.done = strings.Join(behind, ", "), len(behind) == 0
		return s, err
	})
}

func joinOr[S ~string](names []S) string {
	return strings.Join(convert(names, func(s S) string { return string(s) }), " or ")
}

func count[T any](values []T, match func(T) bool) int {
	return countTrue(convert(values, match)...)
}

// describeTasks counts tasks by state, and quotes the first that ended badly.
func describeTasks(tasks []Task) string {
	if len(tasks) == 0 {
		return "there is no task"
	}
	counts := map[Status]int{}
	for _, t := range tasks {
		counts[t.Status]++
	}
	text := strings.Join(convert(slices.Sorted(maps.Keys(counts)), func(s Status) string { return fmt.Sprint(counts[s], " ", s) }), ", ")
	if i := slices.IndexFunc(tasks, func(t Task) bool { return t.Status.Terminal() && t.Status != StatusFinished }); i >= 0 {
		text += "; " + describeEnd(tasks[i])
	}
	return text
}
