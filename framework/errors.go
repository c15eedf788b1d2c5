package framework

import (
	"errors"
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Errors for errors.Is. A fault in a spec is a [*FieldError].
var (
	// ErrNotFound means that the Store has nothing of that name.
	ErrNotFound = store.ErrNotFound
	// ErrAlreadyDriven means that a live controller is driving the Framework.
	ErrAlreadyDriven = store.ErrClaimed
	// ErrWrongCluster means that the Framework runs on another cluster than the Controller's.
	ErrWrongCluster = engine.ErrWrongCluster
	// ErrFinished means that the Framework is complete or being deleted, and cannot be changed.
	ErrFinished = errors.New("it is complete or being deleted")
	// ErrForbidden means that the queues do not let this user change the Framework.
	ErrForbidden = errors.New("not allowed")
	// ErrStoreUnavailable means that the Store's file or disk has failed.
	ErrStoreUnavailable = store.ErrUnavailable
	// ErrClosed means that the Controller is closed.
	ErrClosed = errors.New("the controller is closed")
)

var errNoClient = errors.New("this needs a Controller with a Config.Client")

// FailedError is a Framework that completed without success, which includes being stopped.
type FailedError struct {
	// Key is the Framework's namespace/name.
	Key     string
	Outcome *CompletionStatus
}

func (e *FailedError) Error() string {
	text := fmt.Sprintf("%s failed with %s", e.Key, e.Outcome.CodeText())
	if t := e.Outcome.Trigger; t != nil {
		text += fmt.Sprintf(" in %s[%d]", t.TaskRoleName, t.TaskIndex)
	}
	if e.Outcome.Diagnostics != "" {
		text += ": " + e.Outcome.Diagnostics
	}
	return text
}

// about says which Framework an error concerns.
func about(key string, err error) error {
	if err == nil {
		return nil
	}
	if strings.HasPrefix(err.Error(), key+": ") {
		return err
	}
	return fmt.Errorf("%s: %w", key, err)
}
