package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	oneToFour = "{name: x, parameterType: int, feasibleSpace: {min: 1, max: 4}}"
	x         = "${trialParameters.x}"
	trialPath = "f.yaml:10: spec.trialTemplate.trialSpec"
)

// tuning is an Experiment with one parameter, on line 7. more is on line 8, template on 9 and trial on 10.
type tuning struct{ parameter, more, template, trial string }

func (e tuning) String() string {
	if e.parameter == "" {
		e.parameter = oneToFour
	}
	if e.trial == "" {
		e.trial = nativeTrial("command: 'echo " + x + "'")
	}
	return "apiVersion: kubeflow.org/v1beta1\nkind: Experiment\nmetadata: {name: e}\nspec:\n" +
		"  objective: {type: minimize, objectiveMetricName: loss}\n  algorithm: {algorithmName: random}\n" +
		"  parameters: [" + e.parameter + "]\n  " + e.more + "\n  trialTemplate: {" + e.template + "\n    trialSpec: " + e.trial + "}\n"
}

func listOf(values ...string) string {
	list, _ := json.Marshal(values)
	return "{name: x, parameterType: categorical, feasibleSpace: {list: " + string(list) + "}}"
}

func nativeTrial(task string) string {
	return "{apiVersion: substorm/v1, kind: Framework, spec: {taskRoles: [{name: a, task: {" + task + "}}]}}"
}

func jobTrial(pod string) string {
	return "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {" + pod + "}}}}"
}

// trainingTrial has the containers c and d in each role, and the label is: ROLE.
func trainingTrial(kind, field string, roles ...string) string {
	for i, role := range roles {
		roles[i] = fmt.Sprintf("%s: {replicas: 1, template: {metadata: {labels: {is: %[1]s}}, spec: {containers: [{name: c, command: [a, '%s']}, {name: d, command: [b]}]}}}", role, x)
	}
	return fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: %s, spec: {%s: {%s}}}", kind, field, strings.Join(roles, ", "))
}

func fileCollector(path string) string {
	return "metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {path: " + path + "}}}"
}

// stored returns the Experiment as it comes back from a store, whose files have no content.
func stored(t *testing.T, e *spec.Experiment) (back *spec.Experiment) {
	t.Helper()
	data, err := json.Marshal(e)
	if err != nil || json.Unmarshal(data, &back) != nil {
		t.Fatal(err)
	}
	return back
}

func trialWith(t *testing.T, e *spec.Experiment, value string) *spec.Framework {
	t.Helper()
	f, err := Trial(e, &spec.Trial{Name: "e-7", ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: value}}})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestReadExperiment(t *testing.T) {
	documents, err := ReadFile("testdata/experiment.yaml", Options{})
	if err != nil {
		t.Fatal(err)
	}
	d := documents[0]
	wantWarnings(t, d)
	s := d.Experiment.Spec
	same(t, "0.50", s.Algorithm.AlgorithmSettings[0].Value)
	same(t, spec.FeasibleSpace{Min: "1e-4", Max: "0.10", Distribution: spec.LogUniform}, s.Parameters[0].FeasibleSpace)
	var got []string
	for _, f := range d.Samples {
		role := f.Spec.TaskRoles[0]
		got = append(got, fmt.Sprintln(f.Key(), role.Tasks(), role.Task.Resources.CPU, role.Task.Resources.Memory, strings.Fields(role.Task.Command.Shell)))
	}
	same(t, []string{
		`default/tune-1 3 3 3Gi [train --rate 0.007146641 \ --size "1.10"]` + "\n",
		`default/tune-2 1 1 1Gi [train --rate 0.0001 \ --size "no"]` + "\n",
		`default/tune-3 4 4 4Gi [train --rate 0.1 \ --size "null"]` + "\n",
		`default/tune-4 3 3 3Gi [train --rate 0.007146641 \ --size "très grand"]` + "\n",
	}, got)
	first := d.Samples[0].Spec
	same(t, map[string]string{"EMPTY": "", "WORD": "null", "KATIB_TRIAL_NAME": "tune-1"}, first.TaskRoles[0].Task.Env)
	same(t, []string{"accuracy", "loss"}, first.Metrics.Names)

	const file = "testdata/experiment.yaml:"
	wantError(t, d.Locate(&spec.FieldError{Field: "spec.algorithm.algorithmName", Message: "no"}), file+"7: spec.algorithm.algorithmName", "no")
	wantError(t, d.Locate(&spec.FieldError{Field: taskPath + ".resources.cpu", Message: "no"}), file+"31: spec.trialTemplate.trialSpec."+taskPath, "cpu: no")
}

func TestExperimentsThatAreRefused(t *testing.T) {
	const task, template = trialPath + "." + taskPath, "f.yaml:9: spec.trialTemplate."
	command := func(text string) string { return nativeTrial("command: '" + text + "'") }
	withSpec := func(fields string) string { return strings.Replace(command(x), "spec: {", "spec: {"+fields+", ", 1) }
	pytorch := trainingTrial("PyTorchJob", "pytorchReplicaSpecs", "Master", "Worker")
	for _, c := range []struct {
		tuning
		start, part string
	}{
		{tuning{more: "nasConfig: {graphConfig: {}}"}, "f.yaml:8: spec.nasConfig", "is not supported"},
		{tuning{more: "queue: root.a"}, "f.yaml:8: spec.queue", "write it in trialTemplate.trialSpec.spec"},
		{tuning{more: "metricsCollectorSpec: {collector: {kind: TensorFlowEvent}}"}, "f.yaml:8: spec.metricsCollectorSpec.collector.kind", `"TensorFlowEvent" is not supported`},
		{tuning{more: "metricsCollectorSpec: {source: {httpGet: {port: 1}}}"}, "f.yaml:8: spec.metricsCollectorSpec.source.httpGet", "is not supported"},
		{tuning{more: fileCollector("/var/m.log")}, "f.yaml:8: spec.metricsCollectorSpec.source.fileSystemPath.path", "such as m.log"},
		{tuning{more: fileCollector("m"), trial: withSpec("metrics: {file: n}")}, "f.yaml:8: spec.metricsCollectorSpec", "keep one"},
		{tuning{template: "configMap: {configMapName: a},"}, template + "configMap", "is not supported"},
		{tuning{template: "successCondition: status.ready,"}, template + "successCondition", "is not supported"},
		{tuning{template: "files: [a],"}, template + "files[0]", "belongs in the files of a task"},
		{tuning{template: "primaryContainerName: e,", trial: pytorch}, template + "primaryContainerName", `"e" in the primary task role, master; it has c, d`},
		{tuning{template: "primaryPodLabels: {is: Chief},", trial: pytorch}, template + "primaryPodLabels", "one of master, worker"},
		{tuning{template: "primaryPodLabels: {replica-index: 1},", trial: pytorch}, template + "primaryPodLabels", "no task role"},
		{tuning{template: "trialParameters: [{name: x, reference: x}, {name: y, reference: x}],"}, template + "trialParameters[1].name", "${trialParameters.y} is nowhere"},
		{tuning{template: "trialParameters: [{name: y, reference: x}, {name: x, reference: '${trialSpec.Labels[a]}'}],", trial: command(x + "${trialParameters.y}")},
			template + "trialParameters[1].reference", "has no ${trialSpec.Labels[a]}"},
		{tuning{trial: "null"}, "f.yaml:10: spec.trialTemplate.trialSpec", "is missing"},
		{tuning{trial: command("echo")}, "f.yaml:7: spec.parameters[0].name", "is nowhere in the trialSpec"},
		{tuning{trial: command("${trialParameters.y}")}, task + ".command", `there is no trial parameter "y"; those are x`},
		{tuning{trial: command(x + " ${trialParameter.x}")}, task + ".command", `"${trialParameter.x}" is not a placeholder`},
		{tuning{trial: command(x + " ${trialSpec.Name}")}, task + ".command", "make that its reference"},
		{tuning{trial: nativeTrial("command: a, env: {'" + x + "': b}")}, task + ".env", "not in a key"},
		{tuning{trial: nativeTrial("command: a, files: ['" + x + "']")}, task + ".files[0]", "list their directory"},
		{tuning{trial: nativeTrial("comand: '" + x + "'")}, task + ".comand", `did you mean "command"?`},
		{tuning{trial: nativeTrial("command: a, killGraceSeconds: '" + x + "0'"), parameter: strings.Replace(oneToFour, "4", "6", 1)}, task + ".killGraceSeconds", `not 60 (in a trial with x="6")`},
		{tuning{trial: nativeTrial("command: a, killGraceSeconds: '" + x + "'"), parameter: strings.Replace(oneToFour, "int", "double", 1)}, task + ".killGraceSeconds", "must be a whole number"},
		{tuning{trial: nativeTrial("command: a, image: '" + x + "'"), parameter: listOf("a", "b", "c", "d", "e\nf: g")}, task + ".image", `x="e\nf: g"`},
		{tuning{parameter: listOf("{{FC_TASK_INDEX}}")}, task + ".command", "would not arrive as it is written"},
		{tuning{parameter: listOf("a b"), trial: command("eval " + x)}, task + ".command", "put the placeholder in env"},
		{tuning{trial: withSpec("runPolicy: {suspend: true}")}, trialPath + ".spec.runPolicy.suspend", "no trial would run"},
		{tuning{trial: withSpec("executionType: Create")}, trialPath + ".spec.executionType", "no trial would run"},
		{tuning{trial: "{apiVersion: substorm/v1, kind: Experiment, spec: '" + x + "'}"}, trialPath + ".kind", "cannot be an Experiment"},
		{tuning{trial: "{apiVersion: v1, kind: Service, spec: '" + x + "'}"}, trialPath + ".kind", `"Service" is not supported`},
		{tuning{trial: jobTrial("containers: [{name: c, args: ['" + x + "']}]")}, trialPath + ".spec.template.spec.containers[0].command", "entry point"},
		{tuning{trial: nativeTrial("command: [a, " + x + "]")}, "f.yaml:10", "quotes"},
	} {
		_, err := Read(strings.NewReader(c.String()), "f.yaml", Options{})
		wantError(t, err, c.start, c.part)
	}
}

func TestKatibsFieldsThatAreAccepted(t *testing.T) {
	d := readOne(t, tuning{
		more: "resumePolicy: FromVolume",
		template: `retain: false, successCondition: 'status.conditions.#(type=="Complete")#|#(status=="True")#', ` +
			`failureCondition: 'status.conditions.#(type=="Failed")#|#(status=="True")#', trialParameters: [{name: x, reference: x}, ` +
			`{name: n, reference: '${trialSpec.Name}'}, {name: k, reference: '${trialSpec.Kind}'}, {name: l, reference: '${trialSpec.Labels[a.b]}'}],`,
		trial: "{metadata: {name: old, labels: {a.b: c}}, " +
			jobTrial("containers: [{name: c, command: ['" + x + "', '${trialParameters.n} ${trialParameters.k} ${trialParameters.l} $(KATIB_TRIAL_NAME)']}]")[1:],
	}.String(), Options{Namespace: "ns"})
	wantWarnings(t, d, "f.yaml:9: spec.trialTemplate.retain: is ignored", trialPath+".metadata.name: is ignored")
	f := trialWith(t, d.Experiment, "2")
	same(t, "ns/e-7", f.Key())
	same(t, spec.Exec("2", "e-7 Job c e-7"), f.Spec.TaskRoles[0].Task.Processes[0].Command)
}

func TestThePrimaryTask(t *testing.T) {
	tf := func(roles ...string) string { return trainingTrial("TFJob", "tfReplicaSpecs", roles...) }
	twoRoles := "{apiVersion: substorm/v1, kind: Framework, spec: {taskRoles: [{name: a, task: {command: '" + x + "'}}, " +
		"{name: b, task: {processes: [{name: p, command: p}, {name: q, command: q}]}}]}}"
	for _, c := range []struct {
		tuning
		want     string
		warnings []string
	}{
		{tuning{trial: tf("PS", "Worker", "Chief")}, "chief c", nil},
		{tuning{trial: tf("PS", "Worker"), template: "primaryContainerName: d,"}, "worker d", nil},
		{tuning{trial: tf("PS", "Worker"), template: "primaryPodLabels: {training.kubeflow.org/job-role: master},"}, "worker c", nil},
		{tuning{trial: tf("PS", "Worker"), template: "primaryPodLabels: {training.kubeflow.org/replica-type: ps, replica-index: 0},"}, "ps c", nil},
		{tuning{trial: tf("Chief", "Evaluator"), template: "primaryPodLabels: {is: Evaluator},"}, "evaluator c", nil},
		{tuning{trial: trainingTrial("MPIJob", "mpiReplicaSpecs", "Worker", "Launcher")}, "launcher c", nil},
		{tuning{trial: trainingTrial("XGBoostJob", "xgbReplicaSpecs", "Worker", "Master")}, "master c", nil},
		{tuning{trial: twoRoles}, "a main", []string{"metrics are read from the first task of a alone"}},
		{tuning{trial: twoRoles, template: "primaryContainerName: p,"}, "b p", nil},
		{tuning{trial: twoRoles, template: "primaryPodLabels: {replica-type: b},"}, "b q", nil},
		{tuning{trial: strings.Replace(twoRoles, "spec: {", "spec: {metrics: {taskRole: b}, ", 1)}, "b q", nil},
	} {
		d := readOne(t, c.String(), Options{})
		wantWarnings(t, d, c.warnings...)
		m := d.Samples[0].Spec.Metrics
		same(t, c.want, m.TaskRole+" "+m.Process)
	}
}

func TestTheMetricsFile(t *testing.T) {
	const sandbox = "$(SUBSTORM_SANDBOX)/"
	for _, c := range []struct {
		path, pod, file, word string
		warnings              []string
	}{
		{"/out/m.log", "", "volumes/_metrics/m.log", sandbox + "volumes/_metrics/m.log", []string{"path: /out is not mounted; the file is " + sandbox + "volumes/_metrics/m.log, and its directory replaces"}},
		{"", ", image: i", "volumes/_metrics/metrics.log", "/out/m.log", nil},
		{"/out/m.log", ", image: i, volumeMounts: [{name: v, mountPath: /out}]}], volumes: [{name: v, emptyDir: {}", "volumes/v/m.log", "/out/m.log", nil},
		{"./logs/m.log", "", "logs/m.log", "/out/m.log", nil},
		{"/out/a/m.log", ", volumeMounts: [{name: v, mountPath: /out, subPath: s}]}], volumes: [{name: v, emptyDir: {}", "volumes/v/s/a/m.log", sandbox + "volumes/v/s/m.log",
			[]string{"the file is " + sandbox + "volumes/v/s/a/m.log", "volumeMounts[0]"}},
	} {
		d := readOne(t, tuning{more: fileCollector(c.path), trial: jobTrial("containers: [{name: c, command: ['" + x + "', /out/m.log]" + c.pod + "}]")}.String(), Options{})
		wantWarnings(t, d, c.warnings...)
		s := d.Samples[0].Spec
		processes := s.TaskRoles[0].Task.Processes
		same(t, []string{c.file, c.word}, []string{s.Metrics.File, processes[len(processes)-1].Command.Args[1]})
	}
}

func TestAnImageGetsTheDirectoryOfTheMetricsFileAsAMount(t *testing.T) {
	mount := []spec.Volume{{SandboxPath: "volumes/_metrics", MountPath: "/tmp/out"}}
	pod := tuning{more: fileCollector("/tmp/out/m.log"), template: "primaryContainerName: c,",
		trial: jobTrial("containers: [{name: other, image: i, command: [a]}, {name: c, image: i, workingDir: /tmp, command: ['" + x + "', out/m.log]}]")}.String()
	processes := readOne(t, pod, Options{}).Samples[0].Spec.TaskRoles[0].Task.Processes
	same(t, [][]spec.Volume{nil, mount}, [][]spec.Volume{processes[0].Volumes, processes[1].Volumes})

	native := tuning{more: fileCollector("/tmp/out/m.log"), trial: nativeTrial("image: i, args: ['" + x + "']")}.String()
	s := readOne(t, native, Options{}).Samples[0].Spec
	same(t, mount, s.TaskRoles[0].Task.Volumes)
	same(t, "volumes/_metrics/m.log", s.Metrics.File)

	_, err := Read(strings.NewReader(pod), "f.yaml", Options{IgnoreImages: true})
	wantError(t, err, "f.yaml:8: "+metricsFilePath, "no metrics would be found: /tmp/out cannot be mounted")
}

func TestATrialNeedsNothingButItsExperiment(t *testing.T) {
	root := t.TempDir()
	for name, content := range map[string]string{"spec/run": "own", "spec/lib/a": "", "other/run": "outside"} {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o700) != nil {
			t.Fatal("cannot write", path)
		}
	}
	opts := Options{
		Dir: filepath.Join(root, "spec"), Aurora: spec.Aurora{Role: "me", Tier: "low"}, Queue: "root.q", IgnoreImages: true,
		Env: map[string]string{"A": "default", "B": x}, Files: []spec.File{{Path: "run", Content: []byte("given")}},
	}
	role := func(name, replicas, files string) string {
		return name + ": {replicas: " + replicas + ", files: " + files + ", template: {spec: {containers: [{name: c, image: i, command: [c]}]}}}"
	}
	text := tuning{parameter: strings.Replace(oneToFour, "min: 1, max: 4", "min: 0, max: 1", 1), trial: "{apiVersion: kubeflow.org/v1, kind: TFJob, spec: {aurora: {tier: high}, tfReplicaSpecs: {" +
		role("Chief", "1", "[run, lib]") + ", " + role("PS", "'"+x+"'", "[../other/run]") + ", " + role("Worker", "1", "null") + "}}}"}.String()
	e := readOne(t, text, opts).Experiment
	if err := os.RemoveAll(root); err != nil {
		t.Fatal(err)
	}

	f := trialWith(t, e, "1")
	var files []string
	for _, role := range f.Spec.TaskRoles {
		for _, file := range role.Task.Files {
			files = append(files, fmt.Sprintf("%s %s %q %v %v", role.Name, file.Path, file.Content, file.Content != nil, file.Executable))
		}
		same(t, []string{"", "default", x}, []string{role.Task.Image, role.Task.Env["A"], role.Task.Env["B"]})
	}
	same(t, []string{`chief run "own" true true`, `chief lib/a "" true true`, `ps run "outside" true true`, `worker run "given" true false`}, files)
	same(t, spec.Aurora{Role: "me", Environment: "devel", Tier: "high"}, f.Spec.Aurora)
	same(t, "root.q", f.Spec.Queue)

	printed, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := json.Marshal(f)
	for _, again := range []*spec.Experiment{stored(t, e), readOne(t, string(printed), Options{NoLocalFiles: true}).Experiment} {
		got, _ := json.Marshal(trialWith(t, again, "1"))
		same(t, string(want), string(got))
		if err := again.ValidateUpdate(e); err != nil {
			t.Error(err)
		}
	}
}

func TestATemplateWrittenInGo(t *testing.T) {
	e := &spec.Experiment{Spec: spec.ExperimentSpec{
		Objective: spec.Objective{ObjectiveMetricName: "loss"}, Parameters: []spec.Parameter{{Name: "x"}},
		TrialTemplate: spec.TrialTemplate{
			TrialSpec: []byte(`{"apiVersion": "substorm/v1", "kind": "Framework", "spec": {"taskRoles": [{"name": "a", "task": {"files": ["lib"], "command": "` + x + `"}}]}}`),
			Files:     []spec.File{{Path: "lib/a", Content: []byte("a")}, {Path: "library", Content: []byte("b")}},
		},
	}}
	if files := trialWith(t, e, "run").Spec.TaskRoles[0].Task.Files; len(files) != 1 || string(files[0].Content) != "a" {
		t.Errorf("got the files %v", files)
	}
	e.Spec.TrialTemplate.Files = nil
	_, err := Trial(e, &spec.Trial{Name: "e-1", ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: "run"}}})
	same(t, error(&spec.FieldError{Field: trialSpecPath + "." + taskPath + ".files[0]", Message: "lib is not among the files of the trialTemplate"}), err)
}

func TestKatibsExamples(t *testing.T) {
	dir := os.Getenv("SUBSTORM_TEST_MANIFESTS")
	if dir == "" {
		t.Skip("set SUBSTORM_TEST_MANIFESTS to a directory whose katib folder has Katib's examples")
	}
	const job = "worker training-container "
	primaries := map[string]string{
		"file-metrics-collector-with-json-format": job + "volumes/_metrics/mnist.json",
		"grid": job, "hyperopt-distribution": job, "median-stop": job, "random": job, "pytorchjob-mnist": "master pytorch ",
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "katib", "*"))
	same(t, len(primaries), len(paths))
	for _, path := range paths {
		documents, err := ReadFile(path, Options{})
		if err != nil {
			t.Error(err)
			continue
		}
		d := documents[0]
		m := d.Samples[0].Spec.Metrics
		same(t, primaries[d.Experiment.Metadata.Name], m.TaskRole+" "+m.Process+" "+m.File)
		if d.Experiment.Metadata.Name == "pytorchjob-mnist" {
			wantWarnings(t, d, noLimit)
		} else {
			wantWarnings(t, d)
		}
	}
}
