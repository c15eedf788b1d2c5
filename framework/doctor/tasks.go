package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const probeFile = "doctor.txt"

func (e *examination) succeeding(ctx context.Context) outcome {
	return e.run(ctx, e.framework("plain", framework.Task{Command: framework.Shell("echo here >" + probeFile)}))
}

func (e *examination) failing(ctx context.Context) outcome {
	return e.run(ctx, e.framework("exit", framework.Task{Command: framework.Shell(fmt.Sprintf(`echo "user=$(id -un)"; exit %d`, reportCode))}))
}

// unknownUser explains a task that Thermos or Mesos would not start for want of its Unix user.
func (e *examination) unknownUser(o outcome) (check Check, is bool) {
	if o.ended == nil || !slices.ContainsFunc([]string{"user does not exist", "No such user"}, func(s string) bool { return strings.Contains(o.why(), s) }) {
		return check, false
	}
	role := e.config.Aurora.Role
	return o.failure().missing("the Unix user "+role).advise("Add the user %s to every agent, or choose a --role that is a user there.", role), true
}

// lostReport explains a task whose health check could not carry its exit code.
func lostReport(o outcome) Check {
	return o.failure().missing("an executor that runs health checks as the role's user").advise(
		"Exit codes travel in Thermos's health check, which must be able to enter the sandbox. Leave the scheduler's -executor_user as root, "+
			"and take --execute-as-user, --nosetuid and --nosetuid-health-checks out of its -thermos_executor_flags. "+
			"If that is so already, see .logs/main/0/stderr in the sandbox of %s.", o.task.AuroraTaskID)
}

func (e *examination) tryJobs(ctx context.Context) Check {
	o := e.succeeding(ctx)
	if check, is := e.unknownUser(o); is {
		return check
	}
	switch {
	case o.succeeded():
		return works("a task ran on %s and succeeded", o.task.Host)
	case o.endedWith(spec.CodeSetupFailed), o.endedWith(spec.CodeNoExitCode) && strings.Contains(o.why(), "Failed health check"):
		return lostReport(o)
	case o.endedWith(spec.CodeNoExitCode):
		return o.failure().advise("Agents need the Thermos executor, /bin/bash and coreutils. See the stderr of the task's Mesos sandbox.")
	}
	return o.failure()
}

func (e *examination) tryUser(ctx context.Context) Check {
	o, role := e.failing(ctx), e.config.Aurora.Role
	if check, is := e.unknownUser(o); is {
		return check
	}
	switch name := o.said("user"); name {
	case "":
		return skipped("no task has said who it is")
	case role:
		return works("tasks on %s run as %s", o.task.Host, name)
	default:
		return works("tasks on %s run as %s, although the role is %s", o.task.Host, name, role)
	}
}

func (e *examination) tryExitCodes(ctx context.Context) Check {
	switch o := e.failing(ctx); {
	case o.endedWith(reportCode):
		return works("a task exited with %d, and that code arrived", reportCode)
	case o.endedWith(spec.CodeSetupFailed), o.endedWith(spec.CodeNoExitCode):
		return lostReport(o)
	case o.succeeded():
		return fails("a task on %s exited with %d, and was reported as a success", o.task.Host, reportCode).missing("thermos_executor").advise(
			"The scheduler's -thermos_executor_path must name Thermos.")
	default:
		return o.failure()
	}
}

func (e *examination) tryObserver(ctx context.Context) Check {
	o := e.succeeding(ctx)
	if !o.succeeded() {
		return skipped("no task has left a file to read")
	}
	// An observer learns of a task some seconds late, so this may go past the timeout, but not past a cancellation.
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})()
	sandbox := e.client.Sandbox(o.task.Host, o.task.AuroraTaskID)
	var unknown error
	_, err := sandbox.Download(reading, probeFile, io.Discard)
	for errors.Is(err, realis.ErrNotFound) && e.pause(reading) {
		unknown = err
		if _, err = sandbox.Download(reading, probeFile, io.Discard); err != nil && reading.Err() != nil {
			err = unknown
		}
	}
	switch {
	case err == nil:
		return works("a task's file was read from %s", o.task.Host)
	case errors.Is(err, realis.ErrNotFound):
		return fails("%v", err).missing("--mesos-root").advise(
			"The observer's --mesos-root must be the agent's --work_dir, and --observer-port must be the observer's. Until then, logs, fetched files and metrics cannot be read.")
	}
	return fails("%v", err).missing("thermos_observer", "--observer-port").advise(
		"Run thermos_observer on every agent, in a UTF-8 locale, and give its port as --observer-port. This machine must resolve and reach %s. "+
			"Until then, logs, fetched files and metrics cannot be read.", o.task.Host)
}

func (e *examination) tryRoute(ctx context.Context) Check {
	f := e.framework("route", framework.Task{Command: framework.Shell("true")})
	f.Spec.Barrier = &framework.Barrier{TimeoutSeconds: new(int(e.patience / time.Second))}
	o := e.run(ctx, f)
	check := o.failure()
	switch {
	case o.succeeded():
		return works("a task on %s reached this process and passed a barrier", o.task.Host)
	case o.ended == nil && o.task.AuroraStatus == string(realis.StatusStarting):
		check = fails("the task on %s had not reached this process after %v", o.task.Host, e.Timeout)
	case !o.endedWith(spec.CodeTransientFailure) && !o.endedWith(spec.CodeTransientConflict) && !o.cannotListen():
		return check
	}
	return check.missing("--advertise").advise("Give --advertise HOST[:PORT] an address of this machine that agents can reach, with a port that is free and open. " +
		"Barriers, training jobs and files over 4 kB need it.")
}

func (e *examination) tryFetch(ctx context.Context) Check {
	const flag = "-enable_mesos_fetcher"
	// Every agent has this file, so the check depends on no server.
	const uri = "file:///bin/bash"
	o := e.run(ctx, e.framework("fetch", framework.Task{Command: framework.Shell(fetchScript), Fetch: []framework.Fetch{{URI: uri, OutputFile: "fetched"}}}))
	_, err := e.checkJob(ctx, func(t *realis.TaskConfig) { t.Fetch = []realis.FetchURI{{URI: uri}} })
	noFetcher := refusal(err) != nil
	switch lacks := strings.Fields(o.said("missing")); {
	case noFetcher && o.endedWith(spec.CodeJobRefused):
		return o.failure().missing(flag).advise("Start the scheduler with %s=true.", flag)
	case o.endedWith(spec.CodeFetchFailed):
		return o.failure().missing("curl").advise("Install curl, tar and gzip on every agent.")
	case !o.endedWith(reportCode):
		return o.failure()
	case o.said("fetched") != "yes":
		return fails("%s was not in the sandbox on %s", uri, o.task.Host)
	case len(lacks) > 0 && !slices.Equal(lacks, []string{"unzip"}):
		return fails("%s lacks %s", o.task.Host, strings.Join(lacks, ", ")).missing(lacks...).advise("Install %s on every agent, in a directory of the tasks' PATH.", strings.Join(lacks, ", "))
	default:
		var advice []string
		if len(lacks) > 0 {
			advice = append(advice, "Extracting a zip archive needs unzip on the agents.")
		}
		if noFetcher {
			advice = append(advice, "URIs that only Mesos can fetch, such as hdfs://, need the scheduler's "+flag+"=true.")
		}
		return works("a task on %s got a file, and has curl, tar and gzip", o.task.Host).advise("%s", strings.Join(advice, " "))
	}
}

// spread puts a probe's two tasks on different agents, and reports whether the offers allow that.
func (e *examination) spread(f *framework.Framework) bool {
	apart := f.Clone()
	task := &apart.Spec.TaskRoles[0].Task
	task.Constraints = map[string]framework.Constraint{"host": {Limit: 1}}
	maps.Copy(task.Constraints, e.Constraints)
	jobs, err := framework.Render(apart)
	if err != nil || task.Constraints["host"].Limit != 1 {
		return false
	}
	if room, _ := realis.TasksThatFit(jobs[0].Task, e.offers); room < 2 {
		return false
	}
	f.Spec = apart.Spec
	return true
}

func (e *examination) trySharedDir(ctx context.Context) Check {
	if e.SharedDir == "" {
		return skipped("no directory was named").advise("Give --shared-dir a directory that all agents mount.")
	}
	// The spec's own sharedDir would be made where it is missing, and left there.
	f := e.framework("shared", framework.Task{
		Command: framework.Shell(sharedScript),
		Env:     map[string]string{"DIR": e.SharedDir, "PATIENCE": strconv.Itoa(int(2 * e.patience / time.Second))},
	})
	f.Spec.TaskRoles[0].TaskNumber = new(2)
	apart := e.spread(f)
	o := e.run(ctx, f)
	var hosts []string
	for _, task := range o.tasks {
		hosts = append(hosts, task.Host)
	}
	hosts = slices.Compact(hosts)
	where := strings.Join(hosts, " and ")
	switch problem := o.said("problem"); {
	case o.succeeded() && (apart || len(hosts) > 1):
		return works("tasks of two agents, on %s, saw each other's files in %s", where, e.SharedDir)
	case o.succeeded():
		return works("two tasks on %s saw each other's files in %s", where, e.SharedDir).advise(
			"Both ran on one host. Trying two takes free agents that differ in the attribute host.")
	case problem == "missing":
		return fails("%s has no directory %s", o.task.Host, e.SharedDir).missing(e.SharedDir).advise("Mount it at that path on every agent.")
	case problem == "unwritable":
		return fails("tasks on %s cannot write in %s", o.task.Host, e.SharedDir).missing("permission to write in "+e.SharedDir).advise(
			"Mount it for writing, and let the user %s write there.", e.config.Aurora.Role)
	case problem == "alone" && slices.ContainsFunc(o.tasks, func(t spec.TaskAttemptStatus) bool { return t.RunTime.IsZero() }):
		return skipped("its two tasks did not run at the same time").advise("Try again when the agents have room for both, or with a longer --timeout.")
	case problem == "alone":
		return fails("tasks on %s do not see each other's files in %s", where, e.SharedDir).missing("a shared file system at " + e.SharedDir).advise(
			"Mount one file system, such as an NFS export, at that path on every agent.")
	}
	return o.failure()
}

var runtimes = []framework.ContainerRuntime{spec.RuntimeApptainer, spec.RuntimePodman, spec.RuntimeDocker}

func (e *examination) tryRuntime(ctx context.Context) Check {
	chosen, wanted := cmp.Or(e.config.Aurora.ContainerRuntime, spec.RuntimeAuto), runtimes
	if chosen == spec.RuntimeMesos {
		return skipped("only an image can show whether Mesos runs it").advise("Give --image.")
	} else if chosen != spec.RuntimeAuto {
		wanted = []framework.ContainerRuntime{chosen}
	}
	args := []string{"-c", runtimesScript, "runtimes", strconv.Itoa(int(2 * e.patience / time.Second)), strings.Trim(fmt.Sprint(wanted), "[]")}
	for _, name := range slices.Sorted(maps.Keys(e.config.RuntimeEnv)) {
		args = append(args, name+"="+e.config.RuntimeEnv[name])
	}
	o := e.run(ctx, e.framework("runtime", framework.Task{Command: framework.Exec("/bin/bash", args...), Resources: framework.Resources{Memory: 256 * spec.MiB}}))
	if !o.endedWith(reportCode) {
		return o.failure()
	}
	var findings, lacks []string
	for _, runtime := range wanted {
		said := cmp.Or(o.said(string(runtime)), "gave no answer")
		if findings = append(findings, fmt.Sprintf("%s %s", runtime, said)); !strings.HasPrefix(said, "works") {
			lacks = append(lacks, string(runtime))
		}
	}
	detail := fmt.Sprintf("on %s, %s", o.task.Host, strings.Join(findings, "; "))
	switch spare := o.said("home"); {
	case len(lacks) == len(wanted):
		return fails("%s", detail).missing(lacks...).advise(
			"For images, every agent needs %s on the tasks' PATH, usable by the user %s.", strings.Join(lacks, " or "), e.config.Aurora.Role)
	case spare != "":
		return works("%s", detail).advise("The user cannot write in its home, so images and logins are kept in %s. --runtime-env HOME=DIR names another place.", spare)
	}
	return works("%s", detail)
}

func (e *examination) tryImage(ctx context.Context) Check {
	if e.Image == "" {
		return skipped("no image was named, so no registry was contacted").advise("Give --image to pull one and run it.")
	}
	command := framework.Shell(fmt.Sprintf(`[ -z "$SUBSTORM_IGNORE_IMAGES" ] || exit %d`, reportCode))
	o := e.run(ctx, e.framework("image", framework.Task{Image: e.Image, Command: command, Resources: framework.Resources{Memory: 256 * spec.MiB}}))
	switch check := o.failure(); {
	case o.succeeded():
		return works("%s ran on %s", e.Image, o.task.Host)
	case o.endedWith(reportCode):
		return skipped("the scheduler was started with --ignore-images, so the task ran without its image")
	case o.ended == nil && o.task.AuroraStatus == string(realis.StatusStarting):
		return check.advise("The image may still have been on its way. Give a longer --timeout, or a smaller image.")
	case o.endedWith(spec.CodeImageNotFound):
		return check.missing(e.Image).advise("Check the name and the tag in --image.")
	case o.endedWith(spec.CodeImagePullRefused):
		return check.missing("a login at the registry").advise("Log the user %s in to the registry on every agent.", e.config.Aurora.Role)
	case o.endedWith(spec.CodeImagePullFailed):
		return check.missing("a route to the registry").advise("Agents must reach the registry. A proxy goes in --runtime-env https_proxy=URL.")
	case o.endedWith(spec.CodeNoContainerRuntime):
		return check.missing("a container runtime").advise("See the check %q.", ContainerRuntime)
	case o.ended != nil && e.config.Aurora.ContainerRuntime == spec.RuntimeMesos:
		return check.missing("--container-runtime").advise("Most versions of Mesos cannot run an image under Thermos. Install a runtime on the agents, and give --container-runtime auto.")
	case o.endedWith(spec.CodeContainerNotStarted):
		return check.advise("The image needs bash or sh, and the runtime must be able to start containers as the user %s.", e.config.Aurora.Role)
	default:
		return check
	}
}
