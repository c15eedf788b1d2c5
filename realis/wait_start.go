package realis

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Start says what [Client.WaitStarted] waits for.
type Start struct {
	// Instances are those to wait for. Nil means those of the job's latest run.
	Instances []int

	// Before has the job's tasks as they were read before the create, restart or
	// other request. They do not count, so an earlier run cannot answer for this one.
	Before []Task

	// Watch is how long a task must be seen RUNNING, so that one which fails as it starts is noticed.
	Watch time.Duration

	// Finish waits for a batch job's tasks to finish, and not only to run.
	Finish bool
}

// WaitStarted waits until each instance has run for Watch, or is a batch task that
// has finished. It returns the newest task of each, also with an error.
//
// It fails with [ErrEnded] once an instance has been killed or has failed for good, and
// when a service's task ends by itself, though Aurora then starts it again. With no
// Instances, a job that has no task is [ErrNotFound].
func (c *Client) WaitStarted(ctx context.Context, key JobKey, start Start) ([]Task, error) {
	if _, err := jobInstances(key, start.Instances); err != nil || isEmptyFilter(start.Instances) {
		return nil, err
	}
	w := startWatch{Start: start, old: map[string]bool{}, running: map[string]time.Time{}, seen: map[int]bool{}}
	for _, t := range start.Before {
		w.old[t.ID] = true
	}
	what := key.String() + " to start"
	if start.Finish {
		what = key.String() + " to finish"
	}
	return poll(ctx, c, what, c.config.PollInterval, func() (sighting[[]Task], error) {
		tasks, err := c.Tasks(ctx, Query{Jobs: []JobKey{key}, Instances: start.Instances})
		if err != nil {
			return sighting[[]Task]{}, err
		}
		return w.judge(tasks), nil
	})
}

// A startWatch is what a wait for a start remembers between its polls.
type startWatch struct {
	Start
	old     map[string]bool      // the ids of Before
	running map[string]time.Time // when each task was first seen RUNNING
	seen    map[int]bool         // the instances that have had a task
	memory  taskMemory
	short   grace
}

func (w *startWatch) judge(all []Task) sighting[[]Task] {
	all = slices.DeleteFunc(all, func(t Task) bool { return w.old[t.ID] })
	tasks := w.memory.newest(all)
	for _, t := range tasks {
		w.seen[t.Instance] = true
	}
	s := sighting[[]Task]{value: tasks, state: describeTasks(tasks)}
	if len(tasks) == 0 && w.Instances != nil {
		s.state = "no new task yet"
	}
	if w.Instances != nil {
		s.state = "instances " + FormatRanges(RangesOf(w.Instances)) + ": " + s.state
	}
	wanted := max(len(sortedSet(w.Instances)), len(w.seen))
	// A task that is killed while it is pending leaves no record, not even of a predecessor's replacement.
	missing := len(w.seen) > count(tasks, func(t Task) bool { return t.Status.Active() || !t.awaitsSuccessor() })
	crashed, undone := slices.IndexFunc(all, Task.crashed), slices.IndexFunc(tasks, Task.undone)
	switch {
	case wanted == 0:
		s.fail = ErrNotFound
	case crashed >= 0:
		s.fail, s.state = ErrEnded, describeEnd(all[crashed])+"; it is a service, so Aurora goes on starting it"
	case undone >= 0:
		s.fail, s.state = ErrEnded, describeEnd(tasks[undone])
	case w.short.over(missing):
		s.fail, s.state = ErrEnded, "a task was killed before it had started"
	default:
		s.done = count(tasks, w.started) == wanted
	}
	return s
}

func (w *startWatch) started(t Task) bool {
	if t.Status != StatusRunning || w.Finish {
		return t.counts([]Status{StatusFinished}) && !t.Config.Service
	}
	if w.running[t.ID].IsZero() {
		w.running[t.ID] = time.Now()
	}
	return time.Since(w.running[t.ID]) >= w.Watch
}

// crashed reports whether the task is a service's, and has ended without being told to.
func (t Task) crashed() bool {
	told := slices.ContainsFunc([]Status{StatusKilling, StatusRestarting, StatusPreempting, StatusDraining}, t.passed)
	return t.Config.Service && !told && (t.Status == StatusFailed || t.Status == StatusFinished)
}

// undone reports whether the task has ended without doing its work, and gets no successor.
func (t Task) undone() bool {
	return t.Status.Terminal() && !t.awaitsSuccessor() && (t.Status != StatusFinished || t.passed(StatusKilling))
}

func describeEnd(t Task) string {
	return fmt.Sprintf("instance %d is %s: %.300q", t.Instance, t.Status, t.LastEvent().Message)
}

// RestartInBatches restarts some active instances, size at a time. After each batch it
// waits as [Client.WaitStarted] does, and an error leaves the later ones as they are.
func (c *Client) RestartInBatches(ctx context.Context, key JobKey, instances []int, size int, watch time.Duration) error {
	if err := checkRange("the size of a batch", size, 1); err != nil {
		return invalidf("%w", err)
	}
	instances = sortedSet(instances)
	done := 0
	for batch := range slices.Chunk(instances, size) {
		before, err := c.Tasks(ctx, Query{Jobs: []JobKey{key}, Instances: batch})
		if err == nil {
			err = c.RestartInstances(ctx, key, batch)
		}
		if err == nil {
			_, err = c.WaitStarted(ctx, key, Start{Instances: batch, Before: before, Watch: watch})
		}
		done += len(batch)
		if err != nil && done < len(instances) {
			return fmt.Errorf("%w; not restarted: %s", err, FormatRanges(RangesOf(instances[done:])))
		} else if err != nil {
			return err
		}
	}
	return nil
}
