package manifest

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// mpiSpec is what the versions of MPIJob have.
type mpiSpec struct {
	kubeflowSpec
	Roles          *yamldoc.Node `json:"mpiReplicaSpecs"`
	SlotsPerWorker *int          `json:"slotsPerWorker"`
	// given takes the place of Roles.
	given []replica
}

func (r *reader) mpiJob(d *Document) error {
	var s struct {
		mpiSpec
		MainContainer string `json:"mainContainer"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	return r.mpi(d, metadata, s.mpiSpec, training.MPIJob{}, func(rep *replica) error { return r.prepareMPIRole(d, s.mpiSpec, rep, s.MainContainer) })
}

func (r *reader) mpiOperatorJob(d *Document) error {
	var s struct {
		mpiSpec
		MPIImplementation      training.MPIImplementation `json:"mpiImplementation"`
		RunLauncherAsWorker    bool                       `json:"runLauncherAsWorker"`
		LauncherCreationPolicy string                     `json:"launcherCreationPolicy"`
		SSHAuthMountPath       string                     `json:"sshAuthMountPath"`
	}
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	// Both hold: the launcher starts with the gang, and its remote start waits for each worker.
	if p := s.LauncherCreationPolicy; p != "" && p != "AtStartup" && p != "WaitForWorkersReady" {
		return d.errorf("spec.launcherCreationPolicy", "must be AtStartup or WaitForWorkersReady, not %s", yamldoc.Quote(p))
	}
	if s.SSHAuthMountPath != "" {
		d.ignore("spec.sshAuthMountPath")
	}
	s.takeOlderPolicy(d)
	// Upstream's launcher is a batch Job, which retries up to its backoffLimit under either policy.
	retried := s.RunPolicy.BackoffLimit != nil && *s.RunPolicy.BackoffLimit > 0
	limitAsJob(&s.RunPolicy.RunPolicy)
	j := training.MPIJob{Implementation: s.MPIImplementation, RunLauncherAsWorker: s.RunLauncherAsWorker}
	return r.mpi(d, metadata, s.mpiSpec, j, func(rep *replica) error {
		switch policy := rep.RestartPolicy; {
		case policy != "" && policy != training.Never && policy != training.OnFailure:
			return d.errorf(rep.path+".restartPolicy", "must be Never or OnFailure, not %s", yamldoc.Quote(string(policy)))
		case rep.role == "Launcher" && (policy == "" || retried):
			rep.RestartPolicy = training.OnFailure
		}
		return r.prepareMPIRole(d, s.mpiSpec, rep, "")
	})
}

func (r *reader) mpi(d *Document, metadata spec.Metadata, s mpiSpec, j training.MPIJob, prepare func(*replica) error) error {
	if j.SlotsPerWorker = *cmp.Or(s.SlotsPerWorker, new(1)); j.SlotsPerWorker < 1 {
		return d.errorf("spec.slotsPerWorker", "must be at least 1")
	}
	var ranks string
	return r.trainingJob(d, metadata, s.kubeflowSpec, trainingKind{
		field: "spec.mpiReplicaSpecs", roles: []string{"Launcher", "Worker"}, given: s.given, namesWork: true,
		prepare: func(rep *replica) error {
			err := prepare(rep)
			ranks = cmp.Or(ranks, rep.ranksProcess())
			return err
		},
		build: func(job training.Job, roles replicasByRole) (*spec.Framework, error) {
			j.Job, j.Launcher, j.Worker = job, roles["Launcher"], roles["Worker"]
			if j.Launcher != nil && r.canMount(s) {
				mountMPIDir(&j.Launcher.Task)
			}
			if j.Worker != nil && len(j.Worker.Task.Processes) > 0 {
				j.RanksProcess = ranks
			}
			return j.Framework()
		},
	})
}

// canMount reports whether a container with an image can be shown a directory of its sandbox.
func (r *reader) canMount(s mpiSpec) bool {
	return !r.opts.IgnoreImages && cmp.Or(s.Aurora.ContainerRuntime, r.opts.Aurora.ContainerRuntime) != spec.RuntimeMesos
}

// mountMPIDir puts the host file where Kubeflow has it, in each container that has no volume of its own there.
func mountMPIDir(launcher *spec.Task) {
	const at = "/etc/mpi"
	for i := range launcher.Processes {
		p := &launcher.Processes[i]
		if launcher.ImageOf(p) != "" && !slices.ContainsFunc(p.Volumes, func(v spec.Volume) bool { return path.Clean(v.MountPath) == at }) {
			p.Volumes = append(p.Volumes, spec.Volume{SandboxPath: training.MPIDir, MountPath: at, ReadOnly: true})
		}
	}
}

var mpiFile = lazy.Regexp(`(^|[^\w./})-])/etc/mpi/(hostfile|discover_hosts\.sh)\b`)

func (r *reader) prepareMPIRole(d *Document, s mpiSpec, rep *replica, mainContainer string) error {
	if rep.role == "Worker" {
		return prepareMPIWorker(d, rep, mainContainer)
	}
	rep.Template = withContainers(rep.Template, func(container string, n *yamldoc.Node) *yamldoc.Node {
		warnOfSSH(d, rep.path+".template."+container, n)
		if textAt(n, "image") != "" && r.canMount(s) {
			return n // /etc/mpi is mounted
		}
		return withWords(n, func(field, word string) string {
			const dir = "(SUBSTORM_SANDBOX)/" + training.MPIDir
			moved := mpiFile().ReplaceAllString(word, "${1}$$"+dir+"/${2}")
			if moved != word {
				d.warnf(rep.path+".template."+container+"."+field, "/etc/mpi is not mounted, and is replaced here by $%s", dir)
			}
			return moved
		})
	})
	return nil
}

// prepareMPIWorker picks the container in which ranks run, and takes out its sshd.
func prepareMPIWorker(d *Document, rep *replica, mainContainer string) error {
	if rep.Replicas == nil {
		rep.Replicas = new(0)
		d.warnf(rep.path+".replicas", "is not set, which for MPI workers means 0")
	}
	containers := rep.Template.Get("spec.containers")
	if containers.Empty() || containers.Kind != yamldoc.List {
		return nil // for the conversion to refuse
	}
	main := slices.IndexFunc(containers.Items, func(c *yamldoc.Node) bool { return mainContainer == "" || textAt(c, "name") == mainContainer })
	if main < 0 {
		return d.errorf("spec.mainContainer", "the Worker has no container %s", yamldoc.Quote(mainContainer))
	}
	container, at := containers.Items[main], yamldoc.Index(rep.path+".template.spec.containers", main)
	rep.server = textAt(container, "name")

	// With args alone, an image's entry point would have run them.
	_, words := commandLine(container)
	switch edited := withRanksForSSHD(container); {
	case edited != nil:
		d.warnf(at+".command", "starts sshd, which is not run: the ranks start at that point of the script, without ssh")
		container, rep.ownScript = edited, true
	case len(words) > 0 && path.Base(words[0]) == "sshd":
		d.warnf(at+".command", "sshd is not run: ranks start without ssh")
		container = withStandIn(container)
	case slices.ContainsFunc(words, sshd().MatchString):
		return d.errorf(at+".command", "seems to start sshd, which cannot run in a task, in a way that cannot be replaced; "+
			"leave the command out, or start sshd by a plain command in a shell's script")
	case len(words) > 0 || !container.Get("command").Empty():
		rep.ownCommand = true
	default:
		container = withStandIn(container)
	}
	rep.Template = withContainer(rep.Template, main, func(*yamldoc.Node) *yamldoc.Node { return withoutWaitsForSSHD(d, at, container) })
	return nil
}

// withStandIn returns a container whose command only lets it be converted.
func withStandIn(container *yamldoc.Node) *yamldoc.Node {
	standIn := &yamldoc.Node{Kind: yamldoc.List, Line: container.Line, Items: []*yamldoc.Node{scalar(container.Line, "true")}}
	return withKey(withKey(container, "args", nil), "command", standIn)
}

// ranksProcess names the process in which a worker's ranks start.
func (rep replica) ranksProcess() string {
	if rep.ownCommand {
		return "mpi_server" // no container's name has an underscore
	}
	return rep.server
}

// leaveRoomForServer gives an MPI worker the process with no command, in which its ranks will start.
func (rep replica) leaveRoomForServer(task *spec.Task) {
	i := slices.IndexFunc(task.Processes, func(p spec.Process) bool { return p.Name == rep.server })
	if i < 0 || rep.ownScript {
		return
	}
	if !rep.ownCommand {
		task.Processes[i].Command = spec.Command{}
		return
	}
	like := task.Processes[i]
	server := spec.Process{
		Name: rep.ranksProcess(), Image: like.Image, OnAgent: like.OnAgent, Volumes: slices.Clone(like.Volumes), WorkingDir: like.WorkingDir, InImageDir: like.InImageDir,
		Env: maps.Clone(like.Env), EnvFrom: slices.Clone(like.EnvFrom), ExpandVariables: like.ExpandVariables,
	}
	task.Processes = append(task.Processes, server)
	for _, chain := range task.Order {
		if last := len(chain) - 1; chain[last] == like.Name {
			task.Order = append(task.Order, append(slices.Clone(chain[:last]), server.Name))
		}
	}
}
