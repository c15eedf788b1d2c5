package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) triggerCommand() *cobra.Command {
	return a.takesName(&cobra.Command{
		Use: "trigger NAME", Short: "Fire a Schedule now",
		Long: `Fire a Schedule once more, now, even if it is suspended. The firing keeps to the concurrencyPolicy.
The command returns once the request is recorded, and 'substorm wait NAME' follows the firing.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			st, o, err := a.find(ctx, args[0])
			if err != nil {
				return err
			}
			if o.Overview().Kind != spec.KindSchedule {
				return usagef("%s is %s, and only a Schedule can be triggered", a.nameIn(*o.Meta()), aKind(o))
			}
			firing, err := st.service.Trigger(ctx, o.Meta().Ref())
			if err != nil {
				return err
			}
			a.sayf("%s is to fire as %s", a.nameIn(*o.Meta()), firing.Name)
			return a.showRecorded(ctx, st, o)
		},
	})
}

// pastSchedule returns the child of the latest firing if o is a Schedule, and otherwise o.
func (a *app) pastSchedule(ctx context.Context, st *state, o spec.Object) (child spec.Object, err error) {
	s, isSchedule := o.(*spec.Schedule)
	switch {
	case !isSchedule:
		return o, nil
	case a.stage.awaited:
		child, err = a.awaitLatestChild(ctx, st, s)
	default:
		child, err = latestChild(ctx, st, s)
	}
	if err == nil {
		a.notef("note: this is %s, the latest firing of %s", a.nameIn(*child.Meta()), a.nameIn(s.Metadata))
	}
	return child, err
}

// latestChild returns the summary of the last child that a Schedule has made.
func latestChild(ctx context.Context, st *state, s *spec.Schedule) (spec.Object, error) {
	for _, f := range slices.Backward(s.Firings()) {
		if f.UID != "" {
			return childOfFiring(ctx, st, s, f)
		}
	}
	return nil, usagef("%s has no child yet; 'substorm status %[1]s' says when it fires", s.Key())
}

func childOfFiring(ctx context.Context, st *state, s *spec.Schedule, f spec.Firing) (spec.Object, error) {
	child, err := st.service.Summary(ctx, s.RefOf(f))
	if errors.Is(err, framework.ErrNotFound) {
		return nil, &endedFiring{f, fmt.Errorf("%s; its record has been removed since, and is %w", firingEndText(f), framework.ErrNotFound)}
	}
	return child, err
}

// endedFiring is the error for a firing that has ended, and has no child to read.
type endedFiring struct {
	firing spec.Firing
	error
}

func (e *endedFiring) Unwrap() error { return e.error }

// concludeFiring ends a wait for a firing that has no child to follow.
func (a *app) concludeFiring(f spec.Firing) (verdict error) {
	a.notef("%s", firingEndText(f))
	if f.State != spec.FiringSucceeded {
		verdict = silentExit(exitFailed)
	}
	if a.shared.json() {
		return cmp.Or(printJSON(a.stdout, f), verdict)
	}
	return verdict
}

// awaitLatestChild waits for the latest firing to have its child, which for a trigger can take long. With no firing yet, it waits for the first.
func (a *app) awaitLatestChild(ctx context.Context, st *state, s *spec.Schedule) (spec.Object, error) {
	name, awaited, told := a.nameIn(s.Metadata), "", false
	for change, err := range st.service.Track(ctx, s.Metadata.Ref()) {
		if err != nil {
			return nil, err
		}
		s = change.Object.(*spec.Schedule)
		firings := s.Firings()
		if awaited == "" && len(firings) > 0 {
			awaited = firings[len(firings)-1].Name
		}
		i := slices.IndexFunc(firings, func(f spec.Firing) bool { return f.Name == awaited })
		switch {
		case i >= 0 && firings[i].UID != "":
			return childOfFiring(ctx, st, s, firings[i])
		case i >= 0 && firings[i].State == spec.FiringRefused:
			return nil, &endedFiring{firings[i], usagef("%s", firingEndText(firings[i]))}
		case s.Finished() || change.Type == framework.ChangeRemoved:
			dropped := spec.Firing{Name: cmp.Or(awaited, name), State: spec.FiringStopped, Message: "it never fired"}
			return nil, &endedFiring{dropped, usagef("%s", firingEndText(dropped))}
		case i < 0 && awaited != "":
			return nil, fmt.Errorf("%s is past the history limit already, and is %w", awaited, framework.ErrNotFound)
		case told:
		case isUndriven(s) && time.Since(s.Metadata.CreationTimestamp) > a.takeUpTime():
			told = true
			a.warnf("%s: %s", name, noController(&s.Metadata))
		case awaited == "" && !isUndriven(s):
			told = true
			a.notef("%s: waiting for its first firing; %s", name, scheduleFace{s}.nextText(time.Now()))
		}
	}
	return nil, ctx.Err()
}
