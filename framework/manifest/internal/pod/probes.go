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
			c.ignore(m.path + ".readinessProbe")
		}
		if path := m.path + ".livenessProbe"; m.LivenessProbe != nil && c.canRun(path, m.LivenessProbe) {
			c.liveness(m, path, m.LivenessProbe)
		}
		switch path := m.path + ".startupProbe"; {
		case m.StartupProbe == nil:
		case m.sidecar():
			if c.canRun(path, m.StartupProbe) {
				m.startupCheck = c.check(m, path, m.StartupProbe)
			}
		case m.LivenessProbe != nil:
			c.warnf(path, "is not run, but the liveness probe's failures are forgiven for as long as it could have taken")
		default:
			c.refusef(path, "is not supported alone, except in a sidecar: nothing would end a container that never starts; write it as the livenessProbe too, or remove it")
		}
	}
}

// Kubernetes's defaults for a probe.
func (p *probe) period() int    { return int(cmp.Or(p.PeriodSeconds, 10)) }
func (p *probe) timeout() int   { return int(cmp.Or(p.TimeoutSeconds, 1)) }
func (p *probe) threshold() int { return int(cmp.Or(p.FailureThreshold, 3)) }

// canRun refuses a probe that no health check can make.
func (c *converter) canRun(path string, p *probe) bool {
	switch {
	case p.GRPC != nil:
		c.refusef(path+".grpc", "is not supported: a health check cannot speak gRPC; use tcpSocket, or exec with a program such as grpc_health_probe")
	case p.HTTPGet != nil && cmp.Or(p.HTTPGet.Scheme, "HTTP") != "HTTP":
		c.refusef(path+".httpGet.scheme", "must be HTTP, since a health check has no TLS; use tcpSocket, or exec with a program such as curl")
	case p.HTTPGet != nil && cmp.Or(p.HTTPGet.Protocol, "HTTP1") != "HTTP1":
		c.refusef(path+".httpGet.protocol", "must be HTTP1; use tcpSocket, or exec with a program such as curl")
	case p.Exec != nil && p.HTTPGet != nil, p.TCPSocket != nil && (p.Exec != nil || p.HTTPGet != nil):
		c.refusef(path, "can have only one of exec, httpGet and tcpSocket")
	default:
		return true
	}
	return false
}

func (c *converter) liveness(m *member, path string, p *probe) {
	switch {
	case m.init:
		c.refusef(path, "is not supported: a failed health check ends the whole task, and cannot restart this container alone; move the probe to a main container, or remove it")
		return
	case c.Origins["healthCheck"] != "":
		c.refusef(path, "is not supported beside another container's: a task has one health check; keep one of them")
		return
	case c.task.HealthCheck != nil:
		c.warnf(path, "is replaced by the task's healthCheck")
		return
	}
	check := c.check(m, path, p)
	if s := m.StartupProbe; s != nil {
		*check.InitialIntervalSeconds += int(s.InitialDelaySeconds) + s.period()*s.threshold()
	}
	check.Process, c.task.HealthCheck = m.Name, check
	c.noteProbe("healthCheck", path)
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
		check.Command = spec.Shell(c.connect(path+".tcpSocket", *p.TCPSocket, number))
	case p.HTTPGet != nil:
		c.httpProbe(m, path+".httpGet", p.HTTPGet, check)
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

// httpProbe gives check the request. One that an HTTPCheck cannot describe is made by a script.
func (c *converter) httpProbe(m *member, path string, get *httpGet, check *spec.HealthCheck) {
	target := "/" + strings.TrimPrefix(get.Path, "/")
	name, number := c.probePort(m, path+".port", get.Port)
	if name != "" && get.Host == "" && len(get.HTTPHeaders) == 0 {
		check.HTTP = &spec.HTTPCheck{Port: name, Path: target}
		return
	}
	host := "Host: " + cmp.Or(get.Host, "localhost")
	var headers []string
	for _, h := range get.HTTPHeaders {
		if strings.EqualFold(h.Name, "Host") {
			host = "Host: " + h.Value
		} else {
			headers = append(headers, h.Name+": "+h.Value)
		}
	}
	var request strings.Builder
	for _, line := range slices.Concat([]string{"GET " + target + " HTTP/1.0", host}, headers, []string{""}) {
		request.WriteString(" " + c.literal(path, line).shellWord())
	}
	check.Command = spec.Shell(c.connect(path, get.endpoint, number) +
		` && printf '%s\r\n'` + request.String() + ` >&3 && read -r _ status _ <&3 && [[ $status == [23]* ]]`)
}

func (c *converter) connect(path string, to endpoint, number text) string {
	return "exec 3<>/dev/tcp/" + c.literal(path+".host", cmp.Or(to.Host, "127.0.0.1")).shellWord() + "/" + number.shellWord()
}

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
