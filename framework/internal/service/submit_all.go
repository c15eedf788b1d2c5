package service

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// SubmitOptions say whether each submission is a Create.
type SubmitOptions struct {
	Create bool `doc:"Refuse to change an unfinished run of a name."`
}

// SubmitAll submits some objects in order, and returns them as stored. It costs far less than a Submit of each, since
// Frameworks without files share a transaction. It stops at the first that fails, and returns those before it with the error.
//
// Config.OnSubmit sees up to 100 objects before any of them is stored, and sees them again if one is refused.
// If the store fails as it commits, those 100 may all have been stored, so give each a RequestKey if you will try again.
func (s *Service) SubmitAll(ctx context.Context, objects []spec.Object, options SubmitOptions) ([]spec.Object, error) {
	return InBatches(objects,
		func(batch []spec.Object) ([]spec.Object, error) { return SubmitBatch(ctx, s, batch, options) },
		func(object spec.Object) (spec.Object, error) { return s.submit(ctx, object, options.intent()) })
}

func (o SubmitOptions) intent() intent {
	if o.Create {
		return creating
	}
	return submitting
}

// largestBatch bounds how long other writers wait for a batch.
const largestBatch = 100

// batchOf returns how many objects from the first on may be in one batch. Files and templates could make a batch too large to hold.
func batchOf(objects []spec.Object) int {
	objects = objects[:min(len(objects), largestBatch)]
	goesAlone := func(o spec.Object) bool {
		_, isFramework := o.(*spec.Framework)
		return !isFramework || len(kind.Of(o).Files) > 0
	}
	if i := slices.IndexFunc(objects, goesAlone); i >= 0 {
		return i
	}
	return len(objects)
}

// InBatches is SubmitAll with some way to submit a batch and one object. The objects of a batch that is
// refused are submitted one by one, which finds the one at fault.
func InBatches(
	objects []spec.Object, together func([]spec.Object) ([]spec.Object, error), alone func(spec.Object) (spec.Object, error),
) (stored []spec.Object, _ error) {
	for len(stored) < len(objects) {
		rest := objects[len(stored):]
		batch := rest[:max(batchOf(rest), 1)]
		if len(batch) > 1 {
			all, err := together(batch)
			switch {
			case err == nil && len(all) != len(batch):
				return stored, fmt.Errorf("a batch of %d objects was answered with %d", len(batch), len(all))
			case err == nil:
				stored = append(stored, all...)
				continue
			case !isRefusal(err):
				return stored, err
			}
		}
		for _, object := range batch {
			one, err := alone(object)
			if err != nil {
				return stored, err
			}
			stored = append(stored, one)
		}
	}
	return stored, nil
}

// isRefusal reports whether an error is about what was asked for, so that nothing can have been stored.
func isRefusal(err error) bool {
	code := CodeOf(err)
	return code.HTTPStatus() < http.StatusInternalServerError && code != ErrorUnauthenticated && code != ErrorTooMany
}

// SubmitBatch submits all of a batch or none of it.
func SubmitBatch(ctx context.Context, s *Service, batch []spec.Object, options SubmitOptions) ([]spec.Object, error) {
	if batchOf(batch) < len(batch) {
		return nil, fmt.Errorf("%w: a batch may have only Frameworks without files, and at most %d of them", ErrInvalid, largestBatch)
	}
	if err := CheckBreadth(batch...); err != nil && isConfined(ctx) {
		return nil, err
	}
	a, err := s.accessOf(ctx, change)
	if err != nil {
		return nil, err
	}
	stored := make([]spec.Object, len(batch))
	var orders []store.Order
	for i, object := range batch {
		first, err := s.firstRun(ctx, object)
		if err != nil {
			return nil, err
		} else if first != nil {
			stored[i] = first.Value
			continue
		}
		p, err := s.prepare(ctx, object, options.intent())
		if err != nil {
			return nil, err
		}
		orders = append(orders, store.Order{Key: p.key(), Request: p.requestKey, Decide: func(latest *store.Object) (*store.Submission, error) {
			next, err := s.submissionOver(ctx, latest, p, a)
			return next, About(s, p.key(), err)
		}})
	}
	outcomes, err := s.config.Store.SubmitAll(ctx, orders...)
	if err != nil {
		return nil, err
	}
	for i := range stored {
		if stored[i] == nil {
			stored[i], outcomes = outcomes[0].Run.Value, outcomes[1:]
		}
	}
	s.config.Loops.Nudge()
	return stored, nil
}
