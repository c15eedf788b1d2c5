package sim

// parentMutants are for the simulation in package parent. Each names the beginning of one of its checks.
var parentMutants = []mutant{
	{
		"parent: the store takes a step from a controller whose lease has run out", "only the holder of the claim", "store/session.go",
		"if t.holder(name).Session != s.ID() {", "if !t.hasRows(rows.One(claimKey(name))) {",
	},
	{
		"parent: a claim outlives its lease", "it converges", "store/session.go",
		" || !t.Alive(c.Session) {", " {",
	},
	{
		"parent: a failed step is taken for stored", "no child or result is lost", "parent/driver.go",
		"		d.loaded = false\n", "		d.loaded = d.loaded && errors.Is(err, store.ErrUnavailable)\n",
	},
	{
		"parent: a lost claim ends the driving", "a driver lets go", "parent/driver.go",
		" && !errors.Is(err, store.ErrClaimLost)", "",
	},
	{
		"parent: a name that is claimed is awaited", "a driver lets go", "parent/driver.go",
		"			err = save()\n		}\n	} else", "		}\n	} else",
	},
	{
		"parent: the answer to a step that was not stored is used", "a proposal goes only by", "parent/driver.go",
		"if *stored {", "if true {",
	},
	{
		"parent: a child that was let go of is not taken up again", "it converges", "parent/driver.go",
		"delete(d.driven, uid)\n			d.unread[uid] = true", "delete(d.driven, uid)",
	},
	{
		"parent: a child expires while it is awaited", "no child or result is lost", "store/head.go",
		"h.Collecting || h.Awaited", "h.Collecting",
	},
	{
		"parent: a step is stored without its child", "every child has its entry", "store/parent.go",
		"_, err = t.submit(key, latest, launch.Submission, parent)", "_ = latest",
	},
	{
		"parent: a deleted parent keeps its children", "a deleted parent leaves no child", "store/remove.go",
		"t.removeRun(child, now)", "_ = child",
	},
	{
		"parent: going on changes the earlier run", "a finished run never changes", "store/parent.go",
		"		t.putEntry(h, entry)\n	}\n	for _, child", "		t.putEntry(h, entry)\n		t.putEntry(earlier, Entry{entry.Number, entries[0].Data})\n	}\n	for _, child",
	},
	{
		"parent: one trial too many runs", "no more children run at once", "../experiment/internal/decide/next.go",
		"len(s.Unfinished) < *s.spec.ParallelTrialCount", "len(s.Unfinished) <= *s.spec.ParallelTrialCount",
	},
	{
		"parent: a failed trial is run again", "no child is launched twice", "../experiment/internal/decide/trial.go",
		"t.Blameless = isClustersFault(outcome)", "t.Withdrawn = true",
	},
	{
		"parent: the algorithm forgets at a restart", "faults do not change", "../experiment/rules.go",
		"View{}, nil, nil\n", "View{}, public(trials), nil\nr.shownUnfinished = slices.Clone(r.state.Unfinished)\nfor i := range r.shown {\nr.shown[i].Objective = \"0\"\n}\n",
	},
	{
		"schedule: a firing is not settled with its child", "no due time or trigger fires twice", "../schedule/step.go",
		"		status.LastScheduleTime = f.ScheduledTime\n", "		status.LastScheduleTime = f.ScheduledTime.Add(-time.Second)\n",
	},
	{
		"schedule: a proposal outlives a suspension", "only what is due fires", "../schedule/step.go",
		"proposed.generation == p.s.Metadata.Generation && ", "",
	},
	{
		"schedule: a change makes times in the past due", "only what is due fires", "../schedule/timetable.go",
		"		start = async.Later(start, r.Time)\n", "",
	},
	{
		"schedule: a change loses the time that was due", "a Schedule that rests owes nothing", "../schedule/timetable.go",
		", Owed: t.due(s, now)}", "}",
	},
	{
		"schedule: a submission drops the triggers", "a Schedule that rests owes nothing", "../schedule/kind.go",
		"= r.Latest.Requests.Triggers, r", "= nil, r",
	},
	{
		"schedule: a driver rests past its time", "a Schedule that rests owes nothing", "parent/driver.go",
		"Until: d.wake,", "Until: d.wake.Add(time.Minute),",
	},
	{
		"schedule: a driver sleeps while a child runs", "a Schedule that rests owes nothing", "parent/driver.go",
		" && len(d.Rules.Awaited()) == 0", "",
	},
	{
		"schedule: Replace does not wait for the old child", "no more children run at once", "../schedule/step.go",
		"return len(p.s.Status.Active) == 0\n", "return !slices.ContainsFunc(p.s.Status.Active, func(f spec.Firing) bool { return f.State == spec.FiringActive })\n",
	},
	{
		"schedule: children stay past the history limits", "a Schedule keeps no more than", "store/parent.go",
		"t.removeChild(h, uid, step.Now)", "_ = uid",
	},
	{
		"pipeline: a stage that runs Always does not wait", "no stage runs before", "../pipeline/graph.go",
		"return !g.status(j).State.Finished() })", "return !g.status(j).State.Finished() && g.Spec.Stages[i].When != spec.WhenAlways })",
	},
	{
		"pipeline: a skipped stage holds back nothing", "no stage runs before", "../pipeline/graph.go",
		"ending != \"\" && g.Spec", "ending != \"\" && hasFailed(g.status(j).State) && g.Spec",
	},
	{
		"pipeline: a failure skips a stage that runs Always", "a stage's state is", "../pipeline/graph.go",
		" && g.Spec.Stages[i].When != spec.WhenAlways {", " {",
	},
	{
		"pipeline: a proposal outlives a change", "no stage starts after a stop", "../pipeline/rules.go",
		"p.generation != r.Metadata.Generation || ", "",
	},
	{
		"pipeline: a stopped stage counts as a success", "a stage's state is", "../pipeline/rules.go",
		"case o.Succeeded:", "case o.Succeeded, o.Stopped:",
	},
	{
		"pipeline: the last success decides", "a Pipeline succeeds only", "../pipeline/graph.go",
		"s.Count(spec.StageSucceeded) == len(s.Stages):", "g.status(g.order[len(g.order)-1]).State == spec.StageSucceeded:",
	},
	{
		"pipeline: a retry forgets a stage that it has kept", "no stage runs twice", "../pipeline/retry.go",
		"case was.State != spec.StageSucceeded:\n\t\treturn *policy.ChoiceUnfinished, true", "case was.State != spec.StageSucceeded, was.KeptFromRun > 0:\n\t\treturn *policy.ChoiceUnfinished, false",
	},
	{
		"pipeline: a retry keeps what follows a stage that runs again", "no stale result is kept", "../pipeline/retry.go",
		"case again >= 0:", "case again >= len(g.needs):",
	},
	{
		"pipeline: a retry keeps a stage that has changed", "no stale result is kept", "../pipeline/retry.go",
		"case !stage.Equal(before):", "case false:",
	},
}
