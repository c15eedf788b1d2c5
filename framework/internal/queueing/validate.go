package queueing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/patterns"
)

// MaxQueues is the most queues that a Config may have, root included.
const MaxQueues = 10_000

// Validate returns the first fault of c as a *FieldError.
func (c Config) Validate() error {
	if faults := check(c).faults; len(faults) > 0 {
		return faults[0]
	}
	return nil
}

// Warnings lists what is valid and will not do what it seems to: a property
// that is ignored, or a queue that nobody may submit to.
func (c Config) Warnings() []*FieldError { return check(c).warnings }

type checker struct {
	faults, warnings []*FieldError
	patterns         patterns.Budget
}

// quantity is put into words only if a message needs it. Most checks pass, and there are dozens for each queue.
type quantity struct {
	dimension int
	amount    int64
}

func (q quantity) String() string { return amountWords(q.dimension, q.amount) }

// site is a place in a Config.
type site struct{ queue, field string }

func (s site) at(field string) site { return site{s.queue, s.field + "." + field} }

func (s site) item(field string, i int) site { return s.at(fmt.Sprintf("%s[%d]", field, i)) }

// bounding returns where dimension d is bounded, if resources are in field.
func (s site) bounding(field string, d int) site {
	if d == dimApplications {
		return s.at("maxApplications")
	}
	return s.at(field).at(string(resourceOf[d]))
}

func (c *checker) require(ok bool, at site, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, &FieldError{at.queue, at.field, fmt.Sprintf(format, args...)})
	}
}

func (c *checker) warn(at site, format string, args ...any) {
	c.warnings = append(c.warnings, &FieldError{at.queue, at.field, fmt.Sprintf(format, args...)})
}

func check(config Config) *checker {
	c := &checker{}
	at := site{rootName, rootName}
	room := MaxQueues
	if !config.Root.fits(&room) {
		c.require(false, at.at("queues"), "there are more than %d queues, which is the limit", MaxQueues)
		return c
	}
	c.require(config.Root.Name == "" || strings.EqualFold(config.Root.Name, rootName), at.at("name"), "the top queue must be named root, not %q", config.Root.Name)
	c.queue(config.Root, nil, at, false)
	root := buildTree(config.Root, nil)
	for i, r := range config.PlacementRules {
		at := site{field: fmt.Sprintf("placementRules[%d]", i)}
		if c.rule(r, at) && len(c.faults) == 0 {
			c.destination(root, newRule(r), at)
		}
	}
	return c
}

// fits takes q and the queues under it from room, and stops as soon as there is none.
func (q *Queue) fits(room *int) bool {
	*room--
	for i := 0; i < len(q.Queues) && *room >= 0; i++ {
		q.Queues[i].fits(room)
	}
	return *room >= 0
}

// queue checks q and all under it. It returns q's guarantee or, where it has none, its children's together.
func (c *checker) queue(q Queue, parent *node, at site, open bool) vector {
	n := newNode(q, parent)
	c.amounts(Template{q.Guaranteed, q.Max, q.MaxApplications, q.Properties}, at)
	for _, key := range []string{"executor.memory", "executor.vcore"} {
		if _, set := q.Properties[key]; set && parent != nil {
			c.warn(at.at("properties").at(key), "the property %q is ignored: it belongs on root", key)
		}
	}
	c.underAncestors(n, at)
	c.limits(q.Limits, n, at)
	if q.ChildTemplate != nil {
		c.amounts(*q.ChildTemplate, at.at("childTemplate"))
	}
	for _, field := range [][2]string{{"submitACL", q.SubmitACL}, {"adminACL", q.AdminACL}} {
		a, err := parseACL(field[1])
		c.require(err == nil, at.at(field[0]), "%s %q %v", strings.ToLower(field[0]), field[1], err)
		open = open || !a.empty()
	}
	if !open && !n.isParent {
		c.warn(at, "nobody may submit here, because neither it nor a queue above has a submitacl or adminacl")
	}

	var children vector
	seen := map[string]bool{}
	for i, child := range q.Queues {
		name, here := strings.ToLower(child.Name), at.item("queues", i)
		c.require(namePattern().MatchString(child.Name), here.at("name"), "the name %q of a child must have %s", child.Name, nameRule)
		c.require(!seen[name], here.at("name"), "two children are named %q; names ignore case", name)
		seen[name], here.queue = true, n.path+"."+name
		children = children.plus(c.queue(child, n, here, open))
	}
	guaranteed := n.guaranteed
	for d := range dimApplications {
		sum := quantity{d, children[d]}
		if guaranteed[d] > 0 {
			c.require(children[d] <= guaranteed[d], at.bounding("guaranteed", d), "its children are guaranteed %s together, more than its own guarantee of %s", sum, quantity{d, guaranteed[d]})
			continue
		}
		c.require(children[d] <= n.gate.max[d], at.bounding("max", d), "its children are guaranteed %s together, more than its max of %s", sum, quantity{d, n.gate.max[d]})
		guaranteed[d] = children[d]
	}
	return guaranteed
}

// amounts checks what a queue and a template have in common.
func (c *checker) amounts(t Template, at site) {
	c.bound(t.Max, t.MaxApplications, at, "max")
	bound := boundOf(t.Max, 0)
	for d, amount := range []int64{t.Guaranteed.MilliCPU, t.Guaranteed.Memory, t.Guaranteed.Disk, t.Guaranteed.GPU} {
		here := at.bounding("guaranteed", d)
		c.require(amount >= 0, here, "the guarantee of %s is negative", quantity{d, amount})
		c.require(amount <= bound[d], here, "the guarantee of %s is more than the max of %s", quantity{d, amount}, quantity{d, bound[d]})
	}
	for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
		switch err := new(settings).set(key, t.Properties[key]); {
		case err == nil:
		case ownProperty().MatchString(key):
			c.require(false, at.at("properties").at(key), "the property %q cannot be used: %v", key, err)
		default:
			c.warn(at.at("properties").at(key), "the property %q is ignored: %v", key, err)
		}
	}
}

func (c *checker) bound(q Quota, applications int, at site, field string) {
	for _, r := range slices.Sorted(maps.Keys(q)) {
		here := at.at(field).at(string(r))
		c.require(slices.Contains(resourceOf[:], r), here, "%q is not one of the resources %q", r, resourceOf)
		c.require(q[r] >= 0, here, "the bound of %d on %s is negative", q[r], r)
	}
	c.require(applications >= 0, at.at("maxApplications"), "maxapplications of %d is negative", applications)
}

func (c *checker) underAncestors(n *node, at site) {
	for up := n.parent; up != nil; up = up.parent {
		for d, above := range up.gate.max[:dimTasks] {
			own := n.gate.max[d]
			c.require(own <= above || own == unbounded, at.bounding("max", d), "its max of %s is more than the %s of queue %s", quantity{d, own}, quantity{d, above}, up.path)
			c.require(own <= above || d != dimApplications, at, "it must set maxapplications, to at most the %d of queue %s", above, up.path)
		}
	}
}

func (c *checker) limits(limits []Limit, n *node, queue site) {
	seen := map[account]bool{}
	namesGroup := false
	for i, l := range limits {
		at, bound := queue.item("limits", i), boundOf(l.MaxResources, l.MaxApplications)
		c.require(len(l.Users)+len(l.Groups) > 0, at, "a limit must name users or groups")
		c.bound(l.MaxResources, l.MaxApplications, at, "maxResources")
		c.require(l.MaxApplications > 0 || len(l.MaxResources) > 0, at, "a limit must set maxresources or maxapplications")
		c.require(len(l.MaxResources) == 0 || slices.Max(append(slices.Collect(maps.Values(l.MaxResources)), 0)) > 0, at.at("maxResources"), "a limit's maxresources must not be all zeros")
		c.limitWithin(bound, &n.gate, at)
		for _, one := range limitsOf(l) {
			kind, here := "user", at.at("users")
			if one.group {
				kind, here = "group", at.at("groups")
			}
			c.require(strings.TrimSpace(one.name) != "", here, "a limit names an empty %s", kind)
			c.require(!seen[one.account], here, "the %s %q has two limits", kind, one.name)
			c.require(!seen[account{one.group, everyone}], here, `the limit on %s %q must come before that on "*"`, kind, one.name)
			c.require(!one.group || one.name != everyone || namesGroup, here, `a limit on the group "*" needs one on a named group before it`)
			seen[one.account], namesGroup = true, namesGroup || one.group
			for up := n.parent; up != nil; up = up.parent {
				above, _ := up.limitOn(one.account)
				c.limitWithin(bound, new(newGate(up, one.account, above)), at)
			}
		}
	}
}

func (c *checker) limitWithin(bound vector, outer *gate, at site) {
	for d, amount := range bound {
		if amount != unbounded && amount > outer.max[d] {
			c.require(false, at.bounding("maxResources", d), "the limit of %s is more than %s, which is %s", quantity{d, amount}, outer, quantity{d, outer.max[d]})
		}
	}
}

// rule reports whether r has an end, as one that is its own parent does not.
func (c *checker) rule(r PlacementRule, at site) bool {
	const deepest = 32
	for range deepest {
		name := strings.ToLower(r.Name)
		c.require(slices.Contains([]string{ruleProvided, ruleUser, ruleTag, ruleFixed}, name), at.at("name"), "%q is not provided, user, tag or fixed", r.Name)
		c.require(r.Value != "" || name != ruleTag && name != ruleFixed, at, "a %s rule needs a value", name)
		if name == ruleFixed {
			for part := range strings.SplitSeq(r.Value, ".") {
				c.require(namePattern().MatchString(part), at.at("value"), "%q is not a queue name, which has %s", part, nameRule)
			}
			c.require(r.Parent == nil || !isFullPath(r.Value), at.at("parent"), "a rule with the full path %s takes no parent", r.Value)
		}
		c.names(r.Filter.Users, at.at("filter.users"))
		c.names(r.Filter.Groups, at.at("filter.groups"))
		if r.Parent == nil {
			return true
		}
		r, at = *r.Parent, at.at("parent")
	}
	c.require(false, at, "rules are nested more than %d deep", deepest)
	return false
}

func (c *checker) names(list []string, at site) {
	if isPattern(list) {
		_, err := c.patterns.Add(list[0])
		c.require(err == nil, at, "%v", err)
	}
}

// destination checks the part of a rule's result that does not depend on the work.
func (c *checker) destination(root *node, r *rule, at site) {
	var fixed *rule
	var fixedAt site
	for up := r; up != nil; up, at = up.parent, at.at("parent") {
		up.deny, up.users, up.groups = false, names{}, names{}
		if up.name != ruleFixed {
			fixed = nil
		} else if fixed == nil {
			fixed, fixedAt = up, at.at("value")
		}
	}
	if fixed == nil {
		return
	}
	path, reason := fixed.path(root, &Work{})
	n, missing := root.nearest(path)
	c.require(path != "", fixedAt, "%s, and the rule may not create it", reason)
	if fixed == r && len(missing) == 0 {
		c.require(!n.isParent, fixedAt, "queue %s is a parent, and work runs only in leaves", n.path)
	} else {
		c.require(n.isParent, fixedAt, "queue %s is a leaf, so no queue can go under it", n.path)
	}
}
