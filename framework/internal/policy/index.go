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
	kinds  []kind // by task index
	counts [kindCount]int
	// blocks has the counts of each blockSize tasks, so that a search can pass over those that have none of a kind.
	blocks   []block
	versions versionIndex
	// standings is nil until an update asks for it.
	standings *grouping[standing]
	// progress is nil until an array asks for it.
	progress *progress
	// sets has the SuccessSets that have been asked about, and fatal the indices of the tasks for which isFatal holds.
	sets  map[setKey]*setIndex
	fatal map[int]bool
}

const blockSize = 256

type block [kindCount]int16

func (b *block) hasAny(mask uint16) bool {
	for k, n := range b {
		if n > 0 && mask&(1<<k) != 0 {
			return true
		}
	}
	return false
}

// add counts the task at an index, or with -1 stops counting it.
func (r *roleIndex) add(index int, n int16) {
	if index/blockSize == len(r.blocks) {
		r.blocks = append(r.blocks, block{})
	}
	r.counts[r.kinds[index]] += int(n)
	r.blocks[index/blockSize][r.kinds[index]] += n
}

// set takes in the present status of the task at an index that the roleIndex has.
func (r *roleIndex) set(index int, t *spec.TaskStatus) {
	if r.progress != nil {
		r.progress.set(index, t, r.kinds[index])
	}
	for _, set := range r.sets {
		set.move(index, r.kinds[index], kindOf(t))
	}
	r.noteFatal(index, t)
	r.add(index, -1)
	r.kinds[index] = kindOf(t)
	r.add(index, 1)
	r.versions.set(index, t)
	if r.standings != nil {
		r.standings.put(index, standingOf(t))
	}
}

func (r *roleIndex) noteFatal(index int, t *spec.TaskStatus) {
	delete(r.fatal, index)
	if isFatal(t) {
		r.fatal[index] = true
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
func (x *Index) of(taskRole string, tasks *record.Tasks) *roleIndex {
	r := x.roles[taskRole]
	if r == nil {
		r = &roleIndex{fatal: map[int]bool{}}
		if x.roles == nil {
			x.roles = map[string]*roleIndex{}
		}
		x.roles[taskRole] = r
	}
	if len(r.kinds) != tasks.Len() {
		r.standings, r.progress, r.sets = nil, nil, nil
	}
	for ; len(r.kinds) > tasks.Len(); r.kinds = r.kinds[:len(r.kinds)-1] {
		r.add(len(r.kinds)-1, -1)
		delete(r.fatal, len(r.kinds)-1)
	}
	r.versions.resize(tasks.Len())
	for i := len(r.kinds); i < tasks.Len(); i++ {
		t := tasks.Get(i)
		r.kinds = append(r.kinds, kindOf(&t))
		r.add(i, 1)
		r.versions.set(i, &t)
		r.noteFatal(i, &t)
	}
	return r
}

// indexOf returns a TaskRole's index, having taken in every change so far.
func (s *step) indexOf(role *spec.TaskRoleStatus) *roleIndex {
	for _, ref := range s.touched[s.indexed:] {
		if changed := s.current(ref); changed != nil {
			tasks := s.tasksOf(changed)
			s.Index.of(changed.Name, tasks).set(ref.Index, new(tasks.Get(ref.Index)))
		}
	}
	s.indexed = len(s.touched)
	return s.Index.of(role.Name, s.tasksOf(role))
}

// current returns the TaskRole of a task, or nil if the task no longer exists.
func (s *step) current(ref record.TaskRef) *spec.TaskRoleStatus {
	if role := s.attempt.TaskRole(ref.TaskRole); role != nil && ref.Index < s.tasksOf(role).Len() {
		return role
	}
	return nil
}

// group is those of a TaskRole's tasks that are of some kinds. It is good until a task changes.
type group struct {
	role   *spec.TaskRoleStatus
	tasks  *record.Tasks
	kinds  []kind // of the TaskRole's tasks, or of its first few
	blocks []block
	mask   uint16
	size   int
}

func (s *step) group(role *spec.TaskRoleStatus, kinds ...kind) group {
	r := s.indexOf(role)
	g := group{role: role, tasks: s.tasksOf(role), kinds: r.kinds, blocks: r.blocks}
	for _, k := range kinds {
		g.mask, g.size = g.mask|1<<k, g.size+r.counts[k]
	}
	return g
}

func (g group) indices(yield func(int) bool) {
	for i, left := 0, g.size; left > 0; i, left = i+1, left-1 {
		if i = g.next(i); !yield(i) {
			return
		}
	}
}

// all ranges over the group in index order. A task may be changed when its turn has come.
func (g group) all(yield func(task) bool) {
	g.indices(func(i int) bool { return yield(task{g.role.Name, g.tasks.Open(i)}) })
}

// copies is all with a copy of each task, which is good only for its turn.
func (g group) copies(yield func(task) bool) {
	t := task{g.role.Name, new(spec.TaskStatus)}
	g.indices(func(i int) bool {
		*t.TaskStatus = g.tasks.Get(i)
		return yield(t)
	})
}

// next returns the group's first index from i on, or the end of its kinds.
func (g group) next(i int) int {
	for i < len(g.kinds) && g.mask&(1<<g.kinds[i]) == 0 {
		if i%blockSize == 0 && !g.blocks[i/blockSize].hasAny(g.mask) {
			i += blockSize
		} else {
			i++
		}
	}
	return min(i, len(g.kinds))
}

func (g group) first() (t task, found bool) {
	for t := range g.all {
		return t, true
	}
	return task{}, false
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
func (s *step) tasksThatAre(kinds ...kind) iter.Seq[task] { return s.acrossRoles(group.all, kinds) }

// copiesThatAre is tasksThatAre with a copy of each task, which is good only for its turn.
func (s *step) copiesThatAre(kinds ...kind) iter.Seq[task] { return s.acrossRoles(group.copies, kinds) }

func (s *step) acrossRoles(each func(group, func(task) bool), kinds []kind) iter.Seq[task] {
	return func(yield func(task) bool) {
		for i, more := 0, true; more && i < len(s.attempt.TaskRoleStatuses); i++ {
			each(s.group(&s.attempt.TaskRoleStatuses[i], kinds...), func(t task) bool {
				more = yield(t)
				return more
			})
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
		s.countArray(role)
	}
}
