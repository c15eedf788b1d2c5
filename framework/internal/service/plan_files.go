package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A plan has the text of files up to these sizes: each, and in all.
const (
	maxPlannedFile  = 256 << 10
	maxPlannedFiles = 8 << 20
)

// fileField matches the fields in which a difference is one of a file's being there, or of its content.
var fileField = regexp.MustCompile(`\.files\[\d+\](\.sha256|\.size)?$`)

// addFiles names the file in each change to one, and gives the plan the content of both sides.
func (s *Service) addFiles(ctx context.Context, plan *Plan, next spec.Object, latest *store.Object) error {
	files := map[string]*spec.File{}
	for _, file := range slices.Concat(kind.Of(latest.Submitted).Files, kind.Of(next).Files) {
		if files[file.SHA256] == nil || file.Content != nil {
			files[file.SHA256] = file
		}
	}
	var changes []PlannedChange
	seen := map[FileChange]bool{}
	for _, c := range plan.Changes {
		match := fileField.FindStringSubmatch(c.Field)
		if match != nil && match[1] == ".size" {
			continue // Its sum has changed too.
		}
		if match != nil {
			c.File = c.Within[len(c.Within)-1]
			file := FileChange{Path: c.File, Old: contentIn(c.Old, files), New: contentIn(c.New, files)}
			if !seen[file] {
				plan.Files, seen[file] = append(plan.Files, file), true
			}
		}
		changes = append(changes, c)
	}
	plan.Changes = changes

	left := int64(maxPlannedFiles)
	for i := range plan.Files {
		for _, side := range []*FileContent{&plan.Files[i].Old, &plan.Files[i].New} {
			if files[side.SHA256] == nil || side.Size > min(maxPlannedFile, left) {
				continue
			}
			left -= side.Size
			var err error
			if side.Text, err = s.textOf(ctx, files[side.SHA256], latest); err != nil {
				return err
			}
		}
	}
	return nil
}

// contentIn describes the file that one side of a difference has. That side is nothing, a sum or a whole spec.File.
func contentIn(value json.RawMessage, bySum map[string]*spec.File) FileContent {
	var named struct{ SHA256 string }
	if json.Unmarshal(value, &named) != nil {
		_ = json.Unmarshal(value, &named.SHA256) // It stays empty if there is no file.
	}
	content := FileContent{SHA256: named.SHA256}
	if file := bySum[content.SHA256]; file != nil {
		content.Size = file.Size
	}
	return content
}

// textOf returns nil for a file that is not text, or whose content is nowhere.
func (s *Service) textOf(ctx context.Context, file *spec.File, latest *store.Object) (_ *string, err error) {
	content := file.Content
	if content == nil {
		content, err = s.config.Store.File(ctx, latest.Head.UID, file.SHA256)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), store.IsDamage(err): // Submitting the file again is how it is mended.
		return nil, nil
	case err != nil || !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
		return nil, err
	}
	return new(string(content)), nil
}
