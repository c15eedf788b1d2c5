package queueing

import (
	"fmt"
	"testing"
	"time"
)

const claimDelay = 30 * time.Second

func halves() Config {
	return cluster(8, Queue{Name: "a", Guaranteed: cores(4)}, Queue{Name: "b", Guaranteed: cores(4)}, Queue{Name: "c"})
}

func TestALentGuaranteeIsTakenBack(t *testing.T) {
	s := begin(t, halves())
	s.run("a", 2, "a1", "a2", "a3", "a4")
	s.add("a", 2, "a5")
	s.add("b", 4, "b1")
	s.now = s.expect("").Next.Add(-1)
	s.expect("")
	if p := s.after(1, "-a4 -a3").Preemptions[0]; p.For != "b1" || p.Queue != "root.a" {
		t.Errorf("got %+v", p)
	}
	// The victims stay charged, are not chosen twice, and leave their room to the claimant alone.
	s.after(time.Hour, "")
	s.uses("root.a", cores(8))
	s.explains("b1", "1: waits for preempted work to stop")
	s.submit(Work{ID: "urgent", Queue: "c", Priority: 9, Want: cores(2)})
	s.release("a4")
	s.expect("")
	s.explains("urgent", "1: waits behind work that is taking back its queue's guarantee")
	s.release("a3")
	s.expect("+b1")
	s.Remove("urgent")
	s.after(time.Hour, "")
	s.Remove("b1")
	s.expect("+a3 +a4")
}

func TestPreemptionResumesAfterARestart(t *testing.T) {
	s := begin(t, halves())
	for id, preempted := range map[string]bool{"stays": false, "leaves": true} {
		s.Restore(Work{ID: id, User: "ann", Want: cores(4)}, State{Queue: "root.c", Held: cores(4), Preempted: preempted})
	}
	s.Restore(Work{ID: "claims", User: "ann", Want: cores(4)}, State{Queue: "root.b", Since: epoch.Add(-claimDelay)})
	s.expect("")
	s.update("leaves", Demand{Want: cores(4)})
	s.expect("+claims")
}

func TestAClaimKeepsNoMoreIdleThanItMust(t *testing.T) {
	s := begin(t, halves())
	s.run("c", 6, "large")
	s.add("b", 4, "claims")
	s.after(claimDelay, "-large")
	s.run("c", 2, "fits")
}

func TestAClaimIsRenewedIfTheClusterShrinks(t *testing.T) {
	c := halves()
	c.Root.Max = nil
	s := begin(t, c)
	s.capacity = new(cores(8))
	s.run("c", 2, "c1", "c2", "c3", "c4")
	s.add("b", 2, "claims")
	s.after(claimDelay, "-c4")
	s.capacity = nil
	s.expect("")
	s.capacity = new(cores(6))
	s.expect("-c3")
}

func TestWhoIsPreempted(t *testing.T) {
	type running struct {
		queue    string
		cores    int64
		priority int32
	}
	inC := []running{{"c", 4, 0}, {"c", 4, 0}}
	property := func(queue int, pairs ...string) func(*Config) {
		return func(c *Config) { c.Root.Queues[queue].Properties = props(pairs...) }
	}
	for name, test := range map[string]struct {
		edit    func(*Config)
		running []running
		claim   int64
		want    string
	}{
		"the newest":                       {nil, inC, 1, "-1"},
		"the lowest priority before that":  {nil, []running{{"c", 4, -1}, {"c", 4, 0}}, 1, "-0"},
		"the fewest before that":           {nil, []running{{"c", 4, 0}, {"c", 2, -1}, {"c", 2, -1}}, 4, "-0"},
		"none of higher priority":          {nil, []running{{"c", 8, 1}}, 1, ""},
		"counting offsets":                 {property(1, "priority.offset", "1"), []running{{"c", 8, 1}}, 1, "-0"},
		"and priority fences":              {property(2, "priority.policy", "fence"), []running{{"c", 8, 1}}, 1, "-0"},
		"none within a guarantee":          {nil, []running{{"c", 4, 0}, {"a", 4, 0}}, 1, "-0"},
		"none if all would not be enough":  {nil, []running{{"c", 2, 0}, {"c", 6, 1}}, 4, ""},
		"none for more than the guarantee": {nil, inC, 5, ""},
		"counting what the queue holds":    {nil, []running{{"c", 5, 0}, {"b", 3, -1}}, 2, ""},
		"one that straddles a guarantee":   {nil, []running{{"a", 8, 0}}, 4, "-0"},
		"unless its queue says not":        {property(0, "preemption.straddlers", "disabled"), []running{{"a", 8, 0}}, 4, ""},
		"and no more than is over":         {nil, []running{{"c", 3, 1}, {"a", 2, 0}, {"a", 3, 0}}, 4, ""},
		"none from a disabled queue":       {property(2, "preemption.policy", "disabled"), inC, 1, ""},
		"which may itself preempt":         {property(1, "preemption.policy", "disabled"), inC, 1, "-1"},
		"none from outside a fence":        {property(1, "preemption.policy", "fence"), inC, 1, ""},
		"which does not protect":           {property(2, "preemption.policy", "fence"), inC, 1, "-1"},
		"none before the queue's delay":    {property(1, "preemption.delay", "1m"), inC, 1, ""},
		"none with preemption off":         {func(c *Config) { c.DisablePreemption = true }, inC, 1, ""},
		"none under a disabled root":       {func(c *Config) { c.Root.Properties = props("preemption.policy", "disabled") }, inC, 1, ""},
		"none for a user's limit": {func(c *Config) { c.Root.Limits = []Limit{{Users: []string{"ann"}, MaxApplications: 2}} },
			inC, 1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := halves()
			if test.edit != nil {
				test.edit(&c)
			}
			s := begin(t, c)
			for i, r := range test.running {
				s.submit(Work{ID: fmt.Sprint(i), Queue: r.queue, Priority: r.priority, Want: cores(r.cores)})
				s.after(time.Second, fmt.Sprint("+", i))
			}
			s.add("b", test.claim, "claims")
			s.after(claimDelay, test.want)
		})
	}
}

func TestPriorityAloneNeverPreempts(t *testing.T) {
	s := begin(t, halves())
	s.run("a", 4, "a1", "a2")
	s.submit(Work{ID: "urgent", Queue: "c", Priority: 99, Want: cores(1)})
	s.after(time.Hour, "")
}

func TestPreemptionInATree(t *testing.T) {
	tree := func(t *testing.T, team Queue) *story {
		team.Name, team.Queues = "team", []Queue{{Name: "prod", Guaranteed: cores(2)}, {Name: "dev"}}
		s := begin(t, cluster(8, team, Queue{Name: "other", Guaranteed: cores(2)}))
		s.run("root.team.dev", 2, "dev1", "dev2")
		s.run("other", 2, "other1", "other2")
		return s
	}
	for name, test := range map[string]struct {
		team Queue
		want string
	}{
		"from anywhere":                         {Queue{}, "-other2"},
		"from inside a fence":                   {Queue{Properties: props("preemption.policy", "fence")}, "-dev2"},
		"from inside a full parent":             {Queue{Max: coreQuota(4)}, "-dev2"},
		"from inside a parent that has its due": {Queue{Guaranteed: cores(4)}, "-dev2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := tree(t, test.team)
			s.add("root.team.prod", 2, "claims")
			s.after(claimDelay, test.want)
		})
	}

	s := tree(t, Queue{Guaranteed: cores(6)})
	s.add("root.team.dev", 2, "by its parent's guarantee")
	s.after(claimDelay, "-other2")
}

func TestAParentsGuaranteeProtectsItsChildren(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "team", Guaranteed: cores(4), Queues: []Queue{{Name: "dev"}}}, Queue{Name: "b", Guaranteed: cores(4)}, Queue{Name: "c"}))
	s.run("c", 4, "borrows")
	s.run("root.team.dev", 4, "safe")
	s.add("b", 4, "claims")
	s.after(claimDelay, "-borrows")
}

func TestOnlyWhatIsShortCounts(t *testing.T) {
	both := Resources{MilliCPU: 4000, Memory: 4}
	s := begin(t, cluster(0, Queue{Name: "a", Guaranteed: both}, Queue{Name: "b", Guaranteed: both}, Queue{Name: "c", Guaranteed: both}))
	s.capacity = &Resources{MilliCPU: 12000, Memory: 99, GPU: 1}
	for _, w := range []Work{
		{ID: "cpu1", Queue: "a", Want: Resources{MilliCPU: 4000, Memory: 1}}, {ID: "cpu2", Queue: "a", Want: Resources{MilliCPU: 4000, Memory: 1, GPU: 1}},
		{ID: "memory1", Queue: "c", Want: Resources{MilliCPU: 2000, Memory: 9}}, {ID: "memory2", Queue: "c", Want: Resources{MilliCPU: 2000, Memory: 9}},
	} {
		s.submit(w)
		s.after(time.Second, "+"+w.ID)
	}
	s.submit(Work{ID: "no GPU is guaranteed", Queue: "b", Want: Resources{Memory: 1, GPU: 1}})
	s.after(claimDelay, "")
	s.submit(Work{ID: "claims", Queue: "b", Want: Resources{MilliCPU: 1000, Memory: 1}})
	s.after(claimDelay, "-cpu2")
}

func TestHeldRoomGivesWayToAGuaranteeOnlyIfItWouldBeBorrowed(t *testing.T) {
	for guarantee, want := range map[int64]string{4: "+claims", 8: ""} {
		s := begin(t, cluster(0, Queue{Name: "a", Guaranteed: cores(guarantee)}, Queue{Name: "b", Guaranteed: cores(4)}))
		s.capacity = new(cores(8))
		s.run("b", 1, "one")
		s.add("a", 8, "gang")
		s.run("b", 1, "two")
		s.after(time.Hour, "")
		s.add("b", 1, "claims")
		s.expect("")
		s.after(claimDelay, want)
	}
}

func TestManyVictimsAreStillTheFewest(t *testing.T) {
	s := begin(t, cluster(1000, Queue{Name: "a"}, Queue{Name: "b", Guaranteed: cores(500)}))
	for i := range 400 {
		s.run("a", int64(1+i%4), fmt.Sprint(i))
	}
	s.add("b", 500, "claims")
	// A hundred of four cores, and 34 more for the other 100 cores.
	if d := s.Decide(s.now.Add(claimDelay), nil); len(d.Preemptions) != 134 {
		t.Errorf("took %d", len(d.Preemptions))
	}
}

func TestAClaimantPreemptsForItselfAlone(t *testing.T) {
	s := begin(t, halves())
	s.run("c", 1, "c1", "c2", "c3", "c4")
	s.submit(Work{ID: "urgent", Queue: "c", Priority: 9, Want: cores(8)})
	s.run("c", 1, "c5")
	s.after(time.Hour, "")
	s.add("b", 1, "claims")
	s.after(claimDelay, "-c5 +claims")
	s.release("c5")
	s.after(time.Hour, "")
}

func TestSmallWorkFarDownTheLineStillClaims(t *testing.T) {
	s := begin(t, halves())
	s.run("c", 1, "small")
	s.submit(Work{ID: "safe", Queue: "c", Priority: 1, Want: cores(7)})
	s.expect("+safe")
	for i := range 100 {
		s.add("b", 2, fmt.Sprint(i))
	}
	s.add("b", 1, "claims")
	s.after(claimDelay, "-small")
}

func TestSmallerWorkMayReachFurtherThanWorkAheadOfIt(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "team", Guaranteed: cores(4), Queues: []Queue{{Name: "prod", Guaranteed: cores(4)}, {Name: "dev"}}}, Queue{Name: "c"}))
	s.run("c", 5, "outside")
	s.submit(Work{ID: "safe", Queue: "root.team.dev", Priority: 1, Want: cores(3)})
	s.expect("+safe")
	s.add("root.team.prod", 2, "beyond the team's guarantee")
	s.add("root.team.prod", 1, "within it")
	s.after(claimDelay, "-outside")
}

func TestAClaimThatFailsInACrowdIsTriedAgainAfterARest(t *testing.T) {
	c := cluster(crowd+1, Queue{Name: "borrower"})
	for i := range crowd + 1 {
		c.Root.Queues = append(c.Root.Queues, Queue{Name: fmt.Sprint(i), Guaranteed: cores(1)})
	}
	s := begin(t, c)
	s.submit(Work{ID: "big", Queue: "borrower", Priority: 1, Want: cores(crowd + 1)})
	s.expect("+big")
	for i := range crowd + 1 {
		s.add(fmt.Sprint(i), 1, fmt.Sprint("w", i))
	}
	s.after(time.Minute, "")

	s.Restore(Work{ID: "big", User: "ann", Want: cores(crowd + 1)}, State{Queue: "root.borrower", Held: cores(crowd + 1)})
	if d := s.after(time.Second, ""); d.Next.Sub(s.now) != longestRest-time.Second {
		t.Fatalf("the next decision is in %v", d.Next.Sub(s.now))
	}
	s.after(longestRest-time.Second, "-big")
}
