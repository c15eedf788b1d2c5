// Package sim holds only tests: a seeded simulation of the real engine, policy and
// in-memory store against a model of Aurora, on fake time. It checks the
// promises of docs/guarantees.md. The same seed always gives the same trace.
//
//	go test ./framework/internal/sim                                        # 1,000 seeds, and the planted faults
//	go test ./framework/internal/sim -run TestSimulation -seeds 20000 -v    # -from picks the first; -v counts what happened
//	go test ./framework/internal/sim -run TestSimulation -seed 42           # the trace of one seed
//	go test ./framework/internal/sim -run TestMutants -mutants -timeout 1h  # faults in the real source
//
// A world is one seed. Its plan picks the Frameworks and the kinds of fault. A
// process is a controller; it reaches the model scheduler through a faulty network,
// and the store through a faulty wrapper. A run is one Framework from submission to
// removal, with the ground truth about its jobs and an oracle's books, against which
// every request and every Save is checked.
//
// # What happens
//
// A seed has one to three Frameworks, or in one seed of five up to nine, in queues. Two seeds in three shrink
// the engine's thresholds, so that a few tasks are polled as thousands are. Faults strike for up to 90 seconds,
// and then everything must converge.
//
//   - A controller crashes before or after any Save or request, pauses, shuts down, loses its claims, stays
//     away for days, has wrong credentials, or takes its scheduler with it. A standby or a second run competes
//     with it.
//   - Calls to the store fail or are slow, before or after they take effect. The disk fills, a record is
//     damaged, or a backup is restored.
//   - Requests are lost, late or duplicated. Replies are lost, slow or HTTP 500.
//   - The scheduler fails over, queues its writes, is read in mid-write, prunes, refuses jobs, denies cron
//     calls, or fires a fence.
//   - Tasks exit in every way, and are lost, partitioned, preempted, drained, restarted, killed, throttled, or
//     slow to place or to die. Their observer is late, refuses connections or never answers.
//   - In one seed of four a program classifies failures. It is slow, fails, panics or answers nonsense.
//   - The user scales, adds and removes task roles, stops, suspends, resumes, deletes, and uses a name again.
//   - Specs have every policy, dependency, deadline and barrier, the deciding roles of training jobs, and the
//     rules of batch Jobs.
//   - Queues have a max or dipping offers, guarantees, agents that are too small, priorities, growth and
//     reloads.
//
// Some seeds have more, and a flag gives it to every seed that can have it: services that are updated,
// restarted and rolled back (-services); arrays whose parallelism changes (-arrays); retries of finished runs
// (-retries); and up to three replicas with leases, late commits and clocks 10 s apart (-replicas).
//
// # What is checked
//
//   - The five guarantees hold, with only their stated conditions as excuses. Nothing is sent before it is
//     stored.
//   - Each Aurora task is counted at most once, with its true code, time and log tail, and no launched instance
//     goes uncounted. A program is shown each failure as it was, and none is counted without its answer.
//   - Retries, counts and verdicts agree with the oracle, which shares no code with the policy.
//   - Outcomes are also judged as a user would, from the spec and from when each process really exited. Once
//     the deciding commands have ended, this alone judges the verdict. It passes over an attempt that was
//     scaled or stopped, or of which Aurora has pruned a record.
//   - A quarter of the seeds have only faults that must not matter, and specs that do not depend on time. Each
//     is run again with no faults, and must give the same verdicts and counts. So must a restore, which
//     launches nothing again.
//   - No timer fires early. Retries and write-offs fire to the millisecond, and the others within a few polls,
//     also while another Framework is in trouble.
//   - A task's end is noticed within a few polls or, if it can hide, by the next comparison of ids. No query
//     has a slow shape.
//   - Aurora never has more of a Framework than its queue has charged, and an idle queue reads zero. Nothing is
//     admitted beyond a max nor, while no fault misleads the controller, beyond the cluster.
//   - What fits does not wait idle, and the oldest gang is passed for starvation.delay at most. Only a borrower
//     whose room is needed, or a stalled grower, is preempted, at no cost to its retries and never for work
//     that no agent can hold. Only what is not allowed or can never fit is rejected.
//   - Services have no oracle. No update leaves more than maxUnavailable down, replaces what nobody asked for,
//     counts a restart or repeats a success. A bad version fails no Framework, and every update ends on the
//     right version.
//   - An array never passes its cap, and its free slots are refilled. A retry keeps only what really succeeded,
//     and launches none of it again.
//   - A leader whose lease has run out steps down within a poll interval, and a sound standby leads within 15
//     s.
//   - Every Framework ends, every fence is removed, and an idle controller makes no query.
//   - Every kind of fault, and every listed path through the code, occurs at least once. Only a run of over
//     1,000 seeds checks that.
//
// To show that the checks can fail, faults are planted in two ways. Some are wrappers of the controller's
// store, client, limits or queues, and run with every go test. The others are the mutants, which are edits to
// the real policy and engine.
//
// # What is left out
//
// The HTTP client, the SQL stores, Thermos and the barrier's server have tests of their own. Tasks never fail
// to launch, and which of its failures a gang names is not judged. The queues are two leaves that share CPU;
// package queueing checks nesting, limits and the choice of victims against a model. Seeds with skewed clocks
// have no activeDeadlineSeconds, and are held only to the five guarantees, the queues' max, the arrays' caps,
// takeovers, convergence and their twins without faults.
package sim
