package policy

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// step is the working state of one call of Step.
type step struct {
	Input
	r       *record.Record
	spec    *spec.FrameworkSpec
	status  *spec.FrameworkStatus
	attempt *spec.FrameworkAttemptStatus
	jobs    map[string]*record.Job
	// found lists those of the jobs that were found at Aurora, oldest first.
	found []*record.Job

	// readBegun is when the Read that is being taken in was requested.
	readBegun time.Time
	// deliberating is set while a verdict waits for news that may change it.
	deliberating bool
	// schedulerDied is set in the step that finds an ephemeral scheduler gone.
	schedulerDied bool
	// shortOfShare is set while even the tasks that have been admitted need more than the Framework holds.
	shortOfShare bool
	// waitsToReplace is set while an update waits for the jobs to be read again.
	waitsToReplace bool

	out Output
	// touched lists the tasks that have changed, of which the Index has taken in the first indexed.
	touched     []record.TaskRef
	indexed     int
	changedJobs map[*record.Job]bool
}

func newStep(r *record.Record, in Input) *step {
	r.Pack()
	s := &step{
		Input: in, r: r,
		spec: &r.Framework.Spec, status: &r.Framework.Status, attempt: &r.Framework.Status.AttemptStatus,
		jobs:        make(map[string]*record.Job, len(r.Jobs)),
		changedJobs: map[*record.Job]bool{},
	}
	if s.Index == nil {
		s.Index = new(Index)
	}
	for _, job := range r.Jobs {
		s.jobs[job.Name] = job
		if job.FoundFor != nil {
			s.found = append(s.found, job)
		}
	}
	return s
}

// task is a task's status with the name of its TaskRole.
type task struct {
	role string
	*spec.TaskStatus
}

func (t task) String() string { return fmt.Sprintf("%s[%d]", t.role, t.Index) }

// tasksOf returns the tasks of a TaskRole. They are packed, and one that is opened takes its full room until the step
// ends. So a rule that only reads, and may go through very many tasks, takes copies.
func (s *step) tasksOf(role *spec.TaskRoleStatus) *record.Tasks { return s.r.Tasks[role.Name] }

// open returns a task that may be changed and kept throughout the step.
func (s *step) open(taskRole string, index int) task {
	return task{taskRole, s.r.Tasks[taskRole].Open(index)}
}

// copiesOf ranges over a TaskRole's tasks. Each is a copy, which is good only for its turn.
func (s *step) copiesOf(role *spec.TaskRoleStatus) iter.Seq[task] {
	return func(yield func(task) bool) {
		tasks, t := s.tasksOf(role), task{role.Name, new(spec.TaskStatus)}
		for i := range tasks.Len() {
			if *t.TaskStatus = tasks.Get(i); !yield(t) {
				return
			}
		}
	}
}

// copies is copiesOf for every task of the Framework attempt.
func (s *step) copies() iter.Seq[task] {
	return func(yield func(task) bool) {
		for i := range s.attempt.TaskRoleStatuses {
			for t := range s.copiesOf(&s.attempt.TaskRoleStatuses[i]) {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// taskIn returns the task whose current attempt is in an instance, if there is one.
func (s *step) taskIn(job *record.Job, instance int) (task, bool) {
	if _, found := attemptIn(s.r, job, instance); !found {
		return task{}, false
	}
	return s.open(job.TaskRole, job.FirstIndex+instance), true
}

// attemptIn is taskIn for a copy of the attempt.
func attemptIn(r *record.Record, job *record.Job, instance int) (a spec.TaskAttemptStatus, found bool) {
	tasks, index := r.Tasks[job.TaskRole], job.FirstIndex+instance
	if index >= tasks.Len() {
		return a, false
	}
	a = tasks.Get(index).AttemptStatus
	return a, a.AuroraJob == job.Name
}

func (s *step) touch(t task) {
	ref := record.TaskRef{TaskRole: t.role, Index: t.Index}
	if n := len(s.touched); n == s.indexed || s.touched[n-1] != ref {
		s.touched = append(s.touched, ref)
	}
}

// put replaces the task at t's index with a copy of t.
func (s *step) put(t task) {
	s.r.Tasks[t.role].Set(t.Index, t.TaskStatus)
	s.touch(t)
}

func (s *step) setTaskState(t task, state spec.State) {
	if t.State != state {
		t.State, t.TransitionTime = state, s.Now
		if state == spec.StateCompleted {
			t.RestartPending, t.Probation = false, nil
		}
		s.touch(t)
	}
}

func (s *step) setState(state spec.State) {
	if s.status.State != state {
		s.status.State, s.status.TransitionTime = state, s.Now
	}
}

// due reports whether a time has come, and otherwise asks for a step then.
func (s *step) due(at time.Time) bool {
	if !at.After(s.Now) {
		return true
	}
	if s.out.Wake.IsZero() || at.Before(s.out.Wake) {
		s.out.Wake = at
	}
	return false
}

func (s *step) readAgain(job *record.Job) {
	if s.out.Unsettled == nil {
		s.out.Unsettled = map[string]bool{}
	}
	s.out.Unsettled[job.Name] = true
}

func (s *step) readAt(job *record.Job, at time.Time) {
	if s.out.ReadAt == nil {
		s.out.ReadAt = map[string]time.Time{}
	}
	if other, set := s.out.ReadAt[job.Name]; !set || at.Before(other) {
		s.out.ReadAt[job.Name] = at
	}
}

// collectDelta lists, in a fixed order, what has changed and still exists.
func (s *step) collectDelta() {
	d := &s.out.Delta
	d.Tasks = slices.DeleteFunc(s.touched, func(ref record.TaskRef) bool { return s.current(ref) == nil })
	slices.SortFunc(d.Tasks, func(a, b record.TaskRef) int {
		return cmp.Or(cmp.Compare(a.TaskRole, b.TaskRole), cmp.Compare(a.Index, b.Index))
	})
	d.Tasks = slices.Compact(d.Tasks)
	for _, job := range s.r.Jobs {
		if s.changedJobs[job] {
			d.Jobs = append(d.Jobs, job)
		}
	}
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
