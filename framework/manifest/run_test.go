//go:build unix

package manifest_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// The two containers wait for each other, so they finish only if they run together.
const runnable = `apiVersion: frameworkcontroller.microsoft.com/v1
kind: Framework
metadata: {name: pods}
spec:
  taskRoles:
  - name: worker
    taskNumber: 1
    frameworkAttemptCompletionPolicy: {minFailedTaskCount: 1}
    task:
      pod:
        spec:
          restartPolicy: Never
          volumes: [{name: scratch, emptyDir: {}}]
          initContainers:
          - name: sidecar
            restartPolicy: Always
            command: [sh, -c, "touch /s/sidecar; exec sleep 600"]
            volumeMounts: [{name: scratch, mountPath: /s}]
          - name: prepare
            command: [sh, -c, "echo prepared > /in/state"]
            volumeMounts: [{name: scratch, mountPath: /in}]
          containers:
          - name: peer
            command: [sh, -c, "touch peer; until [ -e main ] && [ -e sidecar ]; do sleep 0.1; done"]
            workingDir: /work
            volumeMounts: [{name: scratch, mountPath: /work}]
          - name: main
            command: [sh, -c, 'touch /d/main; until [ -e /d/peer ]; do sleep 0.1; done; { cat /d/state; printf "%s|" "$TASK_INDEX" "$POD" "$@"; } > "$OUT"', sh]
            args: [$(SHARD), $$(SHARD), $(NONE), "{{FC_TASKROLE_NAME}} {{.State}} é", 1.10]
            env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SHARD, value: $$$(FC_TASK_INDEX)-$(POD)}
            volumeMounts: [{name: scratch, mountPath: /d}]
`

func TestAPodRunsAsItWouldInKubernetes(t *testing.T) {
	slow.Test(t)
	out := filepath.Join(t.TempDir(), "out")
	documents, err := manifest.Read(strings.NewReader(runnable), "f.yaml", manifest.Options{Env: map[string]string{"OUT": out}})
	if err != nil {
		t.Fatal(err)
	}
	_, client := localtest.New(t, local.Config{})
	controller, err := framework.New(framework.Config{Client: client, PollInterval: 50 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = controller.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	final, err := controller.Run(ctx, documents[0].Framework)
	if err != nil {
		t.Fatal(err)
	}
	if !final.Status.Succeeded() {
		t.Fatalf("ended with %+v", final.Status.AttemptStatus.CompletionStatus)
	}
	const want = "prepared\n0|pods-worker-0|$0-pods-worker-0|$(SHARD)|$(NONE)|worker {{.State}} é|1.10|"
	if got, err := os.ReadFile(out); err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
