package barrier_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/framework/spec"
)

// dependent returns a Framework with no barrier, whose master needs its workers Running.
func dependent(workers int) *spec.Framework {
	f := whole(workers)
	f.Spec.Barrier, f.Status.AttemptStatus.Barrier = nil, nil
	f.Spec.TaskRoles[0].DependsOn = []spec.Dependency{{Role: "worker", State: spec.DependencyRunning}}
	for i := range workers {
		worker(f, i).State, worker(f, i).AttemptStatus.AuroraStatus = spec.StateAttemptRunning, "RUNNING"
	}
	return f
}

func TestADependentGetsOnlyTheListsOfItsServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := serve(dependent(2)).release(t, "the-master-0")
		same(t, map[string]string{
			"FB_WORKER_IPS": "h0,h1", "FB_WORKER_ADDRESSES": "h0:100,h1:101",
			"FB_WORKER_ADDRESSES_RPC": "h0:100,h1:101", "FB_WORKER_ADDRESSES_ADMIN_UI": "h0:200,h1:201",
		}, got.env)
		same(t, "", got.notes+got.document)
	})
}

func TestAServerThatIsNotRunningHasAnEmptyPlace(t *testing.T) {
	for name, c := range map[string]struct {
		state   spec.State
		status  string
		awaited bool
	}{
		"it waits for a retry":  {spec.StateAttemptCompleted, "FAILED", true},
		"it is not yet healthy": {spec.StateAttemptPreparing, "STARTING", true},
		"it is partitioned":     {spec.StateAttemptRunning, "PARTITIONED", true},
		"it has ended for good": {spec.StateCompleted, "FINISHED", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, task := dependent(3), "the-master-0"
				worker(f, 1).State, worker(f, 1).AttemptStatus.AuroraStatus = c.state, c.status
				s := serve(f)
				if c.awaited {
					status, body := s.ask("uid/" + task)
					same(t, http.StatusConflict, status)
					same(t, "not running: worker[1]", body)
					task += "?now=the-master"
				}
				got := s.release(t, task)
				same(t, "h0:100,,h2:102", got.env["FB_WORKER_ADDRESSES"])
				same(t, "substorm: not running, and so with an empty place in the lists of addresses: worker[1]\n", got.notes)
			})
		})
	}
}

func TestADependentWaitsUntilTheControllerHasSeenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(dependent(1))
		status, _ := s.ask("uid/replacement?now=nobody")
		same(t, http.StatusConflict, status)
		same(t, "h0", s.release(t, "replacement?now=the-master").env["FB_WORKER_IPS"])
	})
}

func TestTheListsOfThousandsOfServersAreInFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := dependent(3000)
		for i := range 3000 {
			worker(f, i).AttemptStatus.Host = strings.Repeat("h", 40)
		}
		got := serve(f).release(t, "the-master-0")
		same(t, 1, len(got.env))
		same(t, 2999, strings.Count(got.env["FB_WORKER_IPS"], ","))
		same(t, 2999, strings.Count(got.files["./.substorm/lists/FB_WORKER_ADDRESSES"], ","))
	})
}
