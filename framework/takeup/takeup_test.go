package takeup_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

func job(name, command string) *spec.Framework {
	return &spec.Framework{Metadata: spec.Metadata{Name: name}, Spec: spec.FrameworkSpec{
		TaskRoles: []spec.TaskRole{{Name: "w", Task: spec.Task{Command: spec.Shell(command)}}},
	}}
}

func TestABatchGoesOnWhereItWasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(_ any, err error) {
			t.Helper()
			if err != nil && !errors.Is(err, framework.ErrFailed) {
				t.Fatal(err)
			}
		}
		ctx, store := t.Context(), framework.NewMemoryStore()
		_, client := localtest.New(t, local.Config{InMemory: true, Simulate: true})
		driver, err := framework.New(framework.Config{Client: client, Store: store, Cluster: "here"})
		must(nil, err)
		reader, err := framework.New(framework.Config{Store: store})
		must(nil, err)
		config := takeup.Config{Service: reader.Service(), Notes: takeup.Notes(t.TempDir())}
		finish := func(name string) {
			must(nil, driver.Stop(ctx, name))
			must(driver.Wait(ctx, name))
		}

		must(driver.Start(ctx, job("old", "true")))
		finish("old")
		time.Sleep(time.Hour)
		must(driver.Start(ctx, job("done", "true")))
		must(driver.Start(ctx, job("left", "true")))
		must(driver.Start(ctx, job("stopping", "true")))
		finish("done")
		batch := []spec.Object{job("old", "true"), job("done", "true"), job("left", "true"), job("stopping", "true"), job("new", "true")}
		if _, err := takeup.Decide(ctx, config, batch); !errors.Is(err, framework.ErrAlreadyDriven) {
			t.Errorf("while a controller drives the batch: got %v", err)
		}
		must(nil, driver.Close())
		must(nil, reader.Stop(ctx, "stopping"))

		plan, err := takeup.Decide(ctx, config, batch)
		if must(nil, err); plan.Cluster != "here" {
			t.Errorf("the cluster is %q", plan.Cluster)
		}
		for i, want := range []takeup.Action{takeup.Start, takeup.Finished, takeup.Adopt, takeup.StartAfterStop, takeup.Start} {
			if got := plan.Steps[batch[i].Key()].Action; got != want {
				t.Errorf("%s: got action %d, want %d", batch[i].Key(), got, want)
			}
		}

		batch[1] = job("done", "false")
		_, err = takeup.Decide(ctx, config, batch)
		if r, ok := errors.AsType[*takeup.Refusal](err); !ok || !errors.Is(err, takeup.ErrChanged) || r.Index != 1 || len(r.Differences) != 1 {
			t.Errorf("with a changed command: got %#v", err)
		}
	})
}

func TestABatchThatAServerHasFinishedIsNotRepeated(t *testing.T) {
	frameworktest.Example(func(cluster *frameworktest.Cluster) {
		cluster.On("w").Sleep(time.Minute)
		ctx, service, notes := context.Background(), cluster.Controller().Service(), takeup.Notes(t.TempDir())
		batch := []spec.Object{job("first", "true"), job("unsent", "true")}
		want := func(when string, action takeup.Action) {
			plan, err := takeup.Decide(ctx, takeup.Config{Service: service, Notes: notes, Served: true}, batch)
			if got := plan.Steps["default/first"].Action; err != nil || got != action || plan.Steps["default/unsent"].Action != takeup.Start {
				t.Errorf("%s: got %+v, %v", when, plan.Steps, err)
			}
		}
		old, err := service.Run(ctx, batch[0])
		err = errors.Join(err, notes.MarkBegun("default/first", old))
		want("cut off before the start", takeup.Start)
		_, startErr := service.Start(ctx, batch[0])
		if err = errors.Join(err, startErr); err != nil {
			t.Error(err)
		}
		want("while it runs", takeup.Adopt)
		cluster.Pass(time.Hour)
		want("once it has finished", takeup.Finished)
		batch[0] = job("first", "false")
		want("with another spec", takeup.Start)
		batch[0] = job("first", "true")
		notes.Discard(batch)
		want("once its verdict has been given", takeup.Start)
	})
}

func TestARequestKeyDecidesInPlaceOfTheTimes(t *testing.T) {
	ctx := t.Context()
	c, err := framework.New(framework.Config{})
	if err != nil {
		t.Fatal(err)
	}
	repeat, fresh := job("", "true"), job("left", "true")
	repeat.Metadata.GenerateName, repeat.Metadata.RequestKey = "made-", "old"
	first, firstErr := c.Submit(ctx, repeat)
	_, err = c.Submit(ctx, fresh)
	fresh.Metadata.RequestKey = "new"
	plan, planErr := takeup.Decide(ctx, takeup.Config{Service: c.Service(), Notes: takeup.Notes(t.TempDir())}, []spec.Object{repeat, fresh})
	if err := errors.Join(firstErr, err, planErr); err != nil {
		t.Fatal(err)
	}
	if step := plan.Steps[first.Key()]; step.Action != takeup.Adopt || !step.Repeats {
		t.Errorf("the repeat has the step %+v", step)
	}
	// To adopt it would leave the key unrecorded, and a repeat would then run it again.
	if step := plan.Steps[fresh.Key()]; step.Action != takeup.Start || step.Earlier == nil {
		t.Errorf("the new request has the step %+v", step)
	}
}
