package record

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Earlier is a spec that a Framework had until a task in it was changed. Its files are kept for as long as the run is.
type Earlier struct {
	// Generation is the last that had it.
	Generation int64              `json:"generation"`
	Spec       spec.FrameworkSpec `json:"spec"`
	// Digests has each TaskRole's TaskDigest.
	Digests map[string]string `json:"digests"`
}

// VersionOf returns the version of one of its TaskRoles. The Digest is "" if it has none of that name.
func (e *Earlier) VersionOf(taskRole string) spec.TaskVersion {
	return spec.TaskVersion{Generation: e.Generation, Digest: e.Digests[taskRole]}
}

// SpecFor returns the spec from which a job of a TaskRole is made, in the present version or in an earlier one.
func (r *Record) SpecFor(taskRole string, version spec.TaskVersion) spec.FrameworkSpec {
	earlier := r.EarlierWith(taskRole, version.Digest)
	if earlier == nil || version.Generation == r.Framework.Metadata.Generation {
		return r.Framework.Spec
	}
	return taskspec.WithTasksOf(r.Framework.Spec, earlier)
}

// EarlierWith returns the last of the earlier specs in which a TaskRole had a digest, or nil.
func (r *Record) EarlierWith(taskRole, digest string) *spec.FrameworkSpec {
	for i := range slices.Backward(r.Earlier) {
		if digest != "" && r.Earlier[i].Digests[taskRole] == digest {
			return &r.Earlier[i].Spec
		}
	}
	return nil
}
