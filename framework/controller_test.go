package framework_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
)

type result struct {
	final *framework.Framework
	err   error
}

func (w *world) run(ctx context.Context, f *framework.Framework) <-chan result {
	done := make(chan result, 1)
	go func() {
		final, err := w.Controller.Run(ctx, f)
		done <- result{final, err}
	}()
	w.settle()
	return done
}

func TestRunReportsAFailureAsAnError(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 2))
		before := f.Clone()
		done := w.run(w.ctx, f)
		w.exit("a", 1, 210)
		r := <-done
		failed, ok := errors.AsType[*framework.FailedError](r.err)
		if !ok || failed.Outcome.Code != 210 || r.final.Status.Succeeded() || len(r.final.Status.AttemptStatus.TaskRole("a").TaskStatuses) != 2 {
			w.Fatalf("Run gave %+v, %v", r.final, r.err)
		}
		w.wantText(r.err.Error(), "default/job failed with code 210 (ContainerPermanentFailed) in a[1]")
		if !reflect.DeepEqual(f, before) {
			w.Error("Run changed its argument")
		}
	})
}

func TestCancellingRunStopsTheTasks(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.ctx)
		done := w.run(ctx, job(role("a", 2)))
		cancel()
		w.wantError((<-done).err, context.Canceled)
		w.want("Completed -210")
	})
}

func TestACancelledRunSaysWhenTasksAreLeft(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.ctx)
		done := w.run(ctx, job(role("a", 1)))
		w.scheduler.HoldKills()
		cancel()
		got := <-done
		w.wantError(got.err, context.Canceled)
		w.wantText(got.err.Error(), "may still be running")
		if got.final == nil || got.final.Status.AttemptStatus.TaskRole("a").Counts.Stopping != 1 {
			w.Fatalf("Run returned %+v, want the last status, with a task that is stopping", got.final)
		}
	})
}

func TestNoOtherEndingKillsATask(t *testing.T) {
	simulate(t, func(w *world) {
		ctx, cancel := context.WithTimeout(w.ctx, time.Minute)
		defer cancel()
		_, err := w.Start(ctx, job(role("a", 1)))
		w.must(err)
		_, err = w.Wait(ctx, name)
		w.wantError(err, context.DeadlineExceeded)

		other := job(role("a", 1))
		other.Metadata.Name = "other"
		done := w.run(w.ctx, other)
		w.must(w.Close())
		w.wantError((<-done).err, framework.ErrClosed)
		w.wantError(w.Serve(w.ctx), framework.ErrClosed)
		w.settle()
		w.wantAurora(2, 2)
	})
}

func TestASlowWatcherBlocksNothingAndMissesNoEnding(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(retrying(role("a", 1), false, 1))
		f.Spec.RetryPolicy.MaxRetryCount = 1
		w.start(f)
		next, stop := iter.Pull2(w.Watch(w.ctx, name))
		defer stop()
		first, err, _ := next()
		if err != nil || first.Type != framework.EventSnapshot || first.Framework.Status.AttemptStatus.TaskRole("a").TaskStatuses[0].State != "AttemptRunning" {
			w.Fatalf("first event %+v, %v", first, err)
		}
		for _, code := range []int{1, 2, 3, 0} {
			w.exit("a", 0, code)
			w.backOff()
		}
		var got []string
		for event, err, more := next(); more; event, err, more = next() {
			w.must(err)
			switch text := string(event.Type); {
			case event.Task != nil:
				got = append(got, fmt.Sprint(text, " ", event.Task.AttemptStatus.CompletionStatus.Code))
			case event.Attempt != nil:
				got = append(got, fmt.Sprint(text, " ", event.Attempt.CompletionStatus.Code))
			default:
				got = append(got, fmt.Sprint(text, " ", event.Framework.Status.State))
			}
		}
		want := []string{
			"TaskAttemptEnded 1", "TaskAttemptEnded 2", "AttemptEnded 2",
			"TaskAttemptEnded 3", "TaskAttemptEnded 0", "AttemptEnded 0", "FrameworkChanged Completed",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			w.Error(diff)
		}
	})
}

func TestTheHookSeesEverySubmissionAndScale(t *testing.T) {
	simulate(t, func(w *world) {
		tooMany := errors.New("too many tasks")
		w.config.OnSubmit = func(_ context.Context, user framework.User, f *framework.Framework) error {
			if f.Spec.TaskRoles[0].Tasks() > 2 {
				return tooMany
			}
			f.Metadata.Labels = map[string]string{"team": user.Groups[0]}
			return nil
		}
		c, ctx := w.controller(w.config), framework.WithUser(w.ctx, framework.User{Name: "ci", Groups: []string{"research"}})
		_, err := c.Submit(ctx, job(role("a", 3)))
		w.wantError(err, tooMany)
		f, err := c.Submit(ctx, job(role("a", 2)))
		if err != nil || f.Metadata.User != "ci" || f.Metadata.Labels["team"] != "research" {
			w.Fatalf("stored %+v, %v", f, err)
		}
		w.wantError(c.Scale(ctx, name, map[string]int{"a": 3}), tooMany)
	})
}

func TestSubmit(t *testing.T) {
	simulate(t, func(w *world) {
		forged := job(role("a", 1))
		forged.Metadata.UID, forged.Metadata.Cluster, forged.Status.State = "mine", "elsewhere", framework.StateCompleted
		first, err := w.Submit(w.ctx, forged)
		w.must(err)
		if m := first.Metadata; m.UID == "mine" || m.Cluster != w.client.Cluster() || first.Status.State == framework.StateCompleted {
			w.Errorf("it kept what only the controller writes: %+v", first)
		}
		again, err := w.Submit(w.ctx, job(role("a", 1)))
		if err != nil || again.Metadata.Generation != first.Metadata.Generation {
			w.Errorf("the same spec was a change: %v", err)
		}

		moved := job(role("a", 1))
		moved.Spec.Aurora.Role = "other"
		_, err = w.Submit(w.ctx, moved)
		if field, ok := errors.AsType[*framework.FieldError](err); !ok || field.Field != "spec.aurora.role" {
			w.Errorf("changing the role gave %v", err)
		}

		moved.Metadata.Namespace = "team"
		_, err = w.Submit(w.ctx, moved)
		w.must(err)
		for namespace, want := range map[string][]string{"": {"default/job", "team/job"}, "team": {"team/job"}} {
			list, err := w.List(w.ctx, namespace)
			if err != nil || !slices.EqualFunc(list, want, func(f *framework.Framework, key string) bool { return f.Key() == key }) {
				w.Errorf("List(%q) gave %d, %v", namespace, len(list), err)
			}
		}
	})
}

func TestRenderGivesTheJobsThatAreSent(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("a", 101), role("b", 1))
		f.Spec.Aurora.Role = auroraRole
		jobs, err := framework.Render(f)
		w.must(err)
		again, err := framework.Render(f)
		if err != nil || !reflect.DeepEqual(jobs, again) {
			w.Errorf("a second Render differs: %v", err)
		}
		uid := w.start(f).Metadata.UID
		sent, err := w.client.Jobs(w.ctx, auroraRole)
		w.must(err)
		sizes := map[string]int{}
		for _, j := range sent {
			sizes[j.Key.Name] = j.Instances
		}
		for _, j := range jobs {
			if sentName := j.Key.Name[:len(j.Key.Name)-18] + uid[:18]; sizes[sentName] != j.Instances || len(sent) != len(jobs) {
				w.Errorf("rendered %s of %d; sent %v", j.Key.Name, j.Instances, sizes)
			}
		}
	})
}

func TestNewRefusesBadSettings(t *testing.T) {
	for _, config := range []framework.Config{
		{PollInterval: -1}, {SharedRoot: "relative"}, {RuntimeEnv: map[string]string{"https_proxy": "http://me:pw@proxy"}},
		{RuntimeEnv: map[string]string{"-i": ""}}, {RuntimeEnv: map[string]string{"A": "a\nb"}},
		{Advertise: "0.0.0.0"}, {Advertise: "host:port"}, {Advertise: "host:70000"}, {Advertise: "http://host"}, {Advertise: "a b"},
	} {
		if _, err := framework.New(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
	for _, advertise := range []string{"host", "host:80", ":80", "::1", "[::1]", "[::1]:80"} {
		if _, err := framework.New(framework.Config{Advertise: advertise}); err != nil {
			t.Error(err)
		}
	}
}
