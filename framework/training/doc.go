// Package training makes plain Frameworks of Kubeflow's kinds of training job:
// [TFJob], [PyTorchJob], [MPIJob], [XGBoostJob], [MXJob], [JAXJob] and [PaddleJob].
//
// Fill in a kind and call its Framework method. The result waits at a barrier until
// every task is placed, gives each task the variables that Kubeflow would, succeeds
// by the kind's rule, and restarts as a unit. It shares nothing with its input, and may
// be amended before it is submitted. The package does no I/O.
//
// An error is a [*spec.FieldError]. Its path is that of a Kubeflow manifest for a rule of
// the kind, and that of the Framework for a fault in a task. To read manifests, use package manifest.
//
// # Variables
//
// Beyond those that docs/training.md lists, a PyTorchJob with a Master has PET_MASTER_ADDR, PET_MASTER_PORT and
// PET_NODE_RANK. Its WORLD_SIZE is the tasks times nprocPerNode, if that is a number. An elastic one has
// PET_RDZV_BACKEND, PET_RDZV_CONF and PET_LOCAL_ADDR, and where they are set PET_RDZV_ID, PET_MAX_RESTARTS and
// PET_STANDALONE. Worker 0 serves its rendezvous. An XGBoostJob's WORKER_PORT is a worker's own, and worker 0's on the master.
//
// # MPI
//
// mpirun calls substorm-rsh in place of ssh. The part that uses the network stays on the agent, as the launcher's
// sidecar mpi_relay and the worker's process mpi_listener. Small sh scripts in the image talk to them through named
// pipes in the sandbox, so an image needs only MPI, sh, cat, env, ln, mkdir, mkfifo, mktemp, mv and rm. The launcher's
// sidecars and final processes cannot call mpirun. On Linux, an mpirun that starts within the launcher's sandbox
// starts the ranks at the same place in each worker's sandbox.
//
//   - Open MPI is told not to bind ranks to cores, may run as root, and keeps its ranks to loopback on the embedded
//     scheduler. Your own settings win.
//   - Open MPI 5's daemons need a network interface other than loopback. Where tasks share a host, its ranks see
//     SLURM_JOBID, SLURM_NODEID and SLURMD_NODENAME, because only these give each daemon a host name of its own.
//   - MPICH and Intel MPI copy the launcher's variables to the ranks, except those that identify a task. From an entry
//     point, MPICH copies only those of the spec. Intel MPI is told so by .mpiexec.conf in the sandbox, unless you bring that file.
//   - Under Apptainer, ranks get UCX_TLS=^cma and UCX_POSIX_USE_PROC_LINK=n unless you set them, because two workers on
//     one host cannot read each other's memory.
//
// When the launcher has succeeded, its final process mpi_check fails the job with code 210 if mpirun was called and
// used no worker. It only warns under RunLauncherAsWorker, or if it did not see mpirun called. A call through the PATH
// is always seen, and any other is seen on Linux unless it ends within moments.
//
// # What MPI's remote start trusts
//
// A job's configuration and sandbox are public on Aurora, so neither holds a secret. For each command, the launcher
// draws a random token and keeps it in memory. It writes the SHA-256 of the token, the worker's name and the command to
// its own sandbox, and sends the worker the token and the command. The worker asks the Thermos observer on the
// launcher's agent whether that hash is there, and runs the command once. A launcher that is refused for a minute fails.
//
// So reading the hash gives no token, and overhearing a request allows only that command, in that worker, once. The
// scheme trusts the controller and the observer, the network between them and the workers, and whoever can write to
// the launcher's sandbox. It encrypts nothing. Someone who takes a worker's port before the worker does can fail the job.
package training
