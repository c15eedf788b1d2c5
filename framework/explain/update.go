package explain

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Update is how the latest update of a TaskRole stands. The Framework's status has the rest of it.
type Update struct {
	TaskRole string           `json:"taskRole"`
	State    spec.UpdateState `json:"state"`
	UpToDate int              `json:"upToDate"`
	Tasks    int              `json:"tasks"`
	Message  string           `json:"message"`
}

// UpdatesOf needs only a summary. It leaves out an update whose spec has since been changed again.
func UpdatesOf(object spec.Object) (updates []Update) {
	f, isFramework := object.(*spec.Framework)
	if !isFramework {
		return nil
	}
	for i := range f.Status.Updates {
		u := &f.Status.Updates[i]
		if role := f.Spec.TaskRole(u.TaskRole); role == nil || f.Spec.TaskDigest(role) != u.To.Digest {
			continue
		}
		message := fmt.Sprintf("%s: %d of %d up to date%s", u.TaskRole, u.UpToDate, u.Tasks, describeUpdate(u, f.Finished()))
		updates = append(updates, Update{TaskRole: u.TaskRole, State: u.State, UpToDate: u.UpToDate, Tasks: u.Tasks, Message: message})
	}
	return updates
}

func describeUpdate(u *spec.UpdateStatus, finished bool) string {
	doing, cause := "updating", ""
	if u.RollingBack {
		doing, cause = "rolling back", "; the update stopped: "+u.Reason
	}
	switch {
	case u.State == spec.UpdateComplete:
		return ""
	case u.State == spec.UpdateStopped:
		return "; the update has stopped: " + u.Reason
	case u.State == spec.UpdateRolledBack:
		return "; rolled back" + cause
	case finished:
		return " when the Framework ended" + cause
	case u.State == spec.UpdateQueued:
		return "; " + doing + " once the queue has admitted the larger tasks" + cause
	case u.WaitsFor != "":
		return "; " + doing + ", and waiting for " + u.WaitsFor + cause
	}
	return "; " + doing + cause
}
