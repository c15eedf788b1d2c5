package engine

import (
	"context"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Counts converts to framework.Stats, which documents it.
type Counts struct {
	Serving, Standby, SharedStore        bool
	Frameworks                           int
	Polls, PollErrors                    int64
	PollTime                             time.Duration
	Reads, ReadBytes                     int64
	Launches, Kills, Fences, WriteErrors int64
	TasksSucceeded, TasksFailed          int64
	ClassifyErrors, StoreErrors          int64
	ClusterError, StoreError             string
}

// Stats holds Counts for any goroutine to read. The zero value is ready for use.
type Stats struct {
	mu     sync.Mutex
	counts Counts
}

// Read returns the present Counts.
func (s *Stats) Read() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

func (s *Stats) update(change func(*Counts)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.counts)
}

func (s *Stats) notePoll(took time.Duration, err error) {
	s.update(func(c *Counts) {
		c.Polls++
		c.PollTime += took
		if err != nil {
			c.PollErrors++
		}
	})
}

func (s *Stats) noteClusterError(trouble string) {
	s.update(func(c *Counts) { c.ClusterError = trouble })
}

func (s *Stats) noteEnded(tasks []spec.TaskAttempt) {
	s.update(func(c *Counts) {
		for i := range tasks {
			switch outcome := tasks[i].AttemptStatus.CompletionStatus; {
			case outcome.Succeeded():
				c.TasksSucceeded++
			case policy.FailedByItself(outcome):
				c.TasksFailed++
			}
		}
	})
}

func (s *Stats) noteRead(bytes int) {
	s.update(func(c *Counts) {
		c.Reads++
		c.ReadBytes += int64(bytes)
	})
}

// countedCluster counts the reads of tasks and jobs, with their bytes.
type countedCluster struct {
	Cluster
	stats *Stats
}

func (c countedCluster) PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error) {
	reply, err := c.Cluster.PollTasks(ctx, q)
	c.stats.noteRead(reply.Bytes)
	return reply, err
}

func (c countedCluster) PollTasksInParts(ctx context.Context, q realis.Query, take func([]realis.TaskState, bool)) (int, error) {
	bytes, err := c.Cluster.PollTasksInParts(ctx, q, take)
	c.stats.noteRead(bytes)
	return bytes, err
}

func (c countedCluster) PollJobs(ctx context.Context, role string) (realis.JobPoll, error) {
	reply, err := c.Cluster.PollJobs(ctx, role)
	c.stats.noteRead(reply.Bytes)
	return reply, err
}

// noteStoreError reports a failure of the store once, however long it lasts. It does nothing for nil.
func (e *Engine) noteStoreError(err error) {
	if err == nil || e.ctx.Err() != nil {
		return
	}
	e.lastStoreError = e.Now()
	if e.Stats.Read().StoreError != err.Error() {
		e.Logger.ErrorContext(e.ctx, "the store is failing, so nothing new is done", "error", err)
	}
	e.Stats.update(func(c *Counts) {
		c.StoreErrors++
		c.StoreError = err.Error()
	})
}

// forgetStoreError clears a failure that has not recurred. Whatever failed is tried again at every poll interval.
func (e *Engine) forgetStoreError(now time.Time) {
	if now.Sub(e.lastStoreError) > async.SlowAfter+3*e.PollInterval {
		e.Stats.update(func(c *Counts) { c.StoreError = "" })
	}
}
