package policy

import (
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAnAttemptOfTheFirstReleaseIsCountedUnderNoVersion(t *testing.T) {
	version := spec.TaskVersion{Generation: 2, Digest: "abc"}
	var x versionIndex
	x.resize(2)
	x.set(0, &spec.TaskStatus{State: spec.StateAttemptRunning})
	x.set(1, &spec.TaskStatus{State: spec.StateAttemptRunning, AttemptStatus: spec.TaskAttemptStatus{TaskVersion: version}})
	if got, want := x.summary(), []spec.TaskVersionCount{{TaskVersion: version, Active: 1}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
