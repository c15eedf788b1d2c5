// Package rows is the small interface beneath the store: ordered rows in transactions.
// A database only keeps and finds rows. Every rule about them is in package store, so
// a new kind of database repeats none.
package rows

import (
	"context"
	"errors"
	"math"
	"time"
)

var (
	// ErrClosed means that the database has been closed.
	ErrClosed = errors.New("the store is closed")
	// ErrUnavailable is wrapped by every error that comes of the database and not of
	// the request: a full disk, say, or a file that is locked, damaged or too new.
	ErrUnavailable = errors.New("cannot use the state database")
)

// DB is a database. It is safe for concurrent use, and a durable one for use by several processes.
type DB interface {
	// Read runs body on one snapshot. An error from body is returned as it is.
	// It may leave body in the middle of a call on the Tx, and then run it anew.
	Read(ctx context.Context, body func(Tx) error) error
	// Write runs body while nobody else writes, and commits all of its changes or none.
	// It commits none if body returns an error or panics, and never runs body twice.
	// After a failure of the commit they may be committed all the same, but never after a later Write's body has begun.
	Write(ctx context.Context, d Durability, body func(Tx) error) error
	// Unmarshal decodes the JSON of a row, as encoding/json would. A database that
	// links large libraries anyway can afford a faster decoder.
	Unmarshal(data []byte, into any) error

	// BeginSession returns an id that has never been used. The session is alive until
	// it is ended, its process dies, or the database gives up on it, and is then dead for good.
	BeginSession(ctx context.Context) (id string, err error)
	EndSession(id string) error
	// LeaseLeft returns for how much longer a session that this DB began is sure to be alive unless it is ended, by
	// this process's monotonic clock. It makes no request. Once it is zero or less it stays so, and the session
	// is renewed no more. A database without leases returns Forever for any id, and one with them never does.
	LeaseLeft(id string) time.Duration

	// NextCommit returns a channel that is closed when another process has next committed a new revision or ended
	// a session. It is a hint, which can be lost or come for nothing. It is nil if the database cannot tell.
	NextCommit() <-chan struct{}

	// Compact gives back the space of deleted rows.
	Compact(ctx context.Context) error
	Close() error
}

// Forever is the LeaseLeft of a session that lasts as long as its process.
const Forever = time.Duration(math.MaxInt64)

// Durability is what a commit survives. Either way it is atomic.
type Durability int

// The durabilities.
const (
	SurvivesPowerLoss Durability = iota
	SurvivesCrash
)

// Tx is a transaction. After the database has failed, its methods do nothing and find
// nothing, and that failure is the transaction's result, whatever its body returns.
type Tx interface {
	// Revision returns the last number that NextRevision gave in a committed transaction, or 0.
	Revision() int64
	NextRevision() int64

	// Heads returns the heads that a query selects, in the order of its index.
	Heads(Query) []Head
	// PutHead stores a head. One with no ID gets one that is greater than any in use.
	PutHead(*Head)
	// PutRevisions is a cheaper PutHead for when only Revision and FeedRevision have changed.
	PutRevisions(*Head)
	// DeleteHead deletes a head with all its rows.
	DeleteHead(id int64)

	// Scan visits the rows of a span in the order of their keys. visit must not use the
	// transaction, and must not change or keep the row's Data.
	Scan(span Span, visit func(Row))
	// ScanChanged is Scan for the rows of a section whose Revision is in (after, until], in no fixed order.
	ScanChanged(object int64, section Section, after, until int64, visit func(Row))
	// Put adds or replaces a row, and may keep its Data.
	Put(Row)
	Delete(Span)

	// Alive reports whether a session of any process is alive.
	Alive(session string) bool
}

// Head is the part of a stored object by which it is found. It can be read even if the object's rows are damaged.
type Head struct {
	// ID orders the objects by age.
	ID             int64
	UID, Kind, Key string
	// Run numbers the objects that have had the key, and LastRun is the highest number that the key has given out.
	Run, LastRun int
	// Latest is set for the run that the key means by itself. It is not set for one that is Removed.
	Latest bool
	// Owner is the parent that made the object, as "key@uid", or "".
	Owner         string
	User, Cluster string
	// SharedWith is a JSON list of the names of groups, or "" for none.
	SharedWith string
	Generation int64
	// Revision is that of the last change to the object, and FeedRevision also counts those to its metrics.
	Revision, FeedRevision int64

	Finished, Removed bool
	// Collecting is set until the object's metrics are in, and Awaited until its parent has taken its result.
	Collecting, Awaited bool
	// Expires is when the object's time to live ends, and Due when the store must next act on it. Zero means never.
	Expires, Due time.Time
}

// Index is one way to find heads.
type Index int

// Each index says which heads it has, and in which order.
const (
	// ByUID has the head whose UID is Query.Text.
	ByUID Index = iota
	// ByKey has the heads with the key Query.Text that are not Removed, by Run.
	ByKey
	// ByLatest has the Latest heads whose keys are from Query.Text to Query.Last, by key.
	ByLatest
	// ByOwner has the heads of the owner Query.Text whose FeedRevision is above Query.After, by FeedRevision and ID.
	ByOwner
	// ByFeed has the heads whose FeedRevision is above Query.After, by FeedRevision and ID.
	ByFeed
	// ByActivity has the heads that are not Removed and are unfinished or Collecting, by ID.
	ByActivity
	// ByDue has the heads that have a Due time, by that time and ID.
	ByDue
	indexCount
)

// Query selects heads. A Limit of 0 sets none.
type Query struct {
	Index      Index
	Text, Last string
	// Keys, if there are any, narrow ByLatest to those keys. They are in order, and from Text to Last.
	Keys  []string
	After int64
	Limit int
}

// Section tells apart the sorts of row that one object has.
type Section int

// Key names a row. Rows are ordered by its fields in turn, and names by their bytes.
type Key struct {
	// Object is a head's ID, or 0 for a row that belongs to no object.
	Object         int64
	Section        Section
	Name           string
	Index, Ordinal int64
}

// Row is a value under a key.
type Row struct {
	Key
	// Revision is 0 for a row that ScanChanged need not find.
	Revision int64
	Data     []byte
	// Damaged is set, and Data is nil, if the database finds that the data is not what it was given.
	Damaged bool
}

// Span is the rows of one object from the key First to the key Last. A Limit of 0 sets none; Delete takes no Limit.
type Span struct {
	First, Last Key
	Limit       int
}

// One returns the span of a single key.
func One(k Key) Span { return Span{First: k, Last: k} }

// All returns the span of a section.
func All(object int64, section Section) Span {
	return Span{First: Key{Object: object, Section: section}, Last: Key{Object: object, Section: section + 1, Index: -1}}
}

// Named returns the span of the rows of a section that have a name.
func Named(object int64, section Section, name string) Span {
	return Span{First: Key{object, section, name, 0, 0}, Last: Key{object, section, name, math.MaxInt64, math.MaxInt64}}
}

// From narrows a Named span to the rows with that index or a higher one.
func (s Span) From(index int64) Span {
	s.First.Index = index
	return s
}

// At narrows a Named span to the rows with that index.
func (s Span) At(index int64) Span {
	s.First.Index, s.Last.Index = index, index
	return s
}

// Take limits a span to its first n rows.
func (s Span) Take(n int) Span {
	s.Limit = n
	return s
}
