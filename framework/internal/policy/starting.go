package policy

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Starter is a task that is on its agent, and may be preparing for its first command.
type Starter struct{ Host, TaskID string }

func isStarter(a *spec.TaskAttemptStatus) bool {
	return a.AuroraStatus == string(realis.StatusStarting) && a.CompletionStatus == nil && a.ArrivalTime.IsZero()
}

// Starters returns the first few of them. The Record must be packed.
func Starters(r *record.Record, x *Index, most int) (found []Starter) {
	s := step{Input: Input{Index: x}, r: r, attempt: &r.Framework.Status.AttemptStatus}
	for t := range s.copiesThatAre(kindStarting) {
		if a := &t.AttemptStatus; isStarter(a) {
			found = append(found, Starter{a.Host, a.AuroraTaskID})
			if len(found) == most {
				break
			}
		}
	}
	return found
}

// noteStarting takes in which tasks have come to the barrier, and what others are doing.
func (s *step) noteStarting() {
	if len(s.Arrivals) == 0 && s.Activities == nil {
		return
	}
	for t := range s.tasksThatAre(kindStarting) {
		a := &t.AttemptStatus
		if s.Arrivals[a.AuroraTaskID] && a.ArrivalTime.IsZero() {
			a.ArrivalTime, a.Activity = s.Now, ""
			s.touch(t)
		}
		if s.Activities == nil || !isStarter(a) {
			continue
		}
		activity, seen := s.Activities[a.AuroraTaskID]
		if seen && activity == "" && s.spec.Barrier != nil {
			activity = fmt.Sprintf("ready, but not heard from at the barrier; its agent may not reach the controller at %s, the address that it advertises", s.r.Ledger.Endpoint)
		}
		if a.Activity != activity {
			a.Activity = activity
			s.touch(t)
		}
	}
}
