package translate

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// addressesSeconds is how long a task with no barrier waits for the addresses of its servers.
const addressesSeconds = 60

// NeedsController reports whether any task of a Framework asks Site.Endpoint.
func NeedsController(f *spec.FrameworkSpec) bool {
	return roster.IsUsed(f) || slices.ContainsFunc(f.TaskRoles, func(role spec.TaskRole) bool { return Streams(&role.Task) })
}

func (t *translation) hasBarrier() bool { return t.framework.Spec.Barrier != nil }

// getsLists reports whether the task is given the addresses of its gang, or of its servers.
func (t *translation) getsLists() bool { return t.hasBarrier() || len(t.servers) > 0 }

// asksController reports whether the task waits for an answer from the controller before it starts.
func (t *translation) asksController() bool { return t.getsLists() || Streams(t.task) }

func (t *translation) writeBarrier(s *script) {
	switch {
	case t.hasBarrier():
		s.linef("_timeout=%d", *t.framework.Spec.Barrier.TimeoutSeconds)
		s.include("barrier.sh")
	case t.getsLists():
		s.linef("_timeout=%d", addressesSeconds)
		s.include("activity.sh", "addresses.sh")
	}
}

// barrierSets reports whether the barrier may give the task a variable.
func (t *translation) barrierSets(name string) bool {
	if _, ok := t.task.Roster.Env[name]; ok || !t.getsLists() {
		return ok
	}
	if t.lists == nil {
		t.lists = map[string]string{}
		for i := range t.framework.Spec.TaskRoles {
			role := &t.framework.Spec.TaskRoles[i]
			for _, list := range roster.Lists(role) {
				t.lists[list.Name] = role.Name
			}
		}
	}
	role, isList := t.lists[name]
	return isList && (t.hasBarrier() || slices.Contains(t.servers, role))
}
