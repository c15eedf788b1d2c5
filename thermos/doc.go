// Package thermos builds, validates, encodes and decodes the JSON document that
// tells Thermos, Aurora's executor, what to run.
//
// An [Executor] holds a [Task]: named shell commands, the order they run in and
// the resources they need. [Executor.Encode] gives the text for an Aurora task's
// executor data, under the name [ExecutorName], and [Executor.Ports] lists the
// ports that the task must ask the scheduler for.
//
// A Framework makes its own documents. You need this package only to launch jobs through
// package realis, whose TaskConfig.WithThermos takes an Executor.
//
// # Zero values
//
// A field left at its zero value has Thermos's default. Where the wire gives 0 a
// meaning of its own, ask for it by name, with [Unlimited] or [NoWait].
//
// # Templates
//
// Thermos expands double braces in commands, and fails on those it does not
// know. Use [InstanceRef], [HostnameRef], [TaskIDRef], [UserRef] and [PortRef]
// for the references you want, and pass all other text through [Quote].
//
// Thermos has no dependable escape for double braces, and text that is not ASCII depends on the agent's locale.
// A byte that Quote escapes takes four, and the limit on a command's size applies to the quoted form. A
// reference such as {{name}} or {{resources.ram}} gives the nearest such field of the process, the task or the
// job.
//
// # Validation
//
// Thermos meets a bad document only after the task is placed, and then rejects
// it, crashes or stalls. [Executor.Validate] finds those documents beforehand and
// returns a [*FieldError] with the field and the reason.
//
// Besides the limits that the fields state, it refuses these:
//
//   - An unknown reference, double braces around other text, and references or port aliases that loop.
//   - Two processes with one name, an empty command, and a task with only ephemeral and final processes.
//   - An order with a cycle, an unknown name, both regular and final processes, anything after a daemon, or a
//     process that is not ephemeral after one that is.
//   - A MaxConcurrency that daemons can fill while another process waits.
//   - Lifecycle waits of 120 s or more in all, with which Thermos reports KILLED while the task still runs.
//   - A negative number, or a fraction of a second where Thermos counts whole seconds.
//
// # How Thermos runs a process
//
// The environment has only HOME, USER, LOGNAME and PATH, and SIGINT and SIGPIPE are ignored. SIGTERM reaches
// only a process's top shell. After a kill, SIGTERM and the final processes share 60 s in place of
// Task.FinalizationWait. The disk is measured once a minute. No exit code reaches the scheduler, where every
// failure reads "Task failed."
package thermos
