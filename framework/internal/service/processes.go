package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// TaskProcesses is the processes of one attempt of a task.
type TaskProcesses struct {
	LogOrigin
	// Host is empty for an attempt that has not been placed.
	Host string `json:"host,omitempty"`
	// Processes are in the spec's order. An attempt of an older spec has only those that have started.
	Processes []ProcessStatus `json:"processes,omitempty"`
	// Error says why there are no Processes. ErrorCode is then ErrorNotFound if the
	// sandbox is gone, and ErrorClusterUnavailable if the agent's observer is out of reach.
	Error     string    `json:"error,omitempty"`
	ErrorCode ErrorCode `json:"errorCode,omitempty"`
}

// ProcessStatus is how one of a task's processes stands. It has no ExitCode if the command never started, failed its
// StartupCheck, was killed with its wrapper or was stopped under Docker. A task that runs one command once, with no
// image, downloads or barrier, keeps less on record: the command counts as running while its files arrive, and has
// no ExitCode or EndTime if it is stopped.
type ProcessStatus struct {
	Name  string       `json:"name"`
	State ProcessState `json:"state"`
	// Runs is how often its command has been started.
	Runs int `json:"runs"`
	// StartTime and EndTime are those of the latest run, by the agent's clock. Each is zero until it is known.
	StartTime time.Time `json:"startTime,omitzero"`
	EndTime   time.Time `json:"endTime,omitzero"`
	// ExitCode is what the command gave when it last ended, so for one that runs again it is of the run before.
	// It is 128 plus the signal's number if a signal ended it, spec.CodeTimedOut if a time limit did, and nil if it is unknown.
	ExitCode *int `json:"exitCode,omitempty"`
}

// Duration returns how long the latest run took, or has taken by now if it is running. It is 0 if that is unknown.
func (p ProcessStatus) Duration(now time.Time) time.Duration {
	end := p.EndTime
	if p.State == ProcessRunning {
		end = now
	}
	if p.StartTime.IsZero() || end.Before(p.StartTime) {
		return 0
	}
	return end.Sub(p.StartTime)
}

// ProcessState is where a process stands. Package framework documents the values.
type ProcessState string

// The states. Later versions may add others.
const (
	ProcessWaiting    ProcessState = "Waiting"
	ProcessRunning    ProcessState = "Running"
	ProcessRestarting ProcessState = "Restarting"
	ProcessSucceeded  ProcessState = "Succeeded"
	ProcessFailed     ProcessState = "Failed"
	ProcessStopped    ProcessState = "Stopped"
	ProcessSkipped    ProcessState = "Skipped"
)

// Processes returns the processes of the selected attempts, in the order of their tasks. It asks the observers on their
// agents, at most 8 at a time. An attempt that cannot be read has an Error of its own, and does not fail the call.
func (s *Service) Processes(ctx context.Context, name string, tasks TaskSelector) ([]TaskProcesses, error) {
	all, err := s.processes(ctx, name, tasks)
	return all, About(s, name, err)
}

func (s *Service) processes(ctx context.Context, name string, tasks TaskSelector) ([]TaskProcesses, error) {
	f, err := s.snapshotFor(ctx, name, tasks)
	if err != nil {
		return nil, err
	}
	attempts, err := s.selectAttempts(ctx, f, LogQuery{TaskSelector: tasks})
	if err == nil && slices.ContainsFunc(attempts, sighting.placed) {
		err = s.checkReadable(f)
	}
	if err != nil {
		return nil, err
	}
	var (
		all     = make([]TaskProcesses, len(attempts))
		planned = plannedProcesses(f)
		hosts   hostHealth
		readers errgroup.Group
	)
	readers.SetLimit(maxLogRequests)
	for i, attempt := range attempts {
		readers.Go(func() error {
			var started []ProcessStatus
			err := hosts.try(attempt.host, func() (err error) {
				started, err = attempt.startedProcesses(ctx, s.config.Client)
				return err
			})
			all[i] = TaskProcesses{LogOrigin: attempt.LogOrigin, Host: attempt.host}
			if err != nil {
				all[i].Error, all[i].ErrorCode = err.Error(), CodeOf(err)
			} else {
				all[i].Processes = attempt.inOrder(planned[attempt.TaskRole], started)
			}
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	return all, nil
}

// processPlan is the processes that the present spec gives a TaskRole.
type processPlan struct {
	digest    string
	processes []spec.Process
}

func plannedProcesses(f *spec.Framework) map[string]processPlan {
	plans := map[string]processPlan{}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		plans[role.Name] = processPlan{f.Spec.TaskDigest(role), taskspec.Processes(&role.Task)}
	}
	return plans
}

// inOrder puts the processes that have started among those that have not, if the attempt is known to have those.
func (s sighting) inOrder(plan processPlan, started []ProcessStatus) []ProcessStatus {
	var ordered []ProcessStatus
	for _, p := range plan.processes {
		if i := slices.IndexFunc(started, func(status ProcessStatus) bool { return status.Name == p.Name }); i >= 0 {
			ordered = append(ordered, started[i])
			started = slices.Delete(started, i, i+1)
		} else if cmp.Or(s.digest, plan.digest) == plan.digest {
			ordered = append(ordered, ProcessStatus{Name: p.Name, State: ProcessWaiting})
		}
	}
	ordered = append(ordered, started...)
	for i := range ordered {
		if !s.ended.IsZero() {
			ordered[i].State = ordered[i].lastState()
		}
	}
	return ordered
}

// lastState is what a state comes to when nothing more will be written of the process.
func (p ProcessStatus) lastState() ProcessState {
	switch {
	case p.State == ProcessWaiting:
		return ProcessSkipped
	case p.State == ProcessRunning:
		return ProcessStopped
	case p.State != ProcessRestarting:
		return p.State
	case p.ExitCode != nil && *p.ExitCode == 0:
		return ProcessSucceeded
	}
	return ProcessFailed
}

func (s sighting) startedProcesses(ctx context.Context, client *realis.Client) ([]ProcessStatus, error) {
	if !s.placed() {
		return nil, nil
	}
	sandbox := client.Sandbox(s.host, s.taskID)
	observed, err := s.listProcesses(ctx, sandbox, true)
	if errors.Is(err, realis.ErrNotFound) {
		if !s.ran {
			return nil, nil
		}
		err = fmt.Errorf("its sandbox is gone: %w", err)
	}
	statuses := make([]ProcessStatus, len(observed))
	for i := 0; i < len(observed) && err == nil; i++ {
		statuses[i], err = s.describe(ctx, sandbox, observed[i])
	}
	return statuses, err
}

// describe goes by what the wrapper has written, since to Thermos the wrapper is the process, and Thermos keeps no exit codes.
func (s sighting) describe(ctx context.Context, sandbox realis.Sandbox, p realis.Process) (ProcessStatus, error) {
	content, err := readIfThere(ctx, sandbox, report.RunsFile(p.Name), report.MaxRunsBytes)
	if runs := report.ParseRuns(content); runs != nil {
		return ProcessStatus{p.Name, ProcessState(runs.State), runs.Count, runs.Start, runs.End, runs.ExitCode}, nil
	}
	if err != nil || p.State == realis.ProcessSuccess {
		return s.withoutRuns(p, nil), err
	}
	content, err = readIfThere(ctx, sandbox, report.File, report.MaxFileBytes)
	return s.withoutRuns(p, report.ParseFile(content)), err
}

// withoutRuns describes a process by what Thermos says and by the task's failure, which may be nil.
func (s sighting) withoutRuns(p realis.Process, failure *report.Report) ProcessStatus {
	if failure == nil && s.outcome != nil && s.outcome.Exit != nil {
		failure = &report.Report{Process: s.outcome.Exit.Process, ExitCode: s.outcome.Exit.Code}
	}
	status := ProcessStatus{Name: p.Name, Runs: p.Run + 1, StartTime: p.Started, EndTime: p.Stopped}
	switch {
	case failure != nil && failure.Process == p.Name:
		status.State, status.EndTime = ProcessFailed, cmp.Or(failure.Time, p.Stopped)
		if failure.ExitCode > 0 || failure.ExitCode == spec.CodeTimedOut {
			status.ExitCode = &failure.ExitCode
		}
	case p.State == realis.ProcessSuccess:
		status.State, status.ExitCode = ProcessSucceeded, new(0)
	case p.State == realis.ProcessWaiting:
		status.State, status.Runs = ProcessWaiting, p.Run
	case !hasStopped(p.State):
		status.State = ProcessRunning
	case p.State == realis.ProcessFailed && s.outcome == nil:
		status.State = ProcessFailed
	default:
		status.State = ProcessStopped // to Thermos, a wrapper that was asked to end has failed
	}
	return status
}

// readIfThere takes a missing file for an empty one.
func readIfThere(ctx context.Context, sandbox realis.Sandbox, path string, limit int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, logRequestTimeout)
	defer cancel()
	chunk, err := sandbox.ReadFile(ctx, path, 0, limit)
	if errors.Is(err, realis.ErrNotFound) {
		return nil, nil
	}
	return chunk.Data, err
}
