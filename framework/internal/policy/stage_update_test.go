package policy_test

import (
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// change gives a TaskRole a new task, and keeps the spec that it had as the store would.
func (s *stage) change(role string) {
	f := &s.record.Framework
	earlier := record.Earlier{Generation: f.Metadata.Generation, Spec: f.Clone().Spec, Digests: map[string]string{}}
	for i := range f.Spec.TaskRoles {
		earlier.Digests[f.Spec.TaskRoles[i].Name] = f.Spec.TaskDigest(&f.Spec.TaskRoles[i])
	}
	s.record.Earlier = append(s.record.Earlier, earlier)
	f.Metadata.Generation++
	f.Spec.TaskRole(role).Task.Env = map[string]string{"VERSION": fmt.Sprint(len(s.record.Earlier) + 1)}
}

// restart takes ROLE or ROLE/INDEX.
func (s *stage) restart(what string) {
	meta := &s.record.Framework.Metadata
	meta.Generation++
	role, index, hasIndex := strings.Cut(what, "/")
	request := spec.Restart{Generation: meta.Generation, TaskRole: role}
	if hasIndex {
		request.Index = new(s.number(index))
	}
	meta.Restarts = append(meta.Restarts, request)
}

// forgetVersions makes the tasks look as if the first release had launched them.
func (s *stage) forgetVersions() {
	for _, j := range s.record.Jobs {
		j.TaskVersion = spec.TaskVersion{}
	}
	for _, tasks := range s.record.Tasks {
		for i := range tasks.Len() {
			tasks.Open(i).AttemptStatus.TaskVersion = spec.TaskVersion{}
		}
	}
}

// describeVersion names the version of a launch, once there has been more than one.
func (s *stage) describeVersion(l record.Launch) string {
	if len(s.record.Earlier) == 0 {
		return ""
	}
	made := s.record.SpecFor(l.TaskRole, l.TaskVersion)
	if version := made.TaskRole(l.TaskRole).Task.Env["VERSION"]; version != "" {
		return ", version " + version
	}
	return ", version 1"
}
