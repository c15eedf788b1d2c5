//go:build unix

package translate_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskapi"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

// filesOf serves a Framework that has had these versions, the present one last.
func filesOf(versions ...*spec.Framework) http.Handler {
	return taskapi.FileHandler(
		func(_ context.Context, id, sum string) (io.Reader, error) {
			for _, f := range versions {
				for _, file := range f.Spec.TaskRoles[0].Task.Files {
					if id == uid && file.SHA256 == sum {
						return bytes.NewReader(file.Content), nil
					}
				}
			}
			return nil, store.ErrNotFound
		},
		func(_ context.Context, id string) (*spec.Framework, error) {
			if id != uid {
				return nil, store.ErrNotFound
			}
			present := *versions[len(versions)-1]
			present.Metadata.Generation = int64(len(versions))
			for _, f := range versions[:len(versions)-1] {
				present.Spec.TaskRoles = slices.Concat(present.Spec.TaskRoles, f.Spec.TaskRoles)
			}
			present.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{{Name: present.Spec.TaskRoles[0].Name, Counts: spec.TaskCounts{Pending: 1}}}
			return &present, nil
		})
}

func servedJob(t *testing.T, f *spec.Framework, handler http.Handler) realis.Job {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return jobOf(t, f, firstLaunch, translate.Site{Endpoint: server.Listener.Addr().String()})
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func (r *running) expectFiles(files []spec.File) {
	r.t.Helper()
	for _, file := range files {
		info, err := os.Stat(filepath.Join(r.sandbox, file.Path))
		if err != nil || (info.Mode()&0o100 != 0) != file.Executable || r.read(file.Path) != string(file.Content) {
			r.t.Errorf("%q is not as it was sent: %v", file.Path, err)
		}
	}
}

func TestFilesArrive(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for way, more := range map[string][]spec.File{
		"embedded": nil,
		"listed":   {{Path: "large", Content: noise(3 << 20)}},
		"indexed":  manyFiles(60, 100),
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			files := append([]spec.File{
				{Path: "empty", Content: []byte{}},
				{Path: "-rf", Content: noise(1000)},
				{Path: "bin/deep/run", Executable: true, Content: []byte("#!/bin/sh\n")},
				{Path: " a\n/{{FC_TASK_INDEX}} {{x}} $(id) *'\"\\n\x01\x7f日本\n", Executable: true, Content: []byte("\r\n\r\n\x00")},
			}, more...)
			files = append(files, spec.File{Path: "last", Content: []byte("x")})
			f := frameworkOf(t, spec.Task{Files: files, Order: [][]string{{"second", "third"}}, Processes: []spec.Process{
				final(sh("final", "cat last >>trace")),
				daemon(ephemeral(sh("daemon", "cat last >>trace; : >up; sleep 600"))),
				sh("third", after("up")+"cat last >>trace"),
				// A second run must not put the files back.
				allowing(2, sh("first", "[ -e again ] || { : >again; chmod +x last; exit 1; }; [ -x last ] && chmod -x last")),
				sh("second", "cat last >>trace"),
			}})
			var requests atomic.Int32
			job := servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				filesOf(f).ServeHTTP(w, r)
			}))
			r := startJob(t, job).succeeds()
			r.expectFiles(files)
			r.expect("trace", "xxxx")
			r.expect(".logs/first/0/stderr", "")
			want := map[string]int{"embedded": 0, "listed": len(files), "indexed": len(files) + 1}[way]
			if got, streams := int(requests.Load()), translate.Streams(&f.Spec.TaskRoles[0].Task); got != want || streams != (want > 0) {
				t.Errorf("%d requests, want %d; Streams is %v", got, want, streams)
			}
		})
	}
}

func TestAFileIsServedOnlyWhileATaskThatHasItIsActive(t *testing.T) {
	f := frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: []spec.File{{Path: "key", Content: []byte("private")}}})
	f.Metadata.Generation = 2 // A change of spec must not open the files of one TaskRole for as long as another runs.
	role := f.Spec.TaskRoles[0]
	handler := taskapi.FileHandler(
		func(context.Context, string, string) (io.Reader, error) { return strings.NewReader("private"), nil },
		func(context.Context, string) (*spec.Framework, error) { return f, nil })
	other := spec.TaskRoleStatus{Name: "other", Counts: spec.TaskCounts{Running: 1}}
	for counts, want := range map[spec.TaskCounts]int{
		{Pending: 1}: 200, {Running: 1, Failed: 1}: 200, {Succeeded: 2}: 403, {Retrying: 1, Stopped: 1}: 403,
	} {
		f.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{{Name: role.Name, Counts: counts}, other}
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, taskapi.FilesPath+uid+"/"+role.Task.Files[0].SHA256, nil))
		if reply.Code != want || strings.Contains(reply.Body.String(), "private") != (want == 200) {
			t.Errorf("with %+v: HTTP %d, %s", counts, reply.Code, reply.Body)
		}
	}
}

func TestBadDownloadsAreRepeated(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	content := noise(100_000)
	for why, fault := range map[string]http.HandlerFunc{
		"cut short or damaged": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content[:50_000]) },
		"no reply":             func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"HTTP 503: the controller cannot read its store": taskapi.FileHandler(
			nil, func(context.Context, string) (*spec.Framework, error) { return nil, errors.New("locked") }).ServeHTTP,
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			f := frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: []spec.File{{Path: "model", Content: content}}})
			var mended atomic.Bool
			job := servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if mended.Load() {
					filesOf(f).ServeHTTP(w, r)
				} else {
					fault(w, r)
				}
			}))
			r := startJob(t, job)
			r.await(".logs/main/0/stderr", why)
			r.reaches(realis.StatusStarting)
			mended.Store(true)
			r.succeeds().expectFiles(f.Spec.TaskRoles[0].Task.Files)
		})
	}
}

func TestATaskSaysWhatItIsDownloading(t *testing.T) {
	t.Parallel()
	f := frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: []spec.File{{Path: "data.bin", Content: noise(100_000)}}})
	seen, release := context.WithCancel(t.Context())
	defer release()
	r := startJob(t, servedJob(t, f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-seen.Done()
		filesOf(f).ServeHTTP(w, r)
	})))
	r.await(".substorm/activity", "downloading data.bin")
	release()
	r.succeeds().expect(".substorm/activity", "")
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func waitingTask() spec.Task {
	return spec.Task{Files: manyFiles(1, 5000), Processes: []spec.Process{
		allowing(3, sh("main", "echo ran >trace")), daemon(sh("daemon", "echo ran >trace")), final(sh("final", "echo ran >trace")),
	}}
}

func TestUnreachableControllerIsATransientFailure(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	silent := httptest.NewServer(http.HandlerFunc(hangUp))
	t.Cleanup(silent.Close)
	for name, endpoint := range map[string]string{"no reply": silent.Listener.Addr().String(), "no connection": "127.0.0.1:not-a-port"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := jobOf(t, frameworkOf(t, waitingTask()), firstLaunch, translate.Site{Endpoint: endpoint})
			job.Task.Executor.Data = strings.Replace(job.Task.Executor.Data, "_patience=600", "_patience=1", 1)
			r := startJob(t, job)
			r.failsWith(200, "agents must reach the address that it advertises\n")
			r.await(".logs/main/0/stderr", "cannot get ./src/0/part-0 from the controller at "+endpoint)
			if said := r.read(".logs/main/0/stderr"); strings.Contains(said, "/dev/tcp") {
				t.Errorf("the cause is given in bash's words: %s", said)
			}
			r.expect("trace", "")
			r.expect(".logs/main/1/stderr", "")
		})
	}
}

func TestKillWhileWaitingForFiles(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	job := servedJob(t, frameworkOf(t, waitingTask()), http.HandlerFunc(hangUp))
	r := startJob(t, job)
	r.await(".logs/main/0/stderr", "trying again")
	r.kill()
	r.reaches(realis.StatusKilled)
	r.expect("trace", "")
	r.expect(".logs/final/0/stderr", "substorm: skipped, because no other process was started\n")
}

func TestTaskOfAnEarlierSpec(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	version := func(files []spec.File) *spec.Framework {
		return frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: files})
	}
	listed, indexed, present := version(manyFiles(3, 5000)), version(manyFiles(100, 0)), version(manyFiles(3, 6000))
	job := servedJob(t, listed, filesOf(listed, present))
	startJob(t, job).succeeds().expectFiles(listed.Spec.TaskRoles[0].Task.Files)
	job = servedJob(t, indexed, filesOf(listed, present))
	startJob(t, job).failsWith(200, "files have changed since this task was launched")
}

func TestHandlerServesOnlyTheFrameworksOwnFiles(t *testing.T) {
	t.Parallel()
	f := frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: manyFiles(1, 10)})
	sum := f.Spec.TaskRoles[0].Task.Files[0].SHA256
	for request, want := range map[string]int{
		"GET /files/" + uid + "/" + sum: http.StatusOK,
		"PUT /files/" + uid + "/" + sum: http.StatusMethodNotAllowed,
		"GET /files/other/" + sum:       http.StatusNotFound,
		"GET /files/" + uid + "/":       http.StatusNotFound,
		"GET /files/" + uid + "/abc":    http.StatusForbidden,
	} {
		method, path, _ := strings.Cut(request, " ")
		reply := httptest.NewRecorder()
		filesOf(f).ServeHTTP(reply, httptest.NewRequest(method, path, nil))
		if reply.Code != want {
			t.Errorf("%s: got %d, want %d", request, reply.Code, want)
		}
	}
}
