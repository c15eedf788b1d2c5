package pod

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// try converts a pod whose spec has these fields, written in YAML's flow style.
func try(t *testing.T, fields string, task spec.Task, opts Options) (spec.Task, Result, error) {
	t.Helper()
	roots, err := yamldoc.Parse(strings.NewReader("pod: {metadata: {labels: {app: web}}, spec: {" + fields + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	result, err := Convert(roots[0], "pod", &task, opts)
	return task, result, err
}

// convert also checks that the task is valid, and that the warnings are about these fields.
func convert(t *testing.T, fields string, warned ...string) spec.Task {
	t.Helper()
	return convertWith(t, Options{}, fields, warned...)
}

func convertWith(t *testing.T, opts Options, fields string, warned ...string) spec.Task {
	t.Helper()
	task, result, err := try(t, fields, spec.Task{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range result.Files {
		task.Files = append(task.Files, file.File)
	}
	f := spec.Framework{Metadata: spec.Metadata{Name: "f"}, Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "r", Task: task}}}}
	if err := f.Validate(); err != nil {
		t.Error(err)
	}
	var got []string
	for _, w := range result.Warnings {
		got = append(got, strings.TrimPrefix(w.Path, "pod.spec."))
	}
	same(t, warned, got)
	return task
}

// one returns the fields of a pod whose one container has these further fields.
func one(fields string) string { return "containers: [{name: c, command: [x], " + fields + "}]" }

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestContainersRunTogetherAfterInitContainers(t *testing.T) {
	task := convert(t, `
  initContainers: [{name: first, command: [a]}, {name: side, command: [b], restartPolicy: Always}, {name: second, command: [c]}],
  containers: [{name: one, command: [d, e], args: [f], workingDir: /w}, {name: two, command: [g]}]`)
	same(t, spec.Task{
		Processes: []spec.Process{
			{Name: "first", Command: spec.Exec("a")},
			{Name: "side", Command: spec.Exec("b"), Daemon: true, Ephemeral: true, MaxFailures: new(100), MinDuration: new(10)},
			{Name: "second", Command: spec.Exec("c")},
			{Name: "one", Command: spec.Exec("d", "e", "f"), WorkingDir: "/w"},
			{Name: "two", Command: spec.Exec("g")},
		},
		Order: [][]string{{"first", "side"}, {"side", "second"}, {"second", "one"}, {"second", "two"}},
	}, task)
	same(t, [][]string{}, convert(t, "containers: [{name: a, command: [x]}, {name: b, command: [x]}]").Order)
}

func TestRestartPolicy(t *testing.T) {
	for policy, daemon := range map[string]bool{"OnFailure": false, "Always": true} {
		task := convert(t, "restartPolicy: "+policy+", initContainers: [{name: i, command: [x]}], "+one(""), "restartPolicy")
		same(t, []spec.Process{
			{Name: "i", Command: spec.Exec("x"), MaxFailures: new(100), MinDuration: new(10)},
			{Name: "c", Command: spec.Exec("x"), MaxFailures: new(100), MinDuration: new(10), Daemon: daemon},
		}, task.Processes)
	}
}

func TestEachContainerHasItsOwnImage(t *testing.T) {
	task := convert(t, "initContainers: [{name: i, command: [x]}], containers: [{name: a, image: one, args: [$$x]}, {name: b, image: two, command: [y], args: [z]}]")
	same(t, "", task.Image)
	same(t, []spec.Process{
		{Name: "i", Command: spec.Exec("x")},
		{Name: "a", Image: "one", ImagePullPolicy: spec.PullAlways, InImageDir: true, Args: []string{"$x"}},
		{Name: "b", Image: "two", ImagePullPolicy: spec.PullAlways, InImageDir: true, Command: spec.Exec("y", "z")},
	}, task.Processes)

	const shared = "initContainers: [{name: i, image: one, command: [x]}], containers: [{name: a, image: one, imagePullPolicy: IfNotPresent, command: [x]}]"
	for _, c := range []struct {
		opts       Options
		image      string
		inImageDir bool
	}{{Options{}, "one", true}, {Options{InSandbox: true}, "one", false}, {Options{Runtime: spec.RuntimeMesos}, "one", false}, {Options{IgnoreImages: true}, "", false}} {
		task := convertWith(t, c.opts, shared)
		same(t, c.image, task.Image)
		same(t, spec.Process{Name: "a", Command: spec.Exec("x"), InImageDir: c.inImageDir}, task.Processes[1])
	}
	for want, opts := range map[string]Options{"with Options.IgnoreImages": {IgnoreImages: true}, "the mesos container runtime": {Runtime: spec.RuntimeMesos}} {
		wantRefusal(t, opts, "containers: [{name: a, image: one}]", "containers[0].command: is missing, and "+want)
	}
}

func wantRefusal(t *testing.T, opts Options, fields, want string) {
	t.Helper()
	if _, _, err := try(t, fields, spec.Task{}, opts); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s:\ngot %v, want %q", fields, err, want)
	}
}

func TestTheTolerationOfAnUnreachableNodeBoundsTheWait(t *testing.T) {
	const key = "key: node.kubernetes.io/unreachable, operator: Exists, "
	for tolerations, c := range map[string]struct {
		want   *int
		warned []string
	}{
		"": {new(300), nil},
		"{" + key + "effect: NoExecute, tolerationSeconds: 60}":                    {new(60), nil},
		"{" + key + "effect: NoSchedule}":                                          {new(300), nil},
		"{key: node.kubernetes.io/not-ready, tolerationSeconds: 60}":               {new(300), nil},
		"{" + key + "tolerationSeconds: -1}":                                       {new(0), []string{"tolerations[0].tolerationSeconds"}},
		"{" + key + "}":                                                            {nil, []string{"tolerations[0]"}},
		"{key: gpu}, {operator: Exists, effect: NoExecute, tolerationSeconds: 90}": {new(90), nil},
	} {
		same(t, c.want, convertWith(t, Options{WriteOff: true}, "tolerations: ["+tolerations+"], "+one(""), c.warned...).PodGracefulDeletionTimeoutSec)
	}
	same(t, nil, convert(t, "tolerations: [{"+key+"tolerationSeconds: 60}], "+one(""), "tolerations[0]").PodGracefulDeletionTimeoutSec)
}

func TestResources(t *testing.T) {
	list := func(key string, containers ...string) string {
		for i, c := range containers {
			containers[i] = fmt.Sprintf("{name: %s%d, command: [x], %s}", key, i, c)
		}
		return key + ": [" + strings.Join(containers, ", ") + "],"
	}
	cpu := func(amount string) string { return "resources: {requests: {cpu: " + amount + "}}" }
	const sidecar = "restartPolicy: Always, "
	for _, c := range []struct {
		name, fields string
		want         spec.Resources
		warned       []string
	}{
		{"containers add up exactly", list("containers", cpu("0.1"), cpu("200m"), cpu("2.007")), spec.Resources{CPU: 2.307}, nil},
		{"the largest init container counts alone", list("initContainers", cpu("3"), cpu("4")) + list("containers", cpu("1"), cpu("1")), spec.Resources{CPU: 4}, nil},
		{"a sidecar adds to what follows it", list("initContainers", cpu("4"), sidecar+cpu("2"), cpu("3")) + list("containers", cpu("1")), spec.Resources{CPU: 5}, nil},
		{"a sidecar adds to the containers", list("initContainers", sidecar+cpu("2")) + list("containers", cpu("1")), spec.Resources{CPU: 3}, nil},
		{"CPU by request, the rest by limit",
			one("resources: {requests: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Gi}, limits: {cpu: 2, memory: 2Gi, ephemeral-storage: 3Gi, nvidia.com/gpu: '2'}}"),
			spec.Resources{CPU: 1, Memory: 2 * spec.GiB, Disk: 3 * spec.GiB, GPU: 2}, nil},
		{"a limit stands for a request", one("resources: {limits: {cpu: 2, alpha.kubernetes.io/nvidia-gpu: 1}}"), spec.Resources{CPU: 2, GPU: 1}, nil},
		{"zero is none", one("resources: {requests: {cpu: 0, memory: 0Mi}, limits: {amd.com/gpu: 0}}"), spec.Resources{}, nil},
		{"a memory request becomes a limit", one("resources: {requests: {memory: 64Mi}}"),
			spec.Resources{Memory: 64 * spec.MiB}, []string{"containers[0].resources.requests.memory"}},
		{"an unbounded container is not squeezed into another's limit", list("containers", "resources: {limits: {memory: 64Mi}}", ""),
			spec.Resources{Memory: spec.DefaultMemory}, []string{"containers[1].resources"}},
		{"nor is an init container", list("initContainers", "") + one("resources: {limits: {memory: 64Mi}}"),
			spec.Resources{Memory: spec.DefaultMemory}, []string{"initContainers[0].resources"}},
		{"nor is a sidecar", list("initContainers", sidecar) + one("resources: {limits: {memory: 64Mi}}"),
			spec.Resources{Memory: spec.DefaultMemory}, []string{"initContainers[0].resources"}},
		{"the pod's own figure wins", "resources: {limits: {cpu: 8}}, " + one(cpu("1")), spec.Resources{CPU: 8}, nil},
	} {
		t.Run(c.name, func(t *testing.T) { same(t, c.want, convert(t, c.fields, c.warned...).Resources) })
	}
}

func TestTheTasksOwnFieldsWinWithAWarning(t *testing.T) {
	own := spec.Task{Image: "own", Resources: spec.Resources{GPU: 1}, HealthCheck: &spec.HealthCheck{Command: spec.Shell("own")}}
	task, result, err := try(t, one("image: img, resources: {limits: {nvidia.com/gpu: 4, cpu: 2}}, livenessProbe: {exec: {command: [x]}}"), own, Options{})
	if err != nil || len(result.Warnings) != 3 {
		t.Errorf("got warnings %v, %v", result.Warnings, err)
	}
	same(t, spec.Resources{CPU: 2, GPU: 1}, task.Resources)
	same(t, []string{"own", "own"}, []string{task.Image, task.HealthCheck.Command.Shell})
}

func TestPorts(t *testing.T) {
	task := convert(t, one("args: [$(PORT_MY_RPC)], ports: [{name: my-rpc, containerPort: 1}, {containerPort: 53, hostPort: 53}, {containerPort: 53, protocol: UDP}, {name: 9p, containerPort: 2}]"),
		"containers[0].ports[1]", "containers[0].ports[1].hostPort", "containers[0].ports[3]")
	same(t, []string{"my-rpc", "p53", "p9p"}, task.Ports)
}

func TestPlacementAndGrace(t *testing.T) {
	task := convert(t, "terminationGracePeriodSeconds: 55, nodeSelector: {kubernetes.io/os: linux, kubernetes.io/hostname: h1, rack: 'a,b'}, "+one(""),
		"nodeSelector.rack")
	same(t, map[string]spec.Constraint{"host": {Values: []string{"h1"}}, "rack": {Values: []string{"a,b"}}}, task.Constraints)
	same(t, 55, *task.KillGraceSeconds)
	same(t, 0, *convert(t, "terminationGracePeriodSeconds: 0, "+one("")).KillGraceSeconds)
}

func TestPullPolicyHasKubernetessDefault(t *testing.T) {
	for fields, want := range map[string]spec.PullPolicy{
		"image: i":                                spec.PullAlways,
		"image: 'localhost:5000/i'":               spec.PullAlways,
		"image: 'i:latest'":                       spec.PullAlways,
		"image: 'i:1'":                            "",
		"image: 'i@sha256:0'":                     "",
		"image: i, imagePullPolicy: IfNotPresent": "",
		"image: 'i:1', imagePullPolicy: Always":   spec.PullAlways,
		"image: i, imagePullPolicy: Never":        spec.PullNever,
		"imagePullPolicy: Always":                 "",
	} {
		if got := convert(t, one(fields)).Processes[0].ImagePullPolicy; got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestWhatOnlyKubernetesNeedsIsListed(t *testing.T) {
	for fields, want := range map[string][]string{
		"tolerations: [{key: k}], imagePullSecrets: [{name: s}], dnsConfig: {options: [{name: ndots}]}, " +
			one("securityContext: {runAsUser: 1}, stdin: true, lifecycle: {preStop: {exec: {command: [/bin/sh, -c, sleep 5]}}}, readinessProbe: {tcpSocket: {port: 1}}"): {
			"imagePullSecrets", "dnsConfig", "containers[0].securityContext", "containers[0].lifecycle.preStop", "containers[0].stdin", "tolerations", "containers[0].readinessProbe",
		},
		"hostNetwork: true, affinity: {}, tolerations: [], " + one("tty: false, envFrom: , terminationMessagePolicy: File, image: 'i@sha256:0', imagePullPolicy: Always"): nil,
	} {
		_, result, err := try(t, fields, spec.Task{}, Options{})
		if err != nil || len(result.Warnings) > 0 {
			t.Errorf("got %v and %v", result.Warnings, err)
		}
		for i, path := range result.Ignored {
			result.Ignored[i] = strings.TrimPrefix(path, "pod.spec.")
		}
		same(t, want, result.Ignored)
	}
}

func TestWhatWouldChangeTheResultIsRefused(t *testing.T) {
	const probe = "livenessProbe: {exec: {command: [x]}}"
	for fields, want := range map[string]string{
		one("lifecycle: {preStop: {exec: {command: [save]}}}"):                                                      "preStop: is not supported",
		one("lifecycle: {stopSignal: SIGINT}"):                                                                      "stopSignal: is not supported",
		"containers: [{name: c, command: [/bin/bash], stdin: true}]":                                                "stdin: is not supported",
		"hostAliases: [{ip: 127.0.0.1, hostnames: [db]}], " + one(""):                                               "hostAliases: is not supported",
		"dnsConfig: {searches: [a.test]}, " + one(""):                                                               "searches: is not supported",
		"terminationGracePeriodSeconds: 600, " + one(""):                                                            "terminationGracePeriodSeconds: is 600",
		"os: {name: windows}, " + one(""):                                                                           "os.name: is not supported",
		"volumes: [{name: v}], " + one("volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]"): "cannot be Bidirectional",

		one("livenessProbe: {httpGet: {port: 1, scheme: HTTPS}}"):                                      "scheme: must be HTTP",
		one("livenessProbe: {grpc: {port: 1}}"):                                                        "grpc: is not supported",
		one("startupProbe: {exec: {command: [x]}}"):                                                    "startupProbe: is not supported alone",
		"initContainers: [{name: i, command: [x], restartPolicy: Always, " + probe + "}], " + one(""):  "initContainers[0].livenessProbe: is not supported",
		"containers: [{name: a, command: [x], " + probe + "}, {name: b, command: [x], " + probe + "}]": "containers[1].livenessProbe: is not supported beside",
	} {
		wantRefusal(t, Options{}, fields, want)
	}
}

func TestRefusals(t *testing.T) {
	mounted := func(source, mount string) string {
		return "volumes: [{name: v, " + source + "}], " + one("volumeMounts: [{"+mount+"}]")
	}
	from := func(source string) string { return one("env: [{name: A, valueFrom: {" + source + "}}]") }
	doubling := "{name: A, value: xx}" + strings.Repeat(", {name: A, value: $(A)$(A)}", 60)
	for fields, want := range map[string]string{
		"":                                    "containers: needs at least one",
		"containers: [{name: c, args: [x]}]":  "containers[0].command: is missing",
		"containers: [{command: [x]}]":        "containers[0].name: is missing",
		"containers: [{name: c, command: x}]": "containers[0].command: must be a list",
		"initContainers: [{name: c, command: [x]}], " + one(""):                          "duplicate container",
		"initContainers: [{name: b, image: 'r:5000/x/frameworkbarrier:v1'}], " + one(""): "initContainers[0]: the frameworkbarrier init container works only in a Framework",

		"nodeSelecter: {}, " + one(""):        `did you mean "nodeSelector"?`,
		"tolerashions: [], " + one(""):        `did you mean "tolerations"?`,
		"image: x, " + one(""):                `belongs under pod.spec.containers[]`,
		one("workdir: /x"):                    `did you mean "workingDir"?`,
		one("resources: {limit: {}}"):         `did you mean "limits"?`,
		"restartPolicy: never, " + one(""):    "restartPolicy: must be Never",
		one("lifecycle: {postStart: {a: b}}"): "postStart: is not supported",

		one("envFrom: [{secretRef: {name: s}}]"):         "the Secret s cannot be found: give Options.SecretRoot",
		from("secretKeyRef: {name: s}"):                  "secretKeyRef.key: is missing",
		from("configMapKeyRef: {name: s, key: k}"):       "the ConfigMap s cannot be found: add it to this file",
		from("resourceFieldRef: {resource: x}"):          "resource: must be the limits or the requests",
		from("resourceFieldRef: {resource: limits.cpu}"): "has no limit on cpu",
		from("fieldRef: {fieldPath: status.phase}"):      "has no equivalent",
		from(""):                           "names no source",
		one("env: [{value: x}]"):           "env[0].name: is missing",
		one(`args: ["\0FC_TASK_INDEX\0"]`): "args[0]: holds a NUL",
		one("env: [" + doubling + "]"):     "env[16].value: comes to more than",

		one("resources: {limits: {nvidia.com/mig-1g.5gb: 1}}"):                         "ask for nvidia.com/gpu",
		one("resources: {limits: {nvida.com/gpu: 1}}"):                                 `did you mean "nvidia.com/gpu"?`,
		one("resources: {limits: {gpu: 1}}"):                                           `did you mean "nvidia.com/gpu"?`,
		one("resources: {limits: {memroy: 1Gi}}"):                                      `did you mean "memory"?`,
		one("resources: {limits: {nvidia.com/gpu: 0.5}}"):                              "whole number",
		one("resources: {claims: [{name: gpu}]}"):                                      "claims: is not supported",
		one("resources: {requests: {cpu: 2}, limits: {cpu: 1}}"):                       "more than the limit",
		one("resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}"): "must equal the limit",

		mounted("nfs: {path: /}", "name: v, mountPath: /d"):              "volumeMounts[0]: needs a container, and c has no image",
		mounted("gitRepo: {}", "name: v, mountPath: /d"):                 "volumes[0].gitRepo: is not supported",
		mounted("emptydir: {}", "name: v, mountPath: /d"):                `did you mean "emptyDir"?`,
		mounted("emptyDir: {}", "name: w, mountPath: /d"):                "there is no volume",
		mounted("emptyDir: {}", "name: v"):                               "mountPath: must be an absolute path",
		mounted("emptyDir: {}", "name: v, mountPath: /d, subPath: ../x"): "stays within the volume",

		one("ports: [{name: a}]"): "containerPort: must be from 1",
		one("ports: [{name: a, containerPort: 1}, {name: a, containerPort: 2}]"): "duplicate port",
		one("livenessProbe: {}"):                                             "needs exec",
		one("livenessProbe: {httpGet: {port: web}}"):                         "neither a port number",
		"nodeName: a, nodeSelector: {kubernetes.io/hostname: b}, " + one(""): "nodeName: conflicts",
		"nodeName: 'h{{FC_TASK_INDEX}}', " + one(""):                         "cannot hold a placeholder",
	} {
		wantRefusal(t, Options{}, fields, want)
	}
}
