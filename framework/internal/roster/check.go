package roster

import (
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// usualValue is the length that Check reckons with for a host or a name.
const usualValue = 64

// Checker checks the templates of one valid spec, whose TaskRoles often share them.
type Checker struct {
	roles  map[string]*spec.TaskRole
	parsed map[string]*Template
	// met has the dependencies that have been met once own starts, and joined the TaskRoles that have addresses by then.
	own    *spec.TaskRole
	met    map[spec.Dependency]bool
	joined map[*spec.TaskRole]bool
}

// NewChecker returns a Checker for f, which must not change afterwards.
func NewChecker(f *spec.FrameworkSpec) *Checker {
	c := &Checker{roles: map[string]*spec.TaskRole{}, parsed: map[string]*Template{}}
	for i := range f.TaskRoles {
		c.roles[f.TaskRoles[i].Name] = &f.TaskRoles[i]
	}
	return c
}

// Check returns why a template could not be filled in for the tasks of own, one of
// the spec's TaskRoles. Otherwise it returns about how many bytes it gives.
func (c *Checker) Check(text string, own *spec.TaskRole) (size int64, err error) {
	t := c.parsed[text]
	if t == nil {
		t, err = Parse(text)
		if err != nil {
			return 0, err
		}
		c.parsed[text] = t
	}
	return c.check(t.nodes, own)
}

func (c *Checker) check(nodes []node, subject *spec.TaskRole) (size int64, err error) {
	for _, n := range nodes {
		switch n.verb {
		case "":
			size += int64(len(n.text))
		case "host", "FC_POD_NAME", "FC_FRAMEWORK_NAMESPACE", "FC_FRAMEWORK_NAME", "FC_TASKROLE_NAME", "FC_CONFIGMAP_NAME":
			size += usualValue
		case "sandbox":
			size += 4 * usualValue
		case "port", "address":
			if len(subject.Task.Ports) == 0 || n.name != "" && !slices.Contains(subject.Task.Ports, n.name) {
				return 0, fmt.Errorf("%s: the task role %s has no such port; its ports are %v", n.source, subject.Name, subject.Task.Ports)
			}
			size += usualValue
		case "hostof":
			if _, err := c.checkBlock(node{verb: "with", source: n.source, name: n.name}, subject); err != nil {
				return 0, err
			}
			size += usualValue
		case "each", "with":
			block, err := c.checkBlock(n, subject)
			if err != nil {
				return 0, err
			}
			size += block
		default:
			if n.name != "" && c.roles[n.name] == nil {
				return 0, noRole(n)
			}
			size += int64(len(n.source))
		}
	}
	return size, nil
}

func noRole(n node) error { return fmt.Errorf("%s: there is no task role %q", n.source, n.name) }

func (c *Checker) checkBlock(n node, own *spec.TaskRole) (size int64, err error) {
	role := c.roles[n.name]
	switch {
	case role == nil:
		return 0, noRole(n)
	case n.sole && role.Tasks() != 1:
		return 0, fmt.Errorf("%s: the task role %s must have exactly 1 task, not %d", n.source, role.Name, role.Tasks())
	case n.verb == "with" && n.number >= role.Tasks():
		return 0, fmt.Errorf("%s: the task role %s has %d tasks, counted from 0", n.source, role.Name, role.Tasks())
	case !c.joinsBy(role, own):
		return 0, fmt.Errorf("%s: %s may start while %s has no address, because of the latter's dependsOn", n.source, own.Name, role.Name)
	}
	size, err = c.check(n.body, role)
	if n.verb == "each" {
		size = (size + int64(len(n.text)) + 1) * int64(role.Tasks())
	}
	return size, err
}

// joinsBy reports whether role is a member of the gang by the time that own is.
func (c *Checker) joinsBy(role, own *spec.TaskRole) bool {
	if c.own != own {
		c.own, c.met, c.joined = own, map[spec.Dependency]bool{}, map[*spec.TaskRole]bool{}
		c.meet(own)
	}
	c.joined[role] = c.joined[role] || !slices.ContainsFunc(role.DependsOn, func(d spec.Dependency) bool {
		return !c.met[d] && !c.met[spec.Dependency{Role: d.Role, State: spec.DependencySucceeded}]
	})
	return c.joined[role]
}

// meet marks what a TaskRole depends on, directly or through others.
func (c *Checker) meet(role *spec.TaskRole) {
	for _, d := range role.DependsOn {
		if !c.met[d] {
			c.met[d] = true
			c.meet(c.roles[d.Role])
		}
	}
}
