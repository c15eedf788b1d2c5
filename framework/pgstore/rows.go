package pgstore

import (
	"github.com/substorm-dev/substorm/framework/internal/rows"
)

const (
	rowFields = `object, section, name, idx, ordinal, revision, data`
	rowOrder  = ` ORDER BY section, name, idx, ordinal`
	putRows   = `INSERT INTO substorm_rows
		SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[])
		ON CONFLICT (object, section, name, idx, ordinal) DO UPDATE SET revision = excluded.revision, data = excluded.data`
)

// joinPuts makes one statement of each run of rows.
func joinPuts(queued []statement) (joined []statement) {
	run := map[rows.Key]*rows.Row{}
	for i, s := range queued {
		if s.row == nil {
			joined = append(joined, s)
		} else {
			run[s.row.Key] = s.row
		}
		if len(run) == 0 || i+1 < len(queued) && (queued[i+1].row != nil || queued[i+1].onlyHeads) {
			continue
		}
		var objects, sections, indexes, ordinals, revisions []int64
		var names, data [][]byte
		for _, row := range run {
			objects, sections, names = append(objects, row.Object), append(sections, int64(row.Section)), append(names, []byte(row.Name))
			indexes, ordinals, revisions = append(indexes, row.Index), append(ordinals, row.Ordinal), append(revisions, row.Revision)
			data = append(data, row.Data)
		}
		joined = append(joined, statement{sql: putRows, values: args{objects, sections, names, indexes, ordinals, revisions, data}})
		clear(run)
	}
	return joined
}

// lastSection returns the last section that a span reaches into. One from rows.All ends just short of the next.
func lastSection(span rows.Span) rows.Section {
	if span.Last.Name == "" && span.Last.Index < 0 {
		return span.Last.Section - 1
	}
	return span.Last.Section
}

// inSpan returns the condition for a span. It bounds single columns too, since a comparison
// of several does not end PostgreSQL's walk through an index until the first of them is passed.
func inSpan(span rows.Span) (where string, values args) {
	first, last := span.First, span.Last
	values = args{first.Object, int64(first.Section), []byte(first.Name), first.Index, first.Ordinal, last.Index, last.Ordinal}
	if isNamed(span) {
		return `object = $1 AND section = $2 AND name = $3 AND idx >= $4 AND idx <= $6 AND (idx > $4 OR ordinal >= $5) AND (idx < $6 OR ordinal <= $7)`, values
	}
	where = `object = $1 AND section >= $2 AND section <= $10
		AND (section, name, idx, ordinal) >= ($2, $3, $4, $5) AND (section, name, idx, ordinal) <= ($8, $9, $6, $7)`
	if first.Section == last.Section {
		where += ` AND section = $2 AND name >= $3 AND name <= $9`
	}
	return where, append(values, int64(last.Section), []byte(last.Name), int64(lastSection(span)))
}

func isNamed(span rows.Span) bool {
	return span.First.Section == span.Last.Section && span.First.Name == span.Last.Name
}

func (l *link) scan(span rows.Span, visit func(rows.Row)) {
	where, values := inSpan(span)
	limit := ` LIMIT nullif($11::bigint, 0)`
	if isNamed(span) {
		limit = ` LIMIT nullif($8::bigint, 0)`
	}
	l.selectRows(`SELECT `+rowFields+` FROM substorm_rows WHERE `+where+rowOrder+limit, append(values, span.Limit), visit)
}

// selectRows queues a query for rowFields. visit may keep each row.
func (l *link) selectRows(sql string, values args, visit func(rows.Row)) {
	var row rows.Row
	var name []byte
	l.each(sql, values, args{&row.Object, (*int)(&row.Section), &name, &row.Index, &row.Ordinal, &row.Revision, &row.Data}, func() {
		row.Name = string(name)
		visit(row)
	})
}
