package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// user works in one namespace, as the Aurora role of the same name.
type user struct {
	w         *world
	namespace string
}

// stories each leave nothing behind, and fail if the work does not end as it must.
func (u user) stories() map[string]func() error {
	stories := map[string]func() error{
		"retried": func() error { return u.expires("retried") },
		"failing": u.failing,
		"service": u.service,
	}
	if u.w.kind == simulated {
		stories["wide"] = func() error { return u.expires("wide") }
	} else {
		stories["gang"] = func() error { return u.expires("gang") }
		stories["search"] = u.search
	}
	return stories
}

func (u user) run(args ...string) error {
	ctx, cancel := context.WithTimeout(u.w.Context(), patience)
	defer cancel()
	cmd := u.w.command(ctx, args...)
	cmd.Env = append([]string{"SUBSTORM_NAMESPACE=" + u.namespace, "SUBSTORM_ROLE=" + u.namespace}, cmd.Env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("substorm %q: %w: %s", args, err, out)
	}
	return nil
}

func (u user) key(name string) string { return u.namespace + "/" + name }

// steps stops at the first that fails.
func steps(each ...func() error) error {
	for i, step := range each {
		if err := step(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (u user) does(args ...string) func() error { return func() error { return u.run(args...) } }

func (u user) sees(name string, holds func(*spec.FrameworkStatus) bool) func() error {
	return func() error {
		return until(func() error {
			f, err := u.w.frameworks.Get(u.w.Context(), u.key(name))
			if err == nil && !holds(&f.Status) {
				err = fmt.Errorf("the status is %+v, ending %+v", f.Status, f.Status.AttemptStatus.CompletionStatus)
			}
			return err
		})
	}
}

func running(n int) func(*spec.FrameworkStatus) bool {
	return func(s *spec.FrameworkStatus) bool {
		role := s.AttemptStatus.TaskRole("stays")
		return role != nil && role.Counts.Running == n && role.Counts.Total() == n
	}
}

// expires has a Framework succeed, and waits for its TTL to remove it.
func (u user) expires(name string) error {
	if err := u.run("submit", name+".yaml"); err != nil {
		return err
	}
	// A removed record can still be read by its UID, however late this looks.
	var uid string
	if err := u.w.db.QueryRow(`SELECT uid FROM heads WHERE key = ?`, u.key(name)).Scan(&uid); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(u.w.Context(), patience)
	defer cancel()
	final, err := u.w.frameworks.Wait(ctx, framework.Ref(&spec.Framework{Metadata: spec.Metadata{Namespace: u.namespace, Name: name, UID: uid}}))
	if err != nil {
		return err
	}
	if !final.Status.Succeeded() {
		return fmt.Errorf("it ended with %+v", final.Status.AttemptStatus.CompletionStatus)
	}
	return until(func() error {
		if _, err := u.w.frameworks.Get(u.w.Context(), u.key(name)); !errors.Is(err, framework.ErrNotFound) {
			return errors.Join(errors.New("it has not expired"), err)
		}
		return nil
	})
}

// failing also uses a name again, and deletes a Framework that is under way.
func (u user) failing() error {
	failed := func(s *spec.FrameworkStatus) bool {
		return s.State == spec.StateCompleted && !s.Succeeded() && s.RetryPolicyStatus.AccountableRetriedCount == 1
	}
	return steps(
		u.does("submit", "failing.yaml"), u.sees("failing", failed),
		u.does("submit", "failing.yaml"), u.does("delete", "failing"),
	)
}

func (u user) service() error {
	suspended := func(s *spec.FrameworkStatus) bool { return s.State == spec.StateSuspended }
	return steps(
		u.does("submit", "service.yaml"), u.sees("service", running(2)),
		u.does("scale", "service", "stays=4"), u.sees("service", running(4)),
		u.does("scale", "service", "stays=1"), u.sees("service", running(1)),
		u.does("suspend", "service"), u.sees("service", suspended),
		u.does("resume", "service"), u.sees("service", running(1)),
		u.does("stop", "service"), u.does("delete", "service"),
	)
}

// search runs an Experiment to its end, and then stops another in mid-run.
func (u user) search() error {
	sees := func(holds func(spec.ExperimentStatus) bool) func() error {
		return func() error {
			return until(func() error {
				e, err := u.w.experiments.Get(u.w.Context(), u.key("search"))
				if err == nil && !holds(e.Status) {
					err = fmt.Errorf("the status is %+v", e.Status)
				}
				return err
			})
		}
	}
	return steps(
		u.does("submit", "search.yaml"),
		sees(func(s spec.ExperimentStatus) bool {
			return s.State == spec.ExperimentSucceeded && s.TrialsSucceeded == 4
		}),
		u.does("delete", "search"),
		u.does("submit", "search.yaml"),
		sees(func(s spec.ExperimentStatus) bool { return s.Trials > 0 }),
		u.does("stop", "search"), u.does("delete", "search"),
	)
}
