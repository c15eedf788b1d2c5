package barrier

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	// maxVariable is the longest NAME=VALUE that Linux passes to a program.
	maxVariable = 128<<10 - 1
	// maxVariables bounds them together. It is half of what macOS allows a program, and a
	// quarter of what Linux usually does, so that a command has room for its own.
	maxVariables = 512 << 10
	// overhead is what the kernel adds to each: a NUL and a pointer.
	overhead = 9
	// listDir holds the lists for which the environment has no room.
	listDir = ".substorm/lists/"

	end = "\x00"
)

var errTooLong = errors.New("too long for the environment")

// common is what every task of a gang gets.
type common struct {
	// lists are shortest first.
	lists []list
	// notes are lines for the task's standard error.
	notes    string
	document string
}

type list struct{ name, value string }

func newCommon(f *spec.Framework, gang *roster.Gang) (*common, error) {
	c, err := newLists(f, gang, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	c.document, err = document(f)
	return c, err
}

// newLists describes the TaskRoles that are wanted, and have started.
func newLists(f *spec.Framework, gang *roster.Gang, wanted func(role string) bool) (*common, error) {
	c := &common{}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		if status := f.Status.AttemptStatus.TaskRole(role.Name); status == nil || len(status.WaitingFor) > 0 || !wanted(role.Name) {
			continue
		}
		for _, m := range gang.Members(role.Name) {
			if strings.Contains(m.AttemptStatus.Host, end) {
				return nil, fmt.Errorf("the host of %s[%d] has a NUL in its name", role.Name, m.Index)
			}
		}
		for _, l := range roster.Lists(role) {
			if value, err := gang.Value(l); err != nil {
				c.notes += fmt.Sprintf("substorm: %s is not set: %v\n", l.Name, err)
			} else {
				c.lists = append(c.lists, list{l.Name, value})
			}
		}
	}
	slices.SortStableFunc(c.lists, func(a, b list) int { return cmp.Compare(len(a.value), len(b.value)) })
	return c, nil
}

func bind(text string, gang *roster.Gang) (*roster.Bound, error) {
	template, err := roster.Parse(text)
	if err != nil {
		return nil, err
	}
	return template.Bind(gang)
}

// release is what the tasks of one TaskRole get.
type release struct {
	*common
	role       *spec.TaskRole
	env, files []entry
}

// entry is a variable or a file of the roster.
type entry struct {
	name string
	*roster.Bound
}

func newRelease(c *common, gang *roster.Gang, role *spec.TaskRole) (*release, error) {
	env, envErr := bindAll(role.Task.Roster.Env, gang)
	files, filesErr := bindAll(role.Task.Roster.Files, gang)
	return &release{c, role, env, files}, cmp.Or(envErr, filesErr)
}

func bindAll(templates map[string]string, gang *roster.Gang) (entries []entry, err error) {
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		bound, err := bind(templates[name], gang)
		if errors.Is(err, roster.ErrLeftOut) {
			continue
		}
		if err != nil {
			return nil, unfilled(name, err)
		}
		entries = append(entries, entry{name, bound})
	}
	return entries, nil
}

func unfilled(name string, err error) error {
	return fmt.Errorf("the roster's %s cannot be filled in: %w", name, err)
}

// body returns a release as bash reads it. Every string but the last ends in a NUL:
//
//	NAME=VALUE for each variable, and an empty string
//	./PATH and CONTENT for each file, and an empty string
//	what to print on standard error
//	framework.json, which is empty with no barrier
func (r *release) body(m roster.Member) ([]string, error) {
	var env, files, omitted []string
	room := maxVariables
	fits := func(name string, value ...string) bool {
		size := len(name) + 1 + length(value)
		if size > maxVariable || size+overhead > room {
			return false
		}
		room -= size + overhead
		env = append(append(append(env, name, "="), value...), end)
		return true
	}
	for _, e := range r.env {
		value, err := e.Expand(m)
		if err != nil {
			return nil, unfilled(e.name, err)
		}
		// Without such a variable a program may well run, alone, and seem to succeed.
		if !fits(e.name, value...) {
			return nil, fmt.Errorf("the roster's %s, of %d bytes, is %w, which takes %d KiB in one variable and %d KiB in all; "+
				"put it in roster.files", e.name, length(value), errTooLong, (maxVariable+1)>>10, maxVariables>>10)
		}
	}
	for _, l := range r.lists {
		if _, replaced := r.role.Task.Roster.Env[l.name]; !replaced && !fits(l.name, l.value) {
			files, omitted = append(files, "./"+listDir+l.name, end, l.value, end), append(omitted, l.name)
		}
	}
	for _, e := range r.files {
		content, err := e.Expand(m)
		if err != nil {
			return nil, unfilled(e.name, err)
		}
		files = append(append(append(files, "./"+e.name, end), content...), end)
	}
	notes := r.notes
	if len(omitted) > 0 {
		notes += fmt.Sprintf("substorm: %v, and so not set: %s; read %sNAME in the sandbox\n", errTooLong, strings.Join(omitted, ", "), listDir)
	}
	return slices.Concat(env, []string{end}, files, []string{end, notes, end, r.document}), nil
}
