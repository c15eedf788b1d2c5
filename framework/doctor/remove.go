package doctor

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

// ErrNotRemoved means that some of the jobs or cron jobs of a Run may be left. The error's text names them.
var ErrNotRemoved = errors.New("some of the doctor's jobs may be left")

// removeAll returns once the scheduler shows no task and no cron job of this examination.
func (e *examination) removeAll(ctx context.Context) error {
	limit := max(e.Timeout, time.Minute)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	// The controller goes first, since only it knows of launches that are on their way. What it fails to do is done below.
	stopping, stopped := context.WithTimeout(ctx, limit/2)
	defer stopped()
	for name := range e.probes {
		_ = e.controller.Stop(stopping, name)
	}
	for name := range e.probes {
		_, _ = e.controller.Wait(stopping, name)
	}
	_ = e.controller.Close()

	var trouble error
	for {
		left, err := e.sweep(ctx)
		if len(left) == 0 && err == nil {
			return nil
		}
		if ctx.Err() == nil {
			trouble = cmp.Or(err, fmt.Errorf("%s did not end within %v", strings.Join(left, ", "), limit))
		}
		if !e.pause(ctx) {
			return fmt.Errorf("%w: look for %s*: %w", ErrNotRemoved, e.key(""), cmp.Or(trouble, err, ctx.Err()))
		}
	}
}

// sweep asks for the removal of this examination's jobs, and returns the names of those that it found.
func (e *examination) sweep(ctx context.Context) (found []string, err error) {
	jobs, err := e.client.Jobs(ctx, e.config.Aurora.Role)
	jobs = slices.DeleteFunc(jobs, func(job realis.Job) bool { return !strings.HasPrefix(job.Key.Name, e.prefix) })
	for _, job := range jobs {
		found = append(found, job.Key.Name)
		if job.CronSchedule != "" {
			err = errors.Join(err, e.client.DescheduleCron(ctx, job.Key))
		} else {
			_, killErr := e.client.KillJob(ctx, job.Key, killMessage)
			err = errors.Join(err, killErr)
		}
	}
	return found, err
}
