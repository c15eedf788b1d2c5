package cli

import "github.com/spf13/cobra"

// The manual's page on the command line is generated from these texts, and from those of the commands.

const overview = `Substorm runs multi-role jobs, called Frameworks, on Apache Aurora. It also runs Experiments that
search for their best parameters, Pipelines of stages, and Schedules.

With no --cluster it runs them on this machine, on an embedded scheduler. All commands share a
state directory, so one terminal can read or stop what another runs. With --server, or after
'substorm login', they work through a team's server.

FILE is a spec, or - for standard input. NAME is name or namespace/name.
Each shared flag has a variable: --state-dir is SUBSTORM_STATE_DIR.

Exit status: 0 success; 1 the work failed, was stopped or was rejected by its queue;
2 bad usage or spec; 3 cluster, state or server unreachable, or token refused; 130 interrupted.`

// helpTopics returns what 'substorm help' explains besides the commands.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{
		{Use: "clusters", Short: "Clusters", Long: clustersHelp},
		{Use: "exit-status", Short: "Exit status", Long: exitStatusHelp},
		{Use: "json", Short: "JSON output", Long: jsonHelp},
		{Use: "names", Short: "Names and runs", Long: namesHelp},
		{Use: "running", Short: "Running, interrupting and running again", Long: runningHelp},
		{Use: "variables", Short: "Variables", Long: variablesHelp},
	}
}

const clustersHelp = `--cluster takes one of these:

  http://aurora1:8081            a scheduler, or several with commas between them
  zk://zk1,zk2/aurora/scheduler  the leader that ZooKeeper names
  devcluster                     an entry of clusters.json
  embedded                       a scheduler inside the command's own process, which is the default

clusters.json is read from $AURORA_CONFIG_ROOT, or else /etc/aurora, and from ~/.aurora, which wins.

A Framework remembers its cluster. Later commands use it without --cluster, and refuse another.
They also reuse the observer's port, the user name, the Kerberos settings and the paths of the
password and TLS files, as run, submit or serve last gave them for that cluster. A password,
--proxy and --tls-insecure are never kept. A Framework that was submitted with no --cluster gets
that of the first serve to take it.

On the embedded scheduler, sandboxes are under sandboxes in the state directory, and each run's
SUBSTORM_SHARED_DIR is under shared, as NAME-UID. On a 'substorm local' that directory is in $TMPDIR.
'substorm gc' frees both once their runs have been removed. The embedded scheduler is polled
every 50ms, or by serve every 250ms.

On a cluster, the container runtime uses the home of the role's Unix user for images and logins.
--runtime-env changes that, as in --runtime-env HOME=/var/cache/images, or names a DOCKER_HOST.
Anyone can read these values in a job, so an address with credentials is refused.`

const exitStatusHelp = `The commands exit with these statuses. 'substorm aurora --help' has those of plain jobs.

  - 0 is success. It is also what serve and local give when SIGTERM ends them.
  - 1 is a verdict, and no other trouble gives it. From run, retry and wait, it means that the work
    failed, was stopped or was deleted. From submit and wait, it can mean that a queue rejected the
    work. From doctor, it means that plain jobs do not run, and from endpoints --wait-for, that the
    work ended first.
  - 2 is bad usage or a bad spec. That includes a name, trial, task or file that is not there, another
    cluster than the Framework's, a second run of it, and a change that the queues or the server refuse.
  - 3 means that the cluster, an observer, the state or the server cannot be used, or that the
    credentials or the token were refused.
  - 130 means that the command was interrupted.`

const jsonHelp = `With -o json, standard output has only JSON, and all text goes to standard error.

  validate, submit          each object, with its defaults
  run, retry, wait          each final object; from retry --dry-run, the plan
  status                    the object
  stop, delete, suspend, resume, scale, restart, rollback, trigger
                            the object
  list, runs                a list of objects, without the statuses of their tasks
  plan                      a list of plans
  render                    a list of Aurora jobs, as without the flag
  logs                      one object for each line
  fetch, backup             path and bytes
  endpoints                 a list; with --watch, one change on each line
  report                    the task attempts, the trials or the stages
  queues                    a list of trees, one for each cluster
  gc                        runs, directories, bytes, databaseBytes and dryRun
  copy-state                runs, unfinished, store and setAside
  token create              the token's details, and its secret as token
  token list, token revoke  a list; revoked
  login, logout             server, and from login also user
  doctor                    the report
  local                     url, workDir and open

A Framework that collects metrics has them in status.metrics. An object's status.explanation has
its phase, what it waits for, its failure and its outdated tasks. list leaves out both.`

const namesHelp = `A NAME is name or namespace/name, and can be that of an object of any kind. It can also be that
of a trial, a stage or a firing, which 'substorm list --trials' shows.

Running a finished name again begins its next run, and keeps the earlier ones with their output and
files. A name by itself means its latest run. status, logs, fetch and report read another with
--run N, and every command takes NAME#N. A run of an Experiment has its trials as they then were.

A name keeps its last 10 runs, or as many as --kept-runs last said. On a real cluster, the agents
decide how long a sandbox lasts. delete removes all the runs of a name.

A spec with metadata.generateName gets a new name each time, which run and submit print. validate
and render show xxxxx for its random part. So the same command never takes such work up after a
hang-up or a crash. Add --name with the name that it was given, or give it a --request-key from the start.

An Experiment cannot be suspended, resumed, scaled, restarted or rolled back. Stop it, and submit it
with other counts. Stopping it kills the unfinished trials and keeps the results, and if it goes on
those trials run again. run and wait exit 0 if it has succeeded, even if some trials failed.`

const runningHelp = `Before anything is recorded, 'substorm run' checks every document of the file. On a cluster it also
checks, within 6 s, that the scheduler answers and takes the credentials, with writes that change
nothing. If the account may not schedule cron jobs, it says that the guarantees are weaker. An outage
after that only pauses the work.

On the embedded scheduler it refuses what could never run there:

  - a task that is larger than an agent, counting its executor's 0.25 CPUs and 128 MiB
  - GPUs that the agents lack
  - a constraint that no agent meets, or a limit that needs more agents
  - a gang behind a barrier that the agents cannot hold at once
  - an image under the container runtime mesos

The documents of one file run side by side. A terminal shows live progress for each task role, and a
pipe gets plain lines. More than 32 Frameworks share one bar, and their output is shown only with
--show-output. When many tasks end at once, run prints 20 of them every 10 s, and a count of the other
failures. A failure ends, on standard error, with the task, its host and code, its attempts and its
last output.

This is what happens when the command is interrupted:

  - Ctrl-C or SIGTERM stops the tasks, with their grace period.
  - A second one, over 0.3 s later, leaves at once. On the embedded scheduler it kills the tasks. On a
    cluster it says what may still run, and 'substorm stop' finishes the job.
  - A hang-up or a closed pipe leaves the tasks on a cluster running. On the embedded scheduler it
    stops them, since they cannot outlive the command.
  - After SIGKILL or a crash, the tasks on a cluster go on. On the embedded scheduler they die, and
    count as lost.
  - After Ctrl-Z the tasks go on, and nothing new starts until the command is continued. A task that
    succeeds meanwhile keeps its true time, which is what a deadline goes by.
  - With no room for its output, the command warns, drops what does not fit, and carries on. With no
    room for the state it pauses, and a Ctrl-C takes effect once it can be recorded.

This is what the same command does when it is given again:

  - If every document has finished, as after a Ctrl-C, it runs them all again. An Experiment goes on
    from its results.
  - If some are unfinished, it takes those up, and shows the last 100 lines of their tasks' output. The
    others are not run again, and their outcomes count in the exit status.
  - It starts afresh the documents that a hang-up stopped on the embedded scheduler. If a Framework was
    being stopped, it finishes the stop and then starts that afresh too.
  - If the file or the flags differ from what was submitted, it lists the fields that differ, changes
    nothing, and exits 2. A later scale or suspend is no difference. To apply a change, give submit only
    that document, since it runs complete ones again.
  - If a serve drives the work, it exits 2, so follow the work with wait. A live serve takes over from a
    run that is hung up or killed. Through a server, run follows the work.
  - It does not repeat a document that its ttlSecondsAfterFinished has removed, because it keeps the
    outcome under receipts in the state directory until the whole file has finished. If such a document
    ended over ten minutes ago while no run followed it, its outcome is unknown and the exit status is 1.`

const variablesHelp = `The shared flags, and those that say how a spec is read or size the embedded scheduler, each have a
variable: --state-dir is SUBSTORM_STATE_DIR. The flag wins. The variable of a flag that can be
repeated has one value on each line, and the flags add to those.

A flag that could have no effect is refused. Examples are a default that every spec of the file
overrules, a --volume that no pod mounts, credentials with no cluster, and certificates for a plain
HTTP address. A variable is never refused for that, since it is meant for many commands.

These variables have no flag:

  SUBSTORM_PASSWORD        the password for --username
  SUBSTORM_TOKEN           the token for a server, in place of that of 'substorm login'
  HTTP_PROXY, HTTPS_PROXY  a proxy; credentials go by plain HTTP only through one that --proxy names
  XDG_STATE_HOME           the folder that holds the default state directory
  AURORA_CONFIG_ROOT       the folder of clusters.json and australis.yml, in place of /etc/aurora
  NO_COLOR, TERM=dumb      turn off colour, and live progress too

On the embedded scheduler, the container runtime gets those of these that are set and hold no credentials:

  Every runtime  HOME, XDG_RUNTIME_DIR, XDG_CONFIG_HOME, XDG_DATA_HOME, XDG_CACHE_HOME
  Apptainer      APPTAINER_CACHEDIR, APPTAINER_TMPDIR, APPTAINER_CONFIGDIR
  Podman         CONTAINERS_CONF, CONTAINERS_STORAGE_CONF, CONTAINERS_REGISTRIES_CONF, REGISTRY_AUTH_FILE
  Docker         DOCKER_HOST, DOCKER_CONTEXT, DOCKER_CONFIG, DOCKER_CERT_PATH, DOCKER_TLS_VERIFY
  Proxies        HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, also in lower case`
