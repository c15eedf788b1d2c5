//go:build unix

package manifest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// ranGang is a Framework that has succeeded on the embedded scheduler.
type ranGang struct {
	*framework.Framework
	workDir string
}

func runGang(t *testing.T, f *framework.Framework) ranGang {
	t.Helper()
	scheduler, client := localtest.New(t, local.Config{Timing: local.Timing{Second: 100 * time.Millisecond}})
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = controller.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	if f, err = controller.Run(ctx, f); err != nil {
		t.Fatal(err)
	}
	return ranGang{f, scheduler.WorkDir()}
}

func (g ranGang) addresses(role, port string) string {
	var list []string
	for _, task := range g.Status.AttemptStatus.TaskRole(role).TaskStatuses {
		list = append(list, fmt.Sprint(task.AttemptStatus.Host, ":", task.AttemptStatus.Ports[port]))
	}
	return strings.Join(list, ",")
}

func (g ranGang) read(t *testing.T, task framework.TaskStatus, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(g.workDir, "tasks", task.AttemptStatus.AuroraTaskID, "sandbox", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestUpstreamsBarrierExampleRuns(t *testing.T) {
	slow.Test(t)
	file, bin := filepath.Join(upstreamsExamples(t), "frameworkbarrier.yaml"), t.TempDir()
	t.Parallel()
	if err := os.Symlink("/usr/bin/true", filepath.Join(bin, "sleep")); err != nil {
		t.Fatal(err)
	}
	documents, err := ReadFile(file, Options{IgnoreImages: true, Env: map[string]string{"PATH": bin + ":" + os.Getenv("PATH")}})
	if err != nil {
		t.Fatal(err)
	}
	g := runGang(t, documents[0].Framework)
	for _, role := range g.Status.AttemptStatus.TaskRoleStatuses {
		for _, task := range role.TaskStatuses {
			rest := g.read(t, task, ".logs/ubuntu/0/stdout")
			for _, want := range []string{
				"FB_SERVER_ADDRESSES=" + g.addresses("server", "p4001"), "FB_WORKER_ADDRESSES=" + g.addresses("worker", "p5001"),
				"FB_SERVER_ADDRESSES=" + g.addresses("server", "p4002"), "FB_WORKER_ADDRESSES=" + g.addresses("worker", "p5002"),
			} {
				var found bool
				if _, rest, found = strings.Cut(rest, want+"\n"); !found {
					t.Fatalf("%s[%d] did not print %s in its turn", role.Name, task.Index, want)
				}
			}
		}
	}
}

const injecting = `apiVersion: frameworkcontroller.microsoft.com/v1
kind: Framework
metadata: {name: inject}
spec:
  taskRoles:
  - name: ps
    taskNumber: 2
    frameworkAttemptCompletionPolicy: {minFailedTaskCount: 1}
    task:
      pod:
        spec:
          restartPolicy: Never
          volumes: [{name: v, emptyDir: {}}]
          initContainers:
          - {name: frameworkbarrier, volumeMounts: [{name: v, mountPath: /mnt, subPath: sub}]}
          containers:
          - name: main
            ports: [{containerPort: 80}, {name: admin-ui, containerPort: 81}]
            volumeMounts: [{name: v, mountPath: /b, subPath: sub/frameworkbarrier}]
            command:
            - sh
            - -euc
            - |
              show() { sh -c 'echo "$FB_PS_ADDRESSES $ps_addresses $ps_ips"' >>shown; }
              FB_PS_PORT=81; . /b/injector.sh; show
              FB_PS_PORT= ps_port=81; . /b/injector.sh; show
              ps_port=99; . /b/injector.sh; show
              test -s framework.json; ours=$(cksum <framework.json); test "$ours" = "$(cksum </b/framework.json)"
`

func TestTheInjectorSelectsAssignedPorts(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	g := runGang(t, readOne(t, injecting, Options{}).Framework)
	task := g.Status.AttemptStatus.TaskRole("ps").TaskStatuses[1]
	first, admin, host := g.addresses("ps", "p80"), g.addresses("ps", "admin-ui"), task.AttemptStatus.Host
	line := func(now, then string) string { return now + " " + then + " " + host + "," + host + "\n" }
	same(t, line(admin, first)+line(first, admin)+line(first, host+":99,"+host+":99"), g.read(t, task, "shown"))
	same(t, "substorm: ps_addresses has the fixed port 99, which two tasks on one host cannot both bind; list it as a containerPort\n",
		g.read(t, task, ".logs/main/0/stderr"))
}
