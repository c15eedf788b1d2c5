package roster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Gang is the tasks of a Framework, with their addresses. It does not change once it is made.
type Gang struct {
	framework  *spec.Framework
	members    map[string][]Member
	sandboxURL func(host, taskID string) string
}

// Member is one task of a Gang.
type Member struct {
	Role *spec.TaskRole
	*spec.TaskStatus
	// Vacant marks a task that keeps its place in a list, but has no address to put there.
	Vacant bool
}

// NewGang reads the hosts and ports in a Framework's status. f must not change afterwards.
// sandboxURL gives the value of {{sandbox}}; when it is nil, observers are on their usual port.
func NewGang(f *spec.Framework, sandboxURL func(host, taskID string) string) *Gang {
	if sandboxURL == nil {
		sandboxURL = func(host, taskID string) string {
			return "http://" + net.JoinHostPort(host, "1338") + "/download/" + taskID
		}
	}
	g := &Gang{framework: f, members: map[string][]Member{}, sandboxURL: sandboxURL}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		role := f.Spec.TaskRole(status.Name)
		for i := range status.TaskStatuses {
			if task := &status.TaskStatuses[i]; role != nil && !task.DeletionPending && task.AttemptStatus.Host != "" {
				g.members[role.Name] = append(g.members[role.Name], Member{Role: role, TaskStatus: task})
			}
		}
	}
	return g
}

// NewServing returns a Gang of all the tasks in a Framework's status, in which those that a client could not use are Vacant.
func NewServing(f *spec.Framework) *Gang {
	g := &Gang{framework: f, members: map[string][]Member{}}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		role := f.Spec.TaskRole(status.Name)
		for i := 0; role != nil && i < min(len(status.TaskStatuses), role.Tasks()); i++ {
			task := &status.TaskStatuses[i]
			g.members[role.Name] = append(g.members[role.Name], Member{role, task, task.DeletionPending || !task.Healthy()})
		}
	}
	return g
}

// Members returns the tasks of a TaskRole, in index order.
func (g *Gang) Members(role string) []Member { return g.members[role] }

// Port returns the port of that name, or the first for "". It is 0 if the task has none.
func (m Member) Port(name string) int {
	if name == "" && len(m.Role.Task.Ports) > 0 {
		name = m.Role.Task.Ports[0]
	}
	return m.AttemptStatus.Ports[name]
}

// Address returns host:port for a name that Port takes.
func (m Member) Address(port string) string {
	return net.JoinHostPort(m.AttemptStatus.Host, strconv.Itoa(m.Port(port)))
}

// Bound is a Template with its blocks filled in, which are the same for every task.
type Bound struct {
	gang  *Gang
	nodes []node
}

// ErrLeftOut says that a template gives nothing, not even empty text, because of its {{needs}}.
var ErrLeftOut = errors.New("the Framework has fewer tasks than the template needs")

// LeftOut reports whether a Framework has fewer tasks than the template's {{needs}}.
func (t *Template) LeftOut(f *spec.FrameworkSpec) bool {
	return len(t.nodes) > 0 && t.nodes[0].verb == "needs" && count(f, "") < int64(t.nodes[0].number)
}

// Bind fills in the blocks, or returns ErrLeftOut. Otherwise a template that has passed Check fails here,
// or in Expand, only if the gang is not whole or an update has added a port that older tasks lack.
func (t *Template) Bind(g *Gang) (*Bound, error) {
	if t.LeftOut(&g.framework.Spec) {
		return nil, ErrLeftOut
	}
	b := &Bound{gang: g}
	for _, n := range t.nodes {
		if n.isBlock() {
			text, err := g.block(n)
			if err != nil {
				return nil, err
			}
			n = node{text: text}
		}
		b.nodes = append(b.nodes, n)
	}
	return b, nil
}

// Expand returns the text for one task, in pieces. The long ones are shared by all tasks.
func (b *Bound) Expand(self Member) ([]string, error) { return b.gang.expand(nil, b.nodes, self) }

func (g *Gang) block(n node) (string, error) {
	var pieces []string
	found := false
	for _, m := range g.members[n.name] {
		if n.verb == "with" && m.Index != n.number {
			continue
		}
		if found {
			pieces = append(pieces, n.text)
		}
		found = true
		if m.Vacant {
			continue
		}
		var err error
		if pieces, err = g.expand(pieces, n.body, m); err != nil {
			return "", err
		}
	}
	if n.verb == "with" && !found {
		return "", fmt.Errorf("%s: that task has no address", n.source)
	}
	return strings.Join(pieces, ""), nil
}

func (g *Gang) expand(pieces []string, nodes []node, m Member) ([]string, error) {
	for _, n := range nodes {
		if (n.verb == "port" || n.verb == "address") && m.Port(n.name) == 0 {
			return nil, fmt.Errorf("%s: %s[%d] was launched without the port %s", n.source, m.Role.Name, m.Index, cmp.Or(n.name, "that is now first"))
		}
		if all := g.members[n.name]; n.verb == "hostof" && (len(all) == 0 || all[0].Index != 0) {
			return nil, fmt.Errorf("%s: that task has no address", n.source)
		}
		pieces = append(pieces, g.value(n, m))
	}
	return pieces, nil
}

func (g *Gang) value(n node, m Member) string {
	meta := &g.framework.Metadata
	switch n.verb {
	case "host":
		return m.AttemptStatus.Host
	case "hostof":
		if m.Role.Name == n.name && m.Index == 0 {
			return "127.0.0.1"
		}
		return g.members[n.name][0].AttemptStatus.Host
	case "port":
		return strconv.Itoa(m.Port(n.name))
	case "address":
		return m.Address(n.name)
	case "index", "FC_TASK_INDEX":
		return strconv.Itoa(m.Index + n.number)
	case "sandbox":
		return g.sandboxURL(m.AttemptStatus.Host, m.AttemptStatus.AuroraTaskID)
	case "first":
		return strconv.Itoa(1 - min(m.Index, 1))
	case "count":
		return strconv.FormatInt(count(&g.framework.Spec, n.name)*int64(n.number), 10)
	case "FC_FRAMEWORK_NAMESPACE":
		return meta.Namespace
	case "FC_FRAMEWORK_NAME":
		return meta.Name
	case "FC_TASKROLE_NAME":
		return m.Role.Name
	case "FC_CONFIGMAP_NAME":
		return meta.Name + "-attempt"
	case "FC_POD_NAME":
		return meta.Name + "-" + m.Role.Name + "-" + strconv.Itoa(m.Index)
	}
	return n.text
}

// count returns the tasks that the spec gives a TaskRole, or all of them for "".
func count(f *spec.FrameworkSpec, name string) (total int64) {
	for i := range f.TaskRoles {
		if role := &f.TaskRoles[i]; name == "" || name == role.Name {
			total += int64(role.Tasks())
		}
	}
	return total
}

// Expand fills in a template for one task in a Framework's status.
func Expand(template string, f *spec.Framework, role string, index int) (string, error) {
	t, err := Parse(template)
	if err != nil {
		return "", err
	}
	g := NewGang(f, nil)
	b, err := t.Bind(g)
	if err != nil {
		return "", err
	}
	for _, m := range g.members[role] {
		if m.Index == index {
			pieces, err := b.Expand(m)
			return strings.Join(pieces, ""), err
		}
	}
	return "", fmt.Errorf("%s[%d] has no address", role, index)
}
