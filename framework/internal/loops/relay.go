package loops

import (
	"log/slog"
	"sync"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/spec"
)

// maxBacklog is how many events may wait for Config.OnQueueEvent.
const maxBacklog = 100_000

// relay hands events to a function in order, without making their sender wait.
type relay struct {
	deliver    func(spec.QueueEvent)
	logger     *slog.Logger
	ctx        *async.Carrier // for the log
	delivering sync.WaitGroup

	mu      sync.Mutex
	backlog []spec.QueueEvent
	dropped int
	busy    bool
}

func (r *relay) send(event spec.QueueEvent) {
	if r.deliver == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.backlog) == maxBacklog {
		r.dropped++
		return
	}
	r.backlog = append(r.backlog, event)
	if !r.busy {
		r.busy = true
		r.delivering.Go(r.drain)
	}
}

func (r *relay) drain() {
	for {
		r.mu.Lock()
		batch, dropped := r.backlog, r.dropped
		r.backlog, r.dropped, r.busy = nil, 0, len(batch) > 0
		r.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		if dropped > 0 {
			r.logger.ErrorContext(r.ctx, "OnQueueEvent is too slow, so events were dropped", "events", dropped)
		}
		for _, event := range batch {
			r.deliver(event)
		}
	}
}
