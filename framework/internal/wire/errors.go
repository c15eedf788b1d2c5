package wire

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Error is an error as the server sends it. With errors.Is and errors.As, it passes for the one that the Service returned there.
type Error struct {
	Code    service.ErrorCode `json:"code" doc:"The sort of the error, as a word that never changes."`
	Message string            `json:"message"`
	// Faults has what is wrong with a spec.
	Faults []Fault `json:"faults,omitempty" doc:"What is wrong with a spec."`
	// Causes and Details are what Is and As go by.
	Causes  []string                   `json:"causes,omitempty" doc:"Names the errors of the Go library that this one wraps."`
	Details map[string]json.RawMessage `json:"details,omitempty" doc:"The fields of those that have fields."`
}

// Fault is one thing that is wrong with a spec, or a warning about it.
type Fault struct {
	// Line counts from 1. It is 0 unless the spec came as a manifest.
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Failure is the body of a reply whose status is not 200.
type Failure struct {
	Error *Error `json:"error"`
}

// causes names the errors that callers test for. A context's are not among them, since they would pass for the caller's own.
var causes = map[string]error{
	"AlreadyDriven":      store.ErrClaimed,
	"Closed":             service.ErrClosed,
	"ClusterAuth":        realis.ErrAuth,
	"ClusterBadReply":    realis.ErrBadReply,
	"ClusterInvalid":     realis.ErrInvalid,
	"ClusterNotFound":    realis.ErrNotFound,
	"ClusterUnavailable": realis.ErrUnavailable,
	"Conflict":           service.ErrConflict,
	"Exists":             service.ErrExists,
	"Expired":            store.ErrExpired,
	"Failed":             service.ErrFailed,
	"Finished":           service.ErrFinished,
	"Forbidden":          service.ErrForbidden,
	"Invalid":            service.ErrInvalid,
	"KeyReused":          store.ErrKeyReused,
	"NoMetrics":          service.ErrNoMetrics,
	"NoTask":             service.ErrNoTask,
	"NotFound":           store.ErrNotFound,
	"SeveralTasks":       service.ErrSeveralTasks,
	"StoreUnavailable":   store.ErrUnavailable,
	"TooLarge":           service.ErrTooLarge,
	"TooMany":            service.ErrTooMany,
	"Unauthenticated":    service.ErrUnauthenticated,
	"UpdateStopped":      service.ErrUpdateStopped,
	"WrongCluster":       engine.ErrWrongCluster,
}

// details names the types of error that are plain data. They go by their Go names, so that the client need not link every kind.
var details = map[string]string{
	"*spec.FieldError":        "field",
	"*queueing.FieldError":    "queueField",
	"*queueing.Rejection":     "rejection",
	"*service.FailedError":    "frameworkFailure",
	"*experiment.FailedError": "experimentFailure",
	"*pipeline.FailedError":   "pipelineFailure",
}

// ErrorOf returns nil for nil.
func ErrorOf(err error) *Error {
	if ready, ok := errors.AsType[*Error](err); ok || err == nil {
		return ready
	}
	e := &Error{Code: service.CodeOf(err), Message: service.HideTokens(err.Error()), Details: map[string]json.RawMessage{}}
	for name, cause := range causes {
		if errors.Is(err, cause) {
			e.Causes = append(e.Causes, name)
		}
	}
	slices.Sort(e.Causes)
	e.addDetails(err)
	return e
}

// addDetails goes through the errors that one wraps in the order that errors.As does.
func (e *Error) addDetails(err error) {
	if err == nil {
		return
	}
	if name := details[reflect.TypeOf(err).String()]; name != "" && e.Details[name] == nil {
		e.Details[name], _ = json.Marshal(err) // it is plain data
	}
	switch err := err.(type) { //nolint:errorlint // This is the walk through the wrapped errors.
	case *spec.FieldError:
		e.Faults = append(e.Faults, Fault{Field: err.Field, Message: err.Message})
	case interface{ Unwrap() error }:
		e.addDetails(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range err.Unwrap() {
			e.addDetails(part)
		}
	}
}

func (e *Error) Error() string { return e.Message }

// ErrorCode returns the Code, for framework.ErrorCodeOf.
func (e *Error) ErrorCode() service.ErrorCode { return e.Code }

// Is reports whether the server's error wrapped target.
func (e *Error) Is(target error) bool {
	return slices.ContainsFunc(e.Causes, func(name string) bool { return causes[name] == target })
}

// As fills in target if the server's error wrapped one of its type.
func (e *Error) As(target any) bool {
	encoded := e.Details[details[reflect.TypeOf(target).Elem().String()]]
	return encoded != nil && json.Unmarshal(encoded, target) == nil
}

// Err returns an Error as an error, which is nil if the Error is.
func Err(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}
