package framework_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func showLine(l framework.LogLine) string {
	text := fmt.Sprintf("%s[%d] %d.%d", l.TaskRole, l.Index, l.FrameworkAttempt, l.Attempt)
	switch {
	case l.End:
		return text + " end"
	case l.Partial:
		l.Text += "..."
	}
	return fmt.Sprintf("%s %s %s: %s", text, l.Process, l.Stream, l.Text)
}

func (w *world) logs(q framework.LogQuery) (lines []framework.LogLine, err error) {
	for line, err := range w.Logs(w.ctx, name, q) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func (w *world) wantLogs(q framework.LogQuery, want ...string) {
	w.Helper()
	lines, err := w.logs(q)
	w.must(err)
	var got []string
	for _, line := range lines {
		got = append(got, showLine(line))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("logs (-want +got):\n%s", diff)
	}
}

func (w *world) runToSuccess(f *framework.Framework) {
	w.Helper()
	_, err := w.Controller.Run(w.ctx, f)
	w.must(err)
}

// failsThreeTimes has a task that fails twice in Framework attempt 0, and once in attempt 1.
func failsThreeTimes() *framework.Framework {
	f := job(retrying(script("w", 1, `at=$FC_FRAMEWORK_ATTEMPT_ID.$FC_TASK_ATTEMPT_ID; echo "$at" | tee where; [ "$at" = 1.1 ]`), false, 1))
	f.Spec.RetryPolicy = framework.RetryPolicy{MaxRetryCount: 1, MinDelaySeconds: new(0.0)}
	return f
}

func TestLogsAndFetchReachEveryAttempt(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	w.runToSuccess(failsThreeTimes())
	line := func(at string) string { return "w[0] " + at + " main stdout: " + at }
	for at, selector := range map[string]framework.TaskSelector{
		"1.1": {},
		"1.0": {Attempt: new(0)},
		"0.1": {FrameworkAttempt: new(0)},
		"0.0": {TaskRole: "w", Index: new(0), FrameworkAttempt: new(0), Attempt: new(0)},
	} {
		w.wantLogs(framework.LogQuery{TaskSelector: selector}, line(at))
		w.wantLogs(framework.LogQuery{TaskSelector: selector, Follow: true}, line(at))
		var file strings.Builder
		n, err := w.Fetch(w.ctx, name, selector, "where", &file)
		w.must(err)
		w.wantText(fmt.Sprint(n, " ", file.String()), "4 "+at+"\n")
	}
	w.wantLogs(framework.LogQuery{AllAttempts: true}, line("0.0"), line("0.1"), line("1.0"), line("1.1"))

	for _, selector := range []framework.TaskSelector{{TaskRole: "x"}, {Index: new(1)}, {Index: new(-1)}, {Attempt: new(2)}, {FrameworkAttempt: new(2)}} {
		_, err := w.logs(framework.LogQuery{TaskSelector: selector})
		w.wantError(err, framework.ErrNoTask)
		_, err = w.Fetch(w.ctx, name, selector, "where", new(strings.Builder))
		w.wantError(err, framework.ErrNoTask)
	}
	_, err := w.logs(framework.LogQuery{Process: "x"})
	w.wantError(err, framework.ErrNoTask)
	_, err = w.Fetch(w.ctx, name, framework.TaskSelector{}, "missing", new(strings.Builder))
	w.wantError(err, realis.ErrNotFound)
}

func TestLogsFollowAcrossRetries(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	_, err := w.Start(w.ctx, failsThreeTimes())
	w.must(err)
	var want []string
	for _, at := range []string{"0.0", "0.1", "1.0", "1.1"} {
		want = append(want, "w[0] "+at+" main stdout: "+at, "w[0] "+at+" end")
	}
	w.wantLogs(framework.LogQuery{Follow: true, AllAttempts: true, MarkEnds: true}, want...)
}

func TestLogsNarrowByTaskProcessAndStream(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	two := script("two", 1, "")
	two.Task.Command, two.Task.Processes = framework.Command{}, []framework.Process{
		{Name: "first", Command: framework.Shell(`echo run; [ -e ran ] || { : >ran; exit 1; }`), MaxFailures: new(2), MinDuration: new(1)},
		{Name: "second", Command: framework.Shell(`printf 'a\n\nb'; echo oops >&2`)},
	}
	w.runToSuccess(job(two, script("many", 3, `echo "$FC_TASK_INDEX"`)))

	w.wantLogs(framework.LogQuery{FirstTasks: 2},
		"two[0] 0.0 first stdout: run", "two[0] 0.0 first stdout: run",
		"two[0] 0.0 second stdout: a", "two[0] 0.0 second stdout: ", "two[0] 0.0 second stdout: b...", "two[0] 0.0 second stderr: oops",
		"many[0] 0.0 main stdout: 0", "many[1] 0.0 main stdout: 1")
	w.wantLogs(framework.LogQuery{TaskSelector: framework.TaskSelector{Index: new(2)}}, "many[2] 0.0 main stdout: 2")
	w.wantLogs(framework.LogQuery{Stream: realis.Stderr}, "two[0] 0.0 second stderr: oops")
	w.wantLogs(framework.LogQuery{Process: "first", Tail: 5}, "two[0] 0.0 first stdout: run")
	w.wantLogs(framework.LogQuery{Process: "second", Stream: realis.Stdout, Tail: 2}, "two[0] 0.0 second stdout: ", "two[0] 0.0 second stdout: b...")
	_, err := w.Fetch(w.ctx, name, framework.TaskSelector{TaskRole: "many"}, "ran", new(strings.Builder))
	w.wantError(err, framework.ErrSeveralTasks)
}

func TestLogsKeepEveryByteOfLargeOutput(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	w.runToSuccess(job(script("w", 1, `head -c 600000 /dev/zero; printf '\377\r\n'; seq 100000`)))
	var want, got strings.Builder
	want.WriteString(strings.Repeat("\x00", 600000) + "\xff\r\n")
	for i := range 100000 {
		fmt.Fprintln(&want, i+1)
	}
	lines, err := w.logs(framework.LogQuery{})
	w.must(err)
	for _, line := range lines {
		if got.WriteString(line.Text); !line.Partial {
			got.WriteByte('\n')
		}
	}
	if got.String() != want.String() || len(lines) != 100003 {
		t.Errorf("got %d bytes in %d lines, want the %d that were written in 100003", got.Len(), len(lines), want.Len())
	}
	lines, err = w.logs(framework.LogQuery{Tail: 90000})
	w.must(err)
	w.wantText(fmt.Sprint(len(lines), " from ", lines[0].Text), "90000 from 10001")
}

func TestLogsFollowHoldsBackAnUnfinishedLine(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onLocal(t)
	_, err := w.Start(w.ctx, job(script("w", 1, `trap 'echo " halves"; exit' TERM; printf '1%%\r2%%' >&2; printf 'one\ntwo'; sleep 600 & wait`)))
	w.must(err)
	var got []string
	for line, err := range w.Logs(w.ctx, name, framework.LogQuery{Follow: true}) {
		w.must(err)
		if got = append(got, line.Text); len(got) == 2 {
			w.must(w.Stop(w.ctx, name))
		}
	}
	if diff := cmp.Diff(map[string]bool{"one": true, "1%": true, "two halves": true, "\r2%": true}, setOf(got)); diff != "" {
		t.Errorf("lines (-want +got):\n%s", diff)
	}
}

func setOf(texts []string) map[string]bool {
	set := map[string]bool{}
	for _, text := range texts {
		set[text] = true
	}
	return set
}

// observers stands in for those of simulated agents, where each task has written one line.
type observers struct {
	scheduler http.RoundTripper
	// lateUntil is when they learn of the tasks, and silent is a host that never answers.
	lateUntil time.Time
	silent    string

	mu                    sync.Mutex
	looks, underWay, most int
}

func (o *observers) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(r.URL.Host, "agent-") {
		return o.scheduler.RoundTrip(r)
	}
	id := r.URL.Query().Get("task_id")
	o.mu.Lock()
	if o.underWay++; id != "" {
		o.looks++
	}
	o.most = max(o.most, o.underWay)
	o.mu.Unlock()
	defer func() { o.mu.Lock(); o.underWay--; o.mu.Unlock() }()
	if r.URL.Hostname() == o.silent {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	time.Sleep(time.Millisecond)
	body := "hello\n"
	switch {
	case id != "" && time.Now().Before(o.lateUntil):
		body = "{}"
	case time.Now().Before(o.lateUntil):
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	case id != "":
		body = fmt.Sprintf(`{%q: {"main": {"process_run": 0, "state": "RUNNING"}}}`, id)
	case strings.HasSuffix(r.URL.Path, "stderr"):
		body = ""
	}
	reply := httptest.NewRecorder()
	fmt.Fprint(reply, body)
	return reply.Result(), nil
}

func simulateObservers(t *testing.T, test func(*world, *observers)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, ctx: t.Context(), scheduler: localtest.Start(t, local.Config{Simulate: true, InMemory: true})}
		config := w.scheduler.ClientConfig()
		transport := &http.Transport{DialContext: config.Dial}
		o := &observers{scheduler: transport}
		config.Transport, config.ObserverURL = o, ""
		var err error
		w.client, err = realis.New(config)
		w.must(err)
		t.Cleanup(func() { w.must(w.client.Close()); transport.CloseIdleConnections() })
		w.Controller = w.controller(framework.Config{Client: w.client, Aurora: framework.Aurora{Role: auroraRole}})
		test(w, o)
	})
}

func TestLogsBoundTheirRequests(t *testing.T) {
	slow.Test(t)
	simulateObservers(t, func(w *world, o *observers) {
		const tasks, seconds = 400, 5
		w.start(job(role("w", tasks)))
		ctx, cancel := context.WithTimeout(w.ctx, seconds*time.Second)
		defer cancel()
		w.ctx = ctx
		lines, err := w.logs(framework.LogQuery{Follow: true})
		w.wantError(err, context.DeadlineExceeded)
		if len(lines) != tasks || o.most != 8 || o.looks <= tasks || o.looks > tasks+seconds*128 {
			t.Errorf("%d lines from %d looks, %d at once; want one line a task, a first look at each and 128 a second, 8 at once", len(lines), o.looks, o.most)
		}
	})
}

func TestLogsWaitForAnObserverThatLearnsLate(t *testing.T) {
	for _, q := range []framework.LogQuery{{}, {Follow: true}} {
		simulateObservers(t, func(w *world, o *observers) {
			w.start(job(role("w", 1)))
			w.end("w", 0, 0)
			o.lateUntil = time.Now().Add(3 * time.Second)
			w.wantLogs(q, "w[0] 0.0 main stdout: hello")

			o.lateUntil = time.Now().Add(time.Hour) // the sandbox is gone
			_, err := w.logs(q)
			w.wantError(err, realis.ErrNotFound)
		})
	}
}

func TestFetchWaitsForAnObserverThatLearnsLate(t *testing.T) {
	for _, ended := range []bool{false, true} {
		simulateObservers(t, func(w *world, o *observers) {
			if w.start(job(role("w", 1))); ended {
				w.end("w", 0, 0)
			}
			o.lateUntil = time.Now().Add(3 * time.Second)
			var file strings.Builder
			_, err := w.Fetch(w.ctx, name, framework.TaskSelector{}, "result", &file)
			w.must(err)
			w.wantText(file.String(), "hello\n")

			o.lateUntil = time.Now().Add(time.Hour) // the sandbox is gone
			_, err = w.Fetch(w.ctx, name, framework.TaskSelector{}, "result", &file)
			w.wantError(err, realis.ErrNotFound)
		})
	}
}

func TestLogsGoOnPastASilentAgent(t *testing.T) {
	slow.Test(t)
	simulateObservers(t, func(w *world, o *observers) {
		spread := role("w", 200)
		spread.Task.Constraints = map[string]framework.Constraint{"host": {Limit: 50}}
		w.start(job(spread))
		o.silent = "agent-1"
		start, lines, failures := time.Now(), 0, 0
		for _, err := range w.Logs(w.ctx, name, framework.LogQuery{}) {
			if failure, ok := errors.AsType[*framework.LogError](err); ok {
				w.wantText(w.task("w", failure.Index).AttemptStatus.Host, o.silent)
				w.wantError(err, realis.ErrUnavailable)
				failures++
				continue
			}
			w.must(err)
			lines++
		}
		if took := time.Since(start); lines != 150 || failures != 50 || took > 15*time.Second {
			t.Errorf("%d lines and %d failures in %v; want 150 and 50, and one timeout", lines, failures, took)
		}
	})
}

func ExampleController_Logs() {
	client, disconnect := connect()
	defer disconnect()
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 100 * time.Millisecond})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = controller.Close() }()

	ctx := context.Background()
	if _, err := controller.Start(ctx, &framework.Framework{
		Metadata: framework.Metadata{Name: "hello"},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
			Name: "worker", Task: framework.Task{Command: framework.Shell("echo one; echo two")},
		}}},
	}); err != nil {
		fmt.Println(err)
		return
	}
	for line, err := range controller.Logs(ctx, "hello", framework.LogQuery{Follow: true}) {
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Printf("%s[%d] %s\n", line.TaskRole, line.Index, line.Text)
	}
	// Output:
	// worker[0] one
	// worker[0] two
}
