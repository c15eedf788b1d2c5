package service

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
)

// PlanOptions say which submission is planned.
type PlanOptions struct {
	// Create plans a submission that refuses to change an unfinished run.
	Create bool `json:"create,omitempty"`
}

// Plan says what a submission would do.
type Plan struct {
	Kind string `json:"kind"`
	// Name is "namespace/name". A name that is yet to be generated ends in xxxxx.
	Name   string     `json:"name"`
	Action PlanAction `json:"action"`
	// Run and Generation are those of the name's latest run, or 0 if it has none. For PlanRepeat they are the first request's run's.
	Run        int   `json:"run,omitempty"`
	Generation int64 `json:"generation,omitempty"`
	// Against stands for that run as it is now. It is the value for Metadata.PlannedAgainst.
	Against string `json:"against,omitempty"`
	// Refusal is set for PlanRefused.
	Refusal *Refusal `json:"refusal,omitempty"`

	// Changes are the differences from what was last submitted.
	Changes []PlannedChange `json:"changes,omitempty"`
	// Undoes has what has been asked since then, as by Scale or Suspend, and would be dropped. Old is the value that was asked for.
	Undoes []PlannedChange `json:"undoes,omitempty"`
	// Files has each file among the Changes once, however many task roles have it.
	Files []FileChange `json:"files,omitempty"`

	// Added, Removed and Replaced are all the tasks of a Framework to which that would happen.
	// Outdated tasks would go on running an older spec.
	Added    []TaskRanges `json:"added,omitempty"`
	Removed  []TaskRanges `json:"removed,omitempty"`
	Replaced []TaskRanges `json:"replaced,omitempty"`
	Outdated []TaskRanges `json:"outdated,omitempty"`

	// Queue and Quota are zero if nothing would be stored. Quota is that of the Aurora role.
	Queue Room `json:"queue,omitzero"`
	Quota Room `json:"quota,omitzero"`
}

// PlanAction is what a submission does as a whole.
type PlanAction string

// Package framework documents the actions.
const (
	PlanNewRun   PlanAction = "NewRun"
	PlanContinue PlanAction = "Continue"
	PlanUpdate   PlanAction = "Update"
	PlanNoChange PlanAction = "NoChange"
	PlanRepeat   PlanAction = "Repeat"
	PlanRefused  PlanAction = "Refused"
)

// Refusal is the error that a submission would get.
type Refusal struct {
	Code ErrorCode `json:"code"`
	// Field is set if the fault is in one.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`

	err error
}

func (r *Refusal) Error() string { return r.Message }
func (r *Refusal) Unwrap() error { return r.err }

// SetCause gives a Refusal that has come through JSON the error that it stands for.
func SetCause(r *Refusal, err error) { r.err = err }

// PlannedChange is one field that would change.
type PlannedChange struct {
	spec.Difference
	Effect Effect `json:"effect"`
	// Tasks are those that are added, removed or replaced, or for EffectLaterLaunches left with an older spec.
	Tasks []TaskRanges `json:"tasks,omitempty"`
	// Reason is set for EffectRefused.
	Reason string `json:"reason,omitempty"`
	// File is the path of the file, if the change adds one, removes one or gives one other content.
	File string `json:"file,omitempty"`
}

// Effect is what a change to one field does.
type Effect string

// Package framework documents the effects.
const (
	EffectInPlace       Effect = "InPlace"
	EffectReplacesTasks Effect = "ReplacesTasks"
	EffectLaterLaunches Effect = "LaterLaunches"
	EffectAddsTasks     Effect = "AddsTasks"
	EffectRemovesTasks  Effect = "RemovesTasks"
	EffectStopsTasks    Effect = "StopsTasks"
	EffectStartsTasks   Effect = "StartsTasks"
	EffectNewRun        Effect = "NewRun"
	EffectIgnored       Effect = "Ignored"
	EffectRefused       Effect = "Refused"
)

// FileChange is a file that is added, removed or given other content. Old or New is zero where there is no such file.
type FileChange struct {
	Path string      `json:"path"`
	Old  FileContent `json:"old,omitzero"`
	New  FileContent `json:"new,omitzero"`
}

// FileContent is one side of a FileChange.
type FileContent struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Text is nil for content that is not text, is too long for a plan, or is no longer kept.
	Text *string `json:"text,omitempty"`
}

// TaskRanges are some tasks of one TaskRole.
type TaskRanges struct {
	TaskRole string `json:"taskRole"`
	// Indices are in order, and do not touch.
	Indices spec.IndexRanges `json:"indices"`
}

// IndexRange is the indices from First to Last, both included.
type IndexRange = spec.IndexRange

// Count returns the number of tasks.
func (t TaskRanges) Count() int { return t.Indices.Count() }

func (t TaskRanges) String() string { return fmt.Sprintf("%s[%v]", t.TaskRole, t.Indices) }

// add takes an index that is higher than any so far.
func (t *TaskRanges) add(index int) {
	if last := len(t.Indices) - 1; last >= 0 && t.Indices[last].Last == index-1 {
		t.Indices[last].Last = index
		return
	}
	t.Indices = append(t.Indices, IndexRange{First: index, Last: index})
}

// Room says whether a queue or a quota has room for what a submission adds.
type Room struct {
	Answer  RoomAnswer `json:"answer"`
	Message string     `json:"message"`
}

// RoomAnswer is what a Room comes to.
type RoomAnswer string

// Package framework documents the answers.
const (
	RoomEnough    RoomAnswer = "Enough"
	RoomShort     RoomAnswer = "Short"
	RoomRejected  RoomAnswer = "Rejected"
	RoomNotNeeded RoomAnswer = "NotNeeded"
	RoomUnknown   RoomAnswer = "Unknown"
)
