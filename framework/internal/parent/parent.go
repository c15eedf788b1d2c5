// Package parent drives the objects that make others, as an Experiment makes the Framework of each
// trial. A kind supplies its Rules. The claim, the reading, the storing and the retries are here, once.
package parent

import (
	"context"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Kind returns the Rules for one parent, which have yet to be loaded.
type Kind func() Rules

// Rules decide for one parent. Their methods are called one at a time.
type Rules interface {
	// Load takes the place of all that the Rules know of the stored state. It is called first, whenever
	// what is wanted has changed, and after any failure. An *UnfitError leaves the parent to another process.
	Load(ctx context.Context, parent *store.Object, entries []store.Entry) error
	// Awaited returns the UIDs of the children whose results the parent has yet to take.
	Awaited() []string
	// Observe tells of an awaited child that is new or has changed. The child is nil if there is no trace of it.
	// Observe may read more about it from the store. It reports whether the child still needs a controller.
	Observe(ctx context.Context, uid string, child *store.Object) (needsController bool, err error)
	// Step decides from what has been loaded and observed. It has no clock, store or network.
	Step(Input) (Output, error)
}

// Input is what a step goes by, besides the children.
type Input struct {
	Now time.Time
	// Trouble is why some child cannot be read or driven, to be shown to users.
	Trouble string
	// Refusal is why the store refused the last step's launch, which the Rules must not ask for again.
	Refusal error
	// Working says that the Work of an earlier step is under way. The step must not ask for more.
	Working bool
}

// Output is what a step has decided.
type Output struct {
	// Save is nil if nothing has changed.
	Save *store.Step
	// Events are logged once Save is stored.
	Events []Event
	// Work is anything slow, such as the user's own code. It must change nothing, and is run on another
	// goroutine. What it returns is then called like a method of the Rules, and a pass follows.
	// It is dropped if Save could not be stored.
	Work func(context.Context) (done func())
	// Idle says that the Rules need no further step until what is wanted changes, an awaited child does, their
	// Work is done, or it is time to Wake. Otherwise a step is made in each poll interval. Idle Rules that
	// await no child may be dropped, and others loaded in their place when the next step is due.
	Idle bool
	// Wake is when idle Rules want their next step, by the wall clock. Zero is never.
	Wake time.Time
}

// Event is something that a step has done.
type Event struct {
	Message string
	Attrs   []slog.Attr
}

// UnfitError says why this process cannot drive a parent, though the one that submitted it could.
type UnfitError struct{ Err error }

func (e *UnfitError) Error() string { return e.Err.Error() }
func (e *UnfitError) Unwrap() error { return e.Err }
