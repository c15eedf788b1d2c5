package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// FileCache holds the files that specs have named, so that each is read and hashed once.
// Its zero value is empty. It is not safe for concurrent use.
type FileCache struct{ captured map[capturedName][]spec.File }

type capturedName struct{ dir, name string }

// capture is spec.CaptureFiles, but tells what was left out only the first time.
func (c *FileCache) capture(dir, name string) ([]spec.File, spec.Omissions, error) {
	key := capturedName{dir, path.Clean(name)}
	if files, known := c.captured[key]; known {
		return files, nil, nil
	}
	files, leftOut, err := spec.CaptureFiles(dir, name)
	if err != nil {
		return nil, nil, err
	}
	if c.captured == nil {
		c.captured = map[capturedName][]spec.File{}
	}
	c.captured[key] = files
	return files, leftOut, nil
}

// captureFiles replaces the task's entries, written at path, with the files that they name.
func (r *reader) captureFiles(d *Document, path string, task *spec.Task) error {
	entries := task.Files
	task.Files = nil
	var size int64
	for i, entry := range entries {
		field := yamldoc.Index(path, i)
		files, err := r.capture(d, field, entry, entries)
		if err != nil {
			return err
		}
		for _, file := range files {
			d.origins[yamldoc.Index(path, len(task.Files))] = origin{path: field}
			file.Executable = file.Executable || entry.Executable
			task.Files, size = append(task.Files, file), size+int64(len(file.Content))
		}
		if len(task.Files) > spec.MaxFiles || size > int64(spec.MaxFileBytes) {
			return d.errorf(field, "brings the task past the limit of %d files and %v in all; use fetch or sharedDir for data", spec.MaxFiles, spec.MaxFileBytes)
		}
	}
	own := task.Files
	for _, file := range r.opts.Files {
		if !slices.ContainsFunc(own, func(f spec.File) bool { return f.Path == file.Path }) {
			d.origins[yamldoc.Index(path, len(task.Files))] = origin{path: path, option: true}
			task.Files = append(task.Files, file)
		}
	}
	warnOfScripts(d, path, task.Files)
	r.trial.noteFiles(d, path, task)
	return nil
}

// capture returns the files of one of a task's entries.
func (r *reader) capture(d *Document, field string, entry spec.File, entries []spec.File) ([]spec.File, error) {
	switch {
	case r.trial != nil && r.trial.stored:
		return r.trial.storedFiles(d, field, entry)
	case r.opts.NoLocalFiles && entry.SHA256 != "":
		return byReference(d, field, entry), nil
	case r.opts.NoLocalFiles:
		return nil, d.errorf(field, "local files may not be read here; use fetch or sharedDir")
	case entry.Path == "":
		return nil, d.errorf(field, "needs a path")
	}
	files, leftOut, err := r.opts.FileCache.capture(cmp.Or(r.opts.Dir, "."), entry.Path)
	warnOfOmissions(d, field, leftOut, entries)
	switch {
	case errors.Is(err, fs.ErrNotExist) && entry.SHA256 != "":
		return byReference(d, field, entry), nil
	case err != nil:
		e := d.errorf(field, "%s", whyUnreadable(entry.Path, err))
		e.cause = err
		return nil, e
	case len(files) == 0:
		d.warnf(field, "%s holds no files, so it will not be in the sandbox", entry.Path)
	case entry.SHA256 != "" && entry.SHA256 != files[0].SHA256:
		d.warnf(field, "%s no longer has this sha256; it is taken as it is now", entry.Path)
	}
	return files, nil
}

func warnOfOmissions(d *Document, field string, leftOut spec.Omissions, entries []spec.File) {
	if len(leftOut) == 0 {
		return
	}
	named := make([]string, len(entries))
	for i, entry := range entries {
		named[i] = path.Clean(entry.Path)
	}
	if leftOut = leftOut.Except(named...); len(leftOut) > 0 {
		d.warnf(field, "leaves out %s; name one to take it", leftOut)
	}
}

// byReference keeps an entry of a printed Framework whose file cannot be had.
func byReference(d *Document, field string, entry spec.File) []spec.File {
	d.warnf(field, "%s is not here, so the spec can go only to a controller that already holds its content", entry.Path)
	return []spec.File{entry}
}

func whyUnreadable(name string, err error) string {
	cause, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err.Error()
	}
	message := "cannot read " + cause.Path + ": " + cause.Err.Error()
	if errors.Is(err, fs.ErrNotExist) && (strings.ContainsAny(name, "*?$") || strings.HasPrefix(name, "~")) {
		message += "; patterns, variables and ~ are not expanded, but a directory brings what it holds"
	} else if errors.Is(err, fs.ErrNotExist) && strings.Contains(name, `\`) {
		message += "; write a path with forward slashes"
	}
	return message
}

// warnOfScripts looks at the files that a shell, or the kernel by their #! line, would read. Others may have any line ends.
func warnOfScripts(d *Document, field string, files []spec.File) {
	for _, file := range files {
		first, _, _ := bytes.Cut(file.Content[:min(len(file.Content), 1024)], []byte("\n"))
		unmarked := bytes.TrimPrefix(first, []byte("\ufeff"))
		switch {
		case !slices.Contains([]string{".sh", ".bash"}, path.Ext(file.Path)) && (!file.Executable || !bytes.HasPrefix(unmarked, []byte("#!"))):
		case bytes.HasSuffix(first, []byte("\r")):
			d.warnOnce(field, "%s has Windows line ends, with which it will not run as a script; save it with LF", file.Path)
			return
		case len(unmarked) < len(first), bytes.HasPrefix(first, []byte{0xff, 0xfe}):
			d.warnOnce(field, "%s starts with a byte-order mark, with which it will not run as a script; save it as UTF-8 without one", file.Path)
			return
		}
	}
}
