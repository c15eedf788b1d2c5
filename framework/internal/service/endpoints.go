package service

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Endpoint is where one healthy task can be reached.
type Endpoint struct {
	LogOrigin
	Host string `json:"host"`
	// Ports has the number that was assigned to each name in the task's Ports.
	Ports map[string]int `json:"ports,omitempty"`
}

// Address returns host:port for one of the task's named ports, or "" if it has none of that name.
func (e Endpoint) Address(port string) string {
	number, ok := e.Ports[port]
	if !ok {
		return ""
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(number))
}

// EndpointChange is how a set of endpoints has changed. Apply Removed first, since a task that has moved is in both lists.
type EndpointChange struct {
	Removed []Endpoint `json:"removed,omitempty"`
	Added   []Endpoint `json:"added,omitempty"`
}

// Endpoints returns the healthy tasks of a TaskRole in index order, or for "" those of every TaskRole.
// It reads the store, so it knows what the Framework's controller last saw, and needs no Client.
func (s *Service) Endpoints(ctx context.Context, name, taskRole string) ([]Endpoint, error) {
	for change, err := range s.WatchEndpoints(ctx, name, taskRole) {
		return change.Added, err
	}
	return nil, nil
}

// WatchEndpoints gives what Endpoints would as a first change, even if that is nothing, and then each change to it.
// It ends when the Framework is complete, or with an error. After the first, its work follows the tasks that change.
func (s *Service) WatchEndpoints(ctx context.Context, name, taskRole string) iter.Seq2[EndpointChange, error] {
	return func(yield func(EndpointChange, error) bool) {
		set := endpointSet{taskRole: taskRole, given: map[taskName]*Endpoint{}, changed: map[taskName]*Endpoint{}}
		for e, err := range s.Events(ctx, name) {
			if err == nil && e.Type == EventSnapshot {
				err = About(s, name, set.begin(e.Framework))
			}
			if err != nil {
				yield(EndpointChange{}, err)
				return
			}
			if e.Task != nil {
				set.note(e.Task.FrameworkAttemptID, e.Task.TaskRoleName, &e.Task.TaskStatus)
			}
			if e.Type != EventSnapshot && e.Type != EventFrameworkChanged {
				continue
			}
			change := set.flush()
			if (e.Type == EventSnapshot || len(change.Added)+len(change.Removed) > 0) && !yield(change, nil) {
				return
			}
		}
	}
}

type taskName struct {
	role  string
	index int
}

// endpointSet has the endpoints that a watch has given, and the tasks that have changed since. Nil is a task with no endpoint.
type endpointSet struct {
	taskRole       string
	given, changed map[taskName]*Endpoint
}

func (e *endpointSet) begin(f *spec.Framework) error {
	attempt := &f.Status.AttemptStatus
	for _, role := range attempt.TaskRoleStatuses {
		for i := range role.TaskStatuses {
			e.note(attempt.ID, role.Name, &role.TaskStatuses[i])
		}
	}
	return LogQuery{TaskSelector: TaskSelector{TaskRole: e.taskRole}}.whyNone(f)
}

func (e *endpointSet) note(frameworkAttempt int, taskRole string, t *spec.TaskStatus) {
	name, a := taskName{taskRole, t.Index}, &t.AttemptStatus
	switch {
	case e.taskRole != "" && e.taskRole != taskRole:
	case t.Healthy():
		e.changed[name] = &Endpoint{LogOrigin{taskRole, t.Index, frameworkAttempt, a.ID}, a.Host, a.Ports}
	default:
		e.changed[name] = nil
	}
}

func (e *endpointSet) flush() (change EndpointChange) {
	inOrder := func(a, b taskName) int { return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.index, b.index)) }
	for _, name := range slices.SortedFunc(maps.Keys(e.changed), inOrder) {
		was, now := e.given[name], e.changed[name]
		if was != nil && now != nil && was.LogOrigin == now.LogOrigin && was.Host == now.Host && maps.Equal(was.Ports, now.Ports) {
			continue
		}
		if was != nil {
			change.Removed = append(change.Removed, *was)
			delete(e.given, name)
		}
		if now != nil {
			change.Added = append(change.Added, Endpoint{now.LogOrigin, now.Host, maps.Clone(now.Ports)})
			e.given[name] = now
		}
	}
	e.changed = map[taskName]*Endpoint{} // a cleared map would keep its size, and the cost of going through it
	return change
}
