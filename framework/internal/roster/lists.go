package roster

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// FrameworkFile is where a task finds its whole gang, in its sandbox.
const FrameworkFile = "framework.json"

// Servers returns the names of the TaskRoles that a TaskRole needs Running. It gets their Lists even with no barrier.
func Servers(role *spec.TaskRole) (names []string) {
	for _, d := range role.DependsOn {
		if d.State == spec.DependencyRunning && !slices.Contains(names, d.Role) {
			names = append(names, d.Role)
		}
	}
	return names
}

// IsUsed reports whether any task of a Framework gets Lists.
func IsUsed(f *spec.FrameworkSpec) bool {
	return f.Barrier != nil || slices.ContainsFunc(f.TaskRoles, func(role spec.TaskRole) bool { return len(Servers(&role)) > 0 })
}

// List is a variable that describes the tasks of a TaskRole.
type List struct{ Name, Template string }

// Lists returns the variables that describe a TaskRole: its hosts, and then its addresses.
func Lists(role *spec.TaskRole) []List {
	each := func(form string) string { return "{{each " + role.Name + ` ","}}{{` + form + "}}{{end}}" }
	lists := []List{{Variable(role.Name, "IPS"), each("host")}}
	for i, port := range role.Task.Ports {
		if i == 0 {
			lists = append(lists, List{Variable(role.Name, "ADDRESSES"), each("address")})
		}
		lists = append(lists, List{Variable(role.Name, "ADDRESSES", port), each("address " + port)})
	}
	return lists
}

// Value returns what a List holds, which is the same for every task.
func (g *Gang) Value(l List) (string, error) {
	template, err := Parse(l.Template)
	if err != nil {
		return "", err
	}
	bound, err := template.Bind(g)
	if err != nil {
		return "", err
	}
	pieces, err := bound.Expand(Member{})
	return strings.Join(pieces, ""), err
}

// Variable joins names into one such as FB_WORKER_IPS.
func Variable(names ...string) string {
	return "FB_" + strings.ToUpper(strings.ReplaceAll(strings.Join(names, "_"), "-", "_"))
}
