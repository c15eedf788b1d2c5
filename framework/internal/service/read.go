package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Get returns an object. A Framework has the status of every task.
func (s *Service) Get(ctx context.Context, name string) (spec.Object, error) {
	o, err := Find(ctx, s, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	whole, _, err := s.withTasks(ctx, o)
	return whole, About(s, name, err)
}

// GetNotable is Get with only the tasks that are [spec.TaskStatus.Notable], and any that made the Framework fail.
// They are all that package explain needs. The cost follows their number, and hardly that of the others.
func (s *Service) GetNotable(ctx context.Context, name string) (spec.Object, error) {
	return s.getWith(ctx, name, s.config.Store.LoadNotable)
}

// getWith is Get for a Framework that load reads, given its UID.
func (s *Service) getWith(ctx context.Context, name string, load func(context.Context, string) (*spec.Framework, error)) (spec.Object, error) {
	o, err := Find(ctx, s, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	object := o.Value
	if o.Framework() != nil {
		if object, err = load(ctx, o.Head.UID); err != nil {
			return nil, About(s, name, err)
		}
	}
	s.addPlacesInLine(ctx, object)
	return object, nil
}

// withTasks returns an object as Get does, and its revision.
func (s *Service) withTasks(ctx context.Context, o *store.Object) (spec.Object, int64, error) {
	if o.Framework() == nil {
		return o.Value, o.Head.Revision, nil
	}
	snapshot, err := s.config.Store.Load(ctx, o.Head.UID)
	if err != nil {
		return nil, 0, err
	}
	f := &snapshot.Record.Framework
	s.addPlacesInLine(ctx, f)
	return f, snapshot.Head.Revision, nil
}

// findFramework is Find for a verb that concerns tasks.
func (s *Service) findFramework(ctx context.Context, name string) (*store.Object, error) {
	o, err := Find(ctx, s, name)
	if err == nil && o.Framework() == nil {
		return nil, fmt.Errorf("%w: its kind is %s, which has no tasks of its own; name one of its Frameworks", ErrInvalid, o.Head.Kind)
	}
	return o, err
}

// snapshot is findFramework for a whole Framework.
func (s *Service) snapshot(ctx context.Context, name string) (f *spec.Framework, revision int64, _ error) {
	o, err := s.findFramework(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	object, revision, err := s.withTasks(ctx, o)
	f, _ = object.(*spec.Framework)
	return f, revision, err
}

// Summary is Get without a Framework's TaskStatuses. Its cost does not grow with the number of tasks.
func (s *Service) Summary(ctx context.Context, name string) (spec.Object, error) {
	o, err := Find(ctx, s, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	s.addPlacesInLine(ctx, o.Value)
	return o.Value, nil
}

// Runs returns the summaries of a name's runs that are kept, oldest first. If some cannot be read, it returns the others with the error.
func (s *Service) Runs(ctx context.Context, name string) ([]spec.Object, error) {
	a, err := s.accessOf(ctx, read)
	if err != nil {
		return nil, About(s, name, err)
	}
	runs, err := s.config.Store.Runs(ctx, store.ParseRef(name).Key)
	err = a.ownDamage(err)
	var forbidden error
	runs = slices.DeleteFunc(runs, func(o *store.Object) bool {
		if !s.shows(&o.Head) {
			return true
		}
		forbidden = a.authorizeOn(read, o)
		return forbidden != nil
	})
	if len(runs) == 0 {
		return nil, About(s, name, cmp.Or(err, forbidden, store.ErrNotFound))
	}
	return s.summaries(ctx, runs), About(s, name, err)
}

func (s *Service) summaries(ctx context.Context, stored []*store.Object) []spec.Object {
	objects := make([]spec.Object, len(stored))
	for i, o := range stored {
		objects[i] = o.Value
	}
	s.addPlacesInLine(ctx, objects...)
	return objects
}

// addPlacesInLine tells of the Frameworks that wait in a queue where they stand, and what they wait for.
func (s *Service) addPlacesInLine(ctx context.Context, objects ...spec.Object) {
	waiting, byCluster := map[string]*spec.QueueStatus{}, map[string][]string{}
	for _, object := range objects {
		f, ok := object.(*spec.Framework)
		if ok && f.Status.Queue != nil && !share.Fits(f.Status.Queue.Wants, f.Status.Queue.Holds) {
			waiting[f.Metadata.Ref()] = f.Status.Queue
			byCluster[f.Metadata.Cluster] = append(byCluster[f.Metadata.Cluster], f.Metadata.Ref())
		}
	}
	for cluster, ids := range byCluster {
		waits, _ := s.config.Store.Waits(ctx, cluster, ids) // a status is worth having without them
		for _, id := range ids {
			if wait, found := waits[id]; found {
				waiting[id].Position, waiting[id].WaitsFor = wait.Position, wait.Reason
			}
		}
	}
}
