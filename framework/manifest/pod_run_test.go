//go:build unix

package manifest

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// podRun is the Job "j" on the embedded scheduler.
type podRun struct {
	*testing.T
	ctx        context.Context
	scheduler  *local.Scheduler
	controller *framework.Controller
}

func startJob(t *testing.T, config local.Config, text string, opts Options) podRun {
	t.Helper()
	scheduler, client := localtest.New(t, config)
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = controller.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	r := podRun{t, ctx, scheduler, controller}
	_, err = controller.Start(ctx, readOne(t, text, opts).Framework)
	r.must(err)
	return r
}

var quickly = local.Config{Timing: local.Timing{Second: 200 * time.Millisecond}}

func (r podRun) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r podRun) task() framework.TaskStatus {
	r.Helper()
	f, err := r.controller.Get(r.ctx, "j")
	r.must(err)
	return f.Status.AttemptStatus.TaskRole(batchRole).TaskStatuses[0]
}

// output returns the sorted lines that the container c has printed so far, in all tasks.
func (r podRun) output() (lines []string) {
	for line, err := range r.controller.Logs(r.ctx, "j", framework.LogQuery{Process: "c", Stream: realis.Stdout}) {
		if err == nil {
			lines = append(lines, line.Text)
		}
	}
	slices.Sort(lines)
	return lines
}

func (r podRun) wait() *framework.Framework {
	r.Helper()
	f, err := r.controller.Wait(r.ctx, "j")
	if f == nil || f.Status.State != framework.StateCompleted {
		r.Fatal(err)
	}
	return f
}

func TestWhatAJobsContainerSees(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	secrets := t.TempDir()
	for key, value := range map[string]string{"BOTH": "secret", "OWN": "secret", "LATER": "secret", "TOKEN": "t0k en\n"} {
		if dir := filepath.Join(secrets, "default", "s"); os.MkdirAll(dir, 0o700) != nil || os.WriteFile(filepath.Join(dir, key), []byte(value), 0o600) != nil {
			t.Fatal("cannot write", key)
		}
	}
	for name, c := range map[string]struct {
		before, extensions, pod string
		want                    []string
	}{
		"its sidecar is up": {
			pod: `initContainers: [{name: proxy, restartPolicy: Always, command: [sh, -c, "until [ -e asked ]; do sleep 0.05; done; touch up; sleep 100"],
  startupProbe: {exec: {command: [sh, -c, "test -e up || ! touch asked"]}, periodSeconds: 1, failureThreshold: 30}}], containers: [{name: c, command: [ls, up]}]`,
			want: []string{"up"},
		},
		"its probe waits for it, and has its variables": {
			pod: `initContainers: [{name: i, command: [sleep, "0.5"]}], containers: [{name: other, command: ["true"]},
  {name: c, env: [{name: A, value: a}], workingDir: work, command: [sh, -c, "until [ -s probed ]; do sleep 0.05; done; cat probed"],
   livenessProbe: {exec: {command: [sh, -c, "echo $A >new && mv new probed"]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1}}]`,
			want: []string{"a"},
		},
		"its index in its host name": {
			extensions: "completionMode: Indexed, completions: 2, parallelism: 2, ",
			pod:        `containers: [{name: c, command: [bash, -c, "echo ${HOSTNAME##*-} $(printenv HOSTNAME)"]}]`,
			want:       []string{"0 j-0", "1 j-1"},
		},
		"remote paths as they are written": {
			pod: `volumes: [{name: v, emptyDir: {}}, {name: shm, hostPath: {path: /dev/shm}}], containers: [{name: c,
  command: [sh, -c, "touch /data/m && echo backup:/data/ hdfs:/data/y"], volumeMounts: [{name: v, mountPath: /data}, {name: shm, mountPath: /dev/shm}]}]`,
			want: []string{"backup:/data/ hdfs:/data/y"},
		},
		"variables in Kubernetes's order": {
			before: configMapWith("name: first", `data: {BOTH: map, ONLY: "{{FC_POD_NAME}} {{!FC_POD_NAME}} $(BOTH)", KEPT: map}`) +
				configMapWith("name: last", `data: {LATER: "{{FC_POD_NAME}} {{!FC_POD_NAME}}"}`),
			pod: `containers: [{name: c, envFrom: [{configMapRef: {name: first}}, {secretRef: {name: s}}, {secretRef: {name: none, optional: true}}, {configMapRef: {name: last}}],
  env: [{name: OWN, value: $(OWN)+env}, {name: KEPT, valueFrom: {secretKeyRef: {name: s, key: none, optional: true}}},
    {name: T, valueFrom: {secretKeyRef: {name: s, key: TOKEN}}}, {name: URL, value: "$(T)@$(BOTH)/$(NONE)"}],
  command: [sh, -c, 'echo "1 $BOTH"; echo "2 $ONLY"; echo "3 $LATER"; echo "4 $OWN $KEPT"; echo "5 $URL"; echo "6 $0"', $(OWN) $(KEPT)]}]`,
			want: []string{
				"1 secret", "2 {{FC_POD_NAME}} {{!FC_POD_NAME}} $(BOTH)", "3 {{FC_POD_NAME}} {{!FC_POD_NAME}}",
				"4 secret+env map", "5 t0k en@secret/$(NONE)", "6 secret+env map",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startJob(t, quickly, c.before+jobWith("backoffLimit: 0, "+c.extensions, c.pod), Options{SecretRoot: secrets})
			if f := r.wait(); !f.Status.Succeeded() {
				t.Errorf("ended with %+v", f.Status.AttemptStatus.CompletionStatus)
			}
			same(t, c.want, r.output())
		})
	}
}

func TestASidecarOutlastsAContainerThatIsStopped(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	r := startJob(t, quickly, jobWith("", `initContainers: [{name: proxy, restartPolicy: Always, command: [bash, -c, "trap 'rm up; exit' TERM; touch up; sleep 100 & wait"],
  startupProbe: {exec: {command: [test, -e, up]}, periodSeconds: 1, failureThreshold: 30}}],
  containers: [{name: c, command: [bash, -c, "trap 'sleep 0.5; ls up; exit' TERM; echo started; sleep 100 & wait"]}]`), Options{})
	for len(r.output()) == 0 {
		r.must(r.ctx.Err())
		<-time.After(50 * time.Millisecond)
	}
	r.must(r.controller.Stop(r.ctx, "j"))
	r.wait()
	same(t, []string{"started", "up"}, r.output())
}

func TestAJobGoesOnWithoutADeadHost(t *testing.T) {
	slow.Test(t)
	synctest.Test(t, func(t *testing.T) {
		r := startJob(t, local.Config{InMemory: true, Simulate: true}, jobWith("", "containers: [{name: c, command: [x]}]"), Options{})
		time.Sleep(time.Second)
		first := r.task().AttemptStatus.AuroraTaskID
		r.must(r.scheduler.SetTaskStatus(first, realis.StatusPartitioned, ""))
		time.Sleep(299 * time.Second)
		same(t, first, r.task().AttemptStatus.AuroraTaskID)
		time.Sleep(time.Minute)
		if now := r.task().AttemptStatus; now.AuroraTaskID == first || now.AuroraStatus != string(realis.StatusRunning) {
			t.Errorf("the task is %+v", now)
		}
	})
}
