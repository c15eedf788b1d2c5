package policy

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// standing is all that an update needs to know of a task in order to count it or pick it.
type standing struct {
	phase phase
	// digest is that of the task's attempt. It is "" before the launch, and for an attempt of the first release.
	digest                            string
	restartPending, probation, failed bool
	// first is set during a task's first attempt.
	first bool
}

type phase uint8

const (
	// phaseAbsent has been scaled away.
	phaseAbsent phase = iota
	phaseUnlaunched
	// phaseUnsure has yet to be shown by Aurora, or has ended and its outcome is being found out.
	phaseUnsure
	// phasePartitioned is never killed for an update: Aurora would call it lost at once, and its successor could overlap it.
	phasePartitioned
	// phaseDown is not RUNNING, or has yet to pass its probation.
	phaseDown
	phaseUp
	// phaseBetween has ended an attempt, and will have another.
	phaseBetween
	// phaseLeaving is being killed so that it can be replaced.
	phaseLeaving
	// phaseFinished will not run again in this Framework attempt.
	phaseFinished
)

func standingOf(t *spec.TaskStatus) standing {
	st := standing{phase: phaseDown, digest: t.AttemptStatus.TaskVersion.Digest, restartPending: t.RestartPending, first: t.AttemptStatus.ID == 0}
	if t.Probation != nil {
		st.probation, st.failed = true, t.Probation.Failed
	}
	switch status := realis.Status(t.AttemptStatus.AuroraStatus); {
	case t.DeletionPending:
		return standing{}
	case isLeaving(t):
		st.phase = phaseLeaving
	case t.State == spec.StateCompleted, isDying(t.State):
		return standing{phase: phaseFinished, digest: st.digest}
	case t.State == spec.StateAttemptCreationPending:
		st.phase = phaseUnlaunched
	case t.State == spec.StateAttemptCompleted:
		st.phase = phaseBetween
	case status == "", status.Terminal():
		st.phase = phaseUnsure
	case status == realis.StatusPartitioned:
		st.phase = phasePartitioned
	case isHealthy(t) && !st.probation:
		st.phase = phaseUp
	}
	return st
}

// isHealthy goes by Aurora, which shows a task with a health check as RUNNING only once that has passed, and ends it when that fails.
func isHealthy(t *spec.TaskStatus) bool {
	return t.State == spec.StateAttemptRunning && t.AttemptStatus.AuroraStatus == string(realis.StatusRunning)
}

// isLeaving reports whether a task is being killed so that it can be replaced. It has no outcome yet, since it may still succeed.
func isLeaving(t *spec.TaskStatus) bool {
	return isDying(t.State) && t.AttemptStatus.CompletionStatus == nil
}

// isLive reports whether a task has been launched, and neither is on its way out nor has finished.
func (st standing) isLive() bool { return st.phase >= phaseUnsure && st.phase <= phaseBetween }

func (st standing) isPartitioned() bool { return st.phase == phasePartitioned }

func (st standing) hasFailed() bool { return st.failed }

// isStale reports whether an update that leads to a digest replaces the task. With "" it replaces only what has been asked for.
func (st standing) isStale(aim string) bool {
	return st.isLive() && (st.restartPending || st.failed || aim != "" && st.digest != "" && st.digest != aim)
}

// standings returns a TaskRole's tasks by their standing, having taken in every change so far.
func (s *step) standings(role *spec.TaskRoleStatus) *grouping[standing] {
	r := s.indexOf(role)
	if r.standings == nil {
		r.standings = new(grouping[standing])
		r.standings.resize(len(r.kinds))
		for t := range s.copiesOf(role) {
			r.standings.put(t.Index, standingOf(t.TaskStatus))
		}
	}
	return r.standings
}

func (s *step) count(role *spec.TaskRoleStatus, passes func(standing) bool) int {
	_, n := s.standings(role).where(passes)
	return n
}

// pick returns the first few of a TaskRole's tasks that pass a test.
func (s *step) pick(role *spec.TaskRoleStatus, most int, passes func(standing) bool) (picked []task) {
	x := s.standings(role)
	groups, n := x.where(passes)
	for i := 0; len(picked) < min(n, most); i++ {
		if slices.Contains(groups, x.groups[i]) {
			picked = append(picked, s.open(role.Name, i))
		}
	}
	return picked
}

// Replaced returns, by TaskRole, the indices of the tasks that are replaced once a whole Framework has the spec next.
// Those of an update that is under way are among them, and those of one that has stopped and is left as it is are not.
func Replaced(f *spec.Framework, next *spec.FrameworkSpec) map[string][]int {
	stale := map[string][]int{}
	for i := range next.TaskRoles {
		role := &next.TaskRoles[i]
		before, status := f.Spec.TaskRole(role.Name), f.Status.AttemptStatus.TaskRole(role.Name)
		if before == nil || status == nil {
			continue
		}
		aim, goesOn := aimWith(next, role, f.Status.Update(role.Name))
		assumed := f.Spec.TaskDigest(before)
		for index := range min(len(status.TaskStatuses), role.Tasks()) {
			st := standingOf(&status.TaskStatuses[index])
			st.digest = cmp.Or(st.digest, assumed)
			if goesOn && st.isStale(aim) {
				stale[role.Name] = append(stale[role.Name], index)
			}
		}
	}
	if len(stale) > 0 && next.IsReplacedWhole() {
		return runAgain(f, next)
	}
	return stale
}

// runAgain returns the launched tasks that a new Framework attempt with the spec next would not keep. Some may have finished.
func runAgain(f *spec.Framework, next *spec.FrameworkSpec) map[string][]int {
	s, again := newStep(&record.Record{Framework: spec.Framework{Spec: *next}}, Input{}), map[string][]int{}
	s.attempt.ID = f.Status.AttemptStatus.ID + 1
	replaced := f.Status.AttemptStatus
	replaced.CompletionStatus = outcomeOf(spec.CodeReplaced, "")
	s.keepResults(&replaced, record.TasksOf(&replaced))
	for _, role := range s.attempt.TaskRoleStatuses {
		before := f.Status.AttemptStatus.TaskRole(role.Name)
		for i := 0; before != nil && i < min(len(before.TaskStatuses), s.tasksOf(&role).Len()); i++ {
			if standingOf(&before.TaskStatuses[i]).phase > phaseUnlaunched && s.tasksOf(&role).Get(i).Kept == nil {
				again[role.Name] = append(again[role.Name], i)
			}
		}
	}
	return again
}

// HeldBack returns the TaskRoles whose tasks are still launched from an earlier spec once a Framework has the spec next,
// because their update has stopped or turned round, and next does not begin another.
func HeldBack(f *spec.Framework, next *spec.FrameworkSpec) map[string]bool {
	held := map[string]bool{}
	for i := range next.TaskRoles {
		role := &next.TaskRoles[i]
		latest := f.Status.Update(role.Name)
		switch {
		case latest == nil || !latest.RollingBack && latest.State != spec.UpdateStopped:
		case next.UpdatePolicyOf(role) != nil && latest.To.Digest == next.TaskDigest(role):
			held[role.Name] = latest.From.Digest != ""
		case next.IsReplacedWhole():
			return nil
		}
	}
	return held
}

// aimWith returns the digest to which a spec brings a TaskRole's running tasks, or "" if it leaves them alone.
// goesOn is false if the latest update, which may be nil, has stopped and the spec does not change that.
func aimWith(s *spec.FrameworkSpec, role *spec.TaskRole, latest *spec.UpdateStatus) (aim string, goesOn bool) {
	if s.UpdatePolicyOf(role) == nil {
		return "", true
	}
	present := s.TaskDigest(role)
	if latest == nil || latest.To.Digest != present {
		return present, true
	}
	return destination(latest).Digest, latest.State != spec.UpdateStopped
}

// destination returns the version to which an update leads. A TaskRole that only goes along with its gang has no From.
func destination(u *spec.UpdateStatus) spec.TaskVersion {
	if u.RollingBack && u.From.Digest != "" {
		return u.From
	}
	return u.To
}
