package framework_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// The TestCluster tests run real processes: on the cluster that SUBSTORM_CLUSTER
// names, and without it on the embedded scheduler.

var quickSeconds = local.Config{Timing: local.Timing{Second: 50 * time.Millisecond}}

func onCluster(t *testing.T) *world {
	t.Helper()
	return worldOn(t, clustertest.Connect(t, quickSeconds))
}

func onLocal(t *testing.T) *world {
	t.Helper()
	scheduler, client := localtest.New(t, quickSeconds)
	return worldOn(t, clustertest.Cluster{Client: client, Embedded: scheduler, Role: auroraRole})
}

func worldOn(t *testing.T, c clustertest.Cluster) *world {
	t.Helper()
	w := &world{T: t, ctx: t.Context(), scheduler: c.Embedded, client: c.Client, config: framework.Config{
		Client: c.Client, Store: framework.NewMemoryStore(), Advertise: c.Advertise,
		Aurora: framework.Aurora{Role: c.Role, Environment: c.Environment},
	}}
	if c.Embedded != nil {
		w.config.PollInterval, w.config.SharedRoot = 20*time.Millisecond, t.TempDir()
	}
	w.Controller = w.controller(w.config)
	return w
}

func script(roleName string, tasks int, command string) framework.TaskRole {
	r := role(roleName, tasks)
	r.Task.Command, r.Task.RetryPolicy.MinDelaySeconds = framework.Shell(command), new(0.0)
	r.Task.Resources.Disk = 64 * framework.MiB
	return r
}

// until waits for a status that passes a test.
func (w *world) until(passes func(*framework.FrameworkStatus) bool) {
	w.Helper()
	for event, err := range w.Watch(w.ctx, name) {
		w.must(err)
		if passes(&event.Framework.Status) {
			return
		}
	}
	w.Fatalf("it ended first: %+v", w.status().AttemptStatus.CompletionStatus)
}

func TestClusterExitCodesReachThePolicy(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := script("a", 5, `case $FC_TASK_INDEX.$FC_TASK_ATTEMPT_ID in
		0.0) exit 200;; 1.0) exit 201;; 2.*) exit 210;; 3.*) kill -SEGV $$;; 4.*) echo "no such table" >&2; exit 7;; esac`)
	r.Task.RetryPolicy.FancyRetryPolicy, r.Task.RetryPolicy.MaxRetryCount = true, 1
	f := job(completing(r, framework.Never, framework.Never))
	f.Spec.FailureRules = []framework.FailureRule{{Message: "no such table", Code: 1007, Attributes: []framework.Attribute{framework.Permanent}}}
	_, err := w.Controller.Run(w.ctx, f)
	w.must(err)
	w.wantTasks("a", "Completed 0 retried 1 counted 0", "Completed 0 retried 1 counted 0", "Completed 210", "Completed 139", "Completed 1007")
}

func TestClusterAFailureEndsTheOthers(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	_, err := w.Controller.Run(w.ctx, job(script("server", 1, "sleep 600"), after(script("client", 1, "echo broken >&2; exit 3"), "server", "Running")))
	failed, ok := errors.AsType[*framework.FailedError](err)
	if !ok || failed.Outcome.Exit == nil || strings.TrimSpace(failed.Outcome.Exit.LogTail) != "broken" {
		t.Fatalf("Run gave %v", err)
	}
	w.wantTasks("server", "Completed -220")
}

// lines returns what the present attempts of a task role have written.
func (w *world) lines(role string, stream realis.Stream) (lines []string) {
	w.Helper()
	for line, err := range w.Logs(w.ctx, name, framework.LogQuery{TaskSelector: framework.TaskSelector{TaskRole: role}, Stream: stream}) {
		w.must(err)
		lines = append(lines, line.Text)
	}
	return lines
}

func (w *world) wantLines(role string, stream realis.Stream, want ...string) {
	w.Helper()
	if got := w.lines(role, stream); !slices.Equal(got, want) {
		w.Errorf("the %s of %s is %q, want %q", stream, role, got, want)
	}
}

func TestClusterAwkwardTextStaysText(t *testing.T) {
	t.Parallel()
	w := onCluster(t)
	const text = `{{x}} {{ y }} {{mesos.instance}} ${{a}} $(id) 'a' "b" \n %s <é&amp;> 日本`
	r := script("a", 1, "")
	r.Task.Command = framework.Exec("sh", "-c", `printf '%s\n%s\377\n' "$0" "$TEXT" | tee 'my <file>'; printf '%s\n' "$0" >&2; exit 9`, text)
	r.Task.Env = map[string]string{"TEXT": text}
	_, err := w.Controller.Run(w.ctx, job(r))
	if failed, ok := errors.AsType[*framework.FailedError](err); !ok || failed.Outcome.Code != 9 || failed.Outcome.Exit.LogTail != text+"\n"+text+"\uFFFD\n"+text+"\n" {
		t.Fatalf("Run gave %v", err)
	}
	w.wantLines("a", realis.Stdout, text, text+"\xff")
	w.wantLines("a", realis.Stderr, text)
	var file strings.Builder
	_, err = w.Fetch(w.ctx, name, framework.TaskSelector{}, "my <file>", &file)
	if want := text + "\n" + text + "\xff\n"; err != nil || file.String() != want {
		t.Errorf("the file has %q, want %q: %v", &file, want, err)
	}
}

func TestClusterAStopGivesTheWholeGroupItsGrace(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := script("a", 1, `(trap 'sleep 0.3; echo saved; exit' TERM; : >ready; sleep 600 & wait); echo unreached`)
	r.Task.HealthCheck = &framework.HealthCheck{Command: framework.Shell("[ -e ready ]"), IntervalSeconds: new(1), InitialIntervalSeconds: new(600)}
	_, err := w.Start(w.ctx, job(r))
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptRunning })
	w.stop()
	w.wantLines("a", realis.Stdout, "saved")
}

// stop stops the Framework, and waits until its tasks have gone.
func (w *world) stop() {
	w.Helper()
	w.must(w.Stop(w.ctx, name))
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateCompleted })
}

func TestClusterAFailedHealthCheckSaysWhy(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := script("a", 1, "sleep 600")
	r.Task.HealthCheck = &framework.HealthCheck{
		Command: framework.Shell("echo 'trop {{lent}} é'; false"), InitialIntervalSeconds: new(0), TimeoutSeconds: new(600), MaxConsecutiveFailures: new(0),
	}
	_, err := w.Controller.Run(w.ctx, job(r))
	if failed, ok := errors.AsType[*framework.FailedError](err); !ok || !strings.Contains(failed.Outcome.Diagnostics, "trop {{lent}} é") {
		t.Fatalf("Run gave %v", err)
	}
}

func TestClusterTheBarrierTellsEveryPeer(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	r := script("a", 2, `echo "$FB_A_ADDRESSES"`)
	r.Task.Ports = []string{"rpc"}
	f := job(r)
	f.Spec.Barrier = &framework.Barrier{}
	_, err := w.Controller.Run(w.ctx, f)
	w.must(err)
	address := func(index int) string {
		placed := w.task("a", index).AttemptStatus
		return net.JoinHostPort(placed.Host, strconv.Itoa(placed.Ports["rpc"]))
	}
	peers := address(0) + "," + address(1)
	w.wantLines("a", realis.Stdout, peers, peers)
}

func TestClusterMetricsOfAShortTaskAreCollected(t *testing.T) {
	t.Parallel()
	w := onCluster(t)
	f := job(script("a", 1, `echo 'é<> loss=0.5'; echo loss=0.125; printf loss=0.25`))
	f.Spec.Metrics = &framework.Metrics{Names: []string{"loss"}}
	_, err := w.Controller.Run(w.ctx, f)
	w.must(err)
	collected, err := w.WaitMetrics(w.ctx, name)
	w.must(err)
	want := []framework.Metric{{Name: "loss", Min: "0.125", Max: "0.5", Latest: "0.25", Count: 3}}
	if len(collected.Attempts) != 1 || !slices.Equal(collected.Attempts[0].Metrics, want) {
		t.Errorf("got %+v, want %+v", collected, want)
	}
}

// untilRunning waits until the task role a has n tasks, all running, and returns their Aurora ids.
func (w *world) untilRunning(n int, except ...string) (ids []string) {
	w.Helper()
	w.until(func(*framework.FrameworkStatus) bool {
		ids = nil
		role := w.status().AttemptStatus.TaskRole("a")
		if role == nil || len(role.TaskStatuses) != n {
			return false
		}
		for _, t := range role.TaskStatuses {
			if t.State == framework.StateAttemptRunning && !slices.Contains(except, t.AttemptStatus.AuroraTaskID) {
				ids = append(ids, t.AttemptStatus.AuroraTaskID)
			}
		}
		return len(ids) == n
	})
	return ids
}

func TestClusterARescaleLeavesTheOtherTasksAlone(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	_, err := w.Start(w.ctx, job(script("a", 2, "sleep 600")))
	w.must(err)
	before := w.untilRunning(2)
	w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
	grown := w.untilRunning(3)
	w.must(w.Scale(w.ctx, name, map[string]int{"a": 1}))
	shrunk := w.untilRunning(1)
	active, err := w.client.Tasks(w.ctx, realis.Query{TaskIDs: grown, Statuses: realis.ActiveStatuses()})
	w.must(err)
	if !slices.Equal(grown[:2], before) || shrunk[0] != before[0] || len(active) != 1 {
		t.Errorf("the tasks were %q, %q and %q, and %d are active", before, grown, shrunk, len(active))
	}
	w.stop()
}

func TestClusterALostTaskIsReplacedForFree(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	_, err := w.Start(w.ctx, job(retrying(script("a", 1, "sleep 600"), true, 0)))
	w.must(err)
	defer w.stop()
	lost := w.untilRunning(1)[0]
	err = w.client.ForceTaskState(w.ctx, lost, realis.StatusLost)
	if errors.Is(err, realis.ErrAuth) {
		t.Skipf("needs an administrator: %v", err)
	}
	w.must(err)
	// Aurora kills what is left of the task when Mesos next mentions it.
	w.must(w.client.ReconcileImplicit(w.ctx))
	id := w.untilRunning(1, lost)[0]
	w.wantTasks("a", "Running retried 1 counted 0")
	replacement, err := w.client.Tasks(w.ctx, realis.Query{TaskIDs: []string{id}})
	if err != nil || replacement[0].AncestorID != lost {
		t.Errorf("it runs as %+v, not as Aurora's own replacement: %v", replacement, err)
	}
}

func withLargeFile() *framework.Framework {
	content := bytes.Repeat([]byte("\x00\xff{{x}}\n"), 50_000)
	r := script("a", 2, fmt.Sprintf(`{ sha256sum || shasum -a 256; } <data/big 2>/dev/null | grep -q %x`, sha256.Sum256(content)))
	r.Task.Files = []framework.File{{Path: "data/big", Content: content}}
	return job(r)
}

func TestClusterFilesReachTheSandbox(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	f, small := withLargeFile(), script("b", 1, "./hello.sh")
	small.Task.Files = []framework.File{{Path: "hello.sh", Executable: true, Content: []byte("#!/bin/sh\necho hello\n")}}
	f.Spec.TaskRoles = append(f.Spec.TaskRoles, small)
	_, err := w.Controller.Run(w.ctx, f)
	w.must(err)
}

func TestFilesComeFromTheNextController(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	offer := w.scheduler.HoldOffers()
	_, err := w.Start(w.ctx, withLargeFile())
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptPreparing })
	w.must(w.Close())

	w.Controller = w.controller(w.config)
	offer()
	_, err = w.Controller.Run(w.ctx, withLargeFile())
	w.must(err)
	w.wantAurora(2, 0)
}

func TestACheckpointSurvivesASuspension(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	r := script("a", 1, `cd "$SUBSTORM_SHARED_DIR"; [ -e checkpoint ] && exit 0
		trap 'sleep 0.2; echo saved >checkpoint; exit 1' TERM; : >ready; sleep 600 & wait`)
	r.Task.HealthCheck = &framework.HealthCheck{Command: framework.Shell(`[ -e "$SUBSTORM_SHARED_DIR/ready" ]`), IntervalSeconds: new(1), InitialIntervalSeconds: new(600)}
	_, err := w.Start(w.ctx, job(r))
	w.must(err)
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateAttemptRunning })
	w.must(w.Suspend(w.ctx, name))
	w.until(func(s *framework.FrameworkStatus) bool { return s.State == framework.StateSuspended })
	if saved, _ := filepath.Glob(filepath.Join(w.config.SharedRoot, "*", "checkpoint")); len(saved) != 1 {
		t.Fatalf("checkpoints: %v", saved)
	}
	w.must(w.Resume(w.ctx, name))
	_, err = w.Wait(w.ctx, name)
	w.must(err)
}
