package policy

import (
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// JobSize is the most tasks in a job. createJob's cost grows with the square
	// of it, and Aurora keeps no more ended tasks than this per job.
	JobSize = 100
	// maxUnsettled bounds the launches with no answer yet, and so the fences that a crash can make necessary.
	maxUnsettled = 16
)

// launchPending puts the tasks that wait for it into new jobs.
func (s *step) launchPending() {
	if s.wasRetried() || s.isKillingFound() {
		return
	}
	room := maxUnsettled
	for _, job := range s.r.Jobs {
		if job.State != record.Launched && job.State != record.Abandoned {
			room--
		}
	}
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		status := s.attempt.TaskRole(role.Name)
		if len(status.WaitingFor) > 0 {
			continue
		}
		if status.Array != nil {
			room -= s.refill(role, status, room)
			continue
		}
		next := 0
		for t := range s.group(status, kindUnlaunched).copies {
			if room <= 0 {
				return
			}
			if t.Index >= next && s.isAdmitted(t.TaskStatus) {
				if s.Hold {
					s.out.Held = true
					return
				}
				n := s.launchable(t, SizeOfJobs(role))
				s.launch(role, t, n)
				next, room = t.Index+n, room-1
			}
		}
	}
}

// SizeOfJobs returns the most tasks in one of a TaskRole's jobs.
func SizeOfJobs(role *spec.TaskRole) int {
	if taskspec.HasLimit(&role.Task) {
		return max(role.Tasks(), 1)
	}
	return min(JobSize, max(capOf(role), 1))
}

// launchable counts the tasks, from the first on, that wait to be launched and can share a job.
func (s *step) launchable(first task, most int) (n int) {
	tasks := s.r.Tasks[first.role]
	for ; n < min(tasks.Len()-first.Index, most); n++ {
		t := tasks.Get(first.Index + n)
		isAlike := t.Generation == first.Generation && t.AttemptStatus.ID == first.AttemptStatus.ID &&
			t.RetryPolicyStatus.AccountableRetriedCount == first.RetryPolicyStatus.AccountableRetriedCount
		if t.State != spec.StateAttemptCreationPending || !isAlike {
			break
		}
	}
	return n
}

func (s *step) launch(role *spec.TaskRole, first task, count int) {
	l := record.Launch{
		FrameworkAttempt: s.attempt.ID, TaskRole: role.Name, FirstIndex: first.Index, Count: count,
		TaskAttempt: first.AttemptStatus.ID, Generation: first.Generation,
		CountedRetries: first.RetryPolicyStatus.AccountableRetriedCount, TaskVersion: s.versionToLaunch(role),
	}
	number, metadata := s.r.Ledger.JobCount, &s.r.Framework.Metadata
	l.Name = record.JobName(metadata.Name, metadata.UID, number, l)
	job := &record.Job{
		Number: number, Name: l.Name, TaskRole: role.Name, FirstIndex: l.FirstIndex, TaskVersion: l.TaskVersion,
		State: record.Requested, RequestTime: s.Now, Instances: strings.Repeat(string(record.Owned), count),
		Each: share.Of(s.taskOf(role, l.TaskVersion).Resources), WriteOffSeconds: role.Task.PodGracefulDeletionTimeoutSec,
	}
	s.r.Ledger.JobCount++
	s.r.Jobs, s.jobs[job.Name], s.changedJobs[job] = append(s.r.Jobs, job), job, true
	for i := range count {
		t := s.open(role.Name, l.FirstIndex+i)
		t.assign(job, i)
		s.beginProbation(t)
		s.setTaskState(t, spec.StateAttemptCreationRequested)
	}
	s.out.Launches = append(s.out.Launches, l)
}

// assign puts a task's attempt in an instance of a job, where it runs the spec that the job was made from.
func (t task) assign(job *record.Job, instance int) {
	a := &t.AttemptStatus
	a.AuroraJob, a.AuroraInstance, a.TaskVersion = job.Name, instance, job.TaskVersion
}
