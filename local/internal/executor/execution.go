package executor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/local/internal/executor/procs"
)

// execution is one task from launch to last status: the parts that the Mesos
// agent and Thermos's executor play. Its runner plays the rest.
type execution struct {
	agent  *Agent
	task   Task
	parse  parser
	log    *slog.Logger
	dir    checkpoint.Dir
	family *procs.Family // nil with Config.Exec

	ctx, killed   context.Context // ended by destroy, and by kill or destroy
	destroy, kill context.CancelFunc
	overLimit     chan string
	statuses      chan Status // has room for every status of a task

	helpers sync.WaitGroup
}

func newExecution(a *Agent, task Task) *execution {
	e := &execution{
		agent: a, task: task, parse: a.parserOf(task.Data), log: a.config.Logger.With("task", task.ID),
		overLimit: make(chan string, 1), statuses: make(chan Status, 3),
	}
	if a.isReal() {
		e.family = a.keeper.NewFamily()
	}
	e.ctx, e.destroy = context.WithCancel(a.ctx)
	e.killed, e.kill = context.WithCancel(e.ctx)
	return e
}

func (e *execution) run() {
	defer close(e.statuses)
	last := e.execute()
	if e.agent.isReal() {
		e.family.Kill()
	}
	e.helpers.Wait()
	e.statuses <- last
}

func (e *execution) execute() Status {
	if err := e.prepareDir(); err != nil {
		return Status{Failed, "Failed to launch container: " + err.Error()}
	}
	if end, ok := e.fetchFirst(); !ok {
		return end
	}

	e.statuses <- Status{State: Starting}
	if e.task.HasImage && !e.agent.config.IgnoreImages {
		// Aurora has Mesos mount the image read-only, and Thermos writes into it.
		e.log.Warn("Thermos cannot start a task in a Mesos image; --ignore-images (IgnoreImages in Go) runs its commands on this machine")
		return Status{Failed, fmt.Sprintf("Unknown exception initializing sandbox: [Errno 30] Read-only file system: '%s'", e.dir.Join("taskfs/mnt/mesos"))}
	}
	if err := os.MkdirAll(e.dir.Sandbox(), 0o700); err != nil {
		return Status{Failed, "Failed to initialize sandbox: " + err.Error()}
	}
	plan, fault := e.load()
	if fault != nil {
		e.log.Warn("the executor document is bad", "cause", fault)
		e.note("stderr", "%v", fault)
		return Status{Failed, fault.Message}
	}
	if e.killed.Err() != nil {
		return Status{Killed, "Task killed during initialization."}
	}
	if err := os.WriteFile(e.dir.TaskFile(), plan.TaskJSON, 0o644); err != nil {
		return Status{Failed, "Task initialization failed: " + err.Error()}
	}
	return e.supervise(plan)
}

func (e *execution) load() (*thermosdoc.Plan, *thermosdoc.Fault) {
	document, fault := e.parse()
	if fault != nil {
		return nil, fault
	}
	return document.Load(thermosdoc.Assignment{
		TaskID: e.task.ID, Hostname: e.task.Hostname, User: e.agent.user, Instance: e.task.Instance, Ports: e.task.Ports,
	})
}

func (e *execution) prepareDir() (err error) {
	if e.dir, err = checkpoint.For(e.agent.config.WorkDir, e.task.ID); err != nil {
		return err
	}
	if err := os.Mkdir(string(e.dir), 0o700); err != nil {
		return err
	}
	for _, name := range streams {
		if err := os.WriteFile(e.dir.Join(name), nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// note adds a line to a log file in the executor's directory.
func (e *execution) note(name, format string, args ...any) {
	file, err := openLog(e.dir.Join(name))
	if err == nil {
		fmt.Fprintf(file, format+"\n", args...)
		err = file.Close()
	}
	if err != nil {
		e.log.Warn("cannot write the executor's log", "cause", err)
	}
}

// supervise runs the task and watches for reasons to stop it. The first reason
// becomes the last status, whatever the processes do afterwards.
func (e *execution) supervise(plan *thermosdoc.Plan) Status {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	checks, stopChecks := context.WithCancel(ctx)
	defer stopChecks()

	r := newRunner(e, plan)
	ended := make(chan Status, 1)
	e.helpers.Go(func() { ended <- r.run(ctx) })
	e.helpers.Go(func() { e.watchQuota(ctx) })

	verdicts := make(chan Status, 3) // health passing, health failing, and the disk
	started, killed := r.started, e.killed.Done()
	var reason *Status
	stop := func(status Status) {
		reason, started, killed, verdicts = &status, nil, nil, nil
		stopChecks()
		e.helpers.Go(func() {
			e.askToQuit(ctx, plan)
			close(r.kill)
		})
	}
	begin := func() {
		started = nil
		if status, ok := e.startChecks(checks, plan, verdicts); ok && status.State.Terminal() {
			stop(status)
		} else if ok {
			e.statuses <- status
		}
	}
	for {
		select {
		case <-started:
			begin()
		case <-killed:
			if e.ctx.Err() != nil {
				return Status{State: Lost}
			}
			stop(Status{Killed, "Instructed to kill task."})
		case status := <-verdicts:
			if status.State.Terminal() {
				stop(status)
			} else {
				e.statuses <- status
			}
		case message := <-e.overLimit:
			return Status{Failed, message}
		case status := <-ended:
			select {
			case <-started: // the task was so short that both were ready
				begin()
			default:
			}
			if reason != nil {
				return *reason
			}
			return status
		}
	}
}

// startChecks begins the health and disk checks, and returns the status if it is known at once.
func (e *execution) startChecks(ctx context.Context, plan *thermosdoc.Plan, verdicts chan<- Status) (Status, bool) {
	if plan.Resources == nil || plan.Health.Broken != nil {
		return Status{Failed, "Internal error"}, true
	}
	probe := e.probe(plan)
	if probe != nil && plan.Health.Interval == 0 {
		return Status{Failed, "Internal error"}, true
	}
	if plan.Resources.Disk < 0 {
		return overDisk(plan.Resources.Disk, 0), true
	}
	e.helpers.Go(func() {
		for e.agent.isReal() && sleep(ctx, e.agent.config.Timing.DiskInterval) {
			if used := e.dir.DiskUsage(); used > plan.Resources.Disk {
				verdicts <- overDisk(plan.Resources.Disk, used)
				return
			}
		}
	})
	if probe == nil {
		return Status{Running, "No health-check defined, task is assumed healthy."}, true
	}
	e.helpers.Go(func() { e.watchHealth(ctx, plan.Health, probe, verdicts) })
	return Status{}, false
}

func overDisk(limit, used int64) Status {
	return Status{Failed, fmt.Sprintf("Disk limit exceeded.  Reserved %d bytes vs used %d bytes.", limit, used)}
}
