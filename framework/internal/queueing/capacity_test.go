package queueing

import (
	"testing"
	"time"
)

func (s *story) gang(id, queue string, tasks int64) {
	s.t.Helper()
	s.submit(Work{ID: id, Queue: queue, Want: cores(tasks), Tasks: tasks})
}

func offers(milliCPU int64) *Resources { return &Resources{MilliCPU: milliCPU, Memory: 1 << 40} }

func TestExecutorsCountAgainstTheClusterAlone(t *testing.T) {
	c := cluster(0, Queue{Name: "a", Max: coreQuota(8)})
	s := begin(t, c)
	s.capacity = offers(8000)
	s.gang("eight", "a", 8)
	s.expect("")
	s.explains("eight", "1: needs 10 vcore (with executors), more than the whole cluster has at present")
	s.capacity = &Resources{MilliCPU: 10_000, Memory: 1<<30 - 1}
	s.expect("")
	s.capacity.Memory++
	s.expect("+eight")
	s.uses("root", cores(8))

	s = begin(t, c)
	s.capacity = offers(8000)
	s.gang("eight", "a", 8)
	c.Root.Properties = props("executor.vcore", "0")
	s.reconfigure(c)
	s.expect("+eight")

	s = begin(t, cluster(8, Queue{Name: "a"}))
	s.capacity = offers(8000)
	s.gang("eight", "a", 8)
	s.expect("+eight")
}

func TestAClaimMakesRoomForItsExecutors(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}, Queue{Name: "b", Guaranteed: cores(4)}))
	s.capacity = offers(8000)
	s.gang("borrower", "a", 4)
	s.expect("+borrower")
	s.gang("owner", "b", 4)
	s.expect("")
	s.after(time.Minute, "-borrower")
	s.update("borrower", Demand{Want: cores(4), WantTasks: 4})
	s.expect("+owner")
}

func TestADipInCapacityPreemptsNothing(t *testing.T) {
	s := begin(t, cluster(0, Queue{Name: "a"}, Queue{Name: "b", Guaranteed: cores(4)}))
	s.capacity = offers(8000)
	s.run("a", 2, "older", "newer")
	s.capacity = offers(4000)
	s.SetPeak(*offers(8000))
	s.add("b", 4, "owner")
	s.after(time.Minute, "")

	s.SetPeak(*offers(6000))
	s.expect("-newer")
	s.release("newer")
	s.expect("")
	s.capacity = offers(6000)
	s.expect("+owner")
}
