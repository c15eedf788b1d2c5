package framework_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// runTimes runs the job to its end once for each exit code.
func (w *world) runTimes(codes ...int) {
	w.Helper()
	for _, code := range codes {
		w.start(job(role("a", 1)))
		w.exit("a", 0, code)
	}
}

// wantRuns checks the number and the exit code of each run that is kept.
func (w *world) wantRuns(want string) {
	w.Helper()
	runs, err := w.Runs(w.ctx, name)
	w.must(err)
	var got []string
	for _, f := range runs {
		text := fmt.Sprint("#", f.Metadata.Run)
		if f.Finished() {
			text += fmt.Sprint("=", f.Status.AttemptStatus.CompletionStatus.Code)
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("the runs are %v, want %s", got, want)
	}
}

func TestRunningANameAgainKeepsTheEarlierRun(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		w.runTimes(3)
		sandbox := w.taskID("a", 0)
		w.runTimes(0)
		w.start(job(role("a", 1)))
		w.pass(time.Hour)
		w.wantRuns("#1=3 #2=0 #3")

		first, err := w.Get(w.ctx, name+"#1")
		w.must(err)
		w.wantText(first.Status.AttemptStatus.TaskRole("a").TaskStatuses[0].AttemptStatus.AuroraTaskID, sandbox)
		w.wantError(w.Suspend(w.ctx, name+"#1"), framework.ErrFinished)
		_, err = w.Get(w.ctx, name+"#4")
		w.wantError(err, framework.ErrNotFound)

		w.must(w.Delete(w.ctx, name+"#2"))
		w.wantRuns("#1=3 #3")
		w.must(w.Delete(w.ctx, name))
		w.settle()
		_, err = w.Runs(w.ctx, name)
		w.wantError(err, framework.ErrNotFound)
	})
}

func TestANameRemembersItsBoundOnRuns(t *testing.T) {
	simulate(t, func(w *world) {
		usual := w.Controller
		w.config.KeptRuns = 12
		w.Controller = w.controller(w.config)
		w.runTimes(1)
		w.Controller = usual
		w.runTimes(2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13)
		w.wantRuns("#2=2 #3=3 #4=4 #5=5 #6=6 #7=7 #8=8 #9=9 #10=10 #11=11 #12=12 #13=13")
		w.config.KeptRuns = 2
		w.Controller = w.controller(w.config)
		w.runTimes(0)
		w.wantRuns("#13=13 #14=0")
	})
}

func TestATimeToLiveRemovesOnlyItsOwnRun(t *testing.T) {
	simulate(t, func(w *world) {
		w.runTimes(1)
		brief := job(role("a", 1))
		brief.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		w.start(brief)
		w.exit("a", 0, 0)
		w.wantRuns("#1=1")
		// The earlier run's verdict must not pass for that of the run which has gone.
		_, err := w.Wait(w.ctx, name)
		w.wantError(err, framework.ErrNotFound)
		_, err = w.Wait(w.ctx, name+"#1")
		w.wantError(err, framework.ErrFailed)
		w.runTimes(3)
		w.wantRuns("#1=1 #3=3")
	})
}

func TestAGeneratedNameIsNewEachTime(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 1))
		f.Metadata.Name, f.Metadata.GenerateName = "", "shard-"
		w.must(framework.Validate(f))
		first, second := w.start(f).Metadata.Name, w.start(f).Metadata.Name
		if first == second || !strings.HasPrefix(first, "shard-") || len(first) != len("shard-")+5 || f.Metadata.Name != "" {
			w.Errorf("the names are %q and %q, and the caller's is now %q", first, second, f.Metadata.Name)
		}
		w.wantAurora(2, 2)
	})
}

func TestAStaleFrameworkIsAConflict(t *testing.T) {
	simulate(t, func(w *world) {
		read, err := w.Submit(w.ctx, job(role("a", 1)))
		w.must(err)
		w.serve(w.Controller)
		w.settle()
		// Neither its binding to the cluster nor its progress makes it stale.
		read.Spec.Description = "amended"
		read, err = w.Submit(w.ctx, read)
		w.must(err)

		w.must(w.Suspend(w.ctx, name))
		_, err = w.Submit(w.ctx, read)
		w.wantError(err, framework.ErrConflict)
		w.settle()
		w.want("Suspended retried 1 counted 0")

		w.must(w.Stop(w.ctx, name))
		w.settle()
		_, err = w.Submit(w.ctx, read)
		w.wantError(err, framework.ErrConflict)
		finished, err := w.Get(w.ctx, name)
		w.must(err)
		finished.Spec.ExecutionType, finished.Spec.RunPolicy.Suspend = framework.ExecutionStart, false
		_, err = w.Submit(w.ctx, finished)
		w.must(err)
		_, err = w.Submit(w.ctx, finished)
		w.wantError(err, framework.ErrConflict)
		w.wantRuns("#1=-210 #2")
	})
}

func TestAnEditThatComesAfterTheEndRunsNothingAgain(t *testing.T) {
	simulate(t, func(w *world) {
		read := w.start(job(role("a", 1)))
		w.exit("a", 0, 0)
		read.Spec.Description = "amended"
		_, err := w.Submit(w.ctx, read)
		w.wantError(err, framework.ErrConflict)
		w.wantRuns("#1=0")
	})
}

func TestAFileThatIsChangedInPlaceIsSubmittedAsItThenIs(t *testing.T) {
	simulate(t, func(w *world) {
		f, file := job(role("a", 1)), framework.File{Path: "train.py", Content: []byte("old")}.Hashed()
		f.Spec.TaskRoles[0].Task.Files = []framework.File{file}
		w.start(f)
		w.exit("a", 0, 0)
		copy(file.Content, "new")
		w.wantText(w.start(f).Spec.TaskRoles[0].Task.Files[0].SHA256, framework.File{Content: []byte("new")}.Hashed().SHA256)
	})
}

func TestGCRemovesOnlyWhatItIsAskedTo(t *testing.T) {
	simulate(t, func(w *world) {
		collect := func(options framework.GCOptions, want int) {
			w.Helper()
			removed, err := w.Service().GC(w.ctx, options)
			if err != nil || len(removed.Runs) != want {
				w.Fatalf("%+v removed %d runs with the error %v, want %d", options, len(removed.Runs), err, want)
			}
		}
		w.runTimes(1, 2)
		w.pass(time.Hour)
		w.runTimes(3)
		w.start(job(role("a", 1)))
		collect(framework.GCOptions{}, 0)
		collect(framework.GCOptions{KeptRuns: 1, DryRun: true}, 3)
		collect(framework.GCOptions{Selector: framework.Selector{Namespace: "other"}, KeptRuns: 1}, 0)
		collect(framework.GCOptions{KeptRuns: 3}, 1)
		collect(framework.GCOptions{OlderThan: 30 * time.Minute, Latest: true}, 1)
		w.wantRuns("#3=3 #4")
		collect(framework.GCOptions{Latest: true}, 1)
		w.exit("a", 0, 0)
		collect(framework.GCOptions{KeptRuns: 1}, 0)
		collect(framework.GCOptions{Latest: true}, 1)
		_, err := w.Get(w.ctx, name)
		w.wantError(err, framework.ErrNotFound)
	})
}
