package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The user works through a real Controller that has no Client, as the command line does beside a server.

func (w *world) startUser() {
	user, err := framework.New(framework.Config{Store: store.Wrap(w.store), Cluster: w.userCluster})
	if err != nil {
		panic(err)
	}
	w.user = user
	for _, l := range w.workloads {
		w.after(l.arrives, func() { w.submit(l, 0) })
	}
}

// setClock brings time.Now up to the world's time.
func (w *world) setClock() { time.Sleep(time.Until(w.now)) }

// put is Submit. The real one builds every job to see that it can, which costs more
// than all the rest of a seed, so most seeds store what it would have.
func (w *world) put(f *spec.Framework) (*spec.Framework, error) {
	if w.fullSubmit {
		return w.user.Submit(background, f)
	}
	f = f.Clone()
	f.SetDefaults()
	_, err := w.store.Submit(background, f.Key(), func(latest *store.Object) (*store.Submission, error) {
		switch {
		case latest == nil || latest.Head.Finished:
			f.Metadata.UID, f.Metadata.CreationTimestamp, f.Metadata.Cluster = uuid.NewString(), w.now, w.userCluster
			f.Metadata.User = userName
			f.Status = spec.FrameworkStatus{State: spec.StateAttemptCreationPending}
		case !latest.Value.Meta().DeletionTimestamp.IsZero():
			return nil, framework.ErrFinished
		default:
			f.Metadata = *latest.Value.Meta()
		}
		return &store.Submission{Object: f}, nil
	})
	return f, err
}

func (w *world) submit(l *workload, incarnation int) {
	submitted := false
	submit := func() error {
		w.db.Land()
		w.setClock()
		f, err := w.put(l.framework)
		if err != nil {
			panic(err)
		}
		submitted = true
		r := &run{w: w, workload: l, incarnation: incarnation, key: f.Key(), uid: f.Metadata.UID}
		w.runs = append(w.runs, r)
		r.reload()
		r.mayBackUp()
		r.afterChange()
		r.mayWiden()
		if l.growsTo > 0 && incarnation == 0 {
			w.after(2*w.poll, func() {
				if role := l.roles[0].Name; !r.over && r.stored.Framework.Spec.TaskRole(role) != nil {
					r.scale(role, l.growsTo)
				}
			})
		}
		if w.trace != nil {
			text, _ := json.Marshal(f.Spec)
			w.logf("user submits %v: %s", r, text)
		}
		return nil
	}
	if !l.ownRun || w.now.Before(w.deserted) {
		check(submit())
		return
	}
	w.starting++
	w.drive(l.framework.Key(), submit, func(err error) {
		w.starting--
		if !submitted {
			w.logf("the run of %s fails: %v", l.framework.Key(), err)
			check(submit())
		}
	})
}

// meddle gives the user a chance to change something.
func (w *world) meddle() {
	if len(w.runs) == 0 {
		return
	}
	r := pick(w.rng, w.runs...)
	roles := r.stored.Framework.Spec.TaskRoles
	switch {
	case r.superseded:
	case r.over && w.hit(userRetries):
		r.retry()
	case r.over && w.hit(userReusesName):
		r.superseded = true
		w.submit(r.workload, r.incarnation+1)
	case !r.removed && w.hit(userDeletes):
		r.change("deletes", func() error { return w.user.Delete(background, r.key) })
	case r.over, w.services && r.meddleWithService():
	case w.hit(userStops):
		r.stop()
	case w.hit(userScales):
		r.scale(pick(w.rng, roles...).Name, w.rng.IntN(5))
	case w.hit(userCaps):
		r.setParallelism(pick(w.rng, roles...).Name, pick(w.rng, nil, new(0), new(1), new(1), new(2), new(3), new(5)))
	case w.hit(userChangesRoles):
		r.toggle(pick(w.rng, r.roles...))
	case w.hit(userSuspends):
		if r.held() {
			r.resume()
		} else {
			r.suspend()
		}
	}
}

func (r *run) held() bool {
	s := &r.stored.Framework.Spec
	return s.RunPolicy.Suspend || s.ExecutionType == spec.ExecutionCreate
}

func (r *run) stop() { r.change("stops", func() error { return r.w.user.Stop(background, r.key) }) }

// suspend is sometimes followed by a resume before any controller can have seen it.
func (r *run) suspend() {
	w, attempt := r.w, r.status().AttemptStatus
	r.change("suspends", func() error {
		err := w.user.Suspend(background, r.key)
		if err == nil && !attempt.StartTime.IsZero() && attempt.CompletionStatus == nil {
			r.suspendedIn = attempt.ID + 1
			r.expect("the suspension", r.decidedBy(w.promptly(w.now)), func() bool { return r.decided() || r.attempt > attempt.ID })
		}
		if err == nil && w.rng.oneIn(4) {
			w.note(resumedAtOnce)
			return w.user.Resume(background, r.key)
		}
		return err
	})
}

func (r *run) resume() {
	r.change("resumes", func() error { return r.w.user.Resume(background, r.key) })
}

func (r *run) scale(role string, n int) {
	if n < 3 && len(r.stored.Framework.Spec.TaskRole(role).FrameworkAttemptCompletionPolicy.SuccessSets) > 0 {
		return // its sets name the first three tasks, so the spec would be invalid
	}
	r.rescaled = true
	r.change(fmt.Sprintf("scales %s to %d in", role, n), func() error {
		if r.w.fullSubmit {
			return r.w.user.Scale(background, r.key, map[string]int{role: n})
		}
		f := r.stored.Framework.Clone()
		f.Spec.TaskRole(role).TaskNumber = &n
		mayEdit(f.Spec.TaskRole(role))
		_, err := r.w.put(f)
		return err
	})
}

// toggle removes a TaskRole or adds it, unless that would make the spec invalid.
func (r *run) toggle(role spec.TaskRole) {
	f := r.stored.Framework.Clone()
	if i := slices.IndexFunc(f.Spec.TaskRoles, func(other spec.TaskRole) bool { return other.Name == role.Name }); i >= 0 {
		f.Spec.TaskRoles = slices.Delete(f.Spec.TaskRoles, i, i+1)
	} else {
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, role)
	}
	if f.Validate() != nil {
		return
	}
	r.rescaled = true
	r.change("adds or removes "+role.Name+" in", func() error {
		_, err := r.w.put(f)
		return err
	})
}

func (r *run) change(verb string, do func() error) {
	w := r.w
	w.setClock()
	err := do()
	w.logf("user %s %v: error %v", verb, r, err)
	_, invalid := errors.AsType[*spec.FieldError](err)
	_, refused := errors.AsType[*queue.Rejection](err)
	switch {
	case refused && r.rescaled:
	case err == nil, errors.Is(err, framework.ErrFinished), r.over && errors.Is(err, framework.ErrNotFound):
	case invalid && r.isGang(): // one that has been told its size cannot change it
	default:
		w.fail(obedience, "the user %s %v: %v", verb, r, err)
	}
	if r.reload(); r.removed && !r.over {
		w.note(deletedAtOnce)
		r.finish()
		w.ledgerChanged()
	}
	r.afterChange()
	if len(w.processes) > 0 && w.rng.oneIn(2) {
		p := pick(w.rng, w.processes...)
		p.turn(p.engine.Nudge)
	}
}

// releaseFrameworks takes away each reason for which a Framework would rightly never end.
func (w *world) releaseFrameworks() {
	for _, r := range w.runs {
		r.releaseArrays()
		s := &r.stored.Framework.Spec
		endless, tasks := s.RetryPolicy.MaxRetryCount == spec.RetryAlways, 0
		for _, role := range s.TaskRoles {
			endless = endless || role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways
			tasks += role.Tasks()
		}
		switch {
		case r.over:
		case endless || tasks == 0:
			r.stop()
		case r.held():
			r.resume()
		}
	}
}
