package experiment

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework/experiment/internal/decide"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A store that is restored from a backup lacks the later trials. So each trial's jobs say where it came from,
// and a trial that is found at Aurora is made again with the UID and the parameters that it had. Its Framework then
// adopts those jobs. Asking the algorithm again would not do, since its answer may depend on timing.

// The keys of an origin. Each parameter's name follows originParameter.
const originExperiment, originNumber, originReplaces, originParameter = "experiment", "number", "replaces", "parameter."

// markOrigin has a trial's jobs carry all that it takes to make the trial again.
func markOrigin(trial *spec.Metadata, first decide.FirstRun, p *decide.Proposal) {
	origin := url.Values{originExperiment: {first.UID}, originNumber: {strconv.Itoa(p.Trial.Number)}}
	if p.Replaces != "" {
		origin.Set(originReplaces, p.Replaces)
	}
	for _, a := range p.Trial.ParameterAssignments {
		origin.Set(originParameter+a.Name, a.Value)
	}
	trial.Annotations = with(trial.Annotations, translate.MetadataOrigin, origin.Encode())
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

// trialSearch is the one search of Aurora for trials that the store may lack.
type trialSearch struct {
	// needed is set until the search has been made.
	needed bool
	// failure says why the last try failed. The next is not before retryAt.
	failure string
	retryAt time.Time
	found   *foundTrials
}

// begin returns the work of searching, or nil if it is not the time for that.
func (s *trialSearch) begin(config *service.Config, state *decide.State, now time.Time) func(context.Context) func() {
	if now.Before(s.retryAt) {
		return nil
	}
	e, memo := state.Experiment.Clone(), state.Memo
	return func(ctx context.Context) func() {
		traces, err := config.Loops.FindJobs(ctx, memo.Aurora.Role)
		if err != nil {
			return func() { s.failure, s.retryAt = err.Error(), time.Now().Add(config.PollInterval) }
		}
		return func() { *s = trialSearch{found: trialsAmong(traces, e, memo.FirstRun(e))} }
	}
}

func trialsAmong(traces poll.Traces, e *spec.Experiment, first decide.FirstRun) *foundTrials {
	found := &foundTrials{byKey: map[trialKey]*foundTrial{}}
	for uid, trace := range traces {
		origin, _ := url.ParseQuery(trace.Origin) // what is not an origin names no Experiment
		number, _ := strconv.Atoi(origin.Get(originNumber))
		if origin.Get(originExperiment) != first.UID {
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
	return found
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
func (m trialMaker) proposeAgain(ctx context.Context, p *decide.Proposal, t *foundTrial, e *spec.Experiment) {
	p.Trial.ParameterAssignments = t.assignments
	m.propose(ctx, p, e, nil)
	if p.Launch != nil {
		metadata := p.Launch.Object.Meta()
		metadata.UID, metadata.CreationTimestamp = t.uid, m.first.Created
	}
}
