package queueing

import (
	"testing"
	"time"
)

func TestOrderWithinAQueue(t *testing.T) {
	for _, test := range []struct{ key, value, want string }{
		{"application.sort.policy", "fifo", "+high +ann1 +ann2 +bob1"},
		{"application.sort.policy", "stateaware", "+high +ann1 +ann2 +bob1"},
		{"application.sort.policy", "fair", "+high +bob1 +ann1 +ann2"},
		{"application.sort.priority", "disabled", "+ann1 +ann2 +bob1 +high"},
	} {
		c := cluster(8, Queue{Name: "a"})
		c.Root.Properties = props(test.key, test.value)
		s := begin(t, c)
		s.add("a", 1, "ann1", "ann2")
		s.submit(Work{ID: "bob1", User: "bob", Queue: "a", Want: cores(1)})
		s.submit(Work{ID: "high", Queue: "a", Priority: 1, Want: cores(1)})
		s.expect(test.want)
	}
}

func TestOrderAmongQueues(t *testing.T) {
	for name, c := range map[string]struct {
		root     map[string]string
		a, b     Queue
		priority int32
		want     string
	}{
		"equals take turns":             {want: "+a1 +b1 +a2 +b2 +a3 +b3"},
		"the lower share goes first":    {a: Queue{Guaranteed: cores(3)}, b: Queue{Guaranteed: cores(12)}, want: "+a1 +b1 +b2 +b3 +a2 +a3"},
		"without a guarantee, of max":   {a: Queue{Max: coreQuota(3)}, want: "+a1 +b1 +b2 +b3 +a2 +a3"},
		"guaranteed before borrowed":    {b: Queue{Guaranteed: cores(2)}, want: "+b1 +b2 +a1 +a2 +a3 +b3"},
		"priority beats share":          {priority: 1, want: "+b1 +b2 +b3 +a1 +a2 +a3"},
		"an offset adds to it":          {priority: 1, a: Queue{Properties: props("priority.offset", "2")}, want: "+a1 +a2 +a3 +b1 +b2 +b3"},
		"a fence shows only the offset": {priority: 9, b: Queue{Properties: props("priority.policy", "fence", "priority.offset", "-1")}, want: "+a1 +a2 +a3 +b1 +b2 +b3"},
		"disabled, it only breaks ties": {priority: 1, root: props("application.sort.priority", "disabled"), want: "+b1 +a1 +b2 +a2 +b3 +a3"},
	} {
		t.Run(name, func(t *testing.T) {
			c.a.Name, c.b.Name = "a", "b"
			config := cluster(20, c.a, c.b)
			config.Root.Properties = c.root
			s := begin(t, config)
			s.add("a", 1, "a1", "a2", "a3")
			for _, id := range []string{"b1", "b2", "b3"} {
				s.submit(Work{ID: id, Queue: "b", Priority: c.priority, Want: cores(1)})
			}
			s.expect(c.want)
		})
	}
}

func TestOffsetsAddUpAndAreNotInherited(t *testing.T) {
	offset := func(name, n string, children ...Queue) Queue {
		return Queue{Name: name, Properties: props("priority.offset", n), Queues: children}
	}
	s := begin(t, cluster(9, offset("p", "2", offset("five", "3"), Queue{Name: "two"}), offset("three", "3")))
	s.add("root.p.two", 1, "two")
	s.add("three", 1, "three")
	s.add("root.p.five", 1, "five")
	s.expect("+five +three +two")
}

func TestFairShareNeverBlocksWorkThatFits(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}, Queue{Name: "b"}))
	s.capacity = &Resources{GPU: 3}
	s.submit(Work{ID: "a", Queue: "a", Want: Resources{GPU: 2}})
	s.submit(Work{ID: "b", Queue: "b", Want: Resources{GPU: 2}})
	s.expect("+a")
	s.explains("b", "1: waits for the cluster to have 2 gpu free")
}

func TestMaxAndMaxApplicationsCoverDescendants(t *testing.T) {
	s := begin(t, cluster(9, Queue{Name: "p", Max: coreQuota(4), MaxApplications: 2,
		Queues: []Queue{{Name: "a", MaxApplications: 2}, {Name: "b", MaxApplications: 2}}}))
	s.run("root.p.a", 2, "first")
	s.add("root.p.b", 3, "large")
	s.expect("")
	s.explains("large", "1: waits for 3 vcore: the max of queue root.p is 4 vcore")
	s.add("root.p.b", 1, "small", "third")
	s.expect("+small")
	s.explains("third", "2: waits for other work to end: the max of queue root.p is 2 applications")
	s.update("small", Demand{Want: cores(2), Held: cores(1)})
	s.expect("+small")
}

func TestUserAndGroupLimits(t *testing.T) {
	c := cluster(99, Queue{Name: "a", Limits: []Limit{{Groups: []string{"near"}, MaxApplications: 2}}}, Queue{Name: "b"})
	c.Root.Limits = []Limit{
		{Users: []string{"boss"}, MaxResources: coreQuota(2)}, {Users: []string{"*"}, MaxResources: coreQuota(1)},
		{Groups: []string{"far"}, MaxApplications: 1}, {Groups: []string{"*"}, MaxApplications: 4},
	}
	type work struct {
		user, queue string
		groups      []string
	}
	far, both := []string{"far"}, []string{"far", "near"}
	for name, test := range map[string]struct {
		work     []work
		admitted int
		reason   string
	}{
		"* is for each user, across queues":      {[]work{{"x", "a", nil}, {"y", "a", nil}, {"x", "b", nil}}, 2, `waits for 1 vcore: the limit on user "x" in queue root is 1 vcore`},
		"a named user has their own":             {[]work{{"boss", "a", nil}, {"boss", "a", nil}, {"boss", "a", nil}}, 2, `waits for 1 vcore: the limit on user "boss" in queue root is 2 vcore`},
		"a group shares":                         {[]work{{"x", "a", far}, {"y", "b", far}}, 1, `waits for other work to end: the limit on group "far" in queue root is 1 application`},
		"the nearest group alone is charged":     {[]work{{"x", "a", both}, {"y", "a", both}, {"z", "a", both}}, 2, `waits for other work to end: the limit on group "near" in queue root.a is 2 applications`},
		"the group * is shared by everyone else": {[]work{{"v", "b", nil}, {"w", "b", nil}, {"x", "b", nil}, {"y", "b", nil}, {"z", "b", nil}}, 4, `waits for other work to end: the limit on group "*" in queue root is 4 applications`},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, c)
			for i, w := range test.work {
				s.submit(Work{ID: string(rune('0' + i)), User: w.user, Groups: w.groups, Queue: w.queue, Want: cores(1)})
				if i < test.admitted {
					s.expect("+" + string(rune('0'+i)))
				}
			}
			s.expect("")
			s.explains(string(rune('0'+test.admitted)), "1: "+test.reason)
		})
	}
}

func TestCapacityOnlyDelays(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}))
	if s.NeedsCapacity() {
		t.Error("capacity is wanted with nothing waiting")
	}
	s.add("a", 8, "huge")
	s.add("a", 2, "small")
	if s.expect(""); !s.NeedsCapacity() {
		t.Error("capacity is not wanted")
	}
	s.explains("small", "2: waits for the cluster's capacity to be known")
	s.capacity = new(cores(4))
	s.expect("+small")
	s.explains("huge", "1: needs 8 vcore, more than the whole cluster has at present")
	s.add("a", 2, "later")
	s.after(24*time.Hour, "+later")
	s.capacity = new(cores(1))
	s.expect("")
	s.capacity = new(cores(12))
	s.expect("+huge")
}

func TestCapacityBoundsOnlyWhatRootsMaxLeavesOut(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "a"}))
	if s.add("a", 4, "cpu"); s.NeedsCapacity() {
		t.Error("capacity is wanted although root has a max")
	}
	gpu := func(id string) { s.submit(Work{ID: id, Queue: "a", Want: Resources{MilliCPU: 1000, GPU: 1}}) }
	gpu("gpu1")
	s.expect("+cpu +gpu1")
	gpu("gpu2")
	gpu("gpu3")
	s.capacity = &Resources{MilliCPU: 1, GPU: 2}
	s.expect("+gpu2")
	s.capacity = nil
	s.expect("")
}
