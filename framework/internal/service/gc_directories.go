package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/owner"
)

// FreedDirectory is a task's directory or a shared directory that GC has removed.
type FreedDirectory struct {
	Path string `json:"path"`
	// Bytes is the size of the files that it held.
	Bytes int64 `json:"bytes"`
}

// Both sorts of directory are named after the start of their Framework's UID, which these capture. A task's id
// is its job's name (see record.JobName) with hyphens for dots, an instance and a UUID. For a shared directory, see Framework.DefaultSharedDir.
var (
	taskDirName   = lazy.Regexp(`-j\d+-([0-9a-f-]{18})-\d+-[0-9a-f-]{36}$`)
	sharedDirName = lazy.Regexp(`-([0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4})-[0-9a-f]{4}-[0-9a-f]{12}$`)
)

// directory is one that was made for the Framework whose UID starts with uidStart.
type directory struct {
	path, uidStart string
	// goesIfUnknown has it removed even if the store has no note of that Framework.
	goesIfUnknown bool
}

// directories leaves out those that no Framework has made. It must be called before the store is read: a run
// is stored before it has a directory, so one that begins in between is then never taken for one that is gone.
func (o *GCOptions) directories(ctx context.Context) (dirs []directory, _ error) {
	if _, named := userOf(ctx); named && len(o.TaskDirs)+len(o.SharedRoots) > 0 {
		return nil, fmt.Errorf("%w: directories cannot be removed on behalf of a user", ErrForbidden)
	}
	add := func(path string, name *regexp.Regexp) {
		if found := name.FindStringSubmatch(filepath.Base(path)); found != nil && isRemovable(path) {
			dirs = append(dirs, directory{path, found[1], o.UnknownUnder != "" && isWithin(path, o.UnknownUnder)})
		}
	}
	for _, path := range o.TaskDirs {
		add(path, taskDirName())
	}
	for _, root := range o.SharedRoots {
		entries, err := os.ReadDir(root)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			add(filepath.Join(root, entry.Name()), sharedDirName())
		}
	}
	return dirs, nil
}

// isRemovable reports false for a link, and for another user's directory in a place such as /tmp, where everybody can make one.
func isRemovable(dir string) bool {
	info, err := os.Lstat(dir)
	above, aboveErr := os.Stat(filepath.Dir(dir))
	return err == nil && aboveErr == nil && info.IsDir() && (above.Mode()&fs.ModeSticky == 0 || owner.Has(info))
}

func isWithin(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// unwanted returns the directories of the runs that have been removed. In a dry run, some of those are still in the store.
func (s *Service) unwanted(ctx context.Context, dirs []directory, removed []spec.Object) ([]directory, error) {
	heads, err := s.config.Store.KeptHeads(ctx)
	if err != nil {
		return nil, err
	}
	known, err := s.config.Store.GoneUIDs(ctx)
	if err != nil {
		return nil, err
	}
	for _, h := range heads {
		known = append(known, h.UID)
	}
	slices.Sort(known)
	kept := keptUIDs(heads, removed)
	dirs = slices.DeleteFunc(dirs, func(dir directory) bool {
		return anyStarts(kept, dir.uidStart) || !dir.goesIfUnknown && !anyStarts(known, dir.uidStart)
	})
	if len(dirs) == 0 {
		return nil, nil
	}
	borrowed, retried, err := s.borrowedDirectories(ctx, kept)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(dirs, func(dir directory) bool { return borrowed[filepath.Base(dir.path)] || anyStarts(retried, dir.uidStart) }), nil
}

// borrowedDirectories returns the names of the directories that some runs have from others: by inheriting one, or by having it in their sharedDir.
// It also returns, in order, the UIDs of the runs that they are retries of, whose sandboxes have the output of their kept tasks.
func (s *Service) borrowedDirectories(ctx context.Context, uids []string) (borrowed map[string]bool, retried []string, _ error) {
	borrowed = map[string]bool{}
	for _, uid := range uids {
		o, err := s.config.Store.Get(ctx, store.Ref{UID: uid})
		if store.IsDamage(err) || errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		for _, earlier := range o.Value.Meta().RetryOf {
			retried = append(retried, earlier.UID)
		}
		borrowed[o.Value.Meta().SharedName()] = true
		for name := range strings.SplitSeq(kind.Of(o.Value).SharedDir, "/") {
			borrowed[name] = true
		}
	}
	slices.Sort(retried)
	return borrowed, retried, nil
}

func anyStarts(sorted []string, start string) bool {
	i, _ := slices.BinarySearch(sorted, start)
	return i < len(sorted) && strings.HasPrefix(sorted[i], start)
}

// freeDirectories removes those that are unwanted.
func (s *Service) freeDirectories(ctx context.Context, dirs []directory, removed []spec.Object, dryRun bool) (freed []FreedDirectory, failures error) {
	if len(dirs) == 0 {
		return nil, nil
	}
	dirs, err := s.unwanted(ctx, dirs, removed)
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if ctx.Err() != nil {
			return freed, ctx.Err()
		}
		size, err := free(dir.path, dryRun)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		freed = append(freed, FreedDirectory{dir.path, size})
	}
	return freed, failures
}

// keptUIDs returns, in order, the UIDs of the heads that are neither among the removed nor descended from them.
func keptUIDs(heads []store.Head, removed []spec.Object) (kept []string) {
	gone, ownerOf := map[string]bool{}, map[string]string{}
	for _, run := range removed {
		gone[run.Meta().UID] = true
	}
	for _, h := range heads {
		ownerOf[h.UID] = store.ParseRef(h.Owner).UID
	}
	for _, h := range heads {
		uid := h.UID
		for uid != "" && !gone[uid] {
			uid = ownerOf[uid]
		}
		if uid == "" {
			kept = append(kept, h.UID)
		}
	}
	slices.Sort(kept)
	return kept
}

// free measures a directory and removes it. It follows no symbolic link.
func free(dir string, dryRun bool) (size int64, _ error) {
	var locked error
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
		case !info.IsDir():
			size += info.Size()
		case !dryRun && info.Mode().Perm()&0o700 != 0o700:
			// Tasks leave read-only directories, as Go's module cache does, which cannot be emptied as they are.
			locked = cmp.Or(locked, os.Chmod(path, 0o700))
		}
		return nil //nolint:nilerr // What cannot be measured is passed over, since removing it gives the better error.
	})
	if dryRun {
		return size, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return 0, cmp.Or(locked, err)
	}
	return size, nil
}
