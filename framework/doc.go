// Package framework runs multi-role jobs on Apache Aurora.
//
// A [Framework] is a set of TaskRoles with retry and completion policies. A
// [Controller] turns it into Aurora jobs, polls their tasks and enforces the
// policies. [Controller.Run] is the short path:
//
//	client, err := realis.New(realis.Config{Cluster: "http://aurora.example.com"})
//	controller, err := framework.New(framework.Config{Client: client})
//	final, err := controller.Run(ctx, f)
//
// A service calls [Controller.Serve] once and [Controller.Submit] for each
// Framework. With a store from package sqlstore, the process can die at any moment
// and the next one carries on, and other processes can submit, read and stop
// Frameworks through the same store.
//
// # Packages
//
// The manual's docs/library.md is the guide to building a service. These packages, under framework unless they
// say otherwise, go with this one:
//
//	spec                          the types of specs and statuses, their defaults, and the completion codes
//	manifest                      reads spec files, and Kubernetes's manifests
//	sqlstore, pgstore             keep the state in SQLite or in PostgreSQL
//	training                      makes Frameworks of Kubeflow's training jobs
//	experiment, pipeline          run many Frameworks, to tune parameters or as stages
//	schedule                      runs work at set times
//	queue                         shares a cluster among teams
//	explain, report               say why work waits or has failed, as data or as a page
//	server, dashboard, remote     the HTTP API, its pages and its client
//	telemetry                     Prometheus's metrics, and health checks
//	frameworktest                 tests your program on fake time
//	doctor                        tries a cluster
//	takeup, strays                go on with an interrupted batch; stop jobs whose state is lost
//	realis, thermos, local        at the top: the Aurora client, its executor's documents, the embedded scheduler
//
// # Aliases
//
// Most types here are aliases, so that one import is enough. For each field and method,
// ask go doc about the type that the alias names:
//
//	go doc github.com/substorm-dev/substorm/framework/spec Task
//	go doc github.com/substorm-dev/substorm/framework/internal/service LogQuery
//
// # Names
//
// Methods name a Framework as "name" in the default namespace, or as
// "namespace/name". A name can be used again once its Framework is complete. "name#2"
// means its second run, and [Ref] gives a name that keeps meaning the same Framework.
//
// What was submitted is stored apart from what Stop, Suspend, Resume, Scale and Rollback have asked since, and
// Get shows the two together. Each change raises Metadata.Generation. So if you read a Framework, edit it and
// submit it, and it has changed or finished in between, you get [ErrConflict] and undo nothing.
//
// The Service's Watch reports each run apart, so tell objects by their UID. It says nothing of one whose labels
// no longer meet its selector.
//
// # Contexts
//
// Cancelling a context never kills a task, except that of [Controller.Run].
//
// Requests and log records carry the values of a context, though work in the background outlives it. A read,
// such as Logs, carries its own. The launches, kills and job reads of what was given to Run, Start or Adopt
// carry that call's, also for its children. Those of what was only submitted carry Serve's, and so does all
// that Frameworks share: the polls of an Aurora role, the queues and the removal of fences.
//
// # Request keys
//
// A submission with a Metadata.RequestKey is safe to repeat. The repeat returns the first request's run, even
// if that has finished or has a generated name, and does not call Config.OnSubmit. A key also protects a change
// to an unfinished run, so a late repeat cannot undo a later change. The object that you read back has no key,
// so to find work by an id of your own, add a label.
//
// A repeated Start or Run takes up an unfinished run that no live controller drives. If another drives it,
// Start returns it, and Run waits for it and takes over if that controller dies.
//
// # Classifying failures
//
// Config.Classify is asked about every task that Aurora shows as failed, lost or killed. It is not asked about
// a task that the controller itself has ended, a job that Aurora refused, or a task whose end Aurora does not
// show: one that has vanished, was written off, died with an in-process scheduler, or is blamed by its gang
// while it is still dying. Failure.Output is left empty if it cannot be read within 20 s.
//
// A failure has no outcome until it has its answer, and the two are stored together. The order of the answers
// decides nothing, since a verdict waits for the answers about all failures that may have come before it. A
// stop, a suspension, a scaling, a queue's preemption and Close do not wait. A task whose failure still has no
// answer then ends as a running one would.
//
// Only backoffLimit, the deadline and the fifth failure to launch in a row end Transient retries. A Transient
// task runs again alone, except in these cases:
//
//   - In a gang, all tasks start again, and the answer about the first failure decides.
//   - If the task's retry policy retries nothing, and the Framework has one that does, a barrier, or a limit
//     constraint on that role, the failure counts towards the completion policy. If it ends the attempt, the
//     whole Framework is retried.
//   - Aurora replaces a lost, preempted or drained task at once. If the task is retried alone, that replacement
//     is adopted and Classification.Delay does not apply. Otherwise it is killed.
//
// Each Framework has up to 16 calls at a time, the earliest failures first. Failures are judged without a call
// once 16 calls in a row have run out of time for their Framework. So they are while it has 16 calls left
// running that ignore their context, or the Controller has 1,000. Stats.ClassifyErrors counts the failures that
// got no answer.
package framework
