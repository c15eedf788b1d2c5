package pod

import (
	"cmp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// commands works out each container's variables, arguments and working directory.
func (c *converter) commands() {
	for _, m := range c.all {
		// A variable sees those before it, and the arguments see them all.
		m.env = map[string]text{}
		c.envFrom(m)
		for name := range c.opts.Overridden {
			delete(m.env, name)
		}
		for i, v := range m.Env {
			path := yamldoc.Index(m.path+".env", i)
			if v.Name == "" {
				c.failf(path+".name", "is missing")
			}
			if _, overridden := c.opts.Overridden[v.Name]; !overridden {
				c.define(m, path, v)
			}
		}
		for i, word := range m.Command {
			m.args = append(m.args, c.expand(m, yamldoc.Index(m.path+".command", i), word))
		}
		for i, word := range m.Args {
			m.args = append(m.args, c.expand(m, yamldoc.Index(m.path+".args", i), word))
		}
		m.workingDir = c.literal(m.path+".workingDir", m.WorkingDir)
		c.checkHostname(m)
	}
}

// hostname returns each container's HOSTNAME, or "" to leave it the agent's.
func (c *converter) hostname() string {
	if c.Spec.HostNetwork {
		return c.opts.Hostname
	}
	return cmp.Or(c.Spec.HostnameOverride, c.opts.Hostname, c.Spec.Hostname, c.opts.PodName)
}

var (
	runsHostname = lazy.Regexp("[$]\\(hostname\\b|`hostname\\b")
	// A task's index is what follows the last hyphen of its pod's name.
	cutsHostname = lazy.Regexp(`\bhostname(?: -s)? *\|(?: *rev *\|)?[^|;)\n]*(?:-[dF] ?['"]?-|\[0-9\]|\[:digit:\]|\\d|\.\*-)`)
)

// checkHostname finds a script that would take every task of an agent for the same one.
func (c *converter) checkHostname(m *member) {
	const advice = "which gives the agent's name; the task's is in $HOSTNAME, and its index in $FC_TASK_INDEX"
	for _, arg := range m.args {
		switch {
		case c.hostname() == "" || !strings.Contains(string(arg), "hostname"):
		case cutsHostname().MatchString(string(arg)):
			c.refusef(m.path, "takes a number from the program hostname, %s", advice)
		case c.opts.Hostname != "" && runsHostname().MatchString(string(arg)):
			c.warnOnce(m.path, "runs hostname, %s", advice)
		}
	}
}

func (c *converter) literal(path, s string) text {
	if strings.Contains(s, mark) {
		c.failf(path, "holds a NUL character, which no process can be given")
		return ""
	}
	return text(s)
}

func (c *converter) expand(m *member, path, s string) text {
	if c.literal(path, s); c.failed() {
		return ""
	}
	return c.bounded(path, expand(s, func(name string) (text, bool) { return c.lookup(m, path, name) }))
}

func (c *converter) bounded(path string, t text) text {
	if len(t) > maxText {
		c.failf(path, "comes to more than %d bytes, the most that a process can be given in one piece", maxText)
	}
	c.count(path, len(t))
	return t
}

func (c *converter) count(path string, size int) {
	if *c.opts.Expanded += size; *c.opts.Expanded > yamldoc.MaxText && !c.failed() {
		c.failf(path, "with its variables and ConfigMaps filled in, the file passes the limit of %d MiB of text", yamldoc.MaxText>>20)
	}
}

func (c *converter) lookup(m *member, path, name string) (text, bool) {
	if slices.Contains(c.opts.Late, name) {
		return reference(name), true
	}
	if value, ok := m.env[name]; ok {
		return value, true
	}
	if m.readsByName(name) {
		return reference(name), true
	}
	if value, ok := c.task.Env[name]; ok {
		return c.literal(path, value), true
	}
	if _, ok := c.task.EnvFromFile[name]; ok {
		return reference(name), true
	}
	if _, ok := c.task.Roster.Env[name]; ok {
		return reference(name), true
	}
	if original, ok := c.opts.Aliases[name]; ok {
		return reference(original), true
	}
	return reference(name), atRunTime().MatchString(name) || m.mayRead(name)
}

// define gives the container one of its env.
func (c *converter) define(m *member, path string, v variable) {
	from := v.ValueFrom
	if from == nil {
		m.env[v.Name] = c.expand(m, path+".value", v.Value)
		return
	}
	path += ".valueFrom"
	switch {
	case v.Value != "":
		c.failf(path, "cannot be combined with value")
	case c.countKeys(path) > 1:
		c.failf(path, "names more than one source")
	case from.SecretKeyRef != nil:
		c.defineByKey(m, path+".secretKeyRef", v.Name, kindSecret, from.SecretKeyRef)
	case from.ConfigMapKeyRef != nil:
		c.defineByKey(m, path+".configMapKeyRef", v.Name, kindConfigMap, from.ConfigMapKeyRef)
	case from.ResourceFieldRef != nil:
		m.env[v.Name] = c.resourceField(m, path+".resourceFieldRef", from.ResourceFieldRef)
	case from.FileKeyRef != nil:
		c.failf(path+".fileKeyRef", "is not supported: have the container's command read the file")
	case from.FieldRef == nil:
		c.failf(path, "names no source")
	default:
		m.env[v.Name] = c.bounded(path, c.field(path+".fieldRef.fieldPath", from.FieldRef.FieldPath))
	}
}

var (
	fieldVariables = map[string]string{
		"metadata.name":      "FC_POD_NAME",
		"metadata.namespace": "FC_FRAMEWORK_NAMESPACE",
		"metadata.uid":       "FC_POD_UID",
		"spec.nodeName":      "SUBSTORM_HOST",
	}
	addressFields = []string{"status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"}
	metadataField = lazy.Regexp(`^metadata\.(labels|annotations)\['(.+)'\]$`)

	// FrameworkController puts these on each pod, with the values of the variables of the same names.
	ownLabels      = []string{"FC_FRAMEWORK_NAME", "FC_TASKROLE_NAME", "FC_TASK_INDEX"}
	ownAnnotations = append([]string{
		"FC_FRAMEWORK_NAMESPACE", "FC_CONFIGMAP_NAME", "FC_POD_NAME", "FC_FRAMEWORK_UID", "FC_FRAMEWORK_ATTEMPT_ID",
		"FC_FRAMEWORK_ATTEMPT_INSTANCE_UID", "FC_CONFIGMAP_UID", "FC_TASKROLE_UID", "FC_TASK_UID", "FC_TASK_ATTEMPT_ID",
	}, ownLabels...)
)

// Unknown stands in Options.Labels for a value that no variable holds.
const Unknown = mark

// field returns the equivalent of one of the pod's own fields.
func (c *converter) field(path, fieldPath string) text {
	if name, ok := fieldVariables[fieldPath]; ok {
		return reference(name)
	}
	if fieldPath == "spec.serviceAccountName" {
		return c.literal(path, cmp.Or(c.root.Get(c.path+".serviceAccountName"), c.root.Get(c.path+".serviceAccount"), &yamldoc.Node{Text: "default"}).Text)
	}
	if slices.Contains(addressFields, fieldPath) {
		c.warnf(path, "gives the agent's host name, which need not be an IP address: a task has no address of its own")
		return reference("SUBSTORM_HOST")
	}
	parts := metadataField().FindStringSubmatch(fieldPath)
	if parts == nil {
		c.failf(path, "%s has no equivalent; those that have are %s, and a label or annotation",
			yamldoc.Quote(fieldPath), strings.Join(slices.Concat(sortedKeys(fieldVariables), addressFields), ", "))
		return ""
	}
	key, own, written := parts[2], ownLabels, c.Metadata.Labels
	if parts[1] == "annotations" {
		own, written = ownAnnotations, c.Metadata.Annotations
	}
	value, ok := written[key]
	added, isAdded := c.opts.Labels[key]
	switch {
	case slices.Contains(own, key):
		return reference(key)
	case isAdded && added == Unknown:
		c.refusef(path, "%s cannot be given to the tasks of this role; a task's index in its role is in $(FC_TASK_INDEX)", yamldoc.Quote(key))
	case isAdded && (!ok || strings.Contains(key, "/")): // A key without a prefix is free for the user to take.
		return expand(added, func(name string) (text, bool) { return reference(name), true })
	case !ok && slices.Contains(own, c.opts.Aliases[key]):
		return reference(c.opts.Aliases[key])
	case !ok:
		c.warnf(path, "gives an empty value, as in Kubernetes: the pod's %s have no %s", parts[1], yamldoc.Quote(key))
	}
	return c.literal(path, value)
}
