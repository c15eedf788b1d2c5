package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"syscall"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	frameInterval = 100 * time.Millisecond
	// reasonInterval paces the search for reasons to wait.
	reasonInterval = 500 * time.Millisecond
	// After an interruption, lastWords bounds the wait for output and metrics once the tasks have ended.
	lastWords = time.Second
)

// view follows some work to its end and shows what happens. All that it shows
// passes through one goroutine, that of follow.
type view struct {
	*app
	api      framework.API
	signals  *interruptions
	console  *console
	subjects []subject

	feeds   sync.WaitGroup
	updates chan func()
	// watching and reading count the feeds of changes, and of output or metrics, that have not ended.
	watching, reading int
	failure           error

	// showsTrials has the output of a stage's trials shown too.
	showsTrials bool

	hurries chan string
	hurried bool
	// dropsOutput is set once the user has been told that there was no room for output.
	dropsOutput bool
	// since, if set, is when this process began to drive. The ends of attempts from then on are all told.
	since time.Time
	// nextLook is when the subjects next look for reasons to wait.
	nextLook time.Time
}

// subject is something that a view follows. Its methods run on follow's goroutine, or after it.
type subject interface {
	// open starts its feeds.
	open(ctx context.Context)
	// tell prints the remarks that are due.
	tell(now time.Time)
	// look brings its reasons to wait up to date.
	look(now time.Time)
	// progress returns the lines that a terminal keeps up to date.
	progress(now time.Time) []string
	// isQuiet reports whether it has ended and all its output has been shown.
	isQuiet() bool
	// printCounts stands in for progress in a pipe.
	printCounts(now time.Time)
	// conclude shows how it has ended, and returns a silentExit unless that was a success.
	conclude(ctx context.Context, readsOutput bool) error
}

func (a *app) newView(api framework.API, signals *interruptions) *view {
	return &view{
		app: a, api: api, signals: signals, console: newConsole(a.textOutput()),
		updates: make(chan func(), 256), hurries: make(chan string, 1),
	}
}

// add has the view follow an object, and its output if there is a query.
func (v *view) add(o spec.Object, opening string, output *framework.LogQuery) {
	v.subjects = append(v.subjects, faceOf(o).subject(v.newNarrator(v.nameIn(*o.Meta()), opening), output))
}

// hurry tells the user that the work is being stopped. It may be called once, from any goroutine.
func (v *view) hurry(message string) { v.hurries <- message }

// follow returns nil when every subject is complete and its output has been shown.
func (v *view) follow(ctx context.Context) error {
	defer v.feeds.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer v.finish()

	for _, s := range v.subjects {
		s.open(ctx)
	}
	frames := time.NewTicker(frameInterval)
	defer frames.Stop()
	var enough <-chan time.Time
	for v.watching+v.reading > 0 && !isDenial(v.failure) {
		if v.watching == 0 && v.hurried && enough == nil {
			enough = time.After(lastWords)
		}
		select {
		case update := <-v.updates:
			update()
		case message := <-v.hurries:
			v.hurried = true
			v.console.note(warning, message)
		case now := <-frames.C:
			v.frame(now)
		case <-enough:
			return v.failure
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return v.failure
}

// post has update run on follow's goroutine.
func (v *view) post(ctx context.Context, update func()) {
	select {
	case v.updates <- update:
	case <-ctx.Done():
	}
}

// watch starts a feed of changes. It rides out a store that fails for a while, since leaving would end the controller too.
func (v *view) watch(ctx context.Context, n *narrator, feed func(first bool) error) {
	v.watching++
	v.feeds.Go(func() {
		err := feed(true)
		for trouble := ""; err != nil && !errors.Is(err, framework.ErrNotFound) && !errors.Is(err, framework.ErrClosed) && !isDenial(err) && ctx.Err() == nil; {
			if text := err.Error(); text != trouble && !errors.Is(err, framework.ErrServerUnavailable) { // which is a reason to wait
				trouble = text
				v.post(ctx, func() { n.say(warning, "cannot read the state, and will try again: "+text) })
			}
			if err = pause(ctx, time.Second); err == nil {
				err = feed(false)
			}
		}
		if errors.Is(err, framework.ErrNotFound) {
			err = nil // it has been deleted, which conclude tells
		}
		v.post(ctx, func() { v.watching, v.failure = v.watching-1, errors.Join(v.failure, err) })
	})
}

// isDenial reports whether a server has turned the user away, which no second try mends.
func isDenial(err error) bool {
	return errors.Is(err, framework.ErrUnauthenticated) || errors.Is(err, framework.ErrForbidden)
}

// linger starts a feed that an interrupted view waits only a moment for.
func (v *view) linger(ctx context.Context, feed func()) {
	v.reading++
	v.feeds.Go(func() {
		feed()
		v.post(ctx, func() { v.reading-- })
	})
}

// read starts a feed of a Framework's output.
func (v *view) read(ctx context.Context, n *narrator, ref string, q framework.LogQuery, show func(framework.LogLine), ended func()) {
	v.linger(ctx, func() {
		for line, err := range lastingLogs(ctx, v.api, ref, q) {
			v.post(ctx, func() {
				if err == nil {
					show(line)
				} else if !n.unreadable && !errors.Is(err, framework.ErrNotFound) && !isDenial(err) {
					n.unreadable = true
					n.say(warning, fmt.Sprintf("some output cannot be shown: %v%s", err, observerHint(err)))
				}
			})
		}
		v.post(ctx, ended)
	})
}

// lastingLogs goes on from its last line however long a server is away.
func lastingLogs(ctx context.Context, api framework.API, ref string, q framework.LogQuery) iter.Seq2[framework.LogLine, error] {
	return func(yield func(framework.LogLine, error) bool) {
		for {
			away := false
			for line, err := range api.Logs(ctx, ref, q) {
				q.After = cmp.Or(line.Cursor, q.After)
				if away = errors.Is(err, framework.ErrServerUnavailable); !away && !yield(line, err) {
					return
				}
			}
			if !away || pause(ctx, time.Second) != nil {
				return
			}
		}
	}
}

// frame brings the console up to date.
func (v *view) frame(now time.Time) {
	look := now.After(v.nextLook)
	if look {
		v.nextLook = now.Add(reasonInterval)
	}
	var progress []string
	for _, s := range v.subjects {
		s.tell(now)
		if look {
			s.look(now)
		}
		if v.console.live {
			progress = append(progress, s.progress(now)...)
		} else {
			s.printCounts(now)
		}
	}
	v.flush(progress)
}

// finish shows what has been held back, and clears the live progress.
func (v *view) finish() {
	for _, s := range v.subjects {
		s.tell(time.Now().Add(time.Hour))
	}
	v.console.endLine()
	v.flush(nil)
}

// conclude shows how each subject has ended, and returns the verdict on all.
func (v *view) conclude(ctx context.Context, readsOutput bool) (verdict error) {
	for _, s := range v.subjects {
		if err := s.conclude(ctx, readsOutput); isA[silentExit](err) {
			verdict = err
		} else if err != nil {
			return err
		}
	}
	return verdict
}

// flush takes a failed write for a hang-up, unless it is for lack of room: that is no reason to end or leave the work.
func (v *view) flush(progress []string) {
	switch err := v.console.flush(progress); {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		if v.console.err = nil; !v.dropsOutput {
			v.dropsOutput = true
			v.warnf("output is dropped while there is no room for it, and the work goes on: %v", err)
		}
	case err != nil:
		v.signals.hangUp()
	}
}
