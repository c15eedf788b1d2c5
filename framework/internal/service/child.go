package service

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Child is what a parent makes of a template, whatever its kind.
type Child struct {
	Template spec.Template
	Name     string
	// ID tells the child from the others of the parent's run. Its UID follows from that, so a store
	// that has been restored from a backup makes the same child again, which then finds its jobs at Aurora.
	ID string
	// Labels are added to the template's.
	Labels map[string]string
	// Inherited must have a Since at which the child cannot yet have been made.
	Inherited spec.Inherited
}

// ChildName returns a name that begins with a stem, fits a template's kind, and is unlike that for any other seed.
func ChildName(t spec.Template, stem, seed string) string {
	sum := sha256.Sum256([]byte(seed))
	suffix := "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
	return stem[:min(len(stem), t.LongestName()-len(suffix))] + suffix
}

// AdmitChild returns a child for a step of a stored parent to launch. It is admitted as the parent's
// user. It may run that user's code and reads the parent's files, so it belongs in the step's Work.
func AdmitChild(ctx context.Context, s *Service, of *spec.Metadata, c Child) (*Admitted, error) {
	object := c.object(of)
	if err := s.readFiles(ctx, of.UID, object); err != nil {
		return nil, err
	}
	admitted, err := s.admitChild(AsOwner(ctx, of), object)
	if err == nil {
		admitted.Object.Meta().UID = uuid.NewSHA1(uuid.Nil, []byte(of.UID+"/"+c.ID)).String()
	}
	return admitted, err
}

// AdmitTemplate checks a template as its parent is submitted, with a child that is not stored. The template is then given the
// Aurora role and the like that this child got, since the controller that makes the real one may have other defaults.
// at is the template's field, with which that of a fault, and the QueueField, begin. The parent must have been through RecallFiles.
func AdmitTemplate(ctx context.Context, s *Service, of *spec.Metadata, c Child, at string) (*Admitted, error) {
	admitted, err := s.admitChild(ctx, c.object(of))
	if fault, ok := errors.AsType[*spec.FieldError](err); ok {
		return nil, &spec.FieldError{Field: at + "." + fault.Field, Message: fault.Message}
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	switch t := c.Template; {
	case t.Framework != nil:
		t.Framework.Spec.Aurora = admitted.Samples[0].Spec.Aurora
	case t.Experiment != nil:
		FillAurora(&t.Experiment.Spec.TrialTemplate.Defaults.Aurora, admitted.Samples[0].Spec.Aurora)
	default:
		t.Pipeline.Spec = admitted.Object.(*spec.Pipeline).Spec
	}
	if admitted.QueueField != "" {
		admitted.QueueField = at + "." + admitted.QueueField
	}
	return admitted, nil
}

func (c Child) object(of *spec.Metadata) spec.Object {
	object := kind.Of(c.Template.Object()).Clone()
	meta := object.Meta()
	meta.Name, meta.Namespace, meta.Inherited = c.Name, of.Namespace, c.Inherited
	meta.Labels = Merged(meta.Labels, c.Labels)
	return object
}

// Merged returns a new map, in which the values of the second win.
func Merged(first, second map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, first)
	maps.Copy(all, second)
	return all
}

func (s *Service) admitChild(ctx context.Context, object spec.Object) (admitted *Admitted, err error) {
	defer func() {
		if p := recover(); p != nil { // in OnSubmit, which must not end the controller
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	key := object.Key()
	admitted, err = Admit(ctx, s, object)
	if err == nil && admitted.Object.Key() != key {
		return nil, &refusal{errors.New("OnSubmit must not rename what a parent makes")}
	}
	return admitted, err
}

// CheckKinds returns a *parent.UnfitError unless the Service can make children of a template, and theirs in turn.
func CheckKinds(s *Service, t spec.Template) error {
	if _, err := s.kindNamed(kind.Of(t.Object()).Name); err != nil {
		return &parent.UnfitError{Err: err}
	}
	if t.Pipeline != nil {
		for _, stage := range t.Pipeline.Spec.Stages {
			if err := CheckKinds(s, stage.Template); err != nil {
				return err
			}
		}
	}
	return nil
}

// RecallFiles gives back their Content to the files of an object that was read from the store, from the latest run of its name.
func RecallFiles(ctx context.Context, s *Service, object spec.Object) error {
	if !slices.ContainsFunc(kind.Of(object).Files, func(f *spec.File) bool { return f.Content == nil }) {
		return nil
	}
	stored, err := Find(ctx, Only(s, kind.Of(object).Name), object.Key())
	if err == nil {
		err = s.readFiles(ctx, stored.Head.UID, object)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil // validation names the file
	}
	return err
}

// readFiles gives an object's files the Content that they lack, from the stored object with a UID.
func (s *Service) readFiles(ctx context.Context, uid string, object spec.Object) error {
	read := map[string]spec.File{}
	for _, file := range kind.Of(object).Files {
		if file.Content != nil {
			continue
		}
		whole, known := read[file.SHA256]
		if !known {
			content, err := s.config.Store.File(ctx, uid, file.SHA256)
			if err != nil {
				return err
			}
			whole = spec.File{Content: content}.Hashed() // once, and not for every use
			read[file.SHA256] = whole
		}
		whole.Path, whole.Executable = file.Path, file.Executable
		*file = whole
	}
	return nil
}

// inherit puts into a Framework's spec what its parent has handed down, so that OnSubmit sees it and its tasks' version covers it.
// The Env stays in the Metadata too, for a retry with a mended spec.
func inherit(f *spec.Framework) {
	from := &f.Metadata.Inherited
	if f.Spec.SharedDir == "" {
		f.Spec.SharedDir = from.SharedDir
	}
	for i := range f.Spec.TaskRoles {
		for name, value := range from.Env {
			taskspec.FillIn(&f.Spec.TaskRoles[i].Task, name, value)
			taskspec.Override(&f.Spec.TaskRoles[i].Task, name, value)
		}
	}
	from.SharedDir = ""
}

// WhyFailed describes a finished object that did not succeed, without naming it.
func WhyFailed(s *Service, object spec.Object) string {
	k := s.kinds[kind.Of(object).Name]
	if k == nil {
		return "failed"
	}
	return strings.TrimPrefix(k.Failure(object).Error(), object.Key()+" ")
}
