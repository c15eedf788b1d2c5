package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/thermos"
)

// FuzzRead checks that any input gives either one line that points into the
// file, or valid Frameworks and Experiments that read the same when printed and read again.
func FuzzRead(f *testing.F) {
	slow.Test(f)
	for _, name := range []string{"testdata/native.yaml", "testdata/pod.yaml", "testdata/experiment.yaml"} {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(bytes.Replace(data, []byte("files: [count.sh]"), nil, 1))
	}
	for _, seed := range []string{
		"x-a: &a {command: [a, ~, 010]}\n" + withTask("<<: [*a]", "env: {A: 1.10}") + "---\n...\n",
		"// note\n" + `{"apiVersion":"substorm/v1","kind":"Framework","metadata":{"name":"j"},"spec":{"taskRoles":[{"name":"a","task":{"command":"\/\ud83d\ude00",}}]}}`,
		withRole("task: {pod: {spec: {nodeSelector: {a: b}, containers: [{name: c, command: ['$$($(A)'], ports: [{containerPort: 1}], " +
			"livenessProbe: {httpGet: {port: 1}}, env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}]}}}"),
		withTask("command: {{FC_TASK_INDEX}}"),
		tuning{parameter: listOf("a'b", "$(A)", ""), more: fileCollector("/m/m"), template: "primaryContainerName: c,",
			trial: jobTrial(`containers: [{name: c, env: [{name: A, value: '` + x + `'}], command: [sh, -c, 'a "` + x + `" $(A) > /m/m']}]`)}.String(),
		tuning{template: "primaryPodLabels: {is: PS},", trial: trainingTrial("TFJob", "tfReplicaSpecs", "PS", "Worker")}.String(),
		configMapWith("name: m", "data: {A: a}, binaryData: {b: AA==}") + jobWith("", "volumes: [{name: v, projected: {sources: [{configMap: {name: m}}, "+
			"{secret: {name: s, items: [{key: k, path: d/k}]}}]}}, {name: h, hostPath: {path: /h, type: File}}, {name: p, persistentVolumeClaim: {claimName: p}}], "+
			"containers: [{name: c, image: i, args: [$(A)], envFrom: [{configMapRef: {name: m}}, {secretRef: {name: s}}], "+
			"volumeMounts: [{name: v, mountPath: /v, subPath: d}, {name: h, mountPath: /h}, {name: p, mountPath: /p, subPathExpr: $(A)}]}]"),
		"\xff\xfea\x00:\x00 \x00[\x00",
	} {
		f.Add([]byte(seed))
	}
	opts := Options{NoLocalFiles: true, VolumeRoot: "/volumes", SecretRoot: "/secrets"}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := Read(bytes.NewReader(data), "f", opts)
		if err != nil {
			lines := 1 + bytes.Count(data, []byte("\n")) + bytes.Count(data, []byte("\r"))
			if e, ok := errors.AsType[*Error](err); !ok || e.Line < 0 || e.Line > lines || strings.ContainsAny(e.Error(), "\n\x1b") {
				t.Fatalf("%q is not one line that points into the file", err)
			}
			return
		}
		for _, d := range documents {
			wantRenders(t, d)
			printed := printValid(t, d)
			if again := printValid(t, readOne(t, printed, opts)); printed != again {
				t.Fatalf("%s reads back as %s", printed, again)
			}
		}
	})
}

// wantRenders checks that what passes validation gives jobs that Thermos would run.
func wantRenders(t *testing.T, d Document) {
	t.Helper()
	f := d.Framework
	if d.Experiment != nil {
		f = d.Samples[0]
	}
	f = f.Clone()
	f.Spec.Aurora.Role = "role"
	if slices.ContainsFunc(f.Spec.TaskRoles, func(role spec.TaskRole) bool { return role.Tasks() > 200 }) {
		return // slow, and no different
	}
	if err := framework.Validate(f); err != nil {
		if _, located := errors.AsType[*Error](d.Locate(err)); !located {
			t.Fatalf("%v does not point into the file", err)
		}
		return
	}
	jobs, err := framework.Render(f)
	for _, job := range jobs {
		document, decodeErr := thermos.Decode(job.Task.Executor.Data)
		err = errors.Join(err, job.Validate(), decodeErr, document.Validate())
	}
	if err != nil {
		t.Fatalf("it is valid, and yet: %v", err)
	}
}

func printValid(t *testing.T, d Document) string {
	t.Helper()
	var object interface{ Validate() error } = d.Framework
	if d.Experiment != nil {
		object = d.Experiment
	}
	printed, err := json.Marshal(object)
	if err := errors.Join(err, object.Validate()); err != nil {
		t.Fatal(err)
	}
	return string(printed)
}
