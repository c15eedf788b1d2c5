package training

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// PyTorchJob is a PyTorch job, run by torchrun or as one process in each task. It succeeds when
// the Master does; without one, when all workers do, or any worker of an elastic job.
// RestartPolicy defaults to OnFailure.
type PyTorchJob struct {
	Job
	// Master is one task. Only with it do tasks get MASTER_ADDR, RANK and WORLD_SIZE.
	Master, Worker *Replicas

	// NprocPerNode is how many processes torchrun starts in each task: a number, "gpu" or "cpu"
	// for the task's GPUs or whole cores, or by default "auto", which is "gpu" if it has any.
	NprocPerNode string
	Elastic      *ElasticPolicy
}

// ElasticPolicy lets torchrun find its peers by a rendezvous. Without a Master, the
// workers of such a job restart alone and can be scaled while it runs.
type ElasticPolicy struct {
	// A zero MinReplicas or MaxReplicas copies the other. Both default to the number of workers.
	MinReplicas, MaxReplicas int
	// MaxRestarts is how often torchrun restarts its processes within a task.
	MaxRestarts *int

	// RdzvBackend is c10d when empty.
	RdzvBackend string
	// RdzvHost and RdzvPort default to worker 0 and its assigned port. A host needs a port.
	RdzvHost   string
	RdzvPort   int
	RdzvID     string
	RdzvConf   map[string]string
	Standalone bool
}

const maxNproc = 100_000

// Framework returns the job as a Framework.
func (j PyTorchJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.pytorchReplicaSpecs", "pytorchjob-port", OnFailure}, j.Job,
		role{"Master", j.Master, true}, role{"Worker", j.Worker, false})
	for _, r := range b.Spec.TaskRoles {
		b.set(r.Name, templates{"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": strconv.Itoa(j.processes(b, r))})
	}
	b.await("worker", spec.AfterSuccessAwaitPeer)
	if j.Master != nil {
		host, port, world := sole("master", "host"), sole("master", "port"), "{{count}}"
		// With no number, a script that runs without torchrun needs one rank for each task.
		if n, err := strconv.Atoi(j.NprocPerNode); err == nil {
			world = "{{count*" + strconv.Itoa(n) + "}}"
		}
		b.setAll(templates{"MASTER_ADDR": host, "MASTER_PORT": port, "PET_MASTER_ADDR": host, "PET_MASTER_PORT": port, "WORLD_SIZE": world})
		b.set("master", templates{"RANK": "{{index}}", "PET_NODE_RANK": "{{index}}"})
		b.set("worker", templates{"RANK": "{{index+1}}", "PET_NODE_RANK": "{{index+1}}"})
		b.succeedWith(spec.FirstTask, "master")
	}
	if j.Elastic == nil {
		b.setAll(templates{"PET_NNODES": "{{count}}"})
		return b.finish()
	}
	b.require(j.Worker != nil, "spec.elasticPolicy", "needs at least one Worker")
	j.Elastic.apply(b)
	if j.Master == nil && j.Worker != nil {
		b.Spec.RestartScope = spec.RestartTask
		b.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(1)
	}
	return b.finish()
}

// processes settles NprocPerNode for a TaskRole. torchrun itself would count the host's devices.
func (j PyTorchJob) processes(b *builder, r spec.TaskRole) int {
	const path = "spec.nprocPerNode"
	gpus, cores := r.Task.Resources.GPU, max(1, int(r.Task.Resources.CPU))
	switch j.NprocPerNode {
	case "", "auto":
		return cmp.Or(gpus, cores)
	case "cpu":
		return cores
	case "gpu":
		b.require(gpus > 0, path, "is gpu, but the %s asks for none", r.Name)
		return gpus
	}
	n, err := strconv.Atoi(j.NprocPerNode)
	b.require(err == nil && n >= 1 && n <= maxNproc, path, "must be auto, cpu, gpu or a number from 1 to %d, not %.60q", maxNproc, j.NprocPerNode)
	return n
}

func (e *ElasticPolicy) apply(b *builder) {
	const path = "spec.elasticPolicy."
	low, high := cmp.Or(e.MinReplicas, e.MaxReplicas), cmp.Or(e.MaxReplicas, e.MinReplicas)
	tasks := 0
	for _, r := range b.Spec.TaskRoles {
		tasks += r.Tasks()
	}
	b.require(e.MinReplicas >= 0, path+"minReplicas", "must not be negative")
	b.require(high >= max(low, 0), path+"maxReplicas", "must not be less than minReplicas, or negative")
	b.require(low <= tasks, path+"minReplicas", "comes to %d, which a job of %d would wait for in vain", low, tasks)
	b.require(e.RdzvPort >= 0 && e.RdzvPort <= 65535, path+"rdzvPort", "must be from 1 to 65535, not %d", e.RdzvPort)
	b.require(e.RdzvHost == "" || e.RdzvPort != 0, path+"rdzvPort", "is needed with rdzvHost; leave out both to meet at worker 0")

	env := templates{
		"PET_NNODES":        "{{count worker}}:{{count worker}}",
		"PET_RDZV_BACKEND":  roster.Escape(cmp.Or(e.RdzvBackend, "c10d")),
		"PET_RDZV_ENDPOINT": first("worker", "address"),
		// torchrun would advertise the machine's own name, which need not resolve.
		"PET_LOCAL_ADDR": "{{host}}",
	}
	if high > 0 {
		env["PET_NNODES"] = strconv.Itoa(low) + ":" + strconv.Itoa(high)
	}
	if port := strconv.Itoa(e.RdzvPort); e.RdzvHost != "" {
		env["PET_RDZV_ENDPOINT"] = roster.Escape(net.JoinHostPort(e.RdzvHost, port))
	} else if e.RdzvPort != 0 {
		env["PET_RDZV_ENDPOINT"] = first("worker", "host") + ":" + port
	}
	if e.RdzvID != "" {
		env["PET_RDZV_ID"] = roster.Escape(e.RdzvID)
	}
	if e.MaxRestarts != nil {
		b.require(*e.MaxRestarts >= 0, path+"maxRestarts", "must not be negative")
		env["PET_MAX_RESTARTS"] = strconv.Itoa(*e.MaxRestarts)
	}
	if e.Standalone {
		env["PET_STANDALONE"] = "1" // torchrun reads a number
	}
	b.setAll(env)
	b.set("master", e.conf("0"))
	b.set("worker", e.conf("{{first}}"))
}

// conf returns PET_RDZV_CONF, if there is anything to say. It names the task that
// serves the rendezvous, which torchrun would guess by comparing host names.
func (e *ElasticPolicy) conf(isHost string) templates {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(e.RdzvConf)) {
		pairs = append(pairs, roster.Escape(key+"="+e.RdzvConf[key]))
	}
	if _, said := e.RdzvConf["is_host"]; !said && cmp.Or(e.RdzvBackend, "c10d") == "c10d" && e.RdzvHost == "" && !e.Standalone {
		pairs = append(pairs, "is_host="+isHost)
	}
	if len(pairs) == 0 {
		return templates{}
	}
	return templates{"PET_RDZV_CONF": strings.Join(pairs, ",")}
}
