//go:build linux

package containers_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
)

// check returns a check that waits for its first success, and then allows no failure.
func check(script string) *framework.HealthCheck {
	c := &framework.HealthCheck{InitialIntervalSeconds: new(600), IntervalSeconds: new(1), TimeoutSeconds: new(60), MaxConsecutiveFailures: new(0)}
	if script != "" {
		c.Command = framework.Shell(script)
	}
	return c
}

var taskCases = cases{
	"EachProcessShowsItsOwnExitCode": func(w *world) {
		w.fails(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "side", Daemon: true, Ephemeral: true, Command: framework.Shell("trap 'exit 9' TERM; " + signal("up") + "; sleep 600 & wait")},
			{Name: "main", Command: framework.Shell(await("up") + "; exit 42")},
			{Name: "last", Final: true, Command: framework.Shell("exit 5")},
		}}, 42, "")
		tasks, err := w.controller.Processes(w.ctx, name, framework.TaskSelector{})
		w.must(err)
		for i, want := range []int{9, 42, 5} {
			p := tasks[0].Processes[i]
			if p.State == framework.ProcessStopped && w.runtime.Name == "docker" && p.ExitCode == nil {
				continue
			}
			if p.Runs != 1 || p.ExitCode == nil || *p.ExitCode != want {
				w.Errorf("got %+v, want one run that exited with %d", p, want)
			}
		}
	},
	"AHealthCheckRunsInTheContainer": func(w *world) {
		task := w.script(`: >/tmp/alive-$FC_POD_UID; ` + await("sick") + `; rm /tmp/alive-$FC_POD_UID; sleep 600`)
		task.Env = map[string]string{"TEXT": awkward}
		task.HealthCheck = check(`[ -e /app/in-the-image ] && [ -e /tmp/alive-$FC_POD_UID ] || { show "$TEXT" "$IMAGE_VARIABLE"; exit 1; }`)
		w.start(w.job(1, task))
		w.whileActive("the check to pass", w.running)
		w.stop()

		task.HealthCheck.InitialIntervalSeconds = new(0)
		w.signal("sick")
		w.fails(task, spec.CodeUnhealthy, "<"+awkward+"><from the image>")
	},
	"AHealthCheckNeedsNoShell": func(w *world) {
		task := framework.Task{Image: w.noShell, Command: framework.Exec("sleep", "600"), HealthCheck: check("")}
		task.HealthCheck.Command = framework.Exec("cat", "/.unique")
		w.start(w.job(1, task))
		w.whileActive("the check to pass", w.running)
	},
	"AHealthCheckCanRunOnTheAgent": func(w *world) {
		task := w.script("sleep 600")
		task.HealthCheck = check(`[ ! -e /app/in-the-image ]`)
		task.HealthCheck.OnAgent = true
		w.start(w.job(1, task))
		w.whileActive("the check to pass", w.running)
	},
	"APortServesAnHTTPCheckAndOthers": func(w *world) {
		task := w.script(`echo hello >health; exec httpd -f -p "127.0.0.1:$PORT_WEB"`)
		task.Ports, task.HealthCheck = []string{"web"}, check("")
		task.HealthCheck.HTTP = &framework.HTTPCheck{Port: "web"}
		w.start(w.job(1, task))
		w.whileActive("the check to pass", w.running)
		reply, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/health", w.tasks()[0].AttemptStatus.Ports["web"]))
		w.must(err)
		defer func() { w.must(reply.Body.Close()) }()
		if body, err := io.ReadAll(reply.Body); err != nil || string(body) != "hello\n" {
			w.Errorf("it served %q: %v", body, err)
		}
	},
	"FilesAndDownloadsAreThere": func(w *world) {
		server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprintln(reply, "fetched") }))
		defer server.Close()
		large := bytes.Repeat([]byte("\x00\xff{{x}}\n"), 50_000)
		w.run(framework.Task{
			Image: w.busybox, Command: framework.Exec("./run.sh"),
			Fetch: []framework.Fetch{{URI: server.URL + "/remote"}, {URI: w.hostFile(w.TempDir(), "local", "copied\n")}},
			Files: []framework.File{
				{Path: "run.sh", Executable: true, Content: containertest.Script("cat remote local; sha256sum <data/large").Content},
				{Path: "data/large", Content: large},
			},
		})
		w.wantOutput("main", "fetched", "copied", fmt.Sprintf("%x  -", sha256.Sum256(large)))
	},
	"WhatATaskWritesIsTheUsers": func(w *world) {
		registry, image := containertest.NewRegistry(w), containertest.Busybox(w)
		image.User = "4321:4321"
		w.run(framework.Task{Image: registry.Add("other-user", image), Command: framework.Shell("echo kept >result; " + signal("made"))})
		info, err := os.Stat(filepath.Join(w.shared, "made"))
		w.must(err)
		if owner := info.Sys().(*syscall.Stat_t); int(owner.Uid) != os.Getuid() || int(owner.Gid) != os.Getgid() || w.file("result") != "kept\n" {
			w.Errorf("the file belongs to %d:%d, and the result is %q", owner.Uid, owner.Gid, w.file("result"))
		}
	},
	"ASecretIsInNoArgumentsAndNoSandbox": func(w *world) {
		token, dir := rand.Text(), w.TempDir()
		secret := token + "\n" + awkward
		w.hostFile(dir, "keys/KEY", secret)
		sum := fmt.Sprintf("%x  -", sha256.Sum256([]byte(secret+secret)))
		const hash = `printf %s "$TOKEN$MY_KEY" | sha256sum`
		w.start(w.job(1, framework.Task{
			Image: w.busybox, EnvFromFile: map[string]string{"TOKEN": w.hostFile(dir, "token", secret+"\n")},
			HealthCheck: check(`[ "$(` + hash + `)" = '` + sum + `' ] && ` + signal("checked") + "; " + await("seen")),
			Processes: []framework.Process{{
				Name: "main", EnvFrom: []framework.EnvSource{{Path: filepath.Join(dir, "keys"), Prefix: "MY_"}},
				Command: framework.Shell(hash + `; printf %s "$SUBSTORM_SANDBOX" >path; ` + signal("ready") + "; " + await("seen")),
			}},
		}))
		look := func() {
			for _, p := range processes() {
				if strings.Contains(strings.Join(p.args, " "), token) {
					w.Fatalf("the secret is in the arguments %q", p.args)
				}
			}
		}
		w.whileActive("the process and its check", func() bool {
			look()
			return exists(filepath.Join(w.shared, "ready")) && exists(filepath.Join(w.shared, "checked")) && w.file("path") != ""
		})
		look()
		w.must(filepath.WalkDir(w.file("path"), func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(token)) {
					w.Errorf("the secret is in %s", path)
				}
			}
			return nil
		}))
		w.signal("seen")
		w.wait(0)
		w.wantOutput("main", sum)
	},
	"TheBarrierTellsEveryPeer": func(w *world) {
		task := w.script(`echo "$FB_A_ADDRESSES $RANK $(cat size)"`)
		task.Ports = []string{"rpc"}
		task.Roster = framework.Roster{Env: map[string]string{"RANK": "{{index+1}}"}, Files: map[string]string{"size": "{{count}}"}}
		f := w.job(2, task)
		f.Spec.Barrier = &framework.Barrier{}
		w.start(f)
		w.wait(0, 0)
		var peers []string
		for _, t := range w.tasks() {
			peers = append(peers, net.JoinHostPort(t.AttemptStatus.Host, strconv.Itoa(t.AttemptStatus.Ports["rpc"])))
		}
		got := slices.Sorted(slices.Values(w.lines("main", "stdout")))
		if list := strings.Join(peers, ","); !slices.Equal(got, []string{list + " 1 2", list + " 2 2"}) {
			w.Errorf("the tasks at %s printed %q", list, got)
		}
	},
	"MetricsAreCollected": func(w *world) {
		f := w.job(1, w.script(`echo loss=0.5; echo loss=0.125; printf loss=0.25`))
		f.Spec.Metrics = &framework.Metrics{Names: []string{"loss"}}
		w.start(f)
		w.wait(0)
		collected, err := w.controller.WaitMetrics(w.ctx, name)
		w.must(err)
		want := []framework.Metric{{Name: "loss", Min: "0.125", Max: "0.5", Latest: "0.25", Count: 3}}
		if len(collected.Attempts) != 1 || !slices.Equal(collected.Attempts[0].Metrics, want) {
			w.Errorf("got %+v, want %+v", collected, want)
		}
	},
	// The runtimes' own defaults allow 64 MB.
	"SharedMemoryAndTmpHaveRoom": func(w *world) {
		w.run(w.script(`set -e; for dir in /dev/shm /tmp; do
			file=$(mktemp -p $dir); dd if=/dev/zero of="$file" bs=1M count=80 2>/dev/null; wc -c <"$file"; rm "$file"; done`))
		w.wantOutput("main", "83886080", "83886080")
	},
	"WritesToTheImageReachNoOtherContainer": func(w *world) {
		w.run(framework.Task{Image: w.busybox, Processes: []framework.Process{
			{Name: "write", Command: framework.Shell(`echo changed >/app/in-the-image; echo new >/app/new; true`)},
			{Name: "read", Command: framework.Shell(`ls /app; cat /app/*`)},
		}})
		w.wantOutput("read", "in-the-image")
	},
}
