//go:build linux

package containers_test

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// read reads a manifest in which BUSYBOX and NOSHELL stand for those images.
func (w *world) read(text string, opts manifest.Options) manifest.Document {
	w.Helper()
	text = strings.NewReplacer("BUSYBOX", w.busybox, "NOSHELL", w.noShell).Replace(text)
	documents, err := manifest.Read(strings.NewReader(text), "pod.yaml", opts)
	w.must(err)
	return documents[0]
}

// pod returns the task of a pod whose spec has these fields. before has the file's other documents.
func (w *world) pod(before, fields string, opts manifest.Options) framework.Task {
	w.Helper()
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + "}, spec: {template: {spec: {"
	task := w.read(before+job+fields+"}}}}", opts).Framework.Spec.TaskRoles[0].Task
	task.RetryPolicy = framework.RetryPolicy{}
	return task
}

var podCases = cases{
	"PodWithAnImageForEachContainer": func(w *world) {
		w.run(w.pod("", `volumes: [{name: v, emptyDir: {}}, {name: m, emptyDir: {medium: Memory}}],
  initContainers: [{name: write, image: BUSYBOX, command: [sh, -c, "pwd >/out/dir; echo /data/ backup:/data/ >/m/text"],
    volumeMounts: [{name: v, mountPath: /out, subPath: sub}, {name: m, mountPath: /m}]}],
  containers: [{name: entry, image: BUSYBOX, args: [$(FC_TASK_INDEX)]},
    {name: read, image: NOSHELL, command: [cat, /data/sub/dir, /in/text], volumeMounts: [{name: v, mountPath: /data}, {name: m, mountPath: /in}]},
    {name: agent, command: [cat, /data/sub/dir], volumeMounts: [{name: v, mountPath: /data}]}]`, manifest.Options{}))
		w.wantOutput("entry", "<entry><0>")
		w.wantOutput("read", "/app", "/data/ backup:/data/")
		w.wantOutput("agent", "/app")
	},
	"PodWithConfigMapsSecretsAndAClaim": func(w *world) {
		opts := manifest.Options{VolumeRoot: w.TempDir(), SecretRoot: w.TempDir()}
		w.hostFile(opts.VolumeRoot, "default/data/input", "claim\n")
		w.hostFile(opts.SecretRoot, "default/s/TOKEN", "secret\n")
		log := filepath.Join(w.TempDir(), "log")
		w.run(w.pod(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {TOKEN: "map\n", run: "#!/bin/sh\n
  cat /data/input /etc/one /conf/keys/TOKEN /all/map /all/d/key; echo $TOKEN $1; echo made >/data/output; echo logged >/log; ! touch /conf/run && ! touch /keys/new"}}`+"\n---\n",
			`volumes: [{name: conf, configMap: {name: c, defaultMode: 0755}}, {name: keys, secret: {secretName: s}}, {name: data, persistentVolumeClaim: {claimName: data}},
    {name: none, secret: {secretName: none, optional: true}}, {name: log, hostPath: {path: `+log+`, type: FileOrCreate}},
    {name: all, projected: {sources: [{configMap: {name: c, items: [{key: TOKEN, path: map}]}}, {secret: {name: s, items: [{key: TOKEN, path: d/key}]}}]}}],
  containers: [{name: c, image: BUSYBOX, command: [/conf/run, $(TOKEN)], envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}}],
    volumeMounts: [{name: conf, mountPath: /conf}, {name: conf, mountPath: /etc/one, subPath: TOKEN}, {name: keys, mountPath: /keys}, {name: keys, mountPath: /conf/keys},
      {name: data, mountPath: /data}, {name: none, mountPath: /none}, {name: log, mountPath: /log}, {name: all, mountPath: /all}]}]`, opts))
		w.wantOutput("c", "claim", "map", "secret", "map", "secret", "secret secret")
		for path, want := range map[string]string{filepath.Join(opts.VolumeRoot, "default/data/output"): "made\n", log: "logged\n"} {
			if got, err := os.ReadFile(path); string(got) != want {
				w.Errorf("%s holds %q, %v; want %q", path, got, err, want)
			}
		}
	},
	"PodWithAMissingClaim": func(w *world) {
		root := w.TempDir()
		w.fails(w.pod("", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{name: c, image: NOSHELL, volumeMounts: [{name: v, mountPath: /d}]}]",
			manifest.Options{VolumeRoot: root}), -360, root+"/default/data")
	},
	"PodWithProbes": func(w *world) {
		w.run(w.pod("", `volumes: [{name: v, emptyDir: {}}], initContainers: [{name: side, image: BUSYBOX, restartPolicy: Always,
    command: [sh, -c, "until [ -e /s/asked ]; do sleep 0.05; done; touch /s/up; sleep 100"], volumeMounts: [{name: v, mountPath: /s}],
    startupProbe: {exec: {command: [sh, -c, "test -e /s/up || ! touch /s/asked"]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 30}}],
  containers: [{name: c, image: BUSYBOX, command: [sh, -c, "ls /v/up && until [ -e /v/probed ]; do sleep 0.05; done"], volumeMounts: [{name: v, mountPath: /v}],
    livenessProbe: {exec: {command: [touch, /v/probed]}, periodSeconds: 1, timeoutSeconds: 60, failureThreshold: 30}}]`, manifest.Options{}))
		w.wantOutput("c", "/v/up")
	},
	"PodAtFrameworkControllersBarrier": func(w *world) {
		w.start(w.read(`{apiVersion: frameworkcontroller.microsoft.com/v1, kind: Framework, metadata: {name: `+name+`}, spec: {taskRoles: [{name: a, taskNumber: 1,
  task: {resources: {cpu: 0.01, memory: 256Mi, disk: 64Mi}, pod: {spec: {restartPolicy: Never, volumes: [{name: v, emptyDir: {}}],
  initContainers: [{name: frameworkbarrier, volumeMounts: [{name: v, mountPath: /mnt/frameworkbarrier}]}],
  containers: [{name: c, image: BUSYBOX, volumeMounts: [{name: v, mountPath: /b}],
    command: [sh, -ec, 'test -s /b/framework.json; FB_A_PORT=80; . /b/injector.sh >/dev/null; echo "$FB_A_ADDRESSES"']}]}}}}]}}`, manifest.Options{}).Framework)
		w.wait(0)
		w.wantOutput("c", w.tasks()[0].AttemptStatus.Host+":80")
	},
	"PodOfATrialWithAMetricsFile": func(w *world) {
		e := w.read(`{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {objective: {type: minimize, objectiveMetricName: loss},
  algorithm: {algorithmName: grid}, parameters: [{name: x, parameterType: categorical, feasibleSpace: {list: ["3"]}}],
  metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {path: /tmp/out/m.log}}},
  trialTemplate: {trialSpec: {apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {containers: [{name: c, image: BUSYBOX, workingDir: /tmp,
    resources: {limits: {cpu: 0.01, memory: 256Mi, ephemeral-storage: 64Mi}},
    command: [sh, -c, "mkdir -p out; echo loss=${trialParameters.x} >out/m.log"]}]}}}}}}}`, manifest.Options{}).Experiment
		f, err := manifest.Trial(e, &spec.Trial{Name: name, ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: "3"}}})
		w.must(err)
		w.start(f)
		_, err = w.controller.Wait(w.ctx, name)
		w.must(err)
		var found []spec.Metric
		w.until("the metrics", func() bool {
			metrics, err := w.controller.Metrics(w.ctx, name)
			w.must(err)
			if len(metrics.Attempts) > 0 {
				found = metrics.Attempts[0].Metrics
			}
			return len(found) > 0
		})
		if len(found) != 1 || found[0].Latest != "3" {
			w.Errorf("the metrics are %+v, want loss=3", found)
		}
	},
}
