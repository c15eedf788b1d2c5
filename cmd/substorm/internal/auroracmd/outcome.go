package auroracmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

// UsageError is a fault in what the user asked for, which includes what the scheduler refuses to do.
type UsageError struct{ error }

// Unwrap returns the cause.
func (e UsageError) Unwrap() error { return e.error }

// FailedError says that a job or an update has ended badly. No other trouble is one.
type FailedError struct{ error }

func usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// explain gives an error its kind, and says what to do about it.
func (c *call) explain(err error, check string) error {
	refusal, refused := errors.AsType[*realis.SchedulerError](err)
	switch {
	case errors.Is(err, realis.ErrOutcomeUnknown):
		advice := "The outcome is unknown: the scheduler may have applied the request, or may still do so."
		if check != "" {
			advice += " Before you repeat it, look with 'substorm aurora " + check + "', and again a minute later."
		}
		c.Note(advice)
	case errors.Is(err, realis.ErrEnded):
		return FailedError{err}
	case refused && errors.Is(err, realis.ErrAuth):
		return fmt.Errorf("%w; check the job's role, %s", err, c.CredentialsHint(err))
	case errors.Is(err, realis.ErrJobUpdating):
		return usagef("%w\nWait for that update with 'substorm aurora update wait %s', or end it with 'update abort'", err, c.key)
	case refused && refusal.Code == realis.CodeInvalidRequest, errors.Is(err, realis.ErrInvalid), errors.Is(err, realis.ErrNotFound):
		return UsageError{err}
	}
	return err
}

// wait runs one of the client's waits under --timeout, and writes each change in what it sees.
// more adds to that.
func (c *call) wait(more func(context.Context) string, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, cmp.Or(c.timeout, math.MaxInt64))
	defer cancel()
	began, shown, detail := time.Now(), "", ""
	err := wait(realis.WithProgress(ctx, func(state string) {
		added := more(ctx)
		if state+added != shown && ctx.Err() == nil {
			shown, detail = state+added, added
			c.Note(fmt.Sprintf("%6s  %s", textfmt.Span(time.Since(began)), shown))
		}
	}))
	if ctx.Err() == nil || !errors.Is(err, ctx.Err()) || errors.Is(err, realis.ErrOutcomeUnknown) {
		return err
	}
	const aftermath = "Nothing was undone, and the scheduler carries on."
	seen := strings.Replace(err.Error(), ": "+ctx.Err().Error(), "", 1) + detail
	if c.ctx.Err() != nil {
		c.Note("Interrupted while " + seen + ". " + aftermath)
		return err
	}
	return fmt.Errorf("--timeout %v has passed while %s\nThe outcome is not known yet. %s", c.timeout, seen, aftermath)
}

func nothingMore(context.Context) string { return "" }

// whyPending quotes one reason why a task of the job is not placed. It is only for progress, so a failure gives none.
func (c *call) whyPending(ctx context.Context) string {
	reasons, _ := c.PendingReasons(ctx, realis.Query{Jobs: []realis.JobKey{c.key}, Instances: c.instances})
	if reason := slices.Max(slices.AppendSeq([]string{""}, maps.Values(reasons))); reason != "" {
		return "; pending because: " + reason
	}
	return ""
}

// lastLook bounds the read with which a command shows what it has done. The verdict
// is in by then, so a failure of that read must neither change it nor hold it up for long.
const lastLook = 10 * time.Second

func (c *call) cannotShow(err error) {
	if c.ctx.Err() == nil {
		c.Note("warning: the result cannot be shown: " + err.Error())
	}
}

// print writes a result as JSON, or else its rows.
func (c *call) print(value any, rows ...[]string) error {
	if c.JSON() {
		return c.PrintJSON(value)
	}
	return c.PrintTable(rows)
}

// done reports a write that has no result of its own.
func (c *call) done(err error, format string, args ...any) error {
	if err != nil {
		return err
	}
	text := fmt.Sprintf(format, args...)
	return c.print(map[string]string{"result": text}, []string{text})
}

// printList writes values as a JSON list, or as a table under a header, which has spaces between its titles.
func printList[T any](c *call, values []T, err error, header string, cells func(T) []string) error {
	if err != nil {
		return err
	}
	var rows [][]string
	if header != "" {
		rows = append(rows, strings.Fields(header))
	}
	for _, value := range values {
		rows = append(rows, cells(value))
	}
	return c.print(append([]T{}, values...), rows...)
}

// row makes cells of values.
func row(values ...any) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = fmt.Sprint(value)
	}
	return cells
}

func line(format string, args ...any) []string { return []string{fmt.Sprintf(format, args...)} }

func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return textfmt.Span(time.Since(t))
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

func ranges(instances []int) string { return realis.FormatRanges(realis.RangesOf(instances)) }
