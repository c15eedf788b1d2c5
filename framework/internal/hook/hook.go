// Package hook lends package experiment the parts of a framework.Controller that are not for users.
package hook

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Of returns the inside of a *framework.Controller. Package framework sets it, and so cannot be named here.
var Of func(controller io.Closer) *Controller

// Controller is the inside of a framework.Controller.
type Controller struct {
	Store                     store.Store
	Cluster                   string
	HasClient, Ephemeral      bool
	PollInterval, StopTimeout time.Duration
	Logger                    *slog.Logger
	// Closing is closed when the Controller is.
	Closing   <-chan struct{}
	HasQueues func() bool

	// Admit returns what Submit would store for a new Framework, on behalf of the context's user.
	Admit func(context.Context, *spec.Framework) (*store.Submission, error)
	// Guard returns the check that the context's user may change what has this Metadata and
	// is in this queue. The check does not use the store.
	Guard func(context.Context) (func(owned spec.Metadata, queue string) error, error)
	// Drive claims a key, calls prepare, and drives the Framework that is then there. It
	// returns a channel that is closed when the Framework has been let go of.
	Drive func(ctx context.Context, key string, prepare func() error) (<-chan struct{}, error)
	// MayHaveRunUnseen reports whether work may have jobs that the store does not know, after a restore.
	// FindJobs then returns all that an Aurora role has.
	MayHaveRunUnseen func(*spec.Metadata) bool
	FindJobs         func(ctx context.Context, role string) (engine.Traces, error)
	// Nudge has the Controller take up a change in the store at once.
	Nudge func()

	// Subscribe tells of what this process stores under a UID, and Post says that it has stored something.
	Subscribe func(uid string) (news <-chan struct{}, unsubscribe func())
	Post      func(uid string)
}
