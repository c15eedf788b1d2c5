package pod

import (
	"cmp"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// RestartPolicy says when Kubernetes runs a container again within its pod.
type RestartPolicy string

// The restart policies.
const (
	RestartNever     RestartPolicy = "Never"
	RestartOnFailure RestartPolicy = "OnFailure"
	RestartAlways    RestartPolicy = "Always"
)

const (
	maxRuns = 100 // the most failed runs that a process can be allowed
	// restartDelay is Kubernetes's first back-off, in seconds.
	restartDelay = 10
)

// processes makes a process of each container. Init containers, sidecars too, form
// a chain, and every other container starts when the chain has come to its end.
func (c *converter) processes() {
	policy := c.restartPolicy(c.path+".restartPolicy", c.Spec.RestartPolicy)
	if policy == "" && c.opts.RestartPolicy == RestartAlways {
		c.warnf(c.path+".restartPolicy", "is not set, which in Kubernetes means Always: containers run again even after they succeed, "+
			"so the task never does; write Never for work that should run once")
	}
	policy = cmp.Or(policy, c.opts.RestartPolicy, RestartNever)

	c.task.Order = [][]string{}
	last := ""
	if p, needed := c.preparation(); needed {
		c.add(p, c.path+".volumes", last)
		last = p.Name
	}
	for _, m := range c.all {
		p := c.process(m)
		own := RestartAlways
		if !m.sidecar() {
			own = cmp.Or(c.restartPolicy(m.path+".restartPolicy", m.RestartPolicy), policy)
		}
		if own != RestartNever {
			p.MaxFailures, p.MinDuration = new(maxRuns), new(restartDelay)
		}
		p.Ephemeral = m.sidecar()
		p.Daemon = m.sidecar() || own == RestartAlways && !m.init

		c.noteOrigins(m, c.add(p, m.path, last))
		if m.init {
			last = m.Name
		}
	}
}

// noteOrigins says where the fields of the process at a path of the task were written.
func (c *converter) noteOrigins(m *member, at string) {
	for _, field := range []string{"name", "image", "imagePullPolicy", "command", "args", "workingDir"} {
		c.Origins[at+"."+field] = m.path + "." + field
	}
	for i, v := range m.Env {
		c.Origins[at+".env."+v.Name] = yamldoc.Index(m.path+".env", i)
	}
	c.Origins[at+".volumes"] = m.path + ".volumeMounts"
	for i, v := range m.volumes {
		c.Origins[yamldoc.Index(at+".volumes", i)] = v.origin
	}
	if m.startupCheck != nil {
		c.noteProbe(at+".startupCheck", m.path+".startupProbe")
	}
}

// add appends a process that starts after another, if one is named, and returns its path in the task.
func (c *converter) add(p spec.Process, origin, after string) string {
	at := yamldoc.Index("processes", len(c.task.Processes))
	c.task.Processes, c.Origins[at] = append(c.task.Processes, p), origin
	if after != "" {
		c.task.Order = append(c.task.Order, []string{after, p.Name})
	}
	return at
}

func (c *converter) restartPolicy(path string, policy RestartPolicy) RestartPolicy {
	switch policy {
	case "", RestartNever:
	case RestartOnFailure, RestartAlways:
		c.warnf(path, "%s reruns a container in its sandbox, as in Kubernetes, but the task fails after %d failed runs, "+
			"and only then do exit codes and the retry policy count", policy, maxRuns)
	default:
		c.failf(path, "must be Never, OnFailure or Always, not %s", yamldoc.Quote(string(policy)))
	}
	return policy
}

// environment returns the container's variables, with HOSTNAME and the aliases where nothing else has taken their names.
func (c *converter) environment(m *member) map[string]text {
	env := maps.Clone(m.env)
	offer := func(name string, value text) {
		_, inTask := c.task.Env[name]
		_, inFile := c.task.EnvFromFile[name]
		if _, own := env[name]; !own && !inTask && !inFile && !m.readsByName(name) {
			env[name] = value
		}
	}
	for alias, original := range c.opts.Aliases {
		offer(alias, reference(original))
	}
	if name := c.hostname(); name != "" {
		offer("HOSTNAME", c.literal(c.path+".hostname", name))
	}
	return env
}

func (c *converter) process(m *member) spec.Process {
	p, env := spec.Process{Name: m.Name, EnvFrom: m.sources, StartupCheck: m.startupCheck, ImagePullPolicy: m.pullPolicy}, c.environment(m)
	if m.image != c.task.Image {
		p.Image = m.image
	}
	p.InImageDir = m.contained && !c.opts.InSandbox

	all := slices.Concat(m.args, slices.Collect(maps.Values(env)), []text{m.workingDir})
	for _, v := range m.volumes {
		all = append(all, v.sub)
	}
	p.ExpandVariables = slices.ContainsFunc(all, text.hasReferences)
	write := func(t text) string {
		if p.ExpandVariables {
			return t.escaped()
		}
		return string(t)
	}
	words := &p.Command.Args
	if len(m.Command) == 0 {
		words = &p.Args
	}
	for _, arg := range m.args {
		*words = append(*words, write(arg))
	}
	if len(env) > 0 {
		p.Env = map[string]string{}
	}
	for name, value := range env {
		p.Env[name] = write(value)
	}
	p.WorkingDir = write(m.workingDir)
	for _, v := range m.volumes {
		v.SubPath = write(v.sub)
		p.Volumes = append(p.Volumes, v.Volume)
	}
	return p
}
