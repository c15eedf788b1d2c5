package sqlstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// checkInPlace fails once the store's files have been removed or replaced. Open connections
// would go on working, but with a file that no other process sees.
func (db *database) checkInPlace() error {
	now, err := os.Stat(db.path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(db.file, now):
		return errors.New("it was removed or replaced while this process had it open: start the process again")
	case err != nil:
		return err
	case db.locks.removed():
		return fmt.Errorf("the locks in %s were removed, so others take this process for dead: start it again", db.locks.dir)
	}
	return nil
}

// removed looks at the file of any one session, since they go together with their directory.
func (l *sessionLocks) removed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lock := range l.held {
		return missing(lock.Path())
	}
	return false
}
