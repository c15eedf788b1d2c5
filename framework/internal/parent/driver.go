package parent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Config is all that a Driver touches. Only Drive may be nil.
type Config struct {
	Store *store.Store
	// Session claims Key, the key of the parent whose UID is given. The caller releases it.
	Session  *store.Session
	Key, UID string
	Rules    Rules

	Now func() time.Time
	// Spawn runs work on another goroutine, and then what it returns on the Driver's, followed by Pass.
	Spawn func(work func() (done func()))
	// Drive claims the key of a child of some kind, calls prepare, and drives what is then there. The channel is closed when the
	// child has been let go of. Drive is nil if a controller that serves the cluster takes the children up unasked.
	Drive func(ctx context.Context, kind, key string, prepare func() error) (<-chan struct{}, error)
	// Nudge has the children's controller take up a change at once.
	Nudge  func()
	Logger *slog.Logger
}

// Driver drives one parent. It belongs to one goroutine, and all that it knows can be lost without harm.
type Driver struct {
	Config

	// loaded is set while the Rules agree with the store, which they then know up to revision.
	loaded     bool
	generation int64
	revision   int64
	finished   bool
	// refusal is why the store refused the last step's launch, until the Rules have been told.
	refusal error
	// working is set while the Rules' Work is under way.
	working bool
	// idle and wake are those of the last step's Output.
	idle bool
	wake time.Time

	// unread has the awaited children that the Rules have yet to observe.
	unread map[string]bool
	// unattended has, by UID, the children that need a controller and do not have this one.
	unattended map[string]*store.Head
	// driven has, by UID, the channels that Drive has returned.
	driven map[string]<-chan struct{}
}

// NewDriver returns a Driver that has read nothing yet.
func NewDriver(config Config) *Driver {
	return &Driver{Config: config, driven: map[string]<-chan struct{}{}}
}

// Pass reads, decides, stores and acts, once. It reports whether the parent has finished.
// After an error that is not Final, the next Pass starts again from what is stored.
func (d *Driver) Pass(ctx context.Context) (finished bool, err error) {
	for {
		err = d.pass(ctx)
		if err == nil {
			return d.finished, nil
		}
		d.loaded = false
		overtaken := errors.Is(err, store.ErrStale) || errors.Is(err, store.ErrExpired)
		if !overtaken && !errors.Is(err, d.refusal) {
			return false, err
		}
	}
}

// Final reports whether an error of Pass or Load means that this Driver must let go.
// A lost claim is not final, since the next Pass takes it again unless another controller has.
func Final(err error) bool {
	_, unfit := errors.AsType[*UnfitError](err)
	takenOver := errors.Is(err, store.ErrClaimed) && !errors.Is(err, store.ErrClaimLost)
	return unfit || takenOver || store.IsDamage(err) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrClosed)
}

func (d *Driver) pass(ctx context.Context) error {
	// 1. Find what has changed: what is wanted of the parent, or its children.
	if err := d.catchUp(ctx); err != nil || d.finished {
		return err
	}
	// 2. Show those children to the Rules, and see that each has a controller.
	trouble, err := d.observe(ctx)
	if err != nil {
		return err
	}
	if err := d.attend(ctx); err != nil && ctx.Err() == nil {
		trouble = err.Error()
	}
	// 3. Decide.
	out, err := d.Rules.Step(Input{Now: d.Now(), Trouble: trouble, Refusal: d.refusal, Working: d.working})
	d.refusal = nil
	if err != nil {
		return err
	}
	// 4. Begin what takes long. It changes nothing by itself, so it need not wait for the store.
	stored := false
	if out.Work != nil {
		d.begin(ctx, out.Work, &stored)
	}
	// 5. Store the decision, with the children that it makes or stops.
	if out.Save != nil {
		if err := d.save(ctx, out.Save); err != nil {
			return err
		}
		for _, event := range out.Events {
			d.Logger.LogAttrs(ctx, slog.LevelInfo, event.Message, event.Attrs...)
		}
	}
	stored = true
	d.idle, d.wake = out.Idle, out.Wake
	return nil
}

// Rest is how long a parent needs no Pass, unless there is news of it or of its children.
type Rest struct {
	// Until is zero for ever.
	Until time.Time
	// Deep says that only a change from this Generation is news, and that a new Driver could go on as well as this one.
	Deep       bool
	Generation int64
}

// Rest returns nil if the parent needs a Pass in each poll interval.
func (d *Driver) Rest() *Rest {
	// Nothing brings news when a child is mended, or when its controller dies or lets go.
	if !d.loaded || !d.idle || len(d.unread)+len(d.unattended)+len(d.driven) > 0 {
		return nil
	}
	return &Rest{Until: d.wake, Deep: !d.working && len(d.Rules.Awaited()) == 0, Generation: d.generation}
}

// begin spawns work. Its answer is dropped unless the step that asked for it has been stored, since it goes by that step.
func (d *Driver) begin(ctx context.Context, work func(context.Context) func(), stored *bool) {
	d.working = true
	d.Spawn(func() func() {
		done := work(ctx)
		return func() {
			d.working = false
			if *stored {
				done()
			}
		}
	})
}

func (d *Driver) catchUp(ctx context.Context) error {
	if !d.loaded {
		return d.Load(ctx)
	}
	family, err := d.Store.FamilySince(ctx, d.UID, d.revision)
	if err != nil {
		return err
	}
	if family.Parent.Removed || family.Parent.Finished || family.Parent.Generation != d.generation {
		return d.Load(ctx)
	}
	d.revision = family.Revision
	for _, child := range family.Children {
		d.unread[child.UID] = true
	}
	return nil
}

// Load claims the parent and reads it anew. If the Rules find this process unfit, it stores the reason in the parent's status.
func (d *Driver) Load(ctx context.Context) error {
	// A refused claim does not matter if the parent has finished, and the key is now its next run's.
	unclaimed := d.Session.Claim(ctx, d.Key)
	revision, err := d.Store.Revision(ctx)
	if err != nil {
		return err
	}
	parent, entries, err := d.Store.Entries(ctx, d.UID, 0)
	switch {
	case err != nil:
		return err
	case parent.Head.Finished:
		d.finished = true
		return nil
	case parent.Head.Removed:
		return store.ErrNotFound
	case unclaimed != nil:
		return unclaimed
	}
	err = d.Rules.Load(ctx, parent, entries)
	if unfit, ok := errors.AsType[*UnfitError](err); ok {
		paused, why := kind.Of(parent.Value).Paused, "a controller could not take it up: "+unfit.Error()
		if *paused == why { // storing it again would wake its own parent, which would try it again
			return err
		}
		*paused = why
		if saving := d.Session.SaveStep(ctx, &store.Step{Object: parent.Value, Private: parent.Private}); saving != nil {
			return saving
		}
	}
	if err != nil {
		return err
	}
	d.loaded, d.generation, d.revision = true, parent.Head.Generation, revision
	d.unread, d.unattended = map[string]bool{}, map[string]*store.Head{}
	for _, uid := range d.Rules.Awaited() {
		d.unread[uid] = true
	}
	return nil
}

// observe returns the damage of any child as trouble. That child is read again at every pass.
func (d *Driver) observe(ctx context.Context) (trouble string, _ error) {
	if len(d.unread) == 0 {
		return "", nil
	}
	unread := d.unread
	d.unread = map[string]bool{}
	for _, uid := range d.Rules.Awaited() {
		if !unread[uid] {
			continue
		}
		switch err := d.observeChild(ctx, uid); {
		case store.IsDamage(err):
			trouble, d.unread[uid] = err.Error(), true
		case errors.Is(err, store.ErrNotFound):
			// The child was purged while the Rules were reading more of it.
			d.unread[uid] = true
		case err != nil:
			return "", err
		}
	}
	return trouble, nil
}

func (d *Driver) observeChild(ctx context.Context, uid string) error {
	child, err := d.Store.Get(ctx, store.Ref{UID: uid})
	// Deleting a damaged child is the remedy for it.
	damage, damaged := errors.AsType[*store.UnreadableError](err)
	if gone := errors.Is(err, store.ErrNotFound) || damaged && damage.Head.Removed; err != nil && !gone {
		return err
	}
	needsController, err := d.Rules.Observe(ctx, uid, child)
	delete(d.unattended, uid)
	if needsController && d.Drive != nil && d.driven[uid] == nil {
		d.unattended[uid] = new(child.Head)
	}
	return err
}

// attend takes up each child that needs a controller, unless another has it.
func (d *Driver) attend(ctx context.Context) (trouble error) {
	for uid, released := range d.driven {
		select {
		case <-released:
			// It is looked at again in case it was let go of before its end.
			delete(d.driven, uid)
			d.unread[uid] = true
		default:
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(d.unattended)) {
		h := d.unattended[uid]
		holder, err := d.Store.Holder(ctx, h.Key)
		if holder == "" && err == nil {
			err = d.driveChild(ctx, h.Kind, h.Key, uid, func() error { return d.Store.CheckLatest(ctx, h.Key, uid) })
		}
		if err != nil && !errors.Is(err, store.ErrClaimed) && !errors.Is(err, store.ErrNotFound) {
			trouble = err
		}
	}
	return trouble
}

func (d *Driver) driveChild(ctx context.Context, kindName, key, uid string, prepare func() error) error {
	released, err := d.Drive(ctx, kindName, key, prepare)
	if err == nil {
		d.driven[uid] = released
		delete(d.unattended, uid)
	}
	return err
}

func (d *Driver) save(ctx context.Context, step *store.Step) error {
	// Drive may call this on another goroutine, and not wait for it once ctx has ended.
	var saved atomic.Bool
	save := func() error {
		err := d.Session.SaveStep(ctx, step)
		saved.Store(err == nil)
		return err
	}
	var err error
	if len(step.Launch) > 0 && d.Drive != nil {
		// A child is claimed before it exists, so that a controller which serves the store does not take it.
		// Any others of the same step are taken up at the next pass, by whoever comes first.
		child := step.Launch[0].Submission.Object
		err = d.driveChild(ctx, kind.Of(child).Name, child.Key(), child.Meta().UID, save)
		if saved.Load() {
			// What keeps the child from being driven is not this parent's own failure, and the next pass meets it again.
			err = nil
		} else if errors.Is(err, store.ErrClaimed) {
			// Other work may have the name for good. The store knows, and then refuses the launch.
			err = save()
		}
	} else {
		err = save()
	}
	if _, refused := errors.AsType[*spec.FieldError](err); refused && len(step.Launch) > 0 {
		d.refusal = err
	}
	if err != nil {
		return err
	}
	d.finished = step.Object.Finished()
	for _, uid := range step.Release {
		delete(d.unattended, uid)
	}
	for _, launch := range step.Launch {
		delete(d.unattended, launch.Replaces)
	}
	if len(step.Launch)+len(step.Stop)+len(step.Release) > 0 {
		d.Nudge()
	}
	return nil
}
