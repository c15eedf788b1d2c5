package translate

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// addressesSeconds is how long a task with no barrier waits for the addresses of its servers.
	addressesSeconds = 60
	// maxCarried bounds the addresses that a job carries, since the scheduler copies them for every task.
	maxCarried = 8 << 10
)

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
		s.line("_at_launch() { ", cmp.Or(t.carried, "return 1"), "; }")
		s.include("activity.sh", "addresses.sh")
	}
}

// carriedLists returns a command that prints the lists of a TaskRole's servers as the controller would send them.
// It returns "" if they are too long, or f has no status of theirs.
func carriedLists(f *spec.Framework, role *spec.TaskRole) string {
	servers := roster.Servers(role)
	if f.Spec.Barrier != nil || len(servers) == 0 {
		return ""
	}
	serving, command := roster.NewServing(f), `printf '%s\0'`
	for _, name := range servers {
		server := f.Spec.TaskRole(name)
		if server == nil || f.Status.AttemptStatus.TaskRole(name) == nil {
			return ""
		}
		for _, list := range roster.Lists(server) {
			if value, err := serving.Value(list); err == nil {
				command += " " + quote(list.Name+"="+value)
			}
		}
	}
	if len(command) > maxCarried {
		return ""
	}
	return command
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
