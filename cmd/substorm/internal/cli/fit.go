package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/agentsize"
	"github.com/substorm-dev/substorm/local"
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
			field, problem = constraintMisfit(role, sizeOf(config).Agents)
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
		return cmp.Or(checkGang(f, sizeOf(config)), checkGangDescriptors(f))
	}
	return nil
}

func sizeOf(c local.Config) agentsize.Size {
	return agentsize.Size{Agents: c.Agents, CPUs: c.CPUs, Memory: c.Memory, Disk: c.Disk, GPUs: c.GPUs}.WithDefaults()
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

// checkGang refuses a Framework whose barrier needs more tasks placed at once than there is room
// for. Each task is known to fit by itself. It passes a few gangs that only a search could rule out.
func checkGang(f *framework.Framework, agent agentsize.Size) error {
	const mebibyte = float64(spec.MiB)
	names := [...]string{"CPUs (--cpus)", "memory (--memory)", "disk", "GPUs (--gpus)"}
	offered := [...]float64{math.Round(agent.CPUs * 1000), float64(agent.Memory) / mebibyte, float64(agent.Disk) / mebibyte, float64(agent.GPUs)}
	var taken [len(names)]float64
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		r, tasks, agents := role.Task.Resources, float64(role.Tasks()), float64(agent.Agents)
		for kind, need := range [...]float64{
			math.Round((float64(r.CPU) + agentsize.ExecutorCPUs) * 1000), math.Ceil(float64(r.Memory+agentsize.ExecutorMemory) / mebibyte),
			math.Ceil(float64(r.Disk) / mebibyte), float64(r.GPU),
		} {
			if need == 0 {
				continue
			}
			room := agents * math.Floor(offered[kind]/need)
			if len(role.DependsOn) == 0 { // or the others may have ended when it starts
				room = min(room, math.Floor((agents*offered[kind]-taken[kind])/need))
				taken[kind] += tasks * need
			}
			if tasks > room {
				return &framework.FieldError{Field: fmt.Sprintf("spec.taskRoles[%d].taskNumber", i), Message: fmt.Sprintf(
					"the barrier needs the whole gang placed at once, but the embedded scheduler has the %s for only %.0f of these %s; "+
						"ask for less, or raise --agents", names[kind], room, count(role.Tasks(), "task"))}
			}
		}
	}
	return nil
}

func sizeMisfit(r framework.Resources, config local.Config) (field, problem string) {
	// An agent's memory is rounded down, but the user knows it as it was given.
	agent := sizeOf(config)
	memory := spec.Bytes(cmp.Or(config.Memory, agent.Memory))
	const tooLarge = "the task needs %v and its executor %v more, but an agent of the embedded scheduler has %v; ask for less, or raise %s"
	millis := func(cpus float64) float64 { return math.Round(cpus * 1000) }
	switch {
	case millis(float64(r.CPU)+agentsize.ExecutorCPUs) > millis(agent.CPUs):
		return "resources.cpu", fmt.Sprintf(tooLarge, fmt.Sprintf("%v CPUs", float64(r.CPU)), agentsize.ExecutorCPUs, agent.CPUs, "--cpus")
	case int64(r.Memory) > agent.Memory-agentsize.ExecutorMemory:
		return "resources.memory", fmt.Sprintf(tooLarge, r.Memory, spec.Bytes(agentsize.ExecutorMemory), memory, "--memory")
	case int64(r.Disk) > agent.Disk:
		return "resources.disk", fmt.Sprintf("the task needs %v, but an agent of the embedded scheduler has %v", r.Disk, spec.Bytes(agent.Disk))
	case r.GPU > agent.GPUs:
		return "resources.gpu", fmt.Sprintf("the task needs %s, but an agent of the embedded scheduler has %d; raise --gpus", count(r.GPU, "GPU"), agent.GPUs)
	}
	return "", ""
}

// agentAttributes maps each attribute of the embedded agents to what precedes an agent's number in its value.
var agentAttributes = map[string]string{"host": "agent-", "rack": "rack-"}

func constraintMisfit(role *framework.TaskRole, agents int) (field, problem string) {
	constraints := role.Task.Constraints
	if len(constraints) == 0 {
		return "", ""
	}
	names := slices.Sorted(maps.Keys(constraints))
	eligible := make([]int, agents)
	for i := range eligible {
		eligible[i] = i
	}
	for _, name := range names {
		eligible = slices.DeleteFunc(eligible, func(agent int) bool { return !agentMeets(agent, name, constraints[name]) })
		if len(eligible) == 0 {
			return "constraints." + name, fmt.Sprintf("no agent of the embedded scheduler meets this; "+
				"they have only the attributes host (agent-0 to agent-%d) and rack (rack-0 to rack-%[1]d)", agents-1)
		}
	}
	for _, name := range names {
		// No two agents share a value, so a limit is one for each agent.
		if limit := constraints[name].Limit; limit > 0 && role.Tasks() > limit*len(eligible) {
			return "constraints." + name, fmt.Sprintf("%d tasks with a limit of %d need %d agents, but the embedded scheduler has %d for them; raise --agents",
				role.Tasks(), limit, (role.Tasks()+limit-1)/limit, len(eligible))
		}
	}
	return "", ""
}

func agentMeets(agent int, attribute string, c framework.Constraint) bool {
	prefix, present := agentAttributes[attribute]
	if c.Limit > 0 {
		return present
	}
	listed := present && slices.ContainsFunc(c.Values, func(value string) bool {
		number, found := strings.CutPrefix(value, prefix)
		return found && number == strconv.Itoa(agent)
	})
	return listed != c.Negated
}
