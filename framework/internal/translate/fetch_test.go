//go:build unix

package translate_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func archive(t *testing.T) string {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	if err := errors.Join(w.AddFS(os.DirFS("scripts")), w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestFetchedFilesAreTheTasksOwn(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "tar")
	for _, runtime := range []spec.ContainerRuntime{"", spec.RuntimeMesos} {
		task := spec.Task{
			Command: spec.Shell("cat 'the file'; .data/b; test -s wrapper.sh -a ! -L wrapper.sh -a ! -L 'the file' -a ! -e sandbox -a ! -e .fetched-0"),
			Fetch: []spec.Fetch{
				{URI: writeTemp(t, "a")},
				{URI: "file://" + writeTemp(t, "#!/bin/sh\nprintf b"), OutputFile: ".data/b", Executable: true},
				{URI: writeTemp(t, archive(t)), OutputFile: "code.tar", Extract: true},
			},
		}
		if runtime == spec.RuntimeMesos {
			task.Image = "debian"
		}
		startJob(t, jobOf(t, frameworkOf(t, task), firstLaunch, translate.Site{Runtime: runtime})).succeeds().expect(stdout, "ab")
	}
}

func TestDownloads(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "curl", "tar")
	release, packed := make(chan struct{}), archive(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-release:
		case <-req.Context().Done():
		}
		if req.URL.RawQuery != `sig=a'b\c[1]` {
			http.NotFound(w, req)
			return
		}
		_, _ = w.Write([]byte(packed))
	}))
	t.Cleanup(server.Close)

	r := start(t, spec.Task{Command: spec.Shell("test -s code.tar -a -s wrapper.sh"), Fetch: []spec.Fetch{{URI: server.URL + `/code.tar?sig=a'b\c[1]`, Extract: true}}})
	r.await(report.ActivityFile, "fetching code.tar")
	if status := r.task().Status; status != realis.StatusStarting {
		t.Errorf("during the download the task is %s", status)
	}
	close(release)
	r.succeeds().expect(report.ActivityFile, "")

	start(t, spec.Task{Command: spec.Shell("test -s 'é b'"), Fetch: []spec.Fetch{{URI: server.URL + `/é b?sig=a'b\c[1]`}}}).succeeds()

	got := start(t, spec.Task{Command: spec.Shell("true"), Fetch: []spec.Fetch{{URI: server.URL + "/none"}}}).fails()
	if got.ExitCode != spec.CodeFetchFailed || !strings.Contains(got.LogTail, server.URL+"/none") || !strings.Contains(got.LogTail, "404") {
		t.Errorf("got %+v", got)
	}
	start(t, spec.Task{Command: spec.Shell("true"), Fetch: []spec.Fetch{{URI: writeTemp(t, "text"), OutputFile: "a.tgz", Extract: true}}}).
		failsWith(spec.CodeFetchFailed, "cannot unpack")
}

func TestAPasswordInAnAddressGoesToNoProxy(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "curl")
	answering := func(text string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(text)) }))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	origin, proxy := answering("origin "), answering("proxy ")
	f := frameworkOf(t, spec.Task{Command: spec.Shell("cat a b c"), Fetch: []spec.Fetch{
		{URI: "http://" + origin + "/a"}, {URI: "http://ann:sesame@" + origin + "/b"}, {URI: "http://ann:sesame@" + origin + "/c", Cache: true},
	}})
	site := translate.Site{RuntimeEnv: map[string]string{"HOME": t.TempDir(), "http_proxy": "http://" + proxy}}
	startJob(t, jobOf(t, f, firstLaunch, site)).succeeds().expect(stdout, "proxy origin origin ")
}

func TestACachedDownloadIsRepeatedOnlyIfItHasChanged(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	needs(t, "curl")
	var version, sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		reply := httptest.NewRecorder()
		changed, content := time.Unix(1e9+1000*version.Load(), 0), strings.Repeat("v", int(version.Load()))
		if http.ServeContent(reply, req, "", changed, strings.NewReader(content)); reply.Code == http.StatusOK {
			sent.Add(1)
		}
		http.ServeContent(w, req, "", changed, strings.NewReader(content))
	}))
	t.Cleanup(server.Close)
	f := frameworkOf(t, spec.Task{Command: spec.Shell("cat data; echo spoilt >data"), Fetch: []spec.Fetch{{URI: server.URL + "/data", Cache: true}}})
	job := jobOf(t, f, firstLaunch, translate.Site{RuntimeEnv: map[string]string{"HOME": t.TempDir()}})
	for _, n := range []int64{1, 1, 2} {
		version.Store(n)
		startJob(t, job).succeeds().expect(stdout, strings.Repeat("v", int(n)))
		if sent.Load() != n {
			t.Errorf("after version %d the file was sent %d times", n, sent.Load())
		}
	}
}

func TestFilesWinOverWhatIsFetched(t *testing.T) {
	t.Parallel()
	source := writeTemp(t, "old")
	if err := os.Chmod(source, 0o444); err != nil {
		t.Fatal(err)
	}
	start(t, spec.Task{
		Command: spec.Shell("cat a"), Fetch: []spec.Fetch{{URI: source, OutputFile: "a"}}, Files: []spec.File{{Path: "a", Content: []byte("new")}},
	}).succeeds().expect(stdout, "new")
}
