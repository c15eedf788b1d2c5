package explain

import "github.com/substorm-dev/substorm/framework/spec"

// Phase sums up an object's state and outcome in one word.
type Phase string

// The phases. The last three are final.
const (
	Pending    Phase = "Pending"    // nothing has run yet
	Queued     Phase = "Queued"     // it waits for its queue to admit it
	Held       Phase = "Held"       // its executionType is Create
	Scheduled  Phase = "Scheduled"  // it is a Schedule that has no unfinished child
	Running    Phase = "Running"    // some of its work has run
	Retrying   Phase = "Retrying"   // an attempt has ended, and it waits for the next
	Finishing  Phase = "Finishing"  // its outcome is settled or nearly so, and the rest of its work is ending
	Suspending Phase = "Suspending" // it has been told to suspend, and may still have tasks
	Suspended  Phase = "Suspended"  // it has no tasks until it is resumed
	Stopping   Phase = "Stopping"   // it has been told to stop
	Deleting   Phase = "Deleting"   // it has been told to stop, and will then be removed
	Succeeded  Phase = "Succeeded"
	Failed     Phase = "Failed"
	Stopped    Phase = "Stopped"
)

// Phases returns them all, roughly in the order of an object's life.
func Phases() []Phase {
	return []Phase{Pending, Queued, Held, Scheduled, Running, Retrying, Finishing, Suspending, Suspended, Stopping, Deleting, Succeeded, Failed, Stopped}
}

// PhaseOf returns an object's phase.
func PhaseOf(object spec.Object) Phase {
	switch overview := object.Overview(); {
	case overview.Succeeded:
		return Succeeded
	case overview.Stopped:
		return Stopped
	case object.Finished():
		return Failed
	case !object.Meta().DeletionTimestamp.IsZero():
		return Deleting
	case overview.Ending:
		return Stopping
	}
	return tellerOf(object).phase()
}

func (f frameworkTeller) phase() Phase {
	state, attempt := f.Status.State, &f.Status.AttemptStatus
	switch {
	case state == spec.StateSuspended:
		return Suspended
	case f.Spec.RunPolicy.Suspend:
		return Suspending
	case f.Spec.ExecutionType == spec.ExecutionCreate:
		return Held
	case state == spec.StateQueued:
		return Queued
	case state == spec.StateAttemptCompleted:
		return Retrying
	case attempt.CompletionStatus != nil, attempt.Finishing != nil:
		return Finishing
	case state == spec.StateAttemptRunning:
		return Running
	}
	return Pending
}

func (e experimentTeller) phase() Phase {
	switch {
	case e.Spec.ExecutionType == spec.ExecutionCreate:
		return Held
	case e.Status.Reason != "":
		return Finishing
	case e.Status.State == spec.ExperimentRunning:
		return Running
	}
	return Pending
}
