package policy

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
)

// An update brings a TaskRole's tasks to its present spec. This file begins, stops and ends updates,
// replace.go takes the old tasks down, and probation.go judges the new ones.
//
// All that an update decides is in the status. Rolling back by itself changes only where the update
// leads, so it cannot overwrite a submission, and the next change of the task simply begins another update.

// update is a TaskRole's UpdateStatus with what it goes by. policy is nil for a restart of a TaskRole that has none.
type update struct {
	*spec.UpdateStatus
	role   *spec.TaskRole
	tasks  *spec.TaskRoleStatus
	policy *spec.UpdatePolicy
}

func isOver(u *spec.UpdateStatus) bool {
	return u.State == spec.UpdateComplete || u.State == spec.UpdateRolledBack
}

// updateOf returns a TaskRole's update, unless it has none or that is over.
func (s *step) updateOf(taskRole string) (u update, open bool) {
	status := s.status.Update(taskRole)
	if status == nil || isOver(status) {
		return update{}, false
	}
	return s.withContext(status)
}

// withContext reports false for a TaskRole that the spec no longer has, or the attempt has yet to.
func (s *step) withContext(status *spec.UpdateStatus) (u update, exists bool) {
	role, tasks := s.spec.TaskRole(status.TaskRole), s.attempt.TaskRole(status.TaskRole)
	if role == nil || tasks == nil {
		return update{}, false
	}
	return update{status, role, tasks, s.spec.UpdatePolicyOf(role)}, true
}

func (s *step) openUpdates() (open []update) {
	for i := range s.status.Updates {
		if u, isOpen := s.updateOf(s.status.Updates[i].TaskRole); isOpen {
			open = append(open, u)
		}
	}
	return open
}

// together returns the updates that stop, turn round and end as one with u: all of a gang's, or only u.
func (s *step) together(u update) []update {
	if s.spec.IsReplacedWhole() {
		return s.openUpdates()
	}
	return []update{u}
}

// isStale reports whether the update has yet to replace a task.
func (u update) isStale(st standing) bool {
	if u.policy == nil {
		return st.isStale("")
	}
	return st.isStale(destination(u.UpdateStatus).Digest)
}

func (s *step) setUpdateState(u *spec.UpdateStatus, state spec.UpdateState) {
	u.State, u.TransitionTime = state, s.Now
}

// takeUpUpdates begins the updates that the spec and the requests after a generation call for.
func (s *step) takeUpUpdates(observed int64) {
	s.status.Updates = slices.DeleteFunc(s.status.Updates, func(u spec.UpdateStatus) bool { return s.spec.TaskRole(u.TaskRole) == nil })
	var due []*spec.TaskRole
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		if restarted := s.markRestarts(role, observed); s.needsUpdate(role, restarted) {
			due = append(due, role)
		}
	}
	s.beginUpdates(due)
	// A complete update says nothing of a spec that has changed again.
	s.status.Updates = slices.DeleteFunc(s.status.Updates, func(u spec.UpdateStatus) bool {
		return u.To.Digest != s.digestOf(s.spec.TaskRole(u.TaskRole))
	})
}

// markRestarts reports whether a restart of some of a TaskRole's tasks has been asked for since a generation, and marks them.
func (s *step) markRestarts(role *spec.TaskRole, observed int64) (asked bool) {
	for _, request := range s.r.Framework.Metadata.Restarts {
		if request.Generation <= observed || cmp.Or(request.TaskRole, role.Name) != role.Name {
			continue
		}
		asked = true
		first, end := 0, s.r.Tasks[role.Name].Len()
		if index := request.Index; index != nil {
			first, end = *index, min(*index+1, end)
		}
		for i := first; i < end; i++ {
			t := s.open(role.Name, i)
			if st := standingOf(t.TaskStatus); st.isLive() && (!request.OnlyOutdated || st.digest != s.digestOf(role)) {
				t.RestartPending = true
				s.touch(t)
			}
		}
	}
	return asked
}

func (s *step) needsUpdate(role *spec.TaskRole, restarted bool) bool {
	latest, tasks, hasPolicy := s.status.Update(role.Name), s.attempt.TaskRole(role.Name), s.spec.UpdatePolicyOf(role) != nil
	if hasPolicy {
		s.nameUnversioned(role)
	}
	switch {
	case latest == nil || latest.State == spec.UpdateComplete:
	case latest.To.Digest != s.digestOf(role):
		return true
	case !hasPolicy && (latest.From.Digest != "" || tasks != nil && s.count(tasks, standing.hasFailed) > 0):
		return true // the policy has been taken away, and with it all that held tasks back
	default:
		return restarted && (!latest.IsUnderWay() || latest.RollingBack)
	}
	if tasks == nil || !hasPolicy && !restarted {
		return false
	}
	aim := ""
	if hasPolicy {
		aim = s.digestOf(role)
	}
	return s.count(tasks, func(st standing) bool { return st.isStale(aim) }) > 0
}

// nameUnversioned takes the tasks that the first release launched to run the oldest spec that is known, once that has changed.
// Until then nothing says that they are out of date.
func (s *step) nameUnversioned(role *spec.TaskRole) {
	i := slices.IndexFunc(s.r.Earlier, func(e record.Earlier) bool { return e.Digests[role.Name] != "" })
	if i < 0 || s.r.Earlier[i].Digests[role.Name] == s.digestOf(role) {
		return
	}
	for _, job := range s.r.Jobs {
		if job.TaskRole != role.Name || job.TaskVersion.Digest != "" {
			continue
		}
		job.TaskVersion, s.changedJobs[job] = s.r.Earlier[i].VersionOf(role.Name), true
		for _, t := range s.owners(job) {
			t.AttemptStatus.TaskVersion = job.TaskVersion
			s.touch(t)
		}
	}
}

// beginUpdates gives some TaskRoles, or with any of a gang all, a new update in place of their latest.
func (s *step) beginUpdates(roles []*spec.TaskRole) {
	if len(roles) > 0 && s.spec.IsReplacedWhole() {
		roles = nil
		for i := range s.spec.TaskRoles {
			roles = append(roles, &s.spec.TaskRoles[i])
		}
	}
	for _, role := range roles {
		begun := spec.UpdateStatus{
			TaskRole: role.Name, State: spec.UpdateProgressing, StartTime: s.Now, TransitionTime: s.Now, Tasks: role.Tasks(),
			To: spec.TaskVersion{Generation: s.r.Framework.Metadata.Generation, Digest: s.digestOf(role)}, From: s.wayBack(role),
		}
		if latest := s.status.Update(role.Name); latest != nil {
			*latest = begun
		} else {
			s.status.Updates = append(s.status.Updates, begun)
		}
	}
	for _, role := range roles {
		if u, open := s.updateOf(role.Name); open {
			s.queueIfGrowing(u)
		}
	}
}

// wayBack chooses the From of a new update: the earlier spec that the most tasks are up on, but not one that has just failed.
func (s *step) wayBack(role *spec.TaskRole) (from spec.TaskVersion) {
	tasks, present, failed := s.attempt.TaskRole(role.Name), s.digestOf(role), ""
	if tasks == nil || s.spec.UpdatePolicyOf(role) == nil {
		return from
	}
	if latest := s.status.Update(role.Name); latest != nil && latest.State != spec.UpdateComplete {
		if latest.From.Digest != present {
			from = latest.From
		}
		if latest.Reason != "" {
			failed = latest.To.Digest
		}
	}
	most := 0
	if from.Digest == "" {
		most = -1 // then even a spec whose tasks are all down will do
	}
	for i := range s.r.Earlier {
		version := s.r.Earlier[i].VersionOf(role.Name)
		if slices.Contains([]string{"", present, failed}, version.Digest) {
			continue
		}
		live := s.count(tasks, func(st standing) bool { return st.digest == version.Digest && st.isLive() })
		up := s.count(tasks, func(st standing) bool { return st.digest == version.Digest && st.phase == phaseUp })
		if live > 0 && up > most {
			from, most = version, up
		}
	}
	return from
}

// queueIfGrowing has an update wait for admission if its tasks are larger than some that they replace.
func (s *step) queueIfGrowing(u update) {
	each := share.Of(s.taskOf(u.role, destination(u.UpdateStatus)).Resources)
	isSmaller := func(job *record.Job) bool { return job.TaskRole == u.TaskRole && !share.Fits(each, job.Each) }
	if s.status.Queue != nil && slices.ContainsFunc(s.r.Jobs, isSmaller) {
		for _, member := range s.together(u) {
			s.setUpdateState(member.UpdateStatus, spec.UpdateQueued)
		}
	}
}

// admitUpdates follows the Framework's getting all that it wants.
func (s *step) admitUpdates() {
	for _, u := range s.openUpdates() {
		if u.State == spec.UpdateQueued {
			s.setUpdateState(u.UpdateStatus, spec.UpdateProgressing)
		}
	}
}

// stopUpdate stops an update that is progressing, and keeps the first reason of one that is not.
func (s *step) stopUpdate(u update, reason string) {
	if u.State != spec.UpdateProgressing {
		return
	}
	for _, member := range s.together(u) {
		s.setUpdateState(member.UpdateStatus, spec.UpdateStopped)
		if member.RollingBack {
			member.Reason += "; then the rollback stopped too: " + reason
		} else {
			member.Reason = reason
		}
	}
	s.rollBack(u)
}

// rollBack turns a stopped update round if its policy says so. It does that only once, so two bad specs cannot take turns.
func (s *step) rollBack(u update) {
	members := s.together(u)
	mayTurn := func(m update) bool { return m.policy != nil && m.policy.AutoRollback && m.From.Digest != "" }
	if u.State != spec.UpdateStopped || u.RollingBack || !slices.ContainsFunc(members, mayTurn) {
		return
	}
	for _, member := range members {
		member.RollingBack = true
		s.setUpdateState(member.UpdateStatus, spec.UpdateProgressing)
	}
	for _, member := range members {
		s.queueIfGrowing(member)
	}
}

// spareLaterSpec keeps an update from undoing one that came after the backup from which the Record was restored.
func (s *step) spareLaterSpec(found *record.Job) {
	role := s.spec.TaskRole(found.TaskRole)
	if role == nil || s.spec.UpdatePolicyOf(role) == nil ||
		found.TaskVersion.Generation <= s.r.Framework.Metadata.Generation || found.TaskVersion.Digest == s.digestOf(role) {
		return
	}
	s.beginUpdates([]*spec.TaskRole{role})
	u, _ := s.updateOf(role.Name)
	for _, member := range s.together(u) {
		s.setUpdateState(member.UpdateStatus, spec.UpdateStopped)
		member.From = spec.TaskVersion{}
		member.Reason = "the state comes from a backup, and tasks were found that run a later spec; submit that again, or restart them on this one"
	}
}

// reviewUpdates judges the replacements, and ends the updates that have nothing left to do.
func (s *step) reviewUpdates() {
	open := s.openUpdates()
	for _, u := range open {
		wasRollingBack := u.RollingBack
		s.reviewProbations(u)
		s.rollBack(u)
		if u.RollingBack != wasRollingBack {
			s.reviewProbations(u) // A late task that the way back does not replace stops that too.
		}
	}
	if s.spec.IsReplacedWhole() && slices.ContainsFunc(open, s.hasWorkLeft) {
		return
	}
	for _, u := range open {
		if s.hasWorkLeft(u) {
			continue
		}
		if u.RollingBack {
			s.setUpdateState(u.UpdateStatus, spec.UpdateRolledBack)
		} else {
			s.setUpdateState(u.UpdateStatus, spec.UpdateComplete)
			u.Reason = ""
		}
	}
}

// hasWorkLeft is false for a stopped update too, once its late replacements have come up after all and no old task is left.
func (s *step) hasWorkLeft(u update) bool {
	if u.State == spec.UpdateStopped && u.role.Tasks() == 0 && !s.spec.IsReplacedWhole() {
		return true // nothing has shown that its spec works
	}
	guardsLaunches := u.policy != nil || s.spec.IsReplacedWhole()
	return s.countFor(u, func(st standing) bool {
		return u.isStale(st) || st.probation || st.restartPending || st.phase == phaseLeaving || guardsLaunches && st.phase == phaseUnlaunched
	}) > 0
}

func (s *step) countUpdates() {
	for i := range s.status.Updates {
		u, exists := s.withContext(&s.status.Updates[i])
		if !exists {
			continue
		}
		u.Tasks, u.WaitsFor = u.role.Tasks(), s.describeWait(u)
		if s.attempt.CompletionStatus.Failed() {
			u.UpToDate = min(u.UpToDate, u.Tasks) // being killed with the attempt brings no task up to date
			continue
		}
		u.UpToDate = s.count(u.tasks, func(st standing) bool {
			if st.phase == phaseUnlaunched {
				return u.State == spec.UpdateComplete
			}
			isPresent := cmp.Or(st.digest, u.To.Digest) == u.To.Digest
			return (st.isLive() || st.phase == phaseFinished) && isPresent && !st.probation && !st.restartPending
		})
	}
}

// versionToLaunch returns the spec that a TaskRole's tasks are now launched from.
func (s *step) versionToLaunch(role *spec.TaskRole) spec.TaskVersion {
	if u := s.status.Update(role.Name); u != nil && (u.RollingBack || u.State == spec.UpdateQueued || u.State == spec.UpdateStopped) {
		if s.r.EarlierWith(role.Name, u.From.Digest) != nil {
			return u.From
		}
	}
	return spec.TaskVersion{Generation: s.r.Framework.Metadata.Generation, Digest: s.digestOf(role)}
}

// taskOf returns what a TaskRole's task is in the present version or in an earlier one.
func (s *step) taskOf(role *spec.TaskRole, version spec.TaskVersion) *spec.Task {
	if earlier := s.r.EarlierWith(role.Name, version.Digest); earlier != nil {
		return &earlier.TaskRole(role.Name).Task
	}
	return &role.Task
}

// digestOf returns a TaskRole's TaskDigest, which is too costly to work out at every step.
func (s *step) digestOf(role *spec.TaskRole) string {
	x, generation := s.Index, s.r.Framework.Metadata.Generation
	if x.digests == nil || x.generation != generation {
		x.digests, x.generation = map[string]string{}, generation
	}
	if x.digests[role.Name] == "" {
		x.digests[role.Name] = s.spec.TaskDigest(role)
	}
	return x.digests[role.Name]
}
