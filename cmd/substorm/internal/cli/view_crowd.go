package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
)

const (
	// fewFrameworks is the number up to which each Framework has a watch, and lines, of its own.
	fewFrameworks = 32
	// explainedFailures is how many of a crowd's failures are gone into at the end.
	explainedFailures = 3
)

// crowd is many Frameworks in a view, followed together by their summaries.
type crowd struct {
	*narrator
	members []*framework.Framework
	// whole has, by UID, the final Frameworks whose tasks are needed.
	whole  map[string]*framework.Framework
	ration ration
}

func (v *view) addCrowd(members []*framework.Framework, opening string) {
	v.subjects = append(v.subjects, &crowd{
		narrator: v.newNarrator(count(len(members), "Framework"), opening), members: members, whole: map[string]*framework.Framework{},
	})
}

func (c *crowd) open(ctx context.Context) {
	unfinished := map[string]int{} // places among the members, by Ref
	for i, f := range c.members {
		unfinished[f.Metadata.Ref()] = i
	}
	c.watch(ctx, c.narrator, func(bool) error {
		for change, err := range c.api.Watch(ctx, framework.WatchOptions{}) {
			switch {
			case err != nil:
			case change.Type == framework.ChangeCaughtUp:
				err = c.catchUp(ctx, unfinished)
			default:
				err = c.pass(ctx, change, unfinished)
			}
			if err != nil {
				return err
			}
			if len(unfinished) == 0 {
				break
			}
		}
		c.post(ctx, func() { c.awaitMetrics(ctx) })
		return nil
	})
}

// awaitMetrics keeps the view, and so the controller, going until those of every member are in.
func (c *crowd) awaitMetrics(ctx context.Context) {
	c.linger(ctx, func() {
		for _, f := range c.members {
			if f.Spec.Metrics != nil && f.Finished() {
				_, _ = c.api.WaitMetrics(ctx, framework.Ref(f)) // status tells of any that are missing
			}
		}
	})
}

// catchUp looks at each member, since the watch says nothing of one that was removed or run again before it began.
func (c *crowd) catchUp(ctx context.Context, unfinished map[string]int) error {
	for ref := range unfinished {
		for change, err := range c.api.Track(ctx, ref) {
			if err == nil {
				err = c.pass(ctx, change, unfinished)
			}
			if errors.Is(err, framework.ErrNotFound) {
				delete(unfinished, ref)
			} else if err != nil {
				return err
			}
			break
		}
	}
	return nil
}

// pass hands the view a change to an unfinished member, and takes out one that has ended.
func (c *crowd) pass(ctx context.Context, change framework.Change, unfinished map[string]int) (err error) {
	ref := change.Object.Meta().Ref()
	i, isMember := unfinished[ref]
	if !isMember {
		return nil
	}
	f := change.Object.(*framework.Framework)
	var whole *framework.Framework
	if f.Finished() && (c.shared.json() || !f.Status.Succeeded()) {
		if whole, err = c.finalOf(ctx, c.api, ref); unlessGone(err) != nil {
			return err
		}
	}
	if f.Finished() || change.Type == framework.ChangeRemoved {
		delete(unfinished, ref)
	}
	c.post(ctx, func() { c.take(i, f, whole) })
	return nil
}

func (c *crowd) take(i int, f, whole *framework.Framework) {
	if c.members[i] = f; whole != nil {
		c.whole[f.Metadata.UID] = whole
	}
	if explain.PhaseOf(f) != explain.Failed {
		return
	}
	if c.tell(time.Now()); c.ration.allows(true) {
		outcome := f.Status.AttemptStatus.CompletionStatus
		c.console.note(bad, c.nameOf(f)+" "+verdictText(outcome)+causeText(outcome))
	}
}

func (c *crowd) tell(now time.Time) {
	if untold, _ := c.ration.renew(now); untold > 0 {
		c.say(bad, fmt.Sprint(untold, " more failed"))
	}
}

func (c *crowd) look(now time.Time) {
	var reasons []reason
	if i := slices.IndexFunc(c.members, func(f *framework.Framework) bool { return !f.Finished() && f.Status.Paused != "" }); i >= 0 {
		reasons = whyPaused(c.members[i])
	}
	c.hold(reasons, now)
}

// tally counts the members as if each were one task.
func (c *crowd) tally() (counts framework.TaskCounts) {
	for _, f := range c.members {
		switch explain.PhaseOf(f) {
		case explain.Succeeded:
			counts.Succeeded++
		case explain.Failed:
			counts.Failed++
		case explain.Stopped:
			counts.Stopped++
		case explain.Stopping, explain.Deleting:
			counts.Stopping++
		case explain.Retrying:
			counts.Retrying++
		case explain.Running, explain.Finishing:
			counts.Running++
		default:
			counts.Pending++
		}
	}
	return counts
}

func (c *crowd) printCounts(now time.Time) {
	if now.After(c.nextCount) {
		c.sayCounts("", countsText(c.tally()), now)
	}
}

func (c *crowd) progress(now time.Time) []string {
	counts := c.tally()
	head := fmt.Sprintf("%s  %s", c.console.paint(strong, c.name), span(now.Sub(c.since)))
	return append([]string{head, "  " + c.console.bar(counts) + "  " + countsText(counts)}, c.reasonLines()...)
}

func (c *crowd) conclude(ctx context.Context, readsOutput bool) error {
	var failed []*framework.Framework
	for _, f := range c.members {
		f = cmp.Or(c.whole[f.Metadata.UID], f)
		if explain.PhaseOf(f) == explain.Failed {
			failed = append(failed, f)
		}
		for _, line := range outdatedLines(f) {
			c.console.note(warning, c.nameOf(f)+": "+line)
		}
		if c.shared.json() {
			metrics, _ := metricsOf(ctx, c.api, f) // the record may have been removed
			if err := printFramework(c.stdout, f, metrics); err != nil {
				return err
			}
		}
	}
	counts, took := c.tally(), span(time.Since(c.since))
	if counts.Succeeded == len(c.members) {
		c.console.note(good, fmt.Sprintf("%s succeeded in %s", c.name, took))
		c.flush(nil)
		return nil
	}
	for _, f := range failed[:min(len(failed), explainedFailures)] {
		_ = c.showOutcome(ctx, f, readsOutput) // it is known to have failed
	}
	text := []string{fmt.Sprintf("%s ended after %s: %s", c.name, took, countsText(counts))}
	if len(failed) > explainedFailures {
		text = append(text, "'substorm list --state Failed' has all the failures")
	}
	c.notef("%s", strings.Join(text, "; "))
	return silentExit(exitFailed)
}

func (c *crowd) isQuiet() bool { return c.watching == 0 }
