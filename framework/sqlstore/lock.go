package sqlstore

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// sessionLocks tells live sessions from dead ones. A session is alive while a file
// named after it is locked. The lock belongs to one descriptor, which no child
// inherits, so it works within a process as between two, and the kernel drops it
// when the process dies. No id is used twice, so a dead session stays dead.
type sessionLocks struct {
	dir string

	mu   sync.Mutex
	held map[string]*flock.Flock // nil once closed
}

const lockSuffix = ".session"

func lockDir(database string) string { return database + "-locks" }

func newSessionLocks(database string) *sessionLocks {
	return &sessionLocks{dir: lockDir(database), held: map[string]*flock.Flock{}}
}

func (l *sessionLocks) path(id string) string {
	return filepath.Join(l.dir, filepath.Base(id)+lockSuffix)
}

// begin returns the id of a new, live session.
func (l *sessionLocks) begin() (string, error) {
	l.sweep()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		return "", refusal{rows.ErrClosed}
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return "", err
	}
	for {
		id := rand.Text()
		lock := flock.New(l.path(id), flock.SetFlag(os.O_RDWR|os.O_CREATE|os.O_EXCL), flock.SetPermissions(0o644))
		// Until it is locked, another's sweep may take the file for a dead session's.
		locked, err := lock.TryLock()
		if locked && !missing(lock.Path()) {
			l.held[id] = lock
			return id, nil
		}
		if err := errors.Join(err, discard(lock)); err != nil {
			return "", err
		}
	}
}

func (l *sessionLocks) end(id string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock := l.held[id]
	if lock == nil {
		return nil
	}
	delete(l.held, id)
	return discard(lock)
}

func (l *sessionLocks) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var errs []error
	for _, lock := range l.held {
		errs = append(errs, discard(lock))
	}
	l.held = nil
	return errors.Join(errs...)
}

// alive reports whether a session of any process is alive. If not, it removes its file.
func (l *sessionLocks) alive(id string) (bool, error) {
	l.mu.Lock()
	own := l.held[id] != nil
	l.mu.Unlock()
	if own {
		return true, nil
	}
	// The probe takes a shared lock, so that two probes do not take each other for the session.
	probe := flock.New(l.path(id), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case free:
		return false, discard(probe)
	}
	return true, err
}

// sweep removes the files of dead sessions. One that it misses does no harm.
func (l *sessionLocks) sweep() {
	entries, _ := os.ReadDir(l.dir)
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), lockSuffix); ok {
			_, _ = l.alive(id)
		}
	}
}

// discard lets go of a lock and removes its file if it can: while it is still locked,
// which begin relies on, except on Windows, where nobody can remove an open file.
func discard(lock *flock.Flock) error {
	removeErr := os.Remove(lock.Path())
	err := lock.Close()
	if removeErr != nil {
		_ = os.Remove(lock.Path())
	}
	return err
}

func (t *tx) Alive(session string) bool {
	alive, known := t.alive[session]
	if !known {
		var err error
		alive, err = t.locks.alive(session)
		t.fail(err)
		if t.alive == nil {
			t.alive = map[string]bool{}
		}
		t.alive[session] = alive
	}
	return alive
}
