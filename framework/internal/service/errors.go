package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Package framework documents these errors.
var (
	ErrFinished      = store.ErrFinished
	ErrExists        = errors.New("it exists already")
	ErrForbidden     = errors.New("not allowed")
	ErrConflict      = errors.New("it has changed since it was read")
	ErrFailed        = errors.New("it did not succeed")
	ErrInvalid       = errors.New("the request is not valid")
	ErrNoMetrics     = errors.New("it has no spec.metrics")
	ErrNoTask        = errors.New("no such task")
	ErrSeveralTasks  = errors.New("several tasks match")
	ErrUpdateStopped = errors.New("its update has stopped")
	ErrClosed        = loops.ErrClosed

	ErrUnauthenticated = errors.New("not signed in")
	ErrTooLarge        = errors.New("the request is too large")
	ErrTooMany         = errors.New("too many for now")

	ErrServerUnavailable = errors.New("the server is unavailable")
)

// ErrorCode is the sort of an error, as a word that never changes. Messages may be reworded; codes are for programs.
type ErrorCode string

// The codes. Later versions may add others.
const (
	ErrorInvalid            ErrorCode = "Invalid"
	ErrorNotFound           ErrorCode = "NotFound"
	ErrorForbidden          ErrorCode = "Forbidden"
	ErrorUnauthenticated    ErrorCode = "Unauthenticated"
	ErrorTooLarge           ErrorCode = "TooLarge"
	ErrorTooMany            ErrorCode = "TooMany"
	ErrorConflict           ErrorCode = "Conflict"
	ErrorExists             ErrorCode = "Exists"
	ErrorKeyReused          ErrorCode = "KeyReused"
	ErrorFinished           ErrorCode = "Finished"
	ErrorAlreadyDriven      ErrorCode = "AlreadyDriven"
	ErrorWrongCluster       ErrorCode = "WrongCluster"
	ErrorRejected           ErrorCode = "Rejected"
	ErrorFailed             ErrorCode = "Failed"
	ErrorUpdateStopped      ErrorCode = "UpdateStopped"
	ErrorExpired            ErrorCode = "Expired"
	ErrorDamaged            ErrorCode = "Damaged"
	ErrorStoreUnavailable   ErrorCode = "StoreUnavailable"
	ErrorClusterUnavailable ErrorCode = "ClusterUnavailable"
	ErrorServerUnavailable  ErrorCode = "ServerUnavailable"
	ErrorCanceled           ErrorCode = "Canceled"
	ErrorClosed             ErrorCode = "Closed"
	ErrorUnknown            ErrorCode = "Unknown"
)

// HTTPStatus returns the status with which an HTTP service would answer an error of this code, and 200 for no error.
func (c ErrorCode) HTTPStatus() int {
	switch c {
	case "":
		return http.StatusOK
	case ErrorInvalid:
		return http.StatusBadRequest
	case ErrorUnauthenticated:
		return http.StatusUnauthorized
	case ErrorTooLarge:
		return http.StatusRequestEntityTooLarge
	case ErrorTooMany:
		return http.StatusTooManyRequests
	case ErrorForbidden:
		return http.StatusForbidden
	case ErrorNotFound:
		return http.StatusNotFound
	case ErrorConflict, ErrorExists, ErrorFinished, ErrorAlreadyDriven, ErrorWrongCluster, ErrorFailed, ErrorUpdateStopped:
		return http.StatusConflict
	case ErrorExpired:
		return http.StatusGone
	case ErrorKeyReused, ErrorRejected:
		return http.StatusUnprocessableEntity
	case ErrorStoreUnavailable, ErrorClusterUnavailable, ErrorServerUnavailable, ErrorCanceled, ErrorClosed:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// codes is in order of precedence, for an error that wraps several of them.
var codes = []struct {
	code    ErrorCode
	matches func(error) bool
}{
	{ErrorCanceled, isAny(context.Canceled, context.DeadlineExceeded)},
	{ErrorFailed, isAny(ErrFailed)},
	{ErrorUpdateStopped, isAny(ErrUpdateStopped)},
	{ErrorUnauthenticated, isAny(ErrUnauthenticated)},
	{ErrorForbidden, isAny(ErrForbidden)},
	{ErrorTooLarge, isAny(ErrTooLarge)},
	{ErrorTooMany, isAny(ErrTooMany)},
	{ErrorConflict, isAny(ErrConflict)},
	{ErrorExists, isAny(ErrExists)},
	{ErrorKeyReused, isAny(store.ErrKeyReused)},
	{ErrorFinished, isAny(ErrFinished)},
	{ErrorAlreadyDriven, isAny(store.ErrClaimed)},
	{ErrorWrongCluster, isAny(engine.ErrWrongCluster)},
	{ErrorRejected, isType[*queue.Rejection]},
	{ErrorInvalid, isType[*spec.FieldError]},
	{ErrorInvalid, isAny(ErrInvalid, ErrSeveralTasks, realis.ErrInvalid, loops.ErrNoClient)},
	{ErrorNotFound, isAny(store.ErrNotFound, ErrNoTask, ErrNoMetrics, realis.ErrNotFound)},
	{ErrorExpired, isAny(store.ErrExpired)},
	{ErrorDamaged, store.IsDamage},
	{ErrorStoreUnavailable, isAny(store.ErrUnavailable)},
	{ErrorClusterUnavailable, isAny(realis.ErrUnavailable)},
	{ErrorServerUnavailable, isAny(ErrServerUnavailable)},
	{ErrorClosed, isAny(ErrClosed, store.ErrClosed)},
	{ErrorRejected, isType[*refusal]},
}

func isAny(targets ...error) func(error) bool {
	return func(err error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
}

func isType[E error](err error) bool {
	_, is := errors.AsType[E](err)
	return is
}

// CodeOf returns the code of an error, or "" for nil.
func CodeOf(err error) ErrorCode {
	if err == nil {
		return ""
	}
	if r, ok := errors.AsType[relayed](err); ok && !codes[0].matches(err) {
		return r.ErrorCode()
	}
	for _, c := range codes {
		if c.matches(err) {
			return c.code
		}
	}
	return ErrorUnknown
}

// relayed is an error that has come from a server, with the code that it had there. Only the end of the caller's context outranks that.
type relayed interface {
	error
	ErrorCode() ErrorCode
}

// refusal is an error from the OnSubmit hook.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

// objectError says which object an error concerns.
type objectError struct {
	key, message string
	err          error
}

func (e *objectError) Error() string { return e.key + ": " + e.message }
func (e *objectError) Unwrap() error { return e.err }

// About says which object an error concerns, unless it says so already. It returns nil for nil.
func About(s *Service, name string, err error) error {
	key := store.ParseRef(name).Key
	if known, ok := errors.AsType[*objectError](err); err == nil || ok && known.key == key {
		return err
	}
	message := err.Error()
	if err == store.ErrNotFound { //nolint:errorlint // One that is wrapped says what was not found.
		message = "no such " + cmp.Or(s.only, "Framework or other object")
	}
	return &objectError{key: key, message: message, err: err}
}

// MayPass reports whether an error says nothing of the call that met it: the store has failed for now, or the context has ended.
func MayPass(err error) bool { return mayPass(err) || CodeOf(err) == ErrorCanceled }

// mayPass reports whether an error is a failure of the store that a later call may not meet. Damage stays.
func mayPass(err error) bool { return errors.Is(err, store.ErrUnavailable) && !store.IsDamage(err) }
