package framework_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
)

func (w *world) onSubmit(hook func(framework.User, *framework.Framework) error) {
	w.config.OnSubmit = func(_ context.Context, user framework.User, f *framework.Framework) error { return hook(user, f) }
	w.Controller = w.controller(w.config)
}

func TestTheHookSeesTheValuesThatWillBeStored(t *testing.T) {
	tooLarge := errors.New("too large")
	for what, c := range map[string]struct {
		hook    func(*framework.Resources) error
		want    framework.Cores
		refusal error
	}{
		"it lowers a default": {want: 0.5, hook: func(r *framework.Resources) error {
			r.CPU = min(r.CPU, 0.5)
			return nil
		}},
		"it refuses a default": {refusal: tooLarge, hook: func(r *framework.Resources) error {
			if r.CPU > 0.5 {
				return tooLarge
			}
			return nil
		}},
		"it has a default of its own": {want: 0.25, hook: func(r *framework.Resources) error {
			if r.CPU == 0 {
				r.CPU = 0.25
			}
			return nil
		}},
	} {
		t.Run(what, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.onSubmit(func(_ framework.User, f *framework.Framework) error {
					return c.hook(&f.Spec.TaskRoles[0].Task.Resources)
				})
				stored, err := w.Submit(w.ctx, job(framework.TaskRole{Name: "a", Task: framework.Task{Command: framework.Shell("true")}}))
				w.wantError(err, c.refusal)
				if err == nil && stored.Spec.TaskRoles[0].Task.Resources.CPU != c.want {
					w.Errorf("stored %+v, want %v CPU", stored.Spec.TaskRoles[0].Task.Resources, c.want)
				}
			})
		})
	}
}

func TestScaleReturnsARefusalThatNamesTheFramework(t *testing.T) {
	simulate(t, func(w *world) {
		w.onSubmit(func(_ framework.User, f *framework.Framework) error {
			if f.Spec.TaskRoles[0].Tasks() > 1 {
				return fmt.Errorf("%s: too many tasks", f.Key())
			}
			return nil
		})
		w.start(job(role("a", 1)))
		if err := w.Scale(w.ctx, name, map[string]int{"a": 2}); framework.ErrorCodeOf(err) != framework.ErrorRejected || !strings.HasSuffix(err.Error(), "too many tasks") {
			w.Errorf("Scale gave %v", err)
		}
	})
}

func TestTheHookJudgesAScaleAsTheOwner(t *testing.T) {
	simulate(t, func(w *world) {
		w.onSubmit(func(user framework.User, f *framework.Framework) error {
			f.Spec.Aurora.Role = user.Name
			return nil
		})
		_, err := w.Submit(framework.WithUser(w.ctx, framework.User{Name: "ann"}), job(role("a", 1)))
		w.must(err)
		w.must(w.Scale(framework.WithUser(w.ctx, framework.User{Name: "admin", Admin: true}), name, map[string]int{"a": 2}))
		f, err := w.Get(w.ctx, name)
		if err != nil || f.Spec.Aurora.Role != "ann" || f.Spec.TaskRoles[0].Tasks() != 2 {
			w.Errorf("stored %+v, %v", f, err)
		}
	})
}
