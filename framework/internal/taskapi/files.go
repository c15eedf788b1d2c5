package taskapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
)

// FilesPath is the prefix of the paths that FileHandler serves. It must be left on.
const FilesPath = "/files/"

// FileHandler serves the files of tasks for which translate.Streams is true, a piece at a time. Both functions
// return store.ErrNotFound for what does not exist; after other errors a task tries again.
//
// Anyone can read a file's address in a job, even long after it has ended. So the address works
// only while the Framework has a task that may need the file.
//
// A job names up to about 40 files by their hashes. For more, it names an index, which is made from the Framework's
// TaskRoles. So framework must add to those the earlier TaskRoles that tasks still run. If none of them
// has a file or an index any longer, the task exits with 200 at once.
func FileHandler(
	open func(ctx context.Context, uid, sha256 string) (io.Reader, error),
	framework func(ctx context.Context, uid string) (*spec.Framework, error),
) http.Handler {
	mux, readers := http.NewServeMux(), &fileReaders{framework: framework}
	mux.HandleFunc("GET "+FilesPath+"{uid}/{sha256}", func(w http.ResponseWriter, r *http.Request) {
		uid, sum := r.PathValue("uid"), r.PathValue("sha256")
		var content io.Reader
		err := readers.check(r.Context(), uid, sum)
		if err == nil {
			content, err = open(r.Context(), uid, sum)
		}
		if errors.Is(err, store.ErrNotFound) {
			var f *spec.Framework
			if f, err = framework(r.Context(), uid); err == nil {
				content, err = findIndex(f, sum)
			}
		}
		switch {
		case errors.Is(err, errUnwanted):
			http.Error(w, err.Error(), http.StatusForbidden)
		case errors.Is(err, errReplaced):
			http.Error(w, err.Error(), http.StatusGone)
		case errors.Is(err, store.ErrNotFound):
			http.Error(w, "this controller does not know the Framework", http.StatusNotFound)
		case err != nil:
			http.Error(w, "the controller cannot read its store", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/octet-stream")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			_, _ = io.Copy(w, content) // The task checks what it got against the hash, and tries again.
		}
	})
	return mux
}

var (
	errReplaced = errors.New("the Framework's files have changed since this task was launched")
	errUnwanted = errors.New("no active task has this file")
)

// fileReaders tells whether a Framework wants a file.
type fileReaders struct {
	framework func(ctx context.Context, uid string) (*spec.Framework, error)
	// last spares the store when many tasks ask for many files at once.
	last atomic.Pointer[sighting]
}

type sighting struct {
	framework *spec.Framework
	at        time.Time
}

const sightingLasts = 100 * time.Millisecond

func (r *fileReaders) check(ctx context.Context, uid, sum string) error {
	last := r.last.Load()
	if last != nil && last.framework.Metadata.UID == uid && time.Since(last.at) < sightingLasts && isWanted(last.framework, sum) {
		return nil
	}
	f, err := r.framework(ctx, uid)
	if err != nil {
		return err
	}
	switch {
	case isWanted(f, sum):
		r.last.Store(&sighting{f, time.Now()})
		return nil
	case f.Metadata.Generation > 1 && !slices.ContainsFunc(f.Spec.TaskRoles, func(role spec.TaskRole) bool { return hasFile(f, role.Name, sum) }):
		return errReplaced
	}
	return errUnwanted
}

// isWanted reports whether a task that is starting or running may have a file or an index.
func isWanted(f *spec.Framework, sum string) bool {
	if f.Status.State == spec.StateQueued || f.Status.State == spec.StateSuspended {
		return false
	}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		if status.Counts.Pending+status.Counts.Running > 0 && hasFile(f, status.Name, sum) {
			return true
		}
	}
	return false
}

func hasFile(f *spec.Framework, taskRole, sum string) bool {
	return slices.ContainsFunc(f.Spec.TaskRoles, func(role spec.TaskRole) bool {
		if role.Name != taskRole {
			return false
		}
		_, indexSum := translate.FileIndex(role.Task.Files)
		return sum == indexSum || slices.ContainsFunc(role.Task.Files, func(file spec.File) bool { return file.SHA256 == sum })
	})
}

func findIndex(f *spec.Framework, sum string) (io.Reader, error) {
	for i := range f.Spec.TaskRoles {
		if list, indexSum := translate.FileIndex(f.Spec.TaskRoles[i].Task.Files); indexSum == sum {
			return bytes.NewReader(list), nil
		}
	}
	return nil, errReplaced
}
