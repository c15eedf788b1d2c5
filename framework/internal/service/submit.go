package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Submit records an object for a controller that serves the store, and returns it as stored. If its name
// belongs to an unfinished run, the new spec is applied to that, in place of any earlier Suspend or Scale.
// If the run has finished, it is kept and the next one begins; Experiments have rules of their own for that.
//
// An object that was read from the store, and has changed there since, is refused with ErrConflict. So is
// one whose PlannedAgainst no longer holds. A repeat of a request with a RequestKey returns the first one's run.
func (s *Service) Submit(ctx context.Context, object spec.Object) (spec.Object, error) {
	return s.submit(ctx, object, submitting)
}

// Create is Submit that fails with ErrExists where the name belongs to an unfinished run.
func (s *Service) Create(ctx context.Context, object spec.Object) (spec.Object, error) {
	return s.submit(ctx, object, creating)
}

// TakeUp is the submission that Start makes, with no driving.
func TakeUp(ctx context.Context, s *Service, object spec.Object) (spec.Object, error) {
	return s.submit(ctx, object, takingUp)
}

// intent is what a submission means to do with an unfinished run of its name.
type intent int

const (
	submitting intent = iota
	// creating refuses to touch it.
	creating
	// takingUp leaves the requests in force if the spec is the one that was submitted last.
	takingUp
)

func (s *Service) submit(ctx context.Context, object spec.Object, to intent) (spec.Object, error) {
	first, err := s.firstRun(ctx, object)
	if err != nil {
		return nil, err
	} else if first != nil {
		return first.Value, nil
	}
	p, err := s.prepare(ctx, object, to)
	if err != nil {
		return nil, err
	}
	outcome, err := s.put(ctx, p)
	if err != nil {
		return nil, About(s, p.key(), err)
	}
	s.config.Loops.Nudge()
	return outcome.Run.Value, nil
}

// Check returns the error with which Submit would now refuse an object for what has its name, or for a fault of its own. It stores nothing.
func (s *Service) Check(ctx context.Context, object spec.Object) error {
	if first, err := s.firstRun(ctx, object); err != nil || first != nil {
		return err
	}
	p, err := s.prepare(ctx, object, submitting)
	if err != nil {
		return err
	}
	_, err = s.rehearse(ctx, p)
	return About(s, p.key(), err)
}

// rehearsal is what put would find under a name, and what it would store. Either may be nil.
type rehearsal struct {
	latest *store.Object
	next   *store.Submission
	access *access
}

// rehearse is put without the write. It gives the latest run even with an error.
func (s *Service) rehearse(ctx context.Context, p *prepared) (r rehearsal, err error) {
	if r.access, err = s.accessOf(ctx, change); err != nil {
		return r, err
	}
	err = s.config.Store.TrySubmit(ctx, p.key(), func(latest *store.Object) (_ *store.Submission, err error) {
		r.latest = latest
		r.next, err = s.submissionOver(ctx, latest, p, r.access)
		return r.next, err
	})
	return r, err
}

// Diff returns the fields in which an object differs from what was last submitted under its name, whatever
// Scale, Suspend or Stop has done since. There are none either if it is what those have made of that.
// Diff applies the defaults and OnSubmit as Submit would, and stores nothing.
func (s *Service) Diff(ctx context.Context, object spec.Object) ([]spec.Difference, error) {
	p, err := s.prepare(ctx, object, submitting)
	if err != nil {
		return nil, err
	}
	latest, _, err := Only(s, p.kindName).find(ctx, read, p.key())
	if err != nil || latest.Digest == p.Digest || Digest(latest.Value) == p.Digest {
		return nil, About(s, p.key(), err)
	}
	return p.kind.Diff(p.Object, latest.Submitted), nil
}

// prepared is an object on its way into the store.
type prepared struct {
	*Admitted
	kind     Kind
	kindName string
	// given is the Metadata as the caller gave it.
	given spec.Metadata
	// givenFinished says whether the status that came with it had a verdict.
	givenFinished bool
	intent        intent
	requestKey    *store.RequestKey
}

func (p *prepared) key() string { return p.Object.Key() }

// prepare makes a new run of an object, for the context's user. Its errors say which object they concern.
func (s *Service) prepare(ctx context.Context, object spec.Object, to intent) (*prepared, error) {
	p := &prepared{kindName: kind.Of(object).Name, given: *object.Meta(), givenFinished: object.Finished(), intent: to}
	p.kind, p.requestKey = s.kinds[p.kindName], requestKeyOf(ctx, object)
	object = kind.Of(object).Clone()
	object.Meta().Inherited = spec.Inherited{}
	err := s.generateName(ctx, object.Meta())
	if err == nil {
		p.Admitted, err = s.admitGiven(ctx, object)
	}
	return p, About(s, object.Key(), err)
}

// admitGiven is Admit for an object that comes from the caller, and not from the store.
func (s *Service) admitGiven(ctx context.Context, object spec.Object) (*Admitted, error) {
	if err := s.checkMaySubmit(ctx); err != nil {
		return nil, err
	}
	if isConfined(ctx) {
		if err := cmp.Or(CheckBreadth(object), s.checkNotReserved(ctx, object.Key())); err != nil {
			return nil, err
		}
	}
	if err := s.takeUploads(ctx, object); err != nil {
		return nil, err
	}
	// The limits go by a file's size, for which a confined user's word is not taken.
	if isConfined(ctx) {
		if err := RecallFiles(ctx, s, object); err != nil {
			return nil, err
		}
	}
	return Admit(ctx, s, object)
}

// Admit returns what Submit would store if the object's name were free. It changes the object.
func Admit(ctx context.Context, s *Service, object spec.Object) (*Admitted, error) {
	k, err := s.kindNamed(kind.Of(object).Name)
	if err != nil {
		return nil, err
	}
	caller := callerOf(ctx)
	if err := caller.authorize(create, nil, ""); err != nil {
		return nil, err
	}
	keptRuns, _ := ctx.Value(keptRunsKey{}).(int)
	if keptRuns < 0 {
		return nil, fmt.Errorf("%w: the number of runs to keep must not be negative", ErrInvalid)
	}
	admitted, err := k.Admit(ctx, object)
	if err != nil {
		return nil, err
	}
	meta := admitted.Object.Meta()
	*meta = spec.Metadata{
		Name: meta.Name, GenerateName: meta.GenerateName, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: meta.Annotations,
		UID: uuid.NewString(), Generation: 1, User: caller.user.Name, Groups: slices.Clone(caller.user.Groups),
		SharedWith: meta.SharedWith, Roles: rolesOf(ctx), Cluster: s.config.Cluster, CreationTimestamp: now(), Inherited: meta.Inherited,
	}
	admitted.Digest, admitted.KeptRuns = Digest(admitted.Object), cmp.Or(keptRuns, s.config.KeptRuns)
	return admitted, nil
}

type keptRunsKey struct{}

// WithKeptRuns returns a context whose submissions have a number in place of Config.KeptRuns, unless it is 0.
func WithKeptRuns(ctx context.Context, number int) context.Context {
	return context.WithValue(ctx, keptRunsKey{}, number)
}

func (s *Service) kindNamed(name string) (Kind, error) {
	if k := s.kinds[name]; k != nil {
		return k, nil
	}
	return nil, fmt.Errorf("%w: this Service has not been given the kind %s", ErrInvalid, name)
}

// generateName completes Metadata that has a GenerateName and no Name, with a name that is free.
func (s *Service) generateName(ctx context.Context, meta *spec.Metadata) error {
	for taken := meta.Name == "" && meta.GenerateName != ""; taken; {
		meta.Name = meta.GenerateName + strings.ToLower(rand.Text()[:spec.GeneratedSuffix])
		_, err := s.config.Store.Head(ctx, store.Ref{Key: meta.Key()})
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		taken = err == nil
	}
	return nil
}

// Digest identifies all that a user says of a valid object. It is stored, so the way that it is made must not change.
func Digest(object spec.Object) string {
	meta := object.Meta()
	// A valid spec has nothing that JSON cannot carry.
	encoded, _ := json.Marshal(struct {
		APIVersion string        `json:"apiVersion"`
		Kind       string        `json:"kind"`
		Metadata   spec.Metadata `json:"metadata"`
		Spec       any           `json:"spec"`
	}{Metadata: spec.Metadata{Labels: meta.Labels, Annotations: meta.Annotations, SharedWith: meta.SharedWith}, Spec: kind.Of(object).Spec})
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// put stores a prepared object.
func (s *Service) put(ctx context.Context, p *prepared) (store.Outcome, error) {
	a, err := s.accessOf(ctx, change)
	if err != nil {
		return store.Outcome{}, err
	}
	return s.config.Store.SubmitOnce(ctx, p.key(), p.requestKey, func(latest *store.Object) (*store.Submission, error) {
		return s.submissionOver(ctx, latest, p, a)
	})
}

// submissionOver decides what is stored over the latest run of a name, which is nil if the name is free. It returns nil if nothing changes.
func (s *Service) submissionOver(ctx context.Context, latest *store.Object, p *prepared, a *access) (*store.Submission, error) {
	if latest == nil {
		return &p.Submission, checkPlannedAgainst(&p.given, nil)
	}
	if err := a.authorizeOn(change, latest); err != nil {
		return nil, err
	}
	if latest.Head.Kind != p.kindName {
		return nil, store.NameTaken(&latest.Head)
	}
	if err := cmp.Or(checkNotStale(&p.given, &latest.Head), checkPlannedAgainst(&p.given, &latest.Head)); err != nil {
		return nil, err
	}
	if p.intent == creating && !latest.Head.Finished {
		return nil, fmt.Errorf("%w: run %d has not finished", ErrExists, latest.Head.Run)
	}
	unchanged := latest.Digest == p.Digest && (p.intent == takingUp || Digest(latest.Value) == p.Digest)
	next, err := s.resubmit(ctx, p.kind, Resubmission{Latest: latest, Fresh: &p.Submission, Unchanged: unchanged, Queues: a.queues[latest.Head.Cluster]})
	if next != nil && (!latest.Head.Finished || next.Inherits) {
		err = a.authorizeSharing(&latest.Head, next.Object.Meta())
	}
	// An edit that was meant for an unfinished run must not do its work a second time.
	startsAfresh := next != nil && latest.Head.Finished && !next.Inherits
	if startsAfresh && p.given.UID == latest.Head.UID && !p.givenFinished {
		return nil, fmt.Errorf("%w: it has finished; read it again, or clear metadata.uid, to run it once more", ErrConflict)
	}
	return next, err
}

// checkNotStale refuses an object that would undo what has happened to its name since it was read.
func checkNotStale(given *spec.Metadata, latest *store.Head) error {
	switch {
	case given.Name == "":
		return fmt.Errorf("%w: another submission has just taken the generated name", ErrConflict)
	case given.UID == "" || given.Key() != latest.Key:
		return nil
	case given.UID == latest.UID && given.Generation != 0 && given.Generation != latest.Generation:
		return fmt.Errorf("%w: this is generation %d, and the stored one is %d; read it again, or clear metadata.uid to replace it all the same",
			ErrConflict, given.Generation, latest.Generation)
	case given.UID != latest.UID && !latest.Finished:
		return fmt.Errorf("%w: run %d has begun since; read it again, or clear metadata.uid to change that run", ErrConflict, latest.Run)
	}
	return nil
}

// standingOf is what a plan of a name depends on, in the form of Metadata.PlannedAgainst. The UID is there because a
// name that is deleted counts from 1 again. Finishing raises no generation, but it makes a change into a new run.
func standingOf(latest *store.Head) string {
	if latest == nil {
		return spec.NoRun
	}
	standing := fmt.Sprintf("run%d-gen%d-%.8s", latest.Run, latest.Generation, latest.UID)
	if latest.Finished {
		standing += "-finished"
	}
	return standing
}

func checkPlannedAgainst(given *spec.Metadata, latest *store.Head) error {
	if standing := standingOf(latest); given.PlannedAgainst != "" && given.PlannedAgainst != standing {
		return fmt.Errorf("%w: it was planned against %s, and the name now has %s; plan it again", ErrConflict, given.PlannedAgainst, standing)
	}
	return nil
}

func (s *Service) resubmit(ctx context.Context, k Kind, r Resubmission) (*store.Submission, error) {
	action, err := k.Resubmit(ctx, r)
	if err == nil && action == NewRun && !r.Fresh.Inherits {
		return r.Fresh, nil
	}
	was, meta := r.Latest.Value.Meta(), r.Fresh.Object.Meta()
	if err := engine.CheckCluster(was.Cluster, s.config.Cluster); err != nil {
		return nil, err
	}
	switch {
	case !was.DeletionTimestamp.IsZero():
		return nil, ErrFinished
	case err != nil || action == Keep:
		return nil, err
	case action == NewRun:
		keepOwner(meta, was)
		meta.Cluster = was.Cluster
	default:
		keepOwner(meta, was)
		given := *meta
		*meta = *was
		meta.Labels, meta.Annotations, meta.SharedWith, meta.Roles = given.Labels, given.Annotations, given.SharedWith, given.Roles
		if r.Latest.Framework() == nil { // A Framework's queue has placed it by the groups that it has.
			meta.Groups = given.Groups
		}
		// No submission takes a stop back.
		r.Fresh.Requests.StopReason, r.Fresh.Requests.StoppedBy = r.Latest.Requests.StopReason, r.Latest.Requests.StoppedBy
		if *kind.Of(r.Fresh.Object).Execution == spec.ExecutionStop {
			noteStopper(ctx, r.Latest, &r.Fresh.Requests)
		}
		if isSuspended(r.Fresh.Object) && !isSuspended(r.Latest.Value) {
			meta.SuspendedGeneration = was.Generation + 1
		}
	}
	return r.Fresh, nil
}

func isSuspended(object spec.Object) bool {
	suspend := kind.Of(object).Suspend
	return suspend != nil && *suspend
}
