package manifest

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAnExtendedResourceIsAConstraint(t *testing.T) {
	d := readOne(t, kubeflow("Job", inContainer(
		"command: [x], resources: {requests: {rdma/ib: 1}, limits: {rdma/ib: 1, hugepages-2Mi: 5Gi, amd.com/gpu: 0, nvidia.com/hostdev: 2}}")), Options{})
	has := spec.Constraint{Values: []string{"true"}}
	same(t, map[string]spec.Constraint{"rdma/ib": has, "hugepages-2Mi": has, "nvidia.com/hostdev": has}, firstTask(d).Constraints)
	wantWarnings(t, d, "the Mesos attribute rdma/ib:true; no amount is reserved", "hugepages-2Mi", "nvidia.com/hostdev")

	d = readOne(t, kubeflow("Job", "constraints: {rdma/ib: 'hdr,ndr'}", inContainer("command: [x], resources: {limits: {rdma/ib: 1}}")), Options{})
	same(t, []string{"hdr", "ndr"}, firstTask(d).Constraints["rdma/ib"].Values)
}

func TestAContainerCanReadItsResourcesAndItsAccount(t *testing.T) {
	from := func(name, source string) string { return "{name: " + name + ", valueFrom: {" + source + "}}, " }
	d := readOne(t, kubeflow("Job", inContainer("command: [x], resources: {requests: {cpu: 250m}, limits: {cpu: 1500m, memory: 1Gi}}, env: ["+
		from("CORES", "resourceFieldRef: {resource: limits.cpu, divisor: '0'}")+
		from("MILLI", "resourceFieldRef: {resource: requests.cpu, divisor: 1m, containerName: c}")+
		from("MB", "resourceFieldRef: {resource: requests.memory, divisor: 1M}")+
		from("DISK", "resourceFieldRef: {resource: requests.ephemeral-storage}")+
		from("ACCOUNT", "fieldRef: {fieldPath: spec.serviceAccountName}")+"]")), Options{})
	same(t, map[string]string{"CORES": "2", "MILLI": "250", "MB": "1074", "DISK": "0", "ACCOUNT": "default", "HOSTNAME": "{{FC_POD_NAME}}"},
		firstTask(d).Processes[0].Env)
}

func TestADriversVolumeIsUnderTheVolumeRoot(t *testing.T) {
	job := kubeflow("Job", "template: {spec: {volumes: [{name: bucket, csi: {driver: gcsfuse, readOnly: true}}],",
		"  containers: [{name: c, image: i, volumeMounts: [{name: bucket, mountPath: /data}]}]}}")
	d := readOne(t, job, Options{VolumeRoot: "/mnt"})
	same(t, []spec.Volume{{HostPath: "/mnt/default/bucket", MountPath: "/data", ReadOnly: true}}, firstTask(d).Processes[0].Volumes)
	_, err := Read(strings.NewReader(job), "f.yaml", Options{})
	wantError(t, err, "f.yaml:5: spec.template.spec.volumes[0].csi: say where the agents have the csi volume bucket", "")
}

func TestTheFieldsOfNewerKubernetesAreNamed(t *testing.T) {
	d := readOne(t, kubeflow("Job", "scheduling: {schedulingPolicy: {gang: {minCount: 1}}, schedulingConstraints: {topology: [{key: rack}]}, disruptionMode: {single: {}}}",
		"template: {spec: {schedulingGroup: {podGroupName: g}, volumes: [{name: v, emptyDir: {mode: 01777}}, {name: s, secret: {secretName: s, defaultUser: 7}}],",
		"  containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v, bindMountOptions: [nodev]}, {name: s, mountPath: /s}]}]}}"), Options{SecretRoot: "/s"})
	_, names, _ := strings.Cut(d.Ignored.Message, ": ")
	same(t, "bindMountOptions, defaultUser, mode, schedulingConstraints, schedulingGroup", names)
	wantWarnings(t, d, "gang: is ignored: each task starts when it is placed")
}

func TestAnMPIWorkersScriptStartsTheRanksWhereItStartedSSHD(t *testing.T) {
	d := readOne(t, kubeflow("MPIJob v2beta1", "mpiReplicaSpecs:",
		"  Launcher: {"+inContainer("command: [sh, -c, 'until ssh job-worker-0 true; do sleep 1; done; mpirun x']")+"}",
		"  Worker: {replicas: 1, "+inContainer("command: [bash, -c], args: ['mkdir /run/sshd && setup $(FC_TASK_INDEX) && /usr/sbin/sshd -De'], "+
			"livenessProbe: {tcpSocket: {port: 22}}, startupProbe: {exec: {command: [pgrep, sshd]}}, "+
			"lifecycle: {postStart: {exec: {command: [bash, -c, 'while ! nc -z localhost 22; do sleep 0.1; done']}}}")+"}"), Options{})
	worker := d.Framework.Spec.TaskRoles[1].Task
	same(t, spec.Exec("bash", "-c", `true && setup $(FC_TASK_INDEX) && /bin/sh "$$SUBSTORM_SANDBOX/.mpi/ranks.sh"`), worker.Processes[0].Command)
	same(t, []string{"c", "mpi_listener"}, []string{worker.Processes[0].Name, worker.Processes[1].Name})
	same(t, nil, worker.HealthCheck)
	wantWarnings(t, d, "Launcher.template.spec.containers[0]: uses ssh", "starts sshd, which is not run")
}

func TestJAXAndPaddleJobsAreRead(t *testing.T) {
	d := readOne(t, kubeflow("JAXJob", "jaxReplicaSpecs: {Worker: {replicas: 2, "+
		inContainer("command: [x, $(PROCESS_ID)]")+"}}"), Options{})
	same(t, "worker worker", outline(t, d))
	same(t, spec.Exec("x", "$(PROCESS_ID)"), firstTask(d).Processes[0].Command)
	wantWarnings(t, d)

	d = readOne(t, kubeflow("PaddleJob", "elasticPolicy: {maxRestarts: 1}",
		"paddleReplicaSpecs: {Master: {replicas: 2, "+someTemplate+"}, Worker: {"+someTemplate+"}}"), Options{})
	same(t, "master master worker", outline(t, d))
	wantWarnings(t, d, "elasticPolicy: is ignored, as in Kubeflow", noLimit)
}

func TestWhatKubernetesDropsFromATrainingJobChangesNothing(t *testing.T) {
	plain := readOne(t, kubeflow("TFJob", "tfReplicaSpecs: {Worker: {"+inContainer("image: 'i:1'")+"}}"), Options{})
	d := readOne(t, kubeflow("TFJob", "tfReplicaSpecs: {Worker: {tfReplicaType: WORKER, imagePullPolicy: Always, template: {apiVersion: v1, kind: Pod,",
		"  spec: {imagePullPolicy: Always, containers: [{name: c, image: 'i:1', resources: {limits: {nvidia.com/gpu: }}}]}}}}"), Options{})
	same(t, plain.Framework, d.Framework)
	wantWarnings(t, d, "Worker.imagePullPolicy: is ignored", "template.spec.imagePullPolicy: is ignored", "gpu: has no value")
}
