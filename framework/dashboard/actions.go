package dashboard

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// action is a button. If it has a Loss, that is shown first, and must be confirmed.
type action struct{ Verb, Loss string }

// actionsOn returns the buttons that make sense for a run. Whether its reader may use them is for the Service to say.
func actionsOn(o spec.Object, isLatest, isPart bool) (actions []action) {
	add := func(applies bool, verb, loss string) {
		if applies {
			actions = append(actions, action{verb, loss})
		}
	}
	phase, active := explain.PhaseOf(o), !o.Finished() && !o.Overview().Ending
	paused := phase == explain.Suspended || phase == explain.Suspending || phase == explain.Held
	s, isSchedule := o.(*spec.Schedule)
	switch _, isFramework := o.(*spec.Framework); {
	case isSchedule:
		loss := ""
		if s.Spec.ConcurrencyPolicy == spec.ConcurrencyReplace {
			loss = "A run that is under way is stopped, and the new one takes its place."
		}
		add(active, "Trigger", loss)
		add(active && !s.Spec.Suspend, "Suspend", "")
		add(active && s.Spec.Suspend, "Resume", "")
	case isFramework:
		add(active && !paused, "Suspend", "Its tasks are killed, and start again when it is resumed. What they have not saved is lost.")
		add(active && paused, "Resume", "")
	}
	add(o.Finished() && phase != explain.Succeeded && isLatest && !isSchedule && !isPart, "Retry", "")
	add(active, "Stop", "It ends for good, and its tasks are killed. What they have not saved is lost.")
	loss := "The record of this run is removed."
	if isLatest {
		loss = "Whatever still runs is stopped. The records of this run and of all the earlier ones are removed."
	}
	add(phase != explain.Deleting, "Delete", loss+" This cannot be undone.")
	return actions
}

// isPart reports whether a run is a trial or a stage, which is retried only with its parent. A Schedule's firing is whole in itself.
func (v *visit) isPart(o spec.Object) bool {
	if o.Meta().Owner == "" {
		return false
	}
	owner, err := service.Find(v.ctx, v.service, o.Meta().Owner)
	return err != nil || owner.Head.Kind != spec.KindSchedule
}

// act does what a button asks. Its address names the very run that was shown, so it never touches a later one.
func act(v *visit) (err error) {
	name, verb := v.name(), v.r.PostFormValue("verb")
	next := v.Run(v.r.PathValue("namespace") + "/" + v.r.PathValue("name"))
	switch verb {
	case "stop":
		err = v.service.Stop(v.ctx, name)
	case "suspend":
		err = v.service.Suspend(v.ctx, name)
	case "resume":
		err = v.service.Resume(v.ctx, name)
	case "trigger":
		// It is the one verb whose repeat would do more, and a browser may send a form again.
		_, _, err = service.Once(v.ctx, v.service, service.KeyedChange{Key: v.r.PostFormValue("key"), What: verb, Name: name}, v.service.Trigger)
	case "delete":
		next, err = v.Root, v.service.Delete(v.ctx, name)
	case "retry":
		var plan *framework.RetryPlan
		if plan, err = v.service.Retry(v.ctx, name, nil, framework.RetryOptions{}); err == nil {
			next = v.Run(plan.Ref)
		}
	default:
		err = fmt.Errorf("%w: there is no button %.40q", framework.ErrInvalid, verb)
	}
	if err != nil {
		return err
	}
	v.log.InfoContext(v.ctx, "changed in the dashboard", "verb", verb, "name", name)
	return v.goTo(next)
}
