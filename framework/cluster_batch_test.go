package framework_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// Index 0 has a failure that is ignored and one that counts, and index 1 has bad input.
const indexedJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: ` + name + `}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 2
  backoffLimitPerIndex: 1
  retryPolicy: {minDelaySeconds: 0}
  podFailurePolicy:
    rules:
    - {action: Ignore, onExitCodes: {operator: In, values: [210]}}
    - {action: FailIndex, onExitCodes: {containerName: convert, operator: In, values: [65]}}
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: convert
        resources: {requests: {cpu: 100m, memory: 64Mi, ephemeral-storage: 64Mi}}
        command: [bash, -c]
        args:
        - case $JOB_COMPLETION_INDEX.$SUBSTORM_FREE_RETRIES.$SUBSTORM_COUNTED_RETRIES in
            0.0.0) exit 210;; 0.1.0) exit 1;; 1.*) exit 65;; esac
`

func TestClusterABatchJobFinishesItsOtherIndexes(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	documents, err := manifest.Read(strings.NewReader(indexedJob), "job.yaml", manifest.Options{})
	w.must(err)
	_, err = w.Controller.Run(w.ctx, documents[0].Framework)
	if failed, ok := errors.AsType[*framework.FailedError](err); !ok || failed.Outcome.Action != framework.ActionFailTask {
		t.Fatalf("Run gave %v", err)
	}
	w.wantTasks("worker", "Completed 0 retried 2 counted 1", "Completed 65", "Completed 0")
}
