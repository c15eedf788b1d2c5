package spec_test

import (
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A digest that changed would make every task that is running look out of date after an upgrade.
func TestATaskDigestStaysTheSame(t *testing.T) {
	f := &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "a", Task: spec.Task{Command: spec.Command{Shell: "true"}}}}}}
	f.SetDefaults()
	if got := f.Spec.TaskDigest(&f.Spec.TaskRoles[0]); got != "e875e6bdba17" {
		t.Errorf("got %s", got)
	}
}
