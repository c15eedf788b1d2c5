package manifest

import (
	"bytes"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/queuelabel"
)

func readingLabel(key string) string {
	return inContainer(`command: [x], env: [{name: V, valueFrom: {fieldRef: {fieldPath: "metadata.labels['` + key + `']"}}}]`)
}

func TestAPodHasTheLabelsOfItsController(t *testing.T) {
	const prefix = "training.kubeflow.org/"
	for _, c := range []struct{ kind, roles, key, want string }{
		{"PyTorchJob", "pytorchReplicaSpecs: {Worker: {%}}", prefix + "replica-index", "$(FC_TASK_INDEX)"},
		{"PyTorchJob", "pytorchReplicaSpecs: {Worker: {%}}", prefix + "replica-type", "worker"},
		{"PyTorchJob", "pytorchReplicaSpecs: {Worker: {%}}", prefix + "job-name", "$(FC_FRAMEWORK_NAME)"},
		{"PyTorchJob", "pytorchReplicaSpecs: {Worker: {%}}", prefix + "operator-name", "pytorchjob-controller"},
		{"PyTorchJob", "pytorchReplicaSpecs: {Master: {%}}", prefix + "job-role", "master"},
		{"TFJob", "tfReplicaSpecs: {Worker: {%}}", prefix + "job-role", "master"},
		{"TFJob", "tfReplicaSpecs: {Worker: {%}}", "tf-replica-index", "$(FC_TASK_INDEX)"},
		{"MPIJob v2beta1", "mpiReplicaSpecs: {Launcher: {%}, Worker: {replicas: 1, " + someTemplate + "}}", prefix + "job-role", "launcher"},
		{"Job", "%", "job-name", "$(FC_FRAMEWORK_NAME)"},
		{"Job", "%", "batch.kubernetes.io/controller-uid", "$(FC_FRAMEWORK_UID)"},
	} {
		d := readOne(t, kubeflow(c.kind, strings.Replace(c.roles, "%", readingLabel(c.key), 1)), Options{})
		same(t, c.key+"="+c.want, c.key+"="+firstTask(d).Processes[0].Env["V"])
	}
	_, err := Read(strings.NewReader(kubeflow("TFJob", "tfReplicaSpecs: {Worker: {replicas: 2, "+readingLabel(prefix+"job-role")+"}}")), "f", Options{})
	wantError(t, err, "f:5:", "$(FC_TASK_INDEX)")
}

func TestHostnameIsThePodsName(t *testing.T) {
	job := func(fields, command string) string {
		return kubeflow("TFJob", "tfReplicaSpecs: {Worker: {template: {spec: {"+fields+" containers: [{name: c, command: [sh, -c, '"+command+"']}]}}}}")
	}
	for fields, want := range map[string]string{"": "{{FC_POD_NAME}}", "hostname: db,": "db", "hostNetwork: true,": ""} {
		d := readOne(t, job(fields, "echo ${HOSTNAME##*-} $(hostname | cut -d. -f1)"), Options{})
		wantWarnings(t, d)
		same(t, want, firstTask(d).Processes[0].Env["HOSTNAME"])
	}
	for _, command := range []string{"R=$(hostname | awk -F- {print})", "R=`hostname | rev | cut -d - -f1`", "hostname | grep -o [0-9]*$"} {
		_, err := Read(strings.NewReader(job("", command)), "f", Options{})
		wantError(t, err, "f:5:", "its index in $FC_TASK_INDEX")
	}
}

// labelled returns a suspended Job with this metadata, and its pod's.
func labelled(own, pods string) string {
	return "apiVersion: batch/v1\nkind: Job\nmetadata: {name: job, " + own + "}\n" +
		"spec: {suspend: true, template: {metadata: {" + pods + "}, spec: {containers: [{name: c, command: [x]}]}}}"
}

func TestASchedulersLabelNamesTheQueue(t *testing.T) {
	for _, c := range []struct {
		own, pods, queue string
		suspended        bool
	}{
		{"labels: {kueue.x-k8s.io/queue-name: research}", "", "research", false},
		{"labels: {kueue.x-k8s.io/queue-name: default}", "", "", false},
		{"annotations: {scheduling.volcano.sh/queue-name: research}", "", "research", true},
		{"", "annotations: {yunikorn.apache.org/queue: root.research}, labels: {queue: other}", "root.research", true},
		{"", "labels: {queue: root.research}", "root.research", true},
		{"labels: {app: x}", "", "", true},
	} {
		f := readOne(t, labelled(c.own, c.pods), Options{}).Framework
		if got := queuelabel.Find(&f.Metadata); got != c.queue || f.Spec.RunPolicy.Suspend != c.suspended || f.Spec.Queue != "" {
			t.Errorf("%+v: got the queue %q and %+v", c, got, f.Spec.RunPolicy)
		}
	}
	_, err := Read(strings.NewReader(labelled("labels: {yunikorn.apache.org/queue: a}", "labels: {yunikorn.apache.org/queue: b}")), "f", Options{})
	wantError(t, err, "f:4:", "names another queue than line 3")
}

func TestKueuesTimeLimitIsTheDeadline(t *testing.T) {
	d := readOne(t, labelled("labels: {kueue.x-k8s.io/max-exec-time-seconds: '120'}", ""), Options{})
	same(t, new(120), d.Framework.Spec.RunPolicy.ActiveDeadlineSeconds)
	_, err := Read(strings.NewReader(labelled("labels: {kueue.x-k8s.io/max-exec-time-seconds: '0'}", "")), "f", Options{})
	wantError(t, err, "f:3: metadata.labels.kueue.x-k8s.io/max-exec-time-seconds:", "must be from 1")
}

func TestKubernetesOwnFieldsGetOneNote(t *testing.T) {
	const role = "{template: {metadata: {annotations: {yunikorn.apache.org/task-groups: x}}, spec: {serviceAccountName: a, affinity: {x: y}, " +
		"containers: [{name: c, command: [x], securityContext: {runAsUser: 1}}]}}}"
	d := readOne(t, kubeflow("TFJob", "tfReplicaSpecs:", "  PS: "+role, "  Worker: "+role), Options{})
	wantWarnings(t, d)
	same(t, "f.yaml:6: these are for Kubernetes's own placement, identity and privileges, and have no effect here: "+
		"affinity, securityContext, serviceAccountName, yunikorn.apache.org/task-groups", d.Ignored.String())
	same(t, nil, readOne(t, kubeflow("Job", someTemplate), Options{}).Ignored)
}

func TestAPodsDeadlineIsItsTasksTimeLimit(t *testing.T) {
	const pod = "{spec: {activeDeadlineSeconds: 9, containers: [{name: c, command: [x]}]}}"
	for _, text := range []string{
		kubeflow("Job", "template: "+pod),
		kubeflow("TFJob", "tfReplicaSpecs: {Worker: {template: "+pod+"}}"),
		kubeflow("PyTorchJob", "pytorchReplicaSpecs: {Worker: {template: "+pod+"}}"),
		kubeflow("MPIJob v2beta1", "mpiReplicaSpecs: {Launcher: {template: "+pod+"}, Worker: {replicas: 1, template: "+pod+"}}"),
		"apiVersion: frameworkcontroller.microsoft.com/v1\nkind: Framework\nmetadata: {name: f}\nspec: {taskRoles: [{name: a, taskNumber: 1, task: {pod: " + pod + "}}]}",
	} {
		s := readOne(t, text, Options{}).Framework.Spec
		same(t, nil, s.RunPolicy.ActiveDeadlineSeconds)
		for _, role := range s.TaskRoles {
			same(t, new(9), role.Task.TimeoutSeconds)
		}
		_, err := Read(strings.NewReader(strings.ReplaceAll(text, "Seconds: 9", "Seconds: 0")), "f", Options{})
		wantError(t, err, "f:", "spec.activeDeadlineSeconds: must be from 1")
	}
}

func TestAJobRetriesAtKubernetesPace(t *testing.T) {
	for written, want := range map[string][]float64{"": {10, 360}, "maxDelaySeconds: 1": {1, 1}, "minDelaySeconds: 600": {600, 600}} {
		policy := firstTask(readOne(t, kubeflow("Job", "retryPolicy: {"+written+"}", someTemplate), Options{})).RetryPolicy
		same(t, want, []float64{*policy.MinDelaySeconds, *policy.MaxDelaySeconds})
	}
}

func TestATrainingJobRestartsAtKubernetesPace(t *testing.T) {
	const roles = "pytorchReplicaSpecs: {Master: {" + someTemplate + "}}"
	policy := firstTask(readOne(t, kubeflow("PyTorchJob", roles), Options{})).RetryPolicy
	same(t, []*float64{new(10.0), new(360.0)}, []*float64{policy.MinDelaySeconds, policy.MaxDelaySeconds})
	policy = firstTask(readOne(t, kubeflow("PyTorchJob", roles, "retryPolicy: {maxDelaySeconds: 1}"), Options{})).RetryPolicy
	same(t, []*float64{new(1.0), new(1.0)}, []*float64{policy.MinDelaySeconds, policy.MaxDelaySeconds})
}

func TestAPodsValueThatYAMLTakesForACommentIsRefused(t *testing.T) {
	_, err := Read(strings.NewReader(kubeflow("MPIJob", "mpiReplicaSpecs:", "  Launcher:", "    template:", "      spec:", "        containers:",
		"        - name: c", "          command: [x]", "          env:", "          - name: COLOUR", "            value: #ff0000",
		"  Worker: {replicas: 1, "+someTemplate+"}")), "f", Options{})
	wantError(t, err, "f:14:", "put it in quotes")
}

func TestAStoredExperimentGoesOnWithAFieldThatIsNowRefused(t *testing.T) {
	text := strings.Replace(overValues("e", "x", "pod: {spec: {containers: [{name: c, command: [x, '${trialParameters.a}'], tty: true, "+
		`env: [{name: E, valueFrom: {fieldRef: {fieldPath: "metadata.labels['katib.kubeflow.org/experiment']"}}}]}]}}`), "substorm/v1", katibVersion, 1)
	e := readOne(t, text, Options{}).Experiment
	template := &e.Spec.TrialTemplate.TrialSpec
	*template = bytes.Replace(*template, []byte(`"tty":"true"`), []byte(`"lifecycle":{"stopSignal":"SIGINT"},"livenessProbe":{"grpc":{"port":1}}`), 1)
	trial := &sampleTrials(e, 0)[0]
	if _, err := Trial(e, trial); err == nil || !strings.Contains(err.Error(), "stopSignal") {
		t.Errorf("before it is stored: got %v", err)
	}
	e.Metadata.UID = "u"
	f, err := Trial(e, trial)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "e", f.Spec.TaskRoles[0].Task.Processes[0].Env["E"])
}
