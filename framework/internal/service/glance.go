package service

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The reads in this file are for pages: their cost grows neither with the number of runs nor with that of tasks.

// TaskRange is some tasks of a TaskRole.
type TaskRange = store.TaskRange

// GetSome is Get with only those of a Framework's tasks that choose picks from its summary.
func GetSome(ctx context.Context, s *Service, name string, choose func(*spec.Framework) []TaskRange) (spec.Object, error) {
	return s.getWith(ctx, name, func(ctx context.Context, uid string) (*spec.Framework, error) {
		return s.config.Store.LoadSome(ctx, uid, choose)
	})
}

// HistoryOfSome is History for the tasks in some ranges.
func HistoryOfSome(ctx context.Context, s *Service, name string, ranges []TaskRange) (spec.History, error) {
	o, err := s.findFramework(ctx, name)
	if err != nil {
		return spec.History{}, About(s, name, err)
	}
	history, err := s.config.Store.HistoryOfSome(ctx, o.Head.UID, ranges)
	return history, About(s, name, err)
}

// snapshotFor is snapshot, with no other tasks if the selector names one that exists.
func (s *Service) snapshotFor(ctx context.Context, name string, task TaskSelector) (*spec.Framework, error) {
	if task.TaskRole != "" && task.Index != nil {
		o, err := s.findFramework(ctx, name)
		if err != nil {
			return nil, err
		}
		f, err := s.config.Store.LoadSome(ctx, o.Head.UID, func(*spec.Framework) []TaskRange {
			return []TaskRange{{TaskRole: task.TaskRole, First: *task.Index, Last: *task.Index}}
		})
		if err != nil {
			return nil, err
		}
		if role := f.Status.AttemptStatus.TaskRole(task.TaskRole); role != nil && len(role.TaskStatuses) > 0 {
			return f, nil
		}
	}
	f, _, err := s.snapshot(ctx, name)
	return f, err
}

// EndpointsIn is Endpoints among the tasks that f has.
func EndpointsIn(f *spec.Framework) []Endpoint {
	set := endpointSet{given: map[taskName]*Endpoint{}, changed: map[taskName]*Endpoint{}}
	_ = set.begin(f) // it fails only for a TaskRole that is asked for
	return set.flush().Added
}

// Search is a list with conditions that cannot be looked up, and so with a bound on the effort.
type Search struct {
	ListOptions
	// Effort is the most objects to look at. A page may therefore be short or empty, and have a Continue all the same.
	Effort int
	// Newest asks for a first page of the newest, in all namespaces. It needs a Limit and an Effort. The pages after it go by name.
	Newest bool
	// WantHead chooses among the objects before they are decoded, and Want after.
	WantHead func(key, user string, finished bool) bool
	Want     func(spec.Object) bool
}

// FromTheStart is the Continue after a full page of the newest. It comes before every name.
const FromTheStart = "/"

// ListSome is List for a Search.
func ListSome(ctx context.Context, s *Service, search Search) (Page, error) {
	v, err := s.viewOf(ctx, search.Selector)
	if err != nil {
		return Page{}, err
	}
	list := s.config.Store.List
	if search.Newest {
		list = s.config.Store.Newest
	}
	stored, err := list(ctx, store.ListQuery{
		Namespace: search.Namespace, After: search.Continue, Limit: search.Limit, Effort: search.Effort, Conditions: v.conditions(),
		WantHead: func(h *store.Head) bool {
			return v.hasHead(h) && (!search.Unfinished || !h.Finished) && (search.WantHead == nil || search.WantHead(h.Key, h.User, h.Finished))
		},
		Want: func(o *store.Object) bool { return v.has(o) && (search.Want == nil || search.Want(o.Value)) },
	})
	if err != nil && !store.IsDamage(err) {
		return Page{}, err
	}
	page := Page{Objects: s.summaries(ctx, stored.Objects), Cursor: cursor{revision: stored.Revision}.String(), Continue: stored.GaveUpAfter}
	if stored.More && search.Newest {
		page.Continue = FromTheStart
	} else if stored.More {
		page.Continue = stored.Objects[len(stored.Objects)-1].Head.Key
	}
	return page, v.access.ownDamage(err)
}
