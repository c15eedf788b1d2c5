package realis_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

const (
	endedTask   = "www-data-test-job-0-00000000-0000-4000-8000-000000000000"
	unknownTask = "www-data-test-job-3-00000000-0000-4000-8000-000000000003"
)

func sandboxOf(t *testing.T, observer, scheduler http.Handler, taskID string) realis.Sandbox {
	n := newNetwork(t)
	n.serve("agent:1338", observer)
	n.serve("a:8081", scheduler)
	return n.client(realis.Config{}).Sandbox("agent", taskID)
}

func TestRecordedObserver(t *testing.T) {
	type exchange struct {
		Request struct {
			Path    string
			Headers map[string]string
		}
		Reply struct {
			Status  int
			Headers map[string]string
			Body    string
			Bytes   []byte `json:"body_base64"`
		}
	}
	recorded := slices.Concat(thermostest.Read[[]exchange](t, "observer/download.json"), thermostest.Read[[]exchange](t, "observer/process.json"))
	// The recording has one query for both tasks, and open ranges.
	observer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i := slices.IndexFunc(recorded, func(e exchange) bool {
			path, ids, _ := strings.Cut(e.Request.Path, "?task_id=")
			span := e.Request.Headers["Range"]
			return path == r.URL.Path && strings.Contains(ids, r.FormValue("task_id")) &&
				strings.HasPrefix(cmp.Or(r.Header.Get("Range"), "bytes=0-"), cmp.Or(span, "bytes=0-"))
		})
		if i < 0 {
			t.Errorf("no recording answers %s %v", r.URL, r.Header)
			return
		}
		reply := recorded[i].Reply
		for name, value := range reply.Headers {
			w.Header().Set(name, value)
		}
		page(reply.Status, reply.Body+string(reply.Bytes))(w, r)
	})
	synctest.Test(t, func(t *testing.T) {
		s, x := sandboxOf(t, observer, &stub{}, endedTask), t.Context()
		at := func(ms int64) time.Time { return time.UnixMilli(1798173610000 + ms) }
		processes := []realis.Process{
			{Name: "prep", State: realis.ProcessSuccess, Started: at(4335), Stopped: at(4388)},
			{Name: "side", State: realis.ProcessKilled, Started: at(4395), Stopped: at(7519)},
			{Name: "main", Run: 1, State: realis.ProcessFailed, Started: at(6528)},
		}
		if diff := gocmp.Diff(processes, must(s.Processes(x))); diff != "" {
			t.Error(diff)
		}
		var file bytes.Buffer
		must(s.Download(x, "./out//exit", &file))
		got := []realis.Chunk{
			{Data: file.Bytes()},
			must(s.ReadLog(x, realis.Log{Process: "prep", Run: realis.LastRun}, 0, 0)),
			must(s.ReadLog(x, realis.Log{Process: "prep"}, -11, 0)),
			must(s.ReadFile(x, "out/exit", 100, 0)),
		}
		want := []realis.Chunk{
			{Data: []byte("210\n")},
			{Data: []byte("a<b>&\"c\" hé \xff\n0123456789\n")},
			{Data: []byte("0123456789\n"), Offset: 15},
			{Data: []byte{}, Offset: 100},
		}
		if diff := gocmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		unknown := sandboxOf(t, observer, &stub{}, unknownTask)
		for _, err := range []error{
			second(s.Download(x, "nope", io.Discard)), second(s.ReadLog(x, realis.Log{Process: "never", Run: realis.LastRun}, 0, 0)),
			second(unknown.Processes(x)), second(unknown.ReadFile(x, "out/exit", 0, 0)),
		} {
			wantIs(t, err, realis.ErrNotFound)
		}
	})
}

func TestSandboxRequestsStayInTheSandboxAndCarryNoCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []string
		n, x := newNetwork(t), t.Context()
		for _, address := range []string{"agent:1338", "a:1338", "a:8081", "[::1]:99", "proxy:80"} {
			n.serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				got = append(got, strings.TrimSpace(r.Host+r.RequestURI+" "+r.Header.Get("Authorization")))
				_, _ = io.WriteString(w, "0123456789") // as a proxy that ignores Range would
			}))
		}
		for _, tc := range []struct {
			config realis.Config
			host   string
		}{
			{realis.Config{}, "agent"}, {realis.Config{}, "a"}, {realis.Config{ObserverPort: 99}, "::1"},
			{realis.Config{ObserverURL: "http://proxy/{host}/"}, "agent"}, {realis.Config{ObserverURL: "http://a:8081"}, "agent"},
		} {
			s := n.client(withPassword(tc.config)).Sandbox(tc.host, "t")
			if chunk := must(s.ReadFile(x, "a b/%2e?#", -4, 2)); string(chunk.Data) != "67" || chunk.Next() != 8 {
				t.Errorf("read %+v", chunk)
			}
		}
		c := n.client(realis.Config{})
		for _, err := range []error{
			second(c.Sandbox("agent", "t").ReadFile(x, "../stdout", 0, 0)), second(c.Sandbox("agent", "t").ReadFile(x, "/etc/passwd", 0, 0)),
			second(c.Sandbox("agent", "..").Processes(x)), second(c.Sandbox("agent", "t,u").Processes(x)), second(c.Sandbox("agent/x?", "t").Processes(x)),
			second(c.Sandbox("agent", "t").ReadLog(x, realis.Log{Process: ".."}, 0, 0)), c.Sandbox("agent", "t").FollowLog(x, realis.Log{}, 0, io.Discard),
		} {
			wantKind(t, err, realis.ErrInvalid)
		}
		wantIs(t, second(c.Sandbox("", "t").Processes(x)), realis.ErrNotFound)
		wantIs(t, c.Sandbox("", "t").FollowLog(x, realis.Log{Process: "main"}, 0, io.Discard), realis.ErrNotFound)
		wantKind(t, second(c.Sandbox("down", "t").Processes(x)), realis.ErrUnavailable)

		const path = "/download/t/a%20b/%252e%3F%23"
		want := []string{"agent:1338" + path, "a:1338" + path, "[::1]:99" + path, "proxy/agent" + path, "a:8081" + path + " " + aliceHeader}
		if diff := gocmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestADownloadMayBeSlowButNotSilentOrShort(t *testing.T) {
	for name, tc := range map[string]struct {
		pause time.Duration
		bytes int
		want  error
	}{"slow": {50 * time.Second, 5, nil}, "silent": {70 * time.Second, 5, realis.ErrUnavailable}, "short": {0, 4, realis.ErrUnavailable}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := sandboxOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Length", "5")
					for range tc.bytes {
						_, _ = io.WriteString(w, "x")
						_ = http.NewResponseController(w).Flush()
						time.Sleep(tc.pause)
					}
				}), &stub{}, "t")
				if n, err := s.Download(t.Context(), "model", io.Discard); !errors.Is(err, tc.want) || (err == nil) != (n == 5) {
					t.Errorf("got %d bytes and %v", n, err)
				}
				time.Sleep(time.Hour)
			})
		})
	}
}

// A moment is a task as it stands for one second.
type moment struct {
	status aurora.ScheduleStatus
	state  realis.ProcessState // of the last run of the process "main"; "down" makes the observer fail
	runs   []string            // each run's output
}

func playTask(t *testing.T, timeline []moment) realis.Sandbox {
	start := time.Now()
	observer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := atSecond(start, timeline)
		var run int
		_, err := fmt.Sscanf(r.URL.Path, "/download/t/.logs/main/%d/stderr", &run)
		switch {
		case now.state == "down":
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/j/processes" && now.runs == nil:
			fmt.Fprint(w, `{"t": {}}`)
		case r.URL.Path == "/j/processes":
			fmt.Fprintf(w, `{"t": {"main": {"state": %q, "process_run": %d}}}`, now.state, len(now.runs)-1)
		case err == nil && run < len(now.runs):
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(now.runs[run]))
		default:
			http.NotFound(w, r)
		}
	})
	return sandboxOf(t, observer, &stub{answer: func(rpc) *aurora.Response {
		return tasksResult(wireTask("t", 0, atSecond(start, timeline).status))
	}}, "t")
}

func TestFollowLog(t *testing.T) {
	const up, good, bad = realis.ProcessRunning, realis.ProcessSuccess, realis.ProcessFailed
	big := strings.Repeat("0123456789", 250_000)
	for name, tc := range map[string]struct {
		timeline []moment
		run      int
		offset   int64
		output   string
		want     error
		seconds  int
	}{
		"from before the start, through a second run": {timeline: []moment{
			{starting, "", nil}, {running, up, []string{""}}, {running, up, []string{"a\xff"}}, {running, bad, []string{"a\xffb"}},
			{running, up, []string{"a\xffb", "c"}}, {finished, good, []string{"a\xffb", "cd"}},
		}, output: "a\xffbcd", seconds: 6},
		"the tail of the last run":       {timeline: []moment{{finished, good, []string{"old", "12345"}}}, run: realis.LastRun, offset: -2, output: "45", seconds: 1},
		"more than one chunk":            {timeline: []moment{{finished, good, []string{big}}}, output: big, seconds: 1},
		"the observer learns of it late": {timeline: []moment{{finished, "", nil}, {finished, "", nil}, {finished, good, []string{"a"}}}, output: "a", seconds: 2},
		"the observer restarts":          {timeline: []moment{{running, up, []string{"a"}}, {running, "down", nil}, {finished, good, []string{"ab"}}}, output: "ab", seconds: 3},
		"the task is lost":               {timeline: []moment{{lost, up, []string{"a"}}}, output: "a", seconds: 11},
		"the process never starts":       {timeline: []moment{{failed, "", nil}}, want: realis.ErrNotFound, seconds: 10},
		"the agent is gone":              {timeline: []moment{{lost, "down", nil}}, want: realis.ErrUnavailable, seconds: 60},
		"it goes on":                     {timeline: []moment{{running, up, []string{"a"}}}, output: "a", want: context.DeadlineExceeded, seconds: 60},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var output strings.Builder
				s := playTask(t, tc.timeline)
				_ = waitFor(t, tc.want, tc.seconds, func(x ctx) error {
					return s.FollowLog(x, realis.Log{Process: "main", Stream: realis.Stderr, Run: tc.run}, tc.offset, &output)
				})
				if output.String() != tc.output {
					t.Errorf("copied %.40q, want %.40q", output.String(), tc.output)
				}
			})
		})
	}
	t.Run("the scheduler refuses to say whether it has ended", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := sandboxOf(t, page(http.StatusOK, "{}"), page(http.StatusUnauthorized, ""), "t")
			_ = waitFor(t, realis.ErrAuth, 0, func(x ctx) error { return s.FollowLog(x, realis.Log{Process: "main"}, 0, &strings.Builder{}) })
		})
	})
	t.Run("the writer fails", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := playTask(t, []moment{{running, up, []string{"a"}}})
			_ = waitFor(t, os.ErrInvalid, 0, func(x ctx) error {
				return s.FollowLog(x, realis.Log{Process: "main", Stream: realis.Stderr}, 0, (*os.File)(nil))
			})
		})
	})
}
