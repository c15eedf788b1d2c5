// Package taskspec answers the questions about a spec.Task that several packages ask, and that users do not.
package taskspec

import (
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Processes returns a task's Processes, or the one process that its Command stands for.
func Processes(t *spec.Task) []spec.Process {
	if len(t.Processes) > 0 {
		return t.Processes
	}
	return []spec.Process{{Name: spec.MainProcess, Command: t.Command, Args: t.Args}}
}

// HasLimit reports whether a constraint limits the tasks for each value of an attribute.
// Aurora counts those by job, so such a TaskRole is always one job.
func HasLimit(t *spec.Task) bool {
	for _, c := range t.Constraints {
		if c.Limit > 0 {
			return true
		}
	}
	return false
}

// WithTasksOf returns a spec whose tasks are made as another's are, for the TaskRoles that both have.
// It changes all that a TaskDigest covers, and shares memory with both.
func WithTasksOf(s spec.FrameworkSpec, other *spec.FrameworkSpec) spec.FrameworkSpec {
	s.Aurora, s.SharedDir, s.TaskRoles = other.Aurora, other.SharedDir, slices.Clone(s.TaskRoles)
	for i := range s.TaskRoles {
		if role := other.TaskRole(s.TaskRoles[i].Name); role != nil {
			s.TaskRoles[i].Task = role.Task
		}
	}
	return s
}

// Override gives a task a variable, in place of all that it and its processes say of it.
func Override(task *spec.Task, name, value string) {
	task.Env = WithVariable(task.Env, name, value)
	delete(task.EnvFromFile, name)
	for i := range task.Processes {
		p := &task.Processes[i]
		switch {
		case len(p.EnvFrom) == 0:
			delete(p.Env, name)
		// Only a process's own variable wins over those that it reads from files.
		case p.ExpandVariables:
			p.Env = WithVariable(p.Env, name, strings.ReplaceAll(value, "$", "$$"))
		default:
			p.Env = WithVariable(p.Env, name, value)
		}
	}
}

// reference matches what Kubernetes's rule for variables takes as one piece.
var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// FillIn puts a value in place of $(name) in the processes that expand variables. At run time they expand none of the task's own.
func FillIn(task *spec.Task, name, value string) {
	fill := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(found string) string {
			if found != "$("+name+")" {
				return found
			}
			return strings.ReplaceAll(value, "$", "$$")
		})
	}
	for i := range task.Processes {
		p := &task.Processes[i]
		if !p.ExpandVariables {
			continue
		}
		p.WorkingDir = fill(p.WorkingDir)
		for _, args := range [][]string{p.Command.Args, p.Args} {
			for j := range args {
				args[j] = fill(args[j])
			}
		}
		for variable, text := range p.Env {
			p.Env[variable] = fill(text)
		}
		for j := range p.Volumes {
			p.Volumes[j].SubPath = fill(p.Volumes[j].SubPath)
		}
	}
}

// WithVariable sets a variable in a map that may be nil, and returns the map.
func WithVariable(env map[string]string, name, value string) map[string]string {
	if env == nil {
		env = map[string]string{}
	}
	env[name] = value
	return env
}
