package manifest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Document is one thing that a file asks to have run.
type Document struct {
	// File and Line are where the document starts.
	File string
	Line int
	// Field is where the Document of a template stands in the file's own, such as spec.stages[0].template. It is otherwise empty.
	Field string
	// One of Framework, Experiment, Pipeline and Schedule is set. It has its defaults set and its files captured, and is valid.
	Framework  *spec.Framework
	Experiment *spec.Experiment
	Pipeline   *spec.Pipeline
	// Schedule has yet to have its schedule and its time zone checked, which schedule.Validate does.
	Schedule *spec.Schedule
	// Templates are those of a Pipeline's stages, in order, or a Schedule's one. Their remarks are among this Document's own.
	Templates []Document
	// Samples are the trials by which an Experiment was checked: one from the middle
	// of its space, then others that take in every bound and the listed values.
	Samples []*spec.Framework
	// Warnings name what will not behave as it is written. The last Document of a
	// file also has those about documents that were skipped.
	Warnings []Warning
	// Notes name the resource defaults that were applied, one for each TaskRole that has any.
	Notes []Note
	// Ignored, if set, names the fields that matter only to Kubernetes itself, such as affinity and securityContext.
	Ignored *Note
	// Skipped, if set, names the kinds in the file that only configure Kubernetes, such as Namespace. Only the last Document has it.
	Skipped *Note

	// templates has the paths of the pod templates.
	templates []string
	ignored   []ignoredField

	root *yamldoc.Node
	// origins maps paths in Framework to what they were made from, where the two differ.
	origins map[string]origin
	// changes are what Options.Set and Options.Name have done to root.
	changes []change
	// sample is the Document of the first of Samples.
	sample *Document
	// complete says that reading has come to the last of its checks.
	complete bool
}

// Object returns whichever of Framework, Experiment, Pipeline and Schedule is set.
func (d *Document) Object() spec.Object {
	if d.Schedule != nil {
		return d.Schedule
	}
	return spec.Template{Framework: d.Framework, Experiment: d.Experiment, Pipeline: d.Pipeline}.Object()
}

// Key returns "namespace/name".
func (d *Document) Key() string { return d.Object().Key() }

type origin struct {
	path string
	// option is set for a value that came from Options.
	option bool
}

// Locate turns an error that is or wraps a *spec.FieldError about d's object or one of
// d.Samples into an *Error that points into the file. It returns any other error, and nil, as it is.
// Several such errors that errors.Join has joined become one *Error with all their Faults.
func (d *Document) Locate(err error) error {
	if _, located := errors.AsType[*Error](err); located {
		return err
	}
	if fault, ok := errors.AsType[*Error](d.locate(err)); ok {
		return eachFault(placed(fault, d.Field), d.withSetting)
	}
	return err
}

// locate is Locate, with a path that begins at d's own root.
func (d *Document) locate(err error) error {
	if parts := joinedIn(err); len(parts) > 1 {
		var located []error
		for _, part := range parts {
			located = append(located, d.locate(part))
		}
		return Join(located...)
	}
	fault, ok := errors.AsType[*spec.FieldError](err)
	if _, located := errors.AsType[*Error](err); !ok || located {
		return err
	}
	if d.sample != nil && isFrameworkPath(fault.Field) {
		return inTrialSpec(fileError(d.File, d.sample.Locate(err)))
	}
	for i := range d.Templates {
		template := &d.Templates[i]
		path := strings.TrimPrefix(template.Field, d.Field+".")
		field := path
		if d.Schedule != nil { // A CronJob has another name for it.
			field = scheduleTemplate
		}
		if inner, isWithin := strings.CutPrefix(fault.Field, field+"."); isWithin {
			located := placed(fileError(d.File, template.locate(&spec.FieldError{Field: inner, Message: fault.Message})), path)
			located.cause = err
			return located
		}
	}
	from, longest := origin{path: fault.Field}, 0
	for path, o := range d.origins {
		if len(path) > longest && yamldoc.Within(fault.Field, path) {
			from, longest = o, len(path)
		}
	}
	e := &Error{File: d.File, Line: d.root.LineOf(from.path), Field: from.path, Message: fault.Message, cause: err}
	if from.option {
		e.Message += " (the value is a default from outside the file)"
	}
	return e
}

func (d *Document) warnf(path, format string, args ...any) {
	d.Warnings = append(d.Warnings, Warning{d.File, d.root.LineOf(path), path, fmt.Sprintf(format, args...)})
}

// errorf reports a fault at a path of the file itself.
func (d *Document) errorf(path, format string, args ...any) *Error {
	return &Error{File: d.File, Line: d.root.LineOf(path), Field: path, Message: fmt.Sprintf(format, args...)}
}

// Error is the first thing that is wrong with a file. Faults has them all.
type Error struct {
	File string
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Field is a path such as spec.taskRoles[0].name. It is empty for a fault of no one field.
	Field   string
	Message string
	// Setting is the entry of Options.Set that is at fault, if one is.
	Setting string

	cause error
	// meant is the key that an unknown Field is likely a slip for.
	meant  string
	others []*Error
}

// Error returns "file:line: field: message" on one line, without the parts that are unknown, and says how many other faults there are.
func (e *Error) Error() string {
	message := e.Message
	if e.Setting != "" {
		message += " (in the setting '" + e.Setting + "')"
	}
	if len(e.others) > 0 {
		message += fmt.Sprintf(" (the first of %d faults)", 1+len(e.others))
	}
	return describe(e.File, e.Line, e.Field, message)
}

// Unwrap returns the cause, if there is one, such as fs.ErrNotExist or a *spec.FieldError.
func (e *Error) Unwrap() error { return e.cause }

// Warning says that a field will not behave as it is written.
type Warning struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Field   string `json:"field"`
	Message string `json:"message"`
}

// String returns "file:line: field: message" on one line.
func (w Warning) String() string { return describe(w.File, w.Line, w.Field, w.Message) }

// Note says what was assumed for a field that is not written, or which fields have no effect.
type Note Warning

// String returns "file:line: field: message" on one line.
func (n Note) String() string { return Warning(n).String() }

// describe escapes what a terminal would act on, since keys and values are the user's text.
func describe(file string, line int, field, message string) string {
	if line > 0 {
		file += ":" + strconv.Itoa(line)
	}
	if field != "" {
		message = field + ": " + message
	}
	if file != "" {
		message = file + ": " + message
	}
	var out strings.Builder
	for _, r := range message {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
