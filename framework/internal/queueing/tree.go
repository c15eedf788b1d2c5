package queueing

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const rootName = "root"

var namePattern = lazy.Regexp(`^[a-zA-Z0-9_:#/@-]{1,64}$`)

const nameRule = "1 to 64 letters, digits or any of _ : # / @ -"

// origin is why a queue exists.
type origin int

const (
	configured origin = iota
	// created by a placement rule. It goes when its last work does.
	created
	// removed from the configuration. It takes nothing new, and goes when its last work does.
	removed
)

// node is a queue at run time.
type node struct {
	name, path string
	origin     origin
	isParent   bool
	depth      int
	parent     *node
	children   []*node
	byName     map[string]*node

	settings
	guaranteed    vector
	submit, admin acl
	limits        []limit
	template      *Template

	gate     gate
	accounts map[account]*gate
	// lanes hold the queue's own waiting work. A parent has some only if it was a leaf when that came.
	lanes []*lane
	// firsts has the first work that fits of each child. It means something only while a decision serves work in turn.
	firsts turns
	// aside has the queue's own work that has an obstacle.
	aside line
	// members counts the queue's own work, and waiting that which waits here or below.
	members, waiting int
	// The root counts the changes to all entries, and knows which resources any work has had a guarantee of.
	bookings        int
	guaranteesBelow dimensionSet
}

// limit is a Limit on one user or group.
type limit struct {
	account
	max vector
}

// account is a user or a group.
type account struct {
	group bool
	name  string
}

func limitsOf(l Limit) []limit {
	var limits []limit
	for i, name := range slices.Concat(l.Users, l.Groups) {
		limits = append(limits, limit{account{i >= len(l.Users), name}, boundOf(l.MaxResources, l.MaxApplications)})
	}
	return limits
}

// newNode makes a node that knows its parent, but that its parent does not know. It shares no memory with q.
func newNode(q Queue, parent *node) *node {
	n := &node{name: rootName, path: rootName, isParent: true, parent: parent, settings: defaultSettings,
		guaranteed: vectorOf(q.Guaranteed), byName: map[string]*node{}, accounts: map[account]*gate{}, aside: line{order: byAge}}
	if parent != nil {
		n.depth = parent.depth + 1
		n.name, n.isParent = strings.ToLower(q.Name), q.Parent || len(q.Queues) > 0
		n.path, n.settings, n.template = parent.path+"."+n.name, parent.settings, parent.template
	}
	n.settings = n.child(q.Properties)
	n.gate = newGate(n, account{}, boundOf(q.Max, q.MaxApplications))
	n.submit, _ = parseACL(q.SubmitACL)
	n.admin, _ = parseACL(q.AdminACL)
	for _, l := range q.Limits {
		n.limits = append(n.limits, limitsOf(l)...)
	}
	if t := q.ChildTemplate; t != nil {
		n.template = &Template{t.Guaranteed, maps.Clone(t.Max), t.MaxApplications, maps.Clone(t.Properties)}
	}
	return n
}

func buildTree(q Queue, parent *node) *node {
	n := newNode(q, parent)
	for _, child := range q.Queues {
		buildTree(child, n).attach()
	}
	return n
}

// attach makes n and its ancestors known to their parents.
func (n *node) attach() {
	for ; n.parent != nil && n.parent.byName[n.name] == nil; n = n.parent {
		n.parent.byName[n.name] = n
		n.parent.children = append(n.parent.children, n)
		if n.origin == configured {
			return
		}
	}
}

// prune drops n and its ancestors as far as they exist only for work that has gone.
func (n *node) prune() {
	for ; n.origin != configured && n.members == 0 && len(n.children) == 0; n = n.parent {
		delete(n.parent.byName, n.name)
		n.parent.children = slices.DeleteFunc(n.parent.children, func(c *node) bool { return c == n })
	}
}

// namesIn returns the names of the queues that a path leads through, after the root.
func namesIn(path string) []string {
	names := strings.Split(strings.ToLower(path), ".")
	if names[0] == rootName || path == "" {
		return names[1:]
	}
	return names
}

// nearest follows path from the root n, and returns the names that it could not follow.
func (n *node) nearest(path string) (*node, []string) {
	rest := namesIn(path)
	for len(rest) > 0 && n.byName[rest[0]] != nil {
		n, rest = n.byName[rest[0]], rest[1:]
	}
	return n, rest
}

// create returns an unattached leaf under n, made from its template.
func (n *node) create(names []string) *node {
	for i, name := range names {
		q := Queue{Name: name, Parent: i < len(names)-1}
		if t := n.template; t != nil && !q.Parent {
			q.Guaranteed, q.Max, q.MaxApplications, q.Properties = t.Guaranteed, t.Max, t.MaxApplications, t.Properties
		}
		n = newNode(q, n)
		n.origin = created
	}
	return n
}

// remains returns an unattached queue under n that stands for one which is gone.
// It keeps the bounds that it had in the old tree, which may be nil, but no guarantee.
func (n *node) remains(names []string, old *node) *node {
	for i, name := range names {
		n = newNode(Queue{Name: name, Parent: i < len(names)-1}, n)
		n.origin = removed
		if old == nil {
			continue
		}
		if was, missing := old.nearest(n.path); len(missing) == 0 {
			n.settings, n.limits, n.gate = was.settings, was.limits, newGate(n, account{}, was.gate.max)
		}
	}
	return n
}

// walk visits n and all under it, parents first.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

func commonAncestor(a, b *node) *node {
	for a != b {
		if a.depth < b.depth {
			a, b = b, a
		}
		a = a.parent
	}
	return a
}

// share is the largest part that used is of n's guarantee or, for a resource with none, of the nearest bound.
func (n *node) share(used vector) float64 {
	var most float64
	for d := range dimApplications {
		if used[d] == 0 {
			continue
		}
		whole := cmp.Or(n.guaranteed[d], unbounded)
		for up := n; up != nil && whole == unbounded; up = up.parent {
			whole = up.gate.limit[d]
		}
		most = max(most, float64(used[d])/float64(max(whole, 1)))
	}
	return most
}

// lift converts a priority within n to the one that n's parent sees.
func (n *node) lift(priority int64) int64 {
	if n.priorityFence {
		return n.offset
	}
	return priority + n.offset
}

// limitOn finds the limit on a user or a group. A user with none of their own has that of everyone.
func (n *node) limitOn(a account) (vector, bool) {
	for _, l := range n.limits {
		if l.account == a || !a.group && l.account == (account{name: everyone}) {
			return l.max, true
		}
	}
	return noBound, false
}

// chargedGroup returns the one group that work in n is charged to, or "".
func (n *node) chargedGroup(groups []string) string {
	for ; n != nil; n = n.parent {
		for _, l := range n.limits {
			if l.group && (l.name == everyone || slices.Contains(groups, l.name)) {
				return l.name
			}
		}
	}
	return ""
}
