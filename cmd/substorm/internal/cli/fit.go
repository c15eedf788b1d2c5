package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// checkFit returns, as a *FieldError, why an embedded scheduler could never run a Framework, or nil.
func checkFit(f *framework.Framework, config local.Config) error {
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		if role.Tasks() == 0 {
			continue
		}
		field, problem := sizeMisfit(role.Task.Resources, config)
		if problem == "" {
			field, problem = constraintMisfit(role, config)
		}
		if problem == "" && f.Spec.Aurora.ContainerRuntime == spec.RuntimeMesos && role.Task.HasImage() && !config.IgnoreImages {
			field, problem = "image", "the embedded scheduler has no Mesos to run an image; "+
				"choose another container runtime, give --ignore-images to run the commands on this machine, or name a --cluster"
		}
		if problem != "" {
			return &framework.FieldError{Field: fmt.Sprintf("spec.taskRoles[%d].task.%s", i, field), Message: problem}
		}
	}
	if f.Spec.Barrier != nil {
		return cmp.Or(checkGang(f, config), checkGangDescriptors(f))
	}
	return nil
}

// checkGangDescriptors refuses a Framework whose barrier needs more tasks at once than this process has open files for.
func checkGangDescriptors(f *framework.Framework) error {
	limit, available := agentsize.Descriptors()
	var tasks, need int
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		if len(role.DependsOn) > 0 {
			continue // The others may have ended when it starts.
		}
		tasks += role.Tasks()
		need += role.Tasks() * agentsize.DescriptorsOf(max(1, len(role.Task.Processes)))
	}
	if tasks < 2 || need <= available {
		return nil
	}
	return &framework.FieldError{Field: "spec.barrier", Message: fmt.Sprintf(
		"needs %d tasks at once, and for those the embedded scheduler needs %d open files; raise ulimit -n, which is %d", tasks, need+limit-available, limit)}
}

// checkGang refuses a Framework whose barrier needs more tasks placed at once than there is room for.
func checkGang(f *framework.Framework, config local.Config) error {
	names := map[string]string{"cpu": "CPUs (--cpus)", "memory": "memory (--memory)", "disk": "disk", "gpu": "GPUs (--gpus)"}
	var gang []realis.Job
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		size := auroraResources(role.Task.Resources)
		var beside []realis.Job
		if len(role.DependsOn) == 0 { // or the others may have ended when it starts
			beside = gang
			gang = append(gang, realis.Job{Instances: role.Tasks(), Task: realis.TaskConfig{Resources: size}})
		}
		if room, scarcest := config.Room(size, beside...); role.Tasks() > room {
			return &framework.FieldError{Field: fmt.Sprintf("spec.taskRoles[%d].taskNumber", i), Message: fmt.Sprintf(
				"the barrier needs the whole gang placed at once, but the embedded scheduler has the %s for only %d of these %s; "+
					"ask for less, or raise --agents", names[scarcest], room, count(role.Tasks(), "task"))}
		}
	}
	return nil
}

func auroraResources(r framework.Resources) realis.Resources {
	megabytes := func(n spec.Bytes) int64 { return int64(math.Ceil(float64(n) / float64(spec.MiB))) }
	return realis.Resources{CPU: float64(r.CPU), RAMMB: megabytes(r.Memory), DiskMB: megabytes(r.Disk), GPU: int64(r.GPU)}
}

func sizeMisfit(r framework.Resources, config local.Config) (field, problem string) {
	const tooLarge = "the task needs %v and its executor %v more, but an agent of the embedded scheduler has %v; ask for less, or raise %s"
	room, scarcest := config.Room(auroraResources(r))
	switch {
	case room > 0:
		return "", ""
	case scarcest == "cpu":
		problem = fmt.Sprintf(tooLarge, fmt.Sprintf("%v CPUs", float64(r.CPU)), agentsize.ExecutorCPUs, config.CPUs, "--cpus")
	case scarcest == "memory":
		problem = fmt.Sprintf(tooLarge, r.Memory, spec.Bytes(agentsize.ExecutorMemory), spec.Bytes(config.Memory), "--memory")
	case scarcest == "disk":
		problem = fmt.Sprintf("the task needs %v, but an agent of the embedded scheduler has %v", r.Disk, spec.Bytes(config.Disk))
	default:
		problem = fmt.Sprintf("the task needs %s, but an agent of the embedded scheduler has %d; raise --gpus", count(r.GPU, "GPU"), config.GPUs)
	}
	return "resources." + scarcest, problem
}

func constraintMisfit(role *framework.TaskRole, config local.Config) (field, problem string) {
	var constraints []realis.Constraint
	var eligible int
	for _, name := range slices.Sorted(maps.Keys(role.Task.Constraints)) {
		c := role.Task.Constraints[name]
		constraints = append(constraints, realis.Constraint{Name: name, Values: c.Values, Negated: c.Negated, Limit: c.Limit})
		eligible = config.AgentsMeeting(constraints...)
		if eligible == 0 {
			return "constraints." + name, "no agent of the embedded scheduler meets this; " +
				"they have only the attributes host and rack, with values such as agent-0 and rack-0"
		}
	}
	for _, c := range constraints {
		if c.Limit > 0 && role.Tasks() > c.Limit*eligible {
			return "constraints." + c.Name, fmt.Sprintf("%d tasks with a limit of %d need %d agents, but the embedded scheduler has %d for them; raise --agents",
				role.Tasks(), c.Limit, (role.Tasks()+c.Limit-1)/c.Limit, eligible)
		}
	}
	return "", ""
}
