package local_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// wantLast waits until a task's latest status and message match a pattern.
func (r rig) wantLast(taskID, pattern string) {
	r.Helper()
	r.eventually("the task is "+pattern, func() bool {
		task := must(r.client.Tasks(r.ctx, realis.Query{TaskIDs: []string{taskID}}))[0]
		last := task.Events[len(task.Events)-1]
		got := fmt.Sprintf("%s: %s", last.Status, last.Message)
		matches := regexp.MustCompile("(?s)^" + pattern + "$").MatchString(got)
		if !matches && task.Status.Terminal() {
			r.Fatalf("the task is %q, want %q", got, pattern)
		}
		return matches
	})
}

func (r rig) launch(job realis.Job) realis.Task { return r.tasks(r.create(job))[0] }

func TestWhatMesosSaysOfATaskThatItRemoves(t *testing.T) {
	for how, want := range map[local.Removal]string{
		local.AgentShutDown: "LOST: Agent agent-0 removed: the agent unregistered",
		local.AgentGone:     "LOST: Agent has been marked gone",
		local.AgentDrained:  "KILLED: Instructed to kill task.",
	} {
		simulate(t, local.Config{}, func(r rig) {
			job := newJob("a", 1)
			id := r.launch(job).ID
			check(r, r.RemoveTask(id, how))
			r.wantLast(id, want)
			equal(r, r.count(job, realis.StatusRunning), 1)
			failsWith(r, r.RemoveTask(id, how), "on no agent")
			failsWith(r, r.RemoveTask(r.activeTask(job, 0), 9), "not a Removal")
		})
	}
}

func TestAShutDownGivesLittleGrace(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r, mark := newRig(t, local.Config{Timing: local.Timing{Second: 200 * time.Millisecond}}), filepath.Join(t.TempDir(), "mark")
	task := r.launch(shellJob("a", 1, "trap 'touch "+mark+"' TERM; echo $$; while :; do sleep .05; done"))
	pid := must(strconv.Atoi(r.firstLine(task)))
	check(t, r.RemoveTask(task.ID, local.AgentShutDown))
	r.eventually("it has had SIGTERM, and is gone", func() bool {
		_, err := os.Stat(mark)
		return err == nil && !alive(pid)
	})
}

func TestAPartitionedTaskGoesOnUnheard(t *testing.T) {
	t.Parallel()
	r, end := newRig(t, local.Config{}), filepath.Join(t.TempDir(), "end")
	job := shellJob("a", 1, "until [ -e "+end+" ]; do sleep .02; done; exit 3")
	job.Task.PartitionPolicy = &realis.PartitionPolicy{}
	task := r.launch(job)
	r.wantLast(task.ID, "RUNNING: .*")
	must(r.PartitionTask(task.ID))()
	r.wantLast(task.ID, "RUNNING: Unreachable agent re-reregistered")

	heal := must(r.PartitionTask(task.ID))
	check(t, os.WriteFile(end, nil, 0o600))
	r.eventually("its process fails", func() bool {
		return must(r.client.Sandbox(task.Host, task.ID).Processes(r.ctx))[0].State == realis.ProcessFailed
	})
	r.wantLast(task.ID, "PARTITIONED: health check timed out")
	heal()
	r.wantLast(task.ID, "FAILED: .*")
	_, err := r.PartitionTask(task.ID)
	failsWith(t, err, "on no agent")
}

func TestMesosEndsATaskOverItsDiskAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{Timing: local.Timing{QuotaInterval: 10 * time.Millisecond}})
	job := shellJob("a", 1, "trap '' TERM; head -c 2000000 /dev/urandom >../beside; sleep 600")
	job.Task.Resources.DiskMB = 1
	r.wantLast(r.launch(job).ID, `FAILED: Disk usage \(\d+KB\) exceeds quota \(1MB\)`)
}

func TestWhatMesosSaysOfAFetch(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			<-r.Context().Done()
		}
		fmt.Fprint(w, "not an archive")
	}))
	defer server.Close()
	const failed = "FAILED: Failed to launch container: Failed to fetch all URIs for container '[-0-9a-f]{36}': "
	for path, want := range map[string]string{
		"/slow":        failed + "terminated with signal Killed",
		"/it's":        failed + "exited with status 1",
		`/a\b`:         failed + "exited with status 1",
		"/a.tgz":       failed + "exited with status 1",
		"/a.tgz?key=1": "FINISHED: .*", // it is not unpacked
	} {
		var timing local.Timing
		if path == "/slow" {
			timing.FetchTimeout = 20 * time.Millisecond
		}
		r, job := newRig(t, local.Config{Timing: timing}), shellJob("a", 1, "[ -f '../a.tgz?key=1' ]")
		job.Task.Fetch = []realis.FetchURI{{URI: server.URL + path, Extract: true}}
		r.wantLast(r.launch(job).ID, want)
	}
}

func TestAuroraGivesUpAfterFiveMinutes(t *testing.T) {
	simulate(t, local.Config{}, func(r rig) {
		dying := r.launch(newJob("dying", 1))
		defer r.HoldKills()()
		defer r.DropLaunches()()
		assigned := r.launch(newJob("assigned", 1))
		must(r.client.KillJob(r.ctx, dying.Job, ""))
		begun := time.Now()
		for _, id := range []string{dying.ID, assigned.ID} {
			time.Sleep(time.Until(begun.Add(5*time.Minute - time.Second)))
			r.wantLast(id, "LOST: Task timed out")
			equal(r, time.Since(begun).Round(time.Second), 5*time.Minute)
		}
	})
}

func TestANumericAttributeHasJavasSpelling(t *testing.T) {
	simulate(t, local.Config{Agents: 1, Attributes: []map[string]string{{"rack": "1,20240131,b"}}}, func(r rig) {
		for value, want := range map[string]string{"1": "0:PENDING", "1.0": "0:RUNNING"} {
			job := newJob("a"+value, 1)
			job.Task.Constraints = []realis.Constraint{{Name: "rack", Values: []string{value}}}
			r.expect(r.create(job), want)
		}
		equal(r, fmt.Sprint(must(r.client.Offers(r.ctx))[0].Attributes["rack"]), "[1.0 2.0240131E7 b]")
	})
}

func TestCloseRemovesDirectoriesThatNobodyMayEnter(t *testing.T) {
	t.Parallel()
	r := newRig(t, local.Config{})
	r.wantLast(r.launch(shellJob("a", 1, "mkdir -p a/b/c && touch a/b/c/d && chmod 0 a/b/c a/b a")).ID, "FINISHED: .*")
	check(t, r.Close())
	if _, err := os.Stat(r.WorkDir()); err == nil {
		t.Error("the work directory is still there")
	}
}
