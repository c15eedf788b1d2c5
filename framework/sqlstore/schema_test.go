package sqlstore

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
)

// inFormat1 returns the path of a copy of that fixture.
func inFormat1(t *testing.T) string { return place(t, contents(t, "testdata/format-1.db")) }

func TestManyWhoOpenAnOldStoreUpgradeItOnce(t *testing.T) {
	path := inFormat1(t)
	var group errgroup.Group
	opened := make([]*framework.Store, 4)
	for i := range opened {
		group.Go(func() (err error) {
			opened[i], err = Open(path)
			return err
		})
	}
	must(t, group.Wait())
	layout := func(s *storetest.T) (statements string) {
		must(t, databaseIn(s).readers.QueryRowContext(t.Context(), `SELECT group_concat(sql ORDER BY name) FROM sqlite_schema`).Scan(&statements))
		return statements
	}
	want := layout(openAt(t, newPath(t)))
	for _, handle := range opened {
		s := storetest.Use(t, store.Unwrap(handle))
		storetest.Equal(t, lostFrom(t, "testdata/format-1", s), nil)
		storetest.Equal(t, layout(s), want)
	}
}

func TestAProgramThatWasRunningStopsAtANewerFormat(t *testing.T) {
	path := place(t, sound(t))
	old := openAt(t, path)
	old.Load("uid-a")
	tamper(t, path, fmt.Sprint(`PRAGMA user_version = `, format+1))
	_, err := old.Store.Load(t.Context(), "uid-a")
	unavailable(t, err, path, "newer Substorm")
	unavailable(t, old.Put(storetest.Framework("b")), path, "newer Substorm")
}

func TestAFailedUpgradeChangesNothing(t *testing.T) {
	// These fail at its start, in its middle and near its end.
	for _, change := range []string{`DROP TABLE jobs`, `UPDATE experiments SET removed = 'never' WHERE removed IS NOT NULL`, `DROP TABLE claims`} {
		path := inFormat1(t)
		tamper(t, path, change)
		before := contents(t, path)
		_, err := Open(path)
		unavailable(t, err, path, "upgrading it to format 2")
		storetest.Equal(t, bytes.Equal(contents(t, path), before) && !hasLog(path), true)
	}
}

func TestAnOldStoreWithADamagedPageIsRefusedUntouched(t *testing.T) {
	content := contents(t, "testdata/format-1.db")
	clear(content[len(content)/2/pageSize*pageSize:][:pageSize])
	refused(t, place(t, content), "damaged")
}

func TestDamagedDocumentsStopNoUpgrade(t *testing.T) {
	path := inFormat1(t)
	tamper(t, path, `UPDATE specs SET doc = x'' WHERE framework = 1; UPDATE files SET content = x'00'; UPDATE trials SET doc = x''; UPDATE boards SET content = x''`)
	s := openAt(t, path)
	_, loadErr := s.Store.Load(t.Context(), "uid-every-field")
	_, fileErr := s.Store.File(t.Context(), "uid-running", s.Get("default/running").Framework().Spec.TaskRoles[0].Task.Files[0].SHA256)
	_, _, entriesErr := s.Store.Entries(t.Context(), "uid-tuned", 0)
	_, queuesErr := s.Store.QueueConfigs(t.Context(), "", nil)
	for _, err := range []error{loadErr, fileErr, entriesErr, queuesErr} {
		wantFailure(t, err, "damaged")
	}
	s.Adopt(s.Session("successor", "default/running"), "uid-running").Retry("worker", 1).Check()
}

func TestEveryQueryUsesItsIndex(t *testing.T) {
	const span = `sqlite_autoindex_rows_1 (object=? AND (section,name,idx,ordinal)>(?,?,?,?) AND (section,name,idx,ordinal)<(?,?,?,?))`
	heads := func(index rows.Index) func(*tx) { return func(t *tx) { t.Heads(rows.Query{Index: index}) } }
	db := databaseIn(openAt(t, newPath(t)))
	for _, c := range []struct {
		use  func(*tx)
		want string
	}{
		{heads(rows.ByUID), "(uid=?)"},
		{heads(rows.ByKey), "heads_by_key (key=?)"},
		{heads(rows.ByLatest), "heads_latest (key>? AND key<?)"},
		{heads(rows.ByOwner), "heads_by_owner (owner=? AND feed_revision>?)"},
		{heads(rows.ByFeed), "heads_by_feed (feed_revision>?)"},
		{heads(rows.ByActivity), "INDEX heads_active"},
		{heads(rows.ByDue), "INDEX heads_by_due"},
		{func(t *tx) { t.PutRevisions(&rows.Head{}) }, "(rowid=?)"},
		{func(t *tx) { t.DeleteHead(1) }, "SEARCH"},
		{func(t *tx) { t.Scan(rows.All(1, 1), nil) }, span},
		{func(t *tx) { t.Scan(rows.Named(1, 1, ""), nil) }, "(object=? AND section=? AND name=? AND (idx,ordinal)>(?,?) AND (idx,ordinal)<(?,?))"},
		{func(t *tx) { t.Delete(rows.All(1, 1)) }, span},
		{func(t *tx) { t.ScanChanged(1, 1, 0, 1, nil) }, "rows_by_revision (object=? AND section=? AND revision>? AND revision<?)"},
	} {
		plans := plansOf(t, db, c.use)
		storetest.Equal(t, len(plans) > 0, true)
		for query, plan := range plans {
			if !strings.Contains(plan, c.want) || strings.Contains(plan, "TEMP B-TREE") {
				t.Errorf("%s\nhas the plan %q, want %q and no sorting", query, plan, c.want)
			}
		}
	}
}

// plansOf returns how SQLite carries out each statement that use runs.
func plansOf(t *testing.T, db *database, use func(*tx)) map[string]string {
	var queries []string
	must(t, withPool(uri(db.path, "rw"), func(p *pool) error {
		return p.transact(t.Context(), access{}, func(t *tx) error {
			use(t)
			return t.conn.Raw(func(raw any) error {
				queries = slices.Collect(maps.Keys(raw.(*preparingConn).statements))
				return nil
			})
		})
	}))
	plans := map[string]string{}
	must(t, db.read(t.Context(), func(t *tx) error {
		for _, query := range slices.DeleteFunc(queries, func(q string) bool { return strings.HasPrefix(q, "BEGIN") }) {
			var unused int64
			var step string
			values := make(args, strings.Count(query, "?"))
			t.each(`EXPLAIN QUERY PLAN `+query, values, args{&unused, &unused, &unused, &step}, 0, func() { plans[query] += step + "\n" })
		}
		return nil
	}))
	return plans
}
