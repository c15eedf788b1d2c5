package service

import (
	"context"
	"os"
	"os/user"
	"strconv"
	"sync"
)

// User is on whose behalf a call is made.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
	// Roles are the Aurora roles that the user may run as, besides that of their own name.
	Roles []string `json:"roles,omitempty"`
	// Admin may read and change all work.
	Admin bool `json:"admin,omitempty"`
}

type userKey struct{}

// WithUser returns a context whose calls are made on behalf of a user.
func WithUser(ctx context.Context, u User) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

func withoutUser(ctx context.Context) context.Context {
	return context.WithValue(ctx, userKey{}, false)
}

// userOf returns the user that the context names, or else the operating system's.
func userOf(ctx context.Context) (_ User, named bool) {
	if u, named := ctx.Value(userKey{}).(User); named {
		return u, true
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
