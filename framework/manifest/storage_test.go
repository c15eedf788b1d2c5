package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func jobWith(extensions, pod string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {" + extensions + "template: {spec: {" + pod + "}}}}\n"
}

func configMapWith(metadata, data string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}, " + data + "}\n---\n"
}

const mountsConf = "volumes: [{name: v, configMap: {name: conf}}], containers: [{name: c, image: i, command: [x], volumeMounts: [{name: v, mountPath: /c}]}]"

func TestAConfigMapServesItsNamespaceFromAnywhereInTheFile(t *testing.T) {
	job := jobWith("", mountsConf)
	anywhere, team := configMapWith("name: conf", "data: {k: 1.10}"), configMapWith("name: conf, namespace: team", "data: {k: team}")
	for _, c := range []struct{ text, namespace, want string }{
		{anywhere + job, "", "1.10"}, {job + team + anywhere, "", "1.10"}, {job + team + anywhere, "team", "team"}, {job + anywhere, "team", "1.10"},
	} {
		d := readOne(t, c.text, Options{Namespace: c.namespace, NoLocalFiles: true})
		wantWarnings(t, d)
		same(t, c.want, string(firstTask(d).Files[0].Content))
	}
	for text, want := range map[string]string{
		"{apiVersion: v1, kind: Configmap}": `f.yaml:1: kind: "Configmap" is not supported; did you mean "ConfigMap"?`,
		job + team:                          "f.yaml:1: spec.template.spec.volumes[0].configMap.name: the ConfigMap conf cannot be found: add it to this file in the namespace default",
		anywhere:                            "f.yaml:2: kind: the file holds nothing to run",
		job + anywhere + anywhere:           "f.yaml:6: metadata.name: duplicate ConfigMap",
		job + configMapWith("name: conf", "data: {../k: v}"):      "f.yaml:3: data.../k: a key must be",
		job + configMapWith("name: conf", "binaryData: {k: '%'}"): "f.yaml:3: binaryData.k: must be base64",
		job + configMapWith("name: conf", "date: {k: v}"):         "f.yaml:3: date: unknown field",
	} {
		_, err := Read(strings.NewReader(text), "f.yaml", Options{})
		wantError(t, err, want, "")
	}
}

func TestOnlyTheUsersFilesMoveACommandToTheSandbox(t *testing.T) {
	conf := configMapWith("name: conf", "data: {k: v}")
	inImageDir := func(extensions string, opts Options) bool {
		opts.Dir = "testdata"
		return firstTask(readOne(t, conf+jobWith(extensions, mountsConf), opts)).Processes[0].InImageDir
	}
	same(t, []bool{true, false, false, false}, []bool{
		inImageDir("", Options{}), inImageDir("files: [count.sh], ", Options{}), inImageDir("fetch: [/data], ", Options{}),
		inImageDir("", Options{Files: []spec.File{{Path: "a", Content: []byte("a")}}}),
	})
}

func TestASecretOfTheFileIsNeverRead(t *testing.T) {
	const secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: hunter2}, data: {l: aHVudGVyMg==}}\n"
	pod := "volumes: [{name: v, secret: {secretName: s}}], containers: [{name: c, image: i, args: ['" + x + "', $(k)], " +
		"envFrom: [{secretRef: {name: s}}], volumeMounts: [{name: v, mountPath: /s}]}]"
	for _, text := range []string{jobWith("", pod) + secret, tuning{trial: jobTrial(pod)}.String() + secret} {
		d := readOne(t, text, Options{SecretRoot: "/keys"})
		wantWarnings(t, d, "kind: a Secret is skipped")
		all, err := json.Marshal(d)
		if got := string(all); err != nil || strings.Contains(got, "hunter2") || strings.Contains(got, "aHVudGVyMg") ||
			strings.Contains(got, `"files"`) || !strings.Contains(got, "/keys/default/s") {
			t.Errorf("got %s, %v", got, err)
		}
		_, err = Read(strings.NewReader(text), "f.yaml", Options{})
		wantError(t, err, "f.yaml:", "give Options.SecretRoot DIR")
	}
}

func TestAnExperimentKeepsWhatItsVolumesNeed(t *testing.T) {
	conf := configMapWith("name: a", "data: {k: first}") + configMapWith("name: b", "binaryData: {k: /w==}")
	experiment := func(configMap string) string {
		return conf + tuning{parameter: listOf("a", "b"), trial: jobTrial("volumes: [{name: c, configMap: {name: '" + configMap + "'}}, " +
			"{name: d, persistentVolumeClaim: {claimName: '" + x + "'}}, {name: s, secret: {secretName: s}}], containers: [{name: c, image: i, " +
			"volumeMounts: [{name: c, mountPath: /c}, {name: d, mountPath: /d}, {name: s, mountPath: /s}]}]")}.String()
	}
	opts := Options{Namespace: "team", VolumeRoot: "/vols", Volumes: map[string]string{"a": "/mapped"}, SecretRoot: "/keys"}
	e := readOne(t, experiment(x), opts).Experiment
	printed, err := json.Marshal(e)
	if err != nil {
		t.Fatal(err)
	}
	for _, again := range []*spec.Experiment{stored(t, e), readOne(t, string(printed), Options{}).Experiment} {
		for value, want := range map[string][]string{"a": {"first", "/mapped", "/keys/team/s"}, "b": {"\xff", "/vols/team/b", "/keys/team/s"}} {
			task := trialWith(t, again, value).Spec.TaskRoles[0].Task
			same(t, want, []string{string(task.Files[0].Content), task.Processes[0].Volumes[1].HostPath, task.Processes[0].Volumes[2].HostPath})
		}
	}
	if _, err := Trial(e, &spec.Trial{Name: "t", ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: "../a"}}}); err == nil {
		t.Error("a trial's value led out of the root")
	}
	same(t, map[string]spec.ConfigMap{"a": {Data: map[string]string{"k": "first"}}}, readOne(t, experiment("a"), opts).Experiment.Spec.TrialTemplate.Defaults.ConfigMaps)

	_, err = Read(strings.NewReader(experiment("a")), "f.yaml", Options{VolumeRoot: "vols"})
	wantError(t, err, "f.yaml: the volume root must be an absolute path", "")
}

func TestATrialsValueReachesTheFieldsOfAContainer(t *testing.T) {
	const value = "it's $(A)"
	task := trialWith(t, readOne(t, tuning{parameter: listOf(value), trial: nativeTrial("processes: [{name: a, image: i, expandVariables: true, args: ['" + x + "'], " +
		"volumes: [{hostPath: '/" + x + "', mountPath: /d}]}, {name: s, command: s, daemon: true, ephemeral: true, startupCheck: {command: [test, '" + x + "']}}]")}.String(),
		Options{}).Experiment, value).Spec.TaskRoles[0].Task
	a, s := task.Processes[0], task.Processes[1]
	same(t, []string{"it's $$(A)", "/" + value, value}, []string{a.Args[0], a.Volumes[0].HostPath, s.StartupCheck.Command.Args[1]})

	task = trialWith(t, readOne(t, tuning{parameter: listOf(value), trial: nativeTrial("image: i, args: [sh, -c, 'echo " + x + "']")}.String(), Options{}).Experiment, "a;b").Spec.TaskRoles[0].Task
	same(t, []string{"sh", "-c", "echo 'a;b'"}, task.Args)

	for trial, want := range map[string]string{
		nativeTrial("image: 'i:" + x + "'"):                                         "task.image: ",
		jobTrial("containers: [{name: c, image: i, args: [-c, 'echo " + x + "']}]"): "the image's entry point may be a shell",
	} {
		_, err := Read(strings.NewReader(tuning{parameter: listOf("plain", value), trial: trial}.String()), "f.yaml", Options{})
		wantError(t, err, trialPath, want)
	}
}

func TestIgnoringImagesLeavesNone(t *testing.T) {
	ignore := Options{IgnoreImages: true}
	const processes = "image: i, processes: [{name: a, command: 'x" + x + "'}, {name: b, image: j, command: y}]"
	for _, f := range []*spec.Framework{
		readOne(t, withTask("{"+processes+"}"), ignore).Framework,
		readOne(t, tuning{trial: nativeTrial(processes)}.String(), ignore).Samples[0],
		readOne(t, withTask("{image: i, pod: {spec: {containers: [{name: a, image: j, command: [x]}]}}}"), ignore).Framework,
	} {
		same(t, false, f.Spec.TaskRoles[0].Task.HasImage())
	}
	for task, want := range map[string]string{
		"{image: i}":                         ".command: is missing, and with Options.IgnoreImages",
		"{processes: [{name: a, image: i}]}": ".processes[0].command: is missing, and with Options.IgnoreImages",
		"{image: i, processes: [{name: a, command: x}], volumes: [{hostPath: /a, mountPath: /b}]}": ".volumes: need a container, and with Options.IgnoreImages",
		"{processes: [{name: a, image: i, command: x, volumes: [{memory: m, mountPath: /b}]}]}":    ".processes[0].volumes: need a container",
	} {
		_, err := Read(strings.NewReader(withTask(task)), "f.yaml", ignore)
		wantError(t, err, "f.yaml:", taskPath+want)
	}
}

func TestKubernetesKindsWriteOffAnUnreachableTask(t *testing.T) {
	const pod, own = "containers: [{name: c, command: ['" + x + "']}]", "podGracefulDeletionTimeoutSec: 45, "
	training := func(extensions, pod string) string {
		return "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: j}, spec: {tfReplicaSpecs: {Worker: {" + extensions + "template: {spec: {" + pod + "}}}}}}"
	}
	tolerating := func(more string) string {
		return "tolerations: [{key: node.kubernetes.io/unreachable" + more + "}], " + pod
	}
	for _, kind := range []func(extensions, pod string) string{jobWith, training} {
		for text, want := range map[string]*int{
			kind("", pod): new(300), kind(own, pod): new(45), kind("", tolerating(", tolerationSeconds: 90")): new(90),
			kind(own, tolerating(", tolerationSeconds: 90")): new(45), kind("", tolerating("")): nil,
		} {
			same(t, want, firstTask(readOne(t, text, Options{})).PodGracefulDeletionTimeoutSec)
			same(t, want, readOne(t, tuning{trial: strings.TrimSpace(text)}.String(), Options{}).Samples[0].Spec.TaskRoles[0].Task.PodGracefulDeletionTimeoutSec)
		}
	}
	same(t, nil, firstTask(readOne(t, withTask("pod: {spec: {"+pod+"}}"), Options{})).PodGracefulDeletionTimeoutSec)
}
