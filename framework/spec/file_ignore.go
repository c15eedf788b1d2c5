package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// isAlwaysLeftOut reports whether a name is one that holds secrets, or is large and of no use on another machine.
func isAlwaysLeftOut(name string) bool {
	if variant, isVariant := strings.CutPrefix(name, ".env."); isVariant {
		return !slices.Contains([]string{"example", "sample", "template"}, variant)
	}
	return slices.Contains([]string{".git", ".env", ".venv", "__pycache__"}, name)
}

// ignoreFiles are read in this order, so that the second can overrule the first.
var ignoreFiles = []string{".gitignore", ".substormignore"}

const maxIgnoreFile = MiB

// ignoreRules say what to leave out of one named directory. All their paths are absolute, with no symbolic links.
type ignoreRules struct {
	named string
	// top is the highest directory whose ignore files count.
	top     string
	matcher *gitignore.Matcher
	loaded  map[string]bool
}

// newIgnoreRules returns the rules for a directory that was named relative to base.
func newIgnoreRules(base, named string) (*ignoreRules, error) {
	if !isWithin(base, named) {
		base = named
	}
	r := &ignoreRules{named: named, top: repositoryOf(base), matcher: gitignore.New(""), loaded: map[string]bool{}}
	if info, err := os.Stat(filepath.Join(r.top, ".git")); err == nil && info.IsDir() {
		if err := r.read(r.top, filepath.Join(".git", "info", "exclude")); err != nil {
			return nil, err
		}
	}
	if err := r.load(named); err != nil {
		return nil, err
	}
	// What is named is taken, so no rule may exclude the directories on the way to it.
	for dir := named; dir != r.top; dir = filepath.Dir(dir) {
		r.matcher.AddPatterns([]byte("!/*/"), r.relative(filepath.Dir(dir)))
	}
	return r, nil
}

// repositoryOf returns the top of the git repository that dir is in, or else dir.
func repositoryOf(dir string) string {
	for above := dir; ; above = filepath.Dir(above) {
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			return above
		}
		if above == filepath.Dir(above) {
			return dir
		}
	}
}

func isWithin(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// relative returns a path as the matcher wants it, which for the top is "".
func (r *ignoreRules) relative(path string) string {
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(path, r.top)), "/")
}

// load reads the ignore files of a directory, after those of the directories above it.
func (r *ignoreRules) load(dir string) error {
	if r.loaded[dir] {
		return nil
	}
	r.loaded[dir] = true
	if dir != r.top {
		if err := r.load(filepath.Dir(dir)); err != nil {
			return err
		}
	}
	for _, name := range ignoreFiles {
		if err := r.read(dir, name); err != nil {
			return err
		}
	}
	return nil
}

// read fails on a file that it cannot follow, since what that was to keep back would be sent.
func (r *ignoreRules) read(dir, name string) error {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Size() > int64(maxIgnoreFile):
		return fmt.Errorf("%s must be a regular file of at most %v", path, maxIgnoreFile)
	}
	patterns, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if bytes.Contains(patterns, []byte{0}) {
		return fmt.Errorf("%s is not UTF-8; save it as UTF-8", path)
	}
	r.matcher.AddPatternsWithSource(patterns, r.relative(dir), filepath.ToSlash(name))
	return nil
}

// whyLeftOut returns the reason to leave out a path, or "".
func (r *ignoreRules) whyLeftOut(path string, isDir bool) (string, error) {
	if !isWithin(r.named, path) {
		return "a link out of the directory", nil
	}
	if path == r.named {
		return "", nil
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(path, r.named), string(filepath.Separator)) {
		if isAlwaysLeftOut(name) {
			return "always", nil
		}
	}
	if err := r.load(filepath.Dir(path)); err != nil {
		return "", err
	}
	relative := r.relative(path)
	if isDir {
		relative += "/"
	}
	if match := r.matcher.MatchDetail(relative); match.Ignored {
		return match.Source, nil
	}
	return "", nil
}
