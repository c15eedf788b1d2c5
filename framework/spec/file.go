package spec

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The most files that one task may have, and their greatest size in all.
const (
	MaxFiles     = 1000
	MaxFileBytes = 64 * MiB
)

// File is a file for a task's sandbox. A spec file gives only its path, relative
// to the spec, and the other fields are for output. Read as a spec, an entry that has them is captured
// again, with a warning if it has changed or is not there. In Go, set Path and Content, or call ReadFiles.
type File struct {
	// Path is relative to the sandbox, with forward slashes.
	Path string `json:"path"`
	// Executable is its executable bit.
	Executable bool `json:"executable,omitempty"`
	// Content is kept by the store apart from the spec, so it is nil in a Framework
	// that a controller returns. An empty file has empty Content that is not nil.
	Content []byte `json:"-"`
	// Size and SHA256 describe the content, and are filled in at submission.
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`

	hashed *hashedContent
}

// hashedContent remembers which bytes a sum was made from.
type hashedContent struct {
	id contentID
	// check is their CRC-32, which shows a change in place at a small part of the cost of the sum.
	check uint32
	sum   string
}

// contentID tells one slice of bytes from another without reading them.
type contentID struct {
	start *byte
	size  int
}

func idOf(content []byte) contentID {
	if len(content) == 0 {
		return contentID{}
	}
	return contentID{&content[0], len(content)}
}

// Hashed returns the file with the Size and SHA256 of its Content. The result and its copies are not hashed
// again, however many specs have them, unless their Content changes. ReadFiles returns such files.
func (f File) Hashed() File {
	if f.Content == nil {
		return f
	}
	id, check := idOf(f.Content), crc32.ChecksumIEEE(f.Content)
	if f.hashed == nil || f.hashed.id != id || f.hashed.check != check {
		f.hashed = &hashedContent{id, check, fmt.Sprintf("%x", sha256.Sum256(f.Content))}
	}
	f.Size, f.SHA256 = int64(len(f.Content)), f.hashed.sum
	return f
}

// Equal reports whether two files have the same fields, whether or not they have been Hashed.
func (f File) Equal(other File) bool {
	return f.Path == other.Path && f.Executable == other.Executable && f.Size == other.Size && f.SHA256 == other.SHA256 &&
		bytes.Equal(f.Content, other.Content)
}

// UnmarshalJSON reads an object or a path.
func (f *File) UnmarshalJSON(data []byte) error {
	*f = File{}
	if json.Unmarshal(data, &f.Path) == nil {
		return nil
	}
	type fields File
	return json.Unmarshal(data, (*fields)(f))
}

// ReadFiles is [CaptureFiles] without the list of what was left out.
func ReadFiles(dir string, names ...string) ([]File, error) {
	files, _, err := CaptureFiles(dir, names...)
	return files, err
}

// CaptureFiles reads files and directories, named relative to dir. Each keeps its
// relative path in the sandbox; one from outside dir goes to the top of the sandbox.
//
// What is named is always taken. A directory leaves out .git, .env, .venv and __pycache__ at
// any depth, symbolic links that lead out of it, and what .gitignore or .substormignore files
// exclude by git's rules, from the top of the repository down.
func CaptureFiles(dir string, names ...string) ([]File, Omissions, error) {
	c := fileCollector{base: dir}
	var named []string
	for _, name := range names {
		source, target, err := locateFile(dir, name)
		if err != nil {
			return nil, nil, err
		}
		target = filepath.ToSlash(target)
		if err := c.add(source, target, nil); err != nil {
			return nil, nil, err
		}
		named = append(named, target)
	}
	return c.files, c.leftOut.Except(named...), nil
}

// locateFile returns where to read a file, and where it goes in the sandbox.
func locateFile(dir, name string) (source, target string, err error) {
	switch {
	case name == "":
		return "", "", errors.New("a file's name is empty")
	case filepath.IsLocal(name):
		return filepath.Join(dir, name), filepath.Clean(name), nil
	case filepath.IsAbs(name):
		return name, filepath.Base(filepath.Clean(name)), nil
	}
	// Where dir is a symbolic link, .. is the parent of what it points to.
	dir, err = realPath(dir)
	source = filepath.Join(dir, name)
	return source, filepath.Base(source), err
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

type fileCollector struct {
	base    string
	files   []File
	leftOut Omissions
	size    int64
	dirs    int
}

// These end the walk through a cycle or a maze of symbolic links.
const (
	maxFileDepth = 32
	maxFileDirs  = 20_000
)

// add takes a file or a directory. rules is nil for one that was named.
func (c *fileCollector) add(source, target string, rules *ignoreRules) error {
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return err
	case info.IsDir() && rules == nil:
		return c.addNamedDir(source, target)
	case info.IsDir():
		return c.addDir(source, target, rules)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", source)
	}
	return c.addFile(source, target, info)
}

func (c *fileCollector) addNamedDir(source, target string) error {
	base, baseErr := realPath(c.base)
	source, err := realPath(source)
	if err != nil {
		return err
	}
	if baseErr != nil {
		base = source // An absolute name needs no base.
	}
	rules, err := newIgnoreRules(base, source)
	if err != nil {
		return err
	}
	return c.addDir(source, target, rules)
}

func (c *fileCollector) addDir(source, target string, rules *ignoreRules) error {
	c.dirs++
	switch {
	case strings.Count(target, "/") > maxFileDepth:
		return fmt.Errorf("%s is more than %d directories deep", target, maxFileDepth)
	case c.dirs > maxFileDirs:
		return fmt.Errorf("with %s, there are more than %d directories", target, maxFileDirs)
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.addEntry(filepath.Join(source, entry.Name()), path.Join(target, entry.Name()), entry, rules); err != nil {
			return err
		}
	}
	return nil
}

// addEntry takes a symbolic link only if it would take what that leads to.
func (c *fileCollector) addEntry(source, target string, entry fs.DirEntry, rules *ignoreRules) error {
	reason, err := rules.whyLeftOut(source, entry.IsDir())
	if err == nil && reason == "" && entry.Type()&fs.ModeSymlink != 0 {
		source, reason, err = followLink(source, rules)
	}
	switch {
	case err != nil:
		return err
	case entry.Name() == ".git":
		return nil // Nobody expects it, so it is not worth telling.
	case reason != "":
		c.leftOut = append(c.leftOut, Omission{Path: target, Reason: reason})
		return nil
	}
	return c.add(source, target, rules)
}

func followLink(link string, rules *ignoreRules) (source, whyLeftOut string, err error) {
	info, err := os.Stat(link)
	if err != nil {
		return "", "", err
	}
	if source, err = filepath.EvalSymlinks(link); err != nil {
		return "", "", err
	}
	whyLeftOut, err = rules.whyLeftOut(source, info.IsDir())
	return source, whyLeftOut, err
}

func (c *fileCollector) addFile(source, target string, info fs.FileInfo) error {
	room, tooMany := int64(MaxFileBytes)-c.size, fmt.Errorf("with %s, %s", source, tooManyFiles)
	if info.Size() > room || len(c.files) == MaxFiles {
		return tooMany
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// A file may be growing, or have more in it than its size says.
	content, err := io.ReadAll(io.LimitReader(file, room+1))
	if err != nil {
		return err
	}
	if c.size += int64(len(content)); c.size > int64(MaxFileBytes) {
		return tooMany
	}
	c.files = append(c.files, File{Path: target, Executable: info.Mode()&0o100 != 0, Content: content}.Hashed())
	return nil
}

// ChangedFiles returns the paths, in order, that only one of two lists has, or whose content or mode differs. The files must have their SHA256.
func ChangedFiles(old, next []File) []string {
	versions := map[string][]File{}
	for _, f := range slices.Concat(old, next) {
		versions[f.Path] = append(versions[f.Path], f)
	}
	maps.DeleteFunc(versions, func(_ string, v []File) bool {
		return len(v) == 2 && v[0].SHA256 == v[1].SHA256 && v[0].Executable == v[1].Executable
	})
	return slices.Sorted(maps.Keys(versions))
}
