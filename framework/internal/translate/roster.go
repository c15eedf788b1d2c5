package translate

import (
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// maxRoster bounds what the barrier fills in for one task.
const maxRoster = 16 << 20

// checkLists makes sure that no two of the barrier's lists have the same name.
func checkLists(f *spec.FrameworkSpec) error {
	if !roster.IsUsed(f) {
		return nil
	}
	owners := map[string]string{}
	for i := range f.TaskRoles {
		role := &f.TaskRoles[i]
		for _, list := range roster.Lists(role) {
			if other, taken := owners[list.Name]; taken {
				return fieldError(item("spec.taskRoles", i)+".name", "must change: the variable %s would describe both it and %s", list.Name, other)
			}
			owners[list.Name] = role.Name
		}
	}
	return nil
}

// checkRoster checks what the barrier gives the task at a path in the spec.
func checkRoster(at string, f *spec.FrameworkSpec, role *spec.TaskRole, rosters *roster.Checker) error {
	if f.Barrier == nil {
		return nil
	}
	var total int64
	checkTemplate := func(field, text string) error {
		size, err := rosters.Check(text, role)
		if err != nil {
			return fieldError(field, "%v", err)
		}
		if total += size; total > maxRoster {
			return fieldError(field, "brings the task's roster to about %d MiB; the limit is %d", total>>20, maxRoster>>20)
		}
		return nil
	}
	r := role.Task.Roster
	for _, name := range slices.Sorted(maps.Keys(r.Env)) {
		if err := checkTemplate(at+".roster.env."+name, r.Env[name]); err != nil {
			return err
		}
	}
	taken := []string{roster.FrameworkFile}
	for i, file := range role.Task.Files {
		if overlap(file.Path, roster.FrameworkFile) {
			return fieldError(item(at+".files", i), "needs another path, because the barrier writes %s", roster.FrameworkFile)
		}
		taken = append(taken, file.Path)
	}
	for i, fetch := range role.Task.Fetch {
		if overlap(fetchedName(fetch), roster.FrameworkFile) {
			return fieldError(item(at+".fetch", i), "needs another outputFile, because the barrier writes %s", roster.FrameworkFile)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		field := at + ".roster.files." + name
		if err := checkPath(field, name); err != nil {
			return err
		}
		if i := slices.IndexFunc(taken, func(other string) bool { return overlap(name, other) }); i >= 0 {
			return fieldError(field, "collides with the sandbox's %s", taken[i])
		}
		if err := checkTemplate(field, r.Files[name]); err != nil {
			return err
		}
		taken = append(taken, name)
	}
	return nil
}

// overlap reports whether two paths are the same, or one is inside the other.
func overlap(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return (len(a) == len(b) || b[len(a)] == '/') && strings.HasPrefix(b, a)
}
