package experiment

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// FailedError is an Experiment that finished without success, which includes being stopped.
type FailedError struct {
	// Key is the Experiment's namespace/name.
	Key     string
	Reason  spec.ExperimentReason
	Message string
}

func (e *FailedError) Error() string {
	return fmt.Sprintf("%s failed (%s): %s", e.Key, e.Reason, e.Message)
}

// Unwrap returns [framework.ErrFailed].
func (e *FailedError) Unwrap() error { return framework.ErrFailed }

// safely turns a panic in the user's code into an error.
func safely[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return call()
}
