package spec

import "cmp"

// What a task reserves when its spec does not say.
const (
	DefaultCPU    Cores = 1
	DefaultMemory       = 1 * GiB
	DefaultDisk         = 1 * GiB
)

// SetDefaults fills in every field that is not set and has a default, except the
// Aurora role, which has none here, and the retry delays, which depend on the failure.
func (f *Framework) SetDefaults() {
	f.APIVersion = cmp.Or(f.APIVersion, APIVersion)
	f.Kind = cmp.Or(f.Kind, KindFramework)
	f.Metadata.Namespace = cmp.Or(f.Metadata.Namespace, DefaultNamespace)
	f.Spec.Aurora.Environment = cmp.Or(f.Spec.Aurora.Environment, "devel")
	f.Spec.ExecutionType = cmp.Or(f.Spec.ExecutionType, ExecutionStart)
	if b := f.Spec.Barrier; b != nil {
		setDefault(&b.TimeoutSeconds, 600)
	}
	sums := fileSums{}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		role.TaskNumber = new(role.Tasks())
		if policy := &role.FrameworkAttemptCompletionPolicy; policy.FailAtEnd || policy.WorkQueue {
			setDefault(&policy.MinFailedTaskCount, Never)
		}
		setDefault(&role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount, 1)
		setDefault(&role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount, Never)
		role.UpdatePolicy.setDefaults()
		role.Task.setDefaults()
		sums.describe(role.Task.Files)
	}
	if m := f.Spec.Metrics; m != nil {
		m.setDefaults(&f.Spec)
	}
}

func (t *Task) setDefaults() {
	t.Resources.CPU = cmp.Or(t.Resources.CPU, DefaultCPU)
	t.Resources.Memory = cmp.Or(t.Resources.Memory, DefaultMemory)
	t.Resources.Disk = cmp.Or(t.Resources.Disk, DefaultDisk)
	setDefault(&t.KillGraceSeconds, 30)
	for i := range t.Processes {
		setDefault(&t.Processes[i].MaxFailures, 1)
		setDefault(&t.Processes[i].MinDuration, 5)
		t.Processes[i].StartupCheck.setDefaults()
	}
	t.HealthCheck.setDefaults()
}

// fileSums remembers the sums of contents, since TaskRoles share the bytes of the files that they have in common.
type fileSums map[contentID]string

// describe fills in the Size and SHA256 of the files that have Content.
func (sums fileSums) describe(files []File) {
	for i, file := range files {
		if file.Content == nil {
			continue
		}
		id := idOf(file.Content)
		if sums[id] == "" {
			sums[id] = file.Hashed().SHA256
		}
		files[i].Size, files[i].SHA256 = int64(id.size), sums[id]
	}
}

func (h *HealthCheck) setDefaults() {
	if h != nil {
		setDefault(&h.InitialIntervalSeconds, 15)
		setDefault(&h.IntervalSeconds, 10)
		setDefault(&h.TimeoutSeconds, 5)
		setDefault(&h.MaxConsecutiveFailures, 2)
		if h.HTTP != nil {
			h.HTTP.Path = cmp.Or(h.HTTP.Path, "/health")
		}
	}
}

func setDefault(field **int, value int) {
	if *field == nil {
		*field = &value
	}
}
