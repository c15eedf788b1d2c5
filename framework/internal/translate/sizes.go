package translate

import (
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The scheduler copies a job's scripts for each of its tasks, in its replies and on their way to the agents.
const (
	// maxJobScripts bounds those copies for a TaskRole that cannot be split into small jobs.
	maxJobScripts = 256 * spec.MiB
	// maxTaskScripts bounds them for all the tasks of a Framework that are active at once.
	maxTaskScripts = 8 * spec.GiB
	// maxRoleScripts bounds one copy of every TaskRole's, which is what the controller has to make.
	maxRoleScripts = 128 * spec.MiB
)

// scriptSizes adds up the scripts of a Framework's TaskRoles.
type scriptSizes struct{ roles, tasks int64 }

// add counts the TaskRole at a path in the spec, each of whose tasks has size bytes of scripts.
func (s *scriptSizes) add(at string, role *spec.TaskRole, size int64) error {
	const advice = "use fewer processes, or put long text in files"
	copies := size * int64(role.AtOnce())
	s.roles += size
	s.tasks += copies
	switch {
	case taskspec.HasLimit(&role.Task) && copies > int64(maxJobScripts):
		return fieldError(at+".taskNumber", "is too many for the one Aurora job that a limit constraint needs: each task has %d kB of scripts, "+
			"and the limit of %v allows %d such tasks; %s", size/1000, maxJobScripts, int64(maxJobScripts)/size, advice)
	case s.tasks > int64(maxTaskScripts):
		return fieldError(at+".taskNumber", "brings the scripts of all tasks past the limit of %v, since each of these has %d kB; %s", maxTaskScripts, size/1000, advice)
	case s.roles > int64(maxRoleScripts):
		return fieldError(at+".task", "brings the scripts of all task roles past the limit of %v, with %d kB of its own; %s", maxRoleScripts, size/1000, advice)
	}
	return nil
}
