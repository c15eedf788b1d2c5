package local_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

func TestExecStandsInForEachRunAndGetsItsSignals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan string, 10)
		exec := func(ctx context.Context, c local.Command) int {
			events <- fmt.Sprint(c.Process, " ", c.Run, " ", c.Line)
			if c.Run == 0 {
				return 1
			}
			<-c.Terminated
			asked := time.Now()
			<-ctx.Done()
			events <- fmt.Sprint("killed after ", time.Since(asked))
			return 0
		}
		var changes atomic.Int64
		_, client := localtest.New(t, local.Config{InMemory: true, Simulate: true, Exec: exec, OnChange: func() { changes.Add(1) }})
		// On a real agent, a port of this name would be sent health checks and requests to quit.
		task := must(realis.TaskConfig{Resources: realis.Resources{CPU: 1, RAMMB: 64, DiskMB: 64}, Ports: []string{"health"}}.WithThermos(thermos.Executor{
			Task: thermos.Task{Processes: []thermos.Process{{Name: "main", Cmdline: "serve " + thermos.PortRef("health"), MaxFailures: 2}}},
		}))
		key := realis.JobKey{Role: "a", Environment: "devel", Name: "b"}
		check(t, client.CreateJob(t.Context(), realis.Job{Key: key, Instances: 1, Task: task}))
		time.Sleep(time.Hour)
		before := changes.Load()
		must(client.KillJob(t.Context(), key, ""))
		for _, want := range []string{"main 0 serve 31000", "main 1 serve 31000", "killed after 1m0s"} {
			if got := <-events; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		synctest.Wait()
		if got := changes.Load() - before; got != 2 {
			t.Errorf("OnChange was called %d times for KILLING and KILLED", got)
		}
	})
}
