package manifest

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file finds all of a file's faults. A reader ends at the first of its steps that finds any. The fields
// at fault are then set aside and the document is read again, so no reader ever works on half-read values.

const (
	// MaxFaults is the number of faults at which the search for more ends.
	MaxFaults = yamldoc.MaxFaults
	// maxReadings bounds how often one document is read.
	maxReadings = 10
)

// Faults returns e's own fault and the file's others, one in each *Error, in the order in which they were found.
func (e *Error) Faults() []*Error {
	own := *e
	own.others = nil
	return append([]*Error{&own}, e.others...)
}

// Join makes one *Error of a file's several, such as those that Locate has returned. It leaves out nil ones, and returns
// nil if all are. The first error that is no *Error, if there is one, is returned as it is.
func Join(errs ...error) error {
	var all faultList
	for _, err := range errs {
		if e, ok := errors.AsType[*Error](err); ok {
			all.add(e.Faults()...)
		} else if err != nil {
			return err
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all.asOne()
}

// faultList gathers the faults of one file.
type faultList []*Error

// add leaves out a fault that the list has: one of the same field, or one that an anchor has repeated.
func (l *faultList) add(faults ...*Error) {
	for _, fault := range faults {
		repeats := func(known *Error) bool {
			return known.Line == fault.Line && (known.Field == fault.Field || known.Message == fault.Message && lastKey(known.Field) == lastKey(fault.Field))
		}
		if !l.full() && !slices.ContainsFunc(*l, repeats) {
			*l = append(*l, fault)
		}
	}
}

func (l *faultList) full() bool { return len(*l) >= MaxFaults }

func lastKey(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// asOne returns the first fault, which carries the others, or nil.
func (l *faultList) asOne() *Error {
	if len(*l) == 0 {
		return nil
	}
	first := *(*l)[0]
	first.others = (*l)[1:]
	return &first
}

// eachFault returns what edit makes of each of the faults that e carries.
func eachFault(e *Error, edit func(*Error) *Error) *Error {
	var edited faultList
	for _, fault := range e.Faults() {
		edited.add(edit(fault))
	}
	return edited.asOne()
}

// fileError makes an *Error of whatever went wrong with the file.
func fileError(name string, err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*yamldoc.Error](err); ok {
		var all faultList
		for _, e := range append([]*yamldoc.Error{e}, e.Others...) {
			all.add(&Error{File: name, Line: e.Line, Field: e.Path, Message: e.Message, meant: e.Meant})
		}
		return all.asOne()
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return &Error{File: name, Message: e.Err.Error(), cause: err}
	}
	return &Error{File: name, Message: err.Error(), cause: err}
}

// joinedIn undoes errors.Join.
func joinedIn(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return []error{err}
}

// fieldErrors joins the faults of a spec, for Locate.
func fieldErrors(faults []*spec.FieldError) error {
	var all []error
	for _, fault := range faults {
		all = append(all, fault)
	}
	return errors.Join(all...)
}

// removal is a field that was set aside, and the map that held it.
type removal struct{ path, holder string }

// explains reports whether a fault may be only the effect of the removal from the document root.
func (r removal) explains(fault *Error, root *yamldoc.Node) bool {
	isMissing := root.Get(fault.Field) == nil && (r.holder == "" || yamldoc.Within(fault.Field, r.holder))
	return isMissing || fault.Field == r.holder || yamldoc.Within(fault.Field, r.path)
}

// findOthers adds the faults that the first reading of root has given, and those that they hide.
// read returns the faults of a tree, and whether it has come to its last step.
func (l *faultList) findOthers(root *yamldoc.Node, found *Error, read func(*yamldoc.Node) (faults *Error, last bool)) {
	l.add(found.Faults()...)
	var removed []removal
	rest, last := root, false
	for readings := 1; readings < maxReadings && found != nil && !last && !l.full(); readings++ {
		before := len(removed)
		for _, fault := range found.Faults() {
			if fault.Field == "metadata.name" {
				rest, removed = withPath(rest, fault.Field, scalar(fault.Line, "stand-in")), append(removed, removal{fault.Field, fault.Field})
			}
			// Without a name, all that refers to it would seem to be at fault.
			if lastKey(fault.Field) == "name" {
				continue
			}
			if without, holder := rest.Rename(fault.Field, fault.meant); without != nil {
				rest, removed = without, append(removed, removal{fault.Field, holder})
			}
		}
		if len(removed) == before {
			return
		}
		if found, last = read(rest); found == nil {
			return
		}
		for _, fault := range found.Faults() {
			if !slices.ContainsFunc(removed, func(r removal) bool { return r.explains(fault, root) }) {
				l.add(fault)
			}
		}
	}
}
