//go:build unix && !race

// These tests run the examples with the real frameworks. Nearly all of their time is
// spent outside Go, so they are left out under the race detector.
//
// PyTorch, XGBoost, Open MPI and MPICH come from Debian's packages, and TensorFlow and JAX from conda-forge's.
// The variables below switch them on. In framework/training, SUBSTORM_TEST_OPENMPI5
// and SUBSTORM_TEST_OTHER_MPI name the prefixes of further MPI installations.
package training_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

const (
	// debianVariable asks for the tests that need Debian's packages, which take half a minute.
	debianVariable = "SUBSTORM_TEST_TRAINING"
	// tensorFlowVariable names the prefix of an environment that has TensorFlow.
	tensorFlowVariable = "SUBSTORM_TEST_TENSORFLOW"
	jaxVariable        = "SUBSTORM_TEST_JAX"
	mpichVariable      = "SUBSTORM_TEST_MPICH"
)

// python returns the directory of a python3 that has the module. Debian's need not be first on the PATH.
func python(t *testing.T, module, debianPackage string) string {
	t.Helper()
	skipUnlessAsked(t, debianPackage)
	for _, dir := range filepath.SplitList("/usr/bin:" + os.Getenv("PATH")) {
		probe := "import importlib.util, sys; sys.exit(not importlib.util.find_spec('" + module + "'))"
		if exec.CommandContext(t.Context(), filepath.Join(dir, "python3"), "-c", probe).Run() == nil {
			return dir
		}
	}
	t.Fatalf("this needs Debian's %s", debianPackage)
	return ""
}

// program returns the directory of a program.
func program(t *testing.T, name, debianPackages string) string {
	t.Helper()
	skipUnlessAsked(t, debianPackages)
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("this needs Debian's %s", debianPackages)
	}
	return filepath.Dir(path)
}

func skipUnlessAsked(t *testing.T, packages string) {
	t.Helper()
	if os.Getenv(debianVariable) == "" {
		t.Skipf("set %s=1, with Debian's %s installed", debianVariable, packages)
	}
}

var result = regexp.MustCompile(`\w+ \d+ of \d+.*: .*`)

// run runs an example to its success, with bin first on the PATH. It checks the lines of its result, in any order.
func run(t *testing.T, file, script, bin string, want ...string) *framework.Framework {
	t.Helper()
	files, err := spec.ReadFiles("..", script)
	must(t, err)
	env := map[string]string{"PATH": bin + ":" + os.Getenv("PATH"), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopbackInterface}
	documents, err := manifest.ReadFile(filepath.Join("..", file), manifest.Options{Files: files, Env: env})
	must(t, err)
	if warnings := documents[0].Warnings; len(warnings) > 0 {
		t.Errorf("warnings: %v", warnings)
	}

	_, client := localtest.New(t, local.Config{WorkDir: filepath.Join(t.TempDir(), "a path with spaces"), Timing: local.Timing{Second: 100 * time.Millisecond}})
	controller, err := framework.New(framework.Config{Client: client, SharedRoot: t.TempDir(), PollInterval: 100 * time.Millisecond})
	must(t, err)
	defer func() { must(t, controller.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	final, runErr := controller.Run(ctx, documents[0].Framework)

	var got, log []string
	for line, err := range controller.Logs(t.Context(), documents[0].Framework.Key(), framework.LogQuery{AllAttempts: true}) {
		must(t, err)
		log = append(log, line.TaskRole+": "+line.Text)
		got = append(got, result.FindAllString(line.Text, 1)...)
	}
	if runErr != nil || !final.Status.Succeeded() {
		t.Fatalf("the job did not succeed (%v):\n%s", runErr, strings.Join(log, "\n"))
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, strings.Join(log, "\n"))
	}
	return final
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPyTorchLosesAWorkerAndFinishesFromItsCheckpoint(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const learnt = " of 3: steps 30 to 60, weights 1.00 2.00 3.00"
	final := run(t, "pytorch.yaml", "ddp.py", python(t, "torch", "python3-torch"), "rank 0"+learnt, "rank 1"+learnt, "rank 2"+learnt)
	if n := final.Status.RestartCount; n != 1 {
		t.Errorf("one incident was charged %d times", n)
	}
}

func TestTorchrun(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const learnt = " of 3: steps 0 to 60, weights 1.00 2.00 3.00"
	run(t, "torchrun.yaml", "ddp.py", python(t, "torch", "python3-torch"), "rank 0"+learnt, "rank 1"+learnt, "rank 2"+learnt)
}

func TestElasticPyTorch(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const learnt = " of 2: steps 0 to 60, weights 1.00 2.00"
	run(t, "elastic.yaml", "ddp.py", python(t, "torch", "python3-torch"), "rank 0"+learnt, "rank 1"+learnt)
}

func TestXGBoost(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const learnt = " of 3: classes 0 1 2"
	run(t, "xgboost.yaml", "boost.py", python(t, "xgboost", "python3-xgboost"), "rank 0"+learnt, "rank 1"+learnt, "rank 2"+learnt)
}

func runMPI(t *testing.T, name, bin string) {
	t.Helper()
	in, learnt := " of 4 in "+name+"-worker-", ": weights 1.00 2.00 3.00 4.00"
	run(t, name+".yaml", "descend.c", bin, "rank 0"+in+"0"+learnt, "rank 1"+in+"0"+learnt, "rank 2"+in+"1"+learnt, "rank 3"+in+"1"+learnt)
}

// MPI's ranks spin while they wait, so its tests run apart from the others.
func TestOpenMPI(t *testing.T) {
	slow.Test(t)
	program(t, "python3", "python3")
	program(t, "gcc", "gcc")
	if headers, _ := filepath.Glob("/usr/lib/*/openmpi/include/mpi.h"); len(headers) == 0 {
		t.Fatal("this needs Debian's libopenmpi-dev")
	}
	runMPI(t, "openmpi", program(t, "mpirun.openmpi", "openmpi-bin"))
}

func TestMPICH(t *testing.T) {
	slow.Test(t)
	if os.Getenv(mpichVariable) == "" {
		t.Skipf("set %s=1, with Debian's mpich and libmpich-dev installed", mpichVariable)
	}
	runMPI(t, "mpich", "/usr/bin")
}

func TestJAX(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	prefix := os.Getenv(jaxVariable)
	if prefix == "" {
		t.Skipf("set %s to the prefix of an environment that has conda-forge's jax", jaxVariable)
	}
	const learnt = " of 3: weights 1.00 2.00 3.00"
	run(t, "jax.yaml", "gather.py", filepath.Join(prefix, "bin"), "rank 0"+learnt, "rank 1"+learnt, "rank 2"+learnt)
}

func TestTensorFlow(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	prefix := os.Getenv(tensorFlowVariable)
	if prefix == "" {
		t.Skipf("set %s to the prefix of an environment that has conda-forge's tensorflow-cpu", tensorFlowVariable)
	}
	const learnt = " of 3: weights 1.00 2.00 3.00"
	run(t, "tensorflow.yaml", "mirrored.py", filepath.Join(prefix, "bin"), "chief 0"+learnt, "worker 0"+learnt, "worker 1"+learnt)
}
