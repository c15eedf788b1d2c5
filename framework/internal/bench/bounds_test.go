package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func calling(method string) func(call) bool { return func(c call) bool { return c.method == method } }

// longestRun passes once, and returns the most writes that are made with no chance of a rest between them.
func (r *rig) longestRun() (most int64) {
	writes := func() int64 {
		stats := r.engine.Stats.Read()
		return stats.Launches + stats.Kills
	}
	for r.tick(); len(r.work) > 0; {
		before := writes()
		r.answer()
		most = max(most, writes()-before)
	}
	return most
}

func TestOneFrameworksWritesComeInBatches(t *testing.T) {
	slow.Test(t)
	r, f := newRig(t), batch(0, 1)
	for i := range 69 {
		role := f.Spec.TaskRoles[0]
		role.Name = fmt.Sprint("role", i)
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, role)
	}
	_, err := r.user.Submit(t.Context(), f)
	must(t, err)
	if launches := r.longestRun(); launches != 16 {
		t.Errorf("%d of 70 launches are sent together, want 16", launches)
	}
	r.settle()
	must(t, r.user.Stop(t.Context(), "batch-0"))
	if kills := r.longestRun(); kills != 64 {
		t.Errorf("%d of 70 kills are sent together, want 64", kills)
	}
}

func TestFencesAreRemovedInBatches(t *testing.T) {
	r := newRig(t)
	for i := range 70 {
		must(t, r.session.Claim(t.Context(), "default/owner"))
		must(t, r.session.AddFence(t.Context(), "default/owner", store.Fence{Cluster: "rig", Role: auroraRole, Environment: "devel", Name: fmt.Sprint("job", i), Due: r.now}))
	}
	for minute, want := range []int{64, 6, 0} {
		if cost := r.measure(r.pass); cost.requests != want {
			t.Errorf("minute %d has %d requests, want %d", minute, cost.requests, want)
		}
		r.now = r.now.Add(time.Minute)
	}
}

func TestAWriteThatFailsIsSentLessAndLessOften(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.submit(batch(0, 1))
		n.during(5*time.Second, anyCall)
		n.set(func() { n.refused = "killTasks" })
		must(t, n.controller.Stop(t.Context(), "batch-0"))
		// The pauses are 1, 2, 4, 8, 16, 30 and 30 s.
		if kills := len(n.during(100*time.Second, call.isWrite)); kills != 8 {
			t.Errorf("the kill is sent %d times in 100 s, want 8", kills)
		}
	})
}

func TestPendingReasonsAreAskedForAtEveryThirdPoll(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		defer n.scheduler.HoldOffers()()
		n.submit(batch(0, 1))
		n.during(5*time.Second, anyCall)
		if asked := len(n.during(time.Minute, calling("getPendingReason"))); asked != 20 {
			t.Errorf("they are asked for %d times in a minute, want 20", asked)
		}
	})
}

func TestASummaryThatKeepsFailingIsLeftAlone(t *testing.T) {
	slow.Test(t)
	inNeighbourhood(t, func(n *neighbourhood) {
		defer n.scheduler.HoldOffers()()
		n.set(func() { n.refused = "getJobSummary" })
		n.submit(batch(0, 801))
		if asked := len(n.during(30*time.Second, calling("getJobSummary"))); asked != 2 {
			t.Errorf("it is asked for %d times in 30 s, want 2", asked)
		}
	})
}
