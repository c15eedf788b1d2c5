//go:build unix

package framework_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// barrierWorld runs real processes on oneLargeTask.
type barrierWorld struct {
	*world
	// runs gets a line from each command that starts.
	runs string
}

func newBarrierWorld(t *testing.T) barrierWorld {
	t.Helper()
	t.Parallel()
	config := oneLargeTask
	config.Timing = quickSeconds.Timing
	scheduler, client := localtest.New(t, config)
	w := worldOn(t, clustertest.Cluster{Client: client, Embedded: scheduler, Role: auroraRole})
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithTimeout(w.ctx, 2*time.Minute)
	t.Cleanup(cancel)
	return barrierWorld{w, filepath.Join(t.TempDir(), "runs")}
}

// member notes its name and the addresses of the role "a", and then runs a script.
func (w barrierWorld) member(roleName string, tasks int, then string) framework.TaskRole {
	r := script(roleName, tasks, `echo "$FC_TASKROLE_NAME$FC_TASK_INDEX $FB_A_ADDRESSES" >>"$RUNS"; `+
		`seen() { until [ "$(wc -l <"$RUNS")" -ge "$1" ]; do sleep .05; done; }; `+then)
	r.Task.Ports, r.Task.Env = []string{"rpc"}, map[string]string{"RUNS": w.runs}
	return r
}

func (w barrierWorld) eventually(what string, holds func() bool) {
	w.Helper()
	for ; !holds(); time.Sleep(20 * time.Millisecond) {
		if w.ctx.Err() != nil {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w barrierWorld) awaitStderr(taskID, text string) {
	w.Helper()
	w.eventually(taskID+" says "+text, func() bool {
		log, _ := os.ReadFile(filepath.Join(w.scheduler.WorkDir(), "tasks", taskID, "sandbox/.logs/main/0/stderr"))
		return strings.Contains(string(log), text)
	})
}

func (w barrierWorld) ran() []string {
	text, _ := os.ReadFile(w.runs)
	return slices.Sorted(strings.Lines(string(text)))
}

func (w barrierWorld) wantRuns(want ...string) {
	w.Helper()
	for i := range want {
		want[i] += "\n"
	}
	if slices.Sort(want); !slices.Equal(w.ran(), want) {
		w.Fatalf("these ran: %q, want %q", w.ran(), want)
	}
}

func addressOf(task framework.TaskStatus) string {
	return fmt.Sprint(task.AttemptStatus.Host, ":", task.AttemptStatus.Ports["rpc"])
}

func (w barrierWorld) addresses() string {
	return addressOf(w.task("a", 0)) + "," + addressOf(w.task("a", 1))
}

func (w barrierWorld) begin(f *framework.Framework) {
	w.Helper()
	_, err := w.Start(w.ctx, f)
	w.must(err)
	w.eventually("a is placed", func() bool {
		a := w.status().AttemptStatus.TaskRole("a")
		return a != nil && !slices.ContainsFunc(a.TaskStatuses, func(t framework.TaskStatus) bool { return t.AttemptStatus.Host == "" })
	})
}

func (w barrierWorld) succeed() {
	w.Helper()
	_, err := w.Wait(w.ctx, name)
	w.must(err)
}

func TestTasksWaitAtTheBarrierThroughAControllerRestart(t *testing.T) {
	slow.Test(t)
	w := newBarrierWorld(t)
	free := w.occupy()
	w.begin(behindBarrier(600, job(w.member("a", 2, ""), large(w.member("b", 1, "")))))
	w.awaitStderr(w.taskID("a", 0), "the gang lacks 1 of its tasks: b[0] (")
	if status := w.task("a", 0).AttemptStatus.AuroraStatus; status != string(realis.StatusStarting) {
		t.Errorf("a task that waits is %s", status)
	}
	waiter := w.taskID("a", 1)
	w.must(w.Close())
	w.awaitStderr(waiter, "cannot reach the controller")
	free()
	w.wantRuns()

	w.Controller = w.controller(w.config)
	w.must(w.Adopt(w.ctx, name))
	w.succeed()
	w.wantRuns("a0 "+w.addresses(), "a1 "+w.addresses(), "b0 "+w.addresses())
}

func TestALoneRetryPassesTheBarrierAgain(t *testing.T) {
	slow.Test(t)
	w := newBarrierWorld(t)
	a := w.member("a", 2, `seen 2; [ "$FC_TASK_INDEX$FC_TASK_ATTEMPT_ID" != 10 ] && seen 3`)
	a.Task.RetryPolicy.MaxRetryCount = 1
	w.begin(behindBarrier(600, job(a)))
	w.succeed()
	history, err := w.History(w.ctx, name)
	w.must(err)
	before := addressOf(w.task("a", 0)) + "," + addressOf(history.Tasks[0].TaskStatus)
	w.wantRuns("a0 "+before, "a1 "+before, "a1 "+w.addresses())
}

func TestARestartedGangGetsItsNewAddresses(t *testing.T) {
	slow.Test(t)
	w := newBarrierWorld(t)
	a := w.member("a", 2, `seen 2; exit $((1-FC_FRAMEWORK_ATTEMPT_ID))`)
	a.Task.RetryPolicy.MaxRetryCount = 1
	w.begin(behindBarrier(600, gang(a)))
	w.succeed()
	history, err := w.History(w.ctx, name)
	w.must(err)
	old := history.Tasks[:2]
	slices.SortFunc(old, func(a, b framework.TaskAttempt) int { return a.Index - b.Index })
	before := addressOf(old[0].TaskStatus) + "," + addressOf(old[1].TaskStatus)
	if before == w.addresses() {
		t.Fatalf("both attempts had %s", before)
	}
	w.wantRuns("a0 "+before, "a1 "+before, "a0 "+w.addresses(), "a1 "+w.addresses())
}

func TestAReplacementThatIsNotAdoptedRunsNoCommand(t *testing.T) {
	slow.Test(t)
	w := newBarrierWorld(t)
	// The loss ends neither the attempt nor, by a retry, leads to an adoption.
	w.begin(behindBarrier(600, job(completing(w.member("a", 2, `seen 3`), framework.Never, framework.Never))))
	w.eventually("both run", func() bool { return len(w.ran()) == 2 })
	lost, spare := w.taskID("a", 1), w.scheduler.Stall("killTasks")
	w.must(w.scheduler.LoseTask(lost))
	var replacement string
	w.eventually("it is replaced", func() bool {
		for _, task := range w.auroraTasks() {
			if task.AncestorID == lost {
				replacement = task.ID
			}
		}
		return replacement != ""
	})
	w.awaitStderr(replacement, "has not taken this Aurora task")
	if b := w.status().AttemptStatus.Barrier; b.Missing != 0 {
		t.Errorf("the barrier is not open: %+v", b)
	}
	spare()
	w.eventually("it is killed", func() bool { return len(w.auroraTasks(realis.ActiveStatuses()...)) == 1 })
	w.wantRuns("a0 "+w.addresses(), "a1 "+w.addresses())
}

func TestATaskThatCannotReachTheControllerSaysSo(t *testing.T) {
	slow.Test(t)
	w := newBarrierWorld(t)
	// Whoever has the advertised port hangs up.
	stranger, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	defer func() { _ = stranger.Close() }()
	go func() {
		for conn, err := stranger.Accept(); err == nil; conn, err = stranger.Accept() {
			_ = conn.Close()
		}
	}()
	w.config.Listen = func(ctx context.Context, network, address string) (net.Listener, error) {
		l, err := new(pipes).listen(ctx, network, address)
		return misplaced{l, stranger.Addr()}, err
	}
	w.Controller = w.controller(w.config)
	final, _ := w.Controller.Run(w.ctx, behindBarrier(1, job(w.member("a", 1, ""))))
	w.want("Completed 200 by a[0]")
	said := final.Status.AttemptStatus.CompletionStatus.Exit.LogTail
	w.wantText(said, "cannot reach the controller at "+stranger.Addr().String())
	w.wantText(said, "the address that it advertises")
	w.wantRuns()
}

// misplaced is a listener that is not where it says.
type misplaced struct {
	net.Listener
	address net.Addr
}

func (l misplaced) Addr() net.Addr { return l.address }
