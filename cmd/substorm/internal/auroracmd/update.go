package auroracmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

var updateCommands = []command{
	{use: "start FILE [INSTANCES]", short: "Create or change a service a few instances at a time",
		flags: "no-wait timeout pulse message", accept: acceptUpdate, run: startUpdate},
	{use: "list [SCOPE]", short: "List updates, the last to change first", flags: "status user", run: listUpdates},
	{use: "info KEY [ID]", short: "Show an update with its events", run: onUpdate(showUpdate)},
	{use: "wait KEY [ID]", short: "Wait for an update's end", flags: "timeout pulse", run: onUpdate(func(c *call, key realis.UpdateKey) error {
		return c.followUpdate(key, realis.UpdateRolledForward)
	})},
	{use: "pause KEY [ID]", short: "Hold an update where it is", flags: "message", run: onUpdate(func(c *call, key realis.UpdateKey) error {
		return c.showSteered(key, c.PauseUpdate(c.ctx, key, c.message))
	})},
	{use: "resume KEY [ID]", short: "Let a paused update go on", flags: "no-wait timeout pulse message", run: onUpdate(resumeUpdate)},
	{use: "abort KEY [ID]", short: "End an update where it is", flags: "message", run: onUpdate(func(c *call, key realis.UpdateKey) error {
		return c.showSteered(key, c.AbortUpdate(c.ctx, key, c.message))
	})},
	{use: "rollback KEY [ID]", short: "Turn an active update around", flags: "no-wait timeout message", run: onUpdate(rollBackUpdate)},
	{use: "pulse KEY [ID]", short: "Let an update that needs pulses move for a while", run: onUpdate(pulseUpdate)},
}

// onUpdate finds the update that ID names, or else the job's active one, or else its latest.
func onUpdate(run func(*call, realis.UpdateKey) error) func(*call) error {
	return func(c *call) error {
		q, what := realis.UpdateQuery{Job: c.key}, "of "+c.key.String()
		if len(c.words) > 0 {
			q.Key, what = realis.UpdateKey{Job: c.key, ID: c.words[0]}, c.words[0]+" "+what
		}
		updates, err := c.Updates(c.ctx, q)
		if err != nil {
			return err
		}
		if len(updates) == 0 {
			return usagef("the scheduler has no update %s", what)
		}
		active := slices.IndexFunc(updates, func(u realis.UpdateSummary) bool { return u.Status.Active() })
		chosen := updates[max(active, 0)]
		err = run(c, chosen.Key)
		if refusal, refused := errors.AsType[*realis.SchedulerError](err); refused && refusal.Code == realis.CodeInvalidRequest && active < 0 {
			return usagef("update %s has ended as %s, so it cannot be changed; start another with 'substorm aurora update start'", chosen.Key.ID, chosen.Status)
		}
		return err
	}
}

func acceptUpdate(c *call) error {
	switch {
	case c.file.Job.CronSchedule != "":
		return usagef("%s is a cron job; change it with 'substorm aurora cron schedule'", c.key)
	case !c.file.Job.Task.Service:
		return usagef("%s is not a service, and Aurora updates only services; set service to true in the file", c.key)
	case c.instances != nil:
		c.file.Settings.Only = realis.RangesOf(c.instances)
	}
	var err error
	c.update, err = c.file.Update()
	return err
}

func startUpdate(c *call) error {
	key, started, err := c.StartUpdate(c.ctx, c.update, c.message)
	if !started {
		return c.done(err, "%s is already as the file says, so there is no update.", c.key)
	}
	c.Note(fmt.Sprintf("Started update %s of %s.", key.ID, key.Job))
	return c.followForward(key, c.file.Settings)
}

func resumeUpdate(c *call, key realis.UpdateKey) error {
	details, err := c.UpdateDetails(c.ctx, key)
	if err == nil {
		err = c.ResumeUpdate(c.ctx, key, c.message)
	}
	switch {
	case err != nil:
		return err
	case details.Status == realis.UpdateRollBackPaused:
		return c.followUpdate(key, realis.UpdateRolledBack)
	}
	return c.followForward(key, details.Settings)
}

func rollBackUpdate(c *call, key realis.UpdateKey) error {
	if err := c.RollBackUpdate(c.ctx, key, c.message); err != nil {
		return err
	}
	return c.followUpdate(key, realis.UpdateRolledBack)
}

func pulseUpdate(c *call, key realis.UpdateKey) error {
	taken, err := c.PulseUpdate(c.ctx, key)
	if err == nil && !taken {
		err = usagef("update %s takes no pulses: it has ended, or needs none", key.ID)
	}
	return c.showSteered(key, err)
}

// followForward stops at a pause only if the update asks for one after each batch. Anybody else's pause is no success.
func (c *call) followForward(key realis.UpdateKey, settings realis.UpdateSettings) error {
	if settings.AutoPause {
		return c.followUpdate(key, realis.UpdateRollForwardPaused)
	}
	return c.followUpdate(key, realis.UpdateRolledForward)
}

func (c *call) followUpdate(key realis.UpdateKey, goal realis.UpdateStatus) error {
	var err error
	if !c.noWait {
		err = c.wait(func(ctx context.Context) string { return c.updateProgress(ctx, key) }, func(ctx context.Context) error {
			_, err := c.WaitUpdate(ctx, key, goal)
			return err
		})
	}
	return cmp.Or(err, c.showUpdateAfter(key, err != nil))
}

// updateProgress also sends the pulses, since it runs at each look at the update. One that fails is made up for by the next.
func (c *call) updateProgress(ctx context.Context, key realis.UpdateKey) string {
	if c.pulse {
		if _, err := c.PulseUpdate(ctx, key); err != nil {
			return "; a pulse failed: " + err.Error()
		}
	}
	details, err := c.UpdateDetails(ctx, key)
	if err != nil {
		return ""
	}
	text := "; " + progressOf(details)
	if details.Status.AwaitingPulse() && !c.pulse {
		text += "; it needs 'update pulse', or --pulse"
	}
	return text + c.whyPending(ctx)
}

func progressOf(u realis.UpdateDetails) string {
	updated, total := u.Progress()
	return fmt.Sprintf("%d of %d instances updated", updated, total)
}

func (c *call) showSteered(key realis.UpdateKey, err error) error {
	if err != nil {
		return err
	}
	return c.showUpdateAfter(key, false)
}

// showUpdateAfter shows an update on which the command has acted. A failure to read it is only a warning.
func (c *call) showUpdateAfter(key realis.UpdateKey, withEvents bool) error {
	ctx, cancel := context.WithTimeout(c.ctx, lastLook)
	defer cancel()
	details, err := c.UpdateDetails(ctx, key)
	if err != nil {
		c.cannotShow(err)
		return nil
	}
	return c.printUpdate(details, withEvents)
}

func showUpdate(c *call, key realis.UpdateKey) error {
	details, err := c.UpdateDetails(c.ctx, key)
	if err != nil {
		return err
	}
	return c.printUpdate(details, true)
}

func (c *call) printUpdate(u realis.UpdateDetails, withEvents bool) error {
	rows := [][]string{line("Update %s of %s is %s: %s.", u.Key.ID, u.Key.Job, u.Status, progressOf(u))}
	if u.Status == realis.UpdateRollForwardPaused || u.Status == realis.UpdateRollBackPaused {
		rows = append(rows, line("It has not ended. Go on with 'substorm aurora update resume %s'.", u.Key.Job))
	}
	if !withEvents {
		return c.print(u, rows...)
	}
	rows = append(rows, strings.Fields("TIME INSTANCE EVENT USER MESSAGE"))
	type event struct {
		at    time.Time
		cells []string
	}
	var events []event
	for _, e := range u.Events {
		events = append(events, event{e.Time, row(stamp(e.Time), "", e.Status, e.User, e.Message)})
	}
	for _, e := range u.InstanceEvents {
		events = append(events, event{e.Time, row(stamp(e.Time), e.Instance, e.Action, "", e.Message)})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	for _, e := range events {
		rows = append(rows, e.cells)
	}
	return c.print(u, rows...)
}

func listUpdates(c *call) error {
	q := realis.UpdateQuery{Role: c.scopeRole(), Job: c.key, User: c.user, Statuses: statesOf(c.states, realis.ActiveUpdateStatuses())}
	updates, err := c.Updates(c.ctx, q)
	updates = inScope(c, updates, func(u realis.UpdateSummary) realis.JobKey { return u.Key.Job })
	return printList(c, updates, err, "JOB ID STATUS USER STARTED CHANGED", func(u realis.UpdateSummary) []string {
		return row(u.Key.Job, u.Key.ID, u.Status, u.User, stamp(u.Created), stamp(u.Modified))
	})
}
