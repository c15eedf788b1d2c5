package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// verb is the sort of thing that a call does to an object.
type verb int

const (
	// create makes an object under a free name.
	create verb = iota
	read
	// change is anything else that is done to one object, a new run of its name included.
	change
	// administer concerns no one object, as replacing the queues does.
	administer
)

// access has what it takes to judge one caller. It is read before a transaction, and may be used within one.
type access struct {
	user User
	// named is false for a caller who gave no user, and so holds the store itself.
	named bool
	// confined is set for one who is held to the rules in confine.go.
	confined bool
	// queues has the configuration of each cluster that has one.
	queues map[string]*queue.Config
	// admin remembers in which queues, by cluster and path, the user is an admin.
	admin map[[2]string]bool
}

// callerOf knows no queues, and so can judge only create and administer.
func callerOf(ctx context.Context) *access {
	user, named := userOf(ctx)
	return &access{user: user, named: named, confined: isConfined(ctx), admin: map[[2]string]bool{}}
}

func (s *Service) accessOf(ctx context.Context, v verb) (*access, error) {
	a := callerOf(ctx)
	if v == read && (!a.named || a.user.Admin) {
		return a, nil
	}
	var err error
	a.queues, err = s.queueConfigs(ctx)
	return a, err
}

func (s *Service) queueConfigs(ctx context.Context) (map[string]*queue.Config, error) {
	return s.config.Store.QueueConfigs(ctx, s.config.Cluster, s.config.Loops.Queues())
}

// readsByHead reports whether the caller may read only their own work and what is shared with them, which a head shows.
func (a *access) readsByHead() bool {
	for _, config := range a.queues {
		if queueing.AdministersAny(config.Root, a.user.Name, a.user.Groups) {
			return false
		}
	}
	return a.named && !a.user.Admin
}

// authorize is the one place that decides who may do what. Work belongs to the user who submitted it, to the groups that
// it is shared with, to the admins of its queue, and to any User.Admin. A caller who names no user holds the store, and so is kept
// only from changing what the queues give to somebody else. The head is nil for create and administer.
func (a *access) authorize(v verb, h *store.Head, queuePath string) error {
	switch {
	case a.named && a.user.Name == "":
		return fmt.Errorf("%w: the user has no name", ErrForbidden)
	case a.user.Admin, v == create, !a.named && v != change:
		return nil
	case v == administer:
		return fmt.Errorf("%w: %q is no admin", ErrForbidden, a.user.Name)
	case h.User == a.user.Name, a.shares(h):
		return nil
	}
	// Work that has no cluster yet may come under any cluster's queues.
	queuePath = cmp.Or(queuePath, "root")
	governed := false
	for cluster := range a.queues {
		if h.Cluster != cluster && h.Cluster != "" {
			continue
		}
		governed = true
		if !a.isAdmin(cluster, queuePath) {
			return fmt.Errorf("%w: it belongs to user %q, and %q is no admin of queue %s", ErrForbidden, h.User, a.user.Name, queuePath)
		}
	}
	if !governed && a.named {
		return fmt.Errorf("%w: it belongs to user %q, and %q is no admin", ErrForbidden, h.User, a.user.Name)
	}
	return nil
}

func (a *access) shares(h *store.Head) bool {
	return len(a.user.Groups) > 0 && slices.ContainsFunc(store.SharedWith(h), func(group string) bool { return slices.Contains(a.user.Groups, group) })
}

// authorizeSharing keeps those with whom work is shared from passing it on, or from shutting the others out.
func (a *access) authorizeSharing(was *store.Head, next *spec.Metadata) error {
	same := slices.Equal(slices.Sorted(slices.Values(store.SharedWith(was))), slices.Sorted(slices.Values(next.SharedWith)))
	if same || !a.named || a.user.Admin || a.user.Name == was.User {
		return nil
	}
	return fmt.Errorf("%w: only its owner, %q, or an admin can change metadata.sharedWith from %v", ErrForbidden, was.User, store.SharedWith(was))
}

func (a *access) isAdmin(cluster, queuePath string) bool {
	is, known := a.admin[[2]string{cluster, queuePath}]
	if !known {
		is = queueing.MayChange(*a.queues[cluster], a.user.Name, a.user.Groups, "", queuePath)
		a.admin[[2]string{cluster, queuePath}] = is
	}
	return is
}

func (a *access) authorizeOn(v verb, o *store.Object) error {
	return a.authorize(v, &o.Head, kind.Of(o.Value).Queue)
}

// ownDamage leaves out of a list's error the damaged objects that the caller may not read.
func (a *access) ownDamage(err error) error {
	if !store.IsDamage(err) {
		return err
	}
	var own []error
	for _, damage := range store.DamageIn(err) {
		if a.authorize(read, &damage.Head, "") == nil {
			own = append(own, damage)
		}
	}
	return errors.Join(own...)
}

// shows reports whether this view of the Service has an object at all.
func (s *Service) shows(h *store.Head) bool { return s.only == "" || s.only == h.Kind }

// find returns the object that a name means, if the caller may do something to it.
func (s *Service) find(ctx context.Context, v verb, name string) (*store.Object, *access, error) {
	a, err := s.accessOf(ctx, v)
	if err != nil {
		return nil, nil, err
	}
	ref := store.ParseRef(name)
	o, err := s.config.Store.Get(ctx, ref)
	damage, damaged := errors.AsType[*store.UnreadableError](err)
	switch {
	case damaged && !s.shows(&damage.Head), err == nil && !s.shows(&o.Head):
		return nil, nil, store.ErrNotFound
	case damaged:
		return nil, nil, cmp.Or(a.authorize(v, &damage.Head, ""), err)
	case errors.Is(err, store.ErrNotFound) && ref.Run != 0:
		return nil, nil, fmt.Errorf("run %d was %w: there has been none, or it is no longer kept", ref.Run, err)
	case err != nil:
		return nil, nil, err
	}
	if err := a.authorizeOn(v, o); err != nil {
		return nil, nil, err
	}
	// An earlier run's verdict and files must not pass for those of the run that the caller has just submitted.
	if h := &o.Head; v == read && ref.Run == 0 && ref.UID == "" && h.Run < h.LastRun {
		return nil, nil, fmt.Errorf("its latest run has been removed (add #%d to the name for the one before), so it is %w", h.Run, store.ErrNotFound)
	}
	return o, a, nil
}

// Find returns the object that a name means, if the caller may read it. Every read of one object begins with it.
func Find(ctx context.Context, s *Service, name string) (*store.Object, error) {
	o, _, err := s.find(ctx, read, name)
	return o, err
}

// whileReadable returns a look that fails once the caller may no longer read an object, as when it has been unshared.
func (s *Service) whileReadable(ctx context.Context, uid string, look func() (bool, error)) func() (bool, error) {
	caller := callerOf(ctx)
	// Neither a context's user nor a run's owner ever changes.
	forGood := caller.user.Admin
	return func() (bool, error) {
		if forGood {
			return look()
		}
		h, err := s.config.Store.Head(ctx, store.Ref{UID: uid})
		if err != nil {
			return false, err
		}
		if forGood = h.User == caller.user.Name; !forGood && !caller.shares(h) {
			if _, err := Find(ctx, s, h.Key+"@"+uid); err != nil {
				return false, err
			}
		}
		return look()
	}
}
