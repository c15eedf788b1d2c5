package experiment

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// driver looks, decides and stores for one Experiment, on one goroutine. All that it knows can be lost without harm.
type driver struct {
	*Runner
	session  store.ExperimentSession
	key, uid string
	log      *slog.Logger
	// drivesTrials is set unless the Controller serves, and so drives them unasked.
	drivesTrials bool
	// done is closed when the driver has let go. err is then nil if the Experiment has finished.
	done chan struct{}
	err  error

	// state is nil when it must be loaded.
	state   *decide.State
	suggest suggester
	// found is nil unless Aurora has been searched for trials that the store lacks.
	found *foundTrials
	// proposals is set while the next trial is being made.
	proposals chan *decide.Proposal
	proposal  *decide.Proposal
	// shown are the trials as the algorithm last saw them, and shownUnfinished the numbers of those that may have changed since.
	shown           []spec.Trial
	shownUnfinished []int

	wake chan struct{}
	// following has, by UID, what passes news on to wake.
	following map[string]*follower
	// self is how the store describes this process.
	self string
	// driven has, by UID, a channel that is closed when the Controller lets go of a trial's Framework.
	driven  map[string]<-chan struct{}
	trouble string
}

func newDriver(r *Runner, session store.ExperimentSession, key, uid string) *driver {
	return &driver{
		Runner: r, session: session, key: key, uid: uid, log: r.inside.Logger.With("experiment", key),
		done: make(chan struct{}), wake: make(chan struct{}, 1),
		following: map[string]*follower{}, driven: map[string]<-chan struct{}{},
	}
}

// unfitError says why this Runner cannot make an Experiment's trials, though the one that submitted it could.
type unfitError struct{ error }

func (e unfitError) Unwrap() error { return e.error }

func (d *driver) load(ctx context.Context) error {
	stored, trials, err := d.inside.Store.TrialsSince(ctx, d.uid, 0)
	if err != nil {
		return err
	}
	e := &stored.Experiment
	if stored.Removed && !e.Status.Finished() {
		return store.ExperimentNotFound(d.key)
	}
	// Even one that is stopping has to make the trials that its store has lost, in order to stop them.
	if !e.Status.Finished() && (!decide.Stopping(e) || len(trials) < d.found.lastNumber()) {
		if err := d.recallFiles(ctx, e); err != nil {
			return err
		}
		if err := d.equip(e); err != nil {
			e.Status.Paused = "a controller could not take it up: " + err.Error()
			if saving := d.session.SaveExperiment(ctx, &store.ExperimentStep{Experiment: e, Ledger: stored.Ledger}); saving != nil {
				return saving
			}
			return unfitError{err}
		}
	}
	d.self = e.Status.Controller
	d.state, d.shown, d.shownUnfinished = decide.New(stored, trials), nil, nil
	for _, f := range d.following {
		f.stale.Store(true)
	}
	return nil
}

// equip makes the Experiment's algorithm. The first time, it also makes a sample trial, to find out whether this
// Runner can. It does not do so again, since the template cannot change and the user's code may fail for a moment.
func (d *driver) equip(e *spec.Experiment) (err error) {
	if d.suggest == nil {
		d.suggest, _, err = d.check(e)
	} else {
		d.suggest, err = d.suggester(e)
	}
	return err
}

// run drives the Experiment until it has finished, cannot be driven, or ctx ends.
func (d *driver) run(ctx context.Context) {
	defer close(d.done)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.log.Info("driving", "uid", d.uid)
	d.follow(ctx, d.uid)
	if d.err = d.loop(ctx); d.err != nil && ctx.Err() != nil {
		d.err = framework.ErrClosed
	}
	if err := d.session.Close(); err != nil {
		d.log.Warn("closing the store's session", "error", err)
	}
	d.inside.Post(d.uid)
	if d.err == nil {
		d.linger(ctx)
	}
}

func (d *driver) loop(ctx context.Context) error {
	for {
		err := d.pass(ctx)
		if err == nil && d.state.Experiment.Status.Finished() {
			return nil
		}
		wake, proposals := d.wake, d.proposals
		if err != nil {
			d.state, d.proposal = nil, nil
			if _, unfit := errors.AsType[unfitError](err); unfit || isDamage(err) || ctx.Err() != nil ||
				errors.Is(err, framework.ErrNotFound) || errors.Is(err, framework.ErrClosed) {
				return err
			}
			if errors.Is(err, store.ErrStale) {
				continue
			}
			if err.Error() != d.trouble {
				d.log.Warn("trying again", "error", err)
			}
			d.trouble, wake, proposals = err.Error(), nil, nil
		}
		select {
		case <-wake:
		case d.proposal = <-proposals:
			d.proposals = nil
		case <-time.After(d.inside.PollInterval):
		case <-ctx.Done():
		}
		if ctx.Err() != nil { // which may be why a proposal has failed
			return ctx.Err()
		}
	}
}

// pass looks, decides and stores, once. After an error the state is no longer what is stored.
func (d *driver) pass(ctx context.Context) error {
	if d.state != nil {
		stored, err := d.inside.Store.GetExperiment(ctx, d.key, d.uid)
		if err != nil {
			return err
		}
		if stored.Removed || stored.Experiment.Metadata.Generation != d.state.Experiment.Metadata.Generation {
			d.state = nil
		}
	}
	if d.state == nil {
		if err := d.load(ctx); err != nil {
			return err
		}
	}
	searched := d.found != nil
	searchErr := d.findTrials(ctx)
	if !searched && len(d.state.Trials) < d.found.lastNumber() {
		d.state = nil
		return d.pass(ctx)
	}
	in, err := d.look(ctx)
	if err != nil {
		return err
	}
	in.LastFound, in.Unsearched = d.found.lastNumber(), searchErr != nil
	if searchErr != nil {
		in.Paused = searchErr.Error()
	}
	in.Proposal, d.proposal = d.proposal, nil
	out := d.state.Step(in)
	if out.Save != nil {
		err := d.save(ctx, out.Save)
		if _, taken := errors.AsType[*spec.FieldError](err); taken && out.Save.Launch != nil {
			in.Proposal.Launch, in.Proposal.Refusal = nil, err.Error()
			d.state, d.proposal = nil, in.Proposal
			return d.pass(ctx)
		}
		if err != nil {
			return err
		}
	}
	if out.Wanted != nil && d.proposals == nil {
		d.ask(ctx, out.Wanted)
	}
	d.trouble = ""
	return nil
}

// ask has a trial made on a goroutine of its own, since the user's code may take long.
func (d *driver) ask(ctx context.Context, wanted *spec.Trial) {
	for _, number := range d.shownUnfinished {
		d.shown[number-1] = d.state.Trials[number-1].Trial
	}
	d.shown, d.shownUnfinished = append(d.shown, public(d.state.Trials[len(d.shown):])...), slices.Clone(d.state.Unfinished)
	p := &decide.Proposal{Generation: d.state.Experiment.Metadata.Generation, Trial: *wanted}
	if number := wanted.Number; number <= len(d.shown) {
		p.Replaces, d.shownUnfinished = d.state.Trials[number-1].FrameworkUID, append(d.shownUnfinished, number)
	}
	d.proposals = make(chan *decide.Proposal, 1)
	proposals, suggest, e, defaults, trials := d.proposals, d.suggest, d.state.Experiment.Clone(), d.state.Ledger.Aurora, d.shown
	if t := d.found.recall(p); t != nil {
		go func() { proposals <- d.proposeAgain(ctx, p, t, e, defaults) }()
		return
	}
	go func() { proposals <- d.propose(ctx, p, suggest, e, defaults, trials) }()
}

func (d *driver) save(ctx context.Context, step *store.ExperimentStep) (err error) {
	save := func() error { return d.session.SaveExperiment(ctx, step) }
	if step.Launch != nil && d.drivesTrials {
		// The Framework is claimed before it exists, so that a controller which serves the store does not take it.
		err = d.driveTrial(ctx, step.Launch.Framework, save)
	} else {
		err = save()
	}
	if err != nil {
		return err
	}
	d.unfollow(step.Replaces)
	d.inside.Post(d.uid)
	if step.Launch != nil || slices.ContainsFunc(step.Trials, func(t store.Trial) bool { return t.Governs() }) {
		d.inside.Nudge()
	}
	for i := range step.Trials {
		if t := &step.Trials[i]; t.State.Finished() {
			d.unfollow(t.FrameworkUID)
			d.log.Info("trial finished", "trial", t.Name, "state", t.State, "objective", t.Objective, "message", t.Message)
		}
	}
	if status := &step.Experiment.Status; status.Finished() {
		d.log.Info("finished", "state", status.State, "reason", status.Reason, "message", status.Message)
	}
	return nil
}
