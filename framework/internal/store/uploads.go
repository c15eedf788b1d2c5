package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// An upload is one user's hold on a file's content, which shares its ContentRows with the objects that have that file.
// Every answer here follows from the user's own uploads alone, so it tells nothing of what others have.

const (
	// UploadsFor is how long an upload is kept after its last use.
	UploadsFor = 24 * time.Hour
	// UploadsSafeFor is how long after its last use an upload does not give way to its user's newer ones.
	UploadsSafeFor = 10 * time.Minute
	// renewAfter spares the store a write for each use.
	renewAfter = time.Minute
)

// ErrUploadsFull means that a user has too many uploads that are in use.
var ErrUploadsFull = errors.New("there is no room for more uploads")

// UploadRoom is an amount of uploads.
type UploadRoom struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// uploader stands for a user's name in keys, whatever characters that has.
type uploader int64

func uploaderOf(user string) uploader {
	sum := sha256.Sum256([]byte(user))
	return uploader(binary.BigEndian.Uint64(sum[:]) >> 1)
}

func (u uploader) prefix() string { return strconv.FormatInt(int64(u), 10) + " " }

func (u uploader) tallyRow() rows.Key { return rows.Key{Section: UploadTallyRows, Index: int64(u)} }

// holdRow is among the ContentUserRows, at an index that no object has.
func (u uploader) holdRow(sum string) rows.Key {
	return rows.Key{Section: ContentUserRows, Name: sum, Ordinal: int64(u)}
}

// upload is the key of one of the UploadRows, which has all that there is to know.
type upload rows.Key

func (u upload) size() int64     { return u.Index }
func (u upload) used() time.Time { return time.Unix(u.Ordinal, 0) }

func (u upload) sum() string {
	_, sum, _ := strings.Cut(u.Name, " ")
	return sum
}

func (t *tx) upload(by uploader, sum string) (_ upload, found bool) {
	for _, key := range t.keys(rows.Named(0, UploadRows, by.prefix()+sum)) {
		return upload(key), true
	}
	return upload{}, false
}

func (t *tx) uploads(by uploader) (all []upload) {
	span := rows.Span{First: rows.Key{Section: UploadRows, Name: by.prefix()}, Last: rows.Key{Section: UploadRows, Name: by.prefix() + afterEveryKey}}
	t.Scan(span, func(row rows.Row) { all = append(all, upload(row.Key)) })
	return all
}

func (t *tx) noteUse(by uploader, sum string, size int64, now time.Time) {
	name := by.prefix() + sum
	t.Delete(rows.Named(0, UploadRows, name))
	t.Put(rows.Row{Key: rows.Key{Section: UploadRows, Name: name, Index: size, Ordinal: now.Unix()}})
}

// PutUpload keeps content, which must have that sum, for a user. If the user's uploads would then
// pass the limit, the oldest give way, and if those are not enough it returns ErrUploadsFull.
func (s *Store) PutUpload(ctx context.Context, user, sum string, content []byte, limit UploadRoom, now time.Time) error {
	by, size := uploaderOf(user), int64(len(content))
	return s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
		if _, has := t.upload(by, sum); !has {
			if err := t.chargeUpload(by, size, limit, now); err != nil {
				return err
			}
		}
		// The content is written even if it is there, so that the time taken does not tell whether somebody else has it.
		PutContent(t, sum, content)
		t.Put(rows.Row{Key: by.holdRow(sum)})
		t.noteUse(by, sum, size, now)
		return nil
	})
}

func (t *tx) chargeUpload(by uploader, size int64, limit UploadRoom, now time.Time) error {
	fits := func(held UploadRoom) bool { return held.Files < limit.Files && held.Bytes+size <= limit.Bytes }
	var held UploadRoom
	if _, err := get(t, by.tallyRow(), &held); err != nil || !fits(held) {
		held = t.dropUploads(by, func(u upload, left UploadRoom) bool {
			// A tenth is cleared beyond the need, so that the next uploads do not each go through them all.
			roomy := fits(UploadRoom{Files: left.Files + limit.Files/10, Bytes: left.Bytes + limit.Bytes/10})
			return !roomy && now.Sub(u.used()) > UploadsSafeFor
		})
	}
	if !fits(held) {
		return ErrUploadsFull
	}
	put(t, by.tallyRow(), 0, &UploadRoom{Files: held.Files + 1, Bytes: held.Bytes + size})
	return nil
}

// dropUploads removes a user's uploads, the longest unused first, for as long as goes says so. It returns what is left.
func (t *tx) dropUploads(by uploader, goes func(u upload, left UploadRoom) bool) (left UploadRoom) {
	all := t.uploads(by)
	slices.SortStableFunc(all, func(a, b upload) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	for _, u := range all {
		left.Files++
		left.Bytes += u.size()
	}
	for _, u := range all {
		if !goes(u, left) {
			break
		}
		t.Delete(rows.One(rows.Key(u)))
		t.Delete(rows.One(by.holdRow(u.sum())))
		t.dropUnusedContent(u.sum())
		left.Files--
		left.Bytes -= u.size()
	}
	if left.Files == 0 {
		t.Delete(rows.One(by.tallyRow()))
	} else {
		put(t, by.tallyRow(), 0, &left)
	}
	return left
}

// ExpireUploads removes the uploads that nothing has used for UploadsFor. It writes nothing if there are none.
func (s *Store) ExpireUploads(ctx context.Context, now time.Time) error {
	lapsed := func(u upload) bool { return now.Sub(u.used()) > UploadsFor }
	due, err := read(ctx, s, func(t *tx) (due []uploader, _ error) {
		for _, tally := range t.keys(rows.All(0, UploadTallyRows)) {
			if by := uploader(tally.Index); slices.ContainsFunc(t.uploads(by), lapsed) {
				due = append(due, by)
			}
		}
		return due, nil
	})
	for _, by := range due {
		err = cmp.Or(err, s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
			t.dropUploads(by, func(u upload, _ UploadRoom) bool { return lapsed(u) })
			return nil
		}))
	}
	return err
}

// UseUploads returns those of some sums that a user has not uploaded, and counts as a use of the others.
func (s *Store) UseUploads(ctx context.Context, user string, sums []string, now time.Time) (missing []string, err error) {
	by := uploaderOf(user)
	look := func(t *tx) (old []upload, _ error) {
		missing = nil
		for _, sum := range sums {
			if u, has := t.upload(by, sum); !has {
				missing = append(missing, sum)
			} else if now.Sub(u.used()) > renewAfter {
				old = append(old, u)
			}
		}
		return old, nil
	}
	old, err := read(ctx, s, look)
	if len(old) > 0 {
		err = s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
			old, err := look(t)
			for _, u := range old {
				t.noteUse(by, u.sum(), u.size(), now)
			}
			return err
		})
	}
	return missing, err
}

// Upload returns the content of one of a user's uploads, or ErrNotFound. One that is damaged is forgotten, so that it is sent again.
func (s *Store) Upload(ctx context.Context, user, sum string) ([]byte, error) {
	by := uploaderOf(user)
	content, err := io.ReadAll(&fileReader{next: func(index int64) ([]byte, error) {
		return read(ctx, s, func(t *tx) ([]byte, error) {
			if _, has := t.upload(by, sum); !has {
				return nil, ErrNotFound
			}
			return t.piece(sum, index)
		})
	}})
	if !errors.Is(err, errChecksum) {
		return content, err
	}
	return nil, cmp.Or(s.write(ctx, rows.SurvivesCrash, func(t *tx) error {
		t.Delete(rows.Named(0, UploadRows, by.prefix()+sum))
		t.Delete(rows.One(by.holdRow(sum)))
		t.dropUnusedContent(sum)
		return nil
	}), fmt.Errorf("the upload was damaged, and is now %w", ErrNotFound))
}
