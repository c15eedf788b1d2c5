package experiment

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// rules are the parent.Rules of one Experiment. They put package decide in the terms of the shared driver.
type rules struct {
	runner *Runner
	state  *decide.State
	// views has, by trial number, what each unfinished trial's Framework last showed.
	views  map[int]decide.View
	maker  trialMaker
	search trialSearch

	// proposal is the next trial until a step has taken it. launched is the
	// same until the step after, which may learn that the store refused it.
	proposal, launched *decide.Proposal
	// shown are the trials as the algorithm last saw them, and shownUnfinished the numbers of those that may have changed since.
	shown           []spec.Trial
	shownUnfinished []int
}

func (r *rules) Load(ctx context.Context, stored *store.Object, entries []store.Entry) error {
	trials, err := service.DecodeTrials[decide.Trial](r.runner.service, stored, entries, true)
	if err != nil {
		return err
	}
	memo, err := memoOf(stored)
	if err != nil {
		return err
	}
	e := stored.Value.(*spec.Experiment)
	since := spec.Metadata{Cluster: e.Metadata.Cluster, CreationTimestamp: memo.FirstRun(e).Created}
	r.search.needed = r.search.found == nil && service.ConfigOf(r.runner.service).Loops.MayHaveRunUnseen(&since)
	// One that is stopping makes only the trials that its store has lost, in order to stop them. It stops even if it cannot.
	if stopping := decide.Stopping(e); !stopping || r.search.needed || r.search.found != nil {
		err := r.equip(ctx, e, &memo)
		if _, unfit := errors.AsType[*parent.UnfitError](err); unfit && stopping {
			r.search = trialSearch{}
		} else if err != nil {
			return err
		}
	}
	r.state, r.views, r.shown, r.shownUnfinished = decide.New(e, memo, trials), map[int]decide.View{}, nil, nil
	return nil
}

// equip gets ready to make trials. The first time, it makes a sample, to find out whether this Runner can.
// It does not do so again, since the template cannot change and the user's code may fail for a moment.
func (r *rules) equip(ctx context.Context, e *spec.Experiment, memo *decide.Memo) error {
	if err := service.RecallFiles(ctx, r.runner.service, e); err != nil {
		return err
	}
	if r.maker.suggest == nil {
		if _, err := r.runner.check(e); err != nil {
			return &parent.UnfitError{Err: err}
		}
	}
	first := memo.FirstRun(e)
	suggest, err := r.runner.suggester(e, first.UID)
	if err != nil {
		return &parent.UnfitError{Err: err}
	}
	r.maker = trialMaker{runner: r.runner, suggest: suggest, first: first, defaults: memo.Aurora}
	return nil
}

func (r *rules) Awaited() []string {
	uids := make([]string, len(r.state.Unfinished))
	for i, number := range r.state.Unfinished {
		uids[i] = r.state.Trials[number-1].FrameworkUID
	}
	return uids
}

func (r *rules) Observe(ctx context.Context, uid string, child *store.Object) (needsController bool, _ error) {
	t := &r.state.Trials[r.state.Unfinished[slices.Index(r.Awaited(), uid)]-1]
	view, err := r.view(ctx, t, child)
	if err != nil {
		delete(r.views, t.Number)
		return false, err
	}
	r.views[t.Number] = view
	if child == nil || child.Head.Removed {
		return false, nil
	}
	toBeReplaced := view.Died && t.Stopping == ""
	return (!child.Head.Finished || child.Head.Collecting) && !toBeReplaced, nil
}

func (r *rules) Step(in parent.Input) (parent.Output, error) {
	proposal := r.proposal
	if in.Refusal != nil {
		proposal = r.launched
		proposal.Launch, proposal.Refusal = nil, in.Refusal.Error()
	}
	r.proposal, r.launched = nil, proposal
	decided := r.state.Step(decide.Input{
		Now: in.Now, Views: r.views, Proposal: proposal, Paused: cmp.Or(r.search.failure, in.Trouble),
		LastFound: r.search.found.lastNumber(), Unsearched: r.search.needed,
	})

	var out parent.Output
	if decided.Save != nil {
		var err error
		out.Save, err = r.stepOf(decided.Save)
		if err != nil {
			return out, err
		}
		out.Events = r.eventsOf(decided.Save)
	}
	switch {
	case in.Working:
	case r.search.needed:
		out.Work = r.search.begin(service.ConfigOf(r.runner.service), r.state, in.Now)
	case decided.Wanted != nil:
		out.Work = r.ask(decided.Wanted)
	}
	return out, nil
}

// stepOf says what a decision means for the store. The Framework of a trial that is stopping is told to stop.
func (r *rules) stepOf(save *decide.Save) (*store.Step, error) {
	private, err := json.Marshal(r.state.Memo)
	step := &store.Step{Object: r.state.Experiment, Private: private}
	if save.Launch != nil {
		step.Launch = []store.Launch{{Submission: save.Launch, Replaces: save.Replaces}}
	}
	for _, t := range save.Trials {
		data, failure := json.Marshal(t)
		step.Entries, err = append(step.Entries, store.Entry{Number: t.Number, Data: data}), cmp.Or(err, failure)
		if view := r.views[t.Number]; t.State.Finished() || view.Framework != nil && view.Framework.Metadata.UID != t.FrameworkUID {
			delete(r.views, t.Number)
		}
		switch {
		case t.FrameworkUID == "":
		case t.State.Finished():
			step.Release = append(step.Release, t.FrameworkUID)
		case t.Stopping != "":
			step.Stop = append(step.Stop, t.FrameworkUID)
		}
	}
	return step, err
}

func (r *rules) eventsOf(save *decide.Save) (events []parent.Event) {
	for _, t := range save.Trials {
		if t.State.Finished() {
			events = append(events, parent.Event{Message: "trial finished", Attrs: []slog.Attr{
				slog.String("trial", t.Name), slog.Any("state", t.State), slog.Any("objective", t.Objective), slog.String("message", t.Message),
			}})
		}
	}
	if status := &r.state.Experiment.Status; status.Finished() {
		events = append(events, parent.Event{Message: "finished", Attrs: []slog.Attr{
			slog.Any("state", status.State), slog.Any("reason", status.Reason), slog.String("message", status.Message),
		}})
	}
	return events
}

// ask returns the work of making a trial, which may run the user's code.
func (r *rules) ask(wanted *spec.Trial) func(context.Context) func() {
	for _, number := range r.shownUnfinished {
		r.shown[number-1] = r.state.Trials[number-1].Trial
	}
	r.shown, r.shownUnfinished = append(r.shown, public(r.state.Trials[len(r.shown):])...), slices.Clone(r.state.Unfinished)
	p := &decide.Proposal{Generation: r.state.Experiment.Metadata.Generation, Trial: *wanted}
	if number := wanted.Number; number <= len(r.shown) {
		p.Replaces, r.shownUnfinished = r.state.Trials[number-1].FrameworkUID, append(r.shownUnfinished, number)
	}
	maker, e, trials, found := r.maker, r.state.Experiment.Clone(), r.shown, r.search.found.recall(p)
	return func(ctx context.Context) func() {
		if found != nil {
			maker.proposeAgain(ctx, p, found, e)
		} else {
			maker.propose(ctx, p, e, trials)
		}
		return func() { r.proposal = p }
	}
}
