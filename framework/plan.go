package framework

import "github.com/substorm-dev/substorm/framework/internal/service"

type (
	// Plan says what a submission would do. It has the object's Kind and Name, the Action, and what it was planned Against.
	//
	//	Refusal                             why the Action is PlanRefused
	//	Changes                             the fields that differ from what was last submitted
	//	Undoes                              what Scale, Suspend or the like has asked since, and would be dropped
	//	Files                               the files that differ, with their text
	//	Added, Removed, Replaced, Outdated  the tasks concerned
	//	Queue, Quota                        whether there is room
	Plan = service.Plan
	// SubmitOptions say whether each submission of a SubmitAll is a Create.
	SubmitOptions = service.SubmitOptions
	// PlanOptions say whether it is a Create that is planned.
	PlanOptions = service.PlanOptions
	// PlanAction is what a submission does as a whole. Later versions may add others.
	PlanAction = service.PlanAction
	// PlannedChange is a [Difference] with its Effect, the Tasks that this is on, and the Reason for a refusal.
	PlannedChange = service.PlannedChange
	// Effect is what a change to one field does. Later versions may add others.
	Effect = service.Effect
	// Refusal has the Code, the Field and the Message of the error that a submission would get. It wraps that error.
	Refusal = service.Refusal
	// FileChange has a file's Path, and its Old and New content.
	FileChange = service.FileChange
	// FileContent has a file's SHA256, and its Text if that is known and is short.
	FileContent = service.FileContent
	// TaskRanges are some tasks of one TaskRole, by their Indices. They print as worker[0-3,7].
	TaskRanges = service.TaskRanges
	// IndexRange is the indices from First to Last, both included.
	IndexRange = service.IndexRange
	// Room has an Answer to whether a queue or a quota has room, and a Message that says why.
	Room = service.Room
	// RoomAnswer is what a Room comes to.
	RoomAnswer = service.RoomAnswer
)

const (
	// PlanNewRun begins a run, because the name is free or its latest run has finished.
	PlanNewRun = service.PlanNewRun
	// PlanContinue begins a run that goes on from the results of the finished one, as an Experiment can.
	PlanContinue = service.PlanContinue
	// PlanUpdate changes the unfinished run.
	PlanUpdate = service.PlanUpdate
	// PlanNoChange leaves the latest run as it is.
	PlanNoChange = service.PlanNoChange
	// PlanRepeat does nothing, because a request with the same RequestKey has been carried out.
	PlanRepeat = service.PlanRepeat
	// PlanRefused fails, and applies none of the changes.
	PlanRefused = service.PlanRefused
)

const (
	// EffectInPlace applies at once, and disturbs no task.
	EffectInPlace = service.EffectInPlace
	// EffectReplacesTasks has tasks replaced, by their role's update policy.
	EffectReplacesTasks = service.EffectReplacesTasks
	// EffectLaterLaunches reaches only the tasks that are launched from now on. Its Tasks go on with an older spec.
	EffectLaterLaunches = service.EffectLaterLaunches
	// EffectAddsTasks grows a task role, or adds one.
	EffectAddsTasks = service.EffectAddsTasks
	// EffectRemovesTasks shrinks a task role, or removes one.
	EffectRemovesTasks = service.EffectRemovesTasks
	// EffectStopsTasks stops or suspends the whole object.
	EffectStopsTasks = service.EffectStopsTasks
	// EffectStartsTasks starts an object that is held or suspended.
	EffectStartsTasks = service.EffectStartsTasks
	// EffectNewRun belongs to a new run, and leaves the finished one as it is.
	EffectNewRun = service.EffectNewRun
	// EffectIgnored is not applied, as a changed file of an Experiment that has begun is not.
	EffectIgnored = service.EffectIgnored
	// EffectRefused cannot be applied, and so refuses the whole submission.
	EffectRefused = service.EffectRefused
)

const (
	// RoomEnough means that there is room now. Nothing holds it for the submission.
	RoomEnough = service.RoomEnough
	// RoomShort means that the tasks would have to wait.
	RoomShort = service.RoomShort
	// RoomRejected means that the queues would never admit the work.
	RoomRejected = service.RoomRejected
	// RoomNotNeeded means that the submission asks for nothing there.
	RoomNotNeeded = service.RoomNotNeeded
	// RoomUnknown means that the plan cannot tell.
	RoomUnknown = service.RoomUnknown
)
