package service

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskapi"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/embedded"
)

// The controller's Aurora credentials can run tasks as anybody. These rules keep it from lending them to a confined user.
// Whoever writes a spec must have each of its roles, and the object keeps that user's roles for the children that it makes later.

// rolesKey holds the Metadata.Roles of the object for which AsOwner acts.
type rolesKey struct{}

// rolesOf returns the Aurora roles to which a call is confined, with the default first, or nil if it may name any.
func rolesOf(ctx context.Context) []string {
	if !isConfined(ctx) {
		roles, _ := ctx.Value(rolesKey{}).([]string)
		return slices.Clone(roles)
	}
	user, _ := userOf(ctx)
	return append([]string{user.Name}, slices.DeleteFunc(slices.Clone(user.Roles), func(role string) bool { return role == user.Name })...)
}

// CheckRole returns ErrForbidden unless a role is among some Metadata.Roles, or there are none.
func CheckRole(roles []string, role string) error {
	if len(roles) == 0 || slices.Contains(roles, role) {
		return nil
	}
	return fmt.Errorf("%w: user %q may not run as the Aurora role %q, only as %s", ErrForbidden, roles[0], role, strings.Join(roles, ", "))
}

// runnableRoles returns the roles as which the caller may have an object's stored spec run, or nil for any.
// An owner who shares work lends the role of their own name, but cannot lend one that they have only been granted.
func runnableRoles(ctx context.Context, h *store.Head) []string {
	if user, _ := userOf(ctx); !isConfined(ctx) || user.Admin {
		return nil
	}
	roles := rolesOf(ctx)
	if !slices.Contains(roles, h.User) {
		roles = append(roles, h.User)
	}
	return roles
}

// checkMayRun is for a request that starts tasks of the spec that is stored.
func checkMayRun(ctx context.Context, o *store.Object) error {
	var used []string
	switch object := o.Value.(type) {
	case *spec.Framework:
		used = []string{object.Spec.Aurora.Role}
	case *spec.Schedule:
		used = TemplateRoles(object.Spec.Template)
	}
	for _, role := range used {
		if err := CheckRole(runnableRoles(ctx, &o.Head), role); err != nil {
			return err
		}
	}
	return nil
}

// TemplateRoles returns the Aurora roles that AdmitTemplate has written into a template.
func TemplateRoles(t spec.Template) (roles []string) {
	switch {
	case t.Framework != nil:
		return []string{t.Framework.Spec.Aurora.Role}
	case t.Experiment != nil:
		return []string{t.Experiment.Spec.TrialTemplate.Defaults.Aurora.Role}
	}
	for _, stage := range t.Pipeline.Spec.Stages {
		roles = append(roles, TemplateRoles(stage.Template)...)
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// asRetrier is AsOwner for a new run of the stored spec. It has only the roles that both the spec's writer and the caller may use.
func asRetrier(ctx context.Context, earlier *store.Object) (context.Context, error) {
	meta, runnable := *earlier.Value.Meta(), runnableRoles(ctx, &earlier.Head)
	if user, _ := userOf(ctx); isConfined(ctx) && user.Name == meta.User {
		meta.Groups = user.Groups
	}
	switch {
	case runnable == nil:
	case len(meta.Roles) == 0:
		meta.Roles = runnable
	default:
		written := meta.Roles
		meta.Roles = slices.DeleteFunc(slices.Clone(written), func(role string) bool { return !slices.Contains(runnable, role) })
		if len(meta.Roles) == 0 {
			return nil, CheckRole(runnable, written[0])
		}
	}
	return AsOwner(ctx, &meta), checkMayRun(ctx, earlier)
}

// keepOwner gives a new version of some work the owner that it had. Queues judge a confined owner by the groups that they have now.
func keepOwner(meta, was *spec.Metadata) {
	if meta.User != was.User || len(meta.Roles) == 0 {
		meta.User, meta.Groups = was.User, was.Groups
	}
}

// checkMaySubmit keeps confined users from running anything as the account that holds the store.
func (s *Service) checkMaySubmit(ctx context.Context) error {
	user, _ := userOf(ctx)
	if !isConfined(ctx) || user.Admin || user.Name == processUser().Name {
		return nil
	}
	own, err := RunsAsOwnAccount(ctx, s)
	if own {
		return fmt.Errorf("%w: tasks here run as the server's own account, so only %q and admins may submit", ErrForbidden, processUser().Name)
	}
	return err
}

// firingKey has the key of a Schedule and a time. The names of triggered firings, stages and trials cannot be foreseen.
var firingKey = regexp.MustCompile(`^(.+)-\d{10}$`)

// checkNotReserved keeps a confined user from taking a name that a firing of somebody else's Schedule may need.
func (s *Service) checkNotReserved(ctx context.Context, key string) error {
	match := firingKey.FindStringSubmatch(key)
	if match == nil {
		return nil
	}
	if _, err := s.config.Store.Head(ctx, store.Ref{Key: key}); !errors.Is(err, store.ErrNotFound) {
		return err // A name that is taken goes by the rights to its object.
	}
	switch _, _, err := Only(s, spec.KindSchedule).find(ctx, change, match[1]); {
	case errors.Is(err, ErrForbidden):
		return fmt.Errorf("the name is kept for a firing of the Schedule %s: %w", match[1], err)
	case errors.Is(err, store.ErrNotFound):
		return nil
	default:
		return err
	}
}

// accountCheck is a scheduler's last answer to RunsAsOwnAccount.
type accountCheck struct {
	own   bool
	until time.Time
}

// RunsAsOwnAccount reports whether tasks run on an embedded scheduler that is inside this process, or is closed to other users.
// It asks only a scheduler on this machine, which may be replaced by another at any time, and fails if that does not answer.
func RunsAsOwnAccount(ctx context.Context, s *Service) (bool, error) {
	switch c := s.config; {
	case c.Ephemeral, c.Cluster == loops.EmbeddedCluster:
		return true, nil
	case c.Client == nil || !taskapi.IsOnLoopback(c.Client):
		return false, nil
	}
	if last := s.account.Load(); last != nil && time.Now().Before(last.until) {
		return last.own, nil
	}
	name, err := taskapi.ClusterName(ctx, s.config.Client)
	if err != nil {
		return false, fmt.Errorf("asking the scheduler whose account its tasks run as: %w", err)
	}
	check := &accountCheck{own: embedded.IsClosed(name), until: time.Now().Add(s.config.PollInterval)}
	s.account.Store(check)
	return check.own, nil
}
