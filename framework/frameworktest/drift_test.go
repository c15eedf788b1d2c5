package frameworktest_test

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
)

// step is one thing that a process does, both in bash and for the kit.
type step struct {
	bash string
	do   func(*process)
}

func say(line string) step { return step{"echo " + line, func(p *process) { p.Print(line) }} }
func exit(code int) step   { return step{fmt.Sprint("exit ", code), func(p *process) { p.Exit(code) }} }

func show(names ...string) step {
	return step{"printenv " + strings.Join(names, " "), func(p *process) {
		for _, name := range names {
			p.Print(p.Env[name])
		}
	}}
}

func cat(path string) step {
	return step{"cat " + path, func(p *process) { p.Printf("%s", p.ReadFile(path)) }}
}

func await(path string) step {
	return step{"until [ -e " + path + " ]; do sleep .02; done", func(p *process) { p.Sleep(time.Second) }}
}

var (
	// forever keeps bash from noting in the log that a signal has ended its child.
	forever   = step{"sleep 1000 & wait", (*process).Forever}
	complain  = step{"printf 'no newline'; echo boom >&2", func(p *process) { p.Printf("no newline"); p.PrintErr("boom") }}
	fallSick  = step{": >sick", func(p *process) { p.Unhealthy("ill") }}
	writeOut  = step{"echo result >out", func(p *process) { p.WriteFile("out", "result\n") }}
	saveState = step{"trap 'echo saved; exit 7' TERM", func(p *process) { p.OnStop(func(p *process) { p.Print("saved"); p.Exit(7) }) }}
	stubborn  = step{"trap '' TERM", func(p *process) { p.OnStop((*process).Forever) }}
	listNames = step{"compgen -e | grep -E '^(FC_|FB_|PORT_|SUBSTORM_|PYTHON|MY_)' | LC_ALL=C sort", func(p *process) {
		ours := regexp.MustCompile(`^(FC_|FB_|PORT_|SUBSTORM_|PYTHON|MY_)`)
		for _, name := range slices.Sorted(maps.Keys(p.Env)) {
			if ours.MatchString(name) {
				p.Print(name)
			}
		}
	}}
	sickCheck = &framework.HealthCheck{
		Command: framework.Shell("until [ -e sick ]; do sleep .02; done; echo ill; false"), InitialIntervalSeconds: new(0), MaxConsecutiveFailures: new(0),
	}
)

// programs has the steps of each command, by its text.
type programs map[string][]step

func (all programs) run(steps ...step) framework.Command {
	var lines []string
	for _, s := range steps {
		lines = append(lines, s.bash)
	}
	text := strings.Join(lines, "\n")
	all[text] = steps
	return framework.Shell(text)
}

// stopLine has the Framework stopped when a process prints it.
const stopLine = "stop me"

func scenarios(run func(...step) framework.Command) map[string]framework.FrameworkSpec {
	type processes = []framework.Process
	one := func(task framework.Task) framework.FrameworkSpec { return job(role("w", 1, task)).Spec }
	final := framework.Process{Name: "last", Final: true, Command: run(show("SUBSTORM_EXIT_CODE"))}

	plain := one(framework.Task{
		Ports: []string{"web-ui"}, Env: map[string]string{"MY_A": "é 'q' $(x) {{FC_POD_NAME}}\t\\", "MY_B": "task"},
		Files: []framework.File{{Path: "in/a b", Content: []byte("loss=0.5\n")}},
		Processes: processes{{
			Name: "main", ExpandVariables: true, Env: map[string]string{"MY_B": "$(FC_TASK_INDEX) $$ $(NONE)"},
			Command: run(listNames, show("MY_A", "MY_B", "FC_TASK_ATTEMPT_ID"), step{"cat 'in/a b'", cat("in/a b").do}, writeOut),
		}},
	})
	plain.Metrics = &framework.Metrics{Names: []string{"loss"}}

	ruled := one(framework.Task{Command: run(show("FC_TASK_ATTEMPT_ID"), complain, exit(3)), RetryPolicy: framework.RetryPolicy{MaxRetryCount: 1}})
	ruled.FailureRules = []framework.FailureRule{{Message: "boom", Code: 77}}

	gang := job(role("w", 2, framework.Task{
		Ports: []string{"rpc"}, Roster: framework.Roster{Env: map[string]string{"MY_RANK": "{{index+1}}"}, Files: map[string]string{"size": `{{count}}{{"\n"}}`}},
		Files:   []framework.File{{Path: "big", Content: make([]byte, 5000)}, {Path: "small", Content: []byte("streamed\n")}},
		Command: run(listNames, show("MY_RANK"), cat("size"), cat("small")),
	})).Spec
	gang.Barrier = &framework.Barrier{}

	return map[string]framework.FrameworkSpec{
		"variables, files and metrics": plain,
		"a rule and a retry":           ruled,
		"a gang with streamed files":   gang,
		"order, reruns and a final process": one(framework.Task{Processes: processes{
			{Name: "first", Command: run(say("one"))},
			{Name: "second", MaxFailures: new(2), MinDuration: new(0), Command: run(say("two"), exit(210))},
			{Name: "never", Command: run(say("three"))},
			final,
		}}),
		"a dead sidecar, and a final process that fails": one(framework.Task{Processes: processes{
			{Name: "side", Daemon: true, Ephemeral: true, Command: run(exit(4))},
			{Name: "main", Command: run(await("../.substorm/over.side"))},
			{Name: "upload", Final: true, Command: run(complain, exit(5))},
			final,
		}}),
		"a sidecar that is never up": one(framework.Task{Order: [][]string{{"side", "main"}}, Processes: processes{
			{Name: "side", Daemon: true, Ephemeral: true, StartupCheck: sickCheck, Command: run(fallSick, forever)},
			{Name: "main", Command: run(say("never"))},
		}}),
		"a health check": one(framework.Task{HealthCheck: sickCheck, Command: run(fallSick, forever)}),
		"a time limit":   one(framework.Task{TimeoutSeconds: new(3), Processes: processes{{Name: "main", Command: run(saveState, say("slow"), forever)}, final}}),
		"a stop and its grace": one(framework.Task{KillGraceSeconds: new(3), Order: [][]string{}, Processes: processes{
			{Name: "polite", Command: run(saveState, writeOut, forever)},
			{Name: "deaf", Command: run(stubborn, await("out"), say(stopLine), forever)},
			final,
		}}),
	}
}

// observe runs a Framework, and returns all that a user can read of it, less what differs between any two runs.
func observe(ctx context.Context, t *testing.T, controller *framework.Controller, s framework.FrameworkSpec) (seen []string) {
	t.Helper()
	note := func(format string, args ...any) { seen = append(seen, fmt.Sprintf(format, args...)) }
	f := job()
	f.Spec = s
	_, err := controller.Start(ctx, f)
	must(t, err)
	logs := map[string][]string{}
	for line, err := range controller.Logs(ctx, name, framework.LogQuery{Follow: true, AllAttempts: true}) {
		must(t, err)
		if line.Text == stopLine {
			must(t, controller.Stop(ctx, name))
		}
		if key := fmt.Sprintf("%v %s %s", line.LogOrigin, line.Process, line.Stream); !strings.Contains(line.Text, "waiting at the barrier") {
			logs[key] = append(logs[key], line.Text)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(logs)) {
		note("%s: %q", key, logs[key])
	}

	final, _ := controller.Wait(ctx, name)
	note("Framework: %d", final.Status.AttemptStatus.CompletionStatus.Code)
	for _, task := range final.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses {
		outcome := task.AttemptStatus.CompletionStatus
		note("attempt %d: %d %s %v %q", task.AttemptStatus.ID, outcome.Code, outcome.Phrase, outcome.Type, outcome.Diagnostics)
		if exit := outcome.Exit; exit != nil {
			note("exit: %s %d %q", exit.Process, exit.Code, exit.LogTail)
		}
	}
	tasks, err := controller.Processes(ctx, name, framework.TaskSelector{})
	must(t, err)
	for _, p := range tasks[0].Processes {
		code := "none"
		if p.ExitCode != nil {
			code = fmt.Sprint(*p.ExitCode)
		}
		note("%s: %s after %d runs, code %s, started %v, ended %v", p.Name, p.State, p.Runs, code, !p.StartTime.IsZero(), !p.EndTime.IsZero())
	}
	var out strings.Builder
	_, err = controller.Fetch(ctx, name, framework.TaskSelector{TaskRole: "w", Index: new(0)}, "out", &out)
	note("out: %q %s", out.String(), framework.ErrorCodeOf(err))
	if s.Metrics != nil {
		metrics, err := controller.WaitMetrics(ctx, name)
		must(t, err)
		note("metrics: %s %+v", metrics.State, metrics.Attempts[0].Metrics)
	}
	return seen
}

// The processes run on the cluster that SUBSTORM_CLUSTER names, and without it on the embedded scheduler.
func TestClusterDoesWhatScriptsDo(t *testing.T) {
	slow.Test(t)
	all := programs{}
	for title, s := range scenarios(all.run) {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			var scripted []string
			synctest.Test(t, func(t *testing.T) {
				cluster := frameworktest.New(t)
				cluster.On("").Do(func(p *process) {
					for _, step := range all[p.Command.Shell] {
						step.do(p)
					}
				})
				config := cluster.Config()
				config.SharedRoot = ""
				scripted = observe(t.Context(), t, cluster.NewController(config), s)
			})

			c := clustertest.Connect(t, local.Config{Timing: local.Timing{Second: 200 * time.Millisecond}})
			controller, err := framework.New(framework.Config{
				Client: c.Client, Advertise: c.Advertise, Aurora: framework.Aurora{Role: c.Role, Environment: c.Environment}, PollInterval: 200 * time.Millisecond,
			})
			must(t, err)
			defer func() { must(t, controller.Close()) }()
			if diff := cmp.Diff(observe(t.Context(), t, controller, s), scripted); diff != "" {
				t.Errorf("-processes +scripts:\n%s", diff)
			}
		})
	}
}
