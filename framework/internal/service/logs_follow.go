package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	maxLogRequests = 8
	// logLooksPerSecond bounds the visits to tasks that are still running.
	logLooksPerSecond = 128
	minLogInterval    = 100 * time.Millisecond
	// observerLag is how long after a task's end its observer may still not know it, or be tried again.
	observerLag = 7 * time.Second
	// hostRest is how long an observer that did not answer is left alone, so that it holds up no other.
	hostRest = 5 * time.Second
)

// logReading is one call of Logs. It decides which attempts to visit; a logSource does the reading.
type logReading struct {
	query    LogQuery
	client   *realis.Client
	yield    func(LogLine, error) bool
	interval time.Duration

	// sources are the attempts with more to read, in the order of their next visits.
	sources []*logSource
	byID    map[string]*logSource
	// endedAtStart has the attempts whose end Events may report although they were ended when first seen.
	endedAtStart map[string]bool
	// over is set once no attempt will be added.
	over  bool
	hosts hostHealth
}

func (s *Service) logs(ctx context.Context, name string, q LogQuery, yield func(LogLine, error) bool) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := make(chan Event, 1024)
	var watchErr error
	watcher.Go(func() {
		defer close(events)
		watchErr = s.events(ctx, name, func(e Event) bool { return send(ctx, events, e) && q.Follow })
	})
	snapshot, ok := <-events
	if !ok {
		return cmp.Or(watchErr, ctx.Err())
	}
	attempts, err := s.selectAttempts(ctx, snapshot.Framework, q)
	if err != nil {
		return err
	}
	r := &logReading{
		query: q, client: s.config.Client, yield: yield, interval: max(s.config.PollInterval, minLogInterval),
		byID: map[string]*logSource{}, endedAtStart: map[string]bool{}, over: !q.Follow,
	}
	r.begin(snapshot.Framework, attempts)

	tick := time.NewTicker(r.interval)
	defer tick.Stop()
	for looks := len(r.sources); ; {
		if err := r.visit(ctx, r.due(looks)); err != nil {
			return err
		}
		if r.over && len(r.sources) == 0 {
			if events == nil {
				return watchErr
			}
			return nil
		}
		looks = 0
		select {
		case e, open := <-events:
			if !open {
				events = nil
				r.finish()
				continue
			}
			r.take(e)
			for range len(events) {
				r.take(<-events)
			}
		case <-tick.C:
			looks = max(1, int(logLooksPerSecond*r.interval/time.Second))
		case <-ctx.Done():
			return ctx.Err()
		case <-s.lifetime.Done():
			return ErrClosed
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *logReading) begin(f *spec.Framework, attempts []sighting) {
	q := &r.query
	if q.Attempt != nil && q.FrameworkAttempt == nil && !q.AllAttempts {
		q.FrameworkAttempt = &f.Status.AttemptStatus.ID
	}
	for _, s := range attempts {
		if source := r.note(s); source != nil {
			source.tail = q.Tail
			if !s.ended.IsZero() {
				r.endedAtStart[s.taskID] = true
			}
		}
	}
	if q.FrameworkAttempt != nil && *q.FrameworkAttempt < f.Status.AttemptStatus.ID {
		r.finish()
	}
}

// note adds an attempt or brings it up to date. It returns nil for one with no sandbox.
func (r *logReading) note(s sighting) *logSource {
	if q := r.query; !s.ended.IsZero() && q.TaskRole != "" && q.Index != nil && q.FrameworkAttempt != nil && q.Attempt != nil {
		r.over = true // that was the only one
	}
	if !s.placed() {
		return nil
	}
	source := r.byID[s.taskID]
	if source == nil {
		source = &logSource{}
		r.byID[s.taskID], r.sources = source, append(r.sources, source)
	}
	source.sighting, source.next = s, time.Time{}
	source.last = !s.ended.IsZero() || !r.query.Follow
	return source
}

func (r *logReading) take(e Event) {
	if r.over {
		return
	}
	if e.Type == EventAttemptEnded && r.query.FrameworkAttempt != nil && e.Attempt.ID >= *r.query.FrameworkAttempt {
		r.finish()
	}
	if e.Task == nil {
		return
	}
	s := sight(e.Task.FrameworkAttemptID, e.Task.TaskRoleName, &e.Task.TaskStatus)
	// The status of an ended attempt can change once more, when its retry is called off.
	repeated := e.Type == EventTaskChanged && !s.ended.IsZero() && r.byID[s.taskID] == nil
	if r.query.matches(s.LogOrigin) && !repeated && !r.endedAtStart[s.taskID] {
		r.note(s)
	}
}

// finish makes the next visit to each source its last.
func (r *logReading) finish() {
	r.over = true
	for _, s := range r.sources {
		if !s.last {
			s.last, s.next = true, time.Time{}
		}
	}
}

// due takes out the sources to visit now: all that have ended, and up to looks of the others.
func (r *logReading) due(looks int) (due []*logSource) {
	now := time.Now()
	r.sources = slices.DeleteFunc(r.sources, func(s *logSource) bool {
		if s.next.After(now) || !s.last && looks == 0 {
			return false
		}
		if !s.last {
			looks--
		}
		due = append(due, s)
		return true
	})
	return due
}

// visit reads several sources at once, and yields their lines in order.
func (r *logReading) visit(ctx context.Context, sources []*logSource) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var underWay [maxLogRequests]chan logChunk
	started := 0
	for i, s := range sources {
		for ; started < min(len(sources), i+maxLogRequests); started++ {
			source, chunks := sources[started], make(chan logChunk, 1)
			underWay[started%maxLogRequests] = chunks
			readers.Go(func() {
				defer close(chunks)
				source.err = r.hosts.try(source.host, func() error {
					return source.read(ctx, r.client.Sandbox(source.host, source.taskID), &r.query, chunks)
				})
			})
		}
		wrote := false
		for chunk := range underWay[i%maxLogRequests] {
			wrote = true
			for line := range chunk.lines(s.LogOrigin) {
				if !r.yield(line, nil) {
					return ErrReaderLeft
				}
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if !r.settle(s, wrote) {
			return ErrReaderLeft
		}
	}
	return nil
}

// settle reports how a visit went, and plans the next if there is to be one. It returns what yield does.
func (r *logReading) settle(s *logSource, wrote bool) bool {
	now, err := time.Now(), s.err
	unknown := errors.Is(err, realis.ErrNotFound)
	if unknown && (!s.ran || s.ended.IsZero()) {
		err = nil // no process has started
	}
	mayImprove := err != nil || unknown && s.mayBeUnobserved()
	if age := now.Sub(s.ended); !s.last || mayImprove && r.query.Follow && age.Abs() < observerLag {
		// A quiet task is looked at less and less often, down to once a second.
		if s.pause = min(2*s.pause+r.interval/4, time.Second); wrote {
			s.pause = 0
		}
		s.next, r.sources = now.Add(s.pause), append(r.sources, s)
		if err == nil || unknown || s.reported {
			return true
		}
		s.reported = true
		return r.yield(LogLine{}, &LogError{s.LogOrigin, err})
	}
	delete(r.byID, s.taskID)
	if err != nil && !r.yield(LogLine{}, &LogError{s.LogOrigin, err}) {
		return false
	}
	return !r.query.MarkEnds || s.ended.IsZero() || r.yield(LogLine{LogOrigin: s.LogOrigin, End: true}, nil)
}

// hostHealth remembers the observers that have just failed to answer.
type hostHealth struct {
	outages sync.Map // by host
}

type outage struct {
	err   error
	until time.Time
}

func (h *hostHealth) try(host string, read func() error) error {
	start := time.Now()
	if last, known := h.outages.Load(host); known && start.Before(last.(outage).until) {
		return last.(outage).err
	}
	err := read()
	// A quick refusal costs nothing to repeat. Silence does, so it earns a longer rest.
	if took := time.Since(start); errors.Is(err, realis.ErrUnavailable) && took > time.Second {
		h.outages.Store(host, outage{err, time.Now().Add(hostRest + 2*min(took, logRequestTimeout))})
	}
	return err
}
