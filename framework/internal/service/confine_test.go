package service_test

import (
	"context"
	"encoding/json"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

func TestEveryKindRunsOnlyAsARoleOfItsUser(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			withTeam(t, nil, func(w *team) {
				for _, ctx := range []context.Context{w.ann, w.admin} {
					for _, role := range []string{"bob", "server"} {
						w.want(errorOf(w.Submit(ctx, w.object(shape, role))), framework.ErrorForbidden)
						w.want(errorOf(w.Plan(ctx, w.object(shape, role), framework.PlanOptions{})), framework.ErrorForbidden)
					}
				}
				w.submit(w.ann, w.object(shape, ""))
				w.wantRoles("ann")
				w.must(w.Delete(w.ann, "work"))
				w.cluster.Pass(time.Minute)
				w.submit(w.member("ann", "prod"), w.object(shape, "prod"))
				w.wantRoles("ann", "prod")
			})
		})
	}
}

func TestATrialsParameterCannotChooseAnothersRole(t *testing.T) {
	for _, shape := range []string{anExperiment, shapes["all nested"]} {
		withTeam(t, nil, func(w *team) {
			w.submit(w.bob, w.object(shape, "${trialParameters.who}"))
			w.wantRoles("bob")
		})
	}
}

func TestWhoeverChangesASpecBringsTheirOwnRoles(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		shape := nested(aSchedule, anExperiment)
		w.must(errorOf(w.Submit(w.ann, w.object(shape, "", "vision"))))
		w.want(errorOf(w.Submit(w.admin, w.object(shape, "ann", "vision"))), framework.ErrorForbidden)
		w.submit(w.bob, w.object(shape, "${trialParameters.who}", "vision"))
		w.wantRoles("bob")
		w.want(errorOf(w.Trigger(w.ann, "work")), framework.ErrorForbidden)
	})
	withTeam(t, nil, func(w *team) {
		w.submit(w.ann, w.object(anExperiment, "", "vision"))
		longer := w.object(anExperiment, "", "vision").(*spec.Experiment)
		longer.Spec.MaxTrialCount = new(3)
		w.want(errorOf(w.Retry(w.bob, "work", longer, framework.RetryOptions{})), framework.ErrorForbidden)
	})
}

func TestARetryRunsAsWhoeverWroteItsSpec(t *testing.T) {
	for _, shape := range []string{aFramework, aPipeline} {
		withTeam(t, nil, func(w *team) {
			w.behave = func(p *frameworktest.Process) { p.Exit(1) }
			w.submit(w.ann, w.object(shape, "", "vision"))
			w.want(errorOf(w.Retry(w.bob, "work", w.object(shape, "ann", "vision"), framework.RetryOptions{})), framework.ErrorForbidden)
			w.want(errorOf(w.Retry(w.bob, "work", nil, framework.RetryOptions{Drive: true})), framework.ErrorForbidden)
			w.must(errorOf(w.Retry(w.bob, "work", nil, framework.RetryOptions{})))
			w.cluster.Pass(time.Minute)
			w.wantRoles("ann")
			w.must(errorOf(w.Retry(w.bob, "work", w.object(shape, "", "vision"), framework.RetryOptions{})))
			w.cluster.Pass(time.Minute)
			w.wantRoles("ann", "bob")
		})
	}
}

func TestAGrantedRoleIsNotLentOnOrKept(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		w.behave = (*frameworktest.Process).Forever
		granted := w.member("ann", "prod")
		w.submit(granted, w.object(aFramework, "prod", "vision"))
		changed := w.object(aFramework, "prod", "vision").(*spec.Framework)
		changed.Spec.TaskRoles[0].Task.Env = map[string]string{"VERSION": "2"}
		w.submit(w.member("bob", "prod"), changed)
		for _, ctx := range []context.Context{w.ann, w.bob} {
			for _, err := range []error{
				w.Scale(ctx, "work", map[string]int{"main": 2}), w.Restart(ctx, "work", framework.RestartOptions{}),
				w.Rollback(ctx, "work"), w.Resume(ctx, "work"), errorOf(w.Submit(ctx, changed)),
			} {
				w.want(err, framework.ErrorForbidden)
			}
		}
		w.must(w.Rollback(granted, "work"))
		w.must(w.Scale(w.admin, "work", map[string]int{"main": 2}))
		w.must(w.Stop(w.bob, "work"))
		w.cluster.Pass(time.Minute)
		w.want(errorOf(w.Retry(w.ann, "work", nil, framework.RetryOptions{})), framework.ErrorForbidden)
		w.must(errorOf(w.Retry(granted, "work", nil, framework.RetryOptions{})))
	})
}

func TestOnSubmitChoosesTheRoleOnlyOfAUserWhoIsNotConfined(t *testing.T) {
	withTeam(t, func(c *framework.Config) {
		c.OnSubmit = func(_ context.Context, _ framework.User, f *framework.Framework) error {
			f.Spec.Aurora.Role = "prod"
			return nil
		}
	}, func(w *team) {
		w.want(errorOf(w.Submit(w.ann, w.object(aPipeline, ""))), framework.ErrorForbidden)
		w.submit(framework.WithUser(w.Context(), framework.User{Name: "ann"}), w.object(aPipeline, ""))
		w.wantRoles("prod")
	})
}

func TestWhatOnlyTheControllerWritesIsNotTakenFromAUser(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		f := w.object(aFramework, "").(*spec.Framework)
		m := &f.Metadata
		m.UID, m.User, m.Groups, m.Roles, m.Owner, m.Cluster = "forged", "forged", []string{"forged"}, []string{"forged"}, "default/forged@x", "forged"
		m.RetryOf, m.Inherited = []spec.EarlierRun{{Run: 1, UID: "forged"}}, spec.Inherited{SharedName: "forged", SharedDir: "/forged", Firing: "forged"}
		m.Annotations = map[string]string{translate.MetadataOrigin: "experiment=forged"}
		f.Status.StoppedBy, f.Status.AttemptStatus.TaskRoleStatuses = "forged", []spec.TaskRoleStatus{{Name: "forged"}}
		stored, err := w.Submit(w.eve, f)
		w.must(err)
		if text, _ := json.Marshal(stored); strings.Contains(string(text), "forged") {
			w.Errorf("stored %s", text)
		}
	})
}

func TestOnlyItsOwnUserAndAdminsRunAsTheServersAccount(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Skip("this user has no name")
	}
	for name, c := range map[string]struct {
		open, inside bool
		stranger     framework.ErrorCode
	}{
		"closed": {stranger: framework.ErrorForbidden}, "open": {open: true}, "inside": {open: true, inside: true, stranger: framework.ErrorForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			_, client := localtest.New(t, local.Config{Simulate: true, Open: c.open})
			controller, err := framework.New(framework.Config{Client: client, Ephemeral: c.inside})
			w := &team{T: t}
			w.must(err)
			defer func() { w.must(controller.Close()) }()
			s, f := controller.Service(), w.object(aFramework, "")
			w.want(s.Check(w.as(framework.User{Name: "stranger"}), f), c.stranger)
			w.must(s.Check(w.as(framework.User{Name: me.Username}), f))
			w.must(s.Check(w.as(framework.User{Name: "ops", Admin: true}), f))
			w.must(s.Check(framework.WithUser(t.Context(), framework.User{Name: "stranger"}), f))
		})
	}
}
