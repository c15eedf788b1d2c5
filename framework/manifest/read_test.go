package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const (
	header   = "apiVersion: substorm/v1\nkind: Framework\nmetadata: {name: job}\n"
	taskPath = "spec.taskRoles[0].task"
)

// withTask returns a spec whose one task has these lines, from line 8 on.
func withTask(lines ...string) string {
	return header + "spec:\n  taskRoles:\n  - name: a\n    task:\n      " + strings.Join(lines, "\n      ") + "\n"
}

func readOne(t *testing.T, text string, opts Options) Document {
	t.Helper()
	documents, err := Read(strings.NewReader(text), "f.yaml", opts)
	if err != nil || len(documents) != 1 {
		t.Fatalf("got %d documents and error %v from:\n%s", len(documents), err, text)
	}
	return documents[0]
}

func firstTask(d Document) spec.Task { return d.Framework.Spec.TaskRoles[0].Task }

// wantError checks the start of an *Error's text and a later part of it.
func wantError(t *testing.T, err error, start, part string) {
	t.Helper()
	if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), start) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an *Error %s...%s", err, start, part)
	}
}

// wantWarnings checks that each warning, in order, holds its text.
func wantWarnings(t *testing.T, d Document, want ...string) {
	t.Helper()
	if len(d.Warnings) != len(want) {
		t.Fatalf("got warnings %q, want %q", d.Warnings, want)
	}
	for i, w := range d.Warnings {
		if !strings.Contains(w.String(), want[i]) {
			t.Errorf("got warning %q, want %q in it", w, want[i])
		}
	}
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestReadFile(t *testing.T) {
	documents, err := ReadFile("testdata/native.yaml", Options{})
	script, readErr := os.ReadFile("testdata/count.sh")
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	want := &spec.Framework{
		Metadata: spec.Metadata{Name: "word-count", Namespace: "research", Labels: map[string]string{"team": "nlp"}},
		Spec: spec.FrameworkSpec{
			Description:  "Zählt Wörter, 単語を数える",
			Aurora:       spec.Aurora{Role: "www-data", Environment: "prod", Tier: "preemptible"},
			RetryPolicy:  spec.RetryPolicy{FancyRetryPolicy: true, MaxRetryCount: 1, MinDelaySeconds: new(0.5), MaxDelaySeconds: new(60.0)},
			RunPolicy:    spec.RunPolicy{ActiveDeadlineSeconds: new(3600)},
			FailureRules: []spec.FailureRule{{Signals: []spec.Signal{"SIGSEGV", "9"}, Attributes: []spec.Attribute{spec.Permanent}}},
			TaskRoles: []spec.TaskRole{{
				Name: "server", TaskNumber: new(2),
				Task: spec.Task{
					Command: spec.Exec("python3", "-m", "http.server"), Ports: []string{"http"},
					Constraints: map[string]spec.Constraint{"host": {Limit: 1}, "rack": {Values: []string{"a", "b"}, Negated: true}},
					HealthCheck: &spec.HealthCheck{HTTP: &spec.HTTPCheck{Port: "http"}},
				},
			}, {
				Name: "worker", TaskNumber: new(3),
				DependsOn:                        []spec.Dependency{{Role: "server", State: spec.DependencyRunning}},
				FrameworkAttemptCompletionPolicy: spec.CompletionPolicy{MinSucceededTaskCount: new(3)},
				Task: spec.Task{
					Resources:        spec.Resources{CPU: 0.5, Memory: 256 * spec.MiB, Disk: 2e9},
					Files:            []spec.File{{Path: "count.sh", Content: script}},
					Fetch:            []spec.Fetch{{URI: "file:///data/words.txt"}, {URI: "file:///data/more.tar", Extract: true}},
					Env:              map[string]string{"MODE": "fast", "GREETING": `héllo "you"`},
					KillGraceSeconds: new(0),
					Order:            [][]string{},
					Processes: []spec.Process{
						{Name: "count", Command: spec.Shell("bash count.sh \"$FC_TASK_INDEX\"\necho '{{.State}}'\n")},
						{Name: "tidy", Command: spec.Shell("rm -f scratch"), Final: true},
					},
				},
			}},
		},
	}
	want.SetDefaults()
	same(t, want, documents[0].Framework)
	wantWarnings(t, documents[0])
	same(t, []Note{{"testdata/native.yaml", 28, taskPath + ".resources", "each task gets the default cpu 1, memory 1Gi, disk 1Gi"}}, documents[0].Notes)
}

func TestTextStaysAsWritten(t *testing.T) {
	same(t, spec.Shell("true"), firstTask(readOne(t, withTask("command: true"), Options{})).Command)
	task := firstTask(readOne(t, withTask(`command: [echo, 1.10, 007, no, 0x10, ~, "$(x) $$ <&>", ""]`, "env: {VERSION: 1.10, A: 007, B: no, C: , D: 1e3}"), Options{}))
	same(t, spec.Exec("echo", "1.10", "007", "no", "0x10", "~", "$(x) $$ <&>", ""), task.Command)
	same(t, map[string]string{"VERSION": "1.10", "A": "007", "B": "no", "C": "", "D": "1e3"}, task.Env)
}

func TestAnEmptyOrderDiffersFromNone(t *testing.T) {
	for line, want := range map[string][][]string{"order: []": {}, "order:": nil, "": nil} {
		same(t, want, firstTask(readOne(t, withTask("processes: [{name: p, command: x}]", line), Options{})).Order)
	}
}

func TestAnchorsMayBeDefinedUnderXKeys(t *testing.T) {
	d := readOne(t, "x-base: &base {command: one, ports: [p]}\n"+withTask("<<: *base", "command: two"), Options{})
	same(t, spec.Shell("two"), firstTask(d).Command)
	same(t, []string{"p"}, firstTask(d).Ports)
}

func TestSeveralDocuments(t *testing.T) {
	job := withTask("command: x")
	other := strings.Replace(job, "name: job", "name: job, namespace: b", 1)
	documents, err := Read(strings.NewReader("---\napiVersion: v1\nkind: Service\n---\n"+job+"---\n---\n"+other), "f.yaml", Options{})
	if err != nil || len(documents) != 2 {
		t.Fatal(documents, err)
	}
	same(t, []int{5, 15}, []int{documents[0].Line, documents[1].Line})
	wantWarnings(t, documents[1], "f.yaml:3: kind: a Kubernetes Service")

	_, err = Read(strings.NewReader(job+"---\n"+other), "f.yaml", Options{Namespace: "b"})
	wantError(t, err, "f.yaml:12: metadata.name:", `duplicate Framework "b/job"; the first is on line 3`)
}

func TestBadInput(t *testing.T) {
	for _, c := range []struct{ text, start, part string }{
		{"", "f.yaml: the file holds no document", ""},
		{"hello", "f.yaml:1: a document must be a map", ""},
		{"apiVersion: v1\nkind: Service", "f.yaml:2: kind:", "nothing to run"},
		{"partitions: [{name: default}]", "f.yaml:1: ", "a queue file, not a spec"},
		{"kind: Framework", "f.yaml:1: apiVersion: is missing", "substorm/v1"},
		{"kind: Framework\napiversion: substorm/v1", "f.yaml:2: apiversion:", `did you mean "apiVersion"?`},
		{"apiVersion: substorm/v2\nkind: Framework", "f.yaml:1: apiVersion:", "must be substorm/v1 or frameworkcontroller"},
		{"apiVersion: substorm/v1\nkind: framework", "f.yaml:2: kind:", `did you mean "Framework"?`},
		{"apiVersion: apps/v1\nkind: Deployment", "f.yaml:2: kind:", "Deployment would run something"},
		{header, "f.yaml:1: spec.taskRoles:", "at least one"},
		{header + "taskRoles: []", "f.yaml:4: taskRoles:", "belongs under spec"},
		{header + "spec: {taskRoles: [{name: a, command: x}]}", "f.yaml:4: spec.taskRoles[0].command:", "belongs under spec.taskRoles[].task"},
		{header + "spec: {taskRoles: [{replicas: 2}]}", "f.yaml:4: spec.taskRoles[0].replicas:", `"taskNumber"`},
		{header + "spec:\n taskRoles:\n - {name: a, task: {command: x}}\n - {name: a}", "f.yaml:7: spec.taskRoles[1].name:", "duplicate"},
		{header + "spec:\n taskRoles:\n - name: a\n   taskNumber: 1000000000", "f.yaml:7: spec.taskRoles[0].taskNumber:", "250000"},
		{withTask("comand: x"), "f.yaml:8: " + taskPath + ".comand:", `did you mean "command"?`},
		{withTask("taskNumber: 2"), "f.yaml:8: " + taskPath + ".taskNumber:", "belongs under spec.taskRoles[]"},
		{withTask("environment: {}"), "f.yaml:8:", `did you mean "env"?`},
		{withTask("ports: [a]"), "f.yaml:7: " + taskPath + ":", "needs a command"},
		{withTask("command: {a: b}"), "f.yaml:8: " + taskPath + ".command:", "a string or a list of strings, not a map"},
		{withTask("command:", "- echo", "- a: b"), "f.yaml:10: " + taskPath + ".command[1]:", "needs quotes"},
		{withTask("command: x", "env:", "  I: {{FC_TASK_INDEX}}"), "f.yaml:10: " + taskPath + ".env.I:", `write "{{FC_TASK_INDEX}}"`},
		{withTask("command: x", "env:", "  a: x", `  a.b: "\0"`), "f.yaml:11: " + taskPath + ".env.a.b:", "NUL"},
		{withTask("command: x", "resources:", "  cpu: 0"), "f.yaml:10: " + taskPath + ".resources.cpu:", "more than zero"},
		{withTask("command: x", "resources:", "  memory: 512"), "f.yaml:10: " + taskPath + ".resources.memory:", "512Mi"},
		{withTask("command: x", "resources: {gpu: 0.5}"), "f.yaml:9: " + taskPath + ".resources.gpu:", "whole number"},
		{withTask("command: x", "constraints: {host: {limt: 1}}"), "f.yaml:9:", `did you mean "limit"?`},
		{withTask("command: x", "constraints: {host: 'limit:x'}"), "f.yaml:9: " + taskPath + ".constraints.host:", "whole number"},
		{withTask("command: x", "fetch: [{url: x}]"), "f.yaml:9:", `did you mean "uri"?`},
		{withTask("processes: [{name: p, command: x}]", "order: [[p, p]]"), "f.yaml:9: " + taskPath + ".order:", "cycle"},
		{withTask("command: x", "pod: {}"), "f.yaml:8: " + taskPath + ".command:", "cannot be combined with pod"},
		{withTask(`"\e[2J\n": x`), "f.yaml:8: " + taskPath + `.\x1b[2J\n:`, "unknown field"},
		{"[" + strings.Repeat("{},", 1001) + "]", "f.yaml:1:", "1000 documents"},
	} {
		_, err := Read(strings.NewReader(c.text), "f.yaml", Options{})
		wantError(t, err, c.start, c.part)
	}
}

func TestUnreadableInput(t *testing.T) {
	_, err := ReadFile("testdata/absent.yaml", Options{})
	wantError(t, err, "testdata/absent.yaml: ", "")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
	_, err = ReadFile("testdata", Options{})
	wantError(t, err, "testdata: ", "")
	_, err = Read(iotest.ErrReader(errors.New("cut off")), "stdin", Options{})
	wantError(t, err, "stdin: cut off", "")
}

func TestOptionsAreDefaults(t *testing.T) {
	opts := Options{
		Dir: "testdata", Namespace: "ns", Aurora: spec.Aurora{Role: "flag", Environment: "test", Tier: "revocable"},
		Env:   map[string]string{"OWN": "flag", "SECRET": "flag", "NEW": "flag"},
		Files: []spec.File{{Path: "count.sh", Content: []byte("flag")}, {Path: "new", Content: []byte("flag")}},
	}
	d := readOne(t, withTask("command: x", "env: {OWN: own}", "envFromFile: {SECRET: /s}", "files: [count.sh]")+"  aurora: {role: own}\n", opts)
	same(t, "ns/job", d.Framework.Key())
	same(t, spec.Aurora{Role: "own", Environment: "test", Tier: "revocable"}, d.Framework.Spec.Aurora)
	same(t, map[string]string{"OWN": "own", "NEW": "flag"}, firstTask(d).Env)
	if files := firstTask(d).Files; len(files) != 2 || string(files[0].Content) == "flag" || files[1].Path != "new" {
		t.Errorf("got files %v", files)
	}

	_, err := Read(strings.NewReader(withTask("command: x")), "f.yaml", Options{Aurora: spec.Aurora{Role: "a b"}})
	wantError(t, err, "f.yaml:4: spec.aurora.role:", "from outside the file")
}

func TestFiles(t *testing.T) {
	slow.Test(t)
	dir := t.TempDir()
	write := func(name string, size spec.Bytes) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644), os.Truncate(path, int64(size))); err != nil {
			t.Fatal(err)
		}
	}
	write("src/a", 1)
	write("src/b", 2)
	write("big", spec.MaxFileBytes)
	write("hollow/.git/HEAD", 0)

	d := readOne(t, withTask("command: x", "files: [src, hollow]"), Options{Dir: dir})
	if files := firstTask(d).Files; len(files) != 2 || files[1].Path != "src/b" || files[1].Size != 2 {
		t.Errorf("got files %v", files)
	}
	wantWarnings(t, d, "files[1]: hollow holds no files")

	for entry, part := range map[string]string{
		"absent.py": "cannot read " + filepath.Join(dir, "absent.py"),
		"'*.py'":    "are not expanded",
		"src/a":     `duplicate path "src/a"`,
		"big":       "limit of 1000 files and 64Mi",
		"''":        "needs a path",
	} {
		_, err := Read(strings.NewReader(withTask("command: x", "files:", "- src", "- "+entry)), "f.yaml", Options{Dir: dir})
		wantError(t, err, "f.yaml:11: "+taskPath+".files[1]:", part)
	}

	_, err := Read(strings.NewReader(withTask("command: x", "files: [src]")), "f.yaml", Options{Dir: dir, NoLocalFiles: true})
	wantError(t, err, "f.yaml:9: "+taskPath+".files[0]:", "may not be read")
}

func TestAPrintedFrameworkReadsAsItsSpec(t *testing.T) {
	for _, name := range []string{"testdata/native.yaml", "testdata/pod.yaml"} {
		documents, err := ReadFile(name, Options{})
		if err != nil {
			t.Fatal(err)
		}
		want, stored := documents[0].Framework, documents[0].Framework.Clone()
		m := &stored.Metadata
		m.UID, m.Generation, m.User, m.Cluster, m.CreationTimestamp = "u", 3, "someone", "devcluster", time.Unix(1e9, 0)
		stored.Status.State = spec.StateCompleted
		printed, err := json.MarshalIndent(stored, "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range []string{"%s", "[%s]", `{"kind": "List", "items": [%s]}`} {
			d := readOne(t, fmt.Sprintf(form, printed), Options{Dir: "testdata"})
			same(t, want, d.Framework)
			wantWarnings(t, d)
		}
	}
}

func TestAPrintedFileThatIsGoneOrChanged(t *testing.T) {
	sum := strings.Repeat("a", 64)
	text := withTask("command: x", "files: [{path: count.sh, size: 1, sha256: "+sum+"}]")
	for _, opts := range []Options{{Dir: t.TempDir()}, {Dir: "testdata", NoLocalFiles: true}} {
		d := readOne(t, text, opts)
		same(t, []spec.File{{Path: "count.sh", Size: 1, SHA256: sum}}, firstTask(d).Files)
		wantWarnings(t, d, "already holds its content")
	}
	d := readOne(t, text, Options{Dir: "testdata"})
	wantWarnings(t, d, "taken as it is now")
	if file := firstTask(d).Files[0]; file.SHA256 == sum || file.Content == nil {
		t.Errorf("got %+v, want the file as it is now", file)
	}
}

func TestAClusterWrittenByHandIsNotDroppedInSilence(t *testing.T) {
	d := readOne(t, strings.Replace(withTask("command: x"), "name: job", "name: job, cluster: prod", 1), Options{})
	same(t, "", d.Framework.Metadata.Cluster)
	wantWarnings(t, d, "f.yaml:3: metadata.cluster: is ignored")
}

func TestAThresholdThatCannotBeReachedIsNamed(t *testing.T) {
	role := func(threshold string) string {
		return "apiVersion: substorm/v1\nkind: Framework\nmetadata: {name: x}\nspec: {taskRoles: [{name: a, taskNumber: 2, task: {command: x}, " +
			"frameworkAttemptCompletionPolicy: {minFailedTaskCount: " + threshold + "}}]}"
	}
	wantWarnings(t, readOne(t, role("2"), Options{}))
	wantWarnings(t, readOne(t, role("3"), Options{}), "minFailedTaskCount: is more than the taskNumber of 2")
}

func TestLocate(t *testing.T) {
	documents, err := ReadFile("testdata/pod.yaml", Options{})
	if err != nil {
		t.Fatal(err)
	}
	d := documents[0]
	const pod = taskPath + ".pod.spec"
	for path, want := range map[string]string{
		"spec.taskRoles[0].taskNumber":                  ":8: spec.taskRoles[0].taskNumber",
		"spec.aurora.role":                              ":5: spec.aurora.role",
		taskPath + ".image":                             ":25: " + pod + ".containers[0].image",
		taskPath + ".resources.gpu":                     ":41: " + pod + ".containers[0].resources.limits.nvidia.com/gpu",
		taskPath + ".resources.disk":                    ":36: " + pod + ".containers[0].resources",
		taskPath + ".processes[0].command":              ":19: " + pod + ".initContainers[0].command",
		taskPath + ".processes[1].volumes[0].mountPath": ":43: " + pod + ".containers[0].volumeMounts[0]",
		taskPath + ".processes[1].env.EPOCHS":           ":31: " + pod + ".containers[0].env[1]",
	} {
		fault := &spec.FieldError{Field: path, Message: "no"}
		got := d.Locate(fmt.Errorf("submitting: %w", fault))
		same(t, "testdata/pod.yaml"+want+": no", got.Error())
		if !errors.Is(got, fault) {
			t.Errorf("%v does not wrap its cause", got)
		}
		same(t, got.Error(), d.Locate(got).Error())
	}
	if other := errors.New("other"); !errors.Is(d.Locate(other), other) || d.Locate(nil) != nil {
		t.Error("Locate changed an error that names no field")
	}
}
