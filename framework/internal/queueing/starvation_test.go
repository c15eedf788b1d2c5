package queueing

import (
	"testing"
	"time"
)

func TestSmallWorkPassesAGangOnlyForTheDelay(t *testing.T) {
	s := begin(t, cluster(4, Queue{Name: "a", Properties: props("starvation.delay", "1m")}, Queue{Name: "b"}))
	s.run("b", 1, "one")
	s.add("a", 4, "gang")
	// Time alone starts no clock.
	s.after(time.Hour, "")
	s.add("b", 1, "two")
	if d := s.expect("+two"); d.Next != s.now.Add(time.Minute) {
		t.Errorf("the next decision is at %v", d.Next)
	}
	s.add("a", 1, "three")
	s.after(time.Minute-1, "+three")
	s.submit(Work{ID: "four", Queue: "b", Priority: 9, Want: cores(1)})
	s.after(1, "")
	s.explains("gang", "1: waits for 4 vcore: the max of queue root is 4 vcore; it is overdue, so room is held for it")
	s.explains("four", "1: waits behind gang, which is overdue and has room held for it")
	s.Remove("one")
	s.Remove("two")
	s.expect("")
	s.Remove("three")
	s.expect("+gang")
}

func TestAHoldEndsWithItsReason(t *testing.T) {
	for name, end := range map[string]func(*story){
		"removed":             func(s *story) { s.Remove("gang") },
		"suspended":           func(s *story) { s.update("gang", Demand{}) },
		"the cluster shrinks": func(s *story) { s.capacity = new(cores(3)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, cluster(0, Queue{Name: "a"}))
			s.capacity = new(cores(4))
			s.run("a", 1, "one")
			s.add("a", 4, "gang")
			s.run("a", 1, "two")
			s.add("a", 1, "three")
			s.after(time.Hour, "")
			end(s)
			s.expect("+three")
		})
	}
}

func TestRoomIsHeldOnlyAsFarUpAsTheGangIsBlocked(t *testing.T) {
	s := begin(t, cluster(6, Queue{Name: "a", Max: coreQuota(4)}, Queue{Name: "b"}))
	s.run("a", 1, "a1")
	s.add("a", 4, "gang")
	s.run("a", 1, "a2")
	s.add("a", 1, "a3")
	s.add("b", 1, "b1", "b2", "b3", "b4", "b5")
	s.after(time.Hour, "+b1 +b2 +b3 +b4")
	// Its own queue is now clear, and the cluster is in the way.
	s.Remove("a1")
	s.Remove("a2")
	s.expect("")
	s.Remove("b1")
	s.Remove("b2")
	s.expect("+gang")
}

func TestOnlyWhatTheGangNeedsIsHeld(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}))
	s.capacity = &Resources{MilliCPU: 8000, GPU: 3}
	gpus := func(id string, n int64) { s.submit(Work{ID: id, Queue: "a", Want: Resources{MilliCPU: 1000, GPU: n}}) }
	gpus("one", 1)
	gpus("gang", 3)
	gpus("two", 1)
	s.expect("+one +two")
	gpus("three", 1)
	s.add("a", 5, "cpu")
	s.after(time.Hour, "+cpu")
}

func TestAGangOverItsUsersLimitHoldsUpNobodyElse(t *testing.T) {
	s := begin(t, cluster(4, Queue{Name: "a", Limits: []Limit{{Users: []string{"*"}, MaxResources: coreQuota(3)}}}))
	s.run("a", 1, "one")
	s.add("a", 3, "gang")
	s.run("a", 1, "two")
	s.add("a", 1, "three")
	s.submit(Work{ID: "bob", User: "bob", Queue: "a", Want: cores(2)})
	s.after(time.Hour, "+bob")
}

func TestLowPriorityWaitsLongerButNotForEver(t *testing.T) {
	s := begin(t, cluster(1, Queue{Name: "a", Properties: props("starvation.delay", "1m")}))
	s.add("a", 1, "low")
	for range 10 {
		s.submit(Work{ID: "high", Queue: "a", Priority: 1, Want: cores(1)})
		s.after(time.Minute, "+high")
		s.Remove("high")
	}
	s.submit(Work{ID: "high", Queue: "a", Priority: 1, Want: cores(1)})
	s.after(time.Minute, "+low")
}

func TestGrowthPassesRoomHeldForWorkThatWaitsForTheGrower(t *testing.T) {
	s := begin(t, cluster(4, Queue{Name: "a"}))
	s.run("a", 1, "grower")
	s.add("a", 4, "gang")
	s.run("a", 1, "small")
	s.after(time.Hour, "")
	s.update("grower", Demand{Want: cores(2), Held: cores(1), Stalled: true})
	s.expect("+grower")
}

func TestTwoGrowersDoNotDeadlock(t *testing.T) {
	grow := func(stalled bool) *story {
		s := begin(t, cluster(10, Queue{Name: "a"}))
		s.run("a", 4, "old", "young")
		s.update("old", Demand{Want: cores(8), Held: cores(4), Stalled: stalled})
		s.after(time.Minute, "")
		s.update("young", Demand{Want: cores(8), Held: cores(4), Stalled: stalled})
		return s
	}

	s := grow(true)
	s.now = s.expect("").Next
	s.expect("-young")
	s.after(time.Hour, "")
	s.update("young", Demand{Want: cores(8)})
	s.expect("+old")

	// Work that goes on at its present size is never stopped, and holds no room that could not be enough.
	s = grow(false)
	s.run("a", 1, "small")
	s.add("a", 1, "later")
	s.after(time.Hour, "+later")
}

func TestStalledWorkThatHasOutgrownTheClusterGivesUpAlone(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}))
	s.capacity = new(cores(10))
	s.run("a", 4, "huge", "young")
	s.update("huge", Demand{Want: cores(11), Held: cores(4), Stalled: true})
	s.update("young", Demand{Want: cores(8), Held: cores(4), Stalled: true})
	s.after(time.Hour, "-huge")
}
