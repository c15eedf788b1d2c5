//go:build unix

package translate_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const stdout = ".logs/main/0/stdout"

func writeTemp(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "the file")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func variablesOf(t *testing.T, task spec.Task, l record.Launch, site translate.Site) (*running, map[string]string) {
	t.Helper()
	task.Command = spec.Exec("/usr/bin/env", "-0")
	r := startJob(t, jobOf(t, frameworkOf(t, task), l, site)).succeeds()
	return r, environment(r.read(stdout))
}

func TestVariablesAreExactlyThese(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	shared := filepath.Join(t.TempDir(), "é {{FC_POD_NAME}}", "new")
	launch := record.Launch{Name: "job", FrameworkAttempt: 2, TaskRole: "worker", FirstIndex: 254, Count: 2, TaskAttempt: 3, Generation: 1}
	r, got := variablesOf(t, spec.Task{Ports: []string{"web-ui"}, WorkingDir: "-"}, launch, translate.Site{SharedDir: shared})
	task := r.task()
	want := map[string]string{
		"FC_FRAMEWORK_NAMESPACE": "default", "FC_FRAMEWORK_NAME": "demo", "FC_FRAMEWORK_UID": uid, "FC_FRAMEWORK_ATTEMPT_ID": "2",
		"FC_CONFIGMAP_NAME": "demo-attempt", "FC_FRAMEWORK_ATTEMPT_INSTANCE_UID": "2_" + got["FC_CONFIGMAP_UID"],
		"FC_TASKROLE_NAME": "worker", "FC_TASK_INDEX": "255", "FC_POD_NAME": "demo-worker-255",
		"FC_TASK_ATTEMPT_ID": "3", "FC_POD_UID": task.ID, "FC_TASK_ATTEMPT_INSTANCE_UID": "3_" + task.ID,
		"SUBSTORM_HOST": task.Host, "SUBSTORM_SANDBOX": r.sandbox, "SUBSTORM_SHARED_DIR": shared,
		"PORT_WEB_UI": fmt.Sprint(task.Ports["web-ui"]), "HOME": r.sandbox, "PWD": r.sandbox + "/-", "SUBSTORM_PROCESS_ID": task.ID + "/main",
		"PYTHONUNBUFFERED": "1",
	}
	for _, name := range []string{"FC_CONFIGMAP_UID", "FC_TASKROLE_UID", "FC_TASK_UID"} {
		if err := uuid.Validate(got[name]); err != nil {
			t.Errorf("%s=%q: %v", name, got[name], err)
		}
		delete(got, name)
	}
	for _, name := range []string{"PATH", "USER", "LOGNAME", "SHLVL", "_"} {
		delete(got, name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, err := os.Stat(shared); err != nil {
		t.Error(err)
	}
}

func TestTaskUIDNamesOneTask(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	uidOf := func(l record.Launch) string {
		l.Name, l.TaskRole = "job", "worker"
		_, variables := variablesOf(t, spec.Task{}, l, translate.Site{})
		return variables["FC_TASK_UID"]
	}
	first := uidOf(record.Launch{Count: 2})
	if retry := uidOf(record.Launch{FirstIndex: 1, Count: 1, TaskAttempt: 1}); retry != first {
		t.Errorf("a retry has %s in place of %s", retry, first)
	}
	for _, other := range []record.Launch{{Count: 1}, {FirstIndex: 1, Count: 1, Generation: 1}, {FirstIndex: 1, Count: 1, FrameworkAttempt: 1}} {
		if uidOf(other) == first {
			t.Errorf("%+v has the same UID", other)
		}
	}
}

func TestUsersVariablesWinAndBreakNothing(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	env := map[string]string{
		"PATH": "/nowhere", "IFS": "e/", "BASH_ENV": writeTemp(t, "exit 99"), "LD_PRELOAD": "/nowhere.so", "SHELLOPTS": "noexec",
		"UID": "7", "SECONDS": "x", "HOME": "/", "FC_TASK_INDEX": "mine", "log.level-1": "", "_pid": "1", "_code": "0", "_index": "9",
		"RANK": "{{FC_TASK_INDEX}}",
	}
	_, got := variablesOf(t, spec.Task{Env: env}, firstLaunch, translate.Site{})
	for name, want := range env {
		if value, set := got[name]; !set || value != strings.ReplaceAll(want, "{{FC_TASK_INDEX}}", "0") {
			t.Errorf("%s is %q, want %q", name, value, want)
		}
	}
	delete(env, "BASH_ENV")
	delete(env, "SHELLOPTS")
	start(t, spec.Task{Env: env, Command: spec.Shell("echo >&2 last; exit 210")}).failsWith(210, "last\n")
}

var awkward = []string{
	"{{", "}}", "{", "}", "{{.State}}", "{{mesos.instance}}", "{{ x }}", "{{&name}}", "{{FC_POD_UID}}", "{{FC_", "$(touch hit)", "`id`", "$HOME", "${x}", "$$", "$",
	"$(FC_TASK_INDEX)", "'", `"`, `\`, `\x41`, "$'", "\n", "\r\n", "\t", " ", "*", "~", "!", "#", "%s", "=", "-", "-n", ";", "&", "<", "é", "日本", "😀", "\u2028", "\x01", "\x7f", "a", "F",
}

func awkwardText(rng *rand.Rand) string {
	var text strings.Builder
	for range rng.IntN(6) {
		if rng.IntN(4) == 0 {
			text.WriteRune(1 + rng.Int32N(0x17f))
		} else {
			text.WriteString(awkward[rng.IntN(len(awkward))])
		}
	}
	return text.String()
}

func TestTextArrivesByteForByte(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(seed, 0))
			env, args := map[string]string{}, []string{""}
			for i := range 300 {
				env[fmt.Sprint("V", i)], args = awkwardText(rng), append(args, awkwardText(rng))
			}
			secret := strings.Join(args[:50], "") + "."
			script := `printf %s "$BASH_EXECUTION_STRING"; exit` + "\n" + strings.Join(args, "")
			dir := "d" + strings.Join(args[:4], "")
			dir = strings.ReplaceAll(dir, "/", "")
			r := start(t, spec.Task{
				Processes: []spec.Process{
					{Name: "args", Command: spec.Exec("printf", append([]string{`%s\0`}, args...)...)},
					{Name: "env", Command: spec.Exec("env", "-0"), Env: env},
					{Name: "script", Command: spec.Shell(script)},
					{Name: "dir", Command: spec.Exec("pwd", "-P"), WorkingDir: dir},
				},
				EnvFromFile: map[string]string{"SECRET": writeTemp(t, secret)},
			}).succeeds()
			r.expect(".logs/args/0/stdout", strings.Join(args, "\x00")+"\x00")
			r.expect(".logs/script/0/stdout", script)
			r.expect(".logs/dir/0/stdout", r.sandbox+"/"+dir+"\n")
			got := environment(r.read(".logs/env/0/stdout"))
			env["SECRET"] = secret
			for name, want := range env {
				if value, set := got[name]; !set || value != want {
					t.Errorf("%s is %q, want %q", name, value, want)
				}
			}
		})
	}
}

func TestAnyProgramName(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for _, program := range []string{"a=b", "-i", "-", "two words", "exit"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			start(t, spec.Task{
				Command: spec.Exec(program, "c=d", ""),
				Env:     map[string]string{"PATH": "bin"},
				Files:   []spec.File{{Path: "bin/" + program, Executable: true, Content: []byte("#!/bin/sh\nprintf '[%s]' \"$0\" \"$@\"")}},
			}).succeeds().expect(stdout, "[bin/"+program+"][c=d][]")
		})
	}
}

func TestPlaceholdersAndExpansion(t *testing.T) {
	t.Parallel()
	cases := [][2]string{
		{"{{FC_FRAMEWORK_NAMESPACE}} {{FC_FRAMEWORK_NAME}} {{FC_TASKROLE_NAME}}", "default demo worker"},
		{"{{FC_TASK_INDEX}}1 {{FC_CONFIGMAP_NAME}} {{{FC_POD_NAME}}}", "01 demo-attempt {demo-worker-0}"},
		{"{{FC_TASK_UID}} {{FC_{{FC_TASK_INDEX}} {{ FC_TASK_INDEX }}", "{{FC_TASK_UID}} {{FC_0 {{ FC_TASK_INDEX }}"},
		{"{{!FC_POD_NAME}} {{!!FC_TASK_INDEX}} {{!other}} {{{!FC_POD_NAME}}", "{{FC_POD_NAME}} {{!FC_TASK_INDEX}} {{!other}} {{{FC_POD_NAME}}"},
		{"$(FC_TASK_INDEX)x$(FC_POD_NAME)", "0xdemo-worker-0"},
		{"$$(FC_TASK_INDEX) $$$(FC_TASK_INDEX) $$$$ $a $", "$(FC_TASK_INDEX) $0 $$ $a $"},
		{"$(HOME) $() $(a$$ {{FC_TASK_INDEX}}) $(PORT_NONE) $(SUBSTORM_SHARED_DIR)", "$(HOME) $() $(a$$ 0) $(PORT_NONE) $(SUBSTORM_SHARED_DIR)"},
		{"$($(FC_TASK_INDEX)) $(FC_TASK_INDEX $$", "$($(FC_TASK_INDEX)) $(FC_TASK_INDEX $"},
		{"$(TOKEN)", "* $(FC_TASK_INDEX)"},
	}
	args, want := []string{"-c", `printf '%s\n' "$OWN" "$TASKS" "${PWD##*/}" "$@"`, "bash"}, "<* $(FC_TASK_INDEX)>\n$$ 0\ndemo-0\n"
	for _, c := range cases {
		args, want = append(args, c[0]), want+c[1]+"\n"
	}
	start(t, spec.Task{
		Processes: []spec.Process{{
			Name: "main", Command: spec.Exec("bash", args...), ExpandVariables: true,
			Env: map[string]string{"OWN": "<$(TOKEN)>"}, WorkingDir: "a/$(FC_FRAMEWORK_NAME)-{{FC_TASK_INDEX}}",
		}},
		Env:         map[string]string{"OWN": "overridden", "TASKS": "$$ {{FC_TASK_INDEX}}"},
		EnvFromFile: map[string]string{"TOKEN": "token-{{FC_TASK_INDEX}}"},
		Files:       []spec.File{{Path: "token-0", Content: []byte("* $(FC_TASK_INDEX)")}},
		WorkingDir:  "/nowhere",
	}).succeeds().expect(stdout, want)
}

func TestEnvFromFileLosesOneLineEnding(t *testing.T) {
	t.Parallel()
	cases := [][2]string{{"", ""}, {"a", "a"}, {"a\n", "a"}, {"a\r\n", "a"}, {" a\n\n", " a\n"}, {"a\r", "a\r"}, {"\xff\\\nb\xc3", "\xff\\\nb\xc3"}}
	files := map[string]string{"PATH": writeTemp(t, "/nowhere")}
	for i, c := range cases {
		files[fmt.Sprint("V", i)] = writeTemp(t, c[0])
	}
	_, got := variablesOf(t, spec.Task{EnvFromFile: files}, firstLaunch, translate.Site{})
	for i, c := range cases {
		if value, set := got[fmt.Sprint("V", i)]; !set || value != c[1] {
			t.Errorf("%q became %q, want %q", c[0], value, c[1])
		}
	}
}

func TestSecretsAreOnlyInTheEnvironment(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const secret = "correct-horse-battery"
	job := jobOf(t, frameworkOf(t, spec.Task{
		Processes: []spec.Process{{
			Name: "main", Command: spec.Shell(after("checked") + "exit $((${#TOKEN}+${#URL}))"),
			Env: map[string]string{"URL": "db:$(TOKEN)"}, ExpandVariables: true,
		}},
		EnvFromFile: map[string]string{"TOKEN": writeTemp(t, secret)},
		HealthCheck: strict(": >checked"),
	}), firstLaunch, translate.Site{})
	// Record the arguments of every program that gets the variables.
	spy := writeTemp(t, "#!/bin/sh\necho \"$@\" >>arguments; exec /usr/bin/env \"$@\"")
	if err := os.Chmod(spy, 0o755); err != nil {
		t.Fatal(err)
	}
	job.Task.Executor.Data = strings.ReplaceAll(job.Task.Executor.Data, "/usr/bin/env", "'"+spy+"'")

	r := startJob(t, job)
	r.failsWith(2*len(secret)+3, "")
	r.await("arguments", "#TOKEN")
	if strings.Contains(job.Task.Executor.Data+r.task().LastEvent().Message, secret) {
		t.Error("the scheduler has the secret")
	}
	err := filepath.WalkDir(filepath.Dir(r.sandbox), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
			t.Errorf("%s has the secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatAnAgentLacksIsNamed(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	for want, task := range map[string]spec.Task{
		"envFromFile: cannot read TOKEN from /nowhere/é on ": {EnvFromFile: map[string]string{"TOKEN": "/nowhere/é"}},
		"envFromFile: cannot read TOKEN from / on ":          {EnvFromFile: map[string]string{"TOKEN": "/"}},
		"envFromFile: TOKEN cannot hold the NUL in t":        {EnvFromFile: map[string]string{"TOKEN": "t"}, Files: []spec.File{{Path: "t", Content: []byte("a\x00b")}}},
		"cannot enter the workingDir on ":                    {WorkingDir: "/dev/null/a"},
		"cannot make the sharedDir on ":                      {},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			task.Command = spec.Shell("echo ran >$HOME/trace")
			f := frameworkOf(t, task)
			if strings.Contains(want, "sharedDir") {
				f.Spec.SharedDir = "/dev/null/a"
			}
			r := startJob(t, jobOf(t, f, firstLaunch, translate.Site{SharedDir: t.TempDir()}))
			r.failsWith(1, "substorm: "+want)
			r.expect("trace", "")
		})
	}
}

func TestPythonIsUnbufferedUnlessTheSpecSaysOtherwise(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "value")
	if err := os.WriteFile(secret, []byte("0"), 0o600); err != nil {
		t.Fatal(err)
	}
	const name = "PYTHONUNBUFFERED"
	for want, task := range map[string]spec.Task{
		"1": {},
		"":  {Env: map[string]string{name: ""}},
		"0": {EnvFromFile: map[string]string{name: secret}},
	} {
		if _, got := variablesOf(t, task, firstLaunch, translate.Site{}); got[name] != want {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
}
