package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
)

// What one user may have uploaded at a time.
const (
	MaxUploads     = 20_000
	MaxUploadBytes = 1024 * spec.MiB
)

// maxTakenBytes bounds the uploads that one submission names, since it holds them in memory.
const maxTakenBytes = 4 * spec.MaxFileBytes

var sha256Sum = lazy.Regexp(`^[0-9a-f]{64}$`)

// uploaderOf returns the name under which the caller's uploads are kept, if the sums are well formed.
func uploaderOf(ctx context.Context, sums ...string) (string, error) {
	caller := callerOf(ctx)
	if err := caller.authorize(create, nil, ""); err != nil {
		return "", err
	}
	if len(sums) > MaxUploads {
		return "", fmt.Errorf("%w: it names more than %d files", ErrTooLarge, MaxUploads)
	}
	for _, sum := range sums {
		if !sha256Sum().MatchString(sum) {
			return "", fmt.Errorf("%w: a SHA-256 is 64 hexadecimal digits in lower case", ErrInvalid)
		}
	}
	return caller.user.Name, nil
}

// MissingFiles returns those of some SHA-256 sums whose content the caller has yet to give to PutFile, in their order.
// What other users have uploaded or submitted makes no difference to the answer.
func (s *Service) MissingFiles(ctx context.Context, sha256s []string) ([]string, error) {
	user, err := uploaderOf(ctx, sha256s...)
	if err != nil {
		return nil, err
	}
	return s.config.Store.UseUploads(ctx, user, sha256s, now())
}

// PutFile keeps a file's content, so that the caller can submit a File that has only its SHA256. An upload is kept for a day
// after its last use. Where a user has more than MaxUploads or MaxUploadBytes, those that have gone unused the longest make room.
// If all were used in the last ten minutes, the error is ErrTooMany. Work that has been submitted keeps its own files.
func (s *Service) PutFile(ctx context.Context, sha256 string, content io.Reader) error {
	user, err := uploaderOf(ctx, sha256)
	if err != nil {
		return err
	}
	whole, err := io.ReadAll(io.LimitReader(content, int64(spec.MaxFileBytes)+1))
	switch {
	case err != nil:
		return err
	case len(whole) > int(spec.MaxFileBytes):
		return fmt.Errorf("%w: a file may have at most %v", ErrTooLarge, spec.MaxFileBytes)
	case spec.File{Content: whole}.Hashed().SHA256 != sha256:
		return fmt.Errorf("%w: the content does not have the SHA-256 %s", ErrInvalid, sha256)
	}
	err = s.config.Store.PutUpload(ctx, user, sha256, whole, store.UploadRoom{Files: MaxUploads, Bytes: int64(MaxUploadBytes)}, now())
	if errors.Is(err, store.ErrUploadsFull) {
		return fmt.Errorf("%w: a user may upload %d files, and %v in all, within %v", ErrTooMany, MaxUploads, MaxUploadBytes, store.UploadsSafeFor)
	}
	return err
}

// takeUploads gives the files of an object that have no Content what the caller has uploaded. It leaves the others as they are.
func (s *Service) takeUploads(ctx context.Context, object spec.Object) error {
	lacking := map[string][]*spec.File{}
	for _, file := range kind.Of(object).Files {
		if file.Content == nil && sha256Sum().MatchString(file.SHA256) {
			lacking[file.SHA256] = append(lacking[file.SHA256], file)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	missing, err := s.MissingFiles(ctx, slices.Sorted(maps.Keys(lacking)))
	if err != nil {
		return err
	}
	for _, sum := range missing {
		delete(lacking, sum)
	}
	caller, _ := userOf(ctx)
	var taken spec.Bytes
	for sum, files := range lacking {
		content, err := s.config.Store.Upload(ctx, caller.Name, sum)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if taken += spec.Bytes(len(content)); taken > maxTakenBytes {
			return fmt.Errorf("%w: its uploaded files come to more than %v; use fetch or sharedDir for data", ErrTooLarge, maxTakenBytes)
		}
		whole := spec.File{Content: content}.Hashed() // once, and not for every use
		for _, file := range files {
			whole.Path, whole.Executable = file.Path, file.Executable
			*file = whole
		}
	}
	return nil
}
