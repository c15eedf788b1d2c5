package explain

import (
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// examinedFirings bounds the active firings whose children are read.
const examinedFirings = 3

func (s scheduleTeller) phase() Phase {
	switch {
	case s.Spec.Suspend:
		return Suspended
	case len(s.Status.Active) > 0:
		return Running
	}
	return Scheduled
}

// waits leaves out that for the next due time, which is a Schedule's usual state.
func (s scheduleTeller) waits(in Input) (waits []Wait) {
	status, policy := &s.Status, s.Spec.ConcurrencyPolicy
	if PhaseOf(s.Schedule) == Suspended {
		waits = append(waits, Wait{Reason: ReasonSuspended, Message: "suspended"})
	}
	what := ""
	if !status.WaitingTime.IsZero() {
		what = "the firing for " + status.WaitingTime.In(in.Now.Location()).Format(time.DateTime)
	} else if len(status.Triggers) > 0 && policy != spec.ConcurrencyAllow {
		what = "a trigger"
	}
	if what != "" && len(status.Active) > 0 && !s.Overview().Ending {
		earlier := status.Active[0].Name
		waits = append(waits, Wait{
			Reason: ReasonFiring, Child: s.Metadata.Namespace + "/" + earlier, Detail: string(policy),
			Message: fmt.Sprintf("%s waits for %s to end (concurrencyPolicy %s)", what, earlier, policy),
		})
	}
	for _, f := range status.Active[:min(len(status.Active), examinedFirings)] {
		for _, w := range childWaits(in.readChild(s.RefOf(f))) {
			w.Message = f.Name + ": " + w.Message
			waits = append(waits, w)
		}
	}
	return waits
}

// failure is zero, since a Schedule outlives the failures of its children. Each Firing has its own.
func (scheduleTeller) failure(Input) Failure { return Failure{} }
