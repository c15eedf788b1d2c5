package pod

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// probes makes a sidecar's startup probe its startup check, and a liveness probe the task's health check.
func (c *converter) probes() {
	for _, m := range c.all {
		if m.ReadinessProbe != nil {
			c.warnf(m.path+".readinessProbe", "is ignored: Aurora has no Services")
		}
		checked := m.LivenessProbe != nil && c.liveness(m, m.path+".livenessProbe", m.LivenessProbe)
		switch path := m.path + ".startupProbe"; {
		case m.StartupProbe == nil:
		case m.sidecar() && m.StartupProbe.whyNotRun() != "":
			c.warnf(path, "is ignored, so the next container does not wait for this one to be ready: %s", m.StartupProbe.whyNotRun())
		case m.sidecar():
			m.startupCheck = c.check(m, path, m.StartupProbe)
		case checked:
			c.warnf(path, "is not run, but the liveness probe's failures are forgiven for as long as it could have taken")
		default:
			c.warnf(path, "is ignored: only a sidecar is waited for")
		}
	}
}

// Kubernetes's defaults for a probe.
func (p *probe) period() int    { return int(cmp.Or(p.PeriodSeconds, 10)) }
func (p *probe) timeout() int   { return int(cmp.Or(p.TimeoutSeconds, 1)) }
func (p *probe) threshold() int { return int(cmp.Or(p.FailureThreshold, 3)) }

func (c *converter) liveness(m *member, path string, p *probe) bool {
	why := p.whyNotRun()
	switch {
	case c.task.HealthCheck != nil:
		why = "a task has one health check, and this one has it already"
	case m.init:
		why = "a health check fails the whole task, which an init container's or a sidecar's probe must not do"
	}
	if why != "" {
		c.warnf(path, "is ignored: %s", why)
		return false
	}
	check := c.check(m, path, p)
	if s := m.StartupProbe; s != nil {
		*check.InitialIntervalSeconds += int(s.InitialDelaySeconds) + s.period()*s.threshold()
	}
	check.Process, c.task.HealthCheck = m.Name, check
	c.noteProbe("healthCheck", path)
	return true
}

func (c *converter) check(m *member, path string, p *probe) *spec.HealthCheck {
	check := &spec.HealthCheck{
		InitialIntervalSeconds: new(int(p.InitialDelaySeconds)),
		IntervalSeconds:        new(p.period()),
		TimeoutSeconds:         new(p.timeout()),
		MaxConsecutiveFailures: new(p.threshold() - 1),
	}
	switch {
	case p.Exec != nil:
		check.Command = c.execProbe(m, path+".exec.command", p.Exec.Command)
	case p.TCPSocket != nil:
		_, number := c.probePort(m, path+".tcpSocket.port", p.TCPSocket.Port)
		check.Command = spec.Shell(connect(number))
	case p.HTTPGet != nil:
		target := "/" + strings.TrimPrefix(p.HTTPGet.Path, "/")
		if name, number := c.probePort(m, path+".httpGet.port", p.HTTPGet.Port); name != "" {
			check.HTTP = &spec.HTTPCheck{Port: name, Path: target}
		} else {
			check.Command = spec.Shell(connect(number) + ` && printf 'GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n' ` +
				c.literal(path+".httpGet.path", target).shellWord() + ` >&3 && read -r _ status _ <&3 && [[ $status == [23]* ]]`)
		}
	default:
		c.failf(path, "needs exec, httpGet or tcpSocket")
	}
	// The network is the agent's, and the image may have no bash.
	check.OnAgent = m.contained && p.Exec == nil && check.HTTP == nil
	return check
}

// noteProbe says that the check at a path of the task was made from the probe at path.
func (c *converter) noteProbe(at, path string) {
	c.Origins[at] = path
	for field, written := range map[string]string{
		"initialIntervalSeconds": "initialDelaySeconds", "intervalSeconds": "periodSeconds",
		"timeoutSeconds": "timeoutSeconds", "maxConsecutiveFailures": "failureThreshold",
	} {
		c.Origins[at+"."+field] = yamldoc.Field(path, written)
	}
}

func (p *probe) whyNotRun() string {
	switch get := p.HTTPGet; {
	case p.GRPC != nil:
		return "a health check cannot speak gRPC; use exec"
	case get != nil && (get.Host != "" || !get.HTTPHeaders.Empty() || get.Scheme != "" && get.Scheme != "HTTP"),
		p.TCPSocket != nil && p.TCPSocket.Host != "":
		return "a health check has no TLS, no headers and no other host; use exec"
	}
	return ""
}

func connect(number text) string { return "exec 3<>/dev/tcp/127.0.0.1/" + number.shellWord() }

// probePort returns the port that the container listens on: the one that Aurora
// assigns, with its name, if the container names its variable, or else the number as written.
func (c *converter) probePort(m *member, path, written string) (name string, number text) {
	i := slices.IndexFunc(m.Ports, func(p port) bool {
		return p.Name != "" && p.Name == written || strconv.Itoa(p.ContainerPort) == written
	})
	if i >= 0 {
		if variable := portVariable(m.portNames[i]); m.mentions(variable) {
			return m.portNames[i], reference(variable)
		}
		return "", text(strconv.Itoa(m.Ports[i].ContainerPort))
	}
	n, err := strconv.Atoi(written)
	if err != nil || n < 1 || n > maxPort {
		c.failf(path, "%s is neither a port number nor the name of one of the container's ports", yamldoc.Quote(written))
	}
	return "", text(strconv.Itoa(n))
}

// execProbe returns a list of arguments, which needs no shell in the image, unless one of them waits for run time.
func (c *converter) execProbe(m *member, path string, command []string) spec.Command {
	if len(command) == 0 {
		c.failf(path, "is missing")
	}
	var args []string
	script, late := "exec", false
	for i, word := range command {
		arg := c.expand(m, yamldoc.Index(path, i), word)
		if !m.contained {
			arg = c.rewriteArgument(m, arg)
		}
		args, script, late = append(args, string(arg)), script+" "+arg.shellWord(), late || arg.hasReferences()
	}
	if late {
		return spec.Shell(script)
	}
	return spec.Command{Args: args}
}
