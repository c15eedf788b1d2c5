package store

import (
	"errors"
	"time"
)

// patience is how long those who follow some work put up with a store that cannot be read.
const patience = time.Minute

// MayPass reports whether an error is a failure of the store that a later call may not meet. Damage stays.
func MayPass(err error) bool {
	_, damaged := errors.AsType[*UnreadableError](err)
	return errors.Is(err, ErrUnavailable) && !damaged
}

// Patiently calls read again, after each pause, while it fails in a way that may pass. It gives up after a minute.
func Patiently(read, pause func() error) error {
	giveUp := time.Now().Add(patience)
	for {
		err := read()
		if !MayPass(err) || time.Now().After(giveUp) {
			return err
		}
		if err := pause(); err != nil {
			return err
		}
	}
}
