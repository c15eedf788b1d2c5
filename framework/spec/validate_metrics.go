package spec

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"
)

// The most names that one attempt's metrics can have, and the most bytes in one.
const (
	MaxMetrics    = 100
	MaxMetricName = 200
)

// primary returns the primary TaskRole, or nil if there is no such.
func (m *Metrics) primary(s *FrameworkSpec) *TaskRole {
	if m.TaskRole == "" && len(s.TaskRoles) > 0 {
		return &s.TaskRoles[0]
	}
	return s.TaskRole(m.TaskRole)
}

func (m *Metrics) setDefaults(s *FrameworkSpec) {
	m.Format = cmp.Or(m.Format, MetricsText)
	setDefault(&m.TimeoutSeconds, 300)
	role := m.primary(s)
	if role == nil {
		return
	}
	processes := role.Task.allProcesses()
	last := processes[0].Name
	for _, p := range processes {
		if !p.Daemon && !p.Ephemeral && !p.Final {
			last = p.Name
		}
	}
	m.TaskRole, m.Process = role.Name, cmp.Or(m.Process, last)
}

func (c *checker) metrics(m *Metrics, s *FrameworkSpec) {
	const at = "spec.metrics"
	var roles, processes []string
	for i := range s.TaskRoles {
		roles = append(roles, s.TaskRoles[i].Name)
	}
	role := m.primary(s)
	c.require(role != nil, at+".taskRole", "there is no task role %q, only %s", m.TaskRole, strings.Join(roles, ", "))
	if role != nil && m.Process != "" {
		for _, p := range role.Task.allProcesses() {
			processes = append(processes, p.Name)
		}
		c.require(slices.Contains(processes, m.Process), at+".process",
			"the task role %s has no process %q, only %s", role.Name, m.Process, strings.Join(processes, ", "))
	}
	if m.File != "" {
		c.text(at+".file", m.File)
		inside := !path.IsAbs(m.File) && !slices.Contains(strings.Split(m.File, "/"), "..")
		c.require(inside && path.Clean(m.File) != "." && !strings.HasSuffix(m.File, "/"), at+".file",
			"%q must name a file inside the sandbox, relative to it: the observer serves no other", m.File)
	}
	c.require(m.Format == "" || m.Format == MetricsText || m.Format == MetricsJSON, at+".format", "must be TEXT or JSON, not %q", m.Format)
	c.require(m.Format != MetricsJSON || len(m.Patterns) == 0, at+".patterns", "are for the format TEXT, not JSON")
	for i, pattern := range m.Patterns {
		groups := c.pattern(item(at+".patterns", i), pattern)
		c.require(groups >= 2, item(at+".patterns", i),
			"needs two groups in parentheses: the name, and then the value")
	}
	c.require(len(m.Names) <= MaxMetrics, at+".names", "has %d names; the limit is %d", len(m.Names), MaxMetrics)
	for i, name := range m.Names[:min(len(m.Names), MaxMetrics)] {
		c.text(item(at+".names", i), name)
		c.require(name != "" && len(name) <= MaxMetricName && !strings.ContainsFunc(name, unicode.IsControl), item(at+".names", i),
			"%q must be from 1 to %d bytes, with no control character", name, MaxMetricName)
		c.require(slices.Index(m.Names, name) == i, item(at+".names", i), "duplicate name %q", name)
	}
	c.between(at+".timeoutSeconds", m.TimeoutSeconds, 1, maxSeconds)
}

// sameMetrics reports whether two specs, either of which may be nil, collect the same.
func sameMetrics(a, b *Metrics) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.TaskRole == b.TaskRole && a.Process == b.Process && a.File == b.File && a.Format == b.Format &&
		slices.Equal(a.Patterns, b.Patterns) && slices.Equal(a.Names, b.Names)
}
