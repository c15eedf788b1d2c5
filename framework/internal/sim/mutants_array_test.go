package sim

var arrayMutants = []mutant{
	{
		"array: a task that is being killed gives up its slot", withinCap, "policy/array.go",
		"return isOpen(state) || state == record.Unclaimed", "return state == record.Owned || state == record.Unclaimed",
	},
	{
		"array: a launch in doubt takes no slots", withinCap, "policy/array.go",
		"if takesSlot(job.Instances[i]) {", "if takesSlot(job.Instances[i]) && job.State != record.Fencing {",
	},
	{
		"array: a retry needs no slot", withinCap, "policy/array.go",
		"n := s.nextBatch(role, status, t, free)", "n := max(s.nextBatch(role, status, t, free), min(t.AttemptStatus.ID, 1))",
	},
	{
		"array: the jobs that a restore finds take no slots", withinCap, "policy/array.go",
		"job.TaskRole == role.Name && i <", "job.TaskRole == role.Name && job.FoundFor == nil && i <",
	},
	{
		"array: free slots wait for a whole batch", slotsRefilled, "policy/array.go",
		"return s.due(previous.RequestTime.Add(wait))", "return wait < 0",
	},
	{
		"array: a higher parallelism needs no admission", withinShare, "policy/array.go",
		"return min(capOf(role), status.Array.AdmittedSlots)", "return capOf(role)",
	},
	{
		"array: losing its parallelism loses its admitted slots", "TestAnArrayThatLosesItsParallelismKeepsToItsSlots", "policy/array.go",
		"role.Parallelism == nil && q == nil:", "role.Parallelism == nil && (q == nil || true):",
	},
	{
		"array: it asks for all its tasks", chargedForCap, "policy/array_share.go",
		"return min(n, capOf(role))", "return n",
	},
	{
		"array: an update waits for tasks that have no slot", updateEnds, "policy/array.go",
		"return st.first || isFull", "return st.first && isFull",
	},
	{
		"array: the failed indexes are not brought up to date", progressRight, "policy/array_progress.go",
		"p.failedIsKnown = false", "p.failedIsKnown = p.failed != nil",
	},
}
