package store

import (
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// The errors that callers tell apart. None says which object it is about, since the caller knows.
var (
	ErrNotFound = errors.New("not found")
	// ErrClaimed means that another live Session holds the claim.
	ErrClaimed = errors.New("another controller is driving it")
	// ErrClaimLost means that this Session does not hold a claim that a write needs. It wraps ErrClaimed.
	ErrClaimLost = fmt.Errorf("this controller has lost its claim, so perhaps %w", ErrClaimed)
	// ErrStale means that the object has changed since the caller read it.
	ErrStale = errors.New("it has changed since it was read")
	// ErrInUse means that an object cannot be removed yet, since it may have work at Aurora or is being driven.
	ErrInUse = errors.New("it may still have tasks, or a controller is driving it")
	// ErrFinished means that an object can no longer be changed.
	ErrFinished = errors.New("it is complete or being deleted")
	// ErrKeyReused means that a request has the RequestKey of an earlier one, and is not the same.
	ErrKeyReused = errors.New("its request key has been used for another request")
	// ErrExpired means that the feed no longer has every change since a revision.
	ErrExpired = errors.New("the changes since that revision are no longer all on record")

	ErrClosed      = rows.ErrClosed
	ErrUnavailable = rows.ErrUnavailable
)

// UnreadableError is an object with a damaged row. Its head can still be read, and it can be removed.
type UnreadableError struct {
	Head Head
	Err  error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("the record of %s (UID %s) is damaged: %v", e.Head.Key, e.Head.UID, e.Err)
}

func (e *UnreadableError) Unwrap() []error { return []error{ErrUnavailable, e.Err} }

// IsDamage reports whether an error is an UnreadableError.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*UnreadableError](err)
	return damaged
}

// DamageIn returns each UnreadableError among those that a list has joined.
func DamageIn(err error) (all []*UnreadableError) {
	switch e := err.(type) { //nolint:errorlint // This is the walk through the wrapped errors.
	case *UnreadableError:
		return []*UnreadableError{e}
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			all = append(all, DamageIn(part)...)
		}
	}
	return all
}

var errChecksum = errors.New("an entry is missing or fails its checksum")

// unreadable attributes damage, if there is any, to an object.
func unreadable(h *Head, err error) error {
	if err == nil {
		return nil
	}
	return &UnreadableError{Head: *h, Err: err}
}
