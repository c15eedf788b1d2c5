package training

import (
	"cmp"
	"embed"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// MPI's remote start has a part on each side of a container's wall. On the agent, remote_start.py
// does the network and the authentication. Where the user's programs run, small sh scripts talk to it:
//
//	launcher:  mpirun → rsh.sh → mpi_relay  ⇒  worker:  mpi_listener → ranks.sh → MPI's daemon
const (
	remoteStart = "substorm-rsh"

	relayProcess    = "mpi_relay"
	listenerProcess = "mpi_listener"
	serverProcess   = "mpi_server"
	checkProcess    = "mpi_check"

	// mountedBin is where an entry point finds the remote start, since nothing can be added to its PATH.
	mountedBin = "/opt/substorm-mpi"
)

//go:embed mpi/*.sh mpi/*.py
var mpiScripts embed.FS

// addScripts puts those that both roles need in MPIDir, and one more.
func addScripts(task *spec.Task, own string) {
	for _, name := range []string{"remote_start.py", "rsh.sh", own} {
		content, _ := mpiScripts.ReadFile("mpi/" + name) // it is embedded
		if name == "rsh.sh" {
			name = "bin/" + remoteStart
		}
		task.Files = append(task.Files, spec.File{Path: MPIDir + "/" + name, Executable: true, Content: content})
	}
}

// inMPIDir returns the shell's word for a file there, from any working directory.
func inMPIDir(name string) string { return `"$SUBSTORM_SANDBOX/` + MPIDir + "/" + name + `"` }

// helper returns a process that runs remote_start.py on the agent. The task's directory and variables may be meant for its image.
func helper(name, before, args string) spec.Process {
	return spec.Process{Name: name, OnAgent: true, WorkingDir: ".", Command: spec.Shell(
		"PATH=$PATH:/usr/local/bin:/usr/bin:/bin; " + before + "exec python3 -I " + inMPIDir("remote_start.py") + " " + args,
	)}
}

// remoteStartVariables tell each mpirun what to call in place of ssh. Open MPI takes a list, in which its daemons must find one too.
func remoteStartVariables(program, list string) map[string]string {
	return map[string]string{
		"OMPI_MCA_plm_rsh_agent": list, "PRTE_MCA_plm_ssh_agent": list, "HYDRA_LAUNCHER_EXEC": program, "I_MPI_HYDRA_BOOTSTRAP_EXEC": program,
	}
}

// spellOut gives a task Processes and an Order that mean what it meant, so that more can be added.
func spellOut(task *spec.Task) {
	if len(task.Processes) == 0 {
		task.Processes, task.Command, task.Args = taskspec.Processes(task), spec.Command{}, nil
	}
	if task.Order != nil {
		return
	}
	var chain []string
	for _, p := range task.Processes {
		if !p.Daemon && !p.Ephemeral && !p.Final {
			chain = append(chain, p.Name)
		}
	}
	if task.Order = [][]string{}; len(chain) > 1 {
		task.Order = append(task.Order, chain)
	}
}

// launchIn lets the launcher's processes call mpirun. Sidecars and final processes are left as they are.
func launchIn(task *spec.Task) {
	if len(task.Processes) == 0 && task.Command.IsZero() && task.Image == "" {
		return // for validation to refuse
	}
	addScripts(task, "launch.sh")
	spellOut(task)
	variables := map[string]string{}
	for i := range task.Processes {
		p := &task.Processes[i]
		if p.IsSidecar() || p.Final {
			continue
		}
		maps.Copy(variables, p.Env)
		task.Order = append(task.Order, []string{relayProcess, p.Name})
		p.EnvFrom = slices.Insert(p.EnvFrom, 0, spec.EnvSource{Path: MPIDir + "/env"})
		if !p.Command.IsZero() || task.ImageOf(p) == "" {
			p.Command = launching(p.Command)
			continue
		}
		p.Volumes = append(p.Volumes, spec.Volume{SandboxPath: MPIDir + "/bin", MountPath: mountedBin, ReadOnly: true})
		env := remoteStartVariables(mountedBin+"/"+remoteStart, remoteStart+":"+mountedBin+"/"+remoteStart)
		maps.DeleteFunc(env, func(name, _ string) bool { return task.Env[name] != "" || task.Roster.Env[name] != remoteStart })
		p.Env = withDefaults(p.Env, env)
	}

	// Validation allows only names that the shell takes as they are.
	names := strings.Join(slices.Sorted(maps.Keys(variables)), " ")
	relay := helper(relayProcess, inMPIDir("launch.sh")+" --hydra "+names+" && ", "--relay "+names)
	relay.Daemon, relay.Ephemeral, relay.MaxFailures, relay.MinDuration = true, true, new(3), new(1)
	relay.StartupCheck = &spec.HealthCheck{
		Command: spec.Shell("[ -p " + inMPIDir("calls") + " ]"), IntervalSeconds: new(1), InitialIntervalSeconds: new(300),
	}
	task.Processes = append(task.Processes, relay)
}

// checkUseOfWorkers ends a launcher with a process that speaks up if no worker was used. That
// fails the job if mpirun was called, unless the launcher has slots in which all the ranks may have fitted.
func (j MPIJob) checkUseOfWorkers(launcher *spec.Task) {
	if len(launcher.Processes) == 0 {
		return // for validation to refuse
	}
	args := "--check"
	if j.RunLauncherAsWorker {
		args += " --has-slots"
	}
	check := helper(checkProcess, `[ "$SUBSTORM_EXIT_CODE" = 0 ] && [ ! -e `+inMPIDir("worker-used")+" ] || exit 0; ", args)
	check.Final = true
	launcher.Processes = append(launcher.Processes, check)
}

// launching makes a launcher's command run with the remote start on its PATH.
func launching(c spec.Command) spec.Command {
	switch {
	case len(c.Args) > 0 && c.Shell == "":
		return spec.Command{Args: append([]string{"/bin/sh", "-c", "exec " + inMPIDir("launch.sh") + ` --run "$@"`, "sh"}, c.Args...)}
	case len(c.Args) > 0 || strings.TrimSpace(c.Shell) == "":
		return c // for validation to refuse
	}
	// It stays on the script's first line, so that the shell's messages count lines as the user does.
	return spec.Shell("PATH=$(" + inMPIDir("launch.sh") + " --path) || exit; " + c.Shell)
}

// servesRanks reports whether a process's script runs ServeRanks, whose dollar sign may have been escaped.
func servesRanks(p spec.Process) bool {
	_, call, _ := strings.Cut(ServeRanks, "$")
	return strings.Contains(p.Command.Shell+strings.Join(slices.Concat(p.Command.Args, p.Args), " "), call)
}

// serveIn makes a worker take the launcher's commands.
func (j MPIJob) serveIn(b *builder, task *spec.Task) {
	addScripts(task, "ranks.sh")
	task.Roster.Files = withDefaults(task.Roster.Files, templates{MPIDir + "/launcher": sole("launcher", "sandbox") + "\n"})
	isIdle := func(p spec.Process) bool { return p.Command.IsZero() && len(p.Args) == 0 }
	if own := taskspec.Processes(task)[0]; len(task.Processes) == 0 && !isIdle(own) && !servesRanks(own) {
		task.Processes = []spec.Process{own, {Name: serverProcess}}
		task.Command, task.Args, task.Order = spec.Command{}, nil, [][]string{}
	}
	spellOut(task)

	var idle []*spec.Process
	for i, p := range task.Processes {
		if (isIdle(p) || servesRanks(p)) && p.Name == cmp.Or(j.RanksProcess, p.Name) {
			idle = append(idle, &task.Processes[i])
		}
	}
	b.require(len(idle) > 0 || j.RanksProcess == "", b.field+".Worker", "has no process %.60q without a command, which RanksProcess names", j.RanksProcess)
	b.require(len(idle) > 0, b.field+".Worker", "has processes, so one of them must have no command, to start the ranks")
	b.require(len(idle) < 2, b.field+".Worker", "has several processes with no command, so RanksProcess must name the one that starts the ranks")
	if len(idle) != 1 {
		return
	}
	server := idle[0]
	if isIdle(*server) {
		server.Command = spec.Shell(". " + inMPIDir("ranks.sh"))
	}
	// The listener starts with the server, so a request that it accepts does not wait for an init container.
	for _, chain := range task.Order {
		if at := slices.Index(chain, server.Name); at > 0 {
			task.Order = append(task.Order, []string{chain[at-1], listenerProcess})
		}
	}
	task.Processes = append(task.Processes, helper(listenerProcess, "", "--listen"))
}
