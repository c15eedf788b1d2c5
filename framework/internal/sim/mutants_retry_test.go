package sim

var retryMutants = []mutant{
	{
		"retry: a changed task is kept", keptHolds, "policy/inherit_choose.go",
		"case WorkDigest(ran, role.Name) != h.workDigest(role):", "case false:",
	},
	{
		"retry: a task that was called off is kept", keptHolds, "policy/inherit_choose.go",
		"case k != kindSucceeded, ", "case k != kindSucceeded && k != kindCancelled, ",
	},
	{
		"retry: a result outlasts what it was made from", keptHolds, "policy/inherit.go",
		"case above[other.Name] == spec.DependencySucceeded:", "case false:",
	},
	{
		"retry: a gang runs again in part", keptHolds, "policy/inherit.go",
		"case formsGang(s.spec) && ", "case false && ",
	},
	{
		"retry: a later attempt forgets what is kept", nothingLost, "policy/kept.go",
		"before == nil || !keeps && !s.isRetry()", "before == nil || !keeps",
	},
}
