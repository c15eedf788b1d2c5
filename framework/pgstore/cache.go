package pgstore

import (
	"math"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// cache is some of the database's rows, in a database in memory. Of an object it has all the sections
// before a certain one, which a mark names. So it has the whole of a small object, and the spec and status of a large one.
type cache struct{ rows.Tx }

// A section is too large for a cache if it has so many rows, or one that is larger than this.
const (
	manyRows   = 32
	largestRow = 64 << 10
)

const (
	markSection  rows.Section = math.MaxInt - 1
	wholeObjects rows.Section = math.MaxUint8
)

// mirroredSections are those that belong to no object, and are small or are needed for every step.
var mirroredSections = []rows.Section{store.ClaimRows, store.FenceRows, store.QueueConfigRows, store.HorizonRow, store.TokenRows, store.RevocationRow}

// mark returns the first section of an object that the cache lacks, and whether it knows the object at all.
func (c cache) mark(object int64) (lacks rows.Section, known bool) {
	c.Scan(rows.One(rows.Key{Object: object, Section: markSection}), func(row rows.Row) { lacks, known = rows.Section(row.Data[0]), true })
	return lacks, known
}

func (c cache) setMark(object int64, lacks rows.Section) {
	mark := rows.Key{Object: object, Section: markSection}
	c.Delete(rows.Span{First: rows.Key{Object: object, Section: lacks}, Last: mark})
	c.Put(rows.Row{Key: mark, Data: []byte{byte(lacks)}})
}

// keep takes in a row of an object, or gives up on its section.
func (c cache) keep(row rows.Row) {
	if lacks, _ := c.mark(row.Object); row.Section >= lacks {
		return
	}
	others := 0
	c.Scan(rows.All(row.Object, row.Section), func(rows.Row) { others++ })
	if others >= manyRows || len(row.Data) > largestRow {
		c.setMark(row.Object, row.Section)
	} else {
		c.Put(row)
	}
}

// trim forgets every object's rows if they have more than so many bytes.
func (c cache) trim(limit int) {
	all, size := rows.Span{First: rows.Key{Object: 1}, Last: rows.Key{Object: math.MaxInt64}}, 0
	c.Scan(all, func(row rows.Row) { size += len(row.Data) })
	if size > limit {
		c.Delete(all)
	}
}

// queryObjects queues a query for the first so many rows of each of some objects. Once that is sent, fill puts them in a cache.
func (l *link) queryObjects(objects []int64, limit int) (fill func(cache)) {
	found := map[int64][]rows.Row{}
	l.selectRows(`SELECT r.* FROM unnest($1::bigint[]) wanted, LATERAL (
			SELECT object, section, name, idx, ordinal, revision, CASE WHEN octet_length(data) <= $3 THEN data END
			FROM substorm_rows WHERE object = wanted`+rowOrder+` LIMIT $2) r`+rowOrder,
		args{objects, limit, largestRow}, func(row rows.Row) { found[row.Object] = append(found[row.Object], row) })
	return func(c cache) {
		for _, object := range objects {
			lacks := wholeObjects
			for i, row := range found[object] {
				if row.Data == nil || i == limit-1 {
					lacks = row.Section
					break
				}
				c.Put(row)
			}
			c.setMark(object, lacks)
		}
	}
}
