// Package takeup decides how a batch of objects, such as the documents of a file, goes on after a program
// was interrupted while it ran them. What is unfinished is adopted, and what finished in that run is not repeated.
//
// Give the same objects to [Decide] before you start any, and carry out its [Plan]. A time to live can remove a
// Framework before the rest have finished, so keep a receipt for each such one in [Notes].
package takeup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Config says where Decide looks.
type Config struct {
	// Service must know the kinds of the batch.
	Service framework.API
	Notes   Notes
	// Served says that another process drives the batch, as a server does. A run that it drives is then not refused,
	// and its Action of Adopt means to follow it. Use [Notes.MarkBegun] too, since such a run can finish with nobody following.
	Served bool
	// Cluster is where the batch is to run. If it is "", that is wherever the interrupted run did.
	Cluster string
}

// Plan is what to do with a batch.
type Plan struct {
	// Cluster is Config.Cluster, or else the one that the earlier work remembers, or "".
	Cluster string
	// Steps has them by the object's key. One that is missing is the zero Step, which starts afresh.
	Steps map[string]Step
}

// Step is what to do with one object.
type Step struct {
	Action Action
	// Earlier is the summary of the run that the Action concerns. For Start it is nil, a finished Experiment to go on from,
	// or an unfinished run that a request with a new RequestKey takes up.
	Earlier spec.Object
	// Unapplied are the fields in which the object differs from an Earlier that the first release stored.
	// They seem to come of the upgrade and not of the user, and that run stays as it is.
	Unapplied []spec.Difference
	// Repeats says that Earlier is the run of an earlier request with the object's RequestKey. If its
	// name was generated, the step is under that name, and starting the object finds the same run.
	Repeats bool
}

// Action is the sort of a Step.
type Action int

const (
	// Start has the object started.
	Start Action = iota
	// StartAfterStop has it started once the earlier run, which was left while it stopped, has been adopted and has ended.
	StartAfterStop
	// Adopt has the earlier run adopted. That is unfinished, or is a Framework that lacks only its metrics.
	Adopt
	// Finished has nothing done, since the object finished in the interrupted run.
	Finished
	// Expired is Finished for a Framework that its time to live has removed since. If nobody noted its outcome in time, Earlier is unfinished.
	Expired
)

// ErrChanged means that an object differs from the run that would be taken up, which is never changed.
var ErrChanged = errors.New("it differs from the run that is being taken up")

// Refusal says why a batch cannot run.
type Refusal struct {
	// Index is the object's place in the batch, and Earlier is what has its name.
	Index   int
	Earlier spec.Object
	// Differences are set if they are the cause.
	Differences []spec.Difference
	// Err wraps [ErrChanged] or [framework.ErrAlreadyDriven], or is why the object could not be submitted.
	Err error
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Decide returns a plan, or an error such as a [*Refusal]. It changes nothing. The batch is in the order in which it is started.
func Decide(ctx context.Context, config Config, batch []spec.Object) (Plan, error) {
	p := &planner{Config: config, batch: batch, stored: make([]spec.Object, len(batch)), steps: map[string]Step{}}
	for i, object := range batch {
		if repeats, err := p.meetRepeat(ctx, i); err != nil {
			return Plan{}, err
		} else if repeats {
			continue
		}
		earlier, err := p.Service.Summary(ctx, object.Key())
		if errors.Is(err, framework.ErrNotFound) {
			continue
		} else if err != nil {
			return Plan{}, err
		}
		p.stored[i] = earlier
		if err := p.meet(ctx, i); err != nil {
			return Plan{}, err
		}
	}
	if err := p.findFinished(ctx); err != nil {
		return Plan{}, err
	}
	return Plan{Cluster: p.Cluster, Steps: p.steps}, nil
}

type planner struct {
	Config
	batch []spec.Object
	// stored has the latest run of each object's name, or nil.
	stored []spec.Object
	steps  map[string]Step
}

// hasKey reports whether an object says by itself if it has been run, so that nothing need be inferred.
func hasKey(object spec.Object) bool { return object.Meta().RequestKey != "" }

// meetRepeat gives an object a step if it repeats a request.
func (p *planner) meetRepeat(ctx context.Context, i int) (repeats bool, _ error) {
	if !hasKey(p.batch[i]) {
		return false, nil
	}
	first, err := p.firstRun(ctx, p.batch[i])
	if err != nil || first == nil {
		return false, p.refusal(i, nil, err)
	}
	p.stored[i], p.steps[first.Key()] = first, Step{Action: Finished, Earlier: first, Repeats: true}
	if first.Finished() {
		return true, nil
	}
	if controller := first.Overview().Controller; controller != "" && !p.Served {
		return true, p.refusal(i, nil, fmt.Errorf("%w: %s", framework.ErrAlreadyDriven, controller))
	}
	p.Cluster, p.steps[first.Key()] = cmp.Or(p.Cluster, first.Meta().Cluster), Step{Action: Adopt, Earlier: first, Repeats: true}
	return true, p.refusal(i, nil, p.checkCluster(first))
}

// firstRun returns nil unless an earlier request with the object's key has left a run.
func (p *planner) firstRun(ctx context.Context, object spec.Object) (spec.Object, error) {
	if own, ok := p.Service.(*framework.Service); ok {
		return service.FirstRun(ctx, own, object)
	}
	plan, err := p.Service.Plan(ctx, object, framework.PlanOptions{})
	switch {
	case err != nil:
		return nil, err
	case plan.Refusal != nil && errors.Is(plan.Refusal, framework.ErrKeyReused):
		return nil, plan.Refusal
	case plan.Action != framework.PlanRepeat:
		return nil, nil
	}
	first, err := p.Service.Summary(ctx, fmt.Sprint(plan.Name, "#", plan.Run))
	if errors.Is(err, framework.ErrNotFound) {
		return nil, nil // It has expired, and only starting the object finds it.
	}
	return first, err
}

// meet gives an object a step unless it starts afresh, whatever has its name.
func (p *planner) meet(ctx context.Context, i int) error {
	object, earlier := p.batch[i], p.stored[i]
	was := earlier.Overview()
	// An Experiment's results are kept for it to go on from. Any other finished run is simply followed by the next.
	e, isExperiment := earlier.(*spec.Experiment)
	settled := earlier.Finished() && (!isExperiment || e.Status.CurrentOptimalTrial == nil)
	switch {
	case was.Kind != object.Overview().Kind:
		return p.refusal(i, nil, p.Service.Check(ctx, object))
	case settled && (hasKey(object) || !p.lacksOnlyMetrics(ctx, object, earlier)):
		return nil
	case was.Controller != "" && !p.Served:
		return p.refusal(i, nil, fmt.Errorf("%w: %s", framework.ErrAlreadyDriven, was.Controller))
	case p.Cluster == "":
		p.Cluster = earlier.Meta().Cluster
	}
	if err := p.checkCluster(earlier); err != nil {
		return p.refusal(i, nil, err)
	}
	if was.Ending {
		p.steps[object.Key()] = Step{Action: StartAfterStop, Earlier: earlier}
		return nil
	}
	goesOn := earlier.Finished() && !settled
	p.steps[object.Key()] = Step{Action: Adopt, Earlier: earlier}
	if goesOn || hasKey(object) { // Only a submission records the key.
		p.steps[object.Key()] = Step{Action: Start, Earlier: earlier}
	}
	differences, err := p.Service.Diff(ctx, object)
	if err != nil || len(differences) == 0 {
		return p.refusal(i, nil, err)
	}
	if !goesOn && !hasKey(object) && p.comesOfUpgrade(ctx, earlier, differences) {
		p.steps[object.Key()] = Step{Action: Adopt, Earlier: earlier, Unapplied: differences}
		return nil
	}
	// A finished Experiment goes on with the counts that it is given.
	if err := p.Service.Check(ctx, object); err != nil || goesOn {
		return p.refusal(i, differences, err)
	}
	return p.refusal(i, differences, ErrChanged)
}

// refusal returns nil if err is.
func (p *planner) refusal(i int, differences []spec.Difference, err error) error {
	if err == nil {
		return nil
	}
	return &Refusal{Index: i, Earlier: p.stored[i], Differences: differences, Err: err}
}

func (p *planner) checkCluster(earlier spec.Object) error {
	return engine.CheckCluster(earlier.Meta().Cluster, p.Cluster)
}

// lacksOnlyMetrics reports whether earlier is a run of the same Framework that was left between its end and the
// reading of its metrics. Starting afresh would run it twice and lose them.
func (p *planner) lacksOnlyMetrics(ctx context.Context, object, earlier spec.Object) bool {
	if earlier.Overview().Stopped || p.checkCluster(earlier) != nil {
		return false
	}
	metrics, err := p.Service.Metrics(ctx, earlier.Meta().Ref())
	if err != nil || metrics.State != spec.MetricsCollecting {
		return false
	}
	differences, err := p.Service.Diff(ctx, object)
	return err == nil && (len(differences) == 0 || p.comesOfUpgrade(ctx, earlier, differences))
}

// recordingGap is far longer than the time between the recording of one object and that of the next.
const recordingGap = time.Second

// findFinished gives steps to the objects that have ended in the run that is being taken up, if one is.
// Such an object was still unfinished when a later one of the run was recorded. Objects are
// recorded in order, so going backwards through the batch follows that chain to the run's start.
func (p *planner) findFinished(ctx context.Context) error {
	var began time.Time
	first, found, cutShort := len(p.batch), slices.Clone(p.stored), make([]bool, len(p.batch))
	for i, object := range slices.Backward(p.batch) {
		if found[i] == nil && Expires(object) {
			found[i] = p.Notes.recall(ctx, p.Service, object.Key())
		}
		if step := p.steps[object.Key()]; step.Action == Adopt {
			began, first = earliest(began, step.Earlier.Meta().CreationTimestamp), i
		}
		if since := p.Notes.cutShortSince(found[i]); !since.IsZero() {
			began, first, cutShort[i] = earliest(began, since), i, true
		}
	}
	if began.IsZero() && !p.isSameBatch(ctx, found) {
		return nil
	}
	for i, earlier := range found {
		if earlier != nil && p.Notes.HasBegun(earlier) {
			began, first = earliest(began, earlier.Meta().CreationTimestamp), min(first, i)
		}
	}
	for i, object := range slices.Backward(p.batch) {
		earlier, since := found[i], began
		if earlier == nil || cutShort[i] || hasKey(object) || p.steps[object.Key()].Earlier != nil || p.checkCluster(earlier) != nil {
			continue
		}
		if i < first {
			since = began.Add(-recordingGap)
		}
		if earlier.Finished() && earlier.Overview().CompletionTime.Before(since) {
			continue
		}
		began = earliest(began, earlier.Meta().CreationTimestamp)
		if p.stored[i] == nil {
			p.steps[object.Key()] = Step{Action: Expired, Earlier: earlier}
			continue
		}
		differences, err := p.Service.Diff(ctx, object)
		p.steps[object.Key()] = Step{Action: Finished, Earlier: earlier, Unapplied: differences}
		if len(differences) > 0 && !p.comesOfUpgrade(ctx, earlier, differences) {
			err = ErrChanged
		}
		if err != nil {
			return p.refusal(i, differences, err)
		}
	}
	return nil
}

// isSameBatch reports whether an interrupted run has begun some of the runs that were found, and none of those differs from its object.
// It is asked once they have all finished, when a batch that has changed is a new one.
func (p *planner) isSameBatch(ctx context.Context, found []spec.Object) (same bool) {
	for i, earlier := range found {
		if earlier == nil || !p.Notes.HasBegun(earlier) {
			continue
		}
		if differences, _ := p.Service.Diff(ctx, p.batch[i]); p.stored[i] != nil && len(differences) > 0 { // An error comes up again.
			return false
		}
		same = true
	}
	return same
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
