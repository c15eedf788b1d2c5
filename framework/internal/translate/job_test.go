package translate_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const uid = "0f8fad5b-d9cb-469f-a165-70867728950e"

var firstLaunch = record.Launch{Name: "job", TaskRole: "worker", Count: 1, Generation: 1}

// frameworkOf returns a valid Framework with the one TaskRole "worker".
func frameworkOf(t testing.TB, task spec.Task) *spec.Framework {
	t.Helper()
	f := &spec.Framework{
		Metadata: spec.Metadata{Name: "demo", UID: uid},
		Spec:     spec.FrameworkSpec{Aurora: spec.Aurora{Role: "www-data"}, TaskRoles: []spec.TaskRole{{Name: "worker", Task: task}}},
	}
	f.SetDefaults()
	if err := f.Validate(); err != nil {
		t.Fatal(err)
	}
	return f
}

func jobOf(t testing.TB, f *spec.Framework, l record.Launch, site translate.Site) realis.Job {
	t.Helper()
	if err := translate.Check(f); err != nil {
		t.Fatal(err)
	}
	job, err := translate.Job(f, l, site)
	if err == nil {
		document, decodeErr := thermos.Decode(job.Task.Executor.Data)
		err = errors.Join(job.Validate(), decodeErr, document.Validate())
	}
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func manyFiles(n, size int) []spec.File {
	files := make([]spec.File, n)
	for i := range files {
		files[i] = spec.File{Path: fmt.Sprintf("src/%d/part-%d", i%7, i), Content: bytes.Repeat([]byte{byte(i)}, size+i)}
	}
	return files
}

// readable prints a job with its scripts on lines of their own.
func readable(t *testing.T, job realis.Job) string {
	t.Helper()
	document, err := thermos.Decode(job.Task.Executor.Data)
	if err != nil {
		t.Fatal(err)
	}
	var scripts strings.Builder
	for i := range document.Task.Processes {
		p := &document.Task.Processes[i]
		fmt.Fprintf(&scripts, "\n-- process %s --\n%s\n", p.Name, p.Cmdline)
		p.Cmdline = "below"
	}
	if h := document.HealthCheck; h != nil {
		fmt.Fprintf(&scripts, "\n-- check --\n%s\n", h.Shell)
		h.Shell = "below"
	}
	job.Task.Executor.Data = "below"
	text, err := json.MarshalIndent(struct {
		Job      realis.Job
		Document thermos.Executor
	}{job, document}, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return string(text) + "\n" + scripts.String()
}

func TestGoldenJobs(t *testing.T) {
	tasks := map[string]spec.Task{
		"command": {Command: spec.Shell("true")},
		"processes": {
			Processes: []spec.Process{
				{Name: "proxy", Command: spec.Exec("proxy", "--port=$(PORT_WEB_UI)"), Daemon: true, Ephemeral: true, ExpandVariables: true},
				{Name: "train", Command: spec.Shell("./train.sh {{FC_TASK_INDEX}} {{.State}}"), MaxFailures: new(3), MinDuration: new(0)},
				{Name: "upload", Command: spec.Exec("a=b"), Final: true, WorkingDir: "out"},
			},
			Env:         map[string]string{"MODE": "très vite", "log.level": "2"},
			EnvFromFile: map[string]string{"TOKEN": "/run/secrets/token"},
			Ports:       []string{"web-ui", "health"},
			Files:       []spec.File{{Path: "train.sh", Executable: true, Content: []byte("echo hello\n")}},
			Fetch:       []spec.Fetch{{URI: "https://example.com/data.tgz", Extract: true, Cache: true}},
			HealthCheck: &spec.HealthCheck{Command: spec.Shell("test -e alive")},
		},
		"image": {
			Command:          spec.Exec("serve"),
			Image:            "registry.example.com:5000/ml/serve",
			Resources:        spec.Resources{CPU: 0.5, Memory: 1e9, Disk: 10 * spec.GiB, GPU: 2},
			Constraints:      map[string]spec.Constraint{"host": {Limit: 1}, "rack": {Values: []string{"a", "b"}, Negated: true}},
			Ports:            []string{"http"},
			Files:            manyFiles(2, 5000),
			Fetch:            []spec.Fetch{{URI: "https://example.com/model.bin"}},
			HealthCheck:      &spec.HealthCheck{HTTP: &spec.HTTPCheck{Port: "http"}},
			KillGraceSeconds: new(55),
			HideLogTail:      true,
		},
		"index": {Command: spec.Shell("make"), Files: manyFiles(1000, 0)},
	}
	launch := record.Launch{Name: "demo.worker", FrameworkAttempt: 2, TaskRole: "worker", FirstIndex: 100, Count: 50, TaskAttempt: 3, Generation: 4}
	launch.TaskVersion = spec.TaskVersion{Generation: 5, Digest: "0123456789ab"}
	jobs := map[string]realis.Job{"fence": translate.Fence(realis.JobKey{Role: "www-data", Environment: "devel", Name: launch.Name})}
	for name, task := range tasks {
		f := frameworkOf(t, task)
		if task.Image != "" {
			f.Spec.Aurora.Tier, f.Spec.SharedDir = "preferred", "/nfs/{{FC_FRAMEWORK_NAME}}"
		}
		jobs[name] = jobOf(t, f, launch, translate.Site{Endpoint: "controller.example.com:7070"})
	}
	gang := frameworkOf(t, spec.Task{Command: spec.Shell("true")})
	gang.Spec.Barrier = &spec.Barrier{TimeoutSeconds: new(60)}
	jobs["barrier"] = jobOf(t, gang, launch, translate.Site{Endpoint: "controller.example.com:7070"})
	for name, job := range jobs {
		got, path := readable(t, job), filepath.Join("testdata", name+".golden")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got; -update rewrites it):\n%s", path, err, diff)
		}
	}
}

func TestImageReferences(t *testing.T) {
	for reference, want := range map[string]realis.DockerImage{
		"python":                      {Name: "python", Tag: "latest"},
		"python:3.12-slim":            {Name: "python", Tag: "3.12-slim"},
		"example.com:5000/a/b":        {Name: "example.com:5000/a/b", Tag: "latest"},
		"example.com:5000/a:v1":       {Name: "example.com:5000/a", Tag: "v1"},
		"python@sha256:0a1b":          {Name: "python@sha256", Tag: "0a1b"},
		"example.com:1/a:3@sha256:0a": {Name: "example.com:1/a:3@sha256", Tag: "0a"},
	} {
		job := jobOf(t, frameworkOf(t, spec.Task{Command: spec.Shell("true"), Image: reference}), firstLaunch, translate.Site{Runtime: spec.RuntimeMesos})
		if got := *job.Task.Container.Image; got != want {
			t.Errorf("%s became %+v, want %+v", reference, got, want)
		}
	}
}

func TestJobsStaySmallWhateverTheFiles(t *testing.T) {
	slow.Test(t)
	for n := 0; n <= 1000; n += 1 + n/4 {
		for _, size := range []int{0, 100, 4000} {
			job := jobOf(t, frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: manyFiles(n, size)}), firstLaunch, translate.Site{Endpoint: "a:1"})
			if got := len(job.Task.Executor.Data); got > 13_500 || n == 0 && got > 7000 {
				t.Errorf("with %d files of about %d bytes, the document has %d bytes", n, size, got)
			}
		}
	}
}

func TestEmbeddedContentComesFromTheSite(t *testing.T) {
	f := frameworkOf(t, spec.Task{Command: spec.Shell("true"), Files: []spec.File{{Path: "a", Content: []byte("text")}}})
	want := jobOf(t, f, firstLaunch, translate.Site{})
	f.Spec.TaskRoles[0].Task.Files[0].Content = nil
	serving := func(content string, err error) translate.Site {
		return translate.Site{Content: func(string) ([]byte, error) { return []byte(content), err }}
	}
	if diff := cmp.Diff(want, jobOf(t, f, firstLaunch, serving("text", nil))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, err := translate.Job(f, firstLaunch, serving("", os.ErrClosed)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("with a failing store: %v", err)
	}
	for _, site := range []translate.Site{{}, serving("damaged", nil)} {
		if _, err := translate.Job(f, firstLaunch, site); err == nil || !strings.Contains(err.Error(), `file "a"`) {
			t.Errorf("without the right content: %v", err)
		}
	}
}

func BenchmarkJob(b *testing.B) {
	for _, files := range []int{0, 1000} {
		f := frameworkOf(b, spec.Task{Command: spec.Shell("true"), Files: manyFiles(files, 0)})
		b.Run(fmt.Sprintf("files=%d", files), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := translate.Job(f, firstLaunch, translate.Site{Endpoint: "a:1"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestANULFromTheSiteIsRefused(t *testing.T) {
	f := frameworkOf(t, spec.Task{Command: spec.Shell("true")})
	if _, err := translate.Job(f, firstLaunch, translate.Site{SharedDir: "/a\x00b"}); err == nil || !strings.Contains(err.Error(), "NUL") {
		t.Fatalf("got %v", err)
	}
}
