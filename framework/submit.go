package framework

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
)

// User is on whose behalf a call is made.
type User struct {
	Name   string
	Groups []string
}

type userKey struct{}

// WithUser returns a context whose calls are made on behalf of a user. The
// Controller takes the caller's word for it. Other calls are made as the operating system's user.
func WithUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

func userOf(ctx context.Context) User {
	if u, given := ctx.Value(userKey{}).(User); given {
		return u
	}
	return processUser()
}

// processUser is the operating system's user. One that has no name goes by its number.
var processUser = sync.OnceValue(func() User {
	current, err := user.Current()
	if err != nil {
		return User{Name: strconv.Itoa(os.Getuid())}
	}
	u := User{Name: current.Username}
	ids, _ := current.GroupIds() // without them the user only has fewer rights
	for _, id := range ids {
		if group, err := user.LookupGroupId(id); err == nil {
			u.Groups = append(u.Groups, group.Name)
		}
	}
	return u
})

// Submit records a Framework for a controller that serves the Store, and returns it
// as stored. If the name belongs to an unfinished Framework, the new spec is applied
// to it; if to a complete one, that is removed and a fresh Framework takes its place.
// A change that asks for more than its queue could ever give is refused with a *queue.Rejection.
func (c *Controller) Submit(ctx context.Context, f *Framework) (*Framework, error) {
	f, err := c.admit(ctx, f)
	if err != nil {
		return nil, err
	}
	stored, err := c.put(ctx, f, false)
	c.nudge()
	return stored, about(f.Key(), err)
}

// Validate returns the first reason why a Framework could not be submitted, as a [*FieldError], or nil.
// Its files need their Content, unless it has a UID, as one that a Controller returned does.
func Validate(f *Framework) error { return cmp.Or(complete(f.Clone()), checkContent(f)) }

// complete sets the defaults and validates.
func complete(f *Framework) error {
	if err := setDefaults(f); err != nil {
		return err
	}
	if err := f.Validate(); err != nil {
		return err
	}
	return translate.Check(f)
}

func setDefaults(f *Framework) error {
	if f.Spec.Aurora.Role == "" {
		current, err := user.Current()
		if err != nil {
			return &FieldError{Field: "spec.aurora.role", Message: "is not set, and the current user has no name: " + err.Error()}
		}
		f.Spec.Aurora.Role = current.Username
	}
	f.SetDefaults()
	return nil
}

// admit returns a copy of f that is fit to store.
func (c *Controller) admit(ctx context.Context, f *Framework) (*Framework, error) {
	f = (&Framework{APIVersion: f.APIVersion, Kind: f.Kind, Metadata: f.Metadata, Spec: f.Spec}).Clone()
	if err := c.makeFit(ctx, f); err != nil {
		return nil, about(f.Key(), err)
	}
	return f, nil
}

// makeFit gives f the Controller's defaults and OnSubmit's amendments, and validates it.
func (c *Controller) makeFit(ctx context.Context, f *Framework) error {
	aurora, defaults := &f.Spec.Aurora, c.config.Aurora
	aurora.Role = cmp.Or(aurora.Role, defaults.Role)
	aurora.Environment = cmp.Or(aurora.Environment, defaults.Environment)
	aurora.Tier = cmp.Or(aurora.Tier, defaults.Tier)
	aurora.ContainerRuntime = cmp.Or(aurora.ContainerRuntime, defaults.ContainerRuntime)
	if c.config.OnSubmit != nil {
		if err := c.callOnSubmit(ctx, f); err != nil {
			return err
		}
	}
	return complete(f)
}

// callOnSubmit lets the hook fill in what the user left out, and then judge what the defaults have filled in.
func (c *Controller) callOnSubmit(ctx context.Context, f *Framework) error {
	if err := c.config.OnSubmit(ctx, userOf(ctx), f); err != nil {
		return err
	}
	seen := f.Clone()
	if err := setDefaults(f); err != nil || reflect.DeepEqual(f, seen) {
		return err
	}
	return c.config.OnSubmit(ctx, userOf(ctx), f)
}

// digest identifies all that a user says of a Framework.
func digest(f *Framework) string {
	said := Framework{Metadata: Metadata{Labels: f.Metadata.Labels, Annotations: f.Metadata.Annotations}, Spec: f.Spec}
	encoded, _ := json.Marshal(said) // a valid spec has nothing that JSON cannot carry
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

func now() time.Time { return time.Now().Round(0).UTC() }

// put stores an admitted Framework. With resuming, a spec that was the last to be submitted changes nothing.
func (c *Controller) put(ctx context.Context, f *Framework, resuming bool) (stored *Framework, err error) {
	sum := digest(f)
	rules, err := c.guard(ctx)
	if err != nil {
		return nil, err
	}
	err = c.store.Submit(ctx, f.Key(), func(current *store.Summary) (*store.Submission, error) {
		if current != nil {
			if err := rules.mayChange(&current.Framework); err != nil {
				return nil, err
			}
		}
		if current == nil || isComplete(&current.Framework) {
			stored = c.fresh(ctx, f)
			return &store.Submission{Framework: stored, Digest: sum}, nil
		}
		stored = &current.Framework
		if err := c.checkCluster(stored); err != nil {
			return nil, err
		}
		if !stored.Metadata.DeletionTimestamp.IsZero() {
			return nil, ErrFinished
		}
		if current.Digest == sum && (resuming || digest(stored) == sum) {
			return nil, nil
		}
		if err := update(stored, f, rules); err != nil {
			return nil, err
		}
		return &store.Submission{Framework: stored, Digest: sum}, nil
	})
	if err != nil {
		return nil, err
	}
	return stored.Clone(), nil
}

func (c *Controller) fresh(ctx context.Context, f *Framework) *Framework {
	created := *f
	created.Metadata = Metadata{
		Name: f.Metadata.Name, Namespace: f.Metadata.Namespace, Labels: f.Metadata.Labels, Annotations: f.Metadata.Annotations,
		UID: uuid.NewString(), Generation: 1, User: userOf(ctx).Name, Groups: slices.Clone(userOf(ctx).Groups),
		Cluster: c.config.Cluster, CreationTimestamp: now(),
	}
	created.Status = FrameworkStatus{State: StateAttemptCreationPending, TransitionTime: created.Metadata.CreationTimestamp}
	return &created
}

// update applies what f asks for to the unfinished Framework stored.
func update(stored, f *Framework, rules guard) error {
	if err := cmp.Or(f.ValidateUpdate(stored), rules.mayGrow(stored, f)); err != nil {
		return err
	}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		before, status := stored.Spec.TaskRole(role.Name), stored.Status.AttemptStatus.TaskRole(role.Name)
		returning := role.Tasks() > 0 && (before == nil || before.Tasks() == 0)
		if returning && role.Task.HasLimit() && status != nil && status.Counts.Total() > 0 {
			return &FieldError{
				Field:   fmt.Sprintf("spec.taskRoles[%d].taskNumber", i),
				Message: "cannot grow with a limit constraint until the task role's earlier tasks are gone",
			}
		}
	}
	if f.Spec.RunPolicy.Suspend && !stored.Spec.RunPolicy.Suspend {
		stored.Metadata.SuspendedGeneration = stored.Metadata.Generation + 1
	}
	stored.Metadata.Labels, stored.Metadata.Annotations, stored.Spec = f.Metadata.Labels, f.Metadata.Annotations, f.Spec
	stored.Metadata.Generation++
	return nil
}

// checkCluster refuses a Framework that is known to be on another cluster than the Controller's.
func (c *Controller) checkCluster(f *Framework) error {
	if its, ours := f.Metadata.Cluster, c.config.Cluster; its != "" && ours != "" && its != ours {
		return engine.WrongCluster(its, ours)
	}
	return nil
}
