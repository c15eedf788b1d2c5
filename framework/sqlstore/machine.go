package sqlstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// SQLite's connections share the log's index through memory, so all must be on one
// machine. A store that other machines can reach therefore has a file that names its own.
func ownerFile(database string) string { return filepath.Join(lockDir(database), "machine") }

// machine is where this process runs.
type machine struct {
	name string
	// isShared reports whether other machines may have a directory's file system too.
	isShared func(dir string) (bool, error)
}

func thisMachine() machine {
	name, _ := os.Hostname()
	// Many machines are called localhost. Systems without this file go by the name alone.
	id, _ := os.ReadFile("/etc/machine-id")
	if len(id) >= 8 {
		name += fmt.Sprintf(" (%.8s)", id)
	}
	return machine{name: name, isShared: isShared}
}

// own refuses a store that belongs to another machine, and makes one on a shared file system this machine's.
func (m machine) own(name string) error {
	path, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	if !missing(path) {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	if missing(ownerFile(path)) {
		shared, err := m.isShared(nearestExisting(filepath.Dir(path)))
		if err != nil || !shared {
			return err
		}
	}
	return setUp(path, func() error { return m.writeOrCompare(ownerFile(path)) })
}

func nearestExisting(dir string) string {
	for missing(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

// writeOrCompare relies on O_EXCL, which holds across machines even where locks do not.
func (m machine) writeOrCompare(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = fmt.Fprintln(file, m.name)
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			return errors.Join(err, os.Remove(path))
		}
		return nil
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	content, err := os.ReadFile(path)
	owner := strings.TrimSpace(string(content))
	if err != nil || owner == m.name {
		return err
	}
	return fmt.Errorf("it is on a network file system, where two machines would corrupt it, and belongs to the machine %q: "+
		"work there, or keep another store on a local disk; if that machine no longer uses it, remove %s to take it over", owner, path)
}
