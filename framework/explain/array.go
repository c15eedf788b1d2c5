package explain

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Array is how far a TaskRole with a parallelism has come.
type Array struct {
	TaskRole    string `json:"taskRole"`
	Tasks       int    `json:"tasks"`
	Parallelism int    `json:"parallelism"`
	// Done tasks have succeeded, and Failed ones have no retry left. Starting ones have been launched, and
	// do not run yet. Waiting ones wait for their turn or for a retry. Stopped ones have been, or are being, called off.
	Done     int `json:"done"`
	Running  int `json:"running"`
	Starting int `json:"starting"`
	Failed   int `json:"failed"`
	Waiting  int `json:"waiting"`
	Stopped  int `json:"stopped"`
	// FailedIndices has the first [spec.MaxFailedRanges] ranges.
	FailedIndices spec.IndexRanges `json:"failedIndices,omitempty"`
	// SecondsLeft is an estimate from the mean time of the finished tasks, and from any that has run for far longer.
	// It is 0 until one has finished, and while the array cannot go on.
	SecondsLeft int `json:"secondsLeft,omitempty"`
	// Message has the counts and the estimate. FailedMessage names the failed tasks, if there are any.
	Message       string `json:"message"`
	FailedMessage string `json:"failedMessage,omitempty"`
}

const (
	// namedRanges is how many ranges a FailedMessage has.
	namedRanges = 20
	// refillSeconds is about how long a slot is empty between two tasks.
	refillSeconds = 1
)

// ArraysOf needs only a summary.
func ArraysOf(object spec.Object, in Input) (arrays []Array) {
	f, isFramework := object.(*spec.Framework)
	if !isFramework {
		return nil
	}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		if status := f.Status.AttemptStatus.TaskRole(role.Name); role.Parallelism != nil && status != nil && status.Array != nil {
			arrays = append(arrays, arrayOf(f, role, status, in.Now))
		}
	}
	return arrays
}

func arrayOf(f *spec.Framework, role *spec.TaskRole, status *spec.TaskRoleStatus, now time.Time) Array {
	n, unlaunched := status.Counts, status.Array.Waiting
	a := Array{
		TaskRole: role.Name, Tasks: n.Total(), Parallelism: *role.Parallelism, FailedIndices: status.Array.FailedIndices,
		Done: n.Succeeded, Running: n.Running, Starting: n.Pending - unlaunched, Failed: n.Failed,
		Waiting: unlaunched + n.Retrying, Stopped: n.Stopping + n.Stopped,
	}
	slots := a.Parallelism
	if f.Status.Queue != nil {
		slots = min(slots, status.Array.AdmittedSlots)
	}
	if PhaseOf(f) == Running && f.Status.Controller != "" && f.Status.Paused == "" {
		a.SecondsLeft = a.secondsLeft(slots, status.Array.MeanSeconds)
	}
	if a.SecondsLeft > 0 {
		a.SecondsLeft = max(a.SecondsLeft, stragglerSeconds(status.Array, now))
	}
	a.Message, a.FailedMessage = a.describe(), a.describeFailed()
	return a
}

// secondsLeft allows for a whole task after the last launch. Once that is past, it takes the active tasks to be half done.
func (a *Array) secondsLeft(slots int, mean float64) int {
	if mean == 0 || a.Waiting+a.Running+a.Starting == 0 || a.Waiting > 0 && slots == 0 {
		return 0
	}
	rounds := 0.5
	if a.Waiting > 0 {
		rounds = 1 + float64(a.Waiting)/float64(slots)
	}
	return int(math.Ceil(rounds * (mean + refillSeconds)))
}

// stragglerSeconds takes a task that has run for more than twice the mean to need as long again. It returns 0 if there is none.
func stragglerSeconds(array *spec.ArrayStatus, now time.Time) int {
	if ran := now.Sub(array.OldestStartTime).Seconds(); !array.OldestStartTime.IsZero() && ran > 2*array.MeanSeconds {
		return int(ran)
	}
	return 0
}

func (a *Array) describe() string {
	parts := []string{fmt.Sprintf("%d of %d done", a.Done, a.Tasks)}
	add := func(n int, state string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	add(a.Running, "running")
	add(a.Starting, "starting")
	add(a.Failed, "failed")
	add(a.Stopped, "stopped")
	add(a.Waiting, "waiting")
	text := a.TaskRole + ": " + strings.Join(parts, ", ")
	if a.Waiting > 0 {
		text += fmt.Sprintf("; at most %d at once", a.Parallelism)
	}
	if a.SecondsLeft > 0 {
		text += "; about " + roughly(a.SecondsLeft) + " left"
	}
	return text
}

func (a *Array) describeFailed() string {
	named := a.FailedIndices[:min(len(a.FailedIndices), namedRanges)]
	if len(named) == 0 {
		return ""
	}
	text := fmt.Sprintf("%s: failed indexes %v", a.TaskRole, named)
	if more := a.Failed - named.Count(); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// roughly claims no more precision than an estimate has.
func roughly(seconds int) string {
	const minute, hour, day = 60, 3600, 24 * 3600
	switch {
	case seconds < 100:
		return fmt.Sprintf("%ds", seconds)
	case seconds < hour:
		return fmt.Sprintf("%dm", (seconds+minute/2)/minute)
	case seconds < 2*day:
		return textfmt.Span(time.Duration(seconds) * time.Second)
	}
	return fmt.Sprintf("%dd", (seconds+day/2)/day)
}

// parallelismWaits tells of an array that launches nothing.
func parallelismWaits(role *spec.TaskRole, status *spec.TaskRoleStatus) []Wait {
	if role == nil || role.AtOnce() > 0 || status.Array == nil || status.Array.Waiting == 0 {
		return nil
	}
	waiting := status.Array.Waiting
	message := fmt.Sprintf("%s has %s to launch, and its parallelism is 0", role.Name, textfmt.Count(waiting, "task"))
	return []Wait{{Reason: ReasonParallelism, TaskRole: role.Name, Tasks: waiting, Message: message}}
}
