package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// TaskVersion says which spec a task attempt was launched from. A change to the spec does not reach
// a task that has been launched, nor the replacement that Aurora makes of one.
type TaskVersion struct {
	// Generation is the Metadata.Generation at the launch.
	Generation int64 `json:"generation"`
	// Digest is the TaskRole's [FrameworkSpec.TaskDigest] at the launch. It tells whether the attempt is up
	// to date, which Generation does not, since a stop, a suspension or a scaling raises that too.
	Digest string `json:"digest"`
}

// TaskVersionCount counts the tasks of a TaskRole that have the same Digest. Its Generation is the lowest of theirs.
type TaskVersionCount struct {
	TaskVersion
	// Active tasks have been launched and have no outcome yet. Ended ones have their last outcome.
	Active int `json:"active,omitempty"`
	Ended  int `json:"ended,omitempty"`
}

// TaskDigest identifies what a task of one of the spec's TaskRoles is made of. It leaves out the number of tasks,
// and the policies that the controller applies to running tasks as soon as they change. The defaults must have been set.
func (s *FrameworkSpec) TaskDigest(role *TaskRole) string {
	// Digests are stored, so this encoding must not change. A valid spec has nothing that JSON cannot carry.
	encoded, _ := json.Marshal(struct {
		Task      Task   `json:"task"`
		Aurora    Aurora `json:"aurora"`
		SharedDir string `json:"sharedDir"`
	}{role.Task.asLaunched(), s.Aurora, s.SharedDir})
	return fmt.Sprintf("%.6x", sha256.Sum256(encoded))
}

// asLaunched leaves out the policies that reach a task which is running.
func (t *Task) asLaunched() Task {
	launched := *t
	launched.RetryPolicy, launched.PodGracefulDeletionTimeoutSec = RetryPolicy{}, nil
	return launched
}

// TaskDiff is [Framework.Diff] for only the fields that a TaskDigest stands for, and the list of TaskRoles.
func (s *FrameworkSpec) TaskDiff(old *FrameworkSpec) []Difference {
	digested := func(s *FrameworkSpec) json.RawMessage {
		parts := FrameworkSpec{Aurora: s.Aurora, SharedDir: s.SharedDir}
		for _, role := range s.TaskRoles {
			parts.TaskRoles = append(parts.TaskRoles, TaskRole{Name: role.Name, Task: role.Task.asLaunched()})
		}
		return asJSON(parts)
	}
	return diffValues("spec", digested(old), digested(s))
}
