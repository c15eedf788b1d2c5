package training

import (
	"cmp"
	"strconv"

	"github.com/substorm-dev/substorm/framework/spec"
)

// MPIJob is a job whose Launcher runs mpirun, which starts the ranks in the workers without
// ssh. It succeeds when the Launcher does, unless mpirun ran every rank in the Launcher while
// the workers stood idle. RestartPolicy defaults to Never.
//
// The agents need python3, and an image only sh and MPI. The workers must be able to reach the Thermos observer
// on the launcher's agent: a worker runs a command only if its hash is in the launcher's sandbox.
type MPIJob struct {
	Job
	// Launcher is one task, and is required.
	Launcher *Replicas
	// Worker needs no command, and its image's entry point is not run. A Command or Args that it has run beside the
	// ranks. If it has Processes, the ranks run in one with neither, and get its image, volumes and variables.
	Worker *Replicas
	// RanksProcess names that process, where more than one has no Command and no Args. It may
	// instead name one whose script runs [ServeRanks].
	RanksProcess string

	// SlotsPerWorker is 1 when zero.
	SlotsPerWorker int
	// Implementation decides the form of the file hostfile in [MPIDir]. It is OpenMPI when empty.
	Implementation MPIImplementation
	// RunLauncherAsWorker gives the launcher slots too, as it has in a job with no workers.
	RunLauncherAsWorker bool
}

// MPIImplementation names a family of mpirun.
type MPIImplementation string

// The implementations.
const (
	OpenMPI  MPIImplementation = "OpenMPI"
	MPICH    MPIImplementation = "MPICH"
	IntelMPI MPIImplementation = "Intel"
)

// MPIDir is the directory in a launcher's sandbox that holds hostfile and discover_hosts.sh, as /etc/mpi does in Kubeflow.
const MPIDir = ".mpi"

// ServeRanks is the shell command that starts a worker's ranks as the launcher asks, and never ends. A script
// runs it where it would run sshd -D, so that the ranks find what the script has prepared.
const ServeRanks = `/bin/sh "$SUBSTORM_SANDBOX/` + MPIDir + `/ranks.sh"`

// Framework returns the job as a Framework.
func (j MPIJob) Framework() (*spec.Framework, error) {
	b := newBuilder(kind{"spec.mpiReplicaSpecs", "mpi-port", Never}, j.Job,
		role{"Launcher", j.Launcher, true}, role{"Worker", j.Worker, false})
	b.require(j.Launcher != nil, b.field+".Launcher", "is required, with one replica")
	b.require(j.RunPolicy.FinishTimeoutSeconds == nil, "spec.runPolicy.finishTimeoutSeconds", "has no meaning in an MPIJob, whose ranks end with mpirun; remove it")
	b.require(j.SlotsPerWorker >= 0, "spec.slotsPerWorker", "must not be negative")
	if b.err != nil {
		return nil, b.err
	}
	b.succeedWith(spec.FirstTask, "launcher")
	b.set("launcher", templates{"K_MPI_JOB_ROLE": sole("launcher", "FC_TASKROLE_NAME")})
	b.set("worker", templates{"K_MPI_JOB_ROLE": "{{FC_TASKROLE_NAME}}"})
	j.describeWorkers(b)
	launchIn(&b.Spec.TaskRole("launcher").Task)
	if workers := b.Spec.TaskRole("worker"); workers != nil {
		j.serveIn(b, &workers.Task)
		j.checkUseOfWorkers(&b.Spec.TaskRole("launcher").Task)
	}
	return b.finish()
}

// describeWorkers tells the launcher who the workers are and how to start a command in them.
func (j MPIJob) describeWorkers(b *builder) {
	// An image's mpirun may not be of the family that the job names, so each family is given a host file.
	slots, forOpenMPI, forHydra := strconv.Itoa(cmp.Or(j.SlotsPerWorker, 1)), MPIDir+"/hostfile", MPIDir+"/hostfile.hydra"
	switch j.Implementation {
	case "", OpenMPI:
	case MPICH, IntelMPI:
		forOpenMPI, forHydra = MPIDir+"/hostfile.openmpi", MPIDir+"/hostfile"
	default:
		b.require(false, "spec.mpiImplementation", "must be OpenMPI, MPICH or Intel, not %.60q", j.Implementation)
	}
	b.set("launcher", remoteStartVariables(remoteStart, remoteStart))
	b.set("launcher", templates{
		// Open MPI 4 reads the first of each pair, and Open MPI 5 the second.
		"OMPI_MCA_orte_default_hostfile": forOpenMPI, "PRTE_MCA_prte_default_hostfile": forOpenMPI,
		"OMPI_MCA_orte_set_default_slots": slots, "PRTE_MCA_prte_set_default_slots": slots,
		"OMPI_MCA_orte_keep_fqdn_hostnames": "true", "PRTE_MCA_prte_keep_fqdn_hostnames": "true",

		"HYDRA_LAUNCHER": "rsh", "HYDRA_HOST_FILE": forHydra,
		"I_MPI_HYDRA_BOOTSTRAP": "rsh", "I_MPI_HYDRA_HOST_FILE": forHydra, "I_MPI_PERHOST": slots,
	})

	// Each worker goes by a name of its own: mpirun would take two on one host for one, or for itself.
	lines := func(before, after string) (text string) {
		if j.RunLauncherAsWorker || j.Worker == nil {
			text = before + "localhost" + after + "\n"
		}
		if j.Worker != nil {
			text += "{{each worker}}" + before + "{{FC_POD_NAME}}" + after + "\n{{end}}"
		}
		return text
	}
	files := templates{
		forOpenMPI:                    lines("", " slots="+slots),
		forHydra:                      lines("", ":"+slots),
		MPIDir + "/discover_hosts.sh": "#!/bin/sh\n" + lines("echo ", ":"+slots),
		MPIDir + "/workers":           "",
	}
	if j.Worker != nil {
		files[MPIDir+"/workers"] = "{{each worker}}{{FC_POD_NAME}} {{host}} {{port}}\n{{end}}"
	}
	launcher := &b.Spec.TaskRole("launcher").Task.Roster
	launcher.Files = withDefaults(launcher.Files, files)
}
