package wrapper

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/local"
)

// This file plays the checks. The command of a user's check is never run: the program says what it would find.

func (c call) startWatch() error {
	shell := c.top.Subshell()
	c.current.stopWatch = c.beside(func(ctx context.Context, r *run) {
		select {
		case <-r.begun:
		case <-ctx.Done():
		}
		// As in watch.sh, the command has a moment to itself.
		if pause(ctx, 100*time.Millisecond) {
			c.interpret(ctx, shell, "_checks")
		}
	})
	return nil
}

func (c call) unwatch() error {
	c.current.stopWatch()
	return nil
}

func (c call) try() error {
	complaint := c.run().complaint.Load()
	if complaint == nil {
		return nil
	}
	c.must(os.WriteFile(c.path("check."+c.command.Process), []byte(*complaint), 0o644))
	return c.eval(`_log=$_state/check.$_name; ((0))`)
}

// untilSick takes the place of the pause after a check that has passed, and skips those that would pass too.
func (c call) untilSick() error {
	passed, every := time.Now(), duration(c.args[0])
	c.await(c.ctx, func() bool { return c.run().complaint.Load() != nil })
	pause(c.ctx, every-time.Since(passed)%every)
	return c.ctx.Err()
}

var gatePattern = regexp.MustCompile(`^_gate=(\w*) `)

// check plays check.sh, which is Thermos's health check. Once that has passed it waits for a report, which spares a check in every second.
func (t *task) check(ctx context.Context, c local.Command) int {
	gate := gatePattern.FindStringSubmatch(c.Line)
	if gate == nil {
		return 0 // the task's processes report that it is no Framework's
	}
	hasFailed := func() bool { return t.has("report") }
	if t.checked {
		// Thermos allows a check a day.
		ctx, cancel := context.WithTimeout(ctx, 23*time.Hour)
		defer cancel()
		t.await(ctx, hasFailed)
	} else if pause(ctx, 200*time.Millisecond) {
		t.await(ctx, func() bool { return hasFailed() || gate[1] == "" || t.has(gate[1]) })
	}
	t.checked = true
	report, err := os.ReadFile(t.path("report"))
	if err != nil {
		return 0
	}
	line, _, _ := strings.Cut(string(report), "\n")
	fmt.Fprint(c.Stdout, line)
	return 1
}
