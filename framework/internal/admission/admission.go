// Package admission joins the queues to the Frameworks of the one controller that serves a cluster.
// Package queueing decides whose turn it is. This one keeps it told of what each Framework
// wants and holds and of what the cluster can hold, and passes its decisions on.
//
// The stored statuses are the truth, and an [Admitter] can be rebuilt from them at any time. Three rules keep
// it from ever granting the same room twice:
//
//  1. Nothing is admitted while some unfinished Framework may hold a share that has not been counted.
//  2. A grant is charged at once, and is kept as [News] until a step that took it in has been stored.
//  3. What a Framework reports is believed only if that step had taken in all its News.
//
// All of it belongs to the engine's goroutine, and never blocks it.
package admission

import (
	"context"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/realis"
)

// Cluster is the part of realis.Client that admission uses.
type Cluster interface {
	Offers(ctx context.Context) ([]realis.Offer, error)
	PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error)
	Tasks(ctx context.Context, q realis.Query) ([]realis.Task, error)
}

// Config is all that an Admitter touches.
type Config struct {
	Cluster Cluster
	Now     func() time.Time
	Spawn   async.Spawn
	// Wake asks for a step of the Framework under a key, which has News.
	Wake         func(key string)
	PollInterval time.Duration
	Logger       *slog.Logger
}

// News is what the queues have decided about one Framework, and it has yet to store.
type News struct {
	policy.QueueNews
	grantReason string
}

// Admitter runs the queues for one term of a leader.
type Admitter struct {
	Config
	ctx    context.Context
	config *queue.Config
	queues *queueing.System

	// accounts has one for each unfinished Framework. It and the three sets are keyed by WorkID.
	accounts map[string]*account
	// uncounted are those that may hold a share which has not been charged, or not rightly.
	uncounted map[string]bool
	// outdated are those whose status must be read from the store, since no driver here reports it.
	outdated map[string]bool
	// newcomers are those that are being taken up, and are about to join a line. Admission has waited for them since newcomersSince.
	newcomers      map[string]bool
	newcomersSince time.Time

	capacity capacityGauge
	fit      fitCheck
	closed   bool
	// nextDecision is when time alone may change what the queues last decided.
	nextDecision time.Time
	// decided is when the queues last had something to decide. resting is set while a call of Admit has been put off because of that.
	decided time.Time
	resting bool
}

// A decision visits every lane of waiting work, however few changes it answers. So where there are more than fewLanes,
// each is followed by a rest, and the next answers all that has changed meanwhile.
const (
	fewLanes    = 100
	restPerLane = 50 * time.Microsecond
)

// newcomerPatience is the longest that admission waits for newcomers. Without that wait, work that
// was submitted together would be admitted in the order in which the store happened to answer.
const newcomerPatience = time.Second

// New returns an Admitter with no accounts. Its requests end when ctx does.
func New(ctx context.Context, config Config, queues *queue.Config) (*Admitter, error) {
	system, err := queueing.New(*queues)
	if err != nil {
		return nil, err
	}
	return &Admitter{
		Config: config, ctx: ctx, config: queues, queues: system, accounts: map[string]*account{},
		uncounted: map[string]bool{}, outdated: map[string]bool{}, newcomers: map[string]bool{},
		fit: fitCheck{agents: agents{}, obstacles: map[string]string{}, unproven: map[string][]shape{}},
	}, nil
}

// Close makes the Admitter ignore the answers that are still to come.
func (a *Admitter) Close() { a.closed = true }

// Reconfigure replaces the queues with a valid configuration.
func (a *Admitter) Reconfigure(queues *queue.Config) {
	a.config = queues
	_ = a.queues.Reconfigure(*queues) // it fails only for one that is not valid
}

// Admit has the queues decide, and leaves each decision as News for its Framework.
// It returns two times at which to call it again if nothing else happens, each zero for never. The second is only for a sample of the capacity.
func (a *Admitter) Admit(now time.Time) (next, nextSample time.Time) {
	a.resting = false
	if len(a.uncounted) > 0 {
		return time.Time{}, time.Time{}
	}
	if a.awaitsNewcomers(now) {
		return a.newcomersSince.Add(newcomerPatience), time.Time{}
	}
	capacity, awaitsCapacity, nextSample := a.measureCapacity(now)
	awaitsAgents, nextLook := a.measureAgents(now)
	if awaitsCapacity || awaitsAgents {
		if a.nextDecision.After(now) {
			return async.Sooner(nextLook, a.nextDecision), nextSample
		}
		return nextLook, nextSample
	}
	rest := min(time.Duration(a.queues.Lanes()-fewLanes)*restPerLane, a.PollInterval/2)
	if since := now.Sub(a.decided); since >= 0 && since < rest {
		a.resting = true
		return async.Sooner(nextLook, a.decided.Add(rest)), nextSample
	}
	revision := a.queues.Revision()
	decisions := a.queues.Decide(now, capacity)
	if a.queues.Revision() != revision {
		a.decided = now
	}
	for _, admission := range decisions.Admissions {
		acct := a.accounts[admission.ID]
		acct.news.Granted, acct.news.grantReason = acct.status.Wants, admission.Reason
		a.tell(acct)
	}
	for _, preemption := range decisions.Preemptions {
		acct := a.accounts[preemption.ID]
		acct.news.Preempted = preemption.Reason
		a.tell(acct)
	}
	for _, rejection := range decisions.Rejections {
		acct := a.accounts[rejection.ID]
		acct.news.Rejected, acct.news.Allowed = rejection.Reason, false
		a.tell(acct)
	}
	a.nextDecision = decisions.Next
	return async.Sooner(nextLook, decisions.Next), nextSample
}

func (a *Admitter) awaitsNewcomers(now time.Time) bool {
	a.newcomersSince = async.Sooner(a.newcomersSince, now)
	if len(a.newcomers) > 0 && now.Sub(a.newcomersSince) < newcomerPatience {
		return true
	}
	clear(a.newcomers)
	a.newcomersSince = time.Time{}
	return false
}

// tell has a Framework take in its News. One that is not driven here cannot, so its account is put back as it is stored.
func (a *Admitter) tell(acct *account) {
	if acct.driven {
		a.Wake(acct.key)
	} else {
		a.outdated[acct.id] = true
	}
}
