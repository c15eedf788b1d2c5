//go:build unix

package training_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// checkSaid returns the log of the process that checks the use of the workers.
func (j realJob) checkSaid() (text string) {
	j.Helper()
	for line, err := range j.Logs(j.ctx, "job", framework.LogQuery{}) {
		must(j.T, err)
		if line.Process == "mpi_check" {
			text += line.Text
		}
	}
	return text
}

// withMPIFrom begins a launcher's script as if a directory had been first on its PATH.
func withMPIFrom(bin string) string {
	return `PATH=$(PATH=` + bin + `:$PATH "$SUBSTORM_SANDBOX"/.mpi/launch.sh --path); `
}

func TestALaunchThatUsesNoWorkerNeverPassesInSilence(t *testing.T) {
	slow.Test(t)
	// This mpirun knows nothing of host files. Given "seen", it lasts until the launcher has noticed it.
	bin := t.TempDir()
	const unknownMPI = "#!/bin/sh\n" + `[ "$1" != seen ] || until [ -e "$2/.mpi/mpirun-called" ]; do sleep 0.05; done` + "\n"
	must(t, os.WriteFile(filepath.Join(bin, "mpirun"), []byte(unknownMPI), 0o755))

	const allLocal, neverCalled = "mpirun ran them all in the launcher", "not seen to call mpirun"
	retried := training.MPIJob{Launcher: &training.Replicas{RestartPolicy: training.OnFailure}}
	for _, c := range []struct {
		name, launcher string
		job            training.MPIJob
		code           int
		said           string
	}{
		{"an unknown MPI", "mpirun -n 2 train", retried, 210, allLocal},
		{"cleared variables", `env -i PATH="$PATH" mpirun -n 2 train`, retried, 210, allLocal},
		{"by its full path, from elsewhere", `cd / && exec env -i ` + bin + `/mpirun seen "$SUBSTORM_SANDBOX"`, retried, 210, allLocal},
		{"a launcher with slots", "mpirun -n 1 train", training.MPIJob{RunLauncherAsWorker: true}, 0, allLocal},
		{"no launch", "mpirun --version", retried, 0, neverCalled},
		{"one worker of two", "mpirun -n 1 prepare; substorm-rsh job-worker-0 true", retried, 0, ""},
		{"a failure of its own", "mpirun -n 2 train; exit 7", training.MPIJob{}, 7, ""},
	} {
		if strings.Contains(c.launcher, "seen") && runtime.GOOS != "linux" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			j := startMPIJob(t, c.job, withMPIFrom(bin)+c.launcher, spec.Task{})
			j.wantCode(c.code)
			if said := j.checkSaid(); !strings.Contains(said, c.said) || c.said == "" && said != "" {
				t.Errorf("the check said %q, want %q", said, c.said)
			}
		})
	}
}

func TestRanksFindWhatAWorkersScriptHasPrepared(t *testing.T) {
	slow.Test(t)
	for name, serve := range (text{"last": "exec " + training.ServeRanks, "in the background": "{ " + training.ServeRanks + " & } && sleep 600"}) {
		t.Run(name, func(t *testing.T) {
			worker := spec.Task{Command: spec.Shell("echo 7 > prepared && " + serve)}
			startMPIJob(t, training.MPIJob{}, `substorm-rsh job-worker-0 'exit $(cat prepared)'`, worker).wantCode(7)
		})
	}
}

// No job here names its implementation, as no kubeflow.org/v1 MPIJob can.
func TestEachMPIRunsItsRanksInTheWorkersSandboxes(t *testing.T) {
	slow.Test(t)
	mpiruns := map[string]string{}
	if path, err := exec.LookPath("mpirun.openmpi"); err == nil {
		mpiruns["Debian's"] = path
	}
	for _, prefix := range filepath.SplitList(os.Getenv("SUBSTORM_TEST_OPENMPI5") + ":" + os.Getenv("SUBSTORM_TEST_OTHER_MPI")) {
		if prefix != "" {
			mpiruns[filepath.Base(prefix)] = prefix + "/bin/mpirun"
		}
	}
	if len(mpiruns) == 0 {
		t.Skip("needs an MPI")
	}
	for name, path := range mpiruns {
		mpirun := withMPIFrom(filepath.Dir(path)) + filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			j := startMPI(t, mpirun+` -n 2 sh -c 'echo $FC_POD_NAME $(ls .mpi/ranks.sh)' >"$DIR/out"`, spec.Task{})
			j.wantCode(0)
			lines := strings.Split(strings.TrimSpace(j.read("out")), "\n")
			slices.Sort(lines)
			same(t, []string{"job-worker-0 .mpi/ranks.sh", "job-worker-1 .mpi/ranks.sh"}, lines)
		})
		t.Run(name+" with a host of its own", func(t *testing.T) {
			startMPI(t, mpirun+" -host localhost -n 1 true", spec.Task{}).wantCode(210)
		})
	}
}
