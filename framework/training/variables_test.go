package training_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
)

type kind interface {
	Framework() (*spec.Framework, error)
}

type text = map[string]string

var job = training.Job{Metadata: spec.Metadata{Name: "job"}}

func replicas(count int, policy training.RestartPolicy) *training.Replicas {
	return &training.Replicas{Count: count, RestartPolicy: policy, Task: spec.Task{Command: spec.Shell("true")}}
}

func some(count int) *training.Replicas { return replicas(count, "") }

func build(t *testing.T, k kind) *spec.Framework {
	t.Helper()
	f, err := k.Framework()
	must(t, err)
	must(t, framework.Validate(f))
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// place puts task I of the Nth TaskRole on a host named after the TaskRole, at port N00I.
func place(f *spec.Framework) *spec.Framework {
	f.Status = spec.FrameworkStatus{}
	for n, role := range f.Spec.TaskRoles {
		status := spec.TaskRoleStatus{Name: role.Name}
		for i := range role.Tasks() {
			status.TaskStatuses = append(status.TaskStatuses, spec.TaskStatus{Index: i, AttemptStatus: spec.TaskAttemptStatus{
				Host: role.Name, Ports: map[string]int{role.Task.Ports[0]: 1000*(n+1) + i}, AuroraTaskID: fmt.Sprint(role.Name, i),
			}})
		}
		f.Status.AttemptStatus.TaskRoleStatuses = append(f.Status.AttemptStatus.TaskRoleStatuses, status)
	}
	return f
}

func fill(t *testing.T, f *spec.Framework, role string, index int, templates text) text {
	t.Helper()
	filled := text{}
	for name, template := range templates {
		value, err := roster.Expand(template, place(f), role, index)
		if errors.Is(err, roster.ErrLeftOut) {
			continue
		}
		must(t, err)
		if strings.HasSuffix(name, "_CONFIG") && !json.Valid([]byte(value)) {
			t.Errorf("%s is not JSON: %s", name, value)
		}
		filled[name] = value
	}
	return filled
}

func variables(t *testing.T, f *spec.Framework, role string, index int) text {
	t.Helper()
	return fill(t, f, role, index, f.Spec.TaskRole(role).Task.Roster.Env)
}

func with(base text, pairs ...string) text {
	all := maps.Clone(base)
	for i := 0; i < len(pairs); i += 2 {
		all[pairs[i]] = pairs[i+1]
	}
	return all
}

func TestTensorFlowsVariables(t *testing.T) {
	f := build(t, training.TFJob{Job: job, Chief: some(1), PS: some(1), Worker: some(2), Evaluator: some(1)})
	const cluster = `{"cluster":{"chief":["chief:1000"],"evaluator":["evaluator:4000"],"ps":["ps:2000"],"worker":["worker:3000","worker:3001"]},`
	same(t, text{"TF_CONFIG": cluster + `"task":{"type":"worker","index":1},"environment":"cloud"}`}, variables(t, f, "worker", 1))
	same(t, text{"TF_CONFIG": cluster + `"task":{"type":"chief","index":0},"environment":"cloud"}`}, variables(t, f, "chief", 0))

	same(t, text{}, variables(t, build(t, training.TFJob{Job: job, Worker: some(1)}), "worker", 0))

	f = build(t, training.TFJob{Job: job, PS: some(2), Worker: some(2), DynamicWorker: true})
	same(t, text{"TF_CONFIG": `{"sparseCluster":{"worker":{"1":"worker:2001"},"ps":["ps:1000","ps:1001"]},"task":{"type":"worker","index":1}}`},
		variables(t, f, "worker", 1))
	same(t, text{"TF_CONFIG": `{"sparseCluster":{"worker":{},"ps":["ps:1001"]},"task":{"type":"ps","index":1}}`}, variables(t, f, "ps", 1))
}

func TestPyTorchsVariables(t *testing.T) {
	always := text{"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": "1", "PET_NNODES": "3"}
	master := with(always, "MASTER_ADDR", "master", "MASTER_PORT", "1000", "PET_MASTER_ADDR", "master", "PET_MASTER_PORT", "1000", "WORLD_SIZE", "3")
	j := training.PyTorchJob{Job: job, Master: some(1), Worker: some(2)}
	same(t, with(master, "RANK", "0", "PET_NODE_RANK", "0"), variables(t, build(t, j), "master", 0))
	same(t, with(master, "RANK", "2", "PET_NODE_RANK", "2"), variables(t, build(t, j), "worker", 1))
	j.NprocPerNode = "4"
	same(t, with(master, "RANK", "1", "PET_NODE_RANK", "1", "WORLD_SIZE", "12", "PET_NPROC_PER_NODE", "4"), variables(t, build(t, j), "worker", 0))

	j = training.PyTorchJob{Job: job, Worker: some(3)}
	same(t, always, variables(t, build(t, j), "worker", 2))

	elastic := with(always, "PET_NNODES", "3:3", "PET_RDZV_BACKEND", "c10d", "PET_RDZV_ENDPOINT", "worker:1000", "PET_LOCAL_ADDR", "worker")
	j.Elastic = &training.ElasticPolicy{}
	same(t, with(elastic, "PET_RDZV_CONF", "is_host=1"), variables(t, build(t, j), "worker", 0))
	j.Elastic = &training.ElasticPolicy{MinReplicas: 2, RdzvPort: 29400}
	same(t, with(elastic, "PET_RDZV_CONF", "is_host=0", "PET_NNODES", "2:2", "PET_RDZV_ENDPOINT", "worker:29400"), variables(t, build(t, j), "worker", 1))
	j.Elastic = &training.ElasticPolicy{
		MinReplicas: 1, MaxReplicas: 5, MaxRestarts: new(0), Standalone: true,
		RdzvBackend: "etcd", RdzvHost: "store", RdzvPort: 2379, RdzvID: "{{host}}", RdzvConf: text{"b": "2", "a": "1"},
	}
	same(t, with(elastic, "PET_NNODES", "1:5", "PET_MAX_RESTARTS", "0", "PET_STANDALONE", "1", "PET_RDZV_BACKEND", "etcd",
		"PET_RDZV_ENDPOINT", "store:2379", "PET_RDZV_ID", "{{host}}", "PET_RDZV_CONF", "a=1,b=2"), variables(t, build(t, j), "worker", 0))
}

func TestNprocPerNodeFollowsTheTasksResources(t *testing.T) {
	for _, c := range []struct {
		nproc     string
		resources spec.Resources
		want      string
	}{
		{"auto", spec.Resources{CPU: 0.5}, "1"},
		{"auto", spec.Resources{CPU: 3.9}, "3"},
		{"", spec.Resources{CPU: 16, GPU: 2}, "2"},
		{"cpu", spec.Resources{CPU: 16, GPU: 2}, "16"},
		{"gpu", spec.Resources{CPU: 16, GPU: 2}, "2"},
	} {
		workers := some(2)
		workers.Task.Resources = c.resources
		same(t, c.want, variables(t, build(t, training.PyTorchJob{Job: job, Worker: workers, NprocPerNode: c.nproc}), "worker", 0)["PET_NPROC_PER_NODE"])
	}
}

func TestXGBoostsVariables(t *testing.T) {
	alone := text{"MASTER_ADDR": "master", "MASTER_PORT": "1000", "WORLD_SIZE": "1", "RANK": "0", "PYTHONUNBUFFERED": "1"}
	same(t, alone, variables(t, build(t, training.XGBoostJob{Job: job, Master: some(1)}), "master", 0))
	f := build(t, training.XGBoostJob{Job: job, Master: some(1), Worker: some(2)})
	master := with(alone, "WORLD_SIZE", "3", "WORKER_ADDRS", "worker,worker", "WORKER_PORT", "2000")
	same(t, master, variables(t, f, "master", 0))
	same(t, with(master, "RANK", "2", "WORKER_PORT", "2001"), variables(t, f, "worker", 1))
}

func TestJAXsVariables(t *testing.T) {
	same(t, text{"COORDINATOR_ADDRESS": "worker", "COORDINATOR_PORT": "1000", "NUM_PROCESSES": "3", "PROCESS_ID": "2", "PYTHONUNBUFFERED": "1"},
		variables(t, build(t, training.JAXJob{Job: job, Worker: some(3)}), "worker", 2))
}

func TestPaddlesVariables(t *testing.T) {
	all := text{"PADDLE_JOB_ID": "job", "PADDLE_NNODES": "3", "PADDLE_MASTER": "127.0.0.1:1000", "PYTHONUNBUFFERED": "1"}
	f := build(t, training.PaddleJob{Job: job, Worker: some(3)})
	same(t, all, variables(t, f, "worker", 0))
	same(t, with(all, "PADDLE_MASTER", "worker:1000"), variables(t, f, "worker", 1))
	f = build(t, training.PaddleJob{Job: job, Master: some(2), Worker: some(1)})
	same(t, with(all, "PADDLE_SERVER_NUM", "1"), variables(t, f, "master", 0))
	same(t, with(all, "PADDLE_MASTER", "master:1000", "PADDLE_TRAINER_NUM", "1"), variables(t, f, "worker", 0))
}

func TestMXNetsVariables(t *testing.T) {
	f := build(t, training.MXJob{Job: job, Scheduler: some(1), Server: some(1), Worker: some(2), Labels: text{"server": `"{{key}}`}})
	const config = `{"cluster":{"scheduler":[{"url":"scheduler","port":1000}],"server":[{"url":"server","port":2000}],` +
		`"worker":[{"url":"worker","port":3000},{"url":"worker","port":3001}]},"labels":{"scheduler":"","server":"\"{{key}}","worker":""},`
	all := text{"DMLC_PS_ROOT_URI": "scheduler", "DMLC_PS_ROOT_PORT": "1000", "DMLC_NUM_SERVER": "1", "DMLC_NUM_WORKER": "2", "DMLC_USE_KUBERNETES": "1"}
	for _, role := range []string{"scheduler", "server"} {
		same(t, with(all, "DMLC_ROLE", role, "MX_CONFIG", config+`"task":{"type":"`+role+`","index":0}}`), variables(t, f, role, 0))
	}
	same(t, with(all, "DMLC_ROLE", "worker", "DMLC_WORKER_ID", "1", "MX_CONFIG", config+`"task":{"type":"worker","index":1}}`), variables(t, f, "worker", 1))
}

func TestMPIsHostFile(t *testing.T) {
	for _, c := range []struct {
		job                training.MPIJob
		variable, hostfile string
	}{
		{training.MPIJob{Worker: some(2)}, "OMPI_MCA_orte_default_hostfile", "job-worker-0 slots=1\njob-worker-1 slots=1\n"},
		{training.MPIJob{Worker: some(1), SlotsPerWorker: 4, Implementation: training.MPICH}, "HYDRA_HOST_FILE", "job-worker-0:4\n"},
		{training.MPIJob{Worker: some(1), RunLauncherAsWorker: true, Implementation: training.IntelMPI}, "I_MPI_HYDRA_HOST_FILE", "localhost:1\njob-worker-0:1\n"},
		{training.MPIJob{SlotsPerWorker: 2}, "OMPI_MCA_orte_default_hostfile", "localhost slots=2\n"},
	} {
		c.job.Job, c.job.Launcher = job, some(1)
		f := build(t, c.job)
		env := variables(t, f, "launcher", 0)
		same(t, "launcher", env["K_MPI_JOB_ROLE"])
		same(t, c.hostfile, fill(t, f, "launcher", 0, f.Spec.TaskRoles[0].Task.Roster.Files)[env[c.variable]])
	}
}

func TestCountsFollowTheTaskNumber(t *testing.T) {
	for _, c := range []struct {
		kind           kind
		variable, want string
	}{
		{training.PyTorchJob{Job: job, Master: some(1), Worker: some(1), NprocPerNode: "2"}, "WORLD_SIZE", "8"},
		{training.PyTorchJob{Job: job, Master: some(1), Worker: some(1)}, "PET_NNODES", "4"},
		{training.XGBoostJob{Job: job, Master: some(1), Worker: some(1)}, "WORLD_SIZE", "4"},
		{training.MXJob{Job: job, Scheduler: some(1), Worker: some(1)}, "DMLC_NUM_WORKER", "3"},
		{training.TFJob{Job: job, Worker: some(1)}, "TF_CONFIG",
			`{"cluster":{"worker":["worker:1000","worker:1001","worker:1002"]},"task":{"type":"worker","index":2},"environment":"cloud"}`},
		{training.TFJob{Job: job, Worker: some(1), DynamicWorker: true}, "TF_CONFIG",
			`{"sparseCluster":{"worker":{"2":"worker:1002"},"ps":[]},"task":{"type":"worker","index":2}}`},
	} {
		f := build(t, c.kind)
		f.Spec.TaskRole("worker").TaskNumber = new(3)
		same(t, c.want, variables(t, f, "worker", 2)[c.variable])
	}
}

// A second master would have the rank of worker 0, and a second launcher would run the job again.
func TestARoleOfOneTaskCannotBeScaled(t *testing.T) {
	for _, k := range []kind{
		training.TFJob{Job: job, Chief: some(1), Worker: some(1)},
		training.PyTorchJob{Job: job, Master: some(1), Worker: some(1)},
		training.XGBoostJob{Job: job, Master: some(1)},
		training.MXJob{Job: job, Scheduler: some(1)},
		training.MPIJob{Job: job, Launcher: some(1)},
	} {
		f := build(t, k)
		role := &f.Spec.TaskRoles[0]
		role.TaskNumber = new(2)
		if err := framework.Validate(f); err == nil || !strings.Contains(err.Error(), role.Name+" must have exactly 1 task") {
			t.Errorf("%T: got %v", k, err)
		}
	}
}

func TestAConstructorLeavesItsInputAlone(t *testing.T) {
	input := func() *training.Replicas {
		return &training.Replicas{Task: spec.Task{
			Ports: []string{"web", "mpi-port"}, Resources: spec.Resources{CPU: 3},
			Processes: []spec.Process{{Name: "a", Command: spec.Exec("mpirun")}}, Roster: spec.Roster{Env: text{"K_MPI_JOB_ROLE": "own"}},
		}}
	}
	launcher := input()
	task := build(t, training.MPIJob{Job: job, Launcher: launcher}).Spec.TaskRoles[0].Task
	same(t, input(), launcher)
	same(t, []string{"mpi-port", "web"}, task.Ports)
	same(t, "own", task.Roster.Env["K_MPI_JOB_ROLE"])
	same(t, spec.Resources{CPU: 3, Memory: 4 * spec.GiB, Disk: 10 * spec.GiB}, task.Resources)
}

func TestRefusals(t *testing.T) {
	retrying := some(1)
	retrying.Task.RetryPolicy.MaxRetryCount = 3
	busy := &training.Replicas{Task: spec.Task{Processes: []spec.Process{{Name: "a", Command: spec.Shell("true")}}}}
	entryPoints := &training.Replicas{Task: spec.Task{Image: "mpi", Processes: []spec.Process{{Name: "a"}, {Name: "b"}}}}
	elastic := func(e training.ElasticPolicy) kind {
		return training.PyTorchJob{Job: job, Worker: some(2), Elastic: &e}
	}
	for _, c := range []struct {
		path string
		kind kind
	}{
		{"spec.tfReplicaSpecs", training.TFJob{Job: job}},
		{"spec.pytorchReplicaSpecs", training.PyTorchJob{Job: job, Elastic: &training.ElasticPolicy{}}},
		{"metadata.name", training.TFJob{Worker: some(1)}},
		{"spec.tfReplicaSpecs.Master", training.TFJob{Job: job, Chief: some(1), Master: some(1)}},
		{"spec.tfReplicaSpecs.Worker.replicas", training.TFJob{Job: job, Worker: some(-1)}},
		{"spec.tfReplicaSpecs.Worker.restartPolicy", training.TFJob{Job: job, Worker: replicas(1, "never")}},
		{"spec.tfReplicaSpecs.Worker.restartPolicy", training.TFJob{Job: job, Worker: retrying}},
		{"spec.pytorchReplicaSpecs.Master.replicas", training.PyTorchJob{Job: job, Master: some(2)}},
		{"spec.nprocPerNode", training.PyTorchJob{Job: job, Master: some(1), NprocPerNode: "gpu"}},
		{"spec.nprocPerNode", training.PyTorchJob{Job: job, Master: some(1), NprocPerNode: "0"}},
		{"spec.elasticPolicy", training.PyTorchJob{Job: job, Master: some(1), Elastic: &training.ElasticPolicy{}}},
		{"spec.elasticPolicy.minReplicas", elastic(training.ElasticPolicy{MaxReplicas: 3})},
		{"spec.elasticPolicy.maxReplicas", elastic(training.ElasticPolicy{MinReplicas: 2, MaxReplicas: 1})},
		{"spec.elasticPolicy.rdzvPort", elastic(training.ElasticPolicy{RdzvHost: "store"})},
		{"spec.xgbReplicaSpecs.Master", training.XGBoostJob{Job: job, Worker: some(1)}},
		{"spec.mxReplicaSpecs.Scheduler", training.MXJob{Job: job, Server: some(1), Worker: some(1)}},
		{"spec.mpiReplicaSpecs.Launcher", training.MPIJob{Job: job, Worker: some(1)}},
		{"spec.taskRoles[0].task", training.MPIJob{Job: job, Launcher: &training.Replicas{}}},
		{"spec.mpiReplicaSpecs.Worker", training.MPIJob{Job: job, Launcher: some(1), Worker: busy}},
		{"spec.mpiReplicaSpecs.Worker", training.MPIJob{Job: job, Launcher: some(1), Worker: entryPoints}},
		{"spec.mpiReplicaSpecs.Worker", training.MPIJob{Job: job, Launcher: some(1), Worker: entryPoints, RanksProcess: "c"}},
		{"spec.mpiImplementation", training.MPIJob{Job: job, Launcher: some(1), Implementation: "LAM"}},
	} {
		_, err := c.kind.Framework()
		if fault, ok := errors.AsType[*spec.FieldError](err); !ok || fault.Field != c.path {
			t.Errorf("got %v, want a fault at %s", err, c.path)
		}
	}
}
