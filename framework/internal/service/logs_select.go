package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/bookmark"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// TaskSelector picks attempts of a Framework's tasks. The zero value is the current attempt of each.
type TaskSelector struct {
	// TaskRole and Index narrow the tasks when they are set.
	TaskRole string `json:"taskRole,omitempty"`
	Index    *int   `json:"index,omitempty"`
	// FrameworkAttempt and Attempt are IDs, which count from 0. Each is the current one when nil.
	FrameworkAttempt *int `json:"frameworkAttempt,omitempty"`
	Attempt          *int `json:"attempt,omitempty"`
}

// sighting is what the Store says of one attempt of a task.
type sighting struct {
	LogOrigin
	// key names the attempt in a bookmark.
	key          bookmark.Attempt
	host, taskID string
	// ran is set once the task is known to have started a process.
	ran bool
	// neverLaunched is set for a task that is known to have ended before its executor had it.
	neverLaunched bool
	// inherited is set for a task that ran in an earlier run.
	inherited bool
	// running and ended are when the controller saw the attempt run and end, or zero.
	running, ended time.Time
	// digest is that of its TaskVersion, and outcome is nil until it has one.
	digest  string
	outcome *spec.CompletionStatus
}

func sight(frameworkAttempt int, taskRole string, t *spec.TaskStatus) sighting {
	a := &t.AttemptStatus
	s := sighting{
		LogOrigin: LogOrigin{TaskRole: taskRole, Index: t.Index, FrameworkAttempt: frameworkAttempt, Attempt: a.ID},
		host:      a.Host, taskID: a.AuroraTaskID, running: a.RunTime, digest: a.TaskVersion.Digest, outcome: a.CompletionStatus,
		ran: !a.RunTime.IsZero() || a.CompletionStatus != nil && a.CompletionStatus.Exit != nil,
	}
	s.key = bookmark.Attempt{ID: a.ID, Task: bookmark.Task{FrameworkAttempt: frameworkAttempt, Role: taskRole, Generation: t.Generation, Index: t.Index}}
	if t.Kept != nil && t.Kept.Run != 0 {
		s.key.FrameworkAttempt, s.inherited = 0, true
	} else if t.Kept != nil {
		s.key.FrameworkAttempt = t.Kept.FrameworkAttemptID
	}
	s.neverLaunched = !s.ran && a.CompletionStatus != nil && a.CompletionStatus.LaunchFailures > 0
	if t.State == spec.StateAttemptCompleted || t.State == spec.StateCompleted {
		s.ended = t.TransitionTime
	}
	return s
}

func (s sighting) placed() bool { return s.host != "" && s.taskID != "" }

// mayBeUnobserved reports whether the task may have output of which its observer has not learnt yet.
// One that was stopped before it was seen running may have written some all the same.
func (s sighting) mayBeUnobserved() bool {
	return !s.neverLaunched && time.Since(cmp.Or(s.ended, s.running)).Abs() < observerLag
}

func picks(wanted *int, n int) bool { return wanted == nil || *wanted == n }

// matches applies all of q but its preference for the current attempts.
func (q LogQuery) matches(s sighting) bool {
	if q.OnlyThisRun && s.inherited {
		return false
	}
	o := s.LogOrigin
	return (q.TaskRole == "" || q.TaskRole == o.TaskRole) && picks(q.Index, o.Index) && (q.FirstTasks <= 0 || o.Index < q.FirstTasks) &&
		picks(q.FrameworkAttempt, o.FrameworkAttempt) && picks(q.Attempt, o.Attempt)
}

// selectAttempts returns the attempts that q picks among those that have begun, each
// task's oldest first. f is a whole Framework.
func (s *Service) selectAttempts(ctx context.Context, f *spec.Framework, q LogQuery) ([]sighting, error) {
	if err := q.check(f); err != nil {
		return nil, err
	}
	found, err := s.matchingAttempts(ctx, f, q)
	if err == nil && len(found) == 0 {
		err = q.whyNone(f)
	}
	return found, err
}

// matchingAttempts is selectAttempts that finds no fault with q.
func (s *Service) matchingAttempts(ctx context.Context, f *spec.Framework, q LogQuery) ([]sighting, error) {
	current := &f.Status.AttemptStatus
	if q.FrameworkAttempt == nil && !q.AllAttempts {
		q.FrameworkAttempt = &current.ID
	}
	var found []sighting
	inHistory := map[string]bool{}
	if q.AllAttempts || q.Attempt != nil || *q.FrameworkAttempt != current.ID {
		history, err := s.config.Store.History(ctx, f.Metadata.UID, store.TaskFilter{TaskRole: q.TaskRole, Index: q.Index})
		if err != nil {
			return nil, err
		}
		for i := range history.Tasks {
			t := &history.Tasks[i]
			if s := sight(t.FrameworkAttemptID, t.TaskRoleName, &t.TaskStatus); q.matches(s) {
				found, inHistory[s.taskID] = append(found, s), s.taskID != ""
			}
		}
	}
	for _, role := range current.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			if s := sight(current.ID, role.Name, &role.TaskStatuses[i]); q.matches(s) && !inHistory[s.taskID] {
				found = append(found, s)
			}
		}
	}
	return q.arrange(f, found), nil
}

// arrange sorts attempts, and keeps only each task's last unless all are wanted.
func (q LogQuery) arrange(f *spec.Framework, found []sighting) []sighting {
	place := map[string]int{}
	for i, role := range f.Spec.TaskRoles {
		place[role.Name] = i
	}
	byTask := func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.FrameworkAttempt, b.FrameworkAttempt), cmp.Compare(place[a.TaskRole], place[b.TaskRole]),
			cmp.Compare(a.TaskRole, b.TaskRole), cmp.Compare(a.Index, b.Index))
	}
	slices.SortStableFunc(found, byTask)
	if q.AllAttempts {
		return found
	}
	last := found[:0]
	for i, s := range found {
		if i+1 == len(found) || byTask(s, found[i+1]) != 0 {
			last = append(last, s)
		}
	}
	return last
}

// whyNone says what q names that f lacks. It returns nil if that is only yet to start.
func (q LogQuery) whyNone(f *spec.Framework) error {
	var names []string
	most := 0
	for _, role := range f.Spec.TaskRoles {
		if names = append(names, role.Name); q.TaskRole == "" || q.TaskRole == role.Name {
			most = max(most, role.Tasks())
		}
	}
	waits, current := q.Follow && !f.Finished(), f.Status.AttemptStatus.ID
	switch {
	case q.TaskRole != "" && !slices.Contains(names, q.TaskRole):
		return fmt.Errorf("%w: there is no task role %q, only %s", ErrNoTask, q.TaskRole, listNames(names))
	case q.Index != nil && (*q.Index < 0 || *q.Index >= most):
		return fmt.Errorf("%w: there is no index %d; indices count from 0, and the taskNumber is %d", ErrNoTask, *q.Index, most)
	case !picks(q.FrameworkAttempt, current) && (*q.FrameworkAttempt < current || !waits):
		return fmt.Errorf("%w: none is on record in Framework attempt %d; the current one is %d", ErrNoTask, *q.FrameworkAttempt, current)
	case q.Attempt != nil && (*q.Attempt < 0 || !waits):
		return fmt.Errorf("%w: none has an attempt %d on record; attempts count from 0", ErrNoTask, *q.Attempt)
	}
	return nil
}

func listNames(names []string) string {
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
