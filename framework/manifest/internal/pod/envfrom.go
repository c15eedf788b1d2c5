package pod

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// A ConfigMap of the file gives its values now. A Secret's stay on the agents, where a process reads them as it starts.

var (
	variableName = lazy.Regexp(`^[A-Za-z_][\w.-]*$`)
	// readableName matches the variables that the wrapper can read from a file.
	readableName = lazy.Regexp(`^[A-Za-z_]\w*$`)
)

// The most entries of a container's envFrom, and the most files and directories that it reads variables from.
const maxEnvFrom, maxSources = 100, 1000

func (c *converter) addSource(m *member, field string, source spec.EnvSource) {
	if len(m.sources) == maxSources {
		c.failf(field, "brings the container past the limit of %d variables that are read on the agent; use envFrom", maxSources)
		return
	}
	m.sources = append(m.sources, source)
}

// envFrom gives the container whole Secrets and ConfigMaps, of which a later one wins.
func (c *converter) envFrom(m *member) {
	if len(m.EnvFrom) > maxEnvFrom {
		c.failf(m.path+".envFrom", "has %d sources; the limit is %d", len(m.EnvFrom), maxEnvFrom)
	}
	for i, from := range m.EnvFrom {
		if c.failed() {
			return
		}
		field := yamldoc.Index(m.path+".envFrom", i)
		ref, kind, key := from.ConfigMapRef, kindConfigMap, ".configMapRef"
		if (ref == nil) == (from.SecretRef == nil) {
			c.failf(field, "needs either configMapRef or secretRef")
			return
		} else if ref == nil {
			ref, kind, key = from.SecretRef, kindSecret, ".secretRef"
		}
		k := c.findKeyed(field+key+".name", kind, ref.Name, ref.Optional)
		if k.dir != "" {
			for _, name := range sortedKeys(m.env) {
				if strings.HasPrefix(name, from.Prefix) {
					c.letOverride(m, field, name)
				}
			}
			c.addSource(m, field, spec.EnvSource{Path: k.dir, Prefix: from.Prefix, Optional: ref.Optional})
		}
		for _, key := range sortedKeys(k.Data) {
			name := from.Prefix + key
			if c.count(field, len(name)); c.failed() {
				return
			}
			// Kubernetes's controllers put their variables in env, which wins.
			if _, given := c.task.Roster.Env[name]; !variableName().MatchString(name) {
				c.warnf(field, "leaves out %s, which cannot be the name of a variable", yamldoc.Quote(name))
			} else if !given {
				m.env[name] = c.data(field, k.Data[key])
			}
		}
	}
}

// A placeholder is text if its name follows "!", and loses one of those on its way.
var (
	anyPlaceholder     = lazy.Regexp(`\{\{(!*` + placeholderEnd + `)`)
	escapedPlaceholder = lazy.Regexp(`\{\{!(!*` + placeholderEnd + `)`)
)

// data returns a ConfigMap's value, in which nothing is expanded.
func (c *converter) data(field, value string) text {
	return c.bounded(field, c.literal(field, anyPlaceholder().ReplaceAllString(value, "{{!$1")))
}

// defineByKey gives the container a variable from one key.
func (c *converter) defineByKey(m *member, field, name, kind string, ref *keyRef) {
	c.checkKey(field+".key", ref.Key)
	k := c.findKeyed(field+".name", kind, ref.Name, ref.Optional)
	switch value, ok := k.Data[ref.Key]; {
	case ok:
		m.env[name] = c.data(field, value)
	case k.dir == "" && !ref.Optional:
		c.failf(field+".key", "the data of %s has no key %s", k.title, yamldoc.Quote(ref.Key))
	case k.dir == "":
	case !readableName().MatchString(name):
		c.failf(field, "can only give a variable whose name is letters, digits and underscores, not %s", yamldoc.Quote(name))
	default:
		if ref.Optional {
			c.letOverride(m, field, name)
		}
		delete(m.env, name)
		c.addSource(m, field, spec.EnvSource{Name: name, Path: path.Join(k.dir, ref.Key), Optional: ref.Optional})
	}
}

// letOverride makes a variable give way to a source that follows, should the agent have that. A process's
// Env wins over all its sources, so the value moves to a file in the sandbox, which is one more of those.
func (c *converter) letOverride(m *member, field, name string) {
	value, ok := m.env[name]
	if !ok || !readableName().MatchString(name) || value.hasReferences() || ownPlaceholder().MatchString(string(value)) {
		return
	}
	delete(m.env, name)
	file := path.Join(sandboxDir("_env"), strconv.Itoa(len(c.Files)))
	// One line ending is taken off as the file is read.
	c.addFile(field, spec.File{Path: file, Content: []byte(escapedPlaceholder().ReplaceAllString(string(value), "{{$1") + "\n")})
	c.addSource(m, field, spec.EnvSource{Name: name, Path: file})
}

// readsByName reports whether one of the container's sources is for this variable.
func (m *member) readsByName(name string) bool {
	return name != "" && slices.ContainsFunc(m.sources, func(s spec.EnvSource) bool { return s.Name == name })
}

// mayRead reports whether one of the directories among the container's sources may have this variable.
func (m *member) mayRead(name string) bool {
	return readableName().MatchString(name) &&
		slices.ContainsFunc(m.sources, func(s spec.EnvSource) bool { return s.Name == "" && strings.HasPrefix(name, s.Prefix) })
}
