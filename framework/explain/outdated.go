package explain

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Outdated counts the tasks of a TaskRole that were launched from an older spec, in which the task was different.
type Outdated struct {
	TaskRole string `json:"taskRole"`
	// Generation is the lowest that any of them was launched from.
	Generation int64 `json:"generation"`
	// Active tasks still run the older spec, and Ended ones got their outcome from it. Tasks is how many the TaskRole has in all.
	Active  int    `json:"active"`
	Ended   int    `json:"ended"`
	Tasks   int    `json:"tasks"`
	Message string `json:"message"`
}

// OutdatedOf needs only a summary, such as the one that Submit returns. It never counts an attempt that has no TaskVersion.
func OutdatedOf(object spec.Object) (outdated []Outdated) {
	f, isFramework := object.(*spec.Framework)
	if !isFramework {
		return nil
	}
	for _, status := range f.Status.AttemptStatus.TaskRoleStatuses {
		role := f.Spec.TaskRole(status.Name)
		if role == nil || len(status.TaskVersions) == 0 {
			continue
		}
		o, present := Outdated{TaskRole: role.Name, Tasks: status.Counts.Total()}, f.Spec.TaskDigest(role)
		for _, version := range status.TaskVersions {
			if version.Digest == present {
				continue
			}
			if o.Generation == 0 {
				o.Generation = version.Generation
			}
			o.Active += version.Active
			o.Ended += version.Ended
		}
		if o.Active+o.Ended > 0 {
			o.Message = o.message()
			outdated = append(outdated, o)
		}
	}
	return outdated
}

func (o *Outdated) message() string {
	verb := "ran"
	switch {
	case o.Active > 0 && o.Ended > 0:
		verb = "run or ran"
	case o.Active > 1:
		verb = "run"
	case o.Active == 1:
		verb = "runs"
	}
	return fmt.Sprintf("%s: %d of %s %s the spec of generation %d, not the present one",
		o.TaskRole, o.Active+o.Ended, textfmt.Count(o.Tasks, "task"), verb, o.Generation)
}
