package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Retry begins the next run of a finished name, which keeps what has succeeded and the shared directory, and says what it keeps.
// The run has the spec of mended, or if that is nil the one that the finished run had, without any stop or suspension.
// For the child of a Schedule, mended may be that Schedule, which stands for its template.
//
// It fails with ErrExists if the latest run has not finished, and with ErrConflict if the name means an earlier run or another
// run begins first. A run that has succeeded with nothing left to do is not followed by another: the Action is then PlanNoChange.
func (s *Service) Retry(ctx context.Context, name string, mended spec.Object, options RetryOptions) (*RetryPlan, error) {
	r := &retry{Service: s, RetryOptions: options, name: name, mended: mended}
	if mended != nil {
		r.RequestKey, r.PlannedAgainst = cmp.Or(r.RequestKey, mended.Meta().RequestKey), cmp.Or(r.PlannedAgainst, mended.Meta().PlannedAgainst)
	}
	r.request = retryKeyOf(ctx, name, mended, r.RequestKey)
	plan, err := r.repeat(ctx)
	if plan == nil && err == nil {
		plan, err = r.make(ctx)
	}
	if err != nil && r.request != nil { // a twin of the request may have got in first
		if first, _ := r.repeat(ctx); first != nil {
			return first, nil
		}
	}
	return plan, About(s, name, err)
}

// retry is one call of Retry.
type retry struct {
	*Service
	RetryOptions
	name    string
	mended  spec.Object
	request *store.RequestKey
}

func retryKeyOf(ctx context.Context, name string, mended spec.Object, key string) *store.RequestKey {
	if key == "" {
		return nil
	}
	fingerprint := ""
	if mended != nil {
		fingerprint = fingerprintOf(mended)
	}
	return newRequestKey(ctx, key, sumOf("retry", store.ParseRef(name).Key, fingerprint))
}

// repeat returns nil unless an earlier request with the same key has been carried out.
func (r *retry) repeat(ctx context.Context) (*RetryPlan, error) {
	first, err := r.runOf(ctx, r.request)
	if first == nil {
		return nil, err
	}
	if r.Drive && !r.DryRun {
		if _, err := r.rejoin(ctx, &first.Head); err != nil {
			return nil, err
		}
	}
	h := &first.Head
	return &RetryPlan{Kind: h.Kind, Name: h.Key, Action: PlanRepeat, Of: h.Run - 1, Run: h.Run, Ref: first.Value.Meta().Ref()}, nil
}

func (r *retry) make(ctx context.Context) (*RetryPlan, error) {
	earlier, a, err := r.find(ctx, change, r.name)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(r.checkOwner(ctx, &earlier.Head), r.checkRetriable(earlier)); err != nil {
		return nil, err
	}
	fresh, err := r.admit(ctx, earlier)
	if err != nil {
		return nil, err
	}
	h, k := &earlier.Head, r.kinds[earlier.Head.Kind]
	if err := a.authorizeSharing(h, fresh.Object.Meta()); err != nil {
		return nil, err
	}
	plan := &RetryPlan{Kind: h.Kind, Name: h.Key, Action: PlanNewRun, Of: h.Run, Against: standingOf(h), Run: h.Run + 1}
	plan.Changes = k.Diff(fresh.Object, released(earlier.Value))
	if plan.Parts, err = Follows(ctx, r.Service, earlier, &fresh.Submission); err != nil {
		return nil, err
	}
	runs := func(p RetryPart) bool { return p.Fate == spec.FateRuns }
	if earlier.Value.Overview().Succeeded && !slices.ContainsFunc(plan.Parts, runs) {
		plan.Action, plan.Run, plan.Ref = PlanNoChange, h.Run, earlier.Value.Meta().Ref()
		return plan, nil
	}
	if r.Drive {
		err = r.checkCanDrive(fresh)
	}
	if err == nil {
		err = r.store(ctx, k, h, &fresh.Submission)
	}
	if err != nil {
		return nil, err
	}
	if !r.DryRun {
		plan.Ref = fresh.Object.Meta().Ref()
	}
	return plan, nil
}

// checkOwner refuses a trial or a stage. What a Schedule has made is whole in itself, and its retry belongs to no Schedule.
func (r *retry) checkOwner(ctx context.Context, h *store.Head) error {
	if h.Owner == "" {
		return nil
	}
	owner, err := r.config.Store.Head(ctx, store.ParseRef(h.Owner))
	if err != nil || owner.Kind == spec.KindSchedule {
		return err
	}
	return fmt.Errorf("%w: it is a part of the %s %s, so retry that", ErrInvalid, owner.Kind, owner.Key)
}

func (r *retry) checkRetriable(earlier *store.Object) error {
	switch h := &earlier.Head; {
	case h.Removed:
		return fmt.Errorf("run %d has been removed, so it is %w", h.Run, store.ErrNotFound)
	case !h.Latest || h.Run < h.LastRun:
		return fmt.Errorf("%w: run %d has been followed by another, which may have written over its results; only the last run can be retried", ErrConflict, h.Run)
	case !h.Finished && h.Kind != spec.KindSchedule: // which its kind refuses, with a better reason
		return fmt.Errorf("%w: run %d has not finished, and only a finished run can be retried", ErrExists, h.Run)
	}
	return cmp.Or(checkPlannedAgainst(&spec.Metadata{PlannedAgainst: r.PlannedAgainst}, &earlier.Head), engine.CheckCluster(earlier.Head.Cluster, r.config.Cluster))
}

// released returns a copy of an object that is not held, suspended or stopped.
func released(object spec.Object) spec.Object {
	return (&store.Requests{Execution: spec.ExecutionStart, Suspend: new(false)}).Apply(object)
}

// specFor returns a mended object, or its template if it is the Schedule that has made a run.
func specFor(run *spec.Metadata, mended spec.Object) spec.Object {
	s, isSchedule := mended.(*spec.Schedule)
	if !isSchedule || s.Spec.Template.Object() == nil || s.Key() != run.Namespace+"/"+run.Labels[spec.LabelSchedule] {
		return mended
	}
	template := kind.Of(s.Spec.Template.Object()).Clone()
	meta := template.Meta()
	*meta = spec.Metadata{Labels: meta.Labels, Annotations: meta.Annotations, SharedWith: run.SharedWith}
	return template
}

// admit returns the new run, before it has inherited anything. OnSubmit judges a stored spec as its owner's.
func (r *retry) admit(ctx context.Context, earlier *store.Object) (*Admitted, error) {
	was := earlier.Value.Meta()
	var object spec.Object
	switch mended := specFor(was, r.mended); {
	case mended == nil:
		object = released(earlier.Value)
	case kind.Of(mended).Name != earlier.Head.Kind:
		return nil, &spec.FieldError{Field: "kind", Message: fmt.Sprintf("must be %s, like that of the run to retry, not %s", earlier.Head.Kind, kind.Of(mended).Name)}
	case mended.Meta().Name != "" && mended.Key() != earlier.Head.Key:
		return nil, &spec.FieldError{Field: "metadata.name", Message: fmt.Sprintf("must be that of the run to retry, not %s", mended.Key())}
	default:
		object = kind.Of(mended).Clone()
	}
	meta := object.Meta()
	if name := was.Labels[spec.LabelSchedule]; name != "" {
		meta.Labels = Merged(meta.Labels, map[string]string{spec.LabelSchedule: name})
	}
	meta.Name, meta.GenerateName, meta.Namespace, meta.RequestKey = was.Name, was.GenerateName, was.Namespace, r.RequestKey
	meta.Inherited = was.Inherited
	meta.Inherited.Firing = ""
	if r.mended != nil || was.User == "" {
		return r.admitGiven(ctx, object)
	}
	asOwner, err := asRetrier(ctx, earlier)
	if err := cmp.Or(err, r.checkMaySubmit(ctx)); err != nil {
		return nil, err
	}
	return Admit(asOwner, r.Service, object)
}

// store begins the new run, unless the name has moved on from the run whose results it has.
func (r *retry) store(ctx context.Context, k Kind, earlier *store.Head, fresh *store.Submission) error {
	decide := func(latest *store.Object) (*store.Submission, error) {
		if latest == nil {
			return nil, store.ErrNotFound
		}
		if standingOf(&latest.Head) != standingOf(earlier) || latest.Head.LastRun != earlier.Run {
			return nil, fmt.Errorf("%w: run %d has begun or changed since", ErrConflict, latest.Head.LastRun)
		}
		return fresh, nil
	}
	put := func() error {
		outcome, err := r.config.Store.SubmitOnce(ctx, earlier.Key, r.request, decide)
		if outcome.Repeated {
			return errOvertaken
		}
		return err
	}
	switch {
	case r.DryRun:
		return r.config.Store.TrySubmit(ctx, earlier.Key, decide)
	case !r.Drive:
		defer r.config.Loops.Nudge()
		return put()
	}
	_, err := r.drive(ctx, earlier.Key, k, put)
	for wait := time.Millisecond; r.request != nil && errors.Is(err, store.ErrClaimed) && wait < twinPatience; wait *= 2 {
		if err = r.await(ctx, nil, time.After(wait)); err == nil {
			_, err = r.drive(ctx, earlier.Key, k, put)
		}
	}
	return err
}

// Follows makes an admitted object the retry of a finished run of its kind, and says what it keeps. It stores nothing.
func Follows(ctx context.Context, s *Service, earlier *store.Object, fresh *store.Submission) ([]RetryPart, error) {
	k, err := s.kindNamed(earlier.Head.Kind)
	if err != nil {
		return nil, err
	}
	was, meta := earlier.Value.Meta(), fresh.Object.Meta()
	keepOwner(meta, was)
	meta.Cluster = cmp.Or(was.Cluster, meta.Cluster)
	meta.RetryOf = append(slices.Clone(was.RetryOf), spec.EarlierRun{Run: was.Run, UID: was.UID})
	// A store from a backup may lack a retry that has been made. The same one then gets the same UID, by which it finds its jobs at Aurora.
	meta.UID = uuid.NewSHA1(uuid.Nil, []byte(was.UID+" "+fresh.Digest)).String()
	meta.Inherited.Since = earlier.Value.Overview().CompletionTime
	return k.Retry(ctx, earlier, fresh)
}

func (k frameworks) Retry(ctx context.Context, earlier *store.Object, fresh *store.Submission) (parts []RetryPart, _ error) {
	snapshot, err := k.config.Store.Load(ctx, earlier.Head.UID)
	if err != nil {
		return nil, err
	}
	was, f := &snapshot.Record.Framework, fresh.Object.(*spec.Framework)
	f.Metadata.Inherited.SharedName = was.Metadata.SharedName()
	choices := policy.Inherit(snapshot.Record, f)
	for _, role := range slices.Concat(f.Spec.TaskRoles, was.Spec.TaskRoles) {
		parts = append(parts, PartsOf(RetryPart{TaskRole: role.Name}, choices[role.Name])...)
		delete(choices, role.Name)
	}
	f.Metadata.RetryOf, fresh.KeptMetrics = stillUsed(f), keptMetrics(was, f)
	return parts, nil
}

// stillUsed leaves out of a Framework's RetryOf the runs between the first and the last that have given it no task.
func stillUsed(f *spec.Framework) []spec.EarlierRun {
	all := f.Metadata.RetryOf
	used := map[int]bool{all[0].Run: true, all[len(all)-1].Run: true}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			if kept := role.TaskStatuses[i].Kept; kept != nil {
				used[kept.Run] = true
			}
		}
	}
	return slices.DeleteFunc(all, func(r spec.EarlierRun) bool { return !used[r.Run] })
}

// keptMetrics returns the Aurora task whose metrics hold for the new run too, or "". Otherwise a kept task's sandbox is read anew.
func keptMetrics(was, f *spec.Framework) string {
	if f.Spec.Metrics == nil || !reflect.DeepEqual(f.Spec.Metrics, was.Spec.Metrics) {
		return ""
	}
	if role := f.Status.AttemptStatus.TaskRole(f.Spec.Metrics.TaskRole); role != nil && len(role.TaskStatuses) > 0 {
		return role.TaskStatuses[0].AttemptStatus.AuroraTaskID
	}
	return ""
}
