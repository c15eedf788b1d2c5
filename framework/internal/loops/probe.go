package loops

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/realis"
)

const probeTimeout = 5 * time.Second

// probe asks the scheduler whether it is there, for a Controller that serves but has no jobs to poll.
type probe struct {
	// trouble is nil when all is well, and when the Controller does not serve.
	trouble atomic.Pointer[string]
}

func (p *probe) begin() { p.trouble.Store(new("the scheduler has not answered yet")) }

// run asks until the scheduler answers, and then at every Config.IdleCheckInterval in which no poll has succeeded.
func (p *probe) run(ctx context.Context, config *Config, stats func() engine.Counts) {
	defer p.trouble.Store(nil)
	goodPolls := func() int64 {
		s := stats()
		return s.Polls - s.PollErrors
	}
	for seen := goodPolls(); ctx.Err() == nil; {
		var err error
		if now := goodPolls(); now != seen {
			seen = now
		} else {
			err = ask(ctx, config.Client)
		}
		switch {
		case err != nil:
			p.trouble.Store(new(err.Error()))
		case config.IdleCheckInterval == 0:
			return
		default:
			p.trouble.Store(nil)
		}
		select {
		case <-config.Pace.After(cmp.Or(config.IdleCheckInterval, config.PollInterval)):
		case <-ctx.Done():
		}
	}
}

// ask reads a job that does not exist, which costs the scheduler nothing.
func ask(ctx context.Context, client *realis.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	nothing := realis.JobKey{Role: "substorm", Environment: "devel", Name: "substorm-probe"}
	_, err := client.PollTasks(ctx, realis.Query{Role: nothing.Role, Jobs: []realis.JobKey{nothing}})
	return err
}
