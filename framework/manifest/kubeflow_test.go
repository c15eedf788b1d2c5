package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

const someTemplate = "template: {spec: {containers: [{name: c, command: [x]}]}}"

// kubeflow returns a manifest whose spec has these lines, from line 5 on. A version may follow the kind.
func kubeflow(kind string, lines ...string) string {
	version := "kubeflow.org/v1"
	if name, given, ok := strings.Cut(kind, " "); ok && strings.Contains(given, "/") {
		kind, version = name, given
	} else if ok {
		kind, version = name, "kubeflow.org/"+given
	} else if kind == "Job" {
		version = "batch/v1"
	}
	return "apiVersion: " + version + "\nkind: " + kind + "\nmetadata: {name: job, uid: u}\nspec:\n  " + strings.Join(lines, "\n  ") + "\n"
}

// inContainer returns a role's template, whose one container has these fields.
func inContainer(fields string) string {
	return "template: {spec: {containers: [{name: c, " + fields + "}]}}"
}

func TestATrainingJobKeepsItsFields(t *testing.T) {
	d := readOne(t, kubeflow("TFJob",
		"runPolicy: {activeDeadlineSeconds: 60, backoffLimit: 3, suspend: true, ttlSecondsAfterFinished: 5, cleanPodPolicy: None,",
		"  managedBy: kubeflow.org/training-operator, schedulingPolicy: {minAvailable: 3, queue: root.ml, scheduleTimeoutSeconds: 90}}",
		"successPolicy: AllWorkers", "sharedDir: /mnt/nfs", "aurora: {tier: preferred}",
		"tfReplicaSpecs:",
		"  Evaluator: {replicas: 0}",
		"  worker: {replicas: 2, restartPolicy: ExitCode, files: [count.sh], envFromFile: {KEY: /run/key}, constraints: {host: 'limit:1'},",
		"    "+inContainer("command: [x], resources: {limits: {nvidia.com/gpu: 2, memory: 1Gi}}")+"}",
		"  PS: {template: {spec: {restartPolicy: Always, containers: [{name: c, command: [x, job-worker-1]}]}}}",
	), Options{Dir: "testdata", Namespace: "team", Aurora: spec.Aurora{Role: "ml"}, Env: map[string]string{"A": "b"},
		Files: []spec.File{{Path: "train.py", Content: []byte{}}}})

	s := d.Framework.Spec
	same(t, []string{"team/job", "root.ml"}, []string{d.Framework.Key(), s.Queue})
	same(t, spec.RunPolicy{ActiveDeadlineSeconds: new(60), BackoffLimit: new(3), Suspend: true, TTLSecondsAfterFinished: new(5)}, s.RunPolicy)
	same(t, spec.Aurora{Role: "ml", Environment: "devel", Tier: "preferred"}, s.Aurora)
	same(t, []string{"/mnt/nfs", "ps", "worker"}, []string{s.SharedDir, s.TaskRoles[0].Name, s.TaskRoles[1].Name})
	same(t, []int{90, 2}, []int{*s.Barrier.TimeoutSeconds, len(s.TaskRoles)})
	worker := s.TaskRoles[1]
	same(t, spec.AllTasks, worker.FrameworkAttemptCompletionPolicy.SucceedsWith)
	same(t, spec.Resources{CPU: 1, Memory: spec.GiB, Disk: 10 * spec.GiB, GPU: 2}, worker.Task.Resources)
	same(t, []string{"count.sh", "train.py", "b", "/run/key"},
		[]string{worker.Task.Files[0].Path, worker.Task.Files[1].Path, worker.Task.Env["A"], worker.Task.EnvFromFile["KEY"]})
	same(t, 1, worker.Task.Constraints["host"].Limit)
	same(t, false, s.TaskRoles[0].Task.Processes[0].Daemon)
	wantWarnings(t, d, "f.yaml:14: spec.tfReplicaSpecs.PS.template.spec.restartPolicy: is ignored", "command[1]: job-worker-1 will not resolve")
	same(t, "f.yaml:13: spec.tfReplicaSpecs.worker.template.spec.containers[0].resources: each task gets the training default cpu 1, disk 10Gi",
		d.Notes[1].String())
}

func TestAContainerCanNameTheKindsVariablesButNotReplaceAnAddress(t *testing.T) {
	d := readOne(t, kubeflow("PyTorchJob", "pytorchReplicaSpecs: {Master: {"+inContainer(
		"command: [x, $(MASTER_ADDR), $(MASTER_PORT), $(PYTHONUNBUFFERED), $(OTHER)], "+
			"env: [{name: MASTER_PORT, value: '23456'}, {name: PYTHONUNBUFFERED, value: '0'}]")+"}}"), Options{})
	p := firstTask(d).Processes[0]
	same(t, spec.Exec("x", "$(MASTER_ADDR)", "$(MASTER_PORT)", "0", "$$(OTHER)"), p.Command)
	same(t, map[string]string{"PYTHONUNBUFFERED": "0", "HOSTNAME": "{{FC_POD_NAME}}"}, p.Env)
	wantWarnings(t, d, "env[0]: is replaced by the job's own MASTER_PORT", noLimit)

	// A TFJob of one task has no TF_CONFIG to replace it with.
	d = readOne(t, kubeflow("TFJob", "tfReplicaSpecs: {Worker: {"+inContainer("command: [x], env: [{name: TF_CONFIG, value: '{}'}]")+"}}"), Options{})
	same(t, map[string]string{"TF_CONFIG": "{}", "HOSTNAME": "{{FC_POD_NAME}}"}, firstTask(d).Processes[0].Env)
	wantWarnings(t, d)
}

func TestPyTorchsFields(t *testing.T) {
	workers := "pytorchReplicaSpecs: {Worker: {replicas: 2, " + someTemplate + "}}"
	d := readOne(t, kubeflow("PyTorchJob", workers, "elasticPolicy: {minReplicas: 1, maxReplicas: 4, nProcPerNode: 3, maxRestarts: 2, rdzvPort: 29400,",
		"  rdzvId: r, rdzvConf: [{key: timeout, value: '9'}], metrics: [{type: Resource}]}"), Options{})
	env := firstTask(d).Roster.Env
	same(t, []string{"1:4", "3", "2", "r", "timeout=9,is_host={{first}}"},
		[]string{env["PET_NNODES"], env["PET_NPROC_PER_NODE"], env["PET_MAX_RESTARTS"], env["PET_RDZV_ID"], env["PET_RDZV_CONF"]})
	wantWarnings(t, d, noLimit, "rdzvPort: clashes", "metrics: is ignored")

	wantWarnings(t, readOne(t, kubeflow("PyTorchJob", workers), Options{}), "tasks get no MASTER_ADDR", noLimit)
	wantWarnings(t, readOne(t, kubeflow("PyTorchJob", "pytorchReplicaSpecs: {Master: {restartPolicy: Always, "+someTemplate+"},",
		"  Worker: {restartPolicy: Always, "+someTemplate+"}}"), Options{}), "Master.restartPolicy: is Always, so", noLimit)
}

func TestCleanPodPolicyAndTheWaitAfterSuccess(t *testing.T) {
	roles := "tfReplicaSpecs: {Chief: {" + someTemplate + "}, Evaluator: {" + someTemplate + "}}"
	for policy, want := range map[string]spec.AfterSuccess{
		"finishTimeoutSeconds: 30": spec.AfterSuccessAwait, "cleanPodPolicy: None": spec.AfterSuccessAwait,
		"cleanPodPolicy: Running": spec.AfterSuccessStop, "cleanPodPolicy: All": spec.AfterSuccessStop,
	} {
		d := readOne(t, kubeflow("TFJob", roles, "runPolicy: {"+policy+"}"), Options{})
		same(t, want, d.Framework.Spec.TaskRole("evaluator").FrameworkAttemptCompletionPolicy.AfterSuccess)
	}
	_, err := Read(strings.NewReader(kubeflow("TFJob", roles, "runPolicy: {cleanPodPolicy: All, finishTimeoutSeconds: 30}")), "f.yaml", Options{})
	wantError(t, err, "f.yaml:6: spec.runPolicy.finishTimeoutSeconds:", "cannot be combined with cleanPodPolicy All")
}

const noLimit = "there is no limit on restarts"

func TestAJobThatCanRestartForEverSaysSo(t *testing.T) {
	roles := func(policy string) string { return "pytorchReplicaSpecs: {Master: {" + policy + someTemplate + "}}" }
	read := func(lines ...string) Document { return readOne(t, kubeflow("PyTorchJob", lines...), Options{}) }
	wantWarnings(t, read(roles("")), "Master.restartPolicy: is OnFailure by default, and "+noLimit)
	wantWarnings(t, read(roles("restartPolicy: ExitCode, ")), "is ExitCode, and "+noLimit)
	wantWarnings(t, read(roles("restartPolicy: Never, ")))
	wantWarnings(t, read(roles(""), "runPolicy: {backoffLimit: 0}"))
	wantWarnings(t, read(roles(""), "runPolicy: {activeDeadlineSeconds: 60}"))
}

func TestMXNetsTunerKey(t *testing.T) {
	d := readOne(t, kubeflow("MXJob", "jobMode: MXTune", "mxReplicaSpecs: {TunerServer: {template: {metadata: {annotations: {tuner-server-key: 2080ti}},",
		"  spec: {containers: [{name: c, command: [x]}]}}}}"), Options{})
	if config := firstTask(d).Roster.Env["MX_CONFIG"]; !strings.Contains(config, `"labels":{"tunerserver":"2080ti"}`) {
		t.Error(config)
	}
}

func TestMPIsContainers(t *testing.T) {
	read := func(worker string) (Document, spec.Task) {
		d := readOne(t, kubeflow("MPIJob", "mainContainer: c", "mpiReplicaSpecs:",
			"  Launcher: {"+inContainer("command: [sh, -c, 'run -f /etc/mpi/hostfile --script=/etc/mpi/discover_hosts.sh /opt/etc/mpi/hostfile']")+"}",
			"  Worker: {replicas: 1, template: {spec: {initContainers: [{name: i, command: [x]}], containers: [{name: other, command: [x]},",
			"    {name: c, env: [{name: A, value: b}], "+worker+"}]}}}"), Options{})
		return d, d.Framework.Spec.TaskRoles[1].Task
	}
	wantServer := func(p spec.Process, name string) {
		t.Helper()
		if p.Name != name || p.Env["A"] != "b" || !strings.Contains(p.Command.Shell, "ranks.sh") {
			t.Errorf("%+v is not the server", p)
		}
	}
	d, worker := read("")
	args := firstTask(d).Processes[0].Command.Args
	same(t, "run -f $(SUBSTORM_SANDBOX)/.mpi/hostfile --script=$(SUBSTORM_SANDBOX)/.mpi/discover_hosts.sh /opt/etc/mpi/hostfile", args[len(args)-1])
	wantWarnings(t, d, "command[2]: /etc/mpi is not mounted")
	wantServer(worker.Processes[2], "c")

	d, worker = read("command: [/usr/sbin/sshd], args: [-De]")
	wantWarnings(t, d, "/etc/mpi", "sshd is not run")
	wantServer(worker.Processes[2], "c")

	_, worker = read("command: [sleep, 365d]")
	same(t, spec.Exec("sleep", "365d"), worker.Processes[2].Command)
	wantServer(worker.Processes[3], "mpi_server")
	same(t, [][]string{{"i", "other"}, {"i", "c"}, {"i", "mpi_server"}, {"i", "mpi_listener"}}, worker.Order)

	d = readOne(t, kubeflow("MPIJob", "mpiReplicaSpecs: {Launcher: {"+someTemplate+"}, Worker: {"+someTemplate+"}}"), Options{})
	wantWarnings(t, d, "for MPI workers means 0")
}

func TestMPIInImages(t *testing.T) {
	job := kubeflow("MPIJob", "mpiReplicaSpecs:",
		"  Launcher: {"+inContainer("image: mpi, command: [run, /etc/mpi/hostfile]")+"}",
		"  Worker: {replicas: 1, template: {spec: {volumes: [{name: v, hostPath: {path: /data}}], containers: [",
		"    {name: c, image: mpi, command: [watch], volumeMounts: [{name: v, mountPath: /data}]}]}}}")
	d := readOne(t, job, Options{})
	wantWarnings(t, d)
	launcher, worker := firstTask(d).Processes[0], d.Framework.Spec.TaskRoles[1].Task
	same(t, "/etc/mpi/hostfile", launcher.Command.Args[len(launcher.Command.Args)-1])
	same(t, []spec.Volume{{SandboxPath: ".mpi", MountPath: "/etc/mpi", ReadOnly: true}}, launcher.Volumes)
	own, ranks, listener := &worker.Processes[0], &worker.Processes[1], &worker.Processes[2]
	same(t, []string{"mpi", "mpi", ""}, []string{worker.ImageOf(own), worker.ImageOf(ranks), worker.ImageOf(listener)})
	same(t, []spec.Volume{{HostPath: "/data", MountPath: "/data"}}, ranks.Volumes)

	d = readOne(t, job, Options{Aurora: spec.Aurora{ContainerRuntime: spec.RuntimeMesos}})
	wantWarnings(t, d, "/etc/mpi is not mounted")
	same(t, 0, len(firstTask(d).Processes[0].Volumes))

	// The other containers' entry points are not taken for the place of the ranks.
	d = readOne(t, kubeflow("MPIJob", "mpiReplicaSpecs:", "  Launcher: {"+inContainer("image: mpi")+"}",
		"  Worker: {replicas: 1, template: {spec: {initContainers: [{name: i, image: setup}], containers: [{name: c, image: mpi}]}}}"), Options{})
	worker = d.Framework.Spec.TaskRoles[1].Task
	same(t, []bool{true, true, false}, []bool{firstTask(d).Processes[0].Command.IsZero(), worker.Processes[0].Command.IsZero(), worker.Processes[1].Command.IsZero()})
}

func TestAnIndexedJob(t *testing.T) {
	d := readOne(t, kubeflow("Job", "completionMode: Indexed", "completions: 3", "parallelism: 3", "activeDeadlineSeconds: 9", "selector: {matchLabels: {a: b}}",
		"template: {spec: {restartPolicy: OnFailure, containers: [{name: c, command: [x, $(JOB_COMPLETION_INDEX), $(I)], env: [",
		"  {name: I, valueFrom: {fieldRef: {fieldPath: \"metadata.annotations['batch.kubernetes.io/job-completion-index']\"}}}]}]}}"), Options{})
	p := firstTask(d).Processes[0]
	same(t, spec.Exec("x", "$(FC_TASK_INDEX)", "$(FC_TASK_INDEX)"), p.Command)
	same(t, []int{3, 9, 1}, []int{d.Framework.Spec.TaskRoles[0].Tasks(), *d.Framework.Spec.RunPolicy.ActiveDeadlineSeconds, *p.MaxFailures})
	wantWarnings(t, d)
	same(t, "spec.template.spec.containers[0].resources", d.Notes[0].Field)
}

func TestRefusalsOfForeignKinds(t *testing.T) {
	const container = "template.spec.containers[0]"
	worker := func(fields string) string { return "tfReplicaSpecs: {worker: {" + fields + "}}" }
	tf, launcher := worker(someTemplate), "mpiReplicaSpecs: {Launcher: {"+someTemplate+"}"
	torch := "pytorchReplicaSpecs: {Worker: {" + someTemplate + "}}"
	// The fault is in the first line of each.
	for _, c := range [][]string{
		{"spec.tfReplicaSpecs: needs at least one replica", "TFJob", "tfReplicaSpecs: {}"},
		{"spec.tfReplicaSpecs.Boss: is not a role", "TFJob", "tfReplicaSpecs: {Boss: {}}"},
		{"spec.tfReplicaSpecs.ps: duplicate role", "TFJob", "tfReplicaSpecs: {PS: {}, ps: {}}"},
		{"spec.tfReplicaSpecs.worker.template: is missing", "TFJob", worker("replicas: 1")},
		{"spec.tfReplicaSpecs.worker.template: must be a map", "TFJob", worker("template: x")},
		{"spec.tfReplicaSpecs.worker.replicas: must not be negative", "TFJob", worker("replicas: -1")},
		{"spec.tfReplicaSpecs.worker.replicas: must be from 0", "TFJob", worker("replicas: 999999")},
		{"spec.tfReplicaSpecs.worker.restartPolicy: must be Never", "TFJob", worker("restartPolicy: Sometimes")},
		{"spec.tfReplicaSpecs.worker.files[0]: cannot read", "TFJob", worker("files: [absent], " + someTemplate)},
		{"spec.tfReplicaSpecs.worker." + container + ".image:", "TFJob", worker(inContainer("command: [x], image: 'a b'"))},
		{"spec.tfReplicaSpecs.worker." + container + ".env[0].valueFrom.secretKeyRef.name: the Secret s cannot be found", "TFJob",
			worker(inContainer("command: [x], env: [{name: K, valueFrom: {secretKeyRef: {name: s, key: k}}}]"))},
		{"spec.tfReplicaSpecs.worker." + container + ".resources.limits.nvidia.com/a100:", "TFJob",
			worker(inContainer("command: [x], resources: {limits: {nvidia.com/a100: 1}}"))},
		{"spec.successPolicy:", "TFJob", "successPolicy: Any", tf},
		{"spec.backoffLimit: must be from 0", "TFJob", "backoffLimit: -1", tf},
		{"spec.schedulingPolicy.minAvailable: is more", "TFJob", "schedulingPolicy: {minAvailable: 2}", tf},
		{"spec.gpus: must be at least 1", "MPIJob v1alpha1", "gpus: 12", someTemplate},
		{"spec.processingUnits: needs processingUnitsPerNode", "MPIJob v1alpha1", "processingUnits: 4", someTemplate},
		{"spec.scheduling.disruptionMode.all: is not supported", "Job", "scheduling: {disruptionMode: {all: {}}}", someTemplate},
		{"spec.sharedDir:", "TFJob", "sharedDir: relative", tf},
		{"spec.runPolicy.backoffLimit:", "TFJob", "runPolicy: {backoffLimit: -1}", tf},
		{"spec.runPolicy.cleanPodPolicy:", "TFJob", "runPolicy: {cleanPodPolicy: Some}", tf},
		{"spec.runPolicy.managedBy:", "TFJob", "runPolicy: {managedBy: kueue.x-k8s.io/multikueue}", tf},
		{"spec.runPolicy.schedulingPolicy.minAvailable:", "TFJob", "runPolicy: {schedulingPolicy: {minAvailable: 2}}", tf},
		{"spec.runPolicy.schedulingPolicy.queue:", "TFJob", "runPolicy: {schedulingPolicy: {queue: a}}", "queue: b", tf},
		{"spec.runPolicy.schedulingPolicy.scheduleTimeoutSeconds:", "TFJob", "runPolicy: {schedulingPolicy: {scheduleTimeoutSeconds: 0}}", tf},
		{"spec.nprocPerNode: is gpu", "PyTorchJob", "nprocPerNode: gpu", torch},
		{"spec.elasticPolicy.nProcPerNode: must be", "PyTorchJob", "elasticPolicy: {nProcPerNode: 0}", torch},
		{"spec.elasticPolicy.nProcPerNode: cannot be combined", "PyTorchJob", "elasticPolicy: {nProcPerNode: 2}", "nprocPerNode: 2", torch},
		{"spec.elasticPolicy.rdzvHost: names a task", "PyTorchJob", "elasticPolicy: {rdzvHost: job-worker-0, rdzvPort: 1}", torch},
		{"spec.jobMode:", "MXJob", "jobMode: MXRest"},
		{"spec.slotsPerWorker:", "MPIJob", "slotsPerWorker: 0", launcher + "}"},
		{"spec.mpiImplementation: unknown field", "MPIJob", "mpiImplementation: MPICH", launcher + "}"},
		{"spec.mainContainer:", "MPIJob", "mainContainer: m", launcher + ", Worker: {" + someTemplate + "}}"},
		{"spec.mpiReplicaSpecs.Worker." + container + ".command: seems to start sshd", "MPIJob v2beta1",
			launcher + ", Worker: {replicas: 1, " + inContainer("command: [sh, -c, 'pip install x; ./start-sshd.sh']") + "}}"},
		{"spec.mpiReplicaSpecs.Worker.restartPolicy:", "MPIJob v2beta1", launcher + ", Worker: {restartPolicy: ExitCode}}"},
		{"spec.launcherCreationPolicy:", "MPIJob v2beta1", "launcherCreationPolicy: Later", launcher + "}"},
		{"spec.backoffLimit:", "Job", "backoffLimit: -1", someTemplate},
		{"spec.managedBy: is not supported", "Job", "managedBy: other", someTemplate},
		{"spec.completionMode:", "Job", "completionMode: indexed", someTemplate},
		{"spec.template.spec.restartPolicy:", "Job", "template: {spec: {restartPolicy: Always}}"},
	} {
		_, err := Read(strings.NewReader(kubeflow(c[1], c[2:]...)), "f.yaml", Options{})
		wantError(t, err, "f.yaml:5: "+c[0], "")
	}
	_, err := Read(strings.NewReader(kubeflow("TrainJob", "a: b")), "f.yaml", Options{})
	wantError(t, err, "f.yaml:2: kind: TrainJob would run something", "native Framework")
}

// outline gives each TaskRole's name, number of tasks and GPUs, once the Framework has rendered.
func outline(t *testing.T, d Document) string {
	t.Helper()
	if jobs, err := framework.Render(d.Framework); err != nil || len(jobs) != len(d.Framework.Spec.TaskRoles) {
		t.Fatalf("rendered %d jobs, %v", len(jobs), err)
	}
	var words []string
	for _, role := range d.Framework.Spec.TaskRoles {
		for range role.Tasks() {
			words = append(words, role.Name+strings.Repeat("+gpu", role.Task.Resources.GPU))
		}
	}
	return strings.Join(words, " ")
}

func TestKubeflowsExamples(t *testing.T) {
	slow.Test(t)
	dir := os.Getenv("SUBSTORM_TEST_MANIFESTS")
	if dir == "" {
		t.Skip("set SUBSTORM_TEST_MANIFESTS to a directory whose training folder has Kubeflow's examples")
	}
	outcomes := map[string]struct {
		refusal, outline string
		warnings         []string
	}{
		"jaxjob-cpu-demo":            {outline: "worker worker", warnings: []string{noLimit}},
		"mpijob-v1-tensorflow-mnist": {outline: "launcher worker worker"},
		"mpijob-v2beta1-pi": {outline: "launcher worker worker",
			warnings: []string{"sshd is not run"}},
		"pytorchjob-elastic-echo": {outline: "worker worker", warnings: []string{noLimit}},
		"pytorchjob-simple":       {outline: "master worker", warnings: []string{noLimit}},
		"mxjob-dist":              {outline: "scheduler server worker+gpu", warnings: slices.Repeat([]string{"binds 9991"}, 3)},
		"tfjob-dist-mnist":        {outline: "chief ps worker worker"},
		"xgboostjob":              {outline: "master worker worker", warnings: []string{"binds 9991", noLimit, "binds 9991"}},
		"tfjob-multi-worker":      {outline: "worker+gpu worker+gpu"},
	}
	files, err := filepath.Glob(filepath.Join(dir, "training", "*"))
	if err != nil || len(files) != len(outcomes) {
		t.Fatalf("found %d files, %v; want one for each expected outcome", len(files), err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			want := outcomes[name]
			documents, err := ReadFile(file, Options{VolumeRoot: "/mnt/volumes"})
			if want.refusal == "" {
				if err != nil {
					t.Fatal(err)
				}
				same(t, want.outline, outline(t, documents[0]))
				wantWarnings(t, documents[0], want.warnings...)
				return
			}
			wantError(t, err, file+":", want.refusal)
		})
	}
}

func TestTheTrainingExamplesRender(t *testing.T) {
	files, err := filepath.Glob("../../examples/training/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		documents, err := ReadFile(file, Options{})
		if err != nil {
			t.Fatal(err)
		}
		outline(t, documents[0])
		wantWarnings(t, documents[0])
	}
}

// FuzzForeignKinds gives the readers that amend a template every shape of input.
func FuzzForeignKinds(f *testing.F) {
	f.Add(kubeflow("Job", "completionMode: Indexed", inContainer("command: [x], env: [{name: A, value: b}]")))
	f.Add(kubeflow("PyTorchJob", "elasticPolicy: {}", "pytorchReplicaSpecs: {Worker: {"+inContainer("command: [x], env: [{name: PET_NNODES}]")+"}}"))
	f.Add(kubeflow("MPIJob", "mpiReplicaSpecs: {Launcher: {"+someTemplate+"}, Worker: {replicas: 1, "+inContainer("args: [~, a], env: [b]")+"}}"))
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Read(strings.NewReader(text), "f", Options{NoLocalFiles: true})
		if err != nil {
			wantError(t, err, "f", "")
		}
		for _, d := range documents {
			if d.Framework != nil && d.Framework.Validate() != nil {
				t.Errorf("an invalid Framework came of %q", text)
			}
			wantRenders(t, d)
		}
	})
}
