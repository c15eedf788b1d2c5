package service

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"sync"

	"github.com/substorm-dev/substorm/framework/spec"
)

// User is on whose behalf a call is made.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
	// Roles are the Aurora roles that a confined user may run as, besides that of their own name.
	Roles []string `json:"roles,omitempty"`
	// Admin may read and change all work.
	Admin bool `json:"admin,omitempty"`
}

type userKey struct{}

// WithUser returns a context whose calls are made on behalf of a user.
func WithUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

// confinedUser is what the context holds in place of a User who is confined.
type confinedUser User

// WithConfinedUser is WithUser for somebody who is not trusted with the controller's own rights.
func WithConfinedUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, confinedUser(u))
}

func isConfined(ctx context.Context) bool {
	_, confined := ctx.Value(userKey{}).(confinedUser)
	return confined
}

// AsOwner returns a context in which a stored object's children, and changes to its size, are
// admitted. Its user is the object's owner, confined to the roles of whoever wrote the spec.
func AsOwner(ctx context.Context, of *spec.Metadata) context.Context {
	ctx = context.WithValue(ctx, rolesKey{}, of.Roles)
	return WithUser(ctx, User{Name: of.User, Groups: of.Groups})
}

func withoutUser(ctx context.Context) context.Context {
	return context.WithValue(ctx, userKey{}, false)
}

// userOf returns the user that the context names, or else the operating system's.
func userOf(ctx context.Context) (_ User, named bool) {
	switch u := ctx.Value(userKey{}).(type) {
	case User:
		return u, true
	case confinedUser:
		return User(u), true
	}
	return processUser(), false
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
