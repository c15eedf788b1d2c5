package translate

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Every summary of a job repeats its document, so files take one of three ways. The
// smallest are in the job. Otherwise the job lists their hashes, or if there are too
// many for that, holds the hash of an index.
const (
	maxEmbedded = 4096
	maxListed   = 4096
	// patienceSeconds is how long a task tries to get one file.
	patienceSeconds = 600
)

// Streams reports whether a task downloads its files from the controller.
func Streams(t *spec.Task) bool {
	var size int64
	for _, file := range t.Files {
		size += max(file.Size, int64(len(file.Content))) + int64(len(file.Path)) + 16
	}
	return size > maxEmbedded
}

// FileIndex lists files as scripts/index.sh reads them. A task asks for the list by its SHA-256, as for a file.
func FileIndex(files []spec.File) (list []byte, sum string) {
	for _, file := range files {
		list = append(list, file.SHA256+mode(file)+"./"+file.Path+"\x00"...)
	}
	return list, digest(list)
}

func mode(file spec.File) string {
	if file.Executable {
		return "x"
	}
	return "-"
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func (t *translation) writeFiles(s *script) error {
	files := t.task.Files
	if len(files) == 0 {
		return nil
	}
	place := func(source string, file spec.File) {
		s.line("_place ", source, " ", mode(file), " ", quote("./"+file.Path))
	}
	s.include("place.sh")
	if !Streams(t.task) {
		s.include("embed.sh")
		for _, file := range files {
			content, err := t.content(file)
			if err != nil {
				return fmt.Errorf("file %q: %w", file.Path, err)
			}
			place("'"+base64.StdEncoding.EncodeToString(content)+"'", file)
		}
		return nil
	}

	s.include("activity.sh", "stream.sh")
	if list, sum := FileIndex(files); len(list) > maxListed {
		s.line("_list=", sum)
		s.include("index.sh")
	} else {
		for _, file := range files {
			place(file.SHA256, file)
		}
	}
	s.line("_doing ''")
	return nil
}

// storedContent returns a file's bytes, checked against its SHA-256.
func (site Site) storedContent(file spec.File) (content []byte, err error) {
	switch {
	case file.Content != nil:
		return file.Content, nil
	case site.Content == nil:
		return nil, errors.New("its content is not at hand")
	}
	if content, err = site.Content(file.SHA256); err != nil {
		return nil, err
	}
	if digest(content) != file.SHA256 {
		return nil, fmt.Errorf("the stored content does not have the SHA-256 %s", file.SHA256)
	}
	return content, nil
}
