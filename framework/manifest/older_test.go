package manifest

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAnEarlierVersionMeansWhatTodaysWouldWithItsDefaults(t *testing.T) {
	const (
		tf    = "tfReplicaSpecs: {Chief: {" + someTemplate + "}, Worker: {" + someTemplate + "}}"
		torch = "pytorchReplicaSpecs: {Master: {" + someTemplate + "}}"
		boost = "xgbReplicaSpecs: {Master: {" + someTemplate + "}}"
		mx    = "mxReplicaSpecs: {Scheduler: {" + someTemplate + "}, Worker: {" + someTemplate + "}}"
		older = "cleanPodPolicy: All, backoffLimit: 2, activeDeadlineSeconds: 9, ttlSecondsAfterFinished: 5, schedulingPolicy: {queue: q}"
	)
	mpi := func(policy, worker string) string {
		return "mpiReplicaSpecs: {Launcher: {restartPolicy: " + policy + ", " + someTemplate + "}, Worker: {restartPolicy: " + policy +
			", replicas: 2, template: {spec: {containers: [{name: c" + worker + "}]}}}}"
	}
	const twoGPUs = ", resources: {limits: {nvidia.com/gpu: 2}}"
	for _, c := range [][4]string{
		{"TFJob", tf + ", " + older, "TFJob", tf + ", runPolicy: {" + older + "}"},
		{"TFJob v1beta2", tf, "TFJob", tf + ", runPolicy: {cleanPodPolicy: Running}"},
		{"TFJob v1alpha2", tf + ", cleanPodPolicy: None", "TFJob", tf},
		{"PyTorchJob v1beta1", torch, "PyTorchJob", torch},
		{"XGBoostJob xgboostjob.kubeflow.org/v1", boost + ", backoffLimit: 1", "XGBoostJob", boost + ", runPolicy: {backoffLimit: 1}"},
		{"MXJob v1beta1", mx, "MXJob", mx + ", runPolicy: {cleanPodPolicy: All}"},
		{"MPIJob v1alpha2", mpi("Never", "") + ", backoffLimit: 2, mpiDistribution: IntelMPI",
			"MPIJob v2beta1", mpi("OnFailure", "") + ", runPolicy: {backoffLimit: 2}, mpiImplementation: Intel"},
		{"MPIJob v1alpha1", "gpus: 4, gpusPerNode: 2, " + someTemplate, "MPIJob v2beta1", mpi("OnFailure", twoGPUs) + ", slotsPerWorker: 2"},
		{"MPIJob v1alpha1", "replicas: 2, " + inContainer("command: [x]"+twoGPUs), "MPIJob v2beta1", mpi("OnFailure", twoGPUs) + ", slotsPerWorker: 2"},
	} {
		t.Run(c[0], func(t *testing.T) {
			read := func(kind, fields string) *spec.Framework {
				return readOne(t, kubeflow(kind, "{"+fields+"}"), Options{}).Framework
			}
			same(t, read(c[2], c[3]), read(c[0], c[1]))
		})
	}

	d := readOne(t, kubeflow("TFJob", "backoffLimit: 1", "runPolicy: {backoffLimit: 2, schedulingPolicy: {minAvailable: 1, priorityClass: high}}", tf), Options{})
	same(t, 2, *d.Framework.Spec.RunPolicy.BackoffLimit)
	wantWarnings(t, d, "f.yaml:5: spec.backoffLimit: is ignored: spec.runPolicy.backoffLimit wins", "minAvailable: is ignored")
	same(t, true, strings.HasSuffix(d.Ignored.Message, ": priorityClass"))

	d = readOne(t, kubeflow("MPIJob v1alpha1", "gpus: 16", someTemplate), Options{})
	same(t, "launcher"+strings.Repeat(" worker"+strings.Repeat("+gpu", 8), 2), outline(t, d))
	wantWarnings(t, d, "spec.gpus: is shared out at 8 for each worker")
}

// katibOf2019 returns an Experiment whose container has these lines of a Go template as the end of its command.
func katibOf2019(lines ...string) string {
	return `apiVersion: kubeflow.org/v1alpha3
kind: Experiment
metadata: {name: tune, namespace: lab}
spec:
  objective: {type: maximize, objectiveMetricName: m}
  algorithm: {algorithmName: random}
  parameters:
  - {name: --lr, parameterType: discrete, feasibleSpace: {list: ["0.1"]}}
  - {name: --optimizer, parameterType: categorical, feasibleSpace: {list: ["a: b"]}}
  trialTemplate:
    goTemplate:
      rawTemplate: |-
        apiVersion: batch/v1
        kind: Job
        metadata: {name: {{.Trial}}, namespace: {{ .NameSpace }}}
        spec:
          template:
            spec:
              containers:
              - name: {{.Trial}}
                command:
                - {{.Experiment}}
                ` + strings.Join(lines, "\n                ") + "\n"
}

func TestKatibsGoTemplatePutsInATrialsValues(t *testing.T) {
	d := readOne(t, katibOf2019("{{- with .HyperParameters}}", "{{- range .}}", `{{- if eq .Name "--lr"}}`, "- rate", "{{- else}}", "- {{$.Trial}}", "{{- end}}",
		`- "{{.Name}}={{.Value}}"`, "{{- end}}", "{{- end}}"), Options{})
	wantWarnings(t, d)
	same(t, spec.Exec("tune", "rate", "--lr=0.1", "tune-1", "--optimizer=a: b"), d.Samples[0].Spec.TaskRoles[0].Task.Processes[0].Command)

	for _, line := range []string{
		`{{range .HyperParameters}}{{if eq .Value "a"}}- x{{end}}{{end}}`, `- {{printf "%9s" .Trial}}`, "{{range 1000000000}}{{end}}",
		"{{range .HyperParameters}}{{range $.HyperParameters}}{{end}}{{end}}", `{{template "other"}}`,
	} {
		_, err := Read(strings.NewReader(katibOf2019(line)), "f.yaml", Options{})
		wantError(t, err, "f.yaml:12: "+rawTemplatePath+": ", "is not supported")
	}
}
