package framework_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestValidateWantsAFilesContentUnlessAStoreHasIt(t *testing.T) {
	task := spec.Task{Command: spec.Shell("true"), Files: []spec.File{{Path: "a", Size: 1, SHA256: strings.Repeat("a", 64)}}}
	f := &spec.Framework{Metadata: spec.Metadata{Name: "job"}, Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "w", Task: task}}}}
	err := framework.Validate(f)
	if fault, ok := errors.AsType[*spec.FieldError](err); !ok || fault.Field != "spec.taskRoles[0].task.files[0]" {
		t.Errorf("got %v, want a fault in the file", err)
	}
	f.Metadata.UID = "from-get"
	if err := framework.Validate(f); err != nil {
		t.Errorf("as Get returns it: %v", err)
	}
}
