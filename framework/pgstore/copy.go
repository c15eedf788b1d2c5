package pgstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Copied counts the runs that Copy has copied, and those of them that have yet to finish.
type Copied struct {
	Runs       int `json:"runs"`
	Unfinished int `json:"unfinished"`
}

// Copy copies the whole of a store, such as one from package sqlstore, into one from Open or New. The copy appears whole or not at
// all. Tasks may be running meanwhile, and a controller that serves the copy goes on with them. None may drive
// from the source again, or work would run twice.
//
// It returns [framework.ErrAlreadyDriven] if a controller is driving from the source, and [framework.ErrExists] if the destination has had work.
func Copy(ctx context.Context, to, from *framework.Store) (Copied, error) {
	source := store.Unwrap(from).DB()
	db, ok := store.Unwrap(to).DB().(*database)
	if !ok || source == db {
		return Copied{}, errors.New("the destination must be another store, from package pgstore")
	}
	var copied Copied
	// Nothing is written to the source, but nobody else can change it or claim anything in it meanwhile.
	err := source.Write(ctx, rows.SurvivesCrash, func(from rows.Tx) error {
		if holder := store.AnyHolder(source, from); holder != "" {
			return fmt.Errorf("%w: %s; end that first, in a way that leaves its tasks running", framework.ErrAlreadyDriven, holder)
		}
		return db.writer.write(ctx, func(to *tx) (err error) {
			if to.Revision() != 0 {
				return fmt.Errorf("%s has had work, so %w; copy into a new database or schema", db.name, framework.ErrExists)
			}
			copied, err = copyAll(to, from)
			return err
		})
	})
	if err != nil {
		return Copied{}, err
	}
	return copied, nil
}

func copyAll(to *tx, from rows.Tx) (copied Copied, _ error) {
	revision := from.Revision()
	to.state.revision, to.write.changed, to.write.changes.everything = revision, true, true
	if !copyRows(to, from, 0) {
		return copied, fmt.Errorf("%w: a file or a note in the source is damaged; restore a backup of it", rows.ErrUnavailable)
	}
	for _, h := range from.Heads(rows.Query{Index: rows.ByFeed, After: -1}) {
		to.PutHead(&h)
		switch sound := copyRows(to, from, h.ID); {
		case h.Removed: // It is purged within minutes.
		case !sound:
			return copied, fmt.Errorf("%w: the record of %s (UID %s) is damaged; delete that first", rows.ErrUnavailable, h.Key, h.UID)
		case h.Finished:
			copied.Runs++
		default:
			copied.Runs++
			copied.Unfinished++
		}
	}
	// A source that has failed finds nothing more, and what it has given must not be committed.
	if from.Revision() != revision {
		return copied, errors.New("the source failed")
	}
	return copied, nil
}

// copyRows copies the rows of an object, or for 0 those of none, and reports whether all were sound. It leaves out the claims, which are void.
func copyRows(to *tx, from rows.Tx, object int64) (sound bool) {
	sound = true
	from.Scan(rows.Span{First: rows.Key{Object: object}, Last: rows.Key{Object: object, Section: math.MaxInt32}}, func(row rows.Row) {
		switch {
		case row.Section == store.ClaimRows:
		case row.Damaged:
			sound = false
		default:
			row.Data = bytes.Clone(row.Data)
			to.Put(row)
		}
	})
	return sound
}
