package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// GCOptions say what GC removes. With the zero value, that is every run but the latest of each name.
type GCOptions struct {
	// Selector is matched against the latest run of each name.
	Selector
	// KeptRuns is how many runs of each name stay, the latest included. 0 means 1.
	KeptRuns int
	// OlderThan spares the runs that finished less than this long ago.
	OlderThan time.Duration
	// Latest removes a name altogether if its latest run has finished, and is older than OlderThan. KeptRuns does not spare it.
	Latest bool
	// DryRun removes nothing, and only says what would go.
	DryRun bool
}

// GC removes old runs that the caller may change, with their children and the files that nothing else has, and gives
// the space back if there is much of it. It returns the summaries of those runs. It never touches unfinished work, a
// child by itself, a sandbox or a shared directory. If some runs cannot be read, it deals with the others and returns the error too.
func (s *Service) GC(ctx context.Context, options GCOptions) (removed []spec.Object, _ error) {
	if options.KeptRuns < 0 || options.OlderThan < 0 {
		return nil, fmt.Errorf("%w: the number of runs to keep and the age must not be negative", ErrInvalid)
	}
	a, err := s.accessOf(ctx, change)
	if err != nil {
		return nil, err
	}
	options.TopLevel = true
	page, damage := s.List(ctx, ListOptions{Selector: options.Selector})
	if damage != nil && !store.IsDamage(damage) {
		return nil, damage
	}
	for _, latest := range page.Objects {
		runs, err := s.config.Store.Runs(ctx, latest.Key())
		if store.IsDamage(err) {
			damage = errors.Join(damage, err)
			continue
		} else if err != nil {
			return removed, err
		}
		for _, run := range options.choose(runs, a) {
			if !options.DryRun {
				err = s.config.Store.Remove(ctx, run.Head.UID, now())
			}
			if err != nil {
				return removed, About(s, run.Head.Key, err)
			}
			removed = append(removed, run.Value)
		}
	}
	if options.DryRun {
		return removed, damage
	}
	if _, err := s.config.Store.Expire(ctx, now()); err != nil {
		return removed, err
	}
	return removed, errors.Join(damage, s.config.Store.Compact(ctx))
}

// choose returns those of a name's runs that are to go, oldest first.
func (o *GCOptions) choose(runs []*store.Object, a *access) []*store.Object {
	stays := func(run *store.Object) bool {
		young := now().Sub(run.Value.Overview().CompletionTime) < o.OlderThan
		return !run.Head.Finished || young || a.authorizeOn(change, run) != nil
	}
	if o.Latest && !slices.ContainsFunc(runs, stays) {
		return runs
	}
	return slices.DeleteFunc(runs[:max(0, len(runs)-max(o.KeptRuns, 1))], stays)
}
