package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/procs"
)

// probe makes one health check, and returns why it failed or "".
type probe func(context.Context) string

// probe returns the task's check, or nil if it has none.
func (e *execution) probe(plan *thermosdoc.Plan) probe {
	h := plan.Health
	if h.Shell != nil {
		return func(ctx context.Context) string { return e.shellCheck(ctx, *h.Shell, h.Timeout) }
	}
	if port, ok := plan.Ports["health"]; ok && e.agent.isReal() {
		return func(ctx context.Context) string { return httpCheck(ctx, port, h.HTTP, h.Timeout) }
	}
	return nil
}

// watchHealth sends Running when the task has become healthy, and Failed when it is not.
func (e *execution) watchHealth(ctx context.Context, h thermosdoc.Health, check probe, verdicts chan<- Status) {
	tally := newHealthTally(h)
	for {
		var failure string
		wasUp := tally.up
		if tally.outOfAttempts() {
			failure = "Not enough successful health checks in time."
		} else if !e.snoozed() {
			failure = e.checkUnfrozen(ctx, check)
		}
		if ctx.Err() != nil {
			return
		}
		if tally.outOfAttempts() || !tally.add(failure == "") {
			verdicts <- Status{Failed, "Failed health check! " + failure}
			return
		}
		if tally.up && !wasUp {
			verdicts <- Status{Running, "Task is healthy."}
		}
		// A negative interval ends Thermos's checking thread, and nothing notices.
		if h.Interval < 0 || !sleep(ctx, e.agent.config.Timing.scaled(h.Interval)) {
			return
		}
	}
}

func (e *execution) snoozed() bool {
	info, err := os.Stat(filepath.Join(e.dir.Sandbox(), ".healthchecksnooze"))
	return err == nil && info.Mode().IsRegular()
}

// healthTally counts checks as Thermos does. It does no I/O.
type healthTally struct {
	maxFailures, minSuccesses     int64
	forgiven, allowed             float64 // attempts whose failure is ignored, and attempts to become healthy in
	attempts, failures, successes int64
	up                            bool
}

func newHealthTally(h thermosdoc.Health) *healthTally {
	forgiven := math.Ceil(h.Initial.Seconds() / h.Interval.Seconds())
	return &healthTally{
		maxFailures: h.MaxFailures, minSuccesses: h.MinSuccesses,
		forgiven: forgiven, allowed: forgiven + float64(h.MaxFailures) + float64(h.MinSuccesses),
	}
}

func (t *healthTally) outOfAttempts() bool { return !t.up && float64(t.attempts) > t.allowed }

// add counts one check, and reports whether the task may go on.
func (t *healthTally) add(passed bool) bool {
	t.attempts++
	if passed {
		t.successes, t.failures = t.successes+1, 0
		t.up = t.up || t.successes >= t.minSuccesses
		return true
	}
	t.successes = 0
	if float64(t.attempts) <= t.forgiven {
		return true
	}
	t.failures++
	left := t.allowed - float64(t.attempts)
	hopeless := !t.up && left > 1 && float64(t.minSuccesses) > left
	return !hopeless && t.failures <= t.maxFailures
}

// maxCheckOutput bounds what is kept of a check's output or reply.
const maxCheckOutput = 4 << 20

func (e *execution) shellCheck(ctx context.Context, command string, timeout time.Duration) string {
	if err := checkStartable(command); errors.Is(err, errTooLong) {
		return "OSError: Argument list too long"
	} else if err != nil {
		return "Invalid commmand." //nolint:misspell // Thermos's spelling
	}
	if !e.agent.isReal() {
		return e.standInCheck(ctx, command, timeout)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return "OSError: " + err.Error()
	}
	defer closeQuietly(r)
	dir := string(e.dir)
	child, err := e.family.Start(procs.Command{
		Script: command, Dir: dir, Stdout: w, Stderr: w, Check: true,
		Env: []string{"PATH=" + e.agent.config.Path, "MESOS_SANDBOX=" + dir, "MESOS_DIRECTORY=" + dir},
	})
	closeQuietly(w)
	if err != nil {
		return "OSError: " + err.Error()
	}
	defer child.Release()

	// The check lasts until its shell has exited and all that share its output have too.
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() {
		child.Kill()
		_ = r.SetReadDeadline(time.Now()) // it may be closed already
	})
	output, _ := io.ReadAll(io.LimitReader(r, maxCheckOutput)) // only the deadline can fail these
	_, _ = io.Copy(io.Discard, r)
	code, err := child.Wait()
	switch {
	case !inTime():
		return checkTimedOut
	case err != nil:
		return "OSError: " + err.Error()
	}
	return checkFailure(command, code, string(output))
}

const checkTimedOut = "Health check timed out."

// checkFailure returns why a shell check that ended in time has failed, or "".
func checkFailure(command string, code int, output string) string {
	switch offset := thermosdoc.NonASCII(output); {
	case code == 0:
		return ""
	case offset >= 0:
		return fmt.Sprintf("Internal health check error: 'ascii' codec can't decode byte %#x in position %d: ordinal not in range(128)",
			output[offset], offset)
	}
	return fmt.Sprintf("Command '%s' returned non-zero exit status %d with output '%s'", command, code, output)
}
