package framework

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

const (
	minProbeInterval = time.Second
	probeTimeout     = 5 * time.Second
)

// probe asks the scheduler whether it is there, for a Controller that serves but has no jobs to poll.
type probe struct {
	// trouble is nil when all is well, and when the Controller does not serve.
	trouble atomic.Pointer[string]
}

func (p *probe) begin() { p.trouble.Store(new("the scheduler has not answered yet")) }

// run asks once in each interval in which no poll has succeeded, until ctx ends.
func (p *probe) run(ctx context.Context, client *realis.Client, interval time.Duration, stats func() Stats) {
	defer p.trouble.Store(nil)
	// No job has this name, so the answer costs the scheduler nothing.
	nothing := realis.JobKey{Role: "substorm", Environment: "devel", Name: "substorm-probe"}
	goodPolls := func() int64 {
		s := stats()
		return s.Polls - s.PollErrors
	}
	for seen := goodPolls(); ctx.Err() == nil; {
		var err error
		if now := goodPolls(); now != seen {
			seen = now
		} else {
			asking, cancel := context.WithTimeout(ctx, probeTimeout)
			_, err = client.PollTasks(asking, realis.Query{Role: nothing.Role, Jobs: []realis.JobKey{nothing}})
			cancel()
		}
		if err != nil {
			p.trouble.Store(new(err.Error()))
		} else {
			p.trouble.Store(nil)
		}
		select {
		case <-time.After(max(interval, minProbeInterval)):
		case <-ctx.Done():
		}
	}
}
