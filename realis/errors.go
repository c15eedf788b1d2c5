package realis

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	pkgerrors "github.com/pkg/errors"
)

// A failed call to the scheduler is of exactly one of four kinds: [ErrInvalid],
// a [*SchedulerError], [ErrUnavailable] or [ErrOutcomeUnknown]. Only the last
// leaves it open whether anything changed.
var (
	// ErrInvalid means that the client refused an argument or a setting, and sent nothing.
	ErrInvalid = errors.New("invalid argument")

	// ErrUnavailable means that no leading scheduler gave a usable answer. A
	// write that fails so was not applied and never will be.
	ErrUnavailable = errors.New("the cluster is unavailable")

	// ErrOutcomeUnknown means that a write may have been applied, or may still
	// be. A read that does not show it proves nothing: a write can land long
	// after its client gave up.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
)

// These errors give the cause of a failure, beside its kind.
var (
	// ErrAuth means that credentials are missing or wrong (HTTP 401), or lack
	// a permission (AUTH_FAILED, HTTP 403), or that Config.Authorize failed.
	ErrAuth = errors.New("not authorized")

	// ErrJobExists means that the job's key has active tasks or a cron schedule.
	ErrJobExists = errors.New("the job already exists")

	// ErrJobUpdating means that an active update, even a paused one, locks the job.
	ErrJobUpdating = errors.New("the job is being updated")

	// ErrNoLeader means that the schedulers or ZooKeeper know of no leader.
	ErrNoLeader = errors.New("no scheduler leads")

	// ErrBadReply means that a reply was cut short, too large, or not Aurora's.
	ErrBadReply = errors.New("unusable reply")

	// ErrClosed means that the Client is closed.
	ErrClosed = errors.New("the client is closed")
)

// ErrNotFound means that the task, process, file, instance, update or host
// that a call asked for is not known.
var ErrNotFound = errors.New("not found")

// ErrEnded means that what a wait was watching has ended without reaching the wanted state.
var ErrEnded = errors.New("ended in another state")

// Code is the response code of a scheduler's reply.
type Code string

// The codes with which a scheduler turns a call down.
const (
	CodeInvalidRequest Code = "INVALID_REQUEST"
	CodeError          Code = "ERROR"
	CodeWarning        Code = "WARNING"
	CodeAuthFailed     Code = "AUTH_FAILED"
	CodeJobUpdating    Code = "JOB_UPDATING_ERROR"
	CodeErrorTransient Code = "ERROR_TRANSIENT"
)

// SchedulerError is a refusal: the scheduler answered and did not apply the call.
type SchedulerError struct {
	Method     string // the Thrift method, such as createJob
	Code       Code
	Messages   []string // the scheduler's own words
	HTTPStatus int      // set when the refusal is an HTTP status, such as 401

	// WantsKerberos is set with HTTP 401 if the scheduler asks for a Kerberos token.
	WantsKerberos bool

	// ActiveUpdate is the update that stands in the way of starting another.
	ActiveUpdate *UpdateKey
}

func (e *SchedulerError) Error() string {
	return "the scheduler refused " + e.Method + ": " + e.reason()
}

func (e *SchedulerError) reason() string {
	text := string(e.Code)
	if e.HTTPStatus != 0 {
		text = httpStatus(e.HTTPStatus)
	}
	if len(e.Messages) > 0 {
		text += ": " + strings.Join(e.Messages, "; ")
	}
	return text
}

// Is matches [ErrAuth], [ErrJobExists] and [ErrJobUpdating].
func (e *SchedulerError) Is(target error) bool {
	switch target {
	case ErrAuth:
		return e.Code == CodeAuthFailed
	case ErrJobUpdating:
		return e.Code == CodeJobUpdating || e.ActiveUpdate != nil
	case ErrJobExists:
		return e.Code == CodeInvalidRequest && slices.ContainsFunc(e.Messages, func(m string) bool {
			return strings.HasSuffix(m, "already exists")
		})
	}
	return false
}

// CallError is a call that got no definite answer. It matches either
// [ErrUnavailable] or [ErrOutcomeUnknown], and also its causes, among them the
// context's error if that ended the call.
type CallError struct {
	Method   string // the Thrift method, such as createJob
	Attempts int    // how many requests the client tried to send

	// Reply is the scheduler's last answer, if that was no refusal, such as ERROR
	// to a write or ERROR_TRANSIENT. errors.As does not find it.
	Reply *SchedulerError

	kind    error // ErrUnavailable or ErrOutcomeUnknown
	cause   error
	stopped error // what cut the retries short, if anything
	passing bool  // the cause may go away by itself
}

func (e *CallError) Error() string {
	text := e.Method + ": " + e.kind.Error()
	if e.Attempts > 1 {
		text += fmt.Sprintf(" after %d tries", e.Attempts)
	}
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	if e.stopped != nil && !errors.Is(e.cause, e.stopped) {
		text += ": " + e.stopped.Error()
	}
	return text
}

// Unwrap returns the kind of failure and its causes.
func (e *CallError) Unwrap() []error {
	return slices.DeleteFunc([]error{e.kind, e.cause, e.stopped}, func(err error) bool { return err == nil })
}

// markedError matches a sentinel without repeating its text.
type markedError struct {
	error
	mark error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.mark} }

// mark makes err match the sentinel, and adds the call stack that %+v prints.
func mark(sentinel, err error) error {
	return pkgerrors.WithStack(markedError{err, sentinel})
}

func invalidf(format string, args ...any) error {
	return mark(ErrInvalid, fmt.Errorf(format, args...))
}

func notFoundf(format string, args ...any) error {
	return mark(ErrNotFound, fmt.Errorf(format, args...))
}

func badReplyf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrBadReply, fmt.Errorf(format, args...))
}

// statusError is an HTTP status that carries no Thrift reply.
type statusError int

func (e statusError) Error() string { return httpStatus(int(e)) }

func httpStatus(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}
