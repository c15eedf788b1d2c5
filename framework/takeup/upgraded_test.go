package takeup_test

import (
	"errors"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
)

// markUpgraded does to the only object of a store what the migration from the first release does.
func markUpgraded(tx rows.Tx) error {
	var marked rows.Row
	tx.Scan(rows.All(tx.Heads(rows.Query{Index: rows.ByActivity})[0].ID, store.SubmittedRow), func(row rows.Row) {
		marked = rows.Row{Key: row.Key, Data: append([]byte(`{"upgraded":true,`), row.Data[1:]...)}
	})
	tx.Put(marked)
	return nil
}

func TestWhatTheFirstReleaseReadDifferentlyIsTakenUp(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, memory := t.Context(), framework.NewMemoryStore()
	c, err := framework.New(framework.Config{Store: memory})
	must(nil, err)
	config := takeup.Config{Service: c.Service(), Notes: takeup.Notes(t.TempDir())}
	decide := func(command string, want error) takeup.Step {
		t.Helper()
		f := job("a", command)
		f.Spec.TaskRoles[0].Task.Env = map[string]string{"HOSTNAME": "a-w-0"}
		plan, err := takeup.Decide(ctx, config, []spec.Object{f})
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
		return plan.Steps[f.Key()]
	}
	must(c.Submit(ctx, job("a", "true")))
	decide("true", takeup.ErrChanged)

	must(nil, store.Unwrap(memory).DB().Write(ctx, rows.SurvivesCrash, markUpgraded))
	must(nil, c.Scale(ctx, "a", map[string]int{"w": 2}))
	if step := decide("true", nil); step.Action != takeup.Adopt || len(step.Unapplied) != 1 {
		t.Errorf("got %+v", step)
	}
	decide("false", takeup.ErrChanged)

	must(c.Submit(ctx, job("a", "false")))
	decide("false", takeup.ErrChanged)
}
