//go:build linux

package containers_test

import (
	"fmt"
	"os"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/realis"
)

// awkward would change if a shell, a template or a runtime's parser of flags took it for more than text.
const awkward = `{{x}} {{mesos.instance}} ${a} $(id) ` + "`id`" + ` 'a' "b" \n %s a,b=c:d  * ~ #é日本`

var commandCases = cases{
	"EntryPointRules": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "neither"},
			{Name: "args", Args: []string{"one", "", "--two"}},
			{Name: "command", Command: framework.Exec("show", "mine")},
			{Name: "bare", Command: framework.Exec("show")},
		}})
		w.wantOutput("neither", "<entry><default>")
		w.wantOutput("args", "<entry><one><><--two>")
		w.wantOutput("command", "<mine>")
		w.wantOutput("bare", "<>")
	},
	"AnImageWithNoEntryPoint": func(w *world) {
		registry, image := containertest.NewRegistry(w), containertest.Busybox(w)
		image.Entrypoint, image.Cmd = nil, []string{"show", awkward}
		w.run(framework.Task{Image: registry.Add("cmd", image), Processes: []framework.Process{
			{Name: "neither"}, {Name: "args", Args: []string{"echo", "replaced"}},
		}})
		w.wantOutput("neither", "<"+awkward+">")
		w.wantOutput("args", "replaced")
	},
	"AnImageWithNothingToRun": func(w *world) {
		registry, image := containertest.NewRegistry(w), containertest.Busybox(w)
		image.Entrypoint, image.Cmd = nil, nil
		w.fails(framework.Task{Image: registry.Add("idle", image)}, spec.CodeContainerNotStarted, "")
	},
	"EachProcessHasItsOwnImage": func(w *world) {
		const which = `echo "${BASH_VERSION:+bash} ${IMAGE_VARIABLE:-agent}"`
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "sh", Command: framework.Shell(which)},
			{Name: "bash", Command: framework.Shell(which), Image: w.bash},
			{Name: "agent", Command: framework.Shell(which), OnAgent: true},
		}})
		w.wantOutput("sh", " from the image")
		w.wantOutput("bash", "bash from the image")
		w.wantOutput("agent", "bash agent")
	},
	"AnImageWithNoShell": func(w *world) {
		w.run(framework.Task{Image: w.noShell, Env: map[string]string{"MINE": awkward}, Processes: []framework.Process{
			{Name: "entry"}, {Name: "args", Args: []string{"hello"}}, {Name: "env", Command: framework.Exec("env")},
		}})
		w.wantOutput("entry", "no shell")
		w.wantOutput("args", "hello")
		if env := strings.Join(w.lines("env", realis.Stdout), "\n") + "\n"; !strings.Contains(env, "MINE="+awkward+"\n") {
			w.Errorf("the variables are %s", env)
		}
	},
	"Variables": func(w *world) {
		script := framework.Shell(`printf '%s\n' "$IMAGE_VARIABLE" "$PATH" "$FC_POD_NAME" "$(id -u):$(id -g)" "${DOCKER_HOST-}${XDG_RUNTIME_DIR-}"
			[ "$HOME" = "$SUBSTORM_SANDBOX" ]`)
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "image", Command: script},
			{Name: "own", Command: script, Env: map[string]string{"IMAGE_VARIABLE": "", "PATH": "/bin"}},
		}})
		me := fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
		if w.runtime.Name == "docker" {
			me = "0:0" // a rootless engine maps its user to root; WhatATaskWritesIsTheUsers checks who that is outside
		}
		w.wantOutput("image", "from the image", "/opt/image/bin:/usr/bin:/bin", "job-a-0", me, "")
		w.wantOutput("own", "", "/bin", "job-a-0", me, "")
	},
	"PythonIsUnbufferedUnlessTheSpecSaysOtherwise": func(w *world) {
		script := framework.Shell(`echo "<$PYTHONUNBUFFERED>"`)
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "default", Command: script}, {Name: "own", Command: script, Env: map[string]string{"PYTHONUNBUFFERED": ""}},
		}})
		w.wantOutput("default", "<1>")
		w.wantOutput("own", "<>")
	},
	"ATasksVariablesDoNotSteerTheRuntime": func(w *world) {
		task := w.script(`echo "$HOME $DOCKER_HOST $CONTAINER_HOST $APPTAINER_BIND $XDG_RUNTIME_DIR $TMPDIR"`)
		none := w.shared + "/none"
		task.Env = map[string]string{
			"HOME": none, "DOCKER_HOST": "unix://" + none, "CONTAINER_HOST": "unix://" + none, "APPTAINER_BIND": none, "XDG_RUNTIME_DIR": none, "TMPDIR": none,
		}
		w.run(task)
		w.wantOutput("main", strings.ReplaceAll("@ unix://@ unix://@ @ @ @", "@", none))
	},
	"Directories": func(w *world) {
		registry, image := containertest.NewRegistry(w), containertest.Busybox(w)
		const where = `echo "${PWD#"$SUBSTORM_SANDBOX"}|$(pwd -P | sed "s,^$(cd "$SUBSTORM_SANDBOX" && pwd -P),sandbox,")"`
		image.Entrypoint, image.Cmd = []string{"sh", "-c", where}, nil
		w.run(framework.Task{Image: registry.Add("where", image), Processes: []framework.Process{
			{Name: "entry"},
			{Name: "command", Command: framework.Shell(where)},
			{Name: "pod", Command: framework.Shell(where), InImageDir: true},
			{Name: "relative", WorkingDir: "new/dir"},
			{Name: "absolute", WorkingDir: "/opt/image"},
		}})
		for process, want := range map[string]string{
			"entry": "/app|/app", "command": "|sandbox", "pod": "/app|/app", "relative": "/new/dir|sandbox/new/dir", "absolute": "/opt/image|/opt/image",
		} {
			w.wantOutput(process, want)
		}
	},
	"AwkwardTextStaysText": func(w *world) {
		const lines = "one\n\ntwo \n"
		env := map[string]string{"TEXT": awkward, "LINES": lines, "EMPTY": ""}
		w.run(framework.Task{Image: w.busybox, Env: env, Processes: []framework.Process{
			{Name: "args", Args: []string{awkward, lines}},
			{Name: "command", Command: framework.Exec("show", awkward, lines)},
			{Name: "env", Command: framework.Shell(`show "$TEXT" "$LINES" "${EMPTY-unset}" "${PWD##*/}"`), WorkingDir: awkward},
		}})
		w.wantOutput("args", "<entry><"+awkward+"><one", "", "two ", ">")
		w.wantOutput("command", "<"+awkward+"><one", "", "two ", ">")
		w.wantOutput("env", "<"+awkward+"><one", "", "two ", "><><"+awkward+">")
	},
	"AnImagesAwkwardTextStaysText": func(w *world) {
		registry, image := containertest.NewRegistry(w), containertest.Busybox(w)
		image.Env = append(image.Env, "TEXT="+awkward)
		image.Entrypoint, image.Cmd = []string{"sh", "-c", `show "$TEXT" "$0" "$1"`, awkward}, []string{awkward}
		w.run(framework.Task{Image: registry.Add("awkward", image)})
		w.wantOutput("main", strings.Repeat("<"+awkward+">", 3))
	},
	// The runtimes use 125, 126, 127 and 255 for their own failures.
	"ExitCodes": func(w *world) {
		w.start(w.job(6, w.script(`set -- 3 125 126 127 255; shift "$FC_TASK_INDEX"; echo "my own" >&2; [ $# = 0 ] && kill -SEGV $$; exit "$1"`)))
		if exit := w.wait(3, 125, 126, 127, 255, 139).Exit; exit == nil || strings.TrimSpace(exit.LogTail) != "my own" {
			w.Errorf("the exit is %+v", exit)
		}
	},
	"AProgramThatTheImageLacks": func(w *world) {
		w.start(w.job(1, framework.Task{Image: w.busybox, Command: framework.Exec("no-such-program")}))
		if w.runtime.Name == "docker" { // Podman's service does not tell Docker's client the cause
			w.wait(spec.CodeContainerNotStarted)
			return
		}
		outcome := w.wait(127)
		if !strings.Contains(fmt.Sprint(outcome, outcome.Exit), "no-such-program") {
			w.Errorf("it ended with %+v and %+v", outcome, outcome.Exit)
		}
	},
	"WhatIsLeftOfAProcessGetsToFinish": func(w *world) {
		const script = `echo first; (sleep 1; echo late) & exit `
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "string", Command: framework.Shell(script + "0")},
			{Name: "list", Command: framework.Exec("sh", "-c", script+"0")},
		}})
		w.wantOutput("string", "first", "late")
		w.wantOutput("list", "first", "late")
	},
	"LogsKeepAllThatIsWritten": func(w *world) {
		w.run(w.script(`echo 1; echo 2 >/dev/stdout; echo 3 | tee /dev/stderr; echo 4 >/dev/stderr; echo 5 >&2; cat; printf '6\377'`))
		w.wantOutput("main", "1", "2", "3", "6\xff")
		w.wantLines("main", realis.Stderr, "3", "4", "5")
	},
}
