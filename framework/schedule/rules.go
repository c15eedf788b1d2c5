package schedule

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// rules are the parent.Rules of one Schedule. They put its steps in the terms of the shared driver.
// All that a Schedule remembers is in its status, which the history limits bound, so it has no entries.
type rules struct {
	kind   *schedules
	s      *spec.Schedule
	times  timetable
	ended  map[string]ending
	search search

	// proposal is the next child until a step has taken it. launched is the
	// same until the step after, which may learn that the store refused it.
	proposal, launched *proposal
	// failure is why the store kept the last child from being made.
	failure error
}

func (r *rules) Load(_ context.Context, stored *store.Object, _ []store.Entry) error {
	s := stored.Value.(*spec.Schedule)
	times, err := parseTimetable(&s.Spec)
	if err != nil {
		return &parent.UnfitError{Err: err}
	}
	// One that is stopping makes only the children that its store has lost. It stops even if it cannot.
	if err := service.CheckKinds(r.kind.service, s.Spec.Template); err != nil && !s.Overview().Ending {
		return err
	}
	r.s, r.times, r.ended, r.proposal = s, times, map[string]ending{}, nil
	r.search.needed = !r.search.done && service.ConfigOf(r.kind.service).Loops.MayHaveRunUnseen(&s.Metadata)
	return nil
}

func (r *rules) Awaited() (uids []string) {
	for _, f := range r.s.Status.Active {
		uids = append(uids, f.UID)
	}
	return uids
}

func (r *rules) Observe(_ context.Context, uid string, child *store.Object) (needsController bool, _ error) {
	switch {
	case child == nil || child.Head.Removed && !child.Head.Finished:
		r.ended[uid] = ending{state: spec.FiringStopped, message: "it was deleted"}
		return false, nil
	case child.Head.Finished:
		r.ended[uid] = r.endingOf(child)
	}
	return !child.Head.Removed && (!child.Head.Finished || child.Head.Collecting), nil
}

func (r *rules) endingOf(child *store.Object) ending {
	o := child.Value.Overview()
	end := ending{time: o.CompletionTime}
	switch f := child.Framework(); {
	case o.Succeeded:
		end.state = spec.FiringSucceeded
	case o.Stopped:
		end.state, end.message = spec.FiringStopped, o.StopReason
	case f != nil && f.Status.AttemptStatus.CompletionStatus.Code == spec.CodeQueueRejected:
		end.state, end.message = spec.FiringRefused, f.Status.AttemptStatus.CompletionStatus.Diagnostics
	default:
		end.state, end.message = spec.FiringFailed, service.WhyFailed(r.kind.service, child.Value)
	}
	end.message = textfmt.OneLine(end.message)
	return end
}

func (r *rules) Step(in parent.Input) (parent.Output, error) {
	if err := r.failure; err != nil {
		r.failure = nil
		return parent.Output{}, err
	}
	proposed := r.proposal
	if in.Refusal != nil {
		proposed = r.launched
		proposed.child, proposed.refusal = nil, in.Refusal.Error()
	}
	r.proposal, r.launched = nil, proposed

	status, before := &r.s.Status, r.s.Status
	before.Active, before.History, before.Triggers = slices.Clone(status.Active), slices.Clone(status.History), slices.Clone(status.Triggers)
	p := step{s: r.s, times: r.times, now: in.Now, ended: r.ended, proposal: proposed, working: in.Working, unsearched: r.search.needed, lost: r.search.lost}
	p.decide()
	clear(r.ended)
	switch {
	case r.s.Finished():
		status.Paused = ""
	case p.search || in.Working:
		status.Paused = cmp.Or(r.search.failure, in.Trouble)
	default:
		status.Paused = in.Trouble
	}

	out := parent.Output{Idle: true, Wake: p.wake}
	if !reflect.DeepEqual(&before, status) {
		p.save.Object, p.save.Now = r.s, in.Now
		out.Save, out.Events = &p.save, p.events
	}
	switch {
	case p.wanted != nil:
		out.Work = r.propose(*p.wanted)
	case p.search && in.Now.Before(r.search.retryAt):
		// The search remembers its failures, so these Rules must not be dropped.
		out.Idle = false
	case p.search:
		out.Work = r.search.begin(r.kind, r.s)
	}
	return out, nil
}

// propose returns the work of admitting a firing's child, which may run the user's code.
func (r *rules) propose(f spec.Firing) func(context.Context) func() {
	proposed, meta, child := &proposal{firing: f, generation: r.s.Metadata.Generation}, r.s.Metadata, childOf(r.s, f, r.times.zone)
	return func(ctx context.Context) func() {
		admitted, err := service.AdmitChild(ctx, r.kind.service, &meta, child)
		switch err = cmp.Or(ctx.Err(), err); {
		case err == nil:
			proposed.child = &admitted.Submission
		case ctx.Err() != nil || service.MayPass(err):
			return func() { r.failure = err }
		default:
			proposed.refusal = textfmt.OneLine(err.Error())
		}
		return func() { r.proposal = proposed }
	}
}
