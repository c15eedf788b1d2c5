package queueing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	ruleProvided = "provided"
	ruleUser     = "user"
	ruleTag      = "tag"
	ruleFixed    = "fixed"

	defaultQueue = rootName + ".default"
)

// rule is a PlacementRule whose filters have been parsed.
type rule struct {
	name, value   string
	create, deny  bool
	parent        *rule
	users, groups names
}

func newRule(r PlacementRule) *rule {
	made := &rule{name: strings.ToLower(r.Name), value: r.Value, create: r.Create, deny: r.Filter.Deny}
	made.users = parseNames(r.Filter.Users)
	made.groups = parseNames(r.Filter.Groups)
	if r.Parent != nil {
		made.parent = newRule(*r.Parent)
	}
	return made
}

func newRules(rules []PlacementRule) []*rule {
	if len(rules) == 0 {
		return []*rule{{name: ruleProvided}}
	}
	made := make([]*rule, len(rules))
	for i, r := range rules {
		made[i] = newRule(r)
	}
	return made
}

// place returns w's leaf, which is unattached if it is new, or says why there is none.
func place(root *node, rules []*rule, w *Work) (*node, string) {
	var reasons []string
	askedFor := false
	for _, r := range rules {
		n, reason := r.leaf(root, w)
		if n != nil {
			return n, ""
		}
		if reason != "" && !slices.Contains(reasons, reason) {
			reasons, askedFor = append(reasons, reason), askedFor || r.name == ruleProvided
		}
	}
	// A queue that was asked for by name and refused is a mistake to report, not to cover up.
	if _, missing := root.nearest(defaultQueue); len(missing) == 0 && !askedFor {
		n, reason := (&rule{name: ruleFixed, value: defaultQueue}).leaf(root, w)
		if n != nil {
			return n, ""
		}
		reasons = append(reasons, reason)
	}
	switch {
	case len(reasons) > 0:
		return nil, strings.Join(reasons, "; ")
	case w.Queue == "":
		return nil, "no queue is named, no placement rule applies, and there is no queue " + defaultQueue
	}
	return nil, fmt.Sprintf("no placement rule applies to user %q, and there is no queue %s", w.User, defaultQueue)
}

// leaf returns neither a queue nor a reason if r has nothing to say about w.
func (r *rule) leaf(root *node, w *Work) (*node, string) {
	path, reason := r.path(root, w)
	if path == "" {
		return nil, reason
	}
	n, missing := root.nearest(path)
	switch {
	case n.origin == removed:
		return nil, fmt.Sprintf("queue %s has been removed, and takes no new work", n.path)
	case len(missing) > 0 && !n.isParent:
		return nil, fmt.Sprintf("queue %s cannot be created, because %s is not a parent", path, n.path)
	case len(missing) == 0 && n.isParent:
		return nil, fmt.Sprintf("queue %s is a parent, and work runs only in leaves", n.path)
	}
	n = n.create(missing)
	if reason := n.denial(w); reason != "" {
		return nil, reason
	}
	return n, ""
}

// path returns the full path of a queue that exists or that r may create.
func (r *rule) path(root *node, w *Work) (path, reason string) {
	name := strings.ToLower(r.source(w))
	if name == "" || !r.applies(w) {
		return "", ""
	}
	path = name
	if r.name == ruleUser || !isFullPath(name) {
		above := rootName
		if r.parent != nil {
			above, reason = r.parent.path(root, w)
			if above == "" {
				return "", reason
			}
		}
		path = above + "." + name
		if r.name != ruleFixed {
			path = above + "." + strings.ReplaceAll(name, ".", "_dot_")
		}
	}
	_, missing := root.nearest(path)
	if i := slices.IndexFunc(missing, func(part string) bool { return !namePattern().MatchString(part) }); i >= 0 {
		return "", fmt.Sprintf("%q is not a queue name, which has %s", missing[i], nameRule)
	}
	if len(missing) > 0 && !r.create {
		return "", fmt.Sprintf("queue %s does not exist%s", path, suggestion(root, name))
	}
	return path, ""
}

func isFullPath(name string) bool { return strings.HasPrefix(strings.ToLower(name)+".", rootName+".") }

func suggestion(root *node, name string) string {
	var found string
	ending := "." + strings.TrimPrefix(name, rootName+".")
	root.walk(func(n *node) {
		if found == "" && n.origin == configured && strings.HasSuffix(n.path, ending) {
			found = " (did you mean " + n.path + "?)"
		}
	})
	return found
}

func (r *rule) source(w *Work) string {
	switch r.name {
	case ruleProvided:
		return w.Queue
	case ruleUser:
		return w.User
	case ruleTag:
		value := w.Tags[r.value]
		for _, key := range slices.Sorted(maps.Keys(w.Tags)) {
			if strings.EqualFold(key, r.value) {
				value = cmp.Or(value, w.Tags[key])
			}
		}
		return value
	}
	return r.value
}

func (r *rule) applies(w *Work) bool {
	matches := r.users.empty() && r.groups.empty() || r.users.match(w.User) || slices.ContainsFunc(w.Groups, r.groups.match)
	return matches != r.deny
}
