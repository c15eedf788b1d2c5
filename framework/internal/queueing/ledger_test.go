package queueing

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestARetryTakesItsFullShareAgain(t *testing.T) {
	s := begin(t, cluster(48, Queue{Name: "a"}))
	s.run("a", 48, "gang")
	s.update("gang", Demand{Want: cores(16), Held: cores(16)})
	s.run("a", 8, "other")
	s.update("gang", Demand{Want: cores(48), Held: cores(16)})
	s.expect("")
	s.uses("root.a", cores(24))
	s.Remove("other")
	if d := s.expect("+gang"); d.Admissions[0].Held != cores(48) {
		t.Errorf("admitted with %+v", d.Admissions[0].Held)
	}
	s.Remove("gang")
	s.uses("root", Resources{})
}

func TestSuspendedWorkHoldsNothingAndKeepsItsPlace(t *testing.T) {
	s := begin(t, cluster(1, Queue{Name: "a"}))
	s.add("a", 1, "old", "middle", "young")
	s.expect("+old")
	s.update("old", Demand{Held: cores(1)})
	s.expect("")
	s.update("old", Demand{})
	s.expect("+middle")
	if _, waits := s.Explain("old"); waits {
		t.Error("suspended work waits")
	}
	s.update("old", Demand{Want: cores(1)})
	s.Remove("middle")
	s.expect("+old")
}

func TestImpossibleGrowthIsRejectedAndTheWorkGoesOn(t *testing.T) {
	s := begin(t, cluster(4, Queue{Name: "a"}))
	s.run("a", 3, "gang")
	for range 2 {
		wantRejection(t, s.Update(s.now, "gang", Demand{Want: cores(5), Held: cores(2)}), "it needs 5 vcore, and can never fit")
	}
	s.expect("")
	s.uses("root", cores(2))
}

func TestIDs(t *testing.T) {
	s := begin(t, cluster(4, Queue{Name: "a"}))
	s.run("a", 1, "x")
	if _, err := s.Add(Work{ID: "x", User: "ann", Queue: "a"}); !errors.Is(err, ErrExists) {
		t.Error(err)
	}
	if err := s.Update(s.now, "y", Demand{}); !errors.Is(err, ErrNotFound) {
		t.Error(err)
	}
	s.Remove("y")
	s.Restore(Work{ID: "x", User: "ann"}, State{Queue: "root.a", Held: cores(2)})
	s.uses("root", cores(2))
}

func TestRestoreNeverRefusesAndComesBeforeAdmission(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "a", Max: coreQuota(2)}, Queue{Name: "b"}))
	restore := func(id, queue string, want, held int64) {
		s.Restore(Work{ID: id, User: "ann", Want: cores(want)}, State{Queue: queue, Held: cores(held)})
	}
	restore("waits", "root.b", 2, 0)
	restore("impossible", "root.a", 3, 0)
	restore("over", "root.a", 4, 4)
	restore("orphan", "root.gone.away", 3, 3)
	s.expect("!impossible")
	s.uses("root", cores(7))
	if q := statuses(s.Status())["root.gone.away"]; !q.Draining || q.Used != cores(3) {
		t.Errorf("the missing queue is %+v", q)
	}
	s.Remove("orphan")
	s.expect("+waits")
}

func TestABadConfigurationChangesNothing(t *testing.T) {
	s := begin(t, cluster(2, Queue{Name: "a"}))
	s.add("a", 2, "runs", "waits")
	s.expect("+runs")
	before := s.Status()
	if err := s.Reconfigure(cluster(4, Queue{Name: "a", Max: coreQuota(5)})); err == nil {
		t.Error("accepted")
	}
	if s.expect(""); !cmp.Equal(before, s.Status()) {
		t.Error(cmp.Diff(before, s.Status()))
	}
}

func TestARemovedQueueDrains(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "a", Max: coreQuota(2)}, Queue{Name: "b"}))
	s.add("a", 2, "runs", "waits")
	s.expect("+runs")
	for range 2 {
		s.reconfigure(Config{Root: Queue{Max: coreQuota(8), Queues: []Queue{{Name: "b"}}}})
		s.expect("")
	}
	_, err := s.Add(Work{ID: "new", User: "ann", Queue: "a"})
	wantRejection(t, err, "queue root.a has been removed")
	s.Remove("runs")
	s.expect("+waits")
	s.Remove("waits")
	if _, ok := statuses(s.Status())["root.a"]; ok {
		t.Error("the queue outlives its work")
	}
}

func TestALeafThatBecomesAParentKeepsItsWork(t *testing.T) {
	s := begin(t, cluster(2, Queue{Name: "a"}))
	s.add("a", 1, "old")
	s.reconfigure(cluster(2, Queue{Name: "a", Queues: []Queue{{Name: "b"}}}))
	s.add("root.a.b", 1, "new")
	s.expect("+old +new")
}

func TestAReloadRejectsWhatWaitsAndEvictsNothing(t *testing.T) {
	for want, after := range map[string]Config{
		"can never fit":  cluster(2, Queue{Name: "a"}),
		"may not submit": {Root: Queue{Max: coreQuota(4), Queues: []Queue{{Name: "a"}}}},
		"does not grant": cluster(4, Queue{Name: "a", Properties: props("aurora.roles", "www")}),
	} {
		s := begin(t, cluster(4, Queue{Name: "a"}))
		for _, id := range []string{"runs", "waits"} {
			s.submit(Work{ID: id, Queue: "a", AuroraRole: "ann", Want: cores(3)})
		}
		s.expect("+runs")
		s.reconfigure(after)
		wantRejection(t, &s.expect("!waits").Rejections[0], want)
		s.expect("")
		s.uses("root.a", cores(3))
	}
}

func TestStatus(t *testing.T) {
	s := begin(t, cluster(8, Queue{Name: "b", Guaranteed: cores(2), Max: Quota{GPU: 0}, MaxApplications: 5,
		Limits: []Limit{{Users: []string{"*"}, MaxResources: coreQuota(3)}}}, Queue{Name: "a"}))
	s.add("b", 2, "runs", "waits")
	s.expect("+runs")
	want := Status{Path: "root", Parent: true, Max: coreQuota(8), Capacity: coreQuota(8), Used: cores(2), Pending: cores(2), Running: 1, Waiting: 1, Queues: []Status{{
		Path: "root.b", Guaranteed: cores(2), Max: Quota{GPU: 0}, MaxApplications: 5, Capacity: Quota{MilliCPU: 8000, GPU: 0},
		Limits: []LimitStatus{{User: "*", Max: coreQuota(3)}, {User: "ann", Max: coreQuota(3), Used: cores(2), Running: 1}},
		Used:   cores(2), Pending: cores(2), Running: 1, Waiting: 1,
		Line: []Wait{{ID: "waits", Queue: "root.b", User: "ann", Position: 1, Since: epoch.Add(2 - time.Millisecond), Need: cores(2),
			Reason: `waits for 2 vcore: the limit on user "ann" in queue root.b is 3 vcore`}},
	}, {Path: "root.a", Capacity: coreQuota(8)}}}
	var got Status
	stored, err := json.Marshal(s.Status())
	if err := errors.Join(err, json.Unmarshal(stored, &got)); err != nil || !cmp.Equal(want, got) {
		t.Errorf("%v (-want +got):\n%s", err, cmp.Diff(want, got))
	}
}
