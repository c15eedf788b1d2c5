package sim

import (
	"maps"

	"github.com/substorm-dev/substorm/framework/spec"
)

const versions = "each attempt names the spec that it ran"

var (
	olderSpecRuns     = path("versions: a task runs an older spec")
	olderSpecReplaced = path("versions: Aurora's replacement runs an older spec")
)

// mayEdit changes a TaskRole's task when it is scaled to an odd size, in a way that bears on no other check.
func mayEdit(role *spec.TaskRole) {
	if n := role.Tasks(); n%2 == 1 {
		role.Task.KillGraceSeconds = new(n % 50)
	}
}

func versionOf(f *spec.Framework, role string) spec.TaskVersion {
	return spec.TaskVersion{Generation: f.Metadata.Generation, Digest: f.Spec.TaskDigest(f.Spec.TaskRole(role))}
}

// checkVersions holds each attempt to the spec that was stored when its job was, and each TaskRole's counts to its tasks.
func (r *run) checkVersions() {
	f := &r.stored.Framework
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		want := map[string]spec.TaskVersionCount{}
		for i := range role.TaskStatuses {
			t := &role.TaskStatuses[i]
			a, ran := &t.AttemptStatus, spec.TaskVersion{}
			j := r.w.jobs[a.AuroraJob]
			if j != nil && j.run != r { // a retry has kept it
				ran = versionOf(r.began, role.Name)
			} else if j != nil {
				ran = j.TaskVersion
			}
			if a.TaskVersion != ran {
				r.w.fail(versions, "%s[%d] of %v says %+v, and its job %q has %+v", role.Name, i, r, a.TaskVersion, a.AuroraJob, ran)
			}
			if j == nil || t.DeletionPending || t.State == spec.StateAttemptCompleted {
				continue
			}
			count := want[ran.Digest]
			if count.Digest == "" || ran.Generation < count.Generation {
				count.TaskVersion = ran
			}
			if a.CompletionStatus == nil {
				count.Active++
			} else {
				count.Ended++
			}
			want[ran.Digest] = count
			if a.ID > j.TaskAttempt && len(role.TaskVersions) > 1 && ran.Digest == role.TaskVersions[0].Digest {
				r.w.note(olderSpecReplaced)
			}
		}
		got := map[string]spec.TaskVersionCount{}
		for _, count := range role.TaskVersions {
			got[count.Digest] = count
		}
		if !maps.Equal(got, want) {
			r.w.fail(versions, "%s of %v counts %+v; want %+v", role.Name, r, got, want)
		}
		if len(want) > 1 {
			r.w.note(olderSpecRuns)
		}
	}
}
