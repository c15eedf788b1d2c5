package translate

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// NeedsController reports whether any task of a Framework must reach Site.Endpoint.
func NeedsController(f *spec.FrameworkSpec) bool {
	return f.Barrier != nil || slices.ContainsFunc(f.TaskRoles, func(role spec.TaskRole) bool { return Streams(&role.Task) })
}

func (t *translation) hasBarrier() bool { return t.framework.Spec.Barrier != nil }

// asksController reports whether the task cannot start without an answer from the controller.
func (t *translation) asksController() bool { return t.hasBarrier() || Streams(t.task) }

func (t *translation) writeBarrier(s *script) {
	if t.hasBarrier() {
		s.linef("_timeout=%d", *t.framework.Spec.Barrier.TimeoutSeconds)
		s.include("barrier.sh")
	}
}

// barrierSets reports whether the barrier may give the task a variable.
func (t *translation) barrierSets(name string) bool {
	if _, ok := t.task.Roster.Env[name]; ok || !t.hasBarrier() {
		return ok
	}
	if t.lists == nil {
		t.lists = map[string]bool{}
		for i := range t.framework.Spec.TaskRoles {
			for _, list := range roster.Lists(&t.framework.Spec.TaskRoles[i]) {
				t.lists[list.Name] = true
			}
		}
	}
	return t.lists[name]
}
