package framework

import (
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Errors for errors.Is. A fault in a spec is a [*FieldError].
var (
	// ErrNotFound means that the Store has nothing of that name.
	ErrNotFound = store.ErrNotFound
	// ErrAlreadyDriven means that a live controller is driving the object.
	ErrAlreadyDriven = store.ErrClaimed
	// ErrWrongCluster means that the object runs on another cluster than the Controller's.
	ErrWrongCluster = engine.ErrWrongCluster
	// ErrFinished means that the object has finished or is being deleted, and cannot be changed.
	ErrFinished = service.ErrFinished
	// ErrForbidden means that the user may not read or change the object.
	ErrForbidden = service.ErrForbidden
	// ErrUnauthenticated means that a token is missing, unknown, revoked or expired.
	ErrUnauthenticated = service.ErrUnauthenticated
	// ErrTooLarge means that a request or a file is past a limit on its size.
	ErrTooLarge = service.ErrTooLarge
	// ErrTooMany means that the user is past a limit for now, and can try again later.
	ErrTooMany = service.ErrTooMany
	// ErrExists means that Create was given the name of an unfinished run.
	ErrExists = service.ErrExists
	// ErrKeyReused means that a submission has the Metadata.RequestKey of an earlier one, with another name or spec.
	ErrKeyReused = store.ErrKeyReused
	// ErrConflict means that a submitted object has changed in the Store since it was read, or since its plan.
	ErrConflict = service.ErrConflict
	// ErrFailed means that an object of any kind has finished without success. A [*FailedError] wraps it.
	ErrFailed = service.ErrFailed
	// ErrUpdateStopped means that an update which was waited for has stopped, or has rolled itself back.
	ErrUpdateStopped = service.ErrUpdateStopped
	// ErrInvalid means that a call's arguments make no sense, as a selector that cannot be read does not.
	ErrInvalid = service.ErrInvalid
	// ErrExpired means that a watch cannot be resumed from its cursor, and must begin afresh.
	ErrExpired = store.ErrExpired
	// ErrNoTask means that a [TaskSelector] or a [LogQuery] names what the Framework does not have.
	ErrNoTask = service.ErrNoTask
	// ErrSeveralTasks means that a [TaskSelector] picks more than the one task that is needed.
	ErrSeveralTasks = service.ErrSeveralTasks
	// ErrNoMetrics means that a Framework does not ask for its metrics to be collected.
	ErrNoMetrics = service.ErrNoMetrics
	// ErrStoreUnavailable means that the Store's file, disk or database server has failed.
	ErrStoreUnavailable = store.ErrUnavailable
	// ErrServerUnavailable means that a remote.Client has had no answer from its server. A change may have been made all the same.
	ErrServerUnavailable = service.ErrServerUnavailable
	// ErrClosed means that the Controller is closed.
	ErrClosed = service.ErrClosed
)

// FailedError is a Framework that completed without success, which includes being stopped.
// Its Key is the Framework's namespace/name, and its Outcome is the last attempt's.
type FailedError = service.FailedError

// ErrorCode is the sort of an error, as a word that never changes. Messages may be reworded; codes are for programs.
// Its method HTTPStatus gives the status with which an HTTP service would answer.
type ErrorCode = service.ErrorCode

// The codes. Later versions may add others.
const (
	// ErrorInvalid means that the spec or the call's arguments make no sense: a [*FieldError], [ErrInvalid] or [ErrSeveralTasks].
	ErrorInvalid = service.ErrorInvalid
	// ErrorNotFound means that there is no such object, run, task, file or metrics: [ErrNotFound], [ErrNoTask] or [ErrNoMetrics].
	ErrorNotFound = service.ErrorNotFound
	// ErrorForbidden means that the user may not do this, as when the work is another's: [ErrForbidden].
	ErrorForbidden = service.ErrorForbidden
	// ErrorUnauthenticated means that the token is missing, unknown, revoked or expired: [ErrUnauthenticated].
	ErrorUnauthenticated = service.ErrorUnauthenticated
	// ErrorTooLarge means that a request or a file is past a limit on its size: [ErrTooLarge].
	ErrorTooLarge = service.ErrorTooLarge
	// ErrorTooMany means that the user is past a limit for now: [ErrTooMany].
	ErrorTooMany = service.ErrorTooMany
	// ErrorConflict means that the object has changed since it was read, or since its plan: [ErrConflict].
	ErrorConflict = service.ErrorConflict
	// ErrorExists means that work was to be created under the name of an unfinished run: [ErrExists].
	ErrorExists = service.ErrorExists
	// ErrorKeyReused means that the request key was used for another name or spec: [ErrKeyReused].
	ErrorKeyReused = service.ErrorKeyReused
	// ErrorFinished means that the object has finished or is being deleted, and cannot be changed: [ErrFinished].
	ErrorFinished = service.ErrorFinished
	// ErrorAlreadyDriven means that another live controller drives the object: [ErrAlreadyDriven].
	ErrorAlreadyDriven = service.ErrorAlreadyDriven
	// ErrorWrongCluster means that the object runs on another cluster than the controller's: [ErrWrongCluster].
	ErrorWrongCluster = service.ErrorWrongCluster
	// ErrorRejected means that a queue has refused the work, with a [*queue.Rejection], or [Config.OnSubmit] has.
	ErrorRejected = service.ErrorRejected
	// ErrorFailed means that the work has finished without success: [ErrFailed], which each kind's [FailedError] wraps.
	ErrorFailed = service.ErrorFailed
	// ErrorUpdateStopped means that the update that was waited for has stopped, or has rolled itself back: [ErrUpdateStopped].
	ErrorUpdateStopped = service.ErrorUpdateStopped
	// ErrorExpired means that a watch cannot resume from that cursor: [ErrExpired].
	ErrorExpired = service.ErrorExpired
	// ErrorDamaged means that one object's record cannot be read.
	ErrorDamaged = service.ErrorDamaged
	// ErrorStoreUnavailable means that the store has failed: [ErrStoreUnavailable].
	ErrorStoreUnavailable = service.ErrorStoreUnavailable
	// ErrorClusterUnavailable means that the scheduler or an observer cannot be reached: [realis.ErrUnavailable].
	ErrorClusterUnavailable = service.ErrorClusterUnavailable
	// ErrorServerUnavailable means that a client has had no answer from its server: [ErrServerUnavailable].
	ErrorServerUnavailable = service.ErrorServerUnavailable
	// ErrorCanceled means that the context has ended.
	ErrorCanceled = service.ErrorCanceled
	// ErrorClosed means that the Controller is closed: [ErrClosed].
	ErrorClosed = service.ErrorClosed
	// ErrorUnknown means that the error is of none of these sorts.
	ErrorUnknown = service.ErrorUnknown
)

// ErrorCodeOf returns the code of an error from this package or one that builds on it, or "" for nil.
func ErrorCodeOf(err error) ErrorCode { return service.CodeOf(err) }
