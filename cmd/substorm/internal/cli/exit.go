package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/auroracmd"
	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/local"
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

// usageCodes are those of the library's errors that are a fault in what the user asked for.
var usageCodes = []framework.ErrorCode{
	framework.ErrorInvalid, framework.ErrorNotFound, framework.ErrorForbidden, framework.ErrorConflict, framework.ErrorExists, framework.ErrorKeyReused,
	framework.ErrorFinished, framework.ErrorAlreadyDriven, framework.ErrorWrongCluster, framework.ErrorRejected, framework.ErrorTooLarge,
}

func isA[E error](err error) bool {
	_, is := errors.AsType[E](err)
	return is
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
	case isA[auroracmd.FailedError](err):
		return exitFailed
	case isA[auroracmd.UsageError](err):
		return exitUsage
	case slices.Contains(usageCodes, framework.ErrorCodeOf(err)), isA[usageError](err), isA[*manifest.Error](err), errors.Is(err, local.ErrInvalid):
		return exitUsage
	}
	return exitUnreachable
}

// report tells the user of a command's error, and returns the exit status.
func (a *app) report(err error) int {
	status := exitStatus(err)
	if err == nil || isA[silentExit](err) || status == exitInterrupted {
		return status
	}
	lines := errorLines(err)
	if a.server != nil {
		lines[len(lines)-1] += a.server.hint(err)
	}
	for _, line := range lines {
		fmt.Fprintln(a.stderr, "substorm:", cleanText(tokenText.ReplaceAllString(flagNames.Replace(line), "(a token)")))
	}
	return status
}

// tokenText finds a token that an error repeats, as when it was typed as an argument.
var tokenText = regexp.MustCompile(`substorm_[a-z2-7]{26}\b`)

// errorLines returns an error's text. Each of a file's faults gets a line, in the order of the file.
func errorLines(err error) []string {
	file, ok := errors.AsType[*manifest.Error](err)
	if !ok || file.Error() != err.Error() {
		return []string{err.Error()}
	}
	faults := file.Faults()
	slices.SortStableFunc(faults, func(a, b *manifest.Error) int { return a.Line - b.Line })
	var lines []string
	for _, fault := range faults {
		lines = append(lines, fault.Error())
	}
	if len(faults) == manifest.MaxFaults {
		lines = append(lines, fmt.Sprintf("%s: stopped looking after %d faults", file.File, len(faults)))
	}
	return lines
}
