package policy

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Inquiry asks for the report in the sandbox of a failed task, and then for a program's Answer.
// The task is not judged until it has its Finding.
type Inquiry struct {
	Job, Host, TaskID string
	// Vital means that the outcome may turn on the report: the scheduler has no exit code, or a program is to see the log tail.
	Vital bool
	// Failure is set when the program is to be asked about it. It lacks its Earlier.
	Failure *spec.Failure
	// Started and Ended are by the scheduler's clock.
	Started, Ended time.Time
}

// Finding is the answer to an Inquiry.
type Finding struct {
	// Pending means that there is none yet, and that Input.AsOf allows for it.
	Pending bool
	// Report is nil if the sandbox has none, or could not be read. Trouble then says why not.
	Report  *report.Report
	Trouble string
	// Asked means that the program has been asked. Input.AsOf allows for that until there is an Answer.
	Asked  bool
	Answer *Answer
}

// awaitsFinding reports whether an ended task must wait for its sandbox to be read, and if so asks for that.
func (s *step) awaitsFinding(job *record.Job, t task, ended *realis.TaskState) bool {
	started := slices.IndexFunc(ended.Events, func(e realis.TaskEvent) bool {
		return e.Status == realis.StatusStarting || e.Status == realis.StatusRunning || e.Status == realis.StatusPartitioned
	})
	if ended.Status != realis.StatusFailed || started < 0 {
		return false
	}
	last := lastEvent(ended)
	said, reported := report.Parse(last.Message)
	if reported && !s.wantsTail(t, said) || !reported && isExplained(ended) {
		return false
	}
	finding, asked := s.Findings[ended.ID]
	if asked && !finding.Pending {
		return false
	}
	if !asked { // this failure may come before any verdict that is in sight
		s.AsOf = time.Time{}
	}
	s.readAgain(job)
	s.out.Inquiries = append(s.out.Inquiries, Inquiry{
		Job: job.Name, Host: ended.Host, TaskID: ended.ID, Vital: !reported || s.Classifies,
		Started: ended.Events[started].Time, Ended: last.Time,
	})
	return true
}

// wantsTail is false when the attempt is about to be ended, since a failure that still waited then would be lost.
func (s *step) wantsTail(t task, said report.Report) bool {
	role := s.spec.TaskRole(t.role)
	return said.LogTail == "" && role != nil && !role.Task.HideLogTail && !s.stopWanted() && !s.suspendWanted()
}

// isExplained reports whether the scheduler knows why a task failed, though it has no report of it.
func isExplained(ended *realis.TaskState) bool {
	_, interrupted := interruption(ended)
	cause, known := causeOf(ended)
	return interrupted || known && !cause.mayHaveReport
}

// testimony returns what the wrapper said of a task. The sandbox adds only a tail to a report that reached the scheduler.
func testimony(message string, found Finding) (report.Report, bool) {
	said, reported := report.Parse(message)
	switch kept := found.Report; {
	case kept == nil:
	case !reported:
		return *kept, true
	case said.LogTail == "" && kept.ExitCode == said.ExitCode && kept.Process == said.Process:
		said.LogTail = kept.LogTail
	}
	return said, reported
}
