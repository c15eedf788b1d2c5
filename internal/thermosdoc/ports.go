package thermosdoc

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// portOf returns the name of the port that r refers to.
func portOf(r ref) (string, bool) {
	if len(r) < 3 || r[0] != ".thermos" || r[1] != ".ports" || r[2][0] != '[' {
		return "", false
	}
	return strings.Trim(r[2], "[]"), true
}

// portmap holds the entries of announce.portmap: a number, or another port's name.
type portmap map[string]string

func readPortmap(instance *node) portmap {
	m := portmap{}
	if n := instance.get("announce", "portmap"); n != nil {
		for name := range n.fields {
			m[name] = n.text(name)
		}
	}
	return m
}

// follow returns the number, or the name outside the map, that name leads to.
func (m portmap) follow(name string) (string, *Fault) {
	for range len(m) + 1 {
		next, ok := m[name]
		if !ok {
			return name, nil
		}
		if _, fixed := portNumber(next); fixed {
			return next, nil
		}
		name = next
	}
	return "", crash("announce.portmap", "has a cycle through %s", Excerpt(name))
}

func portNumber(text string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	return n, err == nil
}

// resolve returns every name that has a number. An assigned port beats an alias.
func (m portmap) resolve(assigned map[string]int) (map[string]int, *Fault) {
	m = maps.Clone(m)
	for name, port := range assigned {
		m[name] = strconv.Itoa(port)
	}
	ports := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		target, fault := m.follow(name)
		if fault != nil {
			return nil, fault
		}
		if port, ok := portNumber(target); ok {
			ports[name] = port
		}
	}
	return ports, nil
}

// Ports lists, sorted, the ports that the scheduler must assign to the task a:
// those that the document refers to or announces, with aliases followed.
func (d Document) Ports(a Assignment) ([]string, *Fault) {
	instance, fault := loadInstance(d.job, a)
	if fault != nil {
		return nil, fault
	}
	_, left, fault := expand(instance, nil)
	if fault != nil {
		return nil, fault
	}
	aliases := readPortmap(instance)
	names := slices.Collect(maps.Keys(aliases))
	for _, u := range left {
		if name, ok := portOf(u.ref); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var ports []string
	for _, name := range names {
		_, aliased := aliases[name]
		target, fault := aliases.follow(name)
		if fault != nil {
			return nil, fault
		}
		if _, number := portNumber(target); !aliased || !number {
			ports = append(ports, target)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}
