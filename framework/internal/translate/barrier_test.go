//go:build unix

package translate_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/barrier"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func gangOf(t *testing.T, timeout int, task spec.Task) *spec.Framework {
	t.Helper()
	r := task.Roster
	task.Roster = spec.Roster{}
	f := frameworkOf(t, task)
	f.Spec.Barrier, f.Spec.TaskRoles[0].Task.Roster = &spec.Barrier{TimeoutSeconds: &timeout}, r
	return f
}

// fixed is a store of one Framework that never changes.
type fixed struct{ *spec.Framework }

func (f fixed) Load(context.Context, string) (*store.Snapshot, error) {
	return &store.Snapshot{Record: &record.Record{Framework: *f.Framework}}, nil
}

func (fixed) Head(context.Context, store.Ref) (*store.Head, error) {
	return &store.Head{}, nil
}

// releasing lets whichever task asks pass, as worker 0 on the first of these hosts.
func releasing(f *spec.Framework, hosts ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		placed, role := f.Clone(), spec.TaskRoleStatus{Name: "worker"}
		for i, host := range hosts {
			role.TaskStatuses = append(role.TaskStatuses, spec.TaskStatus{Index: i, AttemptStatus: spec.TaskAttemptStatus{Host: host}})
		}
		role.TaskStatuses[0].AttemptStatus.AuroraTaskID = filepath.Base(r.URL.Path)
		placed.Status.AttemptStatus = spec.FrameworkAttemptStatus{
			Barrier: &spec.BarrierStatus{PassTime: time.Now()}, TaskRoleStatuses: []spec.TaskRoleStatus{role},
		}
		server := barrier.Server{
			Store: fixed{placed}, PollInterval: time.Hour,
			Arrive:    func(_, _, _ string) bool { return true },
			Subscribe: func(...string) (<-chan struct{}, func()) { return nil, func() {} },
		}
		server.ServeHTTP(w, r)
	}
}

// everyKind has a process of each kind, and each adds a line to a file.
func everyKind(line string) []spec.Process {
	note := "echo " + line + " >>trace"
	return []spec.Process{
		final(sh("final", note)), daemon(ephemeral(sh("daemon", note+"; : >up; sleep 600"))),
		allowing(3, sh("first", note)), sh("beside", after("up")+note),
	}
}

func TestTheBarriersTextArrivesUnchanged(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const odd = " $(touch evaluated) `touch evaluated` a[$(touch evaluated)] *'\"\\n{{x}}\x01\x7f日本\r\n"
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("hidden"), 0o644); err != nil {
		t.Fatal(err)
	}
	f := gangOf(t, 600, spec.Task{
		Env: map[string]string{"OWN": "task"}, EnvFromFile: map[string]string{"TOKEN": secret},
		Roster: spec.Roster{
			Env:   map[string]string{"HOST": "{{host}}", "SECONDS": "{{host}}", "a.b": "", "OWN": "roster", "TOKEN": "roster", "RANK": "{{index+7}}", "PEERS": "{{needs 2}}"},
			Files: map[string]string{"-d/" + odd: roster.Escape(odd), "empty": "", "run": "#!/bin/sh\necho {{count}} >counted\n"},
		},
		HealthCheck: &spec.HealthCheck{Command: spec.Shell(`echo "$RANK" >checked`)},
		Processes: []spec.Process{
			{Name: "env", Command: spec.Exec("env", "-0", "ARG=$(RANK) $(FB_WORKER_IPS) $(FB_NONE_IPS)"), WorkingDir: "d$(RANK)", ExpandVariables: true},
			sh("then", after("checked")+"./run && [ -d d7 ] && [ ! -x empty ] && [ -f empty ] && [ ! -e evaluated ]"),
		},
	})
	r := startJob(t, servedJob(t, f, releasing(f, odd, "b"))).succeeds()
	env := environment(r.read(".logs/env/0/stdout"))
	for name, want := range map[string]string{
		"HOST": odd, "SECONDS": odd, "a.b": "", "OWN": "task", "TOKEN": "hidden",
		"FB_WORKER_IPS": odd + ",b", "ARG": "7 " + odd + ",b $(FB_NONE_IPS)",
	} {
		if got, set := env[name]; got != want || !set {
			t.Errorf("%s is %q (set: %v), want %q", name, got, set, want)
		}
	}
	if got, set := env["PEERS"]; set {
		t.Errorf("a variable that needs two tasks is %q for one", got)
	}
	r.expect("-d/"+odd, odd)
	r.expect("counted", "1\n")
	r.expect("checked", "7\n")
	r.expect(".logs/env/0/stderr", "")
	if document := r.read("framework.json"); !strings.HasPrefix(document, `{"apiVersion"`) || !strings.HasSuffix(document, "}}}\n") {
		t.Errorf("framework.json has %q", document)
	}
}

func TestNoProcessStartsBeforeAWholeRelease(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	f := gangOf(t, 600, spec.Task{Processes: everyKind("$FB_WORKER_IPS"), Order: [][]string{}})
	var open atomic.Bool
	r := startJob(t, servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		releasing(f, "h")(reply, r)
		if w.Header().Set("Content-Length", fmt.Sprint(reply.Body.Len())); !open.Load() {
			reply.Body.Truncate(reply.Body.Len() - 1)
		}
		_, _ = reply.Body.WriteTo(w)
	})))
	r.await(".logs/first/0/stderr", "the reply was cut short")
	r.reaches(realis.StatusStarting)
	r.expect("trace", "")
	open.Store(true)
	r.succeeds().expect("trace", "h\nh\nh\nh\n")
}

func TestATaskGivesUpAtTheBarrier(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for status, want := range map[int]struct {
		timeout, code int
		tail          string
	}{
		http.StatusConflict:            {1, 201, "timed out after 1 s: why"},
		http.StatusNotFound:            {1, 200, "(HTTP 404: why); it must be running"},
		http.StatusGone:                {600, 200, "substorm: not started: barrier: why"},
		http.StatusUnprocessableEntity: {600, 210, "barrier: why"},
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			f := gangOf(t, want.timeout, spec.Task{Processes: everyKind("ran"), Order: [][]string{}, HideLogTail: true})
			r := startJob(t, servedJob(t, f, answering(status)))
			r.failsWith(want.code, want.tail)
			r.expect("trace", "")
			r.expect(".logs/first/1/stderr", "")
		})
	}
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, "why")
	}
}

func TestATaskWaitsForAsLongAsTheControllerKeepsTime(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	f := gangOf(t, 1, spec.Task{Command: spec.Shell("true")})
	var asked atomic.Int32
	r := startJob(t, servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) <= 4 {
			answering(http.StatusAccepted)(w, r)
		} else {
			releasing(f, "h")(w, r)
		}
	})))
	r.succeeds().expect(".logs/main/0/stderr", "substorm: waiting at the barrier: why\n")
}

func TestAListTooLongForAVariableIsInAFile(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const fits = 128<<10 - len("FB_WORKER_IPS=") - 1
	for _, size := range []int{fits, fits + 1} {
		f, host := gangOf(t, 600, spec.Task{Command: spec.Shell(`printf %s "${FB_WORKER_IPS-unset}" >got`)}), strings.Repeat("h", size)
		r := startJob(t, servedJob(t, f, releasing(f, host))).succeeds()
		got, file, told := r.read("got"), r.read(".substorm/lists/FB_WORKER_IPS"), strings.Contains(r.read(".logs/main/0/stderr"), "not set: FB_WORKER_IPS")
		if size == fits && (got != host || file != "" || told) || size > fits && (got != "unset" || file != host || !told) {
			t.Errorf("of %d bytes, the variable has %d and the file %d; told: %v", size, len(got), len(file), told)
		}
	}
}

func TestCheckNamesAFaultInTheRoster(t *testing.T) {
	t.Parallel()
	one := func(name, text string) map[string]string { return map[string]string{name: text} }
	for field, task := range map[string]spec.Task{
		"roster.env.A":                {Roster: spec.Roster{Env: one("A", "{{hots}}")}},
		"roster.env.B":                {Roster: spec.Roster{Env: one("B", "{{count ps}}")}},
		"roster.files.a":              {Roster: spec.Roster{Files: one("a", "{{port}}")}},
		"roster.files.large":          {Roster: spec.Roster{Files: one("large", "{{each worker}}"+strings.Repeat("{{host}}", 300)+"{{end}}")}},
		"roster.files..substorm/x":    {Roster: spec.Roster{Files: one(".substorm/x", "")}},
		"roster.files.framework.json": {Roster: spec.Roster{Files: one("framework.json", "")}},
		"roster.files.a/b":            {Roster: spec.Roster{Files: one("a/b", "")}, Files: []spec.File{{Path: "a", Content: []byte{}}}},
		"files[0]":                    {Files: []spec.File{{Path: "framework.json", Content: []byte{}}}},
		"fetch[0]":                    {Fetch: []spec.Fetch{{URI: "https://example.com/framework.json"}}},
	} {
		task.Command = spec.Shell("true")
		f := gangOf(t, 600, task)
		f.Spec.TaskRoles[0].TaskNumber = new(1000)
		expectFault(t, f, "spec.taskRoles[0].task."+field)
	}

	f := gangOf(t, 600, spec.Task{Command: spec.Shell("true"), Ports: []string{"ips"}})
	f.Spec.TaskRoles = append(f.Spec.TaskRoles, f.Spec.TaskRoles[0])
	f.Spec.TaskRoles[1].Name = "worker-addresses"
	expectFault(t, f, "spec.taskRoles[1].name")
}
