package local_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

func shellJob(name string, instances int, command string) realis.Job {
	job := newJob(name, instances)
	job.Task = must(job.Task.WithThermos(thermos.Executor{Task: thermos.Task{
		Name:      name,
		Processes: []thermos.Process{{Name: "main", Cmdline: command}},
		Resources: thermos.Resources{CPU: 1, RAM: 64 * thermos.MiB, Disk: 64 * thermos.MiB},
	}}))
	return job
}

func (r rig) eventually(what string, done func() bool) {
	r.Helper()
	for !done() {
		if r.ctx.Err() != nil {
			r.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// firstLine waits for a task to print a line.
func (r rig) firstLine(task realis.Task) (line string) {
	r.Helper()
	r.eventually("the task prints", func() (printed bool) {
		chunk, _ := r.client.Sandbox(task.Host, task.ID).ReadLog(r.ctx, realis.Log{Process: "main"}, 0, 0) // not found until it starts
		line, _, printed = strings.Cut(string(chunk.Data), "\n")
		return printed
	})
	return line
}

func alive(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func TestTasksRunAsProcesses(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{})
	job := r.create(shellJob("hello", 2, "echo {{mesos.instance}} {{mesos.hostname}} {{thermos.ports[http]}}; exit {{mesos.instance}}"))
	tasks := must(r.client.WaitEnded(r.ctx, job.Key.Query()))
	r.expect(job, "0:FINISHED 1:FAILED")
	for i, task := range tasks {
		equal(t, r.firstLine(task), fmt.Sprintf("%d 127.0.0.1 %d", i, task.Ports["http"]))
	}
	equal(t, tasks[1].LastEvent().Message, "Task failed.")
}

func TestNoProcessOutlivesItsTask(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	endings := map[string]func(r rig, task realis.Task){
		"killed":    func(r rig, task realis.Task) { must(r.client.KillJob(r.ctx, task.Job, "")) },
		"lost":      func(r rig, task realis.Task) { check(r, r.LoseTask(task.ID)) },
		"preempted": func(r rig, task realis.Task) { check(r, r.PreemptTask(task.ID)) },
		"forced": func(r rig, task realis.Task) {
			check(r, r.client.ForceTaskState(r.ctx, task.ID, realis.StatusFinished))
		},
		"drained": func(r rig, task realis.Task) { must(r.client.DrainHosts(r.ctx, []string{task.AgentID})) },
		"closed":  func(r rig, _ realis.Task) { check(r, r.Close()) },
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, local.Config{})
			job := r.create(shellJob("sleeper", 1, "echo $$; exec sleep 600"))
			task := must(r.client.WaitInstances(r.ctx, job.Key, 1, realis.StatusRunning))[0]
			pid := must(strconv.Atoi(r.firstLine(task)))
			equal(t, alive(pid), true)
			end(r, task)
			r.eventually("the process is gone", func() bool { return !alive(pid) })
		})
	}
}

func TestWorkDir(t *testing.T) {
	t.Parallel()
	run := func(dir string) (rig, realis.Task) {
		r := newRig(t, local.Config{WorkDir: dir})
		job := r.create(shellJob("writer", 1, "mkdir -p locked/inner && chmod 500 locked && echo kept"))
		task := must(r.client.WaitEnded(r.ctx, job.Key.Query()))[0]
		check(t, r.Close())
		return r, task
	}
	r, _ := run("")
	if _, err := os.Stat(r.WorkDir()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary directory outlives Close: %v", err)
	}

	r = newRig(t, local.Config{}) // lends a directory, and removes it whatever its modes
	_, task := run(r.WorkDir() + "/given")
	reader := newRig(t, local.Config{WorkDir: r.WorkDir() + "/given", Simulate: true})
	equal(t, reader.firstLine(task), "kept")
}

func TestPortsAreFreeAndDistinctAcrossSchedulers(t *testing.T) {
	t.Parallel()
	ephemeralFrom, ephemeralTo := 49152, 65535
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		must(fmt.Sscan(string(text), &ephemeralFrom, &ephemeralTo))
	}
	seen := map[int]bool{}
	for range 3 {
		r := newRig(t, local.Config{})
		defer r.DropLaunches()()
		job := newJob("ports", 20)
		job.Task.Ports = realis.UnnamedPorts(10)
		for _, task := range r.tasks(r.create(job)) {
			for _, port := range task.Ports {
				if seen[port] || ephemeralFrom <= port && port <= ephemeralTo {
					t.Fatalf("port %d is given twice, or is ephemeral", port)
				}
				seen[port] = true
				check(t, must(net.Listen("tcp", net.JoinHostPort(task.Host, strconv.Itoa(port)))).Close())
			}
		}
	}
	equal(t, len(seen), 600)
}

func TestAPortThatAnotherProgramHoldsIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{})
	defer r.DropLaunches()()
	port := func(name string) int {
		job := newJob(name, 1)
		job.Task.Ports = []string{"p"}
		return r.tasks(r.create(job))[0].Ports["p"]
	}
	next := port("first") + 1
	if holder, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(next)); err == nil { // otherwise it is held already
		defer func() { check(t, holder.Close()) }()
	}
	if port("second") == next {
		t.Errorf("port %d was assigned while it was taken", next)
	}
}

func TestImages(t *testing.T) {
	t.Parallel()
	for _, container := range []realis.Container{
		{Image: &realis.DockerImage{Name: "python", Tag: "3"}},
		{Docker: &realis.DockerContainer{Image: "python:3"}},
	} {
		job := shellJob("image", 1, `[ "$SUBSTORM_IGNORE_IMAGES" = 1 ]`)
		job.Task.Container = container
		strict := newRig(t, local.Config{})
		if container.Docker != nil {
			failsWith(t, strict.client.CreateJob(strict.ctx, job), "--ignore-images")
		} else {
			strict.wantLast(strict.launch(job).ID, `FAILED: Unknown exception initializing sandbox: \[Errno 30\] Read-only file system: '/.*/taskfs/mnt/mesos'`)
		}

		r := newRig(t, local.Config{IgnoreImages: true})
		must(r.client.WaitEnded(r.ctx, r.create(job).Key.Query()))
		r.expect(job, "0:FINISHED")
	}
}

func TestTheSharedHostNameStandsForEveryAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Agents: 2})
	mode := func(host string) realis.HostMode { return must(r.client.HostModes(r.ctx, []string{host}))[host] }
	must(r.client.DrainHosts(r.ctx, []string{"agent-0"}))
	equal(t, fmt.Sprint(mode("agent-0"), " ", mode("agent-1"), " ", mode("127.0.0.1")), "DRAINED NONE NONE")
	must(r.client.DrainHosts(r.ctx, []string{"127.0.0.1"}))
	equal(t, fmt.Sprint(mode("agent-1"), " ", mode("127.0.0.1")), "DRAINED DRAINED")
}
