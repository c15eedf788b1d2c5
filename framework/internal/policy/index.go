package policy

import (
	"iter"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Index keeps a Record's tasks sorted by kind from one step to the next, so that a step
// looks only at those that concern it. It changes no decision. The zero value is ready
// for use, and must be used with one Record that nothing but Step changes.
type Index struct {
	roles map[string]*roleIndex
	// digests has the TaskDigests of one generation, by TaskRole.
	digests    map[string]string
	generation int64
}

type roleIndex struct {
	kinds    []kind // by task index
	counts   [kindCount]int
	versions versionIndex
	// standings is nil until an update asks for it.
	standings *grouping[standing]
}

// set takes in the present status of the task at an index that the roleIndex has.
func (r *roleIndex) set(index int, t *spec.TaskStatus) {
	r.counts[r.kinds[index]]--
	r.kinds[index] = kindOf(t)
	r.counts[r.kinds[index]]++
	r.versions.set(index, t)
	if r.standings != nil {
		r.standings.put(index, standingOf(t))
	}
}

// kind sorts tasks into the few classes that most rules go by.
type kind uint8

const (
	kindUnlaunched kind = iota
	kindStarting
	kindRunning
	kindRetrying
	kindLeaving
	kindDying
	kindScaledAway
	kindCancelled
	kindSucceeded
	kindFailed
	kindOverLimit
	kindForgiven
	kindCount
)

func kindOf(t *spec.TaskStatus) kind {
	outcome := t.AttemptStatus.CompletionStatus
	switch {
	case t.State == spec.StateAttemptRunning:
		return kindRunning
	case t.State == spec.StateAttemptCreationPending:
		return kindUnlaunched
	case isLeaving(t):
		return kindLeaving
	case outcome == nil:
		return kindStarting
	case t.State == spec.StateAttemptCompleted:
		return kindRetrying
	case t.State != spec.StateCompleted:
		return kindDying
	case t.DeletionPending:
		return kindScaledAway
	case t.Forgiven:
		return kindForgiven
	case t.RetryPolicyStatus.OverBackoffLimit:
		return kindOverLimit
	case outcome.Code == spec.CodeAttemptCompleted, outcome.Code == spec.CodeCutOff:
		return kindCancelled
	case outcome.Succeeded():
		return kindSucceeded
	}
	return kindFailed
}

// of returns a TaskRole's index, with as many entries as the TaskRole has tasks.
func (x *Index) of(role *spec.TaskRoleStatus) *roleIndex {
	r := x.roles[role.Name]
	if r == nil {
		r = new(roleIndex)
		if x.roles == nil {
			x.roles = map[string]*roleIndex{}
		}
		x.roles[role.Name] = r
	}
	if len(r.kinds) != len(role.TaskStatuses) {
		r.standings = nil
	}
	for ; len(r.kinds) > len(role.TaskStatuses); r.kinds = r.kinds[:len(r.kinds)-1] {
		r.counts[r.kinds[len(r.kinds)-1]]--
	}
	r.versions.resize(len(role.TaskStatuses))
	for i := len(r.kinds); i < len(role.TaskStatuses); i++ {
		r.kinds = append(r.kinds, kindOf(&role.TaskStatuses[i]))
		r.counts[r.kinds[i]]++
		r.versions.set(i, &role.TaskStatuses[i])
	}
	return r
}

// indexOf returns a TaskRole's index, having taken in every change so far.
func (s *step) indexOf(role *spec.TaskRoleStatus) *roleIndex {
	for _, ref := range s.touched[s.indexed:] {
		if changed := s.current(ref); changed != nil {
			s.Index.of(changed).set(ref.Index, &changed.TaskStatuses[ref.Index])
		}
	}
	s.indexed = len(s.touched)
	return s.Index.of(role)
}

// current returns the TaskRole of a task, or nil if the task no longer exists.
func (s *step) current(ref record.TaskRef) *spec.TaskRoleStatus {
	if role := s.attempt.TaskRole(ref.TaskRole); role != nil && ref.Index < len(role.TaskStatuses) {
		return role
	}
	return nil
}

// group is those of a TaskRole's tasks that are of some kinds. It is good until a task changes.
type group struct {
	role  *spec.TaskRoleStatus
	kinds []kind // of the TaskRole's tasks, or of its first few
	mask  uint16
	size  int
}

func (s *step) group(role *spec.TaskRoleStatus, kinds ...kind) group {
	r := s.indexOf(role)
	g := group{role: role, kinds: r.kinds}
	for _, k := range kinds {
		g.mask, g.size = g.mask|1<<k, g.size+r.counts[k]
	}
	return g
}

// all ranges over the group in index order. A task may be changed when its turn has come.
func (g group) all(yield func(task) bool) {
	for i, left := 0, g.size; left > 0; i++ {
		if g.mask&(1<<g.kinds[i]) == 0 {
			continue
		}
		left--
		if !yield(task{g.role.Name, &g.role.TaskStatuses[i]}) {
			return
		}
	}
}

func (g group) list() []task { return slices.AppendSeq(make([]task, 0, g.size), g.all) }

// below narrows the group to the indices below n.
func (g group) below(n int) group {
	if n < len(g.kinds) {
		g.kinds, g.size = g.kinds[:n], 0
		for _, k := range g.kinds {
			g.size += int(g.mask >> k & 1)
		}
	}
	return g
}

// tasksThatAre ranges over the attempt's tasks of some kinds.
func (s *step) tasksThatAre(kinds ...kind) iter.Seq[task] {
	return func(yield func(task) bool) {
		for i := range s.attempt.TaskRoleStatuses {
			for t := range s.group(&s.attempt.TaskRoleStatuses[i], kinds...).all {
				if !yield(t) {
					return
				}
			}
		}
	}
}

func (s *step) countTasks() {
	for i := range s.attempt.TaskRoleStatuses {
		role := &s.attempt.TaskRoleStatuses[i]
		index := s.indexOf(role)
		n := &index.counts
		role.TaskVersions = index.versions.summary()
		role.Counts = spec.TaskCounts{
			Pending: n[kindUnlaunched] + n[kindStarting], Running: n[kindRunning], Retrying: n[kindRetrying], Stopping: n[kindDying] + n[kindLeaving],
			Stopped: n[kindScaledAway] + n[kindCancelled], Succeeded: n[kindSucceeded], Failed: n[kindFailed] + n[kindOverLimit] + n[kindForgiven],
		}
	}
}
