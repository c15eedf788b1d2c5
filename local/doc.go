// Package local is an embedded Aurora scheduler, for one machine and for tests.
// It speaks Aurora's wire protocol, refuses what Aurora refuses, follows its
// task state machine, and runs executor documents as real processes with
// Thermos's semantics. The Thermos observer's paths share its address.
//
// [Start] starts one and [Scheduler.ClientConfig] leads a client to it. In a
// test, package localtest does both and cleans up.
//
// With [Config].Simulate tasks run no process, and with [Config].InMemory as
// well the scheduler runs on the fake time of testing/synctest. A test can lose
// a task, drop a request or a reply, delay a write, hold offers or fail over:
// see the methods of [Scheduler].
//
// The scheduler runs commands as the user who started it. It therefore listens
// on loopback only, refuses requests that a web page could forge, and by
// default serves no other Unix user.
// Its state is in memory, and its tasks die with it.
//
// # Agents and ports
//
// Real tasks all have the host 127.0.0.1. In maintenance calls and queries, an agent's id names that agent, and
// 127.0.0.1 names them all. Ports come from 20480 to 32767, or from elsewhere if the kernel's ephemeral range
// overlaps that, and no two schedulers on a machine give out the same one.
//
// Real tasks share the process's limit on open files. Each counts for 6, and 2 for each of its processes, and
// 64 are kept back. Tasks past the limit stay PENDING.
//
// A task's processes die with it and with the program that hosts the scheduler, even after SIGKILL. On Linux
// they are recognised by an inherited ulimit -x, so one escapes only by leaving its process group and also
// changing that limit or its user. On macOS one escapes by losing its parent and leaving its session, or, if
// the host is killed, its process group.
//
// A simulation holds 100,000 tasks or 60,000 jobs, given enough Agents: by default each takes 25 tasks of one
// CPU. Most of a write's cost is its connection, so set InMemory, which works on real time too.
//
// # Who is served
//
// The scheduler asks the system which Unix user holds the other end of each connection. On Linux, root counts
// as the owner, and so do the owner's ids in /etc/subuid. On macOS the answer comes from lsof. If there is none
// the reply is 503, but the credentials in [Scheduler.ClientConfig] always work. A Host that is not loopback, a
// foreign Origin and a browser's request from another site get 403. A request may have 64 MiB.
//
// # Paths
//
//	/api, /apibeta/METHOD                the scheduler's API, in Thrift and in ordinary JSON
//	/health, /leaderhealth, /offers      as on Aurora
//	/pendingtasks, /maintenance          as on Aurora
//	/tiers, /cron                        as on Aurora
//	/vars.json                           only framework_registered and the task_store counts
//	/j, /logdata, /filedata, /download   the Thermos observer, without its HTML pages
//
// # Aurora's defects
//
// Code that passes here must not be surprised on a cluster, so these behave as they do there:
//
//   - pruneTasks with a query that matches nothing deletes every task, and with an empty set of statuses
//     deletes running ones.
//   - getTasksWithoutConfigs is HTTP 500 if a matching task has no executor.
//   - A cron schedule that never fires is refused, yet its template stays.
//   - createJob checks its key, but stores the tasks under taskConfig.job.
//   - Up to five tasks of a job are matched with agents before any of them counts against a limit constraint.
//     So a limit on an attribute that agents share can be exceeded.
//
// Mesos 1.11 is followed too, in its own words, when a task passes its memory or its disk, a fetch fails or
// takes over a minute, or an agent is lost. As there, the fetcher takes a query string for part of a file's
// name.
//
// # Differences
//
// The manual's docs/local.md has the main ones. These are the rest:
//
//   - A failover holds no election, and the scheduler's own address plays the standby that takes over.
//   - The first check of an SLA drain, and a host's return from maintenance, happen at once.
//   - Every file in a sandbox is the task's own. On a cluster, .logs and each process's directory in it are
//     root's.
//   - In a simulation a missing file is HTTP 410, so that no controller waits for it.
//   - The ipAddr resource is ignored. No agent offers revocable resources, so that tier stays PENDING.
//   - An SLA coordinator is asked only if its URL is on loopback. Any other counts as saying no.
//   - Thermos announces nothing to ZooKeeper, and the observer's usage figures cover only each process's top
//     shell.
package local
