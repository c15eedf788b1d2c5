package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Omission is a file or a directory that [CaptureFiles] left out.
type Omission struct {
	// Path is the one that it would have had in the sandbox.
	Path string
	// Reason is the name of an ignore file, "always", or "a link out of the directory".
	Reason string
}

// Omissions prints as one line, with the first few paths for each reason.
type Omissions []Omission

// Except returns the omissions that have none of some paths.
func (list Omissions) Except(paths ...string) Omissions {
	return slices.DeleteFunc(slices.Clone(list), func(o Omission) bool { return slices.Contains(paths, o.Path) })
}

func (list Omissions) String() string {
	const shown = 5
	var reasons, parts []string
	paths := map[string][]string{}
	for _, o := range list {
		if paths[o.Reason] == nil {
			reasons = append(reasons, o.Reason)
		}
		paths[o.Reason] = append(paths[o.Reason], o.Path)
	}
	for _, reason := range reasons {
		all := paths[reason]
		text := strings.Join(all[:min(shown, len(all))], ", ")
		if len(all) > shown {
			text += fmt.Sprintf(" and %d more", len(all)-shown)
		}
		parts = append(parts, text+" ("+reason+")")
	}
	return strings.Join(parts, "; ")
}
