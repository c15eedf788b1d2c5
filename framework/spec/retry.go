package spec

// RetryChoice is what a retry does with a task, a trial or a stage, and why.
type RetryChoice struct {
	Fate   Fate        `json:"fate"`
	Reason RetryReason `json:"reason"`
	// Message is the reason in words, which may change from one version to the next.
	Message string `json:"message"`
}

// Fate is what a retry does with something.
type Fate string

// RetryReason is why something has its Fate. Later versions may add others.
type RetryReason string

const (
	// FateKept counts as succeeded in the new run, without running.
	FateKept Fate = "Kept"
	// FateRuns is to run in the new run.
	FateRuns Fate = "Runs"
	// FateNotNeeded has no result, and does not run, because what is kept decides the run.
	FateNotNeeded Fate = "NotNeeded"
	// FateRemoved is no part of the new run.
	FateRemoved Fate = "Removed"
)

const (
	// RetrySucceeded has a result that still holds.
	RetrySucceeded RetryReason = "Succeeded"
	// RetryFailed has failed.
	RetryFailed RetryReason = "Failed"
	// RetryUnfinished was stopped, or never started.
	RetryUnfinished RetryReason = "Unfinished"
	// RetryAdded is new in the mended spec.
	RetryAdded RetryReason = "Added"
	// RetryChanged is asked to do something else than it did.
	RetryChanged RetryReason = "Changed"
	// RetryDependency depends on something that runs again or has changed.
	RetryDependency RetryReason = "Dependency"
	// RetryServer is needed Running by a task that runs.
	RetryServer RetryReason = "Server"
	// RetryGang is one of a gang, which runs again whole.
	RetryGang RetryReason = "Gang"
	// RetryNeverKept has KeepSucceeded set to false.
	RetryNeverKept RetryReason = "NeverKept"
	// RetryDecides has a success that, if it were kept, would end the run before what must run again.
	RetryDecides RetryReason = "Decides"
	// RetryDecided is the reason for FateNotNeeded.
	RetryDecided RetryReason = "Decided"
)
