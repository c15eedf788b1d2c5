package sqlstore

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// The queries have +? for ?, because SQLite would otherwise plan them anew for each value.
const (
	inSpan    = `WHERE object = +? AND (section, name, idx, ordinal) >= (+?, +?, +?, +?) AND (section, name, idx, ordinal) <= (+?, +?, +?, +?)`
	scanSpan  = `SELECT data, revision, ordinal, idx, name, section FROM rows ` + inSpan + ` ORDER BY section, name, idx, ordinal`
	scanNamed = `SELECT data, revision, ordinal, idx FROM rows
		WHERE object = +? AND section = +? AND name = +? AND (idx, ordinal) >= (+?, +?) AND (idx, ordinal) <= (+?, +?) ORDER BY idx, ordinal`
	scanOne     = `SELECT data, revision FROM rows WHERE object = +? AND section = +? AND name = +? AND idx = +? AND ordinal = +?`
	scanChanged = `SELECT data, revision, ordinal, idx, name FROM rows INDEXED BY rows_by_revision
		WHERE object = +? AND section = +? AND revision > +? AND revision <= +? AND revision != 0`
)

func spanArgs(s rows.Span) args {
	first, last := s.First, s.Last
	return args{first.Object, int64(first.Section), first.Name, first.Index, first.Ordinal, int64(last.Section), last.Name, last.Index, last.Ordinal}
}

// Scan reads only the columns in which the rows can differ, since each costs as much as finding the row.
func (t *tx) Scan(span rows.Span, visit func(rows.Row)) {
	first, last := span.First, span.Last
	if first == last {
		t.scan(scanOne, args{first.Object, int64(first.Section), first.Name, first.Index, first.Ordinal}, first, 2, 1, visit)
		return
	}
	if first.Section != last.Section || first.Name != last.Name {
		t.scan(scanSpan, spanArgs(span), first, 6, span.Limit, visit)
		return
	}
	values := args{first.Object, int64(first.Section), first.Name, first.Index, first.Ordinal, last.Index, last.Ordinal}
	t.scan(scanNamed, values, first, 4, span.Limit, visit)
}

func (t *tx) ScanChanged(object int64, section rows.Section, after, until int64, visit func(rows.Row)) {
	t.scan(scanChanged, args{object, int64(section), after, until}, rows.Key{Object: object, Section: section}, 5, 0, visit)
}

// scan runs a query that has the first so many of scanSpan's columns. The rest of each key is from common.
func (t *tx) scan(query string, values args, common rows.Key, columns, limit int, visit func(rows.Row)) {
	row := rows.Row{Key: common}
	var sealed sql.RawBytes
	into := args{&sealed, &row.Revision, &row.Ordinal, &row.Index, &row.Name, &row.Section}
	t.each(query, values, into[:columns], limit, func() {
		data, sound := unseal(sealed)
		row.Data, row.Damaged = data, !sound
		visit(row)
	})
}

func (t *tx) Put(row rows.Row) {
	t.exec(`INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET revision = excluded.revision, data = excluded.data`,
		row.Object, int64(row.Section), row.Name, row.Index, row.Ordinal, row.Revision, seal(row.Data))
}

func (t *tx) Delete(span rows.Span) { t.exec(`DELETE FROM rows `+inSpan, spanArgs(span)...) }

func (t *tx) Revision() int64 {
	if t.revision == 0 {
		t.get(`SELECT revision FROM counter`, nil, &t.revision)
	}
	return t.revision
}

func (t *tx) NextRevision() int64 {
	t.revision = t.Revision() + 1
	t.exec(`UPDATE counter SET revision = ?`, t.revision)
	return t.revision
}

// SQLite checks the structure of its pages, but not what the rows say. So each
// row's data ends in a seal, its CRC-32 in hexadecimal, lest damage change a verdict.
const sealSize = 8

func appendSeal(to, data []byte) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(data))
	return hex.AppendEncode(to, sum[:])
}

func seal(data []byte) []byte {
	return appendSeal(append(make([]byte, 0, len(data)+sealSize), data...), data)
}

func unseal(sealed []byte) (data []byte, sound bool) {
	n := len(sealed) - sealSize
	if n < 0 || !bytes.Equal(sealed[n:], appendSeal(make([]byte, 0, sealSize), sealed[:n])) {
		return nil, false
	}
	return sealed[:n:n], true
}
