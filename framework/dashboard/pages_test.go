package dashboard_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestWorkHasMineFirstAndEveryFilter(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("good").Exit(0)
		w.On("bad").Exit(3)
		w.On("slow").Forever()
		shared := job("a-shared", "slow", 1)
		shared.Metadata.SharedWith, shared.Metadata.Labels = ada.Groups, map[string]string{"team": "speech"}
		w.submit(bob, shared)
		w.submit(bob, job("a-secret", "good", 1))
		for _, o := range []spec.Object{job("broken", "bad", 1), job("done", "good", 1), yearly("yearly")} {
			w.submit(ada, o)
		}
		w.Pass(time.Minute)
		v := w.signedIn(ada)
		v.get("/").has(200, "Yours, under way", "yearly", "Yours, finished", "Failed broken", "bad[0]: process main exited with code 3", "Other people's", "a-shared").lacks("a-secret")
		for query, want := range map[string]string{
			"q=ROK": "broken", "state=failed": "broken", "state=running": "a-shared", "state=waiting": "yearly", "kind=Schedule": "yearly",
			"user=bob": "a-shared", "label=team%3Dspeech": "a-shared", "user=ada&state=succeeded": "done",
		} {
			if page := v.get("/?"+query).has(200, want); strings.Count(page.body, "runs/") != 1 {
				w.Errorf("%s finds more than %s: %s", query, want, page.text())
			}
		}
		v.get("/?label=a+in").has(400, "label selector")
		v.get("/runs/default/missing").has(404, "There is nothing here")
		v.get("/queues").has(200, "No queues")
	})
}

func TestWorkShowsTheLatestFailureWhateverItsName(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("long").Sleep(10 * time.Minute).Exit(3)
		w.On("good").Exit(0)
		w.submit(ada, job("zebra", "long", 1))
		for i := range 41 {
			w.submit(ada, job(fmt.Sprintf("job-%02d", i), "good", 1))
		}
		w.Pass(15 * time.Minute)
		w.signedIn(ada).get("/").has(200, "Yours, finished", "Failed zebra", "Succeeded job-", "These are the newest")
	})
}

func TestASearchGoesOnPastOnePage(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		for i := range 1600 {
			f := job(fmt.Sprintf("job-%04d", i), "worker", 1)
			f.Spec.ExecutionType = spec.ExecutionCreate
			w.submit(ada, f)
			if i == 1299 {
				w.Pass(time.Minute) // so that it is not among those that changed last, which the first page looks at too
			}
		}
		v := w.signedIn(ada)
		byName := v.get("/").has(200, "job-1599", "job-1560").lacks("job-1559").follow("List all, by name")
		byName.has(200, "job-0000", "job-0039").lacks("job-0040").follow("More").has(200, "job-0040").lacks("job-0039")
		v.get("/?q=1299&user=ada").has(200, "None so far").follow("Search the rest").has(200, "job-1299")
		v.get("/?q=job-1299").has(200, "Held job-1299")
	})
}

func TestAFailedRunIsExplainedRetriedAndDeleted(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Index(1).Print(markup).Sleep(time.Minute).Exit(7)
		w.On("worker").Forever()
		f := job("train", "worker", 2)
		f.Spec.Description, f.Spec.TaskRoles[0].Task.Env = markup, map[string]string{"RATE": "1"}
		w.submit(ada, f)
		w.Pass(5 * time.Minute)
		f.Spec.TaskRoles[0].Task.Env["RATE"] = markup
		w.submit(ada, f)
		w.Pass(5 * time.Minute)
		v := w.signedIn(ada)
		page := v.get("/").follow("train").lacks("<script>ran", "<img src=x").has(200,
			"Failed with code 7", "Run 2", "worker[1], attempt 0", markup, "Roles", "Timeline", "Task attempts", "Processes",
			"What changed since run 1", `env.RATE "1"`, "Runs of this name", "Spec", "taskNumber: 2")
		v.get(page.address(`data-part="([^"]*)"`)).has(200, "worker[1] main Failed 1 1m0s 7")
		page.follow("Run 1").has(200, "Run 2 is the latest").lacks(`value="retry"`)
		page.press("retry").has(200, "Run 3")
		page.press("retry").has(409)
		w.Pass(5 * time.Minute)
		v.get("/runs/default/train").press("delete").has(200, "No work yet")
	})
}

func TestARunIsSuspendedResumedAndStopped(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("server").Forever()
		f := job("web", "server", 1)
		f.Spec.TaskRoles[0].Task.Ports = []string{"http"}
		w.submit(ada, f)
		v := w.signedIn(ada)
		for _, step := range [][3]string{{"web: Running", "Endpoints Task Port Address server[0] http", "suspend"}, {"web: Suspended", "Why it waits", "resume"}, {"web: Running", "", "stop"}} {
			w.Pass(time.Minute)
			v.get("/runs/default/web").has(200, step[0], step[1]).press(step[2]).has(200)
		}
		w.Pass(time.Minute)
		v.get("/runs/default/web").has(200, "web: Stopped", "Stopped by ada")
	})
}

func TestALargeRunShowsTheTaskToBlame(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("shard").Index(40).Print("bad shard").Sleep(time.Minute).Exit(2)
		w.On("shard").Index(30).Forever()
		w.On("shard").Exit(0)
		w.submit(ada, job("shards", "shard", 41))
		w.Pass(30 * time.Second)
		w.signedIn(ada).get("/runs/default/shards").has(200, "shard[0] 0 ✓ Succeeded", "shard[30] 0 ► Running").lacks("shard[29]")
		w.Pass(5 * time.Minute)
		page := w.signedIn(ada).get("/runs/default/shards").has(200, "Deciding failure shard[40]", "bad shard", "Of 41 tasks").lacks("shard[32]")
		page.follow("shard").follow("Next").has(200, "Listed are shard[32] to shard[40]", "Previous").lacks("shard[31]")
	})
}

func TestOutputGoesOnThroughARetryAndFilesAreOnlyDownloaded(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Attempt(0).Print(strings.Repeat("early\n", 1000) + "last of the first").Sleep(time.Hour).PrintErr("dying").Exit(1)
		w.On("worker").Print("again").WriteFile("out/page.html", markup).Forever()
		f := job("train", "worker", 1)
		f.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = 1
		w.submit(ada, f)
		w.Pass(time.Minute)
		v := w.signedIn(ada)
		page := v.get("/runs/default/train").follow("worker[0]").has(200, "Logs and files")
		var batch struct {
			Lines  []struct{ From, Text string }
			Cursor string
		}
		next := func() string {
			must(0, json.Unmarshal([]byte(v.get(page.address(`data-lines="([^"]*)"`)+"&after="+batch.Cursor).body), &batch))
			return fmt.Sprint(batch.Lines)
		}
		if got := next(); len(batch.Lines) != 300 || !strings.HasSuffix(got, "last of the first}]") {
			w.Errorf("it opens with %s", got)
		}
		w.Pass(2 * time.Hour)
		if got := next() + next(); got != "[{Attempt 0, process main dying} {Attempt 1, process main again}][]" {
			w.Errorf("it goes on with %s", got)
		}
		const task = "?role=worker&index=0"
		if whole := v.get("/runs/default/train/task" + task + "&run=1&attempt=0").follow("Download all of this output").body; strings.Count(whole, "\n") != 1002 {
			w.Errorf("the first attempt's output is %q", whole)
		}
		file := v.get("/runs/default/train/file" + task + "&path=out/page.html")
		if h := file.header; file.body != markup || h.Get("Content-Type") != "application/octet-stream" || h.Get("Content-Disposition") != "attachment; filename=page.html" {
			w.Errorf("the file is %q, with %v", file.body, h)
		}
		v.get("/runs/default/train/file"+task+"&path=missing").has(404, `no file "missing"`)
		v.get("/runs/default/train/task?role=worker&index=x").has(400, "a number from 0")
		v.get("/runs/default/train/task?role=worker&index=1").has(404, "worker[1]")
	})
}

func TestParentsLeadToTheirChildren(t *testing.T) {
	simulate(t, func(w *world) {
		trial := 8
		w.On("train").Do(func(p *frameworktest.Process) { trial++; p.Printf("loss=20\nloss=%d\n", trial) })
		w.On("stage").Print("no such table").Exit(1)
		w.On("firing").Exit(0)
		e := search("tune")
		e.Spec.ParallelTrialCount = new(1)
		for _, o := range []spec.Object{e, stages("churn"), yearly("yearly")} {
			w.submit(ada, o)
		}
		v := w.signedIn(ada)
		v.get("/runs/default/yearly").has(200, "Next runs", "-06-01 00:00:00 UTC", "It has not fired yet").press("trigger")
		w.Pass(10 * time.Minute)
		v.get("/runs/default/yearly").has(200, "Past runs", "Succeeded", "by a trigger").press("suspend").has(200, "None is due")
		v.get("/runs/default/churn").has(200, "no such table", "Graph", "prepare: Failed", "publish: Skipped").follow("Open this stage").lacks(`value="retry"`).follow("its parent").has(200, "churn: Failed")
		page := v.get("/runs/default/tune").has(200, "Best trial loss = 9", "Learning curves", "Objective by parameter")
		page.follow("Open this trial").has(200, "Metrics")
		page.follow("loss").has(200, "Succeeded 9 ", "Succeeded 10 ", "Succeeded 11 ").follow("loss").has(200, "Succeeded 11 ", "Succeeded 10 ", "Succeeded 9 ")
	})
}

func TestATriggerThatIsSentAgainFiresOnceAndItsFiringCanBeRetried(t *testing.T) {
	simulate(t, func(w *world) {
		var fired atomic.Int32
		w.On("firing").Do(func(*frameworktest.Process) { fired.Add(1) }).Exit(1)
		w.submit(ada, yearly("yearly"))
		v := w.signedIn(ada)
		const run = "/runs/default/yearly"
		for presses := 1; presses <= 2; presses++ {
			form := "verb=trigger&key=" + path.Base(v.get(run).address(`name="key" value="([^"]*)"`))
			v.post(run, form).has(200)
			v.post(run, form).has(200)
			w.Pass(time.Minute)
			if int(fired.Load()) != presses {
				w.Fatalf("%d presses have fired it %d times", presses, fired.Load())
			}
		}
		v.get(v.get(run).address(`href="([^"]*/yearly-[^"]*)"`)).press("retry").has(200, "Run 2")
	})
}

// stalled is a reader who takes nothing until it is closed.
type stalled struct {
	http.ResponseWriter
	begun  *atomic.Int32
	closed chan struct{}
}

func (s stalled) Write(p []byte) (int, error) {
	s.begun.Add(1)
	<-s.closed
	return len(p), nil
}

func TestDownloadsTakeTurnsAndHoldUpNoPage(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").WriteFile("model", "weights").Forever()
		w.submit(ada, job("train", "worker", 1))
		w.Pass(time.Minute)
		token, closed := "Bearer "+tokenFor(w.Context(), w.service, ada), make(chan struct{})
		var begun atomic.Int32
		for range 17 {
			r := httptest.NewRequestWithContext(w.Context(), http.MethodGet, "/runs/default/train/file?role=worker&index=0&path=model", nil)
			r.Header.Set("Authorization", token)
			go w.replicas[1].ServeHTTP(stalled{httptest.NewRecorder(), &begun, closed}, r)
		}
		w.Pass(time.Second)
		w.stranger().get("/", "Authorization", token).has(200, "train")
		atOnce := begun.Load()
		close(closed)
		if w.Pass(time.Second); atOnce != 16 || begun.Load() != 17 {
			w.Errorf("%d downloads began at once, and %d in all", atOnce, begun.Load())
		}
	})
}

func TestQueuesShowWhoWaitsAndForWhat(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Forever()
		must(0, w.service.SetQueues(w.Context(), queue.Config{Root: queue.Queue{SubmitACL: "*", Queues: []queue.Queue{
			{Name: "research", Guaranteed: queue.Resources{MilliCPU: 1000}, Max: queue.Quota{queue.MilliCPU: 2000}},
		}}}))
		for i, name := range []string{"first", "hidden", "third"} {
			f, user := job(name, "worker", 2), ada
			if f.Spec.Queue = "root.research"; i == 1 {
				user = bob
			}
			w.submit(user, f)
			w.Pass(time.Minute)
		}
		v := w.signedIn(ada)
		page := v.get("/queues").has(200, "research 1 2 vcore 2 1 2", "Who waits", "1 not shared with you bob", "2 default/third ada", "2 vcore").lacks("default/hidden")
		page.follow("default/third").has(200, "Queued", "Why it waits", "the max of queue root.research")
		page.follow("research").has(200, "third", "first")
		v.get("/?queue=other").has(200, "Nothing matches")
	})
}
