package sim

import "testing"

// mutants are edits to the real source, each with the check that must catch it.
// Where seeds reach a fault too seldom, that is a test which spells the case out.
var mutants = []mutant{
	{
		"a retry does not wait for its predecessor", guarantee1, "policy/task.go",
		"s.isRetryDue(t) && !s.mayBeActive(t)", "s.isRetryDue(t)",
	},
	{
		"Aurora's replacement is taken to run the present spec", versions, "policy/observe.go",
		"t.AttemptStatus.AuroraTaskID, t.AttemptStatus.StartTime = next.ID, was.StartTime",
		"t.AttemptStatus.AuroraTaskID, t.AttemptStatus.StartTime = next.ID, was.StartTime\nt.AttemptStatus.TaskVersion.Generation = s.r.Framework.Metadata.Generation",
	},
	{
		"a lost task with no successor yet is taken for the end", guarantee2, "policy/observe.go",
		"!t.Status.Terminal() || getsReplaced(t) && l.child(t.ID) == nil", "!t.Status.Terminal()",
	},
	{
		"an accepted kill is taken for the end", guarantee2, "policy/jobs.go",
		"state == record.Killed && active == nil:", "state == record.Killed:",
	},
	{
		"look, then send again", guarantee3, "policy/jobs.go",
		"s.setJobState(job, record.Fencing)", "s.setJobState(job, record.Fenced)",
	},
	{
		"a pruned job is taken for one that never ran", guarantee3, "policy/jobs.go",
		"job.RequestTime.Before(read.KeptSince)", "false",
	},
	{
		"any ended task vouches for a launch in doubt", guarantee3, "poll/retention.go",
		"since = async.Sooner(since, oldest)", "if !oldest.IsZero() {\nsince = async.Sooner(since, wanted)\n}",
	},
	{
		"a task that was found ended is launched again", ranTwice, "policy/found.go",
		"if isUnclaimed(job.Instances[i]) && (t.State", "if job.Instances[i] == record.Unclaimed && (t.State",
	},
	{
		"a vanished task is taken for a success", guarantee4, "policy/observe.go",
		"outcomeOf(spec.CodeVanished,", "outcomeOf(spec.CodeSucceeded,",
	},
	{
		"the end of an attempt overwrites outcomes", guarantee4, "policy/task.go",
		"case t.AttemptStatus.CompletionStatus == nil:", "default:",
	},
	{
		"a claim that is refused is ignored", guarantee5, "engine/claim.go",
		"err = e.Session.Claim(e.ctx, d.key)", "_ = e.Session.Claim(e.ctx, d.key)",
	},
	{
		"a release that failed is not repeated", convergence, "engine/claim.go",
		"e.unreleased[key] = true", "",
	},
	{
		"a leader saves without its claim on the cluster", guarantee5, "engine/leader.go",
		"return []string{e.clusterClaim()}, func() {", "return nil, func() {",
	},
	{
		"the store takes a step from a controller that has lost its claim", guarantee5, "store/session.go",
		"if err := s.check(t, key); err != nil {\n\t\treturn nil, err\n\t}", "",
	},
	{
		"a deposed leader publishes", guarantee5, "store/queues.go",
		"return s.check(t, ServeClaim(cluster))", "return nil",
	},
	{
		"a launch is sent without a look at the claim", guarantee5, "engine/act.go",
		"if err := d.checkClaim(); err != nil {\n\t\t\treturn result, err\n\t\t}", "",
	},
	{
		"a slow Save holds up the other Frameworks", timers, "engine/engine.go",
		"mayBeLoading := e.storeCalls", "if e.leader.saves > 0 {\nreturn now.Add(e.PollInterval)\n}\nmayBeLoading := e.storeCalls",
	},
	{
		"a grant that comes during a Save is not charged", withinMax, "admission/account.go",
		"if acct.news != taken {", "if news := acct.news; news != taken {\ndefer func() { acct.news = news }()\n}\nif acct.news != taken && a.closed {",
	},
	{
		"a failed Save is acted on", storedFirst, "engine/step.go",
		"saved()\n\t\t\tif err != nil {", "saved()\nif err != nil && len(s.out.Launches) == 0 {",
	},
	{
		"a fence's own run is taken for the task", counting, "poll/read.go",
		"return ownerOf(&t) != r.key.uid", "return false",
	},
	{
		"a partition is written off by an old read", "TestAnOldReadWritesNoPartitionOff", "policy/observe.go",
		"s.due(at) && !s.readBegun.Before(at)", "s.due(at)",
	},
	{
		"a verdict does not wait for a failure whose sandbox is being read", verdicts, "poll/inquiry.go",
		"in.AsOf = async.Sooner(in.AsOf, q.asOf)", "_ = async.Sooner(in.AsOf, q.asOf)",
	},
	{
		"a verdict does not wait for the program's answer", verdicts, "poll/inquiry.go",
		"finding.Asked && finding.Answer == nil || ", "",
	},
	{
		"the program's answer needs the fancy policy", retries, "policy/retry.go",
		"p.FancyRetryPolicy || hasProgramsType(outcome)", "p.FancyRetryPolicy",
	},
	{
		"a store that fails is taken for a program that fails", counting, "poll/question.go",
		"if store.IsDamage(storeErr) {", "if store.IsDamage(storeErr) || storeErr != nil {",
	},
	{
		"an exit in the four seconds before a success is forgiven", honestSuccess, "policy/forgive.go",
		"cameAfter := !at.Before(end.Add(-clockSlack))", "end = end.Add(-incidentWindow)\ncameAfter := !at.Before(end)",
	},
	{
		"a success does not wait for news of earlier failures", honestSuccess, "policy/finishing.go",
		"heard := f.StartTime.Add(newsDelay + stopping)", "heard := f.StartTime.Add(0 * stopping)",
	},
	{
		"a task in its grace is taken to have kept to its time limit", honestSuccess, "engine/exits.go",
		"failure != nil || err != nil", "failure == nil && err != nil",
	},
	{
		"a peer's failure is forgiven however late", honestSuccess, "policy/forgive.go",
		" && !at.After(cause.Add(peerGrace))", "",
	},
	{
		"a success is dated by when Aurora heard of it", honestFailure, "policy/forgive.go",
		"if !exit.IsZero() {", "if exit.Equal(s.Now) {",
	},
	{
		"a success stops every other task", workFinished, "policy/finishing.go",
		"if s.isAwaited(t) {\n\t\t\tawaited = append", "if false {\n\t\t\tawaited = append",
	},
	{
		"a task is cut off in silence", workFinished, "policy/finishing.go",
		"s.finishedOutcome(awaited)", "s.finishedOutcome(nil)",
	},
	{
		"a tolerated failure kills its siblings", workFinished, "policy/dependency.go",
		"return s.afterOtherWork(failure, blocked)", "return failure",
	},
	{
		"every attempt runs every role", resultsKept, "policy/attempt.go",
		"s.keepResults(&previous, results)", "_ = results",
	},
	{
		"a resume takes back a suspension that nobody has seen", timers, "policy/verdict.go",
		"(s.spec.RunPolicy.Suspend || since)", "s.spec.RunPolicy.Suspend && (since || !since)",
	},
	{
		"one retry too many", retries, "policy/retry.go",
		"counted < p.MaxRetryCount", "counted <= p.MaxRetryCount",
	},
	{
		"the latest verdict wins", verdicts, "policy/verdict.go",
		"b.at.Before(a.at)", "b.at.After(a.at)",
	},
	{
		"a verdict does not wait for the other jobs", verdicts, "policy/verdict.go",
		"return !s.readUpTo(v.at) && !s.readUpTo(noticed)", "return noticed.IsZero()",
	},
	{
		"timers wait for other news", timers, "engine/step.go",
		"d.wakeBy(s.out.Wake)", "",
	},
	{
		"equal counts are taken for proof", verdicts, "poll/read.go",
		"case s.ids == nil:", "case s.ids == nil && j.counts == s.counts[key.job]:\nj.asOf = s.begun\ncase s.ids == nil:",
	},
	{
		"a decision waits for the usual poll by ids", timers, "poll/poll.go",
		" && !slices.ContainsFunc(members, (*Freshness).needsIDs)", "",
	},
	{
		"no ids are compared", hiddenFound, "poll/snapshot.go",
		"[2]string{t.ID, string(t.Status)}", "string(t.Status)",
	},
	{
		"a poll by counts leaves out the transient tasks", timers, "poll/snapshot.go",
		"return s != realis.StatusRunning &&", "return s == realis.StatusInit &&",
	},
	{
		"a poll that shows no change leads to no step", timers, "poll/read.go",
		"(f.behind || f.undecided)", "f.undecided",
	},
	{
		"fences stay", fencesRemoved, "engine/fence.go",
		"err := cluster.DescheduleCron(ctx, key)", "var err error",
	},
	{
		"a Framework with no jobs is polled", quiet, "poll/poll.go",
		"return len(f.recordJobs()) > 0 || f.search == searchNeeded", "return true",
	},
	{
		"an update counts only the tasks that it has taken down", floorHolds, "policy/replace.go",
		"*u.policy.MaxUnavailable - s.unavailable(u)", "*u.policy.MaxUnavailable - s.count(u.tasks, func(st standing) bool { return st.phase == phaseLeaving })",
	},
	{
		"the floor is judged by an old read", floorHolds, "policy/replace.go",
		"looked := s.readUpTo(*since)", "looked := true",
	},
	{
		"a replacement counts as up as soon as it runs", floorHolds, "policy/probation.go",
		"p.HealthyTime.Add(u.minReady())", "p.HealthyTime",
	},
	{
		"an update kills a partitioned task", guarantee1, "policy/standing.go",
		"st.phase = phasePartitioned", "st.phase = phaseDown",
	},
	{
		"a replacement counts as a restart", freeOfCharge, "policy/replace.go",
		"s.runAgain(t)", "s.runAgain(t)\ns.status.RestartCount++",
	},
	{
		"a restored Record takes an update's kill for a failure", freeOfCharge, "policy/observe.go",
		"if wasKilledForUpdate(current) {", "if false {",
	},
	{
		"a replacement's failure counts as any other", badIsHarmless, "policy/probation.go",
		"case u.policy == nil, isClustersDoing(outcome):", "case true:",
	},
	{
		"a stopped update goes on launching its bad version", badIsHarmless, "policy/update.go",
		" || u.State == spec.UpdateStopped) {", ") {",
	},
	{
		"a task that succeeds as it is being replaced runs again", doneStaysDone, "policy/observe.go",
		"finished == nil || !alone && !s.leavesWithGang(t)", "finished == nil || alone || !s.leavesWithGang(t)",
	},
	{
		"a gang's new tasks join the old ones", gangGoesWhole, "policy/attempt.go",
		" && !s.isGangStale() {", " {",
	},
	{
		"an update ends with an old task left", updateEnds, "policy/update.go",
		"return u.isStale(st) || st.probation", "return u.isStale(st) && st.phase != phaseUp || st.probation",
	},
	{
		"a restart is carried out at every change", noSurprise, "policy/update.go",
		"request.Generation <= observed", "s.r.Framework.Metadata.Generation <= observed",
	},
	{
		"a larger task kills the old one before it is admitted", withinShare, "policy/replace.go",
		"return g.each", "return spec.Share{}",
	},
	{
		"a share outlives its attempt", ledgerRight, "policy/admission.go",
		"q.Wants, q.Holds, q.Since = spec.Share{}, spec.Share{}, s.Now", "q.Since = s.Now",
	},
	{
		"growth is launched before it is admitted", withinShare, "policy/admission.go",
		"q == nil || !s.shortOfShare && t.Generation <= q.AdmittedGeneration", "q == nil || t != nil",
	},
	{
		"a dip in the offers preempts", justCause, "admission/capacity.go",
		"a.queues.SetPeak(g.peak(now, a.dip()))", "",
	},
	{
		"an ignored failure counts against backoffLimit", retries, "policy/action.go",
		"outcome.Action != spec.ActionIgnore && s.exceedsBackoffLimit", "s.exceedsBackoffLimit",
	},
	{
		"a work queue goes on retrying after a success", drainedQueue, "policy/work_queue.go",
		"s.group(status, kindUnlaunched, kindRetrying)", "s.group(status, kindScaledAway)",
	},
	{
		"failAtEnd forgets the failure", verdicts, "policy/last_end.go",
		"(policy.FailAtEnd || policy.WorkQueue &&", "(policy.WorkQueue &&",
	},
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
