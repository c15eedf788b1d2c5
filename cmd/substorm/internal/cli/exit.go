package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

const (
	exitSuccess     = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitInterrupted = 130
)

// silentExit is a status whose cause the user has been told.
type silentExit int

func (s silentExit) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is a fault in what the user asked for.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var usageErrors = []error{
	framework.ErrNotFound, framework.ErrAlreadyDriven, framework.ErrWrongCluster, framework.ErrFinished, framework.ErrForbidden,
	framework.ErrNoTask, framework.ErrSeveralTasks, realis.ErrInvalid, realis.ErrNotFound, local.ErrInvalid,
}

func isA[E error](err error) bool {
	var target E
	return errors.As(err, &target)
}

// exitStatus never gives exitFailed for a trouble of the command's own, which a script would take for a verdict.
func exitStatus(err error) int {
	if status, ok := errors.AsType[silentExit](err); ok {
		return int(status)
	}
	switch {
	case err == nil:
		return exitSuccess
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case isA[usageError](err), isA[*manifest.Error](err), isA[*framework.FieldError](err), isA[*queue.Rejection](err),
		slices.ContainsFunc(usageErrors, func(kind error) bool { return errors.Is(err, kind) }):
		return exitUsage
	}
	return exitUnreachable
}

// report tells the user of a command's error, and returns the exit status.
func (a *app) report(err error) int {
	status := exitStatus(err)
	if err != nil && !isA[silentExit](err) && status != exitInterrupted {
		fmt.Fprintln(a.stderr, "substorm:", cleanText(err.Error()))
	}
	return status
}
