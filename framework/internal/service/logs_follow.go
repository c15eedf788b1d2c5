package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/bookmark"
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
	// joined has each chunk yielded as one LogLine.
	joined bool

	// sources are the attempts with more to read, in the order of their next visits.
	sources []*logSource
	byID    map[string]*logSource
	// mark has what has been yielded, which the sources may be ahead of.
	mark *bookmark.Bookmark
	// over is set once no attempt will be added.
	over  bool
	hosts hostHealth
}

func (s *Service) logs(ctx context.Context, name string, q LogQuery, joined bool, yield func(LogLine, error) bool) (err error) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); errors.Is(cause, ErrForbidden) && errors.Is(err, context.Canceled) {
			err = cause
		}
		cancel(nil)
	}()

	events := make(chan Event, 1024)
	var watchErr error
	watcher.Go(func() {
		defer close(events)
		if q.Follow {
			watchErr = s.events(ctx, name, func(e Event) bool { return send(ctx, events, e) })
		} else if f, err := s.snapshotFor(ctx, name, q.TaskSelector); err != nil {
			watchErr = err
		} else {
			events <- Event{Type: EventSnapshot, Framework: f}
		}
		if errors.Is(watchErr, ErrForbidden) { // so there is no last look at the output
			cancel(watchErr)
		}
	})
	snapshot, ok := <-events
	if !ok {
		return cmp.Or(watchErr, ctx.Err())
	}
	r, err := s.beginReading(ctx, snapshot.Framework, q, yield)
	if err != nil {
		return err
	}

	r.joined = joined
	tick := s.config.Pace.After(r.interval)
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
		case <-tick:
			tick = s.config.Pace.After(r.interval)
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

func (s *Service) beginReading(ctx context.Context, f *spec.Framework, q LogQuery, yield func(LogLine, error) bool) (*logReading, error) {
	mark, err := q.bookmark(f)
	if err = cmp.Or(s.checkReadable(f), err); err != nil {
		return nil, err
	}
	if q.Attempt != nil && q.FrameworkAttempt == nil && !q.AllAttempts {
		q.FrameworkAttempt = new(mark.FrameworkAttempt)
	}
	attempts, err := s.attemptsToRead(ctx, f, q, mark)
	if err != nil {
		return nil, err
	}
	r := &logReading{
		query: q, client: s.config.Client, yield: yield, interval: max(s.config.PollInterval, minLogInterval),
		byID: map[string]*logSource{}, mark: mark, over: !q.Follow,
	}
	if q.After == "" {
		for _, s := range attempts {
			r.note(s, q.Tail > 0)
		}
	} else if err := r.resume(attempts); err != nil && !yield(LogLine{}, err) {
		return nil, ErrReaderLeft
	}
	current := f.Status.AttemptStatus.ID
	r.reach(current)
	if q.FrameworkAttempt != nil && *q.FrameworkAttempt < current || slices.ContainsFunc(attempts, q.endsWith) {
		r.finish()
	}
	r.findTails(ctx)
	return r, nil
}

// endsWith reports whether an attempt has ended, and is the only one that the query can select.
func (q LogQuery) endsWith(s sighting) bool {
	return !s.ended.IsZero() && q.TaskRole != "" && q.Index != nil && q.FrameworkAttempt != nil && q.Attempt != nil
}

func (r *logReading) reach(frameworkAttempt int) {
	if r.query.FrameworkAttempt == nil {
		r.mark.Reach(frameworkAttempt)
	}
}

// findTails fixes where the tails of running tasks begin before any line is given. Otherwise a query
// that resumed from an early line would look for them later, and skip what had been written in between.
func (r *logReading) findTails(ctx context.Context) {
	growing := slices.DeleteFunc(slices.Clone(r.sources), func(s *logSource) bool { return s.tail == 0 || !s.ended.IsZero() })
	var readers errgroup.Group
	readers.SetLimit(maxLogRequests)
	for _, s := range growing {
		readers.Go(func() error { return r.read(ctx, s, nil) })
	}
	_ = readers.Wait() // the first visit tries again, and reports
	for _, s := range growing {
		r.mark.Put(s.key, s.progress())
	}
}

// note adds an attempt or brings it up to date. With tail, one that is new is read from near its end.
func (r *logReading) note(s sighting, tail bool) {
	r.over = r.over || r.query.endsWith(s)
	if !s.placed() {
		if s.ended.IsZero() {
			r.mark.Expect(s.key)
		} else {
			r.mark.Close(s.key)
		}
		return
	}
	source := r.byID[s.taskID]
	if source == nil {
		progress, open := r.mark.Progress(s.key)
		if !open {
			progress.Tail = tail
			r.mark.Put(s.key, progress)
		}
		source = newLogSource(progress, r.mark.Tail)
		r.byID[s.taskID], r.sources = source, append(r.sources, source)
	}
	source.sighting, source.next = s, time.Time{}
	source.last = !s.ended.IsZero() || !r.query.Follow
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
	r.reach(s.FrameworkAttempt)
	// The status of an ended attempt can change once more, when its retry is called off.
	if r.query.matches(s) && r.mark.Wants(s.key) {
		r.note(s, false)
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
				source.err = r.read(ctx, source, chunks)
			})
		}
		wrote := false
		for chunk := range underWay[i%maxLogRequests] {
			wrote = true
			if !r.yieldLines(s, chunk) {
				return ErrReaderLeft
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

func (r *logReading) read(ctx context.Context, s *logSource, out chan<- logChunk) error {
	return r.hosts.try(s.host, func() error { return s.read(ctx, r.client.Sandbox(s.host, s.taskID), &r.query, out) })
}

// yieldLines returns what yield does.
func (r *logReading) yieldLines(s *logSource, c logChunk) bool {
	if c.err != nil {
		return r.yield(LogLine{}, &LogError{s.LogOrigin, c.err})
	}
	cursorAt, offset := r.mark.Lines(s.key, c.at, c.stream), &c.at.Offsets[c.stream]
	line := LogLine{LogOrigin: s.LogOrigin, Process: c.at.Process, Stream: logStreams[c.stream]}
	pieces := bytes.Lines(c.data)
	if r.joined {
		pieces = slices.Chunk(c.data, max(1, len(c.data)))
	}
	for data := range pieces {
		*offset += int64(len(data))
		text, whole := bytes.CutSuffix(data, []byte("\n"))
		line.Text, line.Partial = string(text), !whole
		if !r.query.NoCursors {
			line.Cursor = cursorAt(*offset)
		}
		if !r.yield(line, nil) {
			return false
		}
	}
	r.mark.Move(s.key, c.at)
	return true
}

// settle reports how a visit went, and plans the next if there is to be one. It returns what yield does.
func (r *logReading) settle(s *logSource, wrote bool) bool {
	r.mark.Put(s.key, s.progress())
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
	if s.ended.IsZero() {
		return true
	}
	marks := r.query.MarkEnds && !s.marked
	s.marked = s.marked || marks
	if err == nil || unknown {
		r.mark.Close(s.key)
	} else {
		r.mark.Put(s.key, s.progress()) // a query that resumes tries it again
	}
	end := LogLine{LogOrigin: s.LogOrigin, End: true}
	if marks && !r.query.NoCursors {
		end.Cursor = r.mark.Cursor()
	}
	return !marks || r.yield(end, nil)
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
