package collect

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// following finds the attempts of one Framework's primary task in the Store, and has a reader for each.
// After any error it is thrown away, and another begins from what is stored.
type following struct {
	*Collector
	uid      string
	source   *source
	revision int64
	complete bool
	timeout  time.Duration
	// attempts are oldest first, and those that the Store keeps.
	attempts []*attempt
}

type attempt struct {
	// first is the Reading from which the reader starts. Its Version is 0 until it is stored.
	first store.Reading
	fate  fate
	// done is set once the Reading is final.
	done bool

	// These are set once it has a reader.
	told fate
	news chan fate
	stop context.CancelFunc
}

type outcome struct {
	of  *attempt
	err error
}

// run returns nil once the collection is closed.
func (f *following) run(ctx context.Context, stored []store.Reading) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	news, unsubscribe := f.Subscribe(store.Itself(f.uid))
	defer unsubscribe()

	for _, r := range stored {
		f.attempts = append(f.attempts, &attempt{first: r, fate: fate{ran: len(r.Series) > 0}, done: r.State != spec.MetricsCollecting})
	}
	outcomes := make(chan outcome)
	for {
		if removed, err := f.look(ctx); err != nil || removed {
			return err
		}
		for _, a := range f.attempts {
			if err := f.attend(ctx, a, &readers, outcomes); err != nil {
				return err
			}
		}
		if f.complete && !slices.ContainsFunc(f.attempts, func(a *attempt) bool { return !a.done }) {
			return f.close(ctx)
		}
		select {
		case o := <-outcomes:
			o.of.done = true
			if o.err != nil && slices.Contains(f.attempts, o.of) {
				return o.err
			}
		case <-news:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// look takes in what has been stored of the Framework since the last look.
func (f *following) look(ctx context.Context) (removed bool, err error) {
	changes, err := f.Store.Since(ctx, f.uid, f.revision)
	if err != nil || changes.Head.Removed {
		return err == nil, err
	}
	s := &changes.Framework().Spec
	if f.source == nil {
		f.source, err = newSource(s)
		if err != nil {
			return false, err
		}
	}
	f.revision, f.complete = changes.Head.Revision, changes.Head.Finished
	if seconds := s.Metrics.TimeoutSeconds; seconds != nil {
		f.timeout = time.Duration(*seconds) * time.Second
	}
	sightIfPrimary := func(t *spec.TaskAttempt) {
		if t.Index == 0 && t.TaskRoleName == s.Metrics.TaskRole {
			f.sight(t)
		}
	}
	for i := range changes.Ended.Tasks {
		sightIfPrimary(&changes.Ended.Tasks[i])
	}
	for _, t := range changes.Tasks {
		sightIfPrimary(t)
	}
	for i, a := range f.attempts {
		last := f.attempts[len(f.attempts)-1]
		a.fate.ended = a.fate.ended || f.complete || i < len(f.attempts)-1
		// A lost agent must not hold up the result that another attempt has delivered.
		a.fate.patience = f.timeout
		if f.complete && last.done {
			a.fate.patience = min(f.timeout, observerLag)
		}
	}
	return false, nil
}

func (f *following) sight(t *spec.TaskAttempt) {
	status := &t.AttemptStatus
	if status.Host == "" || status.AuroraTaskID == "" {
		return
	}
	i := slices.IndexFunc(f.attempts, func(a *attempt) bool { return a.first.AuroraTaskID == status.AuroraTaskID })
	if i < 0 {
		r := store.Reading{
			AuroraTaskID: status.AuroraTaskID, Host: status.Host, State: spec.MetricsCollecting,
			FrameworkAttemptID: t.FrameworkAttemptID, Generation: t.Generation, TaskAttemptID: status.ID,
		}
		if len(f.attempts) == store.KeptAttempts {
			oldest := f.attempts[0]
			if isBefore(&r, &oldest.first) { // the history has it still, and the collection no longer
				return
			}
			f.attempts = slices.Delete(f.attempts, 0, 1)
			if oldest.stop != nil {
				oldest.stop()
			}
		}
		i, f.attempts = len(f.attempts), append(f.attempts, &attempt{first: r})
	}
	outcome, known := status.CompletionStatus, &f.attempts[i].fate
	failedByItself := outcome != nil && outcome.Exit != nil
	known.ran = known.ran || !status.RunTime.IsZero() || outcome.Succeeded() || failedByItself
	known.ended = known.ended || t.State == spec.StateAttemptCompleted || t.State == spec.StateCompleted
	known.exited = failedByItself && outcome.Exit.Process == f.source.process && !wasCutShort(outcome.Exit.Code)
}

// wasCutShort reports whether a signal or a time limit ended a process.
func wasCutShort(exitCode int) bool {
	return exitCode > 128 && exitCode <= 128+64 || exitCode == spec.CodeTimedOut
}

func isBefore(a, b *store.Reading) bool {
	return cmp.Or(cmp.Compare(a.FrameworkAttemptID, b.FrameworkAttemptID), cmp.Compare(a.Generation, b.Generation),
		cmp.Compare(a.TaskAttemptID, b.TaskAttemptID)) < 0
}

// attend gives an attempt a reader, or tells the one that it has what is new.
func (f *following) attend(ctx context.Context, a *attempt, readers *sync.WaitGroup, outcomes chan<- outcome) error {
	switch {
	case a.done:
	case a.news == nil:
		r := &reader{Collector: f.Collector, source: f.source, uid: f.uid, news: make(chan fate, 1), task: a.fate, stored: &a.first}
		if a.first.Version == 0 { // here, and not by the reader, so that the attempts are stored in order
			if err := r.save(ctx, newBatch(&a.first)); err != nil {
				return err
			}
		}
		reading, stop := context.WithCancel(ctx)
		a.told, a.news, a.stop = a.fate, r.news, stop
		readers.Go(func() {
			defer stop()
			select {
			case outcomes <- outcome{a, r.run(reading)}:
			case <-ctx.Done():
			}
		})
	case a.fate != a.told:
		select {
		case <-a.news:
		default:
		}
		a.told = a.fate
		a.news <- a.fate
	}
	return nil
}

func (f *following) close(ctx context.Context) error {
	if err := f.Store.CloseCollection(ctx, f.uid); err != nil {
		return err
	}
	// The TTL has waited for this, and nothing may be left running to see to it.
	_, err := f.Store.Expire(ctx, time.Now())
	return err
}
