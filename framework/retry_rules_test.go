package framework_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// retrial is a cluster on which each task does what its letter in the variable DO says, and a controller for it.
// A task runs for a minute and succeeds, but until the first retry "f" fails after two minutes and "w" takes an hour. "s" never ends.
type retrial struct {
	*testing.T
	*framework.Controller
	cluster *frameworktest.Cluster
	mended  bool
	// seen counts the processes that ran has told of.
	seen int
}

func inRetrial(t *testing.T, body func(*retrial)) {
	synctest.Test(t, func(t *testing.T) {
		r := &retrial{T: t, cluster: frameworktest.New(t)}
		r.cluster.On("").Do(func(p *frameworktest.Process) {
			p.Printf("loss=%d\n", len(r.cluster.Processes()))
			p.WriteFile("result", p.TaskRole)
			p.Sleep(time.Minute)
			switch do := (p.Env["DO"] + strings.Repeat(".", p.Index+1))[p.Index]; {
			case do == 's':
				p.Forever()
			case do == 'f' && !r.mended:
				p.Sleep(time.Minute)
				p.Exit(1)
			case do == 'w' && !r.mended:
				p.Sleep(time.Hour)
			}
		})
		r.Controller = r.cluster.Controller()
		body(r)
	})
}

func (r *retrial) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *retrial) want(got any, want string) {
	r.Helper()
	if text := fmt.Sprint(got); text != want {
		r.Fatalf("got  %s\nwant %s", text, want)
	}
}

// ran lists the tasks that have run since it was last called.
func (r *retrial) ran() (tasks []string) {
	all := r.cluster.Processes()
	for _, p := range all[r.seen:] {
		tasks = append(tasks, fmt.Sprint(p.TaskRole, p.Index))
	}
	r.seen = len(all)
	slices.Sort(tasks)
	return tasks
}

// finish runs a Framework to its end, whatever that is.
func (r *retrial) finish(f *framework.Framework) *framework.Framework {
	r.Helper()
	done, err := r.Controller.Run(r.Context(), f)
	if done == nil {
		r.Fatal(err)
	}
	r.ran()
	return done
}

// retry checks that the new run succeeds, and that exactly those tasks run which its plan says. It returns the plan in short.
func (r *retrial) retry(mended *framework.Framework) string {
	r.Helper()
	r.mended = true
	foreseen, err := r.Retry(r.Context(), name, mended, framework.RetryOptions{DryRun: true})
	r.must(err)
	plan, err := r.Retry(r.Context(), name, mended, framework.RetryOptions{Drive: true, PlannedAgainst: foreseen.Against})
	r.must(err)
	r.want(foreseen.Parts, fmt.Sprint(plan.Parts))
	r.must(errorOf(r.Wait(r.Context(), plan.Ref)))
	var toRun []string
	for _, part := range plan.Parts {
		for _, indices := range part.Indices {
			for index := indices.First; index <= indices.Last && part.Fate == framework.FateRuns; index++ {
				toRun = append(toRun, fmt.Sprint(part.TaskRole, index))
			}
		}
	}
	slices.Sort(toRun)
	r.want(r.ran(), fmt.Sprint(toRun))
	return inShort(plan)
}

func inShort(plan *framework.RetryPlan) string {
	var parts []string
	for _, part := range plan.Parts {
		why := string(part.Reason)
		if part.Fate != framework.FateRuns {
			why = string(part.Fate)
		}
		parts = append(parts, framework.TaskRanges{TaskRole: part.TaskRole, Indices: part.Indices}.String()+why)
	}
	if plan.Action != framework.PlanNewRun {
		parts = append(parts, string(plan.Action))
	}
	return strings.Join(parts, " ")
}

// doing returns a TaskRole with a task for each letter. It needs the success of a role that is named, and "~name" running.
func doing(name, letters string, needs ...string) framework.TaskRole {
	r := role(name, len(letters))
	r.Task.Env = map[string]string{"DO": strings.TrimRight(letters, ".")}
	for _, other := range needs {
		dependency := framework.Dependency{Role: other, State: framework.DependencySucceeded}
		if server, found := strings.CutPrefix(other, "~"); found {
			dependency = framework.Dependency{Role: server, State: framework.DependencyRunning}
		}
		r.DependsOn = append(r.DependsOn, dependency)
	}
	return r
}

func ending(r framework.TaskRole, policy framework.CompletionPolicy) framework.TaskRole {
	r.FrameworkAttemptCompletionPolicy = policy
	return r
}

func TestWhatARetryKeeps(t *testing.T) {
	type roles = []framework.TaskRole
	type policy = framework.CompletionPolicy
	decides, awaited := policy{SucceedsWith: spec.AllTasks}, policy{AfterSuccess: spec.AfterSuccessAwait}
	chain := roles{doing("a", "..."), doing("b", "..", "a"), doing("c", "f", "b")}
	served := roles{doing("s", "s"), ending(doing("w", ".f", "~s"), decides)}
	command := func(i int) func(*framework.FrameworkSpec) {
		return func(s *framework.FrameworkSpec) { s.TaskRoles[i].Task.Command = framework.Shell("other") }
	}
	number := func(i, n int) func(*framework.FrameworkSpec) {
		return func(s *framework.FrameworkSpec) { s.TaskRoles[i].TaskNumber = &n }
	}
	gang := func(s *framework.FrameworkSpec) { s.RestartScope = spec.RestartGang }
	barrier := func(s *framework.FrameworkSpec) { s.Barrier = &framework.Barrier{} }
	neverKept := doing("a", ".")
	neverKept.KeepSucceeded = new(false)
	queue := policy{WorkQueue: true}
	oneAtATime := ending(doing("q", "..."), queue)
	oneAtATime.Parallelism = new(1)

	for _, c := range []struct {
		name         string
		roles        roles
		setUp, amend func(*framework.FrameworkSpec)
		want         string
	}{
		{name: "only what did not succeed runs", roles: roles{doing("a", ".fw."), doing("b", ".", "a")},
			want: "a[0,3]Kept a[1]Failed a[2]Unfinished b[0]Unfinished"},
		{name: "a changed task runs, and what depends on it", roles: chain, amend: command(0), want: "a[0-2]Changed b[0-1]Dependency c[0]Failed"},
		{name: "what a changed task depends on stays", roles: chain, amend: command(1), want: "a[0-2]Kept b[0-1]Changed c[0]Failed"},
		{name: "other resources change no result", roles: chain, want: "a[0-2]Kept b[0-1]Kept c[0]Failed",
			amend: func(s *framework.FrameworkSpec) { s.TaskRoles[0].Task.Resources.Memory = 300 * spec.MiB }},
		{name: "a new file is a change", roles: chain, want: "a[0-2]Kept b[0-1]Changed c[0]Failed",
			amend: func(s *framework.FrameworkSpec) {
				s.TaskRoles[1].Task.Files = []framework.File{{Path: "x", Content: []byte("x")}}
			}},
		{name: "another sharedDir has none of the results", roles: chain, want: "a[0-2]Changed b[0-1]Changed c[0]Failed",
			amend: func(s *framework.FrameworkSpec) { s.SharedDir = "/other" }},
		{name: "more tasks", roles: chain, amend: number(0, 4), want: "a[0-2]Kept a[3]Added b[0-1]Dependency c[0]Failed"},
		{name: "fewer tasks", roles: chain, amend: number(0, 2), want: "a[0-1]Kept a[2]Removed b[0-1]Dependency c[0]Failed"},
		{name: "a role is replaced by another", roles: chain, want: "a[0-2]Kept b[0-1]Kept d[0]Added c[0]Removed",
			amend: func(s *framework.FrameworkSpec) { s.TaskRoles[2] = doing("d", ".", "b") }},
		{name: "a new dependency", roles: roles{doing("a", "."), doing("b", ".f")}, want: "a[0]Kept b[0]Changed b[1]Failed",
			amend: func(s *framework.FrameworkSpec) { s.TaskRoles[1] = doing("b", ".f", "a") }},
		{name: "keepSucceeded is false", roles: roles{neverKept, doing("b", "f")}, want: "a[0]NeverKept b[0]Failed"},

		{name: "a gang runs whole, after what it waited for", roles: roles{doing("a", ".."), doing("m", ".", "a"), doing("w", ".f", "a")}, setUp: gang,
			want: "a[0-1]Kept m[0]Gang w[0]Gang w[1]Failed"},
		{name: "a barrier makes a gang", roles: roles{doing("w", ".f")}, setUp: barrier, want: "w[0]Gang w[1]Failed"},
		{name: "a gang that succeeded stays", roles: chain, setUp: barrier, want: "a[0-2]Kept b[0-1]Kept c[0]Failed"},
		{name: "a smaller gang", roles: roles{doing("w", "..f")}, setUp: barrier, amend: number(0, 2), want: "w[0-1]Gang w[2]Removed"},

		{name: "a server runs for the clients that are left", roles: served, want: "s[0]Unfinished w[0]Kept w[1]Failed"},
		{name: "a changed server voids its clients' results", roles: served, amend: command(0), want: "s[0]Unfinished w[0]Dependency w[1]Failed"},
		{name: "a server that has to end runs with all its clients", roles: roles{doing("s", "."), doing("w", ".f", "~s")},
			want: "s[0]Server w[0]Dependency w[1]Failed"},

		{name: "a work queue that has succeeded stays", roles: roles{oneAtATime, doing("b", "f")}, want: "q[0]Kept q[1-2]NotNeeded b[0]Failed"},
		{name: "so does one that has lost a worker", roles: roles{ending(doing("q", ".f"), queue), doing("a", "w"), doing("b", "f", "a")},
			want: "q[0]Kept q[1]NotNeeded a[0]Kept b[0]Failed"},
		{name: "a work queue that was cut short runs whole", roles: roles{ending(doing("q", ".w"), queue), doing("b", "f")},
			want: "q[0]Decides q[1]Unfinished b[0]Failed"},
		{name: "so does one that has failed the run", roles: roles{ending(doing("q", ".f"), policy{WorkQueue: true, MinFailedTaskCount: new(1)})},
			want: "q[0]Decides q[1]Failed"},

		{name: "a success leaves nothing to do", roles: roles{doing("a", "..")}, want: "a[0-1]Kept NoChange"},
		{name: "so does that of a gang with a server", roles: roles{doing("s", "s"), ending(doing("w", "."), decides)}, setUp: gang,
			want: "s[0]NotNeeded w[0]Kept NoChange"},
		{name: "a success is mended", roles: chain[:2], amend: command(1), want: "a[0-2]Kept b[0-1]Changed"},
		{name: "a tolerated failure runs again", roles: roles{ending(doing("a", "f."), policy{MinFailedTaskCount: new(spec.Never)})},
			want: "a[0]Failed a[1]Kept"},
		{name: "kept successes count towards a threshold", roles: roles{ending(doing("a", "..f"), policy{MinSucceededTaskCount: new(3)})},
			want: "a[0-1]Kept a[2]Failed"},
		{name: "a lower threshold is met at once", roles: roles{doing("a", "..f")}, want: "a[0-1]Kept a[2]NotNeeded",
			amend: func(s *framework.FrameworkSpec) {
				s.TaskRoles[0].FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(2)
			}},
		{name: "an awaited task runs after a kept decider", roles: roles{ending(doing("m", "."), decides), ending(doing("e", "f"), awaited)},
			want: "m[0]Kept e[0]Failed"},
		{name: "a decider runs again for the server of an awaited task",
			roles: roles{doing("s", "s"), ending(doing("m", "."), decides), ending(doing("e", "f", "~s"), awaited)},
			want:  "s[0]Unfinished m[0]Decides e[0]Failed"},
		{name: "a kept decider does not hide the failure of its peer", want: "m[0]Decides w[0]Failed",
			roles: roles{ending(doing("m", "."), decides), ending(doing("w", "f"), policy{AfterSuccess: spec.AfterSuccessAwaitPeer})}},
	} {
		t.Run(c.name, func(t *testing.T) {
			inRetrial(t, func(r *retrial) {
				f := job(c.roles...).Clone()
				if c.setUp != nil {
					c.setUp(&f.Spec)
				}
				r.finish(f)
				r.cluster.Pass(24 * time.Hour)
				if c.amend == nil {
					f = nil
				} else {
					c.amend(&f.Spec)
				}
				r.want(r.retry(f), c.want)
			})
		})
	}
}
