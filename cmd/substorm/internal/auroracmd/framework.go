package auroracmd

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/strays"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

var frameworkCommands = []command{
	{use: "list [NAME]", short: "List the jobs and fences that Frameworks have at Aurora", flags: "owner", run: func(c *call) error {
		found, err := c.frameworks()
		if err != nil {
			return err
		}
		return c.printFrameworks(found)
	}},
	{use: "stop NAME", short: "Kill a Framework's jobs, and remove its fences", flags: "owner all force no-wait timeout", timeout: usualTimeout, run: stopFrameworks},
}

// frameworks returns those that meet NAME, which may be a pattern, and the flags.
func (c *call) frameworks() ([]strays.Framework, error) {
	pattern := "*/*"
	if len(c.words) > 0 {
		pattern = c.Qualify(c.words[0])
	}
	found, err := strays.List(c.ctx, c.Client, c.role)
	return slices.DeleteFunc(append([]strays.Framework{}, found...), func(f strays.Framework) bool {
		matches, _ := path.Match(pattern, f.Key) // a bad pattern matches nothing
		isRun := strings.HasPrefix(f.UID, c.uid) || strings.HasPrefix(c.uid, f.UID)
		return !matches || !isRun
	}), err
}

func (c *call) printFrameworks(found []strays.Framework) error {
	rows := [][]string{strings.Fields("FRAMEWORK UID JOB STATE")}
	for _, f := range found {
		for _, job := range f.Jobs {
			rows = append(rows, row(f.Key, f.UID, job.Key, fmt.Sprintf("%d active, %d pending", job.Active, job.Pending)))
		}
		for _, fence := range f.Fences {
			rows = append(rows, row(f.Key, f.UID, fence.Key, "fence, due "+stamp(fence.Due)))
		}
	}
	return c.print(found, rows...)
}

func stopFrameworks(c *call) error {
	found, err := c.frameworks()
	if err != nil {
		return err
	}
	if err := c.acceptStop(found); err != nil {
		return err
	}
	killed := realis.Query{Jobs: []realis.JobKey{}}
	for _, f := range found {
		kept, err := strays.Stop(c.ctx, c.Client, f, c.force)
		if err != nil {
			return err
		}
		killed.Jobs = append(killed.Jobs, f.Query().Jobs...)
		c.Note(fmt.Sprintf("%s: killing %s, and removed %s.", f.Key, textfmt.Count(len(f.Jobs), "job"), textfmt.Count(len(f.Fences)-len(kept), "fence")))
		for _, fence := range kept {
			c.Note(fmt.Sprintf("The fence %s stays, since its launch may still be on its way. Stop again after %s, or with --force.", fence.Key, stamp(fence.Due)))
		}
	}
	if !c.noWait {
		err = c.wait(nothingMore, func(ctx context.Context) error {
			_, err := c.WaitEnded(ctx, killed)
			return err
		})
	}
	if err != nil || !c.JSON() {
		return err
	}
	return c.PrintJSON(found)
}

func (c *call) acceptStop(found []strays.Framework) error {
	if len(found) == 0 {
		return usagef("no live job or fence belongs to %s; see 'substorm aurora framework list'", c.Qualify(c.words[0]))
	}
	for i, f := range found[1:] {
		if other := found[i]; other.Key == f.Key {
			return usagef("%s is the name of more than one run, such as %s in the role %s and %s in %s; choose with --uid or --role",
				f.Key, other.UID, other.Role, f.UID, f.Role)
		}
	}
	if !c.all {
		return usagef("this kills whole jobs, so it needs --all; see which with 'substorm aurora framework list %s'. "+
			"If a state directory still has the Framework, use 'substorm stop'", c.words[0])
	}
	return nil
}
