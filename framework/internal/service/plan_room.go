package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

func room(answer RoomAnswer, format string, args ...any) Room {
	return Room{Answer: answer, Message: fmt.Sprintf(format, args...)}
}

var nothingMore = room(RoomNotNeeded, "it asks for nothing more there")

func reservation(_ *spec.Framework, role *spec.TaskRole) spec.Share {
	return share.Of(role.Task.Resources)
}

// schedulerPatience keeps a scheduler that does not answer from holding up a plan, most of which does not need it.
const schedulerPatience = 5 * time.Second

// judgeRoom gives a plan the worst answers that any of some Frameworks gets, each by itself.
func (s *Service) judgeRoom(ctx context.Context, plan *Plan, all []*forecast, cluster string, a *access) error {
	patient, cancel := context.WithTimeout(ctx, schedulerPatience)
	defer cancel()
	queuesOf := cluster
	if cluster == "" && len(a.queues) == 1 {
		queuesOf = slices.Collect(maps.Keys(a.queues))[0]
	}
	// A Pipeline has a forecast for each stage, and they all go by one reading of the queues, the tiers and each quota.
	sight := sync.OnceValues(func() (*queueSight, error) { return s.lookAtQueues(ctx, patient, queuesOf, a.queues[queuesOf]) })
	quotas := newQuotaSight(patient, s.config.Client)
	plan.Queue, plan.Quota = nothingMore, nothingMore
	for _, f := range all {
		inQueue, err := roomInQueue(f, queuesOf, a, sight)
		if err != nil {
			return err
		}
		plan.Queue, plan.Quota = f.worse(plan.Queue, inQueue), f.worse(plan.Quota, s.roomInQuota(f, cluster, quotas))
	}
	return nil
}

var bestFirst = []RoomAnswer{RoomNotNeeded, RoomEnough, RoomUnknown, RoomShort, RoomRejected}

// worse returns the answer so far, unless the forecast's own is worse or is the first to say anything.
func (f *forecast) worse(soFar, own Room) Room {
	if soFar != nothingMore && slices.Index(bestFirst, own.Answer) <= slices.Index(bestFirst, soFar.Answer) {
		return soFar
	}
	if f.stage != "" && own.Answer != RoomNotNeeded {
		own.Message = "for stage " + f.stage + ", " + own.Message
	}
	return own
}

func (s *Service) isConnectedTo(cluster string) bool {
	return s.config.Client != nil && (cluster == "" || cluster == s.config.Cluster)
}

// queueSight is what the controller that serves a cluster has last stored of its queues.
type queueSight struct {
	root      queue.Status
	isServed  bool
	foresight *queueing.Foresight
	// agents is nil if there is no connection to the cluster.
	agents *admission.Survey
}

// lookAtQueues reads the store with ctx, and leaves patient for the requests to the scheduler.
func (s *Service) lookAtQueues(ctx, patient context.Context, cluster string, config *queue.Config) (*queueSight, error) {
	published, err := s.config.Store.Queues(ctx)
	if err != nil {
		return nil, err
	}
	server, err := s.config.Store.Holder(ctx, store.ServeClaim(cluster))
	if err != nil {
		return nil, err
	}
	sight := &queueSight{}
	if i := slices.IndexFunc(published, func(q store.Queues) bool { return q.Cluster == cluster }); i >= 0 {
		sight.root, sight.isServed = published[i].Root, server != ""
	}
	sight.foresight, err = queueing.NewForesight(*config, sight.root)
	if err == nil && s.isConnectedTo(cluster) {
		sight.agents, err = admission.NewSurvey(patient, s.config.Client, config)
	}
	return sight, err
}

func roomInQueue(f *forecast, cluster string, a *access, look func() (*queueSight, error)) (Room, error) {
	var standing spec.QueueStatus
	if f.present != nil && f.present.Status.Queue != nil {
		standing = *f.present.Status.Queue
	} else if f.present != nil && hasBegun(&f.present.Status.AttemptStatus) {
		return room(RoomNotNeeded, "it runs outside the queues"), nil
	}
	gained, freed := f.balance(reservation)
	want := gained
	if f.isUnderWay() {
		want = share.Less(share.Sum(standing.Wants, gained), freed)
	}
	config := a.queues[cluster]
	switch {
	case isHalted(f.next) || share.Fits(want, standing.Holds):
		return nothingMore, nil
	case cluster == "" && len(a.queues) > 1:
		return room(RoomUnknown, "it has no cluster yet, and several clusters have queues"), nil
	case config == nil && f.next.Spec.Queue != "":
		return room(RoomUnknown, "it names a queue, and no controller has served its cluster with queues; it would wait for one"), nil
	case config == nil:
		return room(RoomNotNeeded, "no queues are known for its cluster"), nil
	}

	sight, err := look()
	if err != nil {
		return Room{}, err
	}
	held := queueing.State{Queue: standing.Name, Held: standing.Holds.Amount, HeldTasks: standing.Holds.Tasks}
	outlook, err := sight.foresight.Of(admission.Work(f.next, want), held)
	switch rejection, rejected := errors.AsType[*queue.Rejection](err); {
	case rejected:
		return room(RoomRejected, "it would be rejected: %s", rejection.Reason), nil
	case err != nil:
		return Room{}, err
	}
	obstacle := ""
	if sight.agents != nil {
		obstacle = sight.agents.Obstacle(f.next)
	}
	switch {
	case obstacle != "":
		return room(RoomShort, "in queue %s it %s", outlook.Queue, obstacle), nil
	case !sight.isServed:
		return room(RoomUnknown, "queue %s would take it, but no live controller serves the queues, so what they hold is not known", outlook.Queue), nil
	case outlook.Shortage != "":
		return room(RoomShort, "in queue %s it %s", outlook.Queue, outlook.Shortage), nil
	case sight.root.Capacity == nil:
		return room(RoomUnknown, "queue %s has room, but the cluster's capacity has not been measured yet", outlook.Queue), nil
	case outlook.Others > 0:
		return room(RoomEnough, "queue %s has room, though %s waiting there may go first", outlook.Queue, textfmt.Count(outlook.Others, "other run")), nil
	}
	return room(RoomEnough, "queue %s has room", outlook.Queue), nil
}

func hasBegun(attempt *spec.FrameworkAttemptStatus) bool {
	return attempt.ID > 0 || !attempt.StartTime.IsZero()
}

// quotaSight asks a scheduler for its tiers, and for the quota of each Aurora role, once.
type quotaSight struct {
	tiers func() ([]realis.Tier, error)
	free  func(role string) (spec.Share, error)
}

func newQuotaSight(ctx context.Context, client *realis.Client) quotaSight {
	known := map[string]spec.Share{}
	return quotaSight{
		tiers: sync.OnceValues(func() ([]realis.Tier, error) { return client.Tiers(ctx) }),
		free: func(role string) (spec.Share, error) {
			if _, isKnown := known[role]; !isKnown {
				quota, err := client.Quota(ctx, role)
				if err != nil {
					return spec.Share{}, err
				}
				known[role] = share.Less(shareOf(quota.Limit), shareOf(quota.ProductionShared))
			}
			return known[role], nil
		},
	}
}

func (s *Service) roomInQuota(f *forecast, cluster string, quotas quotaSight) Room {
	sameTier := f.present == nil || f.present.Spec.Aurora.Tier == f.next.Spec.Aurora.Tier
	gained, freed := f.balance(sharedReservation)
	switch {
	case share.Empty(gained) || sameTier && share.Fits(gained, freed):
		return nothingMore
	case !s.isConnectedTo(cluster):
		return room(RoomUnknown, "there is no connection to a cluster")
	}
	answer, err := quotas.judge(f)
	if err != nil {
		return room(RoomUnknown, "the scheduler could not be asked: %v", err)
	}
	return answer
}

// sharedReservation leaves out a task on dedicated agents, as Aurora's quota does.
func sharedReservation(f *spec.Framework, role *spec.TaskRole) spec.Share {
	if _, dedicated := role.Task.Constraints["dedicated"]; dedicated {
		return spec.Share{}
	}
	return reservation(f, role)
}

func (q quotaSight) judge(f *forecast) (Room, error) {
	tiers, err := q.tiers()
	if err != nil {
		return Room{}, err
	}
	// Only a tier that cannot be preempted needs quota. The name "" stands for the default.
	needsQuota := map[string]bool{}
	for _, tier := range tiers {
		needsQuota[tier.Name] = tier.Settings["preemptible"] != "true"
		if tier.Default {
			needsQuota[""] = needsQuota[tier.Name]
		}
	}
	as := f.next.Spec.Aurora
	if needs, known := needsQuota[as.Tier]; !known {
		return room(RoomUnknown, "the scheduler has no tier %q, and would refuse its jobs", as.Tier), nil
	} else if !needs {
		return room(RoomNotNeeded, "its tier is preemptible, and needs none"), nil
	}
	gained, freed := f.balance(func(of *spec.Framework, role *spec.TaskRole) spec.Share {
		if !needsQuota[of.Spec.Aurora.Tier] {
			return spec.Share{}
		}
		return sharedReservation(of, role)
	})
	free, err := q.free(as.Role)
	if err != nil {
		return Room{}, err
	}
	need := share.Less(gained, freed)
	need.Tasks, need.GPU = 0, 0 // A quota has neither.
	answer := RoomEnough
	if !share.Fits(need, free) {
		answer = RoomShort
	}
	return room(answer, "it needs %s, and the Aurora role %s has %s free", quotaText(need), as.Role, quotaText(free)), nil
}

func shareOf(r realis.Resources) spec.Share {
	return share.Of(spec.Resources{CPU: spec.Cores(r.CPU), Memory: spec.Bytes(r.RAMMB) * spec.MiB, Disk: spec.Bytes(r.DiskMB) * spec.MiB})
}

func quotaText(s spec.Share) string {
	cpus := strconv.FormatFloat(float64(s.MilliCPU)/1000, 'f', -1, 64)
	return fmt.Sprintf("%s CPU, %v memory and %v disk", cpus, spec.Bytes(s.Memory), spec.Bytes(s.Disk))
}
