package record

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Tasks is the tasks of one TaskRole, by index. It keeps those that are not in use packed, in a sixth of the room.
// A nil Tasks is empty. Len, Get and All change nothing, so several goroutines may call them at once.
type Tasks struct {
	slots []slot
	// opened has the indices of the tasks that have been opened since the last Pack, some of them more than once.
	opened []int
	packer packer
}

// slot has a task either whole or packed.
type slot struct {
	whole *spec.TaskStatus
	packed
}

// Len returns the number of tasks.
func (x *Tasks) Len() int {
	if x == nil {
		return 0
	}
	return len(x.slots)
}

// Get returns a copy of a task.
func (x *Tasks) Get(index int) spec.TaskStatus {
	s := &x.slots[index]
	if s.whole != nil {
		return *s.whole
	}
	return s.unpack(index)
}

// All returns a copy of every task.
func (x *Tasks) All() []spec.TaskStatus {
	all := slices.Grow([]spec.TaskStatus(nil), x.Len())
	for index := range x.Len() {
		all = append(all, x.Get(index))
	}
	return all
}

// Open returns the task itself, which may be changed until the next Pack.
func (x *Tasks) Open(index int) *spec.TaskStatus {
	s := &x.slots[index]
	if s.whole == nil {
		s.whole = new(s.unpack(index))
	}
	if n := len(x.opened); n == 0 || x.opened[n-1] != index {
		x.opened = append(x.opened, index)
	}
	return s.whole
}

// Pack packs the tasks that have been opened.
func (x *Tasks) Pack() {
	for _, index := range x.opened {
		if index >= len(x.slots) || x.slots[index].whole == nil {
			continue
		}
		if p, fits := x.packer.pack(index, x.slots[index].whole); fits {
			x.slots[index] = slot{packed: p}
		}
	}
	x.opened = nil
}

// Grow makes room for n more tasks.
func (x *Tasks) Grow(n int) { x.slots = slices.Grow(x.slots, n) }

// Set replaces a task with a copy of another, and does not open it.
func (x *Tasks) Set(index int, t *spec.TaskStatus) {
	s := &x.slots[index]
	if s.whole != nil {
		*s.whole = *t
	} else if p, fits := x.packer.pack(index, t); fits {
		s.packed = p
	} else {
		s.whole = new(*t)
	}
}

// Append adds a copy of a task.
func (x *Tasks) Append(t *spec.TaskStatus) {
	x.slots = append(x.slots, slot{})
	x.Set(len(x.slots)-1, t)
}

// DropLast removes the task with the highest index.
func (x *Tasks) DropLast() { x.slots = slices.Delete(x.slots, len(x.slots)-1, len(x.slots)) }

// TasksOf returns copies of the tasks of a whole Framework attempt, by TaskRole.
func TasksOf(attempt *spec.FrameworkAttemptStatus) map[string]*Tasks {
	byRole := map[string]*Tasks{}
	for _, role := range attempt.TaskRoleStatuses {
		tasks := new(Tasks)
		tasks.Grow(len(role.TaskStatuses))
		for i := range role.TaskStatuses {
			tasks.Append(&role.TaskStatuses[i])
		}
		byRole[role.Name] = tasks
	}
	return byRole
}

// Pack moves the tasks from the Framework's status to r.Tasks unless they are there, and packs those that have been opened.
func (r *Record) Pack() {
	if attempt := &r.Framework.Status.AttemptStatus; r.Tasks == nil {
		r.Tasks, *attempt = TasksOf(attempt), attempt.WithoutTasks()
	}
	for _, tasks := range r.Tasks {
		tasks.Pack()
	}
}

// Unpacked returns a copy of r that has its tasks in the Framework's status. It shares all else.
func (r *Record) Unpacked() *Record {
	whole := *r
	if attempt := &whole.Framework.Status.AttemptStatus; r.Tasks != nil {
		whole.Tasks, *attempt = nil, attempt.WithoutTasks()
		for i, role := range attempt.TaskRoleStatuses {
			attempt.TaskRoleStatuses[i].TaskStatuses = r.Tasks[role.Name].All()
		}
	}
	return &whole
}

// TaskList is some tasks to read, by index.
type TaskList interface {
	Len() int
	Get(index int) spec.TaskStatus
}

// ListOf returns the tasks of one of r's TaskRoles, whether or not r has been packed.
func (r *Record) ListOf(role *spec.TaskRoleStatus) TaskList {
	if r.Tasks == nil {
		return wholeList(role.TaskStatuses)
	}
	return r.Tasks[role.Name]
}

type wholeList []spec.TaskStatus

func (l wholeList) Len() int                      { return len(l) }
func (l wholeList) Get(index int) spec.TaskStatus { return l[index] }
