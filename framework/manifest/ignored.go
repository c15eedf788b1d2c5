package manifest

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
)

// ignoredField is one that matters only to Kubernetes or its schedulers.
type ignoredField struct{ path, name string }

// addPod takes over what the conversion of the template at path has found, for the task at a path of the Framework.
func (d *Document) addPod(at, path string, result pod.Result) {
	d.templates = append(d.templates, path)
	for _, w := range result.Warnings {
		d.warnf(w.Path, "%s", w.Message)
	}
	for _, field := range result.Ignored {
		d.ignore(field)
	}
	for field, from := range result.Origins {
		d.origins[at+"."+field] = origin{path: from}
	}
}

func (d *Document) ignore(path string) {
	d.ignored = append(d.ignored, ignoredField{path, lastKey(path)})
}

// noteIgnored makes one note of all the ignored fields, on the line of the first.
func (d *Document) noteIgnored() {
	if len(d.ignored) == 0 {
		return
	}
	var names []string
	var lines []int
	for _, field := range d.ignored {
		names, lines = append(names, field.name), append(lines, d.root.LineOf(field.path))
	}
	slices.Sort(names)
	d.Ignored = &Note{File: d.File, Line: slices.Min(lines),
		Message: "these are for Kubernetes's own placement, identity and privileges, and have no effect here: " + strings.Join(slices.Compact(names), ", ")}
}
