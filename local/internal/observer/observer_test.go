package observer_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/local/internal/executor"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/local/internal/observer"
	"github.com/substorm-dev/substorm/thermos"
)

// host is an executor and an observer that share a work directory.
type host struct {
	t       *testing.T
	workDir string
	agent   *executor.Agent
	server  *httptest.Server
}

func newHost(t *testing.T) *host {
	h := &host{t: t, workDir: t.TempDir()}
	var err error
	if h.agent, err = executor.New(executor.Config{WorkDir: h.workDir}); err != nil {
		t.Fatal(err)
	}
	h.server = httptest.NewServer(observer.New(h.workDir))
	t.Cleanup(func() {
		h.server.Close()
		if err := h.agent.Close(); err != nil {
			t.Error(err)
		}
	})
	return h
}

// launch returns a function that waits for the task's end.
func (h *host) launch(task executor.Task) func() {
	done := make(chan struct{})
	h.agent.Launch(task, func(s executor.Status) {
		if s.State.Terminal() {
			close(done)
		}
	})
	return func() {
		select {
		case <-done:
		case <-time.After(time.Minute):
			h.t.Fatalf("%s did not end", task.ID)
		}
	}
}

// run runs a command as the process "main" of the task "t".
func (h *host) run(command string) {
	data, err := thermos.Executor{Task: thermos.Task{
		Processes: []thermos.Process{{Name: "main", Cmdline: "set -e; " + command}},
		Resources: thermos.Resources{CPU: 1, RAM: thermos.GiB, Disk: thermos.GiB},
	}}.Encode()
	if err != nil {
		h.t.Fatal(err)
	}
	h.launch(executor.Task{ID: "t", Data: data})()
	if got := h.get("/j/process/t/main", nil).body; !strings.Contains(got, "SUCCESS") {
		h.t.Fatalf("the command failed: %s", got)
	}
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (h *host) get(path string, headers map[string]string) reply {
	h.t.Helper()
	request, err := http.NewRequest(http.MethodGet, h.server.URL+path, nil)
	if err != nil {
		h.t.Fatal(err)
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := h.server.Client().Do(request)
	if err != nil {
		h.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		h.t.Fatal(err)
	}
	return reply{response.StatusCode, response.Header, string(body)}
}

type exchange struct {
	Note    string
	Request struct {
		Path    string
		Headers map[string]string
	}
	Reply struct {
		Status    int
		Headers   map[string]string
		Body      *string
		Bytes     []byte `json:"body_base64"`
		Omitted   string `json:"body_omitted"`
		ErrorText string `json:"error_text"`
	}
}

var (
	// Times and sizes differ from run to run; whether they are there, and are zero, does not.
	nonZero = regexp.MustCompile(`^(\w+_time|\w+_timestamp|disk|ram|rss|vms)=[1-9][\d.]*$`)
	// These may or may not be zero for a live process.
	anyValue = regexp.MustCompile(`^(user|system|cpu|nice)=-?[\d.]+$|^(status)="(?:running|sleeping|disk-sleep)"$`)
	// Without /proc, nothing is known about a live process.
	fromProc = regexp.MustCompile(`^(status|ram|rss|vms|threads|nice)=.*`)
)

// facts flattens JSON to sorted lines, with what varies made constant.
func facts(path, key string, raw json.RawMessage) (lines []string) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	var text string
	switch {
	case json.Unmarshal(raw, &fields) == nil && len(fields) > 0:
		for name, value := range fields {
			lines = append(lines, facts(path+key+"/", name, value)...)
		}
	case json.Unmarshal(raw, &items) == nil && len(items) > 0:
		for i, value := range items {
			lines = append(lines, facts(path+key+"/", fmt.Sprint(i), value)...)
		}
	default:
		line := key + "=" + string(raw)
		if raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
			line = fmt.Sprintf("%s=%q", key, text)
		}
		if runtime.GOOS != "linux" {
			line = fromProc.ReplaceAllString(line, "$1")
		}
		lines = []string{path + anyValue.ReplaceAllString(nonZero.ReplaceAllString(line, "$1>0"), "$1$2")}
	}
	slices.Sort(lines)
	return lines
}

func (h *host) replay(x exchange) {
	got, want := h.get(x.Request.Path, x.Request.Headers), x.Reply
	var diff string
	switch {
	case got.status != want.Status:
		diff = cmp.Diff(want.Status, got.status)
	case want.Body != nil && strings.HasPrefix(x.Request.Path, "/j/"):
		diff = cmp.Diff(facts("", "", json.RawMessage(*want.Body)), facts("", "", json.RawMessage(got.body)))
	case want.Body != nil:
		diff = cmp.Diff(*want.Body, got.body)
	case want.Bytes != nil:
		diff = cmp.Diff(string(want.Bytes), got.body)
	case want.ErrorText == "":
		diff = cmp.Diff(want.Omitted, fmt.Sprintf("%d bytes", len(got.body)))
	case !strings.Contains(got.body, want.ErrorText):
		diff = cmp.Diff(want.ErrorText, got.body)
	}
	for name, value := range want.Headers {
		diff += cmp.Diff(value, got.header.Get(name))
	}
	if diff != "" {
		h.t.Errorf("%s %s (-recorded +here)\n%s", x.Note, x.Request.Path, diff)
	}
}

func TestRecordedExchanges(t *testing.T) {
	slow.Test(t)
	h := newHost(t)
	launches := thermostest.Read[[]thermostest.Launch](t, "observer/_tasks.json")
	var waits []func()
	for _, l := range launches[:3] { // the fourth is never launched
		waits = append(waits, h.launch(executor.Task{ID: l.TaskID, Role: "www-data", Instance: l.Instance, Ports: l.Ports, Data: l.Data()}))
	}
	waits[0]()
	waits[2]()
	live := launches[1].TaskID
	for deadline := time.Now().Add(time.Minute); !strings.Contains(h.get("/logdata/"+live+"/main/0/stdout?offset=0", nil).body, "up on"); {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the second task did not come up")
		}
	}

	var exchanges []exchange
	for _, name := range []string{"download", "filedata", "logdata", "process", "task"} {
		exchanges = append(exchanges, thermostest.Read[[]exchange](t, "observer/"+name+".json")...)
	}
	last := len(exchanges) - 1 // was recorded after the second task finished
	for _, x := range exchanges[:last] {
		h.replay(x)
	}
	dir, err := checkpoint.For(h.workDir, live)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir.Sandbox(), "stop"), nil, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	waits[1]()
	// The observer needs nothing of the executor but its files.
	if err := h.agent.Close(); err != nil {
		t.Fatal(err)
	}
	h.replay(exchanges[last])
}

func TestNothingOutsideTheSandboxIsServed(t *testing.T) {
	h := newHost(t)
	outside := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(outside, []byte("private"), 0o644); err != nil {
		t.Fatal(err)
	}
	h.run(`echo inside > file; ln -s file near; ln -s "$PWD/file" far; mkfifo fifo; ln -s loop loop
		mkdir ../sandbox2; echo private | tee ../private > ../sandbox2/private
		ln -s .. up; ln -s ../private relative; ln -s ` + thermos.Quote(outside) + ` absolute
		ln -sf ` + thermos.Quote(outside) + ` .logs/main/0/stderr`)

	for _, name := range []string{"file", "near", "far", ".logs/../file"} {
		if got := h.get("/download/t/"+name, nil); got.body != "inside\n" {
			t.Errorf("%s: got %v", name, got)
		}
	}
	for _, target := range []string{
		"t/../private", "t/%2e%2e/private", "t/..%2fprivate", "t/../sandbox2/private", "t/up/private", "t/relative",
		"t/absolute", "t/" + outside, "t/fifo", "t/loop", "t/file%00", "t/.logs", "../t/private", "./t/private",
	} {
		if got := h.get("/download/"+target, nil); got.status != http.StatusNotFound {
			t.Errorf("download %s: got %v", target, got)
		}
		if got := h.get("/filedata/"+target+"?offset=0", nil); got.body != "{}" {
			t.Errorf("filedata %s: got %v", target, got)
		}
	}
	if got := h.get("/logdata/t/main/0/stderr?offset=0", nil); got.body != "{}" {
		t.Errorf("a log that is a link: got %v", got)
	}
}

func TestASandboxReplacedByALinkIsNotServed(t *testing.T) {
	h := newHost(t)
	h.run(`cd ..; echo private > private; mv sandbox old; ln -s . sandbox`)
	if got := h.get("/download/t/private", nil); got.status != http.StatusNotFound {
		t.Errorf("got %v", got)
	}
}

func TestRanges(t *testing.T) {
	h := newHost(t)
	h.run(`printf 0123456789 > digits; : > empty`)
	for spec, want := range map[string]string{
		"2-4": "234", "7-": "789", "-3": "789", "-99": "0123456789", "8-9223372036854775807": "89", "20-,1-2,4-5": "12",
		"10-": "", "5-2": "", "-0": "", "x": "", "--1": "",
	} {
		got := h.get("/download/t/digits", map[string]string{"Range": "bytes=" + spec})
		if refused := got.status == http.StatusRequestedRangeNotSatisfiable; refused != (want == "") || !refused && got.body != want {
			t.Errorf("%s: got %v, want %q", spec, got, want)
		}
	}
	if got := h.get("/download/t/empty", map[string]string{"Range": "bytes=0-"}); got.status != http.StatusRequestedRangeNotSatisfiable {
		t.Errorf("a range of an empty file: got %v", got)
	}
}

func TestFileDataReplacesBadTextAsPythonDoes(t *testing.T) {
	h := newHost(t)
	h.run(`printf '\0\033\177\\ \xf0\x9f\x99\x82 \xe4\xb8 \xff\xfe \xef\xbf\xbd \xf0\x9f\x99' > text`)
	const want = `{"length": 23, "data": "\u0000\u001b\u007f\\ \ud83d\ude42 \ufffd \ufffd\ufffd \ufffd \ufffd", "offset": 0}`
	if got := h.get("/filedata/t/text?offset=0", nil).body; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
