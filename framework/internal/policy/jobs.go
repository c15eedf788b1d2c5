package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// LateWrite is how long after it was sent a createJob is feared to land.
	LateWrite = time.Hour
	// maxInstances bounds how many instances of one job a reply can make the Record hold.
	maxInstances = 100_000
)

func isOpen(state record.InstanceState) bool {
	return state != record.Clear && state != record.WrittenOff && !isUnclaimed(state)
}

func hasOpen(job *record.Job) bool { return slices.ContainsFunc([]byte(job.Instances), isOpen) }

func (s *step) setInstance(job *record.Job, instance int, state record.InstanceState) {
	job.Instances = job.Instances[:instance] + string(state) + job.Instances[instance+1:]
	delete(job.KilledAt, instance)
	s.changedJobs[job] = true
}

func (s *step) setJobState(job *record.Job, state record.JobState) {
	if job.State != state {
		job.State = state
		s.changedJobs[job] = true
	}
}

func (s *step) removeJob(job *record.Job) {
	delete(s.jobs, job.Name)
	s.r.Jobs = slices.DeleteFunc(s.r.Jobs, func(other *record.Job) bool { return other == job })
	s.out.Delta.RemovedJobs = append(s.out.Delta.RemovedJobs, job.Name)
}

// owners returns the tasks whose attempt is in a job and has no outcome yet.
func (s *step) owners(job *record.Job) []task {
	var owners []task
	for i := range len(job.Instances) {
		if t, found := s.taskIn(job, i); found && t.AttemptStatus.CompletionStatus == nil {
			owners = append(owners, t)
		}
	}
	return owners
}

// failJob ends a job that has nothing at Aurora, and all its tasks with it.
func (s *step) failJob(job *record.Job, code int, diagnostics string) {
	outcome := outcomeOf(code, diagnostics)
	for _, t := range s.owners(job) {
		s.completeDisrupted(t, outcome, s.Now)
	}
	s.removeJob(job)
}

// relaunch lets the tasks of a job that never ran be launched under a new name, as the same attempts.
func (s *step) relaunch(job *record.Job) {
	for _, t := range s.owners(job) {
		t.AttemptStatus = spec.TaskAttemptStatus{ID: t.AttemptStatus.ID}
		s.setTaskState(t, spec.StateAttemptCreationPending)
	}
}

// loseDeadScheduler counts as lost all that was sent to an ephemeral scheduler which has since died.
func (s *step) loseDeadScheduler() {
	if s.r.Ledger.Scheduler == s.Scheduler {
		return
	}
	if s.r.Ledger.Scheduler != "" {
		s.schedulerDied = true
		for _, job := range slices.Clone(s.r.Jobs) {
			s.failJob(job, spec.CodeLost, "it died with the in-process scheduler that ran it")
		}
	}
	s.r.Ledger.Scheduler = s.Scheduler
}

// applyResult takes in a definite answer. Taking one in twice does no harm.
func (s *step) applyResult(result Result) {
	job := s.jobs[result.Job]
	if job == nil {
		return
	}
	switch kind, state := result.Kind, job.State; {
	case kind == Created && (state == record.Requested || state == record.Fencing):
		s.setJobState(job, record.Launched)
	case kind == NotSent && state == record.Requested:
		s.relaunch(job)
		s.removeJob(job)
	case kind == Refused && state == record.Requested:
		s.failJob(job, spec.CodeJobRefused, s.explainRefusal(job.TaskRole, result.Message))
	case kind == OverQuota && state == record.Requested:
		s.failJob(job, spec.CodeQuotaExceeded, s.explainRefusal(job.TaskRole, result.Message))
	case kind == FenceAccepted && state == record.Fencing:
		s.setJobState(job, record.Fenced)
	case kind == FenceRefused && state == record.Fencing:
		s.setJobState(job, record.Unfenceable)
	case kind == KillAccepted && state == record.Unfenceable:
		s.setJobState(job, record.Swept)
	case kind == KillAccepted:
		s.markKilled(job, result.Instances)
	}
}

func (s *step) markKilled(job *record.Job, instances []int) {
	for _, i := range instances {
		if i >= len(job.Instances) || job.Instances[i] != record.Doomed {
			continue
		}
		s.setInstance(job, i, record.Killed)
		if job.KilledAt == nil {
			job.KilledAt = map[int]time.Time{}
		}
		job.KilledAt[i] = s.Now
		if t, found := s.taskIn(job, i); found && t.State == spec.StateAttemptDeletionPending {
			s.setTaskState(t, spec.StateAttemptDeletionRequested)
		}
	}
}

// settle works out from a read what became of a launch that got no definite answer.
// It reports whether the read can be taken as the whole truth about the job.
func (s *step) settle(job *record.Job, instances []lineage, read *Read) bool {
	// A read can come in the middle of createJob, so some tasks are not proof enough until a later write has been answered.
	whole := !slices.ContainsFunc(instances, func(l lineage) bool { return len(l) == 0 })
	barred := IsBarred(job)
	switch {
	case job.State == record.Launched || job.State == record.Abandoned:
	case !whole && (job.State == record.Swept || job.FoundFor != nil) && slices.ContainsFunc(instances, s.isBeingCreated):
		return false // nothing bars the launch, so it may be landing just now
	case whole, barred && len(read.Tasks) > 0, job.FoundFor != nil:
		s.setJobState(job, record.Launched)
	case barred && job.RequestTime.Before(read.KeptSince) && !s.wasRelaunched(job):
		s.giveUpOn(job)
	case job.State == record.Fenced:
		s.relaunch(job)
		s.removeJob(job)
		return false
	case job.State == record.Swept:
		s.relaunch(job)
		job.Instances, job.RequestTime = strings.Repeat(string(record.Clear), len(job.Instances)), s.Now
		s.setJobState(job, record.Abandoned)
	case job.State == record.Requested:
		s.setJobState(job, record.Fencing)
		return false
	default:
		return false
	}
	return true
}

// IsBarred reports whether all has been done to keep a launch in doubt from landing, so that the next read settles it.
func IsBarred(job *record.Job) bool { return job.State == record.Fenced || job.State == record.Swept }

// giveUpOn ends the tasks of a launch that may have run and been pruned since.
func (s *step) giveUpOn(job *record.Job) {
	s.setJobState(job, record.Launched)
	outcome := outcomeOf(spec.CodeVanished, "its outcome is unknown: its launch got no answer, and it may have run and been pruned since. "+
		"Aurora has no record of it, and nothing shows that Aurora's history reaches back so far; the scheduler retention setting can say that it does")
	for _, t := range s.owners(job) {
		s.completeTask(t, outcome, s.Now)
		s.setInstance(job, t.AttemptStatus.AuroraInstance, record.Doomed)
	}
}

// isBeingCreated reports whether the createJob that made an instance's task may still be under way.
func (s *step) isBeingCreated(l lineage) bool {
	const longestCreateJob = time.Minute
	t := l.active()
	return t != nil && (t.Status == realis.StatusInit || t.Status == realis.StatusPending && s.Now.Sub(createdAt(t)) < longestCreateJob)
}

// sweep brings an instance that no task owns closer to being clear.
func (s *step) sweep(job *record.Job, instance int, seen lineage) {
	active := seen.active()
	switch state := job.Instances[instance]; {
	case state == record.Doomed && seen.finished(), state == record.Killed && active == nil:
		s.setInstance(job, instance, record.Clear)
	case state == record.Unclaimed && seen.endedByItself():
		s.setInstance(job, instance, record.Spare)
	case state == record.Clear && active != nil, state == record.Killed && active.Status != realis.StatusKilling:
		// Somebody has put a task there, or an abandoned launch has landed after all.
		s.setInstance(job, instance, record.Doomed)
	}
}

// closeJobs writes off what has been dying for too long, and drops the jobs that need no more watching.
func (s *step) closeJobs() {
	for _, job := range slices.Clone(s.r.Jobs) {
		if role := s.spec.TaskRole(job.TaskRole); role != nil && !sameLimit(job.WriteOffSeconds, role.Task.PodGracefulDeletionTimeoutSec) {
			job.WriteOffSeconds = role.Task.PodGracefulDeletionTimeoutSec
			s.changedJobs[job] = true
			if slices.ContainsFunc(s.owners(job), isPartitioned) {
				s.readAt(job, s.Now) // only a read says since when
			}
		}
		for instance, at := range job.KilledAt {
			if job.WriteOffSeconds != nil && s.due(at.Add(seconds(*job.WriteOffSeconds))) && !s.mayHaveSucceeded(job, instance) {
				s.setInstance(job, instance, record.WrittenOff)
			}
		}
		if !hasOpen(job) && !hasUnclaimed(job) && (job.State != record.Abandoned || s.due(job.RequestTime.Add(LateWrite))) {
			s.removeJob(job)
		}
	}
	s.finishCancelled()
	s.finishReplacing()
}

func isPartitioned(t task) bool {
	return t.AttemptStatus.AuroraStatus == string(realis.StatusPartitioned)
}

func sameLimit(a, b *int) bool { return a == b || a != nil && b != nil && *a == *b }

func (s *step) askForKillsAndFences() {
	for _, job := range s.r.Jobs {
		switch job.State {
		case record.Fencing:
			s.out.Fences = append(s.out.Fences, job.Name)
		case record.Unfenceable:
			s.out.Kills = append(s.out.Kills, Kill{Job: job.Name, Whole: true, Message: killPrefix + s.r.Framework.Key()})
		case record.Launched, record.Abandoned:
			// A kill for a job in any other state could overtake its createJob.
			var doomed []int
			for i, state := range []byte(job.Instances) {
				if state == record.Doomed {
					doomed = append(doomed, i)
				}
			}
			if len(doomed) == 0 {
				continue
			}
			kill := Kill{Job: job.Name, Instances: doomed, Message: s.killMessage()}
			if s.isReplacingIn(job, doomed) {
				kill.Message += replacesTask
			}
			s.out.Kills = append(s.out.Kills, kill)
		}
	}
}
