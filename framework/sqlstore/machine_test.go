package sqlstore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

func wantFailure(t *testing.T, err error, cause string) {
	t.Helper()
	if !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("error %v, want a failure of the store that says %q", err, cause)
	}
}

func TestAStoreOnANetworkFileSystemBelongsToOneMachine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "home", "state.db")
	onNFS := func(name string) machine { return machine{name, func(string) (bool, error) { return true, nil }} }
	for range 2 {
		must(t, onNFS("login1").own(path))
	}
	wantFailure(t, explain(path, onNFS("login2").own(path)), `belongs to the machine "login1"`)

	// This machine sees a local disk, as the file server would.
	_, err := Open(path)
	wantFailure(t, err, ownerFile(path))
	must(t, os.Remove(ownerFile(path)))
	opened, err := Open(path)
	must(t, err)
	must(t, opened.Close())
}

func TestAStoreWhoseFilesAreGoneFails(t *testing.T) {
	for cause, remove := range map[string]func(path string) string{"removed or replaced": filepath.Dir, "take this process for dead": lockDir} {
		path := filepath.Join(t.TempDir(), "state", "state.db")
		old, err := Open(path)
		must(t, err)
		session, err := store.Unwrap(old).Open(t.Context(), "old")
		must(t, err)
		must(t, session.Claim(t.Context(), "a"))
		must(t, os.RemoveAll(remove(path)))
		_, err = store.Unwrap(old).Active(t.Context())
		wantFailure(t, err, cause)

		fresh, err := Open(path)
		must(t, err)
		successor, err := store.Unwrap(fresh).Open(t.Context(), "new")
		must(t, err)
		must(t, successor.Claim(t.Context(), "a"))
		wantFailure(t, session.Claim(t.Context(), "b"), cause)

		must(t, old.Close())
		if missing(path + logSuffix) {
			t.Error("closing the old store removed the new one's log")
		}
		must(t, fresh.Close())
	}
}
