package policy

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The choices that say nothing particular.
var (
	ChoiceKept       = &spec.RetryChoice{Fate: spec.FateKept, Reason: spec.RetrySucceeded, Message: "it succeeded"}
	ChoiceFailed     = runs(spec.RetryFailed, "it failed")
	ChoiceUnfinished = runs(spec.RetryUnfinished, "it did not finish")
	ChoiceAdded      = runs(spec.RetryAdded, "it is new")
	ChoiceRemoved    = &spec.RetryChoice{Fate: spec.FateRemoved, Reason: spec.RetryChanged, Message: "the spec no longer has it"}
)

// heir chooses what a new run inherits. Its step is one of that run.
type heir struct {
	*step
	earlier *record.Record
	// choices are by TaskRole and index.
	choices map[string][]*spec.RetryChoice
	// needed has the TaskRoles that the retry is for, which no inherited success may keep from running.
	needed map[string]bool
}

// Inherit gives next, a new run that has its RetryOf, the results of a finished one that
// still hold. It returns what it has chosen for each task of either run, by TaskRole and index.
func Inherit(earlier *record.Record, next *spec.Framework) map[string][]*spec.RetryChoice {
	r := &record.Record{Framework: *next}
	h := &heir{newStep(r, Input{Now: next.Metadata.CreationTimestamp}), earlier, map[string][]*spec.RetryChoice{}, map[string]bool{}}
	h.rescale()
	for i := range h.spec.TaskRoles {
		h.takeResults(&h.spec.TaskRoles[i])
	}
	for i := range h.spec.TaskRoles {
		role := &h.spec.TaskRoles[i]
		if why := cmp.Or(h.changeAround(role), h.workLeftIn(role)); why != nil {
			h.dropInherited(role, why, h.note)
		}
	}
	if !h.isDone() {
		h.dropDependents(h.note)
		h.dropDeciders()
	}
	h.noteUnneeded()
	for _, role := range earlier.Framework.Spec.TaskRoles {
		for len(h.choices[role.Name]) < role.Tasks() {
			h.choices[role.Name] = append(h.choices[role.Name], ChoiceRemoved)
		}
	}
	h.countTasks()
	next.Status = r.Unpacked().Framework.Status
	return h.choices
}

func (h *heir) note(t task, why *spec.RetryChoice) {
	h.choices[t.role][t.Index], h.needed[t.role] = why, true
}

// takeResults keeps each of a TaskRole's tasks that has done what is now asked of it.
func (h *heir) takeResults(role *spec.TaskRole) {
	was, status := &h.earlier.Framework, h.attempt.TaskRole(role.Name)
	status.WorkDigest = h.workDigest(role)
	var results []spec.TaskStatus
	if before := was.Status.AttemptStatus.TaskRole(role.Name); before != nil {
		results = before.TaskStatuses
	}
	had := tasksIn(&was.Spec, role.Name)
	choices, byVersion := make([]*spec.RetryChoice, role.Tasks()), map[string]*spec.RetryChoice{}
	for index := range choices {
		switch {
		case index >= had:
			choices[index] = ChoiceAdded
		case index >= len(results):
			choices[index] = ChoiceUnfinished
		default:
			choices[index] = h.judgeResult(role, &results[index], byVersion)
		}
		if choices[index] == ChoiceKept {
			h.put(task{role.Name, new(inherited(results[index], was, h.versionToLaunch(role)))})
		}
	}
	h.choices[role.Name], h.needed[role.Name] = choices, h.isWhatTheRetryIsFor(role, results[:min(len(results), len(choices))])
}

func tasksIn(s *spec.FrameworkSpec, taskRole string) int {
	if role := s.TaskRole(taskRole); role != nil {
		return role.Tasks()
	}
	return 0
}

// inherited has no Generation, since no generation of the new run has added it. It takes the version whose work it has done.
func inherited(result spec.TaskStatus, from *spec.Framework, version spec.TaskVersion) spec.TaskStatus {
	kept := *cmp.Or(result.Kept, &spec.Kept{FrameworkAttemptID: from.Status.AttemptStatus.ID})
	kept.Run = cmp.Or(kept.Run, from.Metadata.Run)
	result.Kept, result.Generation, result.RestartPending, result.Probation = &kept, 0, false, nil
	result.AttemptStatus.TaskVersion = version
	return result
}

// judgeResult looks at one task alone. byVersion remembers its rulings on the TaskRole's digests.
func (h *heir) judgeResult(role *spec.TaskRole, t *spec.TaskStatus, byVersion map[string]*spec.RetryChoice) *spec.RetryChoice {
	switch k := kindOf(t); {
	case k == kindFailed, k == kindOverLimit, k == kindForgiven:
		return ChoiceFailed
	case k != kindSucceeded, role.Task.RetryPolicy.MaxRetryCount == spec.RetryAlways:
		return ChoiceUnfinished
	}
	digest := t.AttemptStatus.TaskVersion.Digest
	if byVersion[digest] == nil {
		byVersion[digest] = h.judgeVersion(role, digest)
	}
	return byVersion[digest]
}

// judgeVersion compares the spec that a task ran with the new one.
func (h *heir) judgeVersion(role *spec.TaskRole, digest string) *spec.RetryChoice {
	last := &h.earlier.Framework.Spec
	ran := last
	switch {
	case digest == "" && !h.hasHadOneSpec():
		ran = nil
	case digest != "" && digest != last.TaskDigest(last.TaskRole(role.Name)):
		ran = h.earlier.EarlierWith(role.Name, digest)
	}
	switch {
	case ran == nil:
		return runs(spec.RetryChanged, "the spec was changed during the run, and the one that it ran is not on record")
	case WorkDigest(ran, role.Name) != h.workDigest(role):
		return h.changeFrom(ran, role)
	}
	return ChoiceKept
}

// hasHadOneSpec reports whether nothing but a stop has been asked of the earlier run since its submission.
func (h *heir) hasHadOneSpec() bool {
	f := &h.earlier.Framework
	return f.Metadata.Generation == 1 || f.Metadata.Generation == 2 && f.Spec.ExecutionType == spec.ExecutionStop
}

// namedChanges is how many changed fields a message names.
const namedChanges = 3

// changeFrom describes how a TaskRole's work differs from what it was in an older spec.
func (h *heir) changeFrom(old *spec.FrameworkSpec, role *spec.TaskRole) *spec.RetryChoice {
	if old.SharedDir != h.spec.SharedDir {
		return runs(spec.RetryChanged, "the sharedDir has changed")
	}
	alone := func(s *spec.FrameworkSpec) *spec.FrameworkSpec {
		return &spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: role.Name, Task: workOf(s.TaskRole(role.Name).Task)}}}
	}
	var fields []string
	for _, d := range alone(h.spec).TaskDiff(alone(old)) {
		field, _, _ := strings.Cut(strings.TrimPrefix(d.Field, "spec.taskRoles[0].task."), "[")
		if len(d.Within) > 1 {
			field += " (" + d.Within[1] + ")"
		}
		fields = append(fields, field)
	}
	if fields = slices.Compact(fields); len(fields) > namedChanges {
		fields = append(fields[:namedChanges], "...")
	}
	if len(fields) == 0 {
		return runs(spec.RetryChanged, "its task has changed")
	}
	return runs(spec.RetryChanged, "its task has changed in %s", strings.Join(fields, ", "))
}

// isChanged reports whether the new spec asks other work of a TaskRole than the earlier run's last one did.
func (h *heir) isChanged(role *spec.TaskRole) bool {
	return WorkDigest(&h.earlier.Framework.Spec, role.Name) != h.attempt.TaskRole(role.Name).WorkDigest
}

// changeAround returns why a change to the spec, outside a TaskRole's own task, voids its results, or nil.
// A task with no barrier is never told how many others there are, so their number is nothing to it.
func (h *heir) changeAround(role *spec.TaskRole) *spec.RetryChoice {
	was := &h.earlier.Framework.Spec
	before := was.TaskRole(role.Name)
	if before == nil {
		return nil
	}
	above, wasAbove := upstream(h.spec, role), upstream(was, before)
	for i := range h.spec.TaskRoles {
		other := &h.spec.TaskRoles[i]
		shrunk := other.Tasks() < tasksIn(was, other.Name)
		switch state := above[other.Name]; {
		case state != "" && state != wasAbove[other.Name] && wasAbove[other.Name] != spec.DependencySucceeded:
			return runs(spec.RetryChanged, "it now depends on %s", other.Name)
		case state == spec.DependencyRunning && h.isChanged(other), state == spec.DependencySucceeded && shrunk:
			return runs(spec.RetryDependency, "it depends on %s, which has changed", other.Name)
		case shrunk && formsGang(was) && upstream(h.spec, other)[role.Name] != spec.DependencySucceeded:
			return runs(spec.RetryGang, "its gang has another size")
		}
	}
	return nil
}

// workLeftIn returns why the successes of a work queue may not stand for its other tasks, or nil.
func (h *heir) workLeftIn(role *spec.TaskRole) *spec.RetryChoice {
	if !role.FrameworkAttemptCompletionPolicy.WorkQueue || !h.hasWork(role) || h.hasEmptiedItsQueue(role) {
		return nil
	}
	return runs(spec.RetryDecides, "its success would keep the rest of its work queue from running")
}

// hasEmptiedItsQueue reports whether a work queue that is as it was had succeeded by itself, whatever became of the earlier run.
func (h *heir) hasEmptiedItsQueue(role *spec.TaskRole) bool {
	was, policy := &h.earlier.Framework, &role.FrameworkAttemptCompletionPolicy
	if !h.isDrained(role.Name) || role.Tasks() > tasksIn(&was.Spec, role.Name) || h.isChanged(role) {
		return false
	}
	if was.Status.Succeeded() {
		return true
	}
	attempt := &was.Status.AttemptStatus
	before := attempt.TaskRole(role.Name)
	if trigger, most := attempt.CompletionStatus.Trigger, *policy.MinFailedTaskCount; trigger != nil && trigger.TaskRoleName == role.Name ||
		most >= 1 && before.Counts.Failed >= most {
		return false
	}
	return !slices.ContainsFunc(before.TaskStatuses, func(t spec.TaskStatus) bool {
		wasCutShort := kindOf(&t) == kindCancelled && t.AttemptStatus.AuroraJob != ""
		return wasCutShort || isFatal(&t)
	})
}

// isWhatTheRetryIsFor reports whether a TaskRole has been changed, or has failed the earlier run by rules that still hold.
// Where enough of its own tasks have succeeded, more of them are of no use.
func (h *heir) isWhatTheRetryIsFor(role *spec.TaskRole, results []spec.TaskStatus) bool {
	was := &h.earlier.Framework
	if threshold := *role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount; threshold >= 1 && h.tally(role).succeeded.size >= threshold {
		return false
	}
	if role.Tasks() > tasksIn(&was.Spec, role.Name) || h.isChanged(role) {
		return true
	}
	if h.hasEmptiedItsQueue(role) {
		return false
	}
	hasNewPolicy := func(r spec.TaskRole) bool {
		before := was.Spec.TaskRole(r.Name)
		return before != nil && !reflect.DeepEqual(before.FrameworkAttemptCompletionPolicy, r.FrameworkAttemptCompletionPolicy)
	}
	counts := func(t spec.TaskStatus) bool { return kindOf(&t) == kindFailed || kindOf(&t) == kindOverLimit }
	return !was.Status.Succeeded() && slices.ContainsFunc(results, counts) && !slices.ContainsFunc(h.spec.TaskRoles, hasNewPolicy)
}

// isDone reports whether the earlier run succeeded, and its results decide the new one with nothing left to wait for.
func (h *heir) isDone() bool {
	isWaitedFor := func(role spec.TaskRole) bool { return isAwaitedRole(&role) && h.hasWork(&role) }
	return h.earlier.Framework.Status.Succeeded() && len(h.decidingRoles()) > 0 &&
		h.forestalled() == "" && !slices.ContainsFunc(h.spec.TaskRoles, isWaitedFor)
}

// forestalled names a TaskRole that must run and would not, if a deciding success were kept. It returns "" if there is none.
func (h *heir) forestalled() string {
	for i := range h.spec.TaskRoles {
		role := &h.spec.TaskRoles[i]
		if !h.hasWork(role) {
			continue
		}
		if !isAwaitedRole(role) {
			first := h.open(role.Name, 0)
			if h.needed[role.Name] || h.isAwaited(first) {
				return role.Name
			}
			continue
		}
		for _, d := range role.DependsOn {
			if other := h.spec.TaskRole(d.Role); h.hasWork(other) && !isAwaitedRole(other) {
				return other.Name
			}
		}
	}
	return ""
}

// dropDeciders keeps inherited successes from ending the new run before the tasks that it is for have run.
func (h *heir) dropDeciders() {
	forestalled := h.forestalled()
	if forestalled == "" {
		return
	}
	why := runs(spec.RetryDecides, "its success would end the run before %s had run", forestalled)
	for _, role := range h.decidingRoles() {
		h.dropInherited(role, why, h.note)
	}
	h.dropDependents(h.note)
}

func (h *heir) noteUnneeded() {
	unneeded := &spec.RetryChoice{Fate: spec.FateNotNeeded, Reason: spec.RetryDecided, Message: "the tasks that are kept decide the run without it"}
	for name, choices := range h.choices {
		if h.tasksToLaunch(name) > 0 {
			continue
		}
		for index := range choices {
			if choices[index].Fate == spec.FateRuns {
				choices[index] = unneeded
			}
		}
	}
}
