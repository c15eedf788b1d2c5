// Package classifier calls the function with which a program classifies failures, and keeps
// whatever that function does from harming the controller.
package classifier

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Func classifies a failure.
type Func = func(context.Context, spec.Failure) (spec.Classification, error)

const (
	// CallsForOne bounds the calls that are made at a time for one Framework, and also those that it may have abandoned.
	CallsForOne = 16
	// maxAbandoned bounds the abandoned calls of all Frameworks, those that have ended included.
	maxAbandoned = 1000
)

// ErrTimeout is the error of a call that has run out of time, or was not made because others have.
var ErrTimeout = errors.New("ran out of time")

// Checked returns a Func that never panics, and gives a valid answer or an error that can be stored.
func Checked(classify Func, log *slog.Logger) Func {
	return func(ctx context.Context, failure spec.Failure) (answer spec.Classification, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				log.ErrorContext(ctx, "Classify panicked", "panic", cause, "stack", string(debug.Stack()))
				err = errors.New("it panicked: " + storable(fmt.Sprint(cause)))
			}
		}()
		m := &failure.Metadata
		m.Labels, m.Annotations, m.Groups = maps.Clone(m.Labels), maps.Clone(m.Annotations), slices.Clone(m.Groups)
		m.SharedWith, m.Roles = slices.Clone(m.SharedWith), slices.Clone(m.Roles)
		answer, err = classify(ctx, failure)
		if err != nil {
			return answer, errors.New("it returned an error: " + storable(err.Error()))
		}
		if err := answer.Validate(failure.Code); err != nil {
			return answer, fmt.Errorf("its answer is not valid: %w", err)
		}
		return answer, nil
	}
}

func storable(text string) string { return textfmt.Clean(textfmt.OneLine(text), "") }

// Bounded returns a Func that returns within a timeout, and as soon as its context ends. Go cannot end a goroutine,
// so a call that takes longer is abandoned. While too many of those have not returned, no more calls are made.
func Bounded(classify Func, timeout time.Duration) Func {
	b := &bounded{classify: classify, timeout: timeout, abandoned: map[string]int{}}
	return b.call
}

type bounded struct {
	classify Func
	timeout  time.Duration

	mu sync.Mutex
	// abandoned counts such calls by the UID of their Framework, and total is its sum.
	abandoned map[string]int
	total     int
}

func (b *bounded) call(ctx context.Context, failure spec.Failure) (spec.Classification, error) {
	uid := failure.Metadata.UID
	if !b.hasRoom(uid) {
		return spec.Classification{}, fmt.Errorf("it was not called, since too many earlier calls %w and have not returned", ErrTimeout)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, fmt.Errorf("it %w after %v", ErrTimeout, b.timeout))
	defer cancel()

	var answer spec.Classification
	err := errors.New("it ended its goroutine without an answer")
	running, returned := context.WithCancel(context.Background())
	go func() {
		defer returned()
		answer, err = b.classify(ctx, failure)
	}()
	select {
	case <-running.Done():
		if err == nil || ctx.Err() == nil {
			return answer, err
		}
	case <-ctx.Done():
		b.countAbandoned(uid, 1)
		context.AfterFunc(running, func() { b.countAbandoned(uid, -1) })
	}
	return spec.Classification{}, context.Cause(ctx)
}

func (b *bounded) hasRoom(uid string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.abandoned[uid] < CallsForOne && b.total < maxAbandoned
}

func (b *bounded) countAbandoned(uid string, change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += change
	b.abandoned[uid] += change
	if b.abandoned[uid] == 0 {
		delete(b.abandoned, uid)
	}
}
