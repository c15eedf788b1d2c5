// Package realis is a client for the Apache Aurora scheduler, versions 0.22 to 0.27.
//
// Make a [Client] with [New], describe a [Job] whose task comes from [TaskConfig.WithThermos], and
// launch it with [Client.CreateJob] or [Client.StartUpdate]. The manual's docs/client.md shows that,
// and docs/migration.md maps gorealis to this package.
//
// [New] takes a URL, several URLs, a ZooKeeper address or an entry of
// clusters.json. The [Client] finds the leader, follows it through a failover, and
// is safe for concurrent use. Jobs, tasks and updates are plain structs, checked
// when they are sent. [Client.Raw] gives the generated Thrift types to those who
// need them.
//
// # Failures
//
// A write that gets no definite reply is not sent again, unless a second copy can
// do no harm. So a failed call is of one of four kinds:
//
//   - [ErrInvalid]: the client refused it, and sent nothing.
//   - [*SchedulerError]: the scheduler refused it.
//   - [ErrUnavailable]: no leader answered, and nothing changed.
//   - [ErrOutcomeUnknown]: the write may have been applied, or may yet be.
//
// Ending a context stops the call, never the work that it asked for. Printing an
// error with %+v adds the call stack.
//
// # What is sent again
//
// A request that provably was not applied is retried for Config.RetryFor: after no connection, HTTP 307, 308 or
// 429, Aurora's own 503 page, or ERROR_TRANSIENT. A failover is about 15 s of those. A refused certificate, or
// a status such as 400 or 404, is an [ErrUnavailable] at once.
//
// A timeout, a broken connection, HTTP 408, 502 or 504, and a proxy's 503 prove nothing. A read is then sent
// again. So are these calls, of which a second or late copy does no harm:
//
//	abortJobUpdate, pulseJobUpdate, snapshot, performBackup,
//	triggerExplicitTaskReconciliation, triggerImplicitTaskReconciliation
//
// [Client.StartUpdate] looks for its effect instead. Every other write fails with [ErrOutcomeUnknown]. So does
// a write that is answered with ERROR, because the scheduler changes its memory before it writes its log, and
// rolls nothing back.
//
// Each write opens its own connection, so that one which the scheduler has closed cannot put it in doubt.
//
// # Credentials
//
// Credentials go only to the schedulers that Config.Cluster or ZooKeeper names, and to a redirect's target that
// has proved to be the leader. A redirect from HTTPS to HTTP is never followed. If Config.TLS is set, or
// ZooKeeper has named an HTTPS leader, a leader that it names as HTTP gets no credentials. A URL with a
// password in it is refused, and error pages are never quoted.
//
// # Nothing means nothing
//
// Aurora takes an empty list to mean everything. Here, killing no instances kills
// none, and a [Query] with an empty list matches no task.
//
// # Monitoring
//
// [Client.Tasks] and [Client.JobSummaries] give whole records, in order. A program
// that asks often, or about thousands of tasks, should use [Client.PollTasks] and
// [Client.PollJobs], which read only what tells of a change.
//
// # Waiting
//
// The Wait methods poll until a job, an update or a host reaches a state. They
// outlast an outage, fail with [ErrEnded] once the state is out of reach, and
// return what they last saw. Only their context limits them. [Client.Sandbox]
// reads a task's logs and files from the Thermos observer.
//
// Aurora prunes all but a job's newest 100 ended tasks after an hour. A wait remembers the tasks that it saw,
// and cannot know of those that were pruned before it began. [Client.StartCron] returns before the run's tasks
// exist, so read the earlier tasks first, and pass them to [Client.WaitStarted].
//
// The observer learns of a new task up to 5 s late, and until then its files are [ErrNotFound].
package realis
