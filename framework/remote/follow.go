package remote

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Wait returns an object once it has finished. The error is then nil if it succeeded, and otherwise wraps framework.ErrFailed.
func (c *Client) Wait(ctx context.Context, name string) (spec.Object, error) {
	final, err := outcome(ctx, c, wire.Wait, name)
	return final.Value, err
}

// WaitForUpdate returns a Framework's summary once no update, restart or rollback is under way.
func (c *Client) WaitForUpdate(ctx context.Context, name string) (*spec.Framework, error) {
	return outcome(ctx, c, wire.WaitForUpdate, name)
}

// WaitMetrics returns a Framework's metrics once they are all in.
func (c *Client) WaitMetrics(ctx context.Context, name string) (*spec.MetricsStatus, error) {
	return outcome(ctx, c, wire.WaitMetrics, name)
}

func changeOf(a arrival[wire.Change]) framework.Change {
	return framework.Change{Type: a.item.Type, Object: a.item.Object.Value, Cursor: a.cursor}
}

// Track reports the summary of one run at once, after each change, and every poll interval or so.
// The objects of one generation are made from each other and share their spec, so Clone one before you change it.
func (c *Client) Track(ctx context.Context, name string) iter.Seq2[framework.Change, error] {
	return sequence(func(yield func(framework.Change, error) bool) error {
		var before spec.Object
		var fault error
		err := follow(ctx, c, wire.Track, name, wire.TrackInput{Brief: true}, func(a arrival[wire.Change]) bool {
			if err := a.item.FillIn(before); err != nil {
				fault = c.unavailable("its reply cannot be read: %v", err)
				return false
			}
			before = a.item.Object.Value
			return yield(changeOf(a), nil) && a.item.Type != framework.ChangeRemoved
		})
		return cmp.Or(fault, err)
	})
}

// Watch reports the changes to the objects that the caller may read.
func (c *Client) Watch(ctx context.Context, options framework.WatchOptions) iter.Seq2[framework.Change, error] {
	return sequence(func(yield func(framework.Change, error) bool) error {
		// The objects that a watch begins with have no cursors, so they are held back until there is one to resume from.
		var held []framework.Change
		caughtUp := false
		return follow(ctx, c, wire.Watch, "", options, func(a arrival[wire.Change]) bool {
			if a.first {
				held = nil
			}
			if a.item.Type == framework.ChangeCaughtUp && caughtUp {
				return true
			}
			caughtUp = caughtUp || a.item.Type == framework.ChangeCaughtUp
			if held = append(held, changeOf(a)); a.cursor == "" {
				return true
			}
			ready := held
			held = nil
			return !slices.ContainsFunc(ready, func(change framework.Change) bool { return !yield(change, nil) })
		})
	})
}

// Events reports a snapshot of a Framework and then its changes, until it is complete.
func (c *Client) Events(ctx context.Context, name string) iter.Seq2[framework.Event, error] {
	return sequence(func(yield func(framework.Event, error) bool) error {
		return follow(ctx, c, wire.WatchEvents, name, wire.Resumable{}, func(a arrival[wire.Events]) bool {
			complete := a.item.Framework.Finished()
			for _, e := range a.item.Events {
				if !yield(framework.Event{Type: e.Type, Framework: a.item.Framework, Task: e.Task, Attempt: e.Attempt}, nil) {
					return false
				}
			}
			return !complete
		})
	})
}

// WatchTrials reports an Experiment and then its changes, until it has finished.
func (c *Client) WatchTrials(ctx context.Context, name string) iter.Seq2[framework.TrialEvent, error] {
	return sequence(func(yield func(framework.TrialEvent, error) bool) error {
		return follow(ctx, c, wire.WatchTrials, name, wire.Resumable{}, func(a arrival[framework.TrialEvent]) bool {
			finished := a.item.Experiment.Finished()
			return yield(*a.item, nil) && !finished
		})
	})
}

// Logs reads the output of a Framework's tasks. After a *framework.LogError it goes on with the other tasks.
func (c *Client) Logs(ctx context.Context, name string, q framework.LogQuery) iter.Seq2[framework.LogLine, error] {
	// It takes cursors to resume. If the caller wants none, one for many lines is enough.
	in := wire.LogsInput{LogQuery: q, Joined: q.NoCursors}
	in.NoCursors = false
	return sequence(func(yield func(framework.LogLine, error) bool) error {
		// An error has no cursor, so a resumed stream may tell of it again.
		told, toldBeforeBreak := map[string]bool{}, map[string]bool{}
		return follow(ctx, c, wire.Logs, name, in, func(a arrival[wire.LogLine]) bool {
			if a.first {
				maps.Copy(toldBeforeBreak, told)
			}
			if q.NoCursors {
				a.cursor = ""
			}
			line, err := a.item.Value(a.cursor)
			if err == nil {
				return yieldEach(line, yield)
			}
			told[err.Error()] = true
			return toldBeforeBreak[err.Error()] || yield(line, err)
		})
	})
}

// yieldEach takes apart lines that have come as one.
func yieldEach(joined framework.LogLine, yield func(framework.LogLine, error) bool) bool {
	for line, more := joined, true; more; {
		line.Text, joined.Text, more = strings.Cut(joined.Text, "\n")
		line.Partial = joined.Partial && !more
		if !yield(line, nil) {
			return false
		}
	}
	return true
}

// WatchEndpoints gives a Framework's healthy tasks as a first change, and then each change to them.
func (c *Client) WatchEndpoints(ctx context.Context, name, taskRole string) iter.Seq2[framework.EndpointChange, error] {
	return sequence(func(yield func(framework.EndpointChange, error) bool) error {
		given, begun := endpointSet{}, false
		return follow(ctx, c, wire.WatchEndpoints, name, wire.EndpointsInput{TaskRole: taskRole}, func(a arrival[framework.EndpointChange]) bool {
			change := *a.item
			if a.first && begun {
				if change = given.changeTo(change.Added); len(change.Added)+len(change.Removed) == 0 {
					return true
				}
			}
			given.apply(change)
			begun = true
			return yield(change, nil)
		})
	})
}

// endpointSet has what a watch has given. Each connection begins with all the endpoints, of which only the difference is news.
type endpointSet map[framework.LogOrigin]framework.Endpoint

func (s endpointSet) apply(change framework.EndpointChange) {
	for _, e := range change.Removed {
		delete(s, e.LogOrigin)
	}
	for _, e := range change.Added {
		e.Ports = maps.Clone(e.Ports)
		s[e.LogOrigin] = e
	}
}

func (s endpointSet) changeTo(all []framework.Endpoint) (change framework.EndpointChange) {
	gone := maps.Clone(s)
	for _, e := range all {
		if reflect.DeepEqual(gone[e.LogOrigin], e) {
			delete(gone, e.LogOrigin)
		} else {
			change.Added = append(change.Added, e)
		}
	}
	change.Removed = slices.SortedFunc(maps.Values(gone), func(a, b framework.Endpoint) int {
		return cmp.Or(cmp.Compare(a.TaskRole, b.TaskRole), cmp.Compare(a.Index, b.Index))
	})
	return change
}
