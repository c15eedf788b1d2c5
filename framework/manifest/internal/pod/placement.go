package pod

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

func (c *converter) placement() {
	for _, label := range sortedKeys(c.Spec.NodeSelector) {
		path, value := yamldoc.Field(c.path+".nodeSelector", label), c.Spec.NodeSelector[label]
		switch name := strings.TrimPrefix(label, "beta."); {
		case name == "kubernetes.io/os" && value == "linux":
		case name == "kubernetes.io/hostname":
			c.constrain(path, "host", value)
		default:
			c.warnf(path, "becomes a constraint: the task waits for an agent that has a Mesos attribute of this name and value")
			c.constrain(path, label, value)
		}
	}
	if c.Spec.NodeName != "" {
		c.constrain(c.path+".nodeName", "host", c.Spec.NodeName)
	}
}

func (c *converter) constrain(path, attribute, value string) {
	if strings.Contains(value, "{{FC_") {
		c.failf(path, "cannot hold a placeholder: the tasks of a task role share their constraints")
	}
	if other, ok := c.task.Constraints[attribute]; ok && (other.Negated || !slices.Equal(other.Values, []string{value})) {
		c.failf(path, "conflicts with another constraint on %s", attribute)
	}
	if c.task.Constraints == nil {
		c.task.Constraints = map[string]spec.Constraint{}
	}
	c.task.Constraints[attribute], c.Origins["constraints."+attribute] = spec.Constraint{Values: []string{value}}, path
}

const maxPort = 65535

// ports asks Aurora for one port in place of each containerPort.
func (c *converter) ports() {
	numbers := map[string]int{}
	for _, name := range c.task.Ports {
		numbers[name] = 0
	}
	for _, m := range c.all {
		for i, p := range m.Ports {
			path, name := yamldoc.Index(m.path+".ports", i), p.taskName()
			if p.ContainerPort < 1 || p.ContainerPort > maxPort {
				c.failf(path+".containerPort", "must be from 1 to %d, not %d", maxPort, p.ContainerPort)
			}
			number, known := numbers[name]
			if number != 0 && number != p.ContainerPort {
				c.failf(path+".name", "duplicate port %q", name)
			}
			if !known {
				c.Origins[yamldoc.Index("ports", len(c.task.Ports))] = path
				c.task.Ports = append(c.task.Ports, name)
			}
			numbers[name], m.portNames = p.ContainerPort, append(m.portNames, name)
			switch {
			case number != 0 || m.mentions(portVariable(name)):
			case c.Barrier != nil:
				c.warnf(path, "Aurora assigns another number, given in %s, and that is what FB_<ROLE>_PORT=%d selects for each task; "+
					"binding %[2]d itself will not work", portVariable(name), p.ContainerPort)
			default:
				c.warnf(path, "Aurora assigns another number, given in %s; a program that binds %d itself clashes with any other on its host that does",
					portVariable(name), p.ContainerPort)
			}
			if p.HostPort != 0 {
				c.warnf(path+".hostPort", "is ignored: Aurora picks the number")
			}
		}
	}
}

// taskName is the port's name, with "p" before one that does not start with a letter.
func (p port) taskName() string {
	if p.Name == "" {
		return "p" + strconv.Itoa(p.ContainerPort)
	}
	if p.Name[0] >= '0' && p.Name[0] <= '9' {
		return "p" + p.Name
	}
	return p.Name
}

func portVariable(name string) string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// mentions reports whether the container's arguments or variables name the variable.
func (m *member) mentions(variable string) bool {
	if m.words == nil {
		m.words = map[string]bool{}
		for _, t := range slices.AppendSeq(slices.Clone(m.args), maps.Values(m.env)) {
			for _, word := range portWord().FindAllString(string(t), -1) {
				m.words[word] = true
			}
		}
	}
	return m.words[variable]
}

var portWord = lazy.Regexp(`\bPORT_\w+`)
