package executor_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/local/internal/executor"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tarOf gives each regular file its own name for content.
func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		content := ""
		if h.Mode = 0o755; h.Typeflag == 0 {
			content = h.Name
		}
		h.Size = int64(len(content))
		must(t, w.WriteHeader(&h))
		fmt.Fprint(w, content)
	}
	must(t, w.Close())
	return out.Bytes()
}

func gzipOf(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(t, err, w.Close())
	return out.Bytes()
}

func source(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, data, 0o755))
	return path
}

func fetching(t *testing.T, command string, uris ...executor.URI) *launched {
	return newAgent(t, fast).launch(t, executor.Task{Fetch: uris, Data: document(t, nil, shell(command))})
}

func TestFetchedFilesLandBesideTheSandbox(t *testing.T) {
	t.Parallel()
	bundle := gzipOf(t, tarOf(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "app/run"},
		tar.Header{Name: "app/soft", Typeflag: tar.TypeSymlink, Linkname: "run"},
		tar.Header{Name: "app/hard", Typeflag: tar.TypeLink, Linkname: "app/run"}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bundle) }))
	defer server.Close()
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	entry, err := w.Create("data/zipped")
	must(t, err)
	fmt.Fprint(entry, "zip")
	must(t, w.Close())

	task := fetching(t, "[ -x ../script ] && [ -x ../app/run ]",
		executor.URI{Value: source(t, "script", []byte("plain")), Extract: true},
		executor.URI{Value: "file://" + source(t, "a", []byte("renamed")), OutputFile: "deep/b"},
		executor.URI{Value: server.URL + "/get?id=1", OutputFile: "bundle.tgz", Extract: true},
		executor.URI{Value: source(t, "kept.tar", tarOf(t, tar.Header{Name: "packed"}))},
		executor.URI{Value: source(t, "one.gz", gzipOf(t, []byte("gz"))), Extract: true},
		executor.URI{Value: "file://localhost" + source(t, "a.zip", zipped.Bytes()), Extract: true})
	task.wantEnd(finished)
	for name, want := range map[string]string{
		"script": "plain", "deep/b": "renamed", "bundle.tgz": string(bundle), "app/soft": "app/run", "app/hard": "app/run",
		"packed": "absent", "one": "gz", "data/zipped": "zip", "sandbox/script": "absent",
	} {
		task.wantFile("../"+name, want)
	}
}

func TestOtherCompressions(t *testing.T) {
	t.Parallel()
	for program, name := range map[string]string{"xz": "a.tar.xz", "bzip2": "a.tbz2"} {
		t.Run(program, func(t *testing.T) {
			compress := exec.Command(program, "-c")
			compress.Stdin = bytes.NewReader(tarOf(t, tar.Header{Name: "inner"}))
			data, err := compress.Output()
			if errors.Is(err, exec.ErrNotFound) {
				t.Skip("needs " + program)
			}
			must(t, err)
			fetching(t, "grep inner ../inner", executor.URI{Value: source(t, name, data), Extract: true}).wantEnd(finished)
		})
	}
}

func TestAFailedFetchFailsTheTaskBeforeItStarts(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	outside := t.TempDir()
	archive := func(headers ...tar.Header) executor.URI {
		return executor.URI{Value: source(t, "a.tar", tarOf(t, headers...)), Extract: true}
	}
	whole := gzipOf(t, tarOf(t, tar.Header{Name: "a"}))
	for uri, want := range map[executor.URI]string{
		{Value: server.URL + "/a"}:                                         "404",
		{Value: filepath.Join(outside, "missing")}:                         "no such file",
		{Value: outside}:                                                   "not a regular file",
		{Value: "relative"}:                                                "not an absolute path",
		{Value: source(t, "a", nil), OutputFile: "../a"}:                   "inside the executor's directory",
		{Value: source(t, "cut.tgz", whole[:len(whole)-4]), Extract: true}: io.ErrUnexpectedEOF.Error(),
		archive(tar.Header{Name: "../a"}):                                  "escapes",
		archive(tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: outside}, tar.Header{Name: "out/a"}): "escapes",
	} {
		task := fetching(t, "true", uri)
		got := task.end()
		stderr, _ := os.ReadFile(task.dir.Join("stderr"))
		if len(task.statuses) != 1 || got.State != executor.Failed ||
			!strings.HasPrefix(got.Message, "Failed to launch container: Failed to fetch all URIs") || !strings.Contains(string(stderr), want) {
			t.Errorf("%v: got %v", uri, task.statuses)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("%v was written outside", entries)
	}
}

func TestAKillInterruptsAFetch(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
	}))
	defer server.Close()
	task := fetching(t, "true", executor.URI{Value: server.URL + "/a"})
	<-asked
	task.kill()
	task.wantEnd(executor.Status{State: executor.Killed, Message: "Killed before delivery to the executor"})
}
