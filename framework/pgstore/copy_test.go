package pgstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
)

func TestACopyGoesOnWhereTheSourceStood(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	file, err := sqlstore.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	from, to, standby := storetest.Use(t, store.Unwrap(file)), openAt(t, url), driverAt(t, url)
	large := storetest.File("large", strings.Repeat("x", 20*store.ContentPiece))
	done, running := from.Drive(storetest.Framework("done")), from.Drive(storetest.Framework("running", large))
	done.Resize("worker", 1).Complete(storetest.Epoch).Save()
	running.Resize("worker", 50).Retry("worker", 3).AddJob("job")
	running.Save()
	copyIt := func() (Copied, error) { return Copy(t.Context(), store.Wrap(to.Store), file) }

	_, err = copyIt()
	from.Is(err, framework.ErrAlreadyDriven)
	must(t, done.Session.Close())
	must(t, running.Session.Close())
	copied, err := copyIt()
	must(t, err)
	storetest.Equal(t, copied, Copied{Runs: 2, Unfinished: 1})
	_, err = copyIt()
	from.Is(err, framework.ErrExists)

	want, err := from.Store.FeedSince(t.Context(), 0)
	must(t, err)
	got, err := standby.Store.FeedSince(t.Context(), 0)
	must(t, err)
	storetest.Equal(t, got, want)
	storetest.Equal(t, standby.Load("uid-running"), from.Load("uid-running"))
	content, err := standby.Store.File(t.Context(), "uid-running", large.SHA256)
	must(t, err)
	storetest.Equal(t, string(content), string(large.Content))
	standby.Adopt(standby.Session("successor", "default/running"), "uid-running").Retry("worker", 4).Check()
	standby.Drive(storetest.Framework("next")).Check()
	storetest.Equal(t, to.Head("uid-next").ID, to.Head("uid-running").ID+1)
}
