package manifest

import (
	"slices"
	"strings"

	objectkind "github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// readTemplate reads the document at a path of its parent's, and adds it to that one's Templates. It returns an empty
// Template if nothing is there. late names the variables that the parent gives to the tasks when it makes the child.
func (r *reader) readTemplate(outer *Document, path, namespace string, late ...string) (spec.Template, error) {
	root := outer.root.Get(path)
	if root.Empty() {
		return spec.Template{}, nil
	}
	d := Document{File: outer.File, Line: root.Line, Field: under(outer.Field, path), root: root, origins: map[string]origin{}, changes: outer.changes}
	if written := textAt(root, "metadata.namespace"); written != "" && written != namespace {
		outer.warnf(path+".metadata.namespace", "is ignored: what is made of a template is in the namespace of its parent")
	}
	if !root.Get("metadata.sharedWith").Empty() {
		outer.warnf(path+".metadata.sharedWith", "is ignored: what is made of a template is shared as its parent is")
	}
	// A name that is written stays while the template is read, since a training job can name its own tasks by it.
	metadata := root.Get("metadata")
	if metadata.Empty() {
		metadata = &yamldoc.Node{Kind: yamldoc.Map, Line: root.Line}
	}
	if textAt(metadata, "name") == "" {
		metadata = withKey(metadata, "name", scalar(metadata.Line, "template"))
	}
	d.root = withKey(root, "metadata", withKey(metadata, "namespace", scalar(metadata.Line, namespace)))

	given := r.late
	r.late = slices.Concat(given, late)
	err := r.document(&d)
	r.late = given
	if err == nil && spec.TemplateOf(d.Object()).Object() == nil {
		err = d.errorf("kind", "a %s does not run to an end, so it cannot be a template", textAt(root, "kind"))
	}
	if err != nil {
		return spec.Template{}, placed(fileError(d.File, d.locate(err)), path)
	}
	outer.addTemplate(&d, path)
	// The parent drops the name from its own copy.
	return spec.TemplateOf(objectkind.Of(d.Object()).Clone()), nil
}

// addTemplate takes over the remarks of the document at a path.
func (d *Document) addTemplate(template *Document, path string) {
	for _, w := range template.Warnings {
		w.Field = under(path, w.Field)
		d.Warnings = append(d.Warnings, w)
	}
	for _, note := range template.Notes {
		note.Field = under(path, note.Field)
		d.Notes = append(d.Notes, note)
	}
	for _, field := range template.ignored {
		d.ignored = append(d.ignored, ignoredField{under(path, field.path), field.name})
	}
	d.Templates = append(d.Templates, *template)
}

// placed returns the faults of the document at a path as those of the document that holds it.
func placed(faults *Error, path string) *Error {
	return eachFault(faults, func(fault *Error) *Error {
		fault.Field = under(path, fault.Field)
		return fault
	})
}

func under(outer, path string) string { return strings.Trim(outer+"."+path, ".") }
