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

func withRole(lines ...string) string {
	return "apiVersion: frameworkcontroller.microsoft.com/v1\nkind: Framework\nmetadata: {name: job, resourceVersion: '7'}\n" +
		"spec:\n  taskRoles:\n  - name: a\n    " + strings.Join(lines, "\n    ") + "\n"
}

const plainPod = "task: {pod: {spec: {restartPolicy: Never, containers: [{name: c, command: [x]}]}}}"

func TestOmittedFieldsKeepUpstreamsMeanings(t *testing.T) {
	d := readOne(t, withRole("task: {pod: {spec: {containers: [{name: c, command: [x]}]}}}"), Options{})
	role := d.Framework.Spec.TaskRoles[0]
	same(t, 0, role.Tasks())
	same(t, spec.CompletionPolicy{MinFailedTaskCount: new(spec.Never), MinSucceededTaskCount: new(spec.Never)}, role.FrameworkAttemptCompletionPolicy)
	same(t, true, role.Task.Processes[0].Daemon)
	same(t, spec.APIVersion, d.Framework.APIVersion)
	wantWarnings(t, d, "waits for ever", "taskNumber: is not set", "failures are ignored", "in Kubernetes means Always")
}

func TestIgnoringFailuresDrawsAWarning(t *testing.T) {
	for count, want := range map[string][]string{"1": nil, "0": {"is 0, so this task role's failures"}, "-1": {"is -1, so this task role's failures"}} {
		wantWarnings(t, readOne(t, withRole("taskNumber: 1", "frameworkAttemptCompletionPolicy: {minFailedTaskCount: "+count+"}", plainPod), Options{}), want...)
	}
}

func TestAPodInANativeSpecHasNativeDefaults(t *testing.T) {
	d := readOne(t, withTask("pod: {spec: {containers: [{name: c, command: [echo, $(MODE)]}]}}"), Options{Env: map[string]string{"MODE": "fast"}})
	role := d.Framework.Spec.TaskRoles[0]
	same(t, []int{1, 1}, []int{role.Tasks(), *role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount})
	same(t, []spec.Process{{
		Name: "c", Command: spec.Exec("echo", "fast"), Env: map[string]string{"HOSTNAME": "{{FC_POD_NAME}}"}, MaxFailures: new(1), MinDuration: new(5),
	}}, role.Task.Processes)
	wantWarnings(t, d)
}

func TestTheVariablesOf2018(t *testing.T) {
	d := readOne(t, withRole("task: {pod: {spec: {containers: [{name: c, command: [echo, $(TASK_INDEX), $(POD_NAME)], env: [{name: POD_NAME, value: own}]}]}}}"), Options{})
	p := firstTask(d).Processes[0]
	same(t, spec.Exec("echo", "$(FC_TASK_INDEX)", "own"), p.Command)
	same(t, []string{"$(FC_TASK_INDEX)", "$(FC_FRAMEWORK_NAMESPACE)", "own"}, []string{p.Env["TASK_INDEX"], p.Env["POD_NAMESPACE"], p.Env["POD_NAME"]})
	same(t, true, p.ExpandVariables)
}

func TestAFaultInAConvertedPodPointsAtThePod(t *testing.T) {
	const container = taskPath + ".pod.spec.containers[0]"
	for field, want := range map[string]string{
		"env: [{name: 'a b'}]":                                     container + ".env[0]:",
		"image: 'a b'":                                             container + ".image:",
		"resources: {limits: {memory: 512}}":                       container + ".resources.limits.memory:",
		"resources: {limits: {memory: 7Ei}}":                       container + ".resources.limits.memory:",
		"ports: [{name: a/b, containerPort: 1}]":                   container + ".ports[0]:",
		"livenessProbe: {exec: {command: [x]}, periodSeconds: -1}": container + ".livenessProbe.periodSeconds:",
	} {
		_, err := Read(strings.NewReader(withTask("pod:", "  spec:", "    containers:", "    - name: c", "      command: [x]", "      "+field)), "f.yaml", Options{})
		wantError(t, err, "f.yaml:13: "+want, "")
	}
}

// upstreamsExamples returns the folder of FrameworkController's examples.
func upstreamsExamples(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("SUBSTORM_TEST_MANIFESTS")
	if dir == "" {
		t.Skip("set SUBSTORM_TEST_MANIFESTS to a directory whose frameworkcontroller folder has FrameworkController's examples")
	}
	return filepath.Join(dir, "frameworkcontroller")
}

func TestUpstreamsExamples(t *testing.T) {
	slow.Test(t)
	outcomes := map[string]func(*testing.T, Document){
		"batchsucceeded":       batchJob("printenv && sleep 10"),
		"batchfailedpermanent": batchJob("&& exit 210"),
		"batchfailedtransient": batchJob("&& exit 200"),
		"batchfailedunknown":   batchJob("&& exit 1"),

		"frameworkbarrier":                                     barrierJob(20, 0, "binding 4001", "binding 4002"),
		"tensorflowdistributedtrainingwithcpu":                 barrierJob(5, 0, tensorFlowWarnings...),
		"tensorflowdistributedtrainingwithdefaultscheduledgpu": barrierJob(5, 1, tensorFlowWarnings...),

		"service": entryPointJob, "batchwithservicesucceeded": entryPointJob,
	}
	files, err := filepath.Glob(filepath.Join(upstreamsExamples(t), "*.yaml"))
	if err != nil || len(files) != len(outcomes) {
		t.Fatalf("found %d files, %v; want one for each expected outcome", len(files), err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			documents, err := ReadFile(file, Options{Aurora: spec.Aurora{Role: "www-data"}})
			if err != nil {
				t.Fatal(err)
			}
			outcomes[name](t, documents[0])
			jobs, err := framework.Render(documents[0].Framework)
			if err != nil || len(jobs) != len(documents[0].Framework.Spec.TaskRoles) {
				t.Errorf("it renders as %d jobs, %v", len(jobs), err)
			}
		})
	}
}

func batchJob(scriptEnd string) func(*testing.T, Document) {
	return func(t *testing.T, d Document) {
		task, retry := firstTask(d), spec.RetryPolicy{FancyRetryPolicy: true, MaxRetryCount: 1}
		wantWarnings(t, d)
		same(t, []spec.RetryPolicy{retry, retry}, []spec.RetryPolicy{d.Framework.Spec.RetryPolicy, task.RetryPolicy})
		same(t, "ubuntu:trusty", task.Image)
		if p := task.Processes[0]; p.Daemon || *p.MaxFailures != 1 || len(p.Command.Args) != 3 || !strings.HasSuffix(p.Command.Args[2], scriptEnd) {
			t.Errorf("got process %+v, want one run of a script that ends in %q", p, scriptEnd)
		}
	}
}

// entryPointJob has a first task role that relies on its image's entry point.
func entryPointJob(t *testing.T, d Document) {
	if task := firstTask(d); task.Image == "" || !task.Processes[0].Command.IsZero() {
		t.Errorf("got the image %q and the process %+v", task.Image, task.Processes[0])
	}
}

var tensorFlowWarnings = []string{
	"binding 4001 itself will not work", "data-volume has no source",
}

// barrierJob has two task roles, which draw the same warnings but for their ports.
func barrierJob(tasks, gpus int, warnings ...string) func(*testing.T, Document) {
	return func(t *testing.T, d Document) {
		all := slices.Clone(warnings)
		for _, w := range warnings {
			all = append(all, strings.Replace(w, "400", "500", 1))
		}
		wantWarnings(t, d, all...)
		s := d.Framework.Spec
		same(t, &spec.Barrier{TimeoutSeconds: new(600)}, s.Barrier)
		same(t, tasks, s.TaskRoles[0].Tasks()+s.TaskRoles[1].Tasks())
		for _, role := range s.TaskRoles {
			same(t, gpus, role.Task.Resources.GPU)
			p := role.Task.Processes[len(role.Task.Processes)-1]
			mount := spec.Volume{SandboxPath: "volumes/frameworkbarrier-volume", MountPath: "/mnt/frameworkbarrier"}
			if !strings.Contains(p.Command.Args[2], ". /mnt/frameworkbarrier/injector.sh") || !slices.Contains(p.Volumes, mount) {
				t.Errorf("%s runs %q with %+v", role.Name, p.Command.Args[2], p.Volumes)
			}
		}
	}
}
