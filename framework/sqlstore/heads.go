package sqlstore

import (
	"encoding/json"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

const headColumns = `id, uid, kind, key, run, last_run, latest, owner, user, cluster, generation, revision, feed_revision,
	finished, removed, collecting, awaited, expires, due, shared_with`

func (t *tx) Heads(q rows.Query) (found []rows.Head) {
	var where string
	var values args
	switch q.Index {
	case rows.ByUID:
		where, values = `uid = ?`, args{q.Text}
	case rows.ByKey:
		where, values = `key = ? AND NOT removed ORDER BY run`, args{q.Text}
	case rows.ByLatest:
		where, values = `latest AND key >= ? AND key <= ? ORDER BY key`, args{q.Text, q.Last}
		if len(q.Keys) > 0 {
			keys, _ := json.Marshal(q.Keys) // strings always can be
			where, values = `latest AND key IN (SELECT value FROM json_each(?)) ORDER BY key`, args{string(keys)}
		}
	case rows.ByOwner:
		where, values = `owner != '' AND owner = ? AND feed_revision > ? ORDER BY feed_revision, id`, args{q.Text, q.After}
	case rows.ByFeed:
		where, values = `feed_revision > ? ORDER BY feed_revision, id`, args{q.After}
	case rows.ByActivity:
		where = `NOT removed AND (NOT finished OR collecting) ORDER BY id`
	case rows.ByDue:
		where = `due != '' ORDER BY due, id`
	}
	var h rows.Head
	var run, lastRun int64
	var expires, due string
	columns := args{
		&h.ID, &h.UID, &h.Kind, &h.Key, &run, &lastRun, &h.Latest, &h.Owner, &h.User, &h.Cluster, &h.Generation, &h.Revision, &h.FeedRevision,
		&h.Finished, &h.Removed, &h.Collecting, &h.Awaited, &expires, &due, &h.SharedWith,
	}
	t.each(`SELECT `+headColumns+` FROM heads WHERE `+where, values, columns, q.Limit, func() {
		h.Run, h.LastRun, h.Expires, h.Due = int(run), int(lastRun), t.parseTime(expires), t.parseTime(due)
		found = append(found, h)
	})
	if t.err != nil {
		return nil
	}
	return found
}

func (t *tx) PutHead(h *rows.Head) {
	if h.ID == 0 {
		t.get(`SELECT coalesce(max(id), 0) + 1 FROM heads`, nil, &h.ID)
	}
	t.exec(`DELETE FROM heads WHERE id = ?`, h.ID)
	t.exec(`INSERT INTO heads (`+headColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		h.ID, h.UID, h.Kind, h.Key, h.Run, h.LastRun, h.Latest, h.Owner, h.User, h.Cluster, h.Generation, h.Revision, h.FeedRevision,
		h.Finished, h.Removed, h.Collecting, h.Awaited, timeText(h.Expires), timeText(h.Due), h.SharedWith)
}

func (t *tx) PutRevisions(h *rows.Head) {
	t.exec(`UPDATE heads SET revision = ?, feed_revision = ? WHERE id = ?`, h.Revision, h.FeedRevision, h.ID)
}

func (t *tx) DeleteHead(id int64) {
	t.exec(`DELETE FROM rows WHERE object = ?`, id)
	t.exec(`DELETE FROM heads WHERE id = ?`, id)
}

// timeLayout has a fixed width, so that SQLite orders times by their text. The zero time is stored as "".
const timeLayout = "2006-01-02T15:04:05.000000000Z"

func timeText(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(timeLayout)
}

func (t *tx) parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	at, err := time.Parse(timeLayout, text)
	if err != nil {
		t.fail(damaged(err.Error()))
	}
	return at
}
