package pgstore

import (
	"math/rand/v2"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// position is the last commit. Each has a row in substorm_commits.
type position struct {
	// stamp is random. It tells apart two commits that have one number, as after a restore or a failover.
	number, stamp    int64
	revision, lastID int64
}

// state is where the database stands.
type state struct {
	position
	alive []string
	// writer made the last commit, and has reserved the database for a time after it. See mirror.go.
	writer   string
	reserved time.Duration
}

const (
	stateFields = `number, stamp, revision, last_id, writer, extract(epoch FROM reserved - clock_timestamp())::float8, (SELECT format FROM substorm_format)
		FROM substorm_commits ORDER BY number DESC LIMIT 1`
	readersState = `SELECT ARRAY(SELECT id FROM substorm_sessions WHERE expires > clock_timestamp()), ` + stateFields
	// A writer takes a session for dead only by deleting it, so a renewal that is under way cannot bring it back.
	writersState = `WITH dead AS (
			DELETE FROM substorm_sessions
			WHERE id = ANY (ARRAY(SELECT id FROM substorm_sessions WHERE expires <= clock_timestamp() FOR UPDATE SKIP LOCKED)) RETURNING id)
		SELECT ARRAY(SELECT id FROM substorm_sessions WHERE id NOT IN (SELECT id FROM dead)), ` + stateFields
)

// queryState fails the link if a newer program has upgraded the tables.
func (l *link) queryState(sql string, s *state) {
	var reserved float64
	var format int
	l.each(sql, nil, args{&s.alive, &s.number, &s.stamp, &s.revision, &s.lastID, &s.writer, &reserved, &format}, func() {
		s.reserved, l.err = time.Duration(reserved*float64(time.Second)), checkFormat(format)
	})
}

// changes say what a commit has touched, for the mirrors of other processes. They may name more than that.
type changes struct {
	everything bool
	objects    map[int64]bool
	// names are of the mirrored sections.
	names map[sharedName]bool
}

type sharedName struct {
	section rows.Section
	name    string
}

func newChanges() changes { return changes{objects: map[int64]bool{}, names: map[sharedName]bool{}} }

func (c *changes) note(span rows.Span) {
	switch first := span.First; {
	case first.Object != 0:
		c.objects[first.Object] = true
	case !isNamed(span):
		c.everything = true
	case isMirrored(first.Section):
		c.names[sharedName{first.Section, first.Name}] = true
	}
}

// keptCommits is how far a mirror may fall behind before it must be read anew.
const keptCommits = 10_000

// addCommit moves a position on, and queues its row.
func (l *link) addCommit(p *position, c *changes, writer string, reserve time.Duration) {
	var objects, sections []int64
	var names [][]byte
	for object := range c.objects {
		objects = append(objects, object)
	}
	for n := range c.names {
		sections, names = append(sections, int64(n.section)), append(names, []byte(n.name))
	}
	p.number, p.stamp = p.number+1, rand.Int64()
	l.exec(`WITH oldest AS (DELETE FROM substorm_commits WHERE number = $11)
		INSERT INTO substorm_commits VALUES ($1, $2, $3, $4, $5, clock_timestamp() + make_interval(secs => $6), $7, $8, $9, $10)`,
		p.number, p.stamp, p.revision, p.lastID, writer, reserve.Seconds(), c.everything, objects, sections, names, p.number-keptCommits)
}
