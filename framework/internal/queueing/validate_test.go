package queueing

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestValidation(t *testing.T) {
	one := func(q Queue) Config { q.Name = "a"; return cluster(0, q) }
	nest := func(q Queue, children ...Queue) Config { q.Queues = children; return one(q) }
	limits := func(l ...Limit) Config { return one(Queue{Max: coreQuota(4), MaxApplications: 4, Limits: l}) }
	rules := func(r PlacementRule) Config {
		c := cluster(0, Queue{Name: "leaf"}, Queue{Name: "parent", Parent: true})
		c.PlacementRules = []PlacementRule{r}
		return c
	}
	fixed := func(value string) *PlacementRule { return &PlacementRule{Name: "fixed", Value: value} }
	ann, all := []string{"ann"}, []string{"*"}
	two := []Queue{{Name: "b", Guaranteed: cores(2)}, {Name: "c", Guaranteed: cores(2)}}
	circle := &PlacementRule{Name: "user"}
	circle.Parent = circle

	for name, c := range map[string]struct {
		config Config
		want   string
	}{
		"the zero Config":              {},
		"every character of a name":    {config: cluster(0, Queue{Name: "aZ9_:#/@-"}, Queue{Name: strings.Repeat("x", 64)})},
		"a long name":                  {cluster(0, Queue{Name: strings.Repeat("x", 65)}), "queue root: the name"},
		"siblings differing in case":   {cluster(0, Queue{Name: "a"}, Queue{Name: "A"}), "queue root: two children"},
		"a root by another name":       {Config{Root: Queue{Name: "top"}}, "queue root: the top queue must be named root"},
		"a guarantee equal to max":     {config: one(Queue{Guaranteed: cores(2), Max: coreQuota(2)})},
		"a guarantee over max":         {one(Queue{Guaranteed: cores(3), Max: coreQuota(2)}), "queue root.a: the guarantee of 3 vcore is more than the max of 2 vcore"},
		"a negative guarantee":         {one(Queue{Guaranteed: Resources{GPU: -1}}), "queue root.a: the guarantee of -1 gpu is negative"},
		"a negative max":               {one(Queue{Max: Quota{Disk: -1}}), "is negative"},
		"an unknown resource":          {one(Queue{Max: Quota{"vcore": 1}}), `queue root.a: "vcore" is not one of the resources`},
		"a max over a grandparent's":   {nest(Queue{Max: coreQuota(2)}, Queue{Name: "b", Queues: []Queue{{Name: "c", Max: coreQuota(3)}}}), "queue root.a.b.c: its max of 3 vcore is more than the 2 vcore of queue root.a"},
		"maxima that add up to more":   {config: nest(Queue{Max: coreQuota(2)}, Queue{Name: "b", Max: coreQuota(2)}, Queue{Name: "c", Max: coreQuota(2)})},
		"guarantees that just fit":     {config: nest(Queue{Guaranteed: cores(4)}, two...)},
		"guarantees over the parent's": {nest(Queue{Guaranteed: cores(3)}, two...), "queue root.a: its children are guaranteed 4 vcore together, more than its own guarantee"},
		"guarantees over a far max":    {nest(Queue{Max: coreQuota(3)}, Queue{Name: "m", Queues: two}), "queue root.a: its children are guaranteed 4 vcore together, more than its max"},
		"no maxapplications under one": {nest(Queue{MaxApplications: 2}, Queue{Name: "b"}), "queue root.a.b: it must set maxapplications, to at most the 2"},
		"more maxapplications":         {nest(Queue{MaxApplications: 2}, Queue{Name: "b", MaxApplications: 3}), "queue root.a.b: its max of 3 applications"},
		"a bad template":               {one(Queue{ChildTemplate: &Template{Guaranteed: cores(2), Max: coreQuota(1)}}), "queue root.a: the guarantee"},
		"an ACL with three parts":      {one(Queue{SubmitACL: "a b c"}), "queue root.a: submitacl"},

		"limits in order":        {config: limits(Limit{Users: ann, Groups: ann, MaxApplications: 4}, Limit{Users: all, Groups: all, MaxResources: coreQuota(4)})},
		"a limit on nobody":      {limits(Limit{MaxApplications: 1}), "must name users or groups"},
		"a limit of nothing":     {limits(Limit{Users: ann}), "must set maxresources or maxapplications"},
		"a limit of zeros":       {limits(Limit{Users: ann, MaxResources: Quota{GPU: 0}}), "must not be all zeros"},
		"a limit over max":       {limits(Limit{Users: ann, MaxResources: coreQuota(5)}), "the limit of 5 vcore is more than the max of queue root.a"},
		"a limit over the count": {limits(Limit{Users: ann, MaxApplications: 5}), "the limit of 5 applications"},
		"a user after *":         {limits(Limit{Users: []string{"*", "ann"}, MaxApplications: 1}), "must come before"},
		"the group * alone":      {limits(Limit{Groups: all, MaxApplications: 1}), "needs one on a named group"},
		"a limit over * above":   {nest(Queue{Limits: []Limit{{Users: all, MaxApplications: 1}}}, Queue{Name: "b", Limits: []Limit{{Users: ann, MaxApplications: 2}}}), `queue root.a.b: the limit of 2 applications is more than the limit on user "ann" in queue root.a`},

		"a fixed leaf":              {config: rules(*fixed("root.leaf"))},
		"a fixed leaf to be made":   {config: rules(PlacementRule{Name: "Fixed", Value: "new", Create: true, Parent: fixed("parent")})},
		"a fixed name under a user": {config: rules(PlacementRule{Name: "fixed", Value: "new", Parent: &PlacementRule{Name: "user"}})},
		"a fixed parent":            {rules(*fixed("parent")), "placementRules[0].value: queue root.parent is a parent"},
		"a fixed queue that is not": {rules(PlacementRule{Name: "fixed", Value: "x", Filter: Filter{Users: ann}}), "queue root.x does not exist"},
		"a leaf as parent":          {rules(PlacementRule{Name: "user", Parent: fixed("leaf")}), "placementRules[0].parent.value: queue root.leaf is a leaf"},
		"a full path with a parent": {rules(PlacementRule{Name: "fixed", Value: "root.leaf", Parent: fixed("parent")}), "takes no parent"},
		"a tag rule with no tag":    {rules(PlacementRule{Name: "tag"}), "needs a value"},
		"a bad expression":          {rules(PlacementRule{Name: "user", Filter: Filter{Groups: []string{"a("}}}), "filter.groups: error parsing regexp"},
		"a rule that is its parent": {rules(*circle), "nested more than"},
	} {
		err := c.config.Validate()
		if _, typed := errors.AsType[*FieldError](err); c.want == "" && err != nil || c.want != "" && (!typed || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAMalformedPropertyIsRefusedAndAForeignOneIsAWarning(t *testing.T) {
	for key, value := range map[string]string{
		"application.sort.policy": "priority", "application.sort.priority": "on", "priority.offset": "3000000000", "priority.policy": "x",
		"preemption.policy": "never", "preemption.delay": "0s", "preemption.straddlers": "1", "starvation.delay": "5", "preemption.polcy": "disabled",
	} {
		c := cluster(0, Queue{Name: "a", Properties: props(key, value)})
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %s gives %v", key, value, err)
		}
	}
	c := cluster(0, Queue{Name: "a", Properties: props("team", "x")})
	if w := c.Warnings(); c.Validate() != nil || len(w) != 1 || w[0].Queue != "root.a" || !strings.Contains(w[0].Message, "team") {
		t.Errorf("got %v and %v", c.Validate(), w)
	}
}

func TestTheNumberOfQueuesIsLimited(t *testing.T) {
	slow.Test(t)
	var config Config
	for i := range MaxQueues - 1 {
		config.Root.Queues = append(config.Root.Queues, Queue{Name: strconv.Itoa(i)})
	}
	if err := config.Validate(); err != nil {
		t.Fatal(err)
	}
	config.Root.Queues[0].Queues = []Queue{{Name: "extra"}}
	if err := config.Validate(); err == nil || !strings.Contains(err.Error(), "more than 10000 queues") {
		t.Errorf("one queue too many gives the error %v", err)
	}
}
