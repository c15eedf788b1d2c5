package experiment

import (
	"context"
	"net/url"
	"strconv"

	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A store that is restored from a backup lacks the later trials. So each trial's jobs say where it came from,
// and a trial that is found at Aurora is made again with the UID and the parameters that it had. Its Framework then
// adopts those jobs. Asking the algorithm again would not do, since its answer may depend on timing.

// The keys of an origin. Each parameter's name follows originParameter.
const originExperiment, originNumber, originReplaces, originParameter = "experiment", "number", "replaces", "parameter."

// markOrigin has a trial's jobs carry all that it takes to make the trial again.
func markOrigin(f *spec.Framework, e *spec.Experiment, p *decide.Proposal) {
	origin := url.Values{originExperiment: {e.Metadata.UID}, originNumber: {strconv.Itoa(p.Trial.Number)}}
	if p.Replaces != "" {
		origin.Set(originReplaces, p.Replaces)
	}
	for _, a := range p.Trial.ParameterAssignments {
		origin.Set(originParameter+a.Name, a.Value)
	}
	f.Metadata.Annotations = with(f.Metadata.Annotations, translate.MetadataOrigin, origin.Encode())
}

// foundTrial is a trial's Framework that has jobs at Aurora.
type foundTrial struct {
	uid         string
	assignments []spec.ParameterAssignment
}

// trialKey names one Framework of a trial, by the UID of the one before it. The latest has "".
type trialKey struct {
	number   int
	replaces string
}

// foundTrials is what Aurora has of an Experiment. last is the highest number among them.
type foundTrials struct {
	byKey map[trialKey]*foundTrial
	last  int
}

// findTrials searches Aurora once, if the store may be a backup that lacks some of the Experiment's trials.
func (d *driver) findTrials(ctx context.Context) error {
	e := d.state.Experiment
	if d.found != nil || e.Status.Finished() || !d.inside.MayHaveRunUnseen(&e.Metadata) {
		return nil
	}
	traces, err := d.inside.FindJobs(ctx, d.state.Ledger.Aurora.Role)
	if err != nil {
		return err
	}
	found := &foundTrials{byKey: map[trialKey]*foundTrial{}}
	for uid, trace := range traces {
		origin, _ := url.ParseQuery(trace.Origin) // what is not an origin names no Experiment
		number, _ := strconv.Atoi(origin.Get(originNumber))
		if origin.Get(originExperiment) != e.Metadata.UID {
			continue
		}
		t := &foundTrial{uid: uid}
		for _, p := range e.Spec.Parameters {
			t.assignments = append(t.assignments, spec.ParameterAssignment{Name: p.Name, Value: origin.Get(originParameter + p.Name)})
		}
		for _, key := range []trialKey{{number, origin.Get(originReplaces)}, {number, ""}} {
			if other := found.byKey[key]; other == nil || traces[other.uid].Seen.Before(trace.Seen) {
				found.byKey[key] = t
			}
		}
		found.last = max(found.last, number)
	}
	d.found = found
	return nil
}

// recall returns what Aurora has of the trial that a Proposal is for, or nil.
func (f *foundTrials) recall(p *decide.Proposal) *foundTrial {
	if f == nil {
		return nil
	}
	return f.byKey[trialKey{p.Trial.Number, p.Replaces}]
}

// lastNumber returns the highest number of a trial at Aurora.
func (f *foundTrials) lastNumber() int {
	if f == nil {
		return 0
	}
	return f.last
}

// proposeAgain is propose for a trial that Aurora has. Its Framework dates from before this process, so it is searched for in its turn.
func (r *Runner) proposeAgain(ctx context.Context, p *decide.Proposal, t *foundTrial, e *spec.Experiment, defaults spec.Aurora) *decide.Proposal {
	p.Trial.ParameterAssignments = t.assignments
	r.propose(ctx, p, nil, e, defaults, nil)
	if p.Launch != nil {
		metadata := &p.Launch.Framework.Metadata
		metadata.UID, metadata.CreationTimestamp = t.uid, e.Metadata.CreationTimestamp
	}
	return p
}
