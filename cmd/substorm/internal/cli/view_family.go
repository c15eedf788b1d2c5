package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// family is a parent in a view. Each of its children that runs, a stage or a firing, is a subject within it.
type family[T spec.Object] struct {
	*narrator
	latest T
	// output, if set, is what to show of each child.
	output *framework.LogQuery
	// began is the time before which the end of a child is no news.
	began time.Time

	// news waits to be told, in order.
	news    []childNews
	running []runningChild
}

// childNews is the start of a child, or else its end.
type childNews struct {
	name  string
	at    time.Time
	start func()
	// text tells of the end. by is when that is told even if the child's output has not all been shown.
	text string
	tone tone
	by   time.Time
}

type runningChild struct {
	name string
	subject
}

func newFamily[T spec.Object](n *narrator, parent T, output *framework.LogQuery) *family[T] {
	return &family[T]{narrator: n, latest: parent, output: output, began: cmp.Or(n.since, time.Now())}
}

// track starts the feed of the parent's changes. readNews says what has happened to the children since its last call.
func (f *family[T]) track(ctx context.Context, readNews func(T) []childNews) {
	ref := f.latest.Meta().Ref()
	f.watch(ctx, f.narrator, func(bool) error {
		for change, err := range f.state.service.Track(ctx, ref) {
			if err != nil {
				return err
			}
			parent := change.Object.(T)
			news := readNews(parent)
			slices.SortStableFunc(news, func(a, b childNews) int { return a.at.Compare(b.at) })
			// The view goes on until the news has been told.
			f.post(ctx, func() { f.latest, f.news, f.reading = parent, append(f.news, news...), f.reading+len(news) })
			if parent.Finished() {
				break
			}
		}
		return nil
	})
}

// show has the view follow a child, whose lines bear a label.
func (f *family[T]) show(ctx context.Context, name, label string, child spec.Object) {
	n, output := f.newNarrator(label, ""), f.output
	if _, isSearch := child.(*spec.Experiment); isSearch && !f.showsTrials {
		output = nil
	}
	n.isPart = true
	shown := runningChild{name, faceOf(child).subject(n, output)}
	shown.open(ctx)
	f.running = append(f.running, shown)
}

func (f *family[T]) tell(now time.Time) {
	for _, child := range f.running {
		child.tell(now)
	}
	for len(f.news) > 0 && f.tellNext(f.news[0], now) {
		f.news = f.news[1:]
		f.reading--
	}
}

// tellNext reports false for the end of a child whose output is still coming.
func (f *family[T]) tellNext(n childNews, now time.Time) bool {
	if n.start != nil {
		n.start()
		return true
	}
	if i := slices.IndexFunc(f.running, func(r runningChild) bool { return r.name == n.name }); i >= 0 {
		if !f.running[i].isQuiet() && now.Before(n.by) {
			return false
		}
		f.running[i].tell(now.Add(time.Hour))
		// One that still has something to say stays, so that it is told.
		if f.running[i].isQuiet() {
			f.running = slices.Delete(f.running, i, i+1)
		}
	}
	f.say(n.tone, n.text)
	return true
}

func (f *family[T]) isQuiet() bool {
	return f.latest.Finished() && len(f.news) == 0 && len(f.running) == 0
}

func (f *family[T]) look(now time.Time) {
	for _, child := range f.running {
		child.look(now)
	}
	f.holdFor(f.latest, reasonsFor(f.latest, explain.WaitsOf(f.latest, explain.Input{Now: now})), now)
}

func (f *family[T]) printCounts(now time.Time) {
	for _, child := range f.running {
		child.printCounts(now)
	}
}
