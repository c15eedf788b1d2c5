package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Each file's content is stored once, however many objects have it, and is deleted with the last of them.

func (t *tx) hasFile(h *Head, sum string) bool {
	return h != nil && t.hasRows(rows.Named(h.ID, FileRows, sum))
}

// checkFiles makes sure that each file which comes without its content belongs to one of the
// given objects, because knowing a hash must not be enough to read another user's file.
func (t *tx) checkFiles(files []*spec.File, holders ...*Head) error {
	brought := map[string]bool{}
	for _, file := range files {
		if file.SHA256 == "" {
			return fmt.Errorf("the file %s has no SHA-256", file.Path)
		}
		brought[file.SHA256] = brought[file.SHA256] || file.Content != nil
	}
	for _, file := range files {
		if !brought[file.SHA256] && !slices.ContainsFunc(holders, func(h *Head) bool { return t.hasFile(h, file.SHA256) }) {
			return &spec.FieldError{Field: "files", Message: fmt.Sprintf("the file %s has no content, and none was submitted before", file.Path)}
		}
	}
	return nil
}

// addFiles lets an object read files.
func (t *tx) addFiles(h *Head, files []*spec.File, earlier, owner *Head) error {
	if err := t.checkFiles(files, h, earlier, owner); err != nil {
		return err
	}
	stored := map[string]bool{}
	for _, file := range files {
		if file.Content != nil && !stored[file.SHA256] {
			if err := t.addContent(file); err != nil {
				return err
			}
			stored[file.SHA256] = true
		}
		AddFile(t, h.ID, file.SHA256)
	}
	return nil
}

// addContent stores a file's bytes unless a sound copy is there, so it also mends a copy that has been damaged.
func (t *tx) addContent(file *spec.File) error {
	if file.Hashed().SHA256 != file.SHA256 {
		return &spec.FieldError{Field: "files", Message: fmt.Sprintf("the content of the file %s does not have its SHA-256", file.Path)}
	}
	if !t.hasContent(file.SHA256, len(file.Content)) {
		PutContent(t, file.SHA256, file.Content)
	}
	if len(file.Content) > ContentPiece {
		t.soundFiles.Store(file.SHA256, true)
	}
	return nil
}

// hasContent reports whether every piece of a file of that size is stored and sound.
func (t *tx) hasContent(sum string, size int) bool {
	pieces := rows.Named(0, ContentRows, sum)
	if _, known := t.soundFiles.Load(sum); known {
		return t.hasRows(pieces.At(int64(pieceCount(size) - 1)))
	}
	sound := 0
	t.Scan(pieces, func(row rows.Row) {
		if !row.Damaged {
			sound++
		}
	})
	return sound == pieceCount(size)
}

// pieceCount includes a last piece that is never full, so that a piece that is missing cannot pass for the end.
func pieceCount(size int) int { return size/ContentPiece + 1 }

// PutContent stores the bytes of a file.
func PutContent(t rows.Tx, sum string, content []byte) {
	for piece := range pieceCount(len(content)) {
		size := min(len(content), ContentPiece)
		t.Put(rows.Row{Key: rows.Key{Section: ContentRows, Name: sum, Index: int64(piece)}, Data: bytes.Clone(content[:size])})
		content = content[size:]
	}
}

// AddFile records that an object has a file.
func AddFile(t rows.Tx, object int64, sum string) {
	t.Put(rows.Row{Key: rows.Key{Object: object, Section: FileRows, Name: sum}})
	t.Put(rows.Row{Key: rows.Key{Section: ContentUserRows, Name: sum, Index: object}})
}

func (t *tx) dropFiles(h *Head) {
	for _, file := range t.keys(rows.All(h.ID, FileRows)) {
		t.Delete(rows.Named(0, ContentUserRows, file.Name).At(h.ID))
		t.dropUnusedContent(file.Name)
	}
	t.Delete(rows.All(h.ID, FileRows))
}

func (t *tx) dropUnusedContent(sum string) {
	if !t.hasRows(rows.Named(0, ContentUserRows, sum)) {
		t.Delete(rows.Named(0, ContentRows, sum))
		t.soundFiles.Delete(sum)
	}
}

// OpenFile returns a reader of one of an object's files. It holds one piece of the file at a time, and no transaction between reads.
func (s *Store) OpenFile(ctx context.Context, uid, sum string) (io.Reader, error) {
	r := &fileReader{next: func(index int64) ([]byte, error) { return s.filePiece(ctx, uid, sum, index) }}
	return r, r.advance()
}

// File returns the whole content of one of an object's files.
func (s *Store) File(ctx context.Context, uid, sum string) ([]byte, error) {
	r, err := s.OpenFile(ctx, uid, sum)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func (s *Store) filePiece(ctx context.Context, uid, sum string, index int64) ([]byte, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) (piece []byte, err error) {
		if !t.hasFile(h, sum) {
			return nil, fmt.Errorf("the file whose SHA-256 is %s: %w", sum, ErrNotFound)
		}
		piece, err = t.piece(sum, index)
		return piece, unreadable(h, err)
	})
}

func (t *tx) piece(sum string, index int64) (piece []byte, err error) {
	err = errChecksum
	t.Scan(rows.Named(0, ContentRows, sum).At(index), func(row rows.Row) {
		if !row.Damaged {
			piece, err = slices.Clone(row.Data), nil
		}
	})
	if err != nil {
		t.soundFiles.Delete(sum)
	}
	return piece, err
}

type fileReader struct {
	next func(index int64) ([]byte, error)
	// unread is what is left of the last piece that was taken.
	unread  []byte
	taken   int64
	hasLast bool
}

func (r *fileReader) advance() error {
	piece, err := r.next(r.taken)
	if err != nil {
		return err
	}
	r.unread, r.hasLast = piece, len(piece) < ContentPiece
	r.taken++
	return nil
}

func (r *fileReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.hasLast {
			return 0, io.EOF
		}
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
