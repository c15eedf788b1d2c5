// Package backuptest lets a test back a store up and restore it, as the manual says to.
package backuptest

import (
	"path/filepath"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
)

// File is the path of a store's database.
type File string

// New returns a File that does not exist yet.
func New(t *testing.T) File { return File(filepath.Join(t.TempDir(), "state.db")) }

// Open opens the store until the test ends.
func (f File) Open(t *testing.T) *framework.Store {
	t.Helper()
	store, err := sqlstore.Open(string(f))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	return store
}

// Backup copies the store, which may be in use.
func (f File) Backup(t *testing.T) File {
	t.Helper()
	backup := New(t)
	if err := sqlstore.Backup(t.Context(), f.Open(t), string(backup)); err != nil {
		t.Fatal(err)
	}
	return backup
}
