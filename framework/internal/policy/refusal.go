package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// explainRefusal follows Aurora's reason for refusing a job with the field of the spec
// that is behind it, and with what the scheduler would need in order to take it.
func (s *step) explainRefusal(taskRole, message string) string {
	said := "Aurora refused the job: " + message
	i := slices.IndexFunc(s.spec.TaskRoles, func(r spec.TaskRole) bool { return r.Name == taskRole })
	if i < 0 {
		return said
	}
	role := fmt.Sprintf("spec.taskRoles[%d]", i)
	for _, known := range []struct{ words, cause string }{
		{"GPU resource support is disabled", role + ".task.resources.gpu needs the scheduler flag -allow_gpu_resource=true"},
		{"Mesos Fetcher for individual jobs is disabled", role + ".task.fetch needs the scheduler flag -enable_mesos_fetcher=true"},
		{"disallow container volumes", volumesField(role, &s.spec.TaskRoles[i].Task) + " needs the scheduler flag -allow_container_volumes=true"},
		{"Job environment", "spec.aurora.environment must match the scheduler flag -allowed_job_environments"},
		{"Invalid tier", "spec.aurora.tier must be in the scheduler's -tier_config"},
		{"Instance count must be between", role + ".taskNumber is past the scheduler flag -max_tasks_per_job"},
		{"dedicated", "see " + role + ".task.constraints.dedicated"},
		{"Insufficient resource quota", "this spec.aurora.tier is charged to the quota of the Aurora role " + s.spec.Aurora.Role},
	} {
		if strings.Contains(message, known.words) {
			return strings.TrimSuffix(said, ".") + "; " + known.cause
		}
	}
	return said
}

// volumesField names what gives a task's Mesos container a volume.
func volumesField(role string, task *spec.Task) string {
	if len(task.Volumes) > 0 {
		return role + ".task.volumes"
	}
	if i := slices.IndexFunc(task.Processes, func(p spec.Process) bool { return len(p.Volumes) > 0 }); i >= 0 {
		return fmt.Sprintf("%s.task.processes[%d].volumes", role, i)
	}
	return "spec.sharedDir, or the shared directory that the controller gives,"
}
