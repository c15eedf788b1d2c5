package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// faultPlaces returns "line field" for each fault of an error, sorted.
func faultPlaces(t *testing.T, err error) (places []string) {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error", err)
	}
	for _, fault := range e.Faults() {
		places = append(places, fmt.Sprintf("%02d %s", fault.Line, fault.Field))
	}
	return slices.Sorted(slices.Values(places))
}

func TestEveryFaultOfAFileIsReportedAndNoneThatFollowsFromAnother(t *testing.T) {
	const pod, c = "spec.template.spec.", "spec.template.spec.containers[0]."
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"a native spec, in decoding and in validation": {`apiVersion: substorm/v1
kind: Framework
metadata: {name: a_b}
spec:
  barier: {}
  taskRoles:
  - name: a
    taskNumber: many
    task: {comand: x, roster: {env: {A: b}}}
  - name: b
    dependsOn: [{role: c, state: Running}]
    task: {cmdline: x, resources: {memory: 5}}
`, []string{"03 metadata.name", "05 spec.barier", "08 spec.taskRoles[0].taskNumber", "09 spec.taskRoles[0].task.comand",
			"11 spec.taskRoles[1].dependsOn[0].role", "12 spec.taskRoles[1].task.cmdline", "12 spec.taskRoles[1].task.resources.memory"}},

		"a Job, in each step of its pod's conversion, and the document after it": {`apiVersion: batch/v1
kind: Job
metadata: {name: a}
spec:
  backofLimit: 2
  activeDeadlineSeconds: 0
  template:
    spec:
      hostAliases: [{ip: 127.0.0.1}]
      volums: [{name: v, emptyDir: {}}]
      containers:
      - name: c
        command: [x]
        volumeMounts: [{name: v, mountPath: /v}]
        env: [{name: A, valueFrom: {fileKeyRef: {key: k}}}]
        resources: {limits: {cpu: lots, memory: 1Gx}}
---
apiVersion: apps/v1
kind: Deployment
`, []string{"05 spec.backofLimit", "06 spec.activeDeadlineSeconds", "09 " + pod + "hostAliases", "10 " + pod + "volums",
			"15 " + c + "env[0].valueFrom.fileKeyRef", "16 " + c + "resources.limits.cpu", "16 " + c + "resources.limits.memory", "19 kind"}},

		"each role of a training job, but an anchor once": {kubeflow("TFJob", "tfReplicaSpecs:",
			"  Chief: &r {"+inContainer("command: [x], imag: y")+"}",
			"  PS: *r",
			"  Worker: {"+inContainer("command: [x], image: 'a b'")+"}"),
			[]string{"06 spec.tfReplicaSpecs.Chief.template.spec.containers[0].imag", "08 spec.tfReplicaSpecs.Worker.template.spec.containers[0].image"}},

		"a training job's pod, behind a bad name": {`apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: a_b}
spec: {tfReplicaSpecs: {Worker: {template: {spec: {containers: [{name: c, comand: [x]}]}}}}}
`, []string{"03 metadata.name", "04 spec.tfReplicaSpecs.Worker.template.spec.containers[0].comand"}},

		"an Experiment and its trials": {`apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: e}
spec:
  maxTrialCount: 0
  objective: {type: maximize, objectiveMetricName: m}
  algorithm: {algorithmName: random}
  parameters: [{name: p, parameterType: int, feasibleSpace: {min: 1, max: 2}}]
  trialTemplate:
    trialParameters: [{name: p, reference: p}]
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        backoffLimit: some
        template: {spec: {containers: [{name: c, command: [x, "${trialParameters.p}"], tt: true}]}}
`, []string{"05 spec.maxTrialCount", "15 " + trialSpecPath + ".spec.backoffLimit", "16 " + trialSpecPath + "." + c + "tt"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Read(strings.NewReader(test.text), "f.yaml", Options{})
			same(t, test.want, faultPlaces(t, err))
			wantError(t, err, "f.yaml:", fmt.Sprintf("(the first of %d faults)", len(test.want)))
		})
	}
}

func TestTheSearchForFaultsIsBounded(t *testing.T) {
	var text strings.Builder
	for i := range 3 * MaxFaults {
		fmt.Fprintf(&text, "unknown%d: 1\n  ", i)
	}
	_, err := Read(strings.NewReader(kubeflow("Job", text.String())), "f.yaml", Options{})
	same(t, MaxFaults, len(faultPlaces(t, err)))
}

func TestEveryFaultOfAQueueFileIsReported(t *testing.T) {
	_, _, err := ReadQueues(strings.NewReader(`yunikornDefaults:
  queues.yaml: |
    partitions:
    - name: default
      queues:
      - name: root
        queues:
        - {name: a, maxaplications: 2}
        - {name: b, resources: {max: {memory: lots}}}
`), "values.yaml")
	const at = "partitions[0].queues[0].queues"
	same(t, []string{"08 " + at + "[0].maxaplications", "09 " + at + "[1].resources.max.memory"}, faultPlaces(t, err))
}

func TestQueuesAreFoundInHelmValuesAndAreNoSpec(t *testing.T) {
	const queues = `"partitions: [{name: default, queues: [{name: root, submitacl: '*', queues: [{name: team}]}]}]"`
	for _, text := range []string{
		"replicaCount: 1\nyunikornDefaults: {log.level: INFO, queues.yaml: " + queues + "}",
		"yunikorn: {yunikornDefaults: {queues.yaml: " + queues + "}}",
		"configuration: " + queues,
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {queues.yaml: " + queues + "}",
	} {
		config, _, err := ReadQueues(strings.NewReader(text), "q.yaml")
		if err != nil || config.Root.Queues[0].Name != "team" {
			t.Errorf("got %+v and %v from %s", config, err, text)
		}
		if _, err := Read(strings.NewReader(text), "q.yaml", Options{}); !errors.Is(err, ErrQueueFile) {
			t.Errorf("got %v, want ErrQueueFile for %s", err, text)
		}
	}
}

func TestOtherKindsAreSkippedOnlyIfTheyRunNothing(t *testing.T) {
	const others = `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: lab}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleList, items: [{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}]}
- {apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, spec: {}}
---
`
	d := readOne(t, others+kubeflow("Job", someTemplate), Options{Name: "my.job", Set: []string{"spec.backoffLimit=1"}})
	same(t, "default/my.job", d.Key())
	same(t, "f.yaml:4: these kinds only configure Kubernetes, and are skipped: LocalQueue, Namespace, Role", d.Skipped.String())
	wantWarnings(t, d)

	_, err := Read(strings.NewReader(others), "f.yaml", Options{})
	wantError(t, err, "f.yaml:4: the file holds nothing to run", "Namespace")
	for other, want := range map[string]string{
		"{apiVersion: v1, kind: Pod}":                           "Pod would run something",
		"{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet}":  "JobSet would run something",
		"{apiVersion: example.com/v1, kind: Role}":              `"Role" is not supported`,
		"{apiVersion: kubeflow.org/v1alpha1, kind: PodDefault}": `"PodDefault" is not supported`,
		"{apiVersion: kubeflow.org/v1alpha1, kind: ChainerJob}": `"ChainerJob" is not supported; the kinds that can be run`,
	} {
		_, err := Read(strings.NewReader(other+"\n---\n"+kubeflow("Job", someTemplate)), "f.yaml", Options{})
		wantError(t, err, "f.yaml:1: kind: "+want, "")
	}
}
