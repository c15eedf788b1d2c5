package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// GCOptions say what GC removes. No run goes unless KeptRuns, OlderThan or Latest is set.
type GCOptions struct {
	// Selector is matched against the latest run of each name.
	Selector
	// KeptRuns is how many runs of each name stay, the latest included. With 0, the latest alone is spared.
	KeptRuns int
	// OlderThan spares the runs that finished less than this long ago.
	OlderThan time.Duration
	// Latest removes a name altogether if all its runs have finished, and are older than OlderThan. KeptRuns does not spare it.
	Latest bool

	// TaskDirs are directories on this machine that are named by the ids of ended tasks, as local.EndedTaskDirs
	// returns them. SharedRoots are each some controller's Config.SharedRoot. Of those directories and the ones in
	// SharedRoots, GC removes each that belongs to a Framework which this store has removed, whatever the Selector.
	TaskDirs    []string
	SharedRoots []string
	// UnknownUnder, if set, is a directory that only this store uses. Within it, GC also removes
	// what belongs to Frameworks that the store has never known or has forgotten.
	UnknownUnder string

	// DryRun removes nothing, and only says what would go.
	DryRun bool
}

// GCResult is what GC has removed, or would remove.
type GCResult struct {
	// Runs are summaries, by name and then by age. Their children have gone with them.
	Runs        []spec.Object
	Directories []FreedDirectory
}

// GC removes the runs that the options choose and the caller may change, with their children and the files that nothing
// else has, and then the directories of removed runs. For an admin, or a caller who holds the store,
// it also removes old uploads, and shrinks the database if much of it is unused. It never touches unfinished work,
// a run whose metrics are being read, or a child by itself. If some runs cannot be read,
// or some directories cannot be removed, it deals with the others and returns the error too.
func (s *Service) GC(ctx context.Context, options GCOptions) (result GCResult, err error) {
	if options.KeptRuns < 0 || options.OlderThan < 0 {
		return result, fmt.Errorf("%w: the number of runs to keep and the age must not be negative", ErrInvalid)
	}
	dirs, err := options.directories(ctx)
	if err != nil {
		return result, err
	}
	var damage error
	result.Runs, damage = s.removeRuns(ctx, options)
	if damage != nil && !store.IsDamage(damage) {
		return result, damage
	}
	result.Directories, err = s.freeDirectories(ctx, dirs, result.Runs, options.DryRun)
	// The rest concerns the whole store, and shrinking it holds up everybody.
	if options.DryRun || callerOf(ctx).authorize(administer, nil, "") != nil {
		return result, errors.Join(damage, err)
	}
	_, expiryErr := s.config.Store.Expire(ctx, now())
	return result, errors.Join(damage, err, cmp.Or(expiryErr, s.config.Store.ExpireUploads(ctx, now()), s.config.Store.Compact(ctx)))
}

func (s *Service) removeRuns(ctx context.Context, options GCOptions) (removed []spec.Object, _ error) {
	a, err := s.accessOf(ctx, change)
	if err != nil {
		return nil, err
	}
	if options.KeptRuns == 0 && options.OlderThan == 0 && !options.Latest {
		return nil, nil
	}
	options.TopLevel = true
	page, damage := s.List(ctx, ListOptions{Selector: options.Selector})
	if damage != nil && !store.IsDamage(damage) {
		return nil, damage
	}
	var chosen []*store.Object
	for _, latest := range page.Objects {
		runs, err := s.config.Store.Runs(ctx, latest.Key())
		if store.IsDamage(err) {
			damage = errors.Join(damage, err)
			continue
		} else if err != nil {
			return nil, err
		}
		chosen = append(chosen, options.choose(runs, a)...)
	}
	if !options.DryRun {
		chosen, err = s.config.Store.RemoveFinished(ctx, chosen, now())
	}
	for _, run := range chosen {
		removed = append(removed, run.Value)
	}
	return removed, cmp.Or(err, damage)
}

// choose returns those of a name's runs that are to go, oldest first.
func (o *GCOptions) choose(runs []*store.Object, a *access) []*store.Object {
	stays := func(run *store.Object) bool {
		young := now().Sub(run.Value.Overview().CompletionTime) < o.OlderThan
		return !run.Head.Finished || run.Head.Collecting || young || a.authorizeOn(change, run) != nil
	}
	if o.Latest && !slices.ContainsFunc(runs, stays) {
		return runs
	}
	return slices.DeleteFunc(runs[:max(0, len(runs)-max(o.KeptRuns, 1))], stays)
}
