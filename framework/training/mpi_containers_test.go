//go:build linux

package training_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
)

const sumOfRanks = `#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(void) {
	enum { LARGE = 1 << 20 }; /* a large message takes another way */
	static int ranks[LARGE], sums[LARGE];
	int rank;
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	ranks[0] = rank;
	MPI_Allreduce(ranks, sums, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	printf("rank %d in %s's %s: %d\n", rank, getenv("FC_POD_NAME"), access("/app/in-the-image", F_OK) ? "agent" : "container", sums[0]);
	return MPI_Finalize();
}`

// mpiFlavour is a build of MPI. It is Debian's unless it has a prefix of its own.
type mpiFlavour struct {
	name                     string
	implementation           training.MPIImplementation
	compiler, mpirun, daemon string
	prefix                   string
}

// image has MPI's programs, and neither bash nor Python. The volumes bring what those programs load as they run.
func (m mpiFlavour) image(t *testing.T) (containertest.Image, []spec.Volume) {
	t.Helper()
	image := containertest.Busybox(t)
	libraries, _ := filepath.Glob("/usr/lib/*-linux-gnu")
	if m.prefix == "" {
		image.Install(t, m.mpirun, "/usr/bin/"+m.mpirun)
		image.Install(t, m.daemon, "/usr/bin/"+m.daemon)
	} else {
		libraries = append(libraries, m.prefix)
		image.Env = []string{"PATH=" + m.prefix + "/bin:/usr/bin:/bin"}
	}
	program := filepath.Join(t.TempDir(), "sum")
	compile := exec.Command(m.compiler, "-o", program, "-x", "c", "-")
	compile.Env = append(os.Environ(), "OMPI_CC=gcc")
	compile.Stdin = strings.NewReader(sumOfRanks)
	if out, err := compile.CombinedOutput(); err != nil {
		containertest.Unavailable(t, "needs MPI's compiler and headers: %s: %v: %s", m.compiler, err, out)
	}
	image.Install(t, program, "/app/sum")
	image.Entrypoint, image.Cmd = []string{m.mpirun}, []string{"--version"}

	var volumes []spec.Volume
	for _, dir := range append(libraries, "/usr/share/openmpi", "/etc/openmpi") {
		volumes = append(volumes, spec.Volume{HostPath: dir, MountPath: dir, ReadOnly: true, Optional: true})
	}
	return image, volumes
}

func TestInContainersMPIStartsItsRanks(t *testing.T) {
	slow.Test(t)
	flavours := []mpiFlavour{{"OpenMPI4", training.OpenMPI, "mpicc.openmpi", "mpirun.openmpi", "orted", ""}}
	if prefix := os.Getenv("SUBSTORM_TEST_OPENMPI5"); prefix != "" {
		flavours = append(flavours, mpiFlavour{"OpenMPI5", training.OpenMPI, prefix + "/bin/mpicc", "mpirun", "prted", prefix})
	}
	if os.Getenv("SUBSTORM_TEST_MPICH") != "" {
		flavours = append(flavours, mpiFlavour{"MPICH", training.MPICH, "mpicc.mpich", "mpiexec.hydra", "hydra_pmi_proxy", ""})
	}
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		for _, m := range flavours {
			t.Run(m.name, func(t *testing.T) {
				image, volumes := m.image(t)
				name := containertest.NewRegistry(t).Add("mpi", image)
				got := runMPIJob(t, runtime, training.MPIJob{Job: job, Implementation: m.implementation,
					Launcher: &training.Replicas{Task: spec.Task{Image: name, Volumes: volumes, Processes: []spec.Process{
						{Name: "entry", Args: []string{"-n", "2", "/app/sum"}},
						// Only the workers' sandboxes have this program.
						{Name: "script", Command: spec.Shell(m.mpirun + " -n 2 ./own-sum")},
						{Name: "hosts", Command: spec.Exec("/etc/mpi/discover_hosts.sh"), Volumes: []spec.Volume{{SandboxPath: training.MPIDir, MountPath: "/etc/mpi"}}},
					}}},
					Worker: &training.Replicas{Count: 2, Task: spec.Task{Image: name, Volumes: volumes, Processes: []spec.Process{
						{Name: "build", Command: spec.Shell("cp /app/sum own-sum")}, {Name: "ranks"},
					}}},
				})
				same(t, []string{
					"entry: rank 0 in job-worker-0's container: 1", "entry: rank 1 in job-worker-1's container: 1",
					"hosts: job-worker-0:1", "hosts: job-worker-1:1",
					"script: rank 0 in job-worker-0's container: 1", "script: rank 1 in job-worker-1's container: 1",
				}, got)
			})
		}
	})
}

func TestRanksOfOpenMPI5OnOneHostReachEachOther(t *testing.T) {
	prefix := os.Getenv("SUBSTORM_TEST_OPENMPI5")
	if prefix == "" {
		t.Skip("set SUBSTORM_TEST_OPENMPI5 to the prefix of an environment that has conda-forge's openmpi")
	}
	source := filepath.Join(t.TempDir(), "sum.c")
	must(t, os.WriteFile(source, []byte(sumOfRanks), 0o600))
	j := startMPIJob(t, training.MPIJob{SlotsPerWorker: 2}, withMPIFrom(prefix+"/bin")+`OMPI_CC=gcc mpicc -o "$DIR/sum" `+source+
		` && mpirun -n 4 "$DIR/sum" >"$DIR/unsorted" && sort "$DIR/unsorted" >"$DIR/out"`, spec.Task{})
	j.wantCode(0)
	same(t, "rank 0 in job-worker-0's agent: 6\nrank 1 in job-worker-0's agent: 6\nrank 2 in job-worker-1's agent: 6\nrank 3 in job-worker-1's agent: 6\n", j.read("out"))
}

// runMPIJob runs a job to its success, and returns the sorted lines of its standard output.
func runMPIJob(t *testing.T, runtime *containertest.Runtime, j training.MPIJob) (lines []string) {
	t.Helper()
	c := clustertest.Connect(t, local.Config{WorkDir: filepath.Join(t.TempDir(), "a path with spaces"), Timing: local.Timing{Second: 200 * time.Millisecond}})
	controller, err := framework.New(framework.Config{
		Client: c.Client, Advertise: c.Advertise, RuntimeEnv: runtime.Env, PollInterval: 100 * time.Millisecond,
		Aurora: framework.Aurora{Role: c.Role, Environment: c.Environment, ContainerRuntime: framework.ContainerRuntime(runtime.Name)},
	})
	must(t, err)
	defer func() { must(t, controller.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	small := spec.Resources{CPU: 0.1, Memory: 256 * spec.MiB, Disk: 64 * spec.MiB}
	j.Launcher.Task.Resources, j.Worker.Task.Resources = small, small
	_, runErr := controller.Run(ctx, build(t, j))
	for line, err := range controller.Logs(t.Context(), "job", framework.LogQuery{}) {
		must(t, err)
		if runErr != nil {
			t.Logf("%s-%d %s: %s", line.TaskRole, line.Index, line.Process, line.Text)
		}
		if line.Stream == realis.Stdout {
			lines = append(lines, line.Process+": "+line.Text)
		}
	}
	must(t, runErr)
	slices.Sort(lines)
	return lines
}
