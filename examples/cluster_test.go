package examples_test

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

// These tests run the command line on the cluster in SUBSTORM_CLUSTER. Its own tests do as much on the embedded scheduler.

var buildCommand = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-o", binaries, "../cmd/substorm").CombinedOutput()
})

// A user has a state directory of their own.
type user struct {
	t   *testing.T
	env []string
	clustertest.Cluster
}

func newUser(t *testing.T) user {
	u := user{t: t, Cluster: clustertest.ConnectReal(t)}
	t.Parallel()
	if out, err := buildCommand(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	u.env = append(ourVariables(), "SUBSTORM_STATE_DIR="+t.TempDir(), "SUBSTORM_ROLE="+u.Role, "SUBSTORM_ENVIRONMENT="+u.Environment)
	return u
}

// says runs a command to its success, and wants a match of each pattern in its output.
func (u user) says(args []string, patterns ...string) []byte {
	u.t.Helper()
	p := start(u.t, u.env, "substorm", args...)
	if err := p.cmd.Wait(); err != nil {
		u.t.Fatalf("%v: %v\n%s%s", args, err, &p.stdout, &p.stderr)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(p.stdout.String() + p.stderr.String()) {
			u.t.Errorf("%v does not say %s:\n%s%s", args, pattern, &p.stdout, &p.stderr)
		}
	}
	return p.stdout.Bytes()
}

func (u user) file(text string) string {
	path := filepath.Join(u.t.TempDir(), "spec.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
	return path
}

func TestClusterRunsTheQuickStart(t *testing.T) {
	slow.Test(t)
	newUser(t).says([]string{"run", "specs/quickstart.yaml"}, "the network is down", "found 168 primes", "found 135 primes", "found 127 primes", "the workers are done")
}

func TestClusterRunsTheBarrierSpec(t *testing.T) {
	slow.Test(t)
	newUser(t).says([]string{"run", "specs/barrier.yaml"}, `serving on port \d+ for (\S+:\d+,){2}\S+:\d+`, `rank 3 of 4; the server is \S+:\d+,`, `barrier-worker-2 \S+:\d+`)
}

func TestClusterRunsTheExperiment(t *testing.T) {
	slow.Test(t)
	u := newUser(t)
	u.says([]string{"run", "specs/experiment.yaml"})
	u.says([]string{"status", "tune"}, `loss\W+0\.\d+`)
	u.says([]string{"fetch", "tune", "weights.txt", "--to", "-"}, `\d\.\d+`)
}

func TestClusterRunsPyTorch(t *testing.T) {
	slow.Test(t)
	shared := os.Getenv("SUBSTORM_TEST_SHARED_DIR")
	if shared == "" {
		t.Skip("needs agents with PyTorch, and in SUBSTORM_TEST_SHARED_DIR a directory that they share")
	}
	spec := string(must(os.ReadFile("training/pytorch.yaml")))
	spec = strings.Replace(spec, "\nspec:\n", "\nspec:\n  sharedDir: "+string(must(json.Marshal(shared+"/"+rand.Text())))+"\n", 1)
	u := newUser(t)
	u.says([]string{"run", u.file(spec), "--file", must(filepath.Abs("training/ddp.py"))},
		"rank 0 of 3: steps 30 to 60, weights 1.00 2.00 3.00", "rank 2 of 3: steps 30 to 60, weights 1.00 2.00 3.00")
}

func TestClusterFinishesThePipelineWithARetry(t *testing.T) {
	slow.Test(t)
	shared := os.Getenv("SUBSTORM_TEST_SHARED_DIR")
	if shared == "" {
		t.Skip("needs in SUBSTORM_TEST_SHARED_DIR a directory that the agents share")
	}
	u, name := newUser(t), "churn-"+strings.ToLower(rand.Text()[:10])
	start(t, u.env, "substorm", "run", "pipeline/churn.yaml", "--name", name, "--set", "spec.sharedDir="+shared+"/"+name).fails(1, "stage evaluate failed")
	u.says([]string{"retry", name}, "keeps +stage train", "the model predicts 49.5")
	u.says([]string{"logs", name, "--stage", "train"}, "trained on 100 rows")
	// There are six shards, the training, and the evaluation twice.
	if n := u.tasksOf(name); n != 9 {
		t.Errorf("the cluster made %d tasks", n)
	}
}

// tasksOf counts the tasks that the cluster has made for the jobs whose names have a prefix.
func (u user) tasksOf(prefix string) (n int) {
	for _, task := range must(u.Client.PollTasks(u.t.Context(), realis.Query{Role: u.Role, Environment: u.Environment})).Tasks {
		if strings.HasPrefix(task.Job.Name, prefix) {
			n++
		}
	}
	return n
}

// The controller is killed each time that the cluster has more of its tasks.
func TestClusterOutlivesAKilledController(t *testing.T) {
	slow.Test(t)
	u, name := newUser(t), "crash-"+strings.ToLower(rand.Text()[:10])
	run := []string{"run", u.file(`
apiVersion: substorm/v1
kind: Framework
metadata: {name: ` + name + `}
spec:
  taskRoles:
  - name: w
    taskNumber: 2
    task:
      resources: {cpu: 0.1, memory: 64Mi, disk: 64Mi}
      retryPolicy: {fancyRetryPolicy: true, maxRetryCount: 1, minDelaySeconds: 0}
      command: 'case $FC_TASK_ATTEMPT_ID in 0) exit 1;; 1) exit 200;; esac'
`)}
	made := func() int { return u.tasksOf(name) }
	const attempts = 6
	for before := 0; before < attempts; before = made() {
		p := start(t, u.env, "substorm", run...)
		for deadline := time.Now().Add(5 * time.Minute); made() == before && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
		}
		_ = p.cmd.Process.Kill() // Wait tells whether it had ended
		if err := p.cmd.Wait(); err != nil && p.cmd.ProcessState.Exited() || made() == before {
			t.Fatalf("it ended with %v after %d tasks:\n%s%s", err, made(), &p.stdout, &p.stderr)
		}
	}
	u.says(run)

	var f framework.Framework
	if err := json.Unmarshal(u.says([]string{"status", name, "-o", "json"}), &f); err != nil {
		t.Fatal(err)
	}
	for _, task := range f.Status.AttemptStatus.TaskRole("w").TaskStatuses {
		if want := (framework.RetryPolicyStatus{TotalRetriedCount: 2, AccountableRetriedCount: 1}); task.RetryPolicyStatus != want {
			t.Errorf("task %d has %+v, want %+v", task.Index, task.RetryPolicyStatus, want)
		}
	}
	if n := made(); n != attempts {
		t.Errorf("the cluster made %d tasks for %d attempts", n, attempts)
	}
}
