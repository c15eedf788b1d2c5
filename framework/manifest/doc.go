// Package manifest reads spec files, in YAML or JSON, with one or several documents in each. They may be
// native Frameworks, Experiments, Pipelines and Schedules, or manifests of FrameworkController, Kubeflow's
// training jobs, Katib's Experiments, and batch/v1 Jobs and CronJobs. Trial makes the Framework of one trial.
//
// Reading is strict. A fault gives an *Error that names the file, the line and the field, and
// whose Faults has all the file's others. What it returns is ready to submit: defaults are
// set, the spec is valid, and the files that it names have been captured. What
// could not be carried over as written is in each Document's Warnings.
//
// A pod's claims and Secrets become the paths on the agents that Options gives, and
// the ConfigMaps of the same file become its task's files and variables.
//
// ReadQueuesFile reads the queues of package queue from a file in the format of YuniKorn.
//
// A service that reads other people's specs should set Options.NoLocalFiles.
//
// # How a file is read
//
// A file's faults are reported together, up to 100, before anything starts. A fault in its syntax comes alone, and so
// may one that leaves nothing to check, such as a missing kind.
//
//	job.yaml:8: spec.taskRoles[0].task.comand: unknown field; did you mean "command"?
//
// These are the rules:
//
//   - The encoding is UTF-8, with or without a byte-order mark, or UTF-16 with one. Lines may end in LF, CRLF or CR.
//   - Documents are separated by "---", and empty ones are skipped. A list of documents, bare or of the kind List, also
//     works. Two documents that are run cannot have one name.
//   - A document that starts with {" or [{" is JSON, in which comments and trailing commas are allowed. Any other is YAML.
//   - Unknown and duplicate keys are errors, and case matters. A key at the top that starts with "x-" is ignored, and so
//     is a place for anchors. The status is ignored too, so the output of "substorm status -o json" is a spec.
//   - Aliases and merges work within a document. Two merges in one map cannot give the same key. Tags other than
//     YAML's basic ones are errors.
//   - Text stays as written: true, no, 1.10, 007 and 0x10 reach a process as those characters.
//   - Numbers may be quoted, and 3.0, 1e3, 1_000 and 0x10 are whole numbers. 010 is an error, since the versions of YAML
//     disagree about it. So are NaN, infinity, an overflow, and a fraction in a count.
//   - A boolean is true, yes, on, false, no or off, in any case, quoted or not.
//   - YAML needs quotes around a value that starts with {{, !, *, &, # or [, that holds ": " or " #", or that has a comma
//     within braces. Text that YAML would take away whole, as in "COLOUR: #ff0000", is an error.
//   - Curly quotes around an unquoted key or value, or a no-break space at either end of one, are errors. Within a
//     command they stay as they are.
//   - A field that is null, ~ or empty is the same as one that is left out. So an order with nothing after its colon is
//     list order, unlike an empty list.
//   - In YAML, a null in a map of text such as env, or in a list of text such as command, is the text as written. Nothing
//     at all is the empty string in the map, and an error in the list. Any other null item or value is an error, as every
//     one is in JSON.
//
// # Changing a field as the file is read
//
// The flag --set PATH=VALUE, which is Options.Set in Go, changes or adds a field of any kind of document. The path has
// the file's own names.
//
//	spec.taskRoles[0].taskNumber=3               changes a field
//	spec.taskRoles[0].task.env.LR=0.10           adds a field, and the maps that lead to it
//	spec.taskRoles[0].task.args=[--fast, "a b"]  gives a list
//	spec.taskRoles[0].task.files[2]=extra.py     adds an item, since the index is the one after the last
//	spec.runPolicy=null                          removes a field, so that it has its default
//	metadata.labels.example.com/team=vision      sets a label whose key has a dot
//	metadata.generateName=try-                   takes the place of the file's name
//
// The field gives the value its type, so LR stays the text 0.10, and in a map of text null is a word. A value that
// starts with a bracket, a brace or a quote is read as YAML, and any other is taken as it stands. What follows labels,
// annotations, nodeSelector, limits or requests is one key. Elsewhere, write a key with a dot as ["a.b"] or a\.b.
//
// Settings are made in order, and the result is checked as if the file had said it. They apply to every document that is
// run, and so must fit each one. They leave a ConfigMap alone, and change one use of a YAML anchor and not the others.
// The flag --name, which is Options.Name, is refused when there are several documents to run.
//
// # Limits
//
//   - A file has at most 4 MiB and 1,000 documents, so remove the status from a large Framework's JSON before you read
//     it back. It may nest 64 levels deep, and a key has at most 512 bytes.
//   - With its aliases expanded, a file has at most 500,000 values and 16 MiB of text.
//   - A Framework has at most 1,000 task roles, 250,000 tasks and 1,000 failure rules.
//   - Its scripts take about 6 kB for a process, or 20 kB with an image, and more for the command and the variables.
//     They may take 1 MiB for one task, 128 MiB for one task of each role, and 8 GiB for all tasks. A role that has a
//     limit constraint may take 256 MiB for all its tasks.
//   - Its regular expressions together have at most 16 KiB, and 20,000 characters and classes once each {N} is written out.
//   - A task has at most 100 processes or 99 containers, 100 ports, 1,000 files of 64 MiB in all, and 1,000 roster files.
//     A process has at most 1,000 sources in envFrom.
//   - In a pod, $(VAR) may give 131,071 bytes in one argument or variable, and 16 MiB in a file.
//   - A trial template has at most 2,000 placeholders, and 4 MiB of values in their places.
//   - A queue file has at most 100 partitions, and the same limit on its regular expressions as a Framework.
//
// # Rarer rules for Kubernetes
//
// The guide to moving from Kubernetes has the main rules. These hold for a pod too:
//
//   - A ConfigMap may stand anywhere in the file. It serves the documents of its namespace, or all of them if it names
//     none. Of its modes, only the permission to execute is kept.
//   - A hostPath of the type DirectoryOrCreate or FileOrCreate is made as the task's user. One of another type than it
//     names fails the task with code 210.
//   - A mount may lie within a ConfigMap of the file. Within any other volume that is read-only, the directory to mount
//     it on must exist on the agents.
//   - A subPathExpr cannot choose among the keys under the secret root. In a projected volume with several sources,
//     one that is under that root needs items.
//   - Every container has the agent's /dev/shm, so a volume in memory at that path needs no mount.
//   - A nodeName, or kubernetes.io/hostname in a nodeSelector, means the agent attribute host. The selector
//     kubernetes.io/os: linux always holds.
//   - A fieldRef can read Kubeflow's labels job-name, replica-type, replica-index, operator-name and job-role; a Job's
//     job-name, controller-uid, job-completion-index, job-index-failure-count and job-index-ignored-failure-count; and
//     Katib's experiment and trial. It is refused for job-role where only worker 0 would have that, and for
//     replica-index in MPI's workers under runLauncherAsWorker.
//   - In a podFailurePolicy, a condition that every failed pod has, such as Ready with the status False, matches every
//     failure. Initialized is refused, and any other but DisruptionTarget never matches.
//
// In an MPI worker's script, "sshd -D" becomes the command that starts the ranks, and any other start of sshd does the
// same in the background. Commands on sshd's own files, such as "ssh-keygen -A", are dropped, and so are the probes and
// the postStart hook that wait for sshd. A worker that names sshd in any other way is refused.
//
// Earlier versions of a kind keep the defaults that they had:
//
//   - The cleanPodPolicy is Running in a TFJob, and All in an MXJob.
//   - In an MPIJob, any failure restarts the job, up to backoffLimit times, which is 6 by default. In v1alpha1, the
//     launcher has the one template's command, and the workers have its resources. Its gpus are shared out by
//     gpusPerNode, or with a warning by 8.
//   - Katib's rawTemplate may use .Experiment, .Trial and .NameSpace, with and range over .HyperParameters, their .Name
//     and .Value, and a test of .Name with eq.
//   - In any version, the fields of runPolicy that once stood directly in a training job's spec still may. If runPolicy
//     has the same field, that one wins, with a warning.
package manifest
