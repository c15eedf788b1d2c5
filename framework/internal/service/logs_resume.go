package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/bookmark"
	"github.com/substorm-dev/substorm/framework/spec"
)

// checksum stands for the output that a query selects.
func (q LogQuery) checksum() uint32 {
	q.Follow, q.Tail, q.MarkEnds, q.NoCursors, q.After = false, 0, false, false, ""
	encoded, _ := json.Marshal(q) // it has nothing that JSON cannot carry
	return crc32.ChecksumIEEE(encoded)
}

// bookmark returns where a query begins.
func (q LogQuery) bookmark(f *spec.Framework) (*bookmark.Bookmark, error) {
	now := bookmark.Header{
		Run: f.Metadata.Run, Framework: crc32.ChecksumIEEE([]byte(f.Metadata.UID)), Query: q.checksum(),
		Tail: max(q.Tail, 0), Finished: f.Finished(), FrameworkAttempt: f.Status.AttemptStatus.ID,
	}
	if q.Attempt == nil { // otherwise a task that is there already may be selected only later
		now.Generation = f.Status.ObservedGeneration
	}
	if q.After == "" {
		return &bookmark.Bookmark{Header: now}, nil
	}
	b, err := bookmark.Parse(q.After)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: cannot resume after %.40q: %w", ErrInvalid, q.After, err)
	case b.Framework != now.Framework && b.Run != now.Run:
		return nil, fmt.Errorf("%w: the cursor is from run %d of this or another Framework, and this is run %d", ErrInvalid, b.Run, now.Run)
	case b.Framework != now.Framework:
		return nil, fmt.Errorf("%w: the cursor is from another Framework, or from an earlier one of this name", ErrInvalid)
	case b.Query != now.Query:
		return nil, fmt.Errorf("%w: the cursor is from a query that selects other tasks, attempts, processes or streams", ErrInvalid)
	}
	return b, nil
}

// attemptsToRead returns those that a query selects or, if it resumes, all that have begun and that its bookmark may want.
func (s *Service) attemptsToRead(ctx context.Context, f *spec.Framework, q LogQuery, b *bookmark.Bookmark) ([]sighting, error) {
	if q.After != "" && !b.Finished {
		// What was selected then may have been scaled away, and its processes may have left the spec.
		q.AllAttempts = true
		return s.matchingAttempts(ctx, f, q)
	}
	attempts, err := s.selectAttempts(ctx, f, q)
	if b.Finished {
		// The selection will never change, so its order can name the attempts, which keeps the cursor short.
		for i := range attempts {
			attempts[i].key = bookmark.Attempt{Task: bookmark.Task{Index: i}}
		}
	}
	return attempts, err
}

// resume adds the attempts that the bookmark still wants. It returns a *LogError if one of them has left the history.
func (r *logReading) resume(attempts []sighting) error {
	attempts = slices.DeleteFunc(slices.Clone(attempts), func(s sighting) bool { return !r.mark.Wants(s.key) })
	keys := make([]bookmark.Attempt, len(attempts))
	for i, s := range attempts {
		keys[i] = s.key
	}
	lost := r.mark.Retain(keys)
	for _, s := range attempts {
		if r.query.Attempt == nil && r.mark.Skips(s.key) {
			lost = cmp.Or(lost, &bookmark.Attempt{Task: s.key.Task, ID: s.key.ID - 1})
		}
		r.note(s, false)
	}
	if lost == nil {
		return nil
	}
	origin := LogOrigin{TaskRole: lost.Role, Index: lost.Index, FrameworkAttempt: lost.FrameworkAttempt, Attempt: lost.ID}
	return &LogError{origin, fmt.Errorf("%w: attempt %d, and perhaps others, left the history before they had been read", ErrNoTask, lost.ID)}
}
