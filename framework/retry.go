package framework

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Retry begins the next run of a finished Framework, which keeps the tasks that have succeeded and the shared directory,
// and returns what it keeps and what it runs again. The run has the spec of mended, or if that is nil the one that the
// finished run had. Like Submit, it leaves the run to a controller that serves the Store, unless options.Drive is set.
// Wait for the plan's Ref to learn the outcome.
//
// It fails with [ErrExists] if the latest run has not finished, and with [ErrConflict] if the name means an earlier run or
// another run begins first. A run that has succeeded with nothing left to do is not followed by another.
func (c *Controller) Retry(ctx context.Context, name string, mended *Framework, options RetryOptions) (*RetryPlan, error) {
	if mended == nil {
		return c.frameworks.Retry(ctx, name, nil, options)
	}
	return c.frameworks.Retry(ctx, name, mended, options)
}

type (
	// RetryOptions say whether a retry is a DryRun and whether to Drive the new run, and have its RequestKey and PlannedAgainst.
	RetryOptions = service.RetryOptions
	// RetryPlan says what a retry keeps and what it runs again. It has the object's Kind and Name.
	//
	//	Action       PlanNewRun, PlanRepeat, or PlanNoChange if the run has succeeded and nothing is left to do
	//	Of, Against  the number of the run that is retried, and the value for RetryOptions.PlannedAgainst
	//	Run, Ref     the run to wait for; a dry run's new run has no Ref
	//	Changes      the fields in which the spec has been mended
	//	Parts        what becomes of each task, trial and stage
	RetryPlan = service.RetryPlan
	// RetryPart is some Indices of a TaskRole or of the Trials, or a whole Stage, with their Fate, its Reason and a Message.
	RetryPart = service.RetryPart
	// RetryChoice is what a retry does with something, and why.
	RetryChoice = spec.RetryChoice
	// Fate is what a retry does with something.
	Fate = spec.Fate
	// RetryReason is why something has its Fate. Package spec has the reasons.
	RetryReason = spec.RetryReason
)

// The fates.
const (
	FateKept      = spec.FateKept
	FateRuns      = spec.FateRuns
	FateNotNeeded = spec.FateNotNeeded
	FateRemoved   = spec.FateRemoved
)
