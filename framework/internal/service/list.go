package service

import (
	"context"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// ListOptions say which objects to list, and how many.
type ListOptions struct {
	Selector
	// Limit is the most objects on a page, or 0 for no limit.
	Limit int
	// Continue is the value that the page before gave, or "" for the first.
	Continue string
}

// Page is some of a list.
type Page struct {
	// Objects are the summaries of latest runs, ordered by namespace and name.
	Objects []spec.Object
	// Continue asks for the next page. It is "" on the last.
	Continue string
	// Cursor has Watch report all that changes after this page was read. For a whole list, use the first page's.
	Cursor string
}

// List returns a page of the objects that the caller may read. If some cannot be read, it returns the others with the error.
func (s *Service) List(ctx context.Context, options ListOptions) (Page, error) {
	if options.Limit < 0 {
		return Page{}, fmt.Errorf("%w: the limit is %d, and must not be negative", ErrInvalid, options.Limit)
	}
	return ListSome(ctx, s, Search{ListOptions: options})
}

// view is what one caller sees through one Selector.
type view struct {
	service *Service
	matcher *matcher
	access  *access
	// byHead is the access's readsByHead.
	byHead bool
}

func (s *Service) viewOf(ctx context.Context, selector Selector) (*view, error) {
	m, err := selector.compile()
	if err != nil {
		return nil, err
	}
	a, err := s.accessOf(ctx, read)
	if err != nil {
		return nil, err
	}
	// A caller who could create nothing can see nothing either.
	return &view{service: s, matcher: m, access: a, byHead: a.readsByHead()}, a.authorize(create, nil, "")
}

// conditions are met by all that is in the view, so that the store need look at little else.
func (v *view) conditions() []store.AnyOf {
	conditions := v.matcher.listedUnder()
	if v.byHead {
		readable := store.AnyOf{store.UserTerm(v.access.user.Name)}
		for _, group := range v.access.user.Groups {
			readable = append(readable, store.GroupTerm(group))
		}
		conditions = append(conditions, readable)
	}
	return conditions
}

// hasHead reports false for an object that cannot be in the view, whatever its rows say.
func (v *view) hasHead(h *store.Head) bool {
	mayRead := !v.byHead || h.User == v.access.user.Name || v.access.shares(h)
	return mayRead && v.service.shows(h) && v.matcher.matchesHead(h)
}

func (v *view) has(o *store.Object) bool {
	return v.matcher.matchesLabels(o.Value.Meta().Labels) && v.access.authorizeOn(read, o) == nil
}
