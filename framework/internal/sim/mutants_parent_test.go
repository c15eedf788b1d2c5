package sim

// parentMutants are for the simulation in package parent. Each names the beginning of one of its checks.
var parentMutants = []mutant{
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
		"_, err := t.submit(key, nil, launch.Submission, parent)", "var err error",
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
}
