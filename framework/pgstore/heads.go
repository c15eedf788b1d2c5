package pgstore

import (
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

const (
	headFields = `uid, kind, key, run, last_run, latest, owner, username, shared_with, cluster, generation, revision, feed_revision,
		finished, removed, collecting, awaited, expires, due`
	headValues = `$2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20`
	putHead    = `INSERT INTO substorm_heads (id, ` + headFields + `) VALUES ($1, ` + headValues + `)
		ON CONFLICT (id) DO UPDATE SET (` + headFields + `) = (` + headValues + `)`
)

func (l *link) changeHead(sql string, values ...any) {
	l.queued = append(l.queued, statement{sql: sql, values: values, onlyHeads: true})
}

func (l *link) putHead(h *rows.Head) {
	l.changeHead(putHead, h.ID, []byte(h.UID), []byte(h.Kind), []byte(h.Key), h.Run, h.LastRun, h.Latest, []byte(h.Owner), []byte(h.User),
		[]byte(h.SharedWith), []byte(h.Cluster), h.Generation, h.Revision, h.FeedRevision,
		h.Finished, h.Removed, h.Collecting, h.Awaited, timeText(h.Expires), timeText(h.Due))
}

func (l *link) queryHeads(q rows.Query, into *[]rows.Head) {
	var where string
	values := args{q.Limit}
	switch text := []byte(q.Text); q.Index {
	case rows.ByUID:
		where, values = `uid = $2`, append(values, text)
	case rows.ByKey:
		where, values = `key = $2 AND NOT removed ORDER BY run`, append(values, text)
	case rows.ByLatest:
		where, values = `latest AND key >= $2 AND key <= $3 ORDER BY key`, append(values, text, []byte(q.Last))
		if len(q.Keys) > 0 {
			var keys [][]byte
			for _, key := range q.Keys {
				keys = append(keys, []byte(key))
			}
			where, values = `latest AND key = ANY ($2::bytea[]) ORDER BY key`, args{q.Limit, keys}
		}
	case rows.ByOwner:
		where, values = `owner != '' AND owner = $2 AND feed_revision > $3 ORDER BY feed_revision, id`, append(values, text, q.After)
	case rows.ByFeed:
		where, values = `feed_revision > $2 ORDER BY feed_revision, id`, append(values, q.After)
	case rows.ByActivity:
		where = `NOT removed AND (NOT finished OR collecting) ORDER BY id`
	case rows.ByDue:
		where = `due != '' ORDER BY due, id`
	}
	l.selectHeads(where+` LIMIT nullif($1::bigint, 0)`, values, into)
}

func (l *link) selectHeads(where string, values args, into *[]rows.Head) {
	var h rows.Head
	var uid, kind, key, owner, user, sharedWith, cluster []byte
	var expires, due string
	columns := args{
		&h.ID, &uid, &kind, &key, &h.Run, &h.LastRun, &h.Latest, &owner, &user, &sharedWith, &cluster, &h.Generation, &h.Revision, &h.FeedRevision,
		&h.Finished, &h.Removed, &h.Collecting, &h.Awaited, &expires, &due,
	}
	l.each(`SELECT id, `+headFields+` FROM substorm_heads WHERE `+where, values, columns, func() {
		h.UID, h.Kind, h.Key, h.Owner = string(uid), string(kind), string(key), string(owner)
		h.User, h.SharedWith, h.Cluster = string(user), string(sharedWith), string(cluster)
		h.Expires, h.Due = l.parseTime(expires), l.parseTime(due)
		*into = append(*into, h)
	})
}

// timeLayout sorts as the times do, and keeps the nanoseconds that PostgreSQL's own times would drop.
const timeLayout = "2006-01-02 15:04:05.000000000Z"

func timeText(at time.Time) (text string) {
	if !at.IsZero() {
		text = at.UTC().Format(timeLayout)
	}
	return text
}

func (l *link) parseTime(text string) (at time.Time) {
	var err error
	if text != "" {
		at, err = time.Parse(timeLayout, text)
	}
	if err != nil {
		l.err = fmt.Errorf("it is damaged: %w", err)
	}
	return at
}
