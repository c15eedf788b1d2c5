//go:build linux

package containers_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// process is one of this machine's, in a container or not.
type process struct {
	pid, parent, group int
	args, env          []string
}

func processes() (all []process) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		read := func(name string) string {
			content, _ := os.ReadFile(filepath.Join(dir, name)) // it may have ended, or be another user's
			return strings.TrimSuffix(string(content), "\x00")
		}
		p, stat, state := process{args: strings.Split(read("cmdline"), "\x00"), env: strings.Split(read("environ"), "\x00")}, read("stat"), ""
		p.pid, _ = strconv.Atoi(filepath.Base(dir))
		if _, err := fmt.Sscan(stat[strings.LastIndex(stat, ")")+1:], &state, &p.parent, &p.group); err == nil && state != "Z" {
			all = append(all, p)
		}
	}
	return all
}

// sleeper is a long sleep that no other test has.
type sleeper string

func newSleeper() sleeper { return sleeper(fmt.Sprintf("sleep 600.%09d", rand.IntN(1e9))) }

func (s sleeper) find() []process {
	return slices.DeleteFunc(processes(), func(p process) bool { return strings.TrimPrefix(strings.Join(p.args, " "), "/bin/") != string(s) })
}

func (s sleeper) count() int { return len(s.find()) }

// wrapper returns the shell that the executor started in a sandbox.
func (w *world) wrapper(sandbox string) process {
	w.Helper()
	shells := slices.DeleteFunc(processes(), func(p process) bool {
		return filepath.Base(p.args[0]) != "bash" || !slices.Contains(p.env, "HOME="+sandbox)
	})
	// The wrapper's helpers that have left it are children of init.
	for _, p := range shells {
		if !slices.ContainsFunc(shells, func(parent process) bool { return parent.pid == p.parent }) && p.parent != 1 {
			return p
		}
	}
	w.Fatalf("no wrapper runs in %s", sandbox)
	return process{}
}

// startStubborn starts a task whose two sleepers ignore SIGTERM, one of them in a session of its own, and returns its sandbox.
func (w *world) startStubborn() (s sleeper, sandbox string) {
	w.Helper()
	s = newSleeper()
	task := w.script(fmt.Sprintf(`printf %%s "$SUBSTORM_SANDBOX" >path; trap '' TERM; setsid %s & %[1]s; echo unreached`, s))
	task.KillGraceSeconds = new(1)
	w.start(w.job(1, task))
	w.whileActive("the sleepers", func() bool { return s.count() == 2 && w.file("path") != "" })
	return s, w.file("path")
}

// wantSwept runs tasks until they have removed what an engine still has of a task that was killed outright.
func (w *world) wantSwept(s sleeper) {
	w.Helper()
	for tasks := 0; s.count() > 0 || len(w.runtime.Containers(w)) > 0; tasks++ {
		if tasks == 10 {
			w.Fatalf("%d processes are left, and the containers %q", s.count(), w.runtime.Containers(w))
		}
		w.run(w.script("true"))
	}
}

// stopOnceRunning is for a test that reads logs: only those of a task that was seen to run are awaited from a late observer.
func (w *world) stopOnceRunning() {
	w.Helper()
	w.whileActive("the task to run", w.running)
	w.stop()
}

var lifeCases = cases{
	"AStopGivesEveryDescendantItsGrace": func(w *world) {
		const saver = `trap "sleep 0.5; echo saved $0; exit" TERM; : >"$SUBSTORM_SHARED_DIR/$0"; sleep 600 & wait`
		task := w.script(`setsid sh -c "$SAVER" session & sh -c "$SAVER" child; echo unreached`)
		task.Env, task.KillGraceSeconds = map[string]string{"SAVER": saver}, new(55)
		w.start(w.job(1, task))
		w.await("session")
		w.await("child")
		w.stopOnceRunning()
		got := slices.Sorted(slices.Values(w.lines("main", "stdout")))
		if !slices.Equal(got, []string{"saved child", "saved session"}) {
			w.Errorf("it printed %q", got)
		}
	},
	"ATimeLimitLeavesNothing": func(w *world) {
		w.ownRuntime() // so that other tests' containers are not taken for its own
		s := newSleeper()
		script := fmt.Sprintf(`trap '' TERM; setsid %s & echo started; %[1]s`, s)
		w.fails(framework.Task{Image: w.busybox, KillGraceSeconds: new(1), Processes: []framework.Process{
			{Name: "main", Command: framework.Shell(script), TimeoutSeconds: new(5)},
		}}, spec.CodeTimedOut, "process main ran longer than its timeoutSeconds, 5")
		if left := w.runtime.Containers(w); s.count() > 0 || len(left) > 0 {
			w.Errorf("%d processes are left, and the containers %q", s.count(), left)
		}
	},
	"AChildThatDropsItsVariablesEndsWithItsProcess": func(w *world) {
		if w.runtime.Name == "docker" {
			w.Skip("Docker's daemon ends it with the container's cgroup, which Podman's rootless service does not have")
		}
		s := newSleeper()
		w.start(w.job(1, framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "main", Command: framework.Shell(fmt.Sprintf("env -i /bin/%s & %s", s, await("seen")))},
			{Name: "next", OnAgent: true, Command: framework.Shell(signal("next") + "; sleep 600")},
		}}))
		w.whileActive("the sleeper", func() bool { return s.count() == 1 })
		w.signal("seen")
		w.await("next")
		if s.count() > 0 {
			w.Error("the child outlived its process")
		}
	},
	"ACheckReachesAProcessThatDropsItsVariables": func(w *world) {
		task := w.script("exec env -i /bin/sleep 600")
		task.HealthCheck = &framework.HealthCheck{
			Command: framework.Shell(`echo "$IMAGE_VARIABLE"; false`), InitialIntervalSeconds: new(0), MaxConsecutiveFailures: new(0), TimeoutSeconds: new(60),
		}
		w.fails(task, spec.CodeUnhealthy, "from the image")
	},
	"ASidecarWithAShortCommandIsUp": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Order: [][]string{{"beat", "main"}}, Processes: []framework.Process{
			{Name: "beat", Daemon: true, Ephemeral: true, Command: framework.Exec("true")}, {Name: "main", Command: framework.Exec("true")},
		}})
	},
	"SecretsDoNotSteerTheRuntime": func(w *world) {
		task, dir := w.script(`echo "$PATH $XDG_DATA_HOME $DOCKER_HOST"`), w.TempDir()
		task.EnvFromFile = map[string]string{}
		for _, name := range []string{"PATH", "XDG_DATA_HOME", "DOCKER_HOST"} {
			task.EnvFromFile[name] = w.hostFile(dir, name, "/nowhere")
		}
		w.run(task)
		w.wantOutput("main", "/nowhere /nowhere /nowhere")
	},
	"VolumesAtTheSharedDirectoryAndWithinAnother": func(w *world) {
		task, inner := w.script(`cat "$SUBSTORM_SHARED_DIR/deep/inner/file"`), w.TempDir()
		w.hostFile(inner, "file", "text\n")
		task.Volumes = []framework.Volume{{HostPath: w.shared, MountPath: w.shared}, {HostPath: inner, MountPath: w.shared + "/deep/inner"}}
		w.run(task)
		w.wantOutput("main", "text")
	},
	"AStopSendsOneSIGTERM": func(w *world) {
		task := w.script(`trap 'echo term; left=10' TERM; left=-1; ` + signal("ready") + `
			while [ $left != 0 ]; do sleep 0.1 & wait; left=$((left - 1)); done 2>/dev/null`)
		task.KillGraceSeconds = new(55)
		w.start(w.job(1, task))
		w.await("ready")
		w.stopOnceRunning()
		w.wantOutput("main", "term")
	},
	// As the first process of a namespace, a program would not die of a signal that it does not handle.
	"AStopEndsAProgramThatHandlesNoSignal": func(w *world) {
		s := newSleeper()
		w.start(w.job(1, framework.Task{Image: w.noShell, KillGraceSeconds: new(55), Processes: []framework.Process{
			{Name: "main", Command: framework.Command{Args: strings.Fields(string(s))}},
			{Name: "last", Final: true, OnAgent: true, Command: framework.Shell(`echo "$SUBSTORM_EXIT_CODE"`)},
		}}))
		w.whileActive("the sleeper", func() bool { return s.count() == 1 })
		w.stopOnceRunning()
		w.wantOutput("last", "143")
	},
	"GoneAfterIgnoringSIGTERM": func(w *world) {
		s, _ := w.startStubborn()
		w.stop()
		if n := s.count(); n > 0 {
			w.Errorf("%d processes outlived the task", n)
		}
	},
	"GoneAfterItsWrapperIsKilled": func(w *world) {
		w.ownRuntime()
		s, sandbox := w.startStubborn()
		w.must(syscall.Kill(w.wrapper(sandbox).pid, syscall.SIGKILL))
		w.wait(137)
		w.until("the container's processes to go", func() bool { return s.count() == 0 })
		w.wantSwept(s)
	},
	"GoneAfterItsTaskIsLost": func(w *world) {
		if w.cluster.Embedded == nil {
			w.Skip("only the embedded scheduler loses a task on request")
		}
		w.ownRuntime()
		s, _ := w.startStubborn()
		offer := w.cluster.Embedded.HoldOffers()
		w.must(w.cluster.Embedded.LoseTask(w.tasks()[0].AttemptStatus.AuroraTaskID))
		w.stop()
		offer()
		if w.runtime.Name != "docker" {
			w.until("the container's processes to go", func() bool { return s.count() == 0 })
		}
		w.wantSwept(s)
	},
	"GoneWithAllThatItStartedWhenItsProcessEnds": func(w *world) {
		s := newSleeper()
		w.start(w.job(1, framework.Task{Image: w.busybox, KillGraceSeconds: new(1), Processes: []framework.Process{
			{Name: "first", Command: framework.Shell(fmt.Sprintf("trap '' TERM; setsid %s & %[1]s & %s", s, await("seen")))},
			{Name: "second", OnAgent: true, Command: framework.Shell(signal("second") + "; " + await("counted"))},
		}}))
		w.whileActive("the sleepers", func() bool { return s.count() == 2 })
		w.signal("seen")
		w.await("second")
		if n := s.count(); n > 0 {
			w.Errorf("%d processes outlived their container", n)
		}
		w.signal("counted")
		w.wait(0)
	},
	"AFailedProcessRunsAgainInANewContainer": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{{
			Name: "main", MaxFailures: new(2), MinDuration: new(1),
			Command: framework.Shell(`[ -e ran ] && exit; : >ran; exit 1`),
		}}})
	},
	"ASidecarIsUpFirstAndEndsLast": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Order: [][]string{{"sidecar", "main"}}, Processes: []framework.Process{
			{
				Name: "sidecar", Daemon: true, Ephemeral: true, Image: w.bash,
				Command:      framework.Shell(`trap 'echo stopped >>events; exit' TERM; sleep 0.5; echo up >>events; sleep 600 & wait`),
				StartupCheck: check(`[ -x /bin/bash ] && [ -n "$IMAGE_VARIABLE" ] && [ -s "$SUBSTORM_SANDBOX/events" ]`),
			},
			{Name: "main", Command: framework.Shell(`echo main >>events`)},
		}})
		if got := w.file("events"); got != "up\nmain\nstopped\n" {
			w.Errorf("the events are %q", got)
		}
	},
	"AFinalProcessSeesTheExitCode": func(w *world) {
		w.fails(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "main", Command: framework.Shell("exit 7")},
			{Name: "last", Final: true, Command: framework.Shell(`show "$SUBSTORM_EXIT_CODE"`)},
		}}, 7, "")
		w.wantOutput("last", "<7>")
	},
	"AFinalProcessFailsATaskThatHadSucceeded": func(w *world) {
		w.fails(framework.Task{Processes: []framework.Process{
			{Name: "main", Command: framework.Shell("true")},
			{Name: "upload", Final: true, Image: w.busybox, Command: framework.Shell(`exit $((SUBSTORM_EXIT_CODE + 9))`)},
		}}, 9, "upload")
	},
	"ItsMemoryCountsAgainstTheTasks": func(w *world) {
		if w.runtime.Name == "docker" {
			return // a rootless service cannot apply the limits that Docker is given
		}
		if w.cluster.Embedded == nil {
			w.Skip("a real agent need not limit memory")
		}
		w.fails(w.script("dd if=/dev/zero bs=600M count=1 | sleep 600"), spec.CodeMemoryLimit, "")
	},
	// An agent enforces its limits through the task's cgroups. Docker's containers belong to its engine, and get the limits as flags.
	"ItStaysInTheTasksCgroups": func(w *world) {
		if w.runtime.Name == "docker" {
			return
		}
		s := newSleeper()
		w.start(w.job(1, w.script(`printf %s "$SUBSTORM_SANDBOX" >path; `+string(s))))
		w.whileActive("the sleeper", func() bool { return s.count() == 1 && w.file("path") != "" })
		cgroups := func(p process) string {
			content, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.pid))
			w.must(err)
			return string(content)
		}
		if got, want := cgroups(s.find()[0]), cgroups(w.wrapper(w.file("path"))); got != want {
			w.Errorf("the container is in\n%s and its task in\n%s", got, want)
		}
	},
}
