package sqlstore

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Format 1 had tables of its own for Frameworks and for Experiments. Its documents are sealed JSON, and most move
// as they are. One that is damaged moves too, so it stays the trouble of its own object and stops no upgrade.

func fromFormat1(t *tx) {
	t.exec(schema)
	var lastFramework int64
	t.get(`SELECT coalesce(max(id), 0) FROM frameworks`, nil, &lastFramework)
	t.exec(fmt.Sprintf(`
		INSERT INTO rows SELECT framework, %[1]d, '', 0, 0, 0, doc FROM specs;
		INSERT INTO rows SELECT framework, %[2]d, '', 0, 0, 0, doc FROM statuses;
		INSERT INTO rows SELECT framework, %[3]d, role, idx, 0, revision, doc FROM tasks;
		INSERT INTO rows SELECT framework, %[4]d, name, 0, 0, 0, doc FROM jobs;
		INSERT INTO rows SELECT framework, %[5]d, '', attempt, 0, revision, doc FROM ended_attempts;
		INSERT INTO rows SELECT framework, %[6]d, role, idx, attempt * %[7]d + id, revision, doc FROM ended_tasks;
		INSERT INTO rows SELECT framework, %[8]d, task, id, 0, 0, doc FROM readings;
		INSERT INTO rows SELECT framework, %[9]d, task || ' ' || metric, last, 0, 0, points.doc FROM points JOIN readings ON id = reading;

		INSERT INTO rows SELECT experiment + %[11]d, %[1]d, '', 0, 0, 0, doc FROM experiment_specs;
		INSERT INTO rows SELECT id + %[11]d, %[2]d, '', 0, 0, 0, doc FROM experiments;
		INSERT INTO rows SELECT experiment + %[11]d, %[10]d, '', number, 0, revision, doc FROM trials;`,
		store.SubmittedRow, store.StatusRow, store.TaskRows, store.JobRows, store.EndedAttemptRows, store.EndedTaskRows,
		store.EndedOrdinal(1, 0), store.ReadingRows, store.PointRows, store.EntryRows, lastFramework))
	moveFrameworks(t)
	moveExperiments(t, lastFramework)
	moveTrials(t)
	moveFiles(t, `SELECT framework, sha256, content FROM files`)
	moveFiles(t, fmt.Sprintf(`SELECT experiment + %d, sha256, content FROM experiment_files`, lastFramework))
	moveNotes(t)
	store.ListAll(t)
	t.exec(`UPDATE counter SET revision = (SELECT coalesce(max(revision), 0) FROM heads)`)
	for _, table := range []string{
		"points", "readings", "collecting", "ended_tasks", "ended_attempts", "jobs", "tasks", "files", "statuses", "specs", "frameworks",
		"trials", "experiment_files", "experiment_specs", "experiments", "fences", "boards", "claims",
	} {
		t.exec(`DROP TABLE ` + table)
	}
}

// document is a JSON object whose members are kept as they were written.
type document map[string]json.RawMessage

// member decodes the value at a path, or returns the zero value.
func member[T any](d document, path ...string) (value T) {
	if len(path) > 1 {
		return member[T](member[document](d, path[0]), path[1:]...)
	}
	_ = json.Unmarshal(d[path[0]], &value) // what is missing or damaged is found when the object is read
	return value
}

// with returns a copy of a document that has a value at a path.
func with[T any](d document, value T, path ...string) document {
	if len(path) > 1 {
		return with(d, with(member[document](d, path[0]), value, path[1:]...), path[0])
	}
	changed := document{}
	maps.Copy(changed, d)
	changed[path[0]], _ = json.Marshal(value) // all that comes here can be encoded
	return changed
}

// amend rewrites the one row of a section, unless it is damaged.
func amend(t *tx, object int64, section rows.Section, change func(document) document) {
	key := rows.Key{Object: object, Section: section}
	var d document
	t.Scan(rows.One(key), func(row rows.Row) { _ = json.Unmarshal(row.Data, &d) })
	if d != nil {
		putJSON(t, key, change(d))
	}
}

func putJSON[T any](t *tx, key rows.Key, value T) {
	data, err := json.Marshal(value)
	t.fail(err)
	t.Put(rows.Row{Key: key, Data: data})
}

// moveHead stores the head of an object whose rows have moved. removed is a time, or "".
func moveHead(t *tx, h rows.Head, digest, removed string) {
	amend(t, h.ID, store.SubmittedRow, func(d document) document {
		h.User = member[string](d, "metadata", "user")
		return with(with(d, digest, "digest"), true, "upgraded")
	})
	h.Run, h.LastRun, h.FeedRevision = 1, 1, h.Revision
	h.Latest, h.Removed = removed == "", removed != ""
	if h.Removed {
		h.Due = t.parseTime(removed).Add(store.RemovedFor)
	}
	t.PutHead(&h)
}

func moveFrameworks(t *tx) {
	h := rows.Head{Kind: spec.KindFramework}
	var digest, removed, expires string
	var awaitsMetrics bool
	var lastEnded int64
	t.get(`SELECT coalesce(max(id), 0) FROM ended_tasks`, nil, &lastEnded)
	t.each(`SELECT id, uid, key, cluster, generation, coalesce(revision, 1), finished IS NOT NULL, holds IS NOT NULL, coalesce(holds, 0),
			coalesce(digest, ''), coalesce(removed, ''), coalesce(expires, '')
		FROM frameworks LEFT JOIN specs ON specs.framework = id LEFT JOIN statuses ON statuses.framework = id
			LEFT JOIN collecting ON collecting.framework = id`,
		nil, args{&h.ID, &h.UID, &h.Key, &h.Cluster, &h.Generation, &h.Revision, &h.Finished, &h.Collecting, &awaitsMetrics, &digest, &removed, &expires}, 0,
		func() {
			h.Expires, h.Due = t.parseTime(expires), time.Time{}
			if !awaitsMetrics {
				h.Due = h.Expires
			}
			amend(t, h.ID, store.StatusRow, func(d document) document {
				return with(with(d, member[int](d, "status", "attemptStatus", "id"), "attempt"), lastEnded+1, "ended")
			})
			moveHead(t, h, digest, removed)
		})
}

func moveExperiments(t *tx, firstID int64) {
	h := rows.Head{Kind: spec.KindExperiment}
	var digest, removed string
	t.each(`SELECT id + ?, uid, key, cluster, generation, revision, finished, coalesce(digest, ''), coalesce(removed, '')
		FROM experiments LEFT JOIN experiment_specs ON experiment = id`,
		args{firstID}, args{&h.ID, &h.UID, &h.Key, &h.Cluster, &h.Generation, &h.Revision, &h.Finished, &digest, &removed}, 0,
		func() {
			amend(t, h.ID, store.StatusRow, func(d document) document { return with(d, member[string](d, "ledger", "queue"), "status", "queue") })
			moveHead(t, h, digest, removed)
		})
}

// moveTrials gives each trial's Framework its owner. Format 1 withheld its time to live until the trial had finished.
func moveTrials(t *tx) {
	var owner, uid string
	var sealed []byte
	t.each(`SELECT key || '@' || uid, framework, trials.doc FROM trials JOIN experiments ON id = experiment`, nil, args{&owner, &uid, &sealed}, 0, func() {
		data, _ := unseal(sealed)
		trial := member[document](document{"": data}, "")
		for _, h := range t.Heads(rows.Query{Index: rows.ByUID, Text: uid}) {
			h.Owner, h.Awaited = owner, !member[spec.TrialState](trial, "trial", "state").Finished()
			if ttl := member[*int](trial, "ttl"); ttl != nil && h.Awaited {
				amend(t, h.ID, store.SubmittedRow, func(d document) document { return with(d, ttl, "spec", "runPolicy", "ttlSecondsAfterFinished") })
				var finished string
				if t.get(`SELECT finished FROM frameworks WHERE uid = ? AND finished IS NOT NULL`, args{uid}, &finished) {
					h.Expires = store.Expiry(t.parseTime(finished), ttl)
				}
			}
			t.PutHead(&h)
		}
	})
}

func moveFiles(t *tx, query string) {
	var object int64
	var sha256 string
	var sealed []byte
	t.each(query, nil, args{&object, &sha256, &sealed}, 0, func() {
		store.AddFile(t, object, sha256)
		if content, sound := unseal(sealed); sound {
			store.PutContent(t, sha256, content)
			return
		}
		// Another object may have a sound copy.
		t.exec(`INSERT INTO rows VALUES (0, ?, ?, 0, 0, 0, x'') ON CONFLICT DO NOTHING`, int64(store.ContentRows), sha256)
	})
}

// moveNotes moves the fences, the queues and the claims. A controller that still runs keeps its claims until it ends.
func moveNotes(t *tx) {
	var fence store.Fence
	var due string
	t.each(`SELECT cluster, role, environment, name, due FROM fences`, nil, args{&fence.Cluster, &fence.Role, &fence.Environment, &fence.Name, &due}, 0, func() {
		fence.Due = t.parseTime(due)
		putJSON(t, rows.Key{Section: store.FenceRows, Name: store.FenceName(fence)}, fence)
	})

	var cluster string
	var sealed []byte
	t.each(`SELECT cluster, content FROM boards`, nil, args{&cluster, &sealed}, 0, func() {
		var board struct {
			Config queue.Config `json:"config"`
			Root   queue.Status `json:"root"`
		}
		data, _ := unseal(sealed)
		if json.Unmarshal(data, &board) != nil {
			// The rules of access are unknown, so changes are refused until the queues are served again.
			t.exec(`INSERT INTO rows VALUES (0, ?, ?, 0, 0, 0, x'')`, int64(store.QueueConfigRows), cluster)
			return
		}
		published, err := store.QueueRows(cluster, &board.Config, board.Root)
		t.fail(err)
		for _, row := range published {
			t.Put(row)
		}
	})

	var name, session, description string
	t.each(`SELECT iif(name LIKE 'experiment %', substr(name, 12), name), session, description FROM claims`, nil, args{&name, &session, &description}, 0, func() {
		putJSON(t, rows.Key{Section: store.ClaimRows, Name: name}, map[string]string{"session": session, "description": description})
	})
}
