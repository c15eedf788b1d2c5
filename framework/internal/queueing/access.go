package queueing

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const everyone = "*"

type acl struct{ users, groups []string }

// parseACL grants nothing if it fails.
func parseACL(text string) (acl, error) {
	if strings.TrimSpace(text) == everyone {
		return acl{users: []string{everyone}}, nil
	}
	users, groups, _ := strings.Cut(strings.TrimRight(text, " \n"), " ")
	if strings.ContainsAny(users+groups, " \t\n") || strings.HasSuffix(users, ",") && groups != "" {
		return acl{}, errors.New(`must be users, one space, then groups, with no space after a comma, such as "ann,bob staff"`)
	}
	comma := func(r rune) bool { return r == ',' }
	return acl{strings.FieldsFunc(users, comma), strings.FieldsFunc(groups, comma)}, nil
}

func (a acl) empty() bool { return len(a.users)+len(a.groups) == 0 }

func (a acl) allows(user string, groups []string) bool {
	return slices.Contains(a.users, everyone) || slices.Contains(a.groups, everyone) || slices.Contains(a.users, user) ||
		slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(a.groups, group) })
}

func (n *node) maySubmit(w *Work) bool {
	for ; n != nil; n = n.parent {
		if n.submit.allows(w.User, w.Groups) || n.admin.allows(w.User, w.Groups) {
			return true
		}
	}
	return false
}

// mayChange reports whether a user owns some work or is an admin of its queue. n must be the root.
func (n *node) mayChange(user string, groups []string, owner, queue string) bool {
	if user == "" || user == owner {
		return user != ""
	}
	for n, _ = n.nearest(queue); n != nil; n = n.parent {
		if n.admin.allows(user, groups) {
			return true
		}
	}
	return false
}

// denial says why w's user may not submit to n, or returns "".
func (n *node) denial(w *Work) string {
	if n.maySubmit(w) {
		return ""
	}
	return fmt.Sprintf("user %q may not submit to queue %s: no submitacl or adminacl there or above names the user or one of their groups", w.User, n.path)
}

// roleDenial says why w may not run in n as its Aurora role, or returns "".
func (n *node) roleDenial(w *Work) string {
	granted := slices.Clone(n.roles)
	for i, role := range granted {
		if role == everyone {
			return ""
		}
		if role == ownRole {
			granted[i] = w.User
		}
	}
	if w.AuroraRole == "" || slices.Contains(granted, w.AuroraRole) {
		return ""
	}
	return fmt.Sprintf("queue %s does not grant user %q the Aurora role %q; its property aurora.roles grants %q", n.path, w.User, w.AuroraRole, granted)
}

// names is one list of a Filter.
type names struct {
	list    []string
	pattern *regexp.Regexp
}

func isPattern(list []string) bool {
	return len(list) == 1 && list[0] != everyone && strings.ContainsAny(list[0], `^$*+?()[{}|`)
}

// parseNames takes a list that has been validated.
func parseNames(list []string) names {
	if !isPattern(list) {
		return names{list: slices.Clone(list)}
	}
	pattern, _ := regexp.Compile(list[0])
	return names{pattern: pattern}
}

func (n names) empty() bool { return len(n.list) == 0 && n.pattern == nil }

func (n names) match(name string) bool {
	return n.pattern != nil && n.pattern.MatchString(name) || slices.Contains(n.list, name) || slices.Contains(n.list, everyone)
}

// AdministersAny reports whether a user is an admin of a queue or of any beneath it.
func AdministersAny(q Queue, user string, groups []string) bool {
	admins, _ := parseACL(q.AdminACL)
	return admins.allows(user, groups) || slices.ContainsFunc(q.Queues, func(child Queue) bool { return AdministersAny(child, user, groups) })
}
