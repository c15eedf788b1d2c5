//go:build unix

package sqlstore

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/firstrelease"
	"github.com/substorm-dev/substorm/realis"
)

const releaseFiles = "testdata/first-release/"

// oldWorld is a cluster and a state directory, which the first release's own program has filled.
type oldWorld struct {
	t   *testing.T
	ctx context.Context
	// dir has the state, and the notes that tasks make and read.
	dir, program, cluster, user string
}

func (w *oldWorld) path(name string) string { return filepath.Join(w.dir, name) }

func (w *oldWorld) output(cmd *exec.Cmd) []byte {
	w.t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return out
}

func (w *oldWorld) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.ctx, w.program, append(args, "--state-dir", w.dir, "-o", "json")...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "TMPDIR=" + w.dir, "SUBSTORM_CLUSTER=" + w.cluster}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// start runs a command until the test ends.
func (w *oldWorld) start(cmd *exec.Cmd) {
	must(w.t, cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Wait() }) // which fails, since it is ended by a signal
}

func (w *oldWorld) startCluster() {
	cmd := w.command("local", "--listen", "127.0.0.1:0")
	out, err := cmd.StdoutPipe()
	must(w.t, err)
	w.start(cmd)
	var announced struct{ URL string }
	must(w.t, json.NewDecoder(out).Decode(&announced))
	w.cluster = announced.URL
}

// await returns once the JSON that a command prints has some text.
func (w *oldWorld) await(text string, args ...string) {
	w.t.Helper()
	for !strings.Contains(strings.Join(strings.Fields(string(w.output(w.command(args...)))), ""), text) {
		time.Sleep(50 * time.Millisecond)
	}
}

func (w *oldWorld) starts() []string {
	return slices.Sorted(slices.Values(strings.Fields(string(contents(w.t, w.path("starts"))))))
}

// fill has a controller finish some work and begin other work, and kills it.
func (w *oldWorld) fill() {
	must(w.t, os.WriteFile(w.path("held"), []byte("middle\ntuning-2\n"), 0o600))
	serve := w.command("serve", "--queues", releaseFiles+"queues.yaml", "--advertise", "127.0.0.1", "--poll-interval", "50ms")
	w.start(serve)
	w.await("root.narrow", "queues")
	w.output(w.command("submit", releaseFiles+"work.yaml", "--role", w.user, "--environment", "devel", "--env", "NOTES="+w.dir))
	w.await(`"latest":"2"`, "status", "running")
	w.output(w.command("submit", releaseFiles+"queued.yaml", "--role", w.user, "--environment", "devel", "--env", "NOTES="+w.dir))
	w.await(`"position":1`, "queues")
	w.await(`"name":"failed"`, "list", "--state", "Failed")
	w.output(w.command("wait", "succeeded"))
	w.output(w.command("wait", "tuned"))
	for !slices.Contains(w.starts(), "tuning-2") && w.ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	must(w.t, serve.Process.Kill())
	_ = serve.Wait() // which reports the signal
}

func TestWorkOfTheFirstReleaseGoesOnAndRepeatsNothing(t *testing.T) {
	if os.Getenv("SUBSTORM_TEST_RELEASES") != "1" {
		t.Skip("set SUBSTORM_TEST_RELEASES=1 to build the first release from the history in git")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	me, err := user.Current()
	must(t, err)
	w := &oldWorld{t: t, ctx: ctx, program: firstrelease.Command(t), dir: t.TempDir(), user: me.Username}
	w.startCluster()
	w.fill()
	before := []string{"failed", "failed", "first", "middle", "succeeded", "tuned-1", "tuned-2", "tuning-1", "tuning-2"}
	storetest.Equal(t, w.starts(), before)
	finished := map[string][]byte{}
	for _, name := range []string{"succeeded", "failed", "tuned"} {
		finished[name] = w.output(w.command("status", name))
	}

	controller, runner := w.upgrade()
	w.checkFinished(controller, runner, finished)
	trees, err := controller.Queues(ctx)
	must(t, err)
	if text := string(asJSON(t, trees)); !strings.Contains(text, "default/queued") {
		t.Errorf("default/queued is not in line: %s", text)
	}
	refusal, _ := w.command("list").CombinedOutput()
	if !strings.Contains(string(refusal), "from a newer Substorm") {
		t.Errorf("the first release does not refuse the upgraded store: %s", refusal)
	}

	var serving errgroup.Group
	serving.Go(func() error { return runner.Serve(ctx) })
	defer func() {
		cancel()
		must(t, serving.Wait())
	}()
	must(t, os.WriteFile(w.path("go-on"), nil, 0o600))
	for _, name := range []string{"running", "queued"} {
		f, err := controller.Wait(ctx, name)
		must(t, err)
		storetest.Equal(t, f.Status.Succeeded(), true)
	}
	storetest.Equal(t, w.losses(controller, "running"), []spec.MetricValue{"2", "1"})
	w.checkSearch(runner, "tuning")

	// The same file with a higher count goes on from the trials that there are.
	options := manifest.Options{Aurora: spec.Aurora{Role: w.user, Environment: "devel"}, Env: map[string]string{"NOTES": w.dir}}
	documents, err := manifest.ReadFile(releaseFiles+"work.yaml", options)
	must(t, err)
	further := documents[2].Experiment
	further.Spec.MaxTrialCount = new(3)
	_, err = runner.Submit(ctx, further)
	must(t, err)
	w.checkSearch(runner, "tuned")
	storetest.Equal(t, w.starts(), slices.Sorted(slices.Values(append(before, "last", "queued", "tuned-3", "tuning-3"))))
}

// upgrade opens the old store with today's library.
func (w *oldWorld) upgrade() (*framework.Controller, *experiment.Runner) {
	t := w.t
	closeAtEnd := func(release func() error, err error) {
		must(t, err)
		t.Cleanup(func() { must(t, release()) })
	}
	opened, err := Open(w.path("state.db"))
	closeAtEnd(opened.Close, err)
	client, err := realis.New(realis.Config{Cluster: w.cluster, ObserverURL: w.cluster})
	closeAtEnd(client.Close, err)
	queues, _, err := manifest.ReadQueuesFile(releaseFiles + "queues.yaml")
	must(t, err)
	controller, err := framework.New(framework.Config{
		Client: client, Store: opened, Queues: &queues, Advertise: "127.0.0.1", PollInterval: 50 * time.Millisecond,
	})
	closeAtEnd(controller.Close, err)
	runner, err := experiment.New(experiment.Config{Controller: controller, Trial: manifest.Trial})
	closeAtEnd(runner.Close, err)
	return controller, runner
}

// checkFinished compares what had finished with what the first release printed of it.
func (w *oldWorld) checkFinished(controller *framework.Controller, runner *experiment.Runner, printed map[string][]byte) {
	t := w.t
	for _, name := range []string{"succeeded", "failed"} {
		f, err := controller.Get(w.ctx, name)
		must(t, err)
		var shown document
		must(t, json.Unmarshal(asJSON(t, f), &shown))
		if f.Spec.Metrics != nil {
			metrics, err := controller.Metrics(w.ctx, name)
			must(t, err)
			shown = with(shown, metrics, "status", "metrics")
		}
		storetest.Equal(t, lacking(t, printed[name], asJSON(t, shown)), nil)
	}
	e, err := runner.Get(w.ctx, "tuned")
	must(t, err)
	storetest.Equal(t, lacking(t, printed["tuned"], asJSON(t, e)), nil)
	history, err := controller.History(w.ctx, "failed")
	must(t, err)
	storetest.Equal(t, len(history.Tasks) > 0, true)
	storetest.Equal(t, w.losses(controller, "succeeded"), []spec.MetricValue{"2", "1"})
}

func (w *oldWorld) losses(controller *framework.Controller, name string) (values []spec.MetricValue) {
	metrics, err := controller.WaitMetrics(w.ctx, name)
	must(w.t, err)
	for _, attempt := range metrics.Attempts {
		for point, err := range controller.MetricPoints(w.ctx, name, attempt.AuroraTaskID, "loss") {
			must(w.t, err)
			values = append(values, point.Value)
		}
	}
	return values
}

// checkSearch waits for an Experiment, which must end with three results.
func (w *oldWorld) checkSearch(runner *experiment.Runner, name string) {
	_, err := runner.Wait(w.ctx, name)
	must(w.t, err)
	trials, err := runner.Trials(w.ctx, name)
	must(w.t, err)
	var results []string
	for _, trial := range trials {
		results = append(results, trial.ParameterAssignments[0].Value+" "+string(trial.State)+" "+string(trial.Objective))
	}
	storetest.Equal(w.t, results, []string{"1 Succeeded 1", "2 Succeeded 1", "3 Succeeded 1"})
}

func asJSON[T any](t *testing.T, value T) []byte {
	text, err := json.Marshal(value)
	must(t, err)
	return text
}
