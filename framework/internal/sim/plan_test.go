package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/spec"
)

// plan is what a seed settles before anything happens. Each seed has only some kinds
// of fault, so that the common ones do not always cut short what the rare ones need.
type plan struct {
	seed  uint64
	rates [faultCount]float64
	// comparable means that no fault can tell on a verdict, and no verdict depends on timing.
	comparable bool

	storm, poll, timeout time.Duration
	servers              int
	// keepFor and keepPerJob are Aurora's history settings.
	keepFor      time.Duration
	keepPerJob   int
	denialStatus int
	// retention is what the controllers are told of keepFor, or zero for nothing.
	retention time.Duration

	// limits and taskBytes, the size of a task in a reply, can make a few tasks cost what thousands do.
	limits    poll.Limits
	taskBytes int

	workloads []*workload
	// userCluster is the cluster that the user names, if any.
	userCluster string
	fullSubmit  bool
	// opinions is nil unless a program classifies failures. It has the code of the answer to each code.
	opinions map[int]int

	// queues is nil in a world without any. clusterCPU is what its agents have.
	queues     *queueFile
	clusterCPU int64
	// agentCPU is zero where the cluster is one agent.
	agentCPU  int64
	slowTasks bool
	// services is set in a world whose Frameworks stay up and are updated.
	services bool
	// leases is set where the controllers are replicas on several machines.
	leases bool
}

const longestTTL = 20 * second

func newPlan(seed uint64) plan {
	d := newDice(seed, 0)
	p := plan{
		seed: seed, comparable: d.oneIn(4),
		storm: d.span(20*second, 90*second), poll: pick(d, second, 2*second, 3*second), timeout: pick(d, 4*second, 12*second),
		servers: pick(d, 1, 1, 2), keepFor: 48 * time.Hour, keepPerJob: 1 + d.IntN(2), denialStatus: pick(d, 0, http.StatusForbidden),
		userCluster: pick(d, "", clusterName), fullSubmit: d.oneIn(60),
	}
	hidden, telling := pick(d, 0, 0.15, 0.3, 0.6), pick(d, 0.15, 0.3, 0.6)
	if p.comparable {
		hidden, telling = pick(d, 0.15, 0.3, 0.6), 0
	}
	for f := range observerLate {
		share := hidden
		if f >= firstTelling {
			share = telling
		}
		if faults[f].chance == 1 {
			share /= 2
		}
		if d.Float64() < share {
			p.rates[f] = faults[f].chance * pick(d, 1.0, 1, 2)
		}
	}
	if p.rates[prunedByAge] > 0 {
		p.keepFor = d.span(4*second, 60*second)
	}
	for i := range pick(d, 1, 1, 1, 2, 3) {
		p.workloads = append(p.workloads, newWorkload(d, fmt.Sprint("f", i), p.comparable))
	}
	if d.oneIn(5) {
		p.addQueues(d)
	}
	p.pickScale(newDice(seed, 2))
	p.pickRetention(newDice(seed, 7))
	p.pickObservers(newDice(seed, 3))
	p.pickDeciders(newDice(seed, 40))
	p.pickRestore(newDice(seed, 8))
	p.pickLostClaims(newDice(seed, 9))
	p.pickSlowStore(newDice(seed, 10))
	p.pickProgram(newDice(seed, 50))
	p.pickServices(newDice(seed, 16))
	p.pickArrays(newDice(seed, 17))
	p.pickBatches(newDice(seed, 170))
	p.pickRetries(newDice(seed, 171))
	p.pickTimeLimits(newDice(seed, 60))
	p.pickLeases(newDice(seed, 190))
	// Some faults mean little without another.
	if slices.ContainsFunc(p.workloads, func(l *workload) bool { return l.framework.Spec.Barrier != nil }) && d.oneIn(2) {
		p.rates[slowPlacement] = 2 * faults[slowPlacement].chance
	}
	if p.rates[taskLost] > 0 && d.oneIn(2) {
		p.rates[midWrite] = 2 * faults[midWrite].chance
	}
	return p
}

var auroraRoles = []string{"www", "ml"}

// pickScale has two seeds in three handled as large work is: by counts, and with reads in several batches.
func (p *plan) pickScale(d dice) {
	p.limits, p.taskBytes = poll.UsualLimits, 800
	if d.oneIn(3) {
		return
	}
	p.limits.ReadBatch, p.limits.FewJobs, p.limits.IDsEvery = pick(d, 1, 2, 32), pick(d, 0, 0, 1, 2), pick(d, 4, 8, 60)
	if p.limits.ReadBatch == 2 {
		p.limits.ManyFrameworks = 0
	}
	p.taskBytes = pick(d, 20_000, 1_000_000, 1_000_000)
	// A Framework whose requests hang holds a slot, and with so few would delay the others.
	if p.rates[oneInTrouble] == 0 && p.queues == nil {
		p.limits.Requests = pick(d, 1, 8)
	}
	if !p.comparable && d.oneIn(4) {
		p.rates[taskFlaps], p.rates[prunedByCount], p.slowTasks = faults[taskFlaps].chance, 1, true
		for _, l := range p.workloads {
			for i := range l.roles {
				l.roles[i].Task.RetryPolicy.FancyRetryPolicy = l.roles[i].Task.RetryPolicy.FancyRetryPolicy || !d.oneIn(3)
			}
			copy(l.framework.Spec.TaskRoles, l.roles)
		}
	}
}

func (p *plan) String() string {
	var names []string
	for f, rate := range p.rates {
		if rate > 0 {
			names = append(names, faults[f].name)
		}
	}
	return fmt.Sprintf("seed %d, faults for %v, poll %v, timeout %v, history %v, %+v; %s",
		p.seed, p.storm, p.poll, p.timeout, p.keepFor, p.limits, strings.Join(names, ", "))
}

// workload is a Framework to submit.
type workload struct {
	framework *spec.Framework
	// roles are all that it may come to have.
	roles    []spec.TaskRole
	arrives  time.Duration
	ownRun   bool // it is started by a controller of its own
	failRate int  // in percent
	// growsTo is the size to which its first TaskRole is soon scaled, if not zero.
	growsTo int
	// widens is set if the parallelism of that TaskRole is soon raised.
	widens bool
	// decider is the TaskRole that decides, in a workload that is shaped as a training job.
	decider string
}

// The exit code for which every Framework has a failure rule, and the code that the rule gives.
const ruledExit, ruledCode = 42, 4200

func newWorkload(d dice, name string, timeless bool) *workload {
	l := &workload{arrives: d.span(0, 8*second), ownRun: d.oneIn(4), failRate: pick(d, 0, 15, 40)}
	s := spec.FrameworkSpec{
		Aurora:       spec.Aurora{Role: auroraRoles[pick(d, 0, 0, 1)]},
		RetryPolicy:  newRetryPolicy(d, timeless),
		FailureRules: []spec.FailureRule{{ExitCodes: []int{ruledExit}, Code: ruledCode, Attributes: []spec.Attribute{spec.Transient}}},
	}
	for i, name := range []string{"a", "b", "c"} {
		role := spec.TaskRole{Name: name, TaskNumber: new(pick(d, 1, 1, 2, 2, 3, 4))}
		role.Task = spec.Task{Command: spec.Command{Shell: "true"}, RetryPolicy: newRetryPolicy(d, timeless)}
		role.FrameworkAttemptCompletionPolicy.MinFailedTaskCount = new(pick(d, 1, 1, 2, spec.Never))
		if i == 0 && d.oneIn(150) {
			role.TaskNumber = new(101 + d.IntN(5)) // more than one job's worth
		}
		if !timeless && d.oneIn(4) {
			role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(1 + d.IntN(2))
		}
		if !timeless && d.oneIn(8) {
			role.FrameworkAttemptCompletionPolicy.SucceedsWith = pick(d, spec.FirstTask, spec.AllTasks)
		}
		if d.oneIn(3) {
			role.Task.PodGracefulDeletionTimeoutSec = new(pick(d, 0, 3, 10))
		}
		if i > 0 && d.oneIn(4) {
			on := &l.roles[d.IntN(i)]
			role.DependsOn = []spec.Dependency{{Role: on.Name, State: spec.DependencyRunning}}
			if on.Task.RetryPolicy.MaxRetryCount != spec.RetryAlways && d.oneIn(2) {
				role.DependsOn[0].State, on.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = spec.DependencySucceeded, nil
				on.FrameworkAttemptCompletionPolicy.SucceedsWith = ""
			}
			if timeless {
				on.FrameworkAttemptCompletionPolicy.MinFailedTaskCount = new(1)
				on.KeepSucceeded = new(false) // which tasks have succeeded when an attempt ends is a matter of time
			}
		}
		l.roles = append(l.roles, role)
	}
	s.TaskRoles = slices.Clone(l.roles[:pick(d, 1, 2, 2, 3)])
	if d.oneIn(3) {
		s.RunPolicy.TTLSecondsAfterFinished = new(d.IntN(int(longestTTL / second)))
	}
	if d.oneIn(5) {
		s.RestartScope = spec.RestartGang
	}
	if !timeless {
		if d.oneIn(4) {
			s.RunPolicy.ActiveDeadlineSeconds = new(1 + d.IntN(60))
		}
		if d.oneIn(4) {
			s.RunPolicy.BackoffLimit = new(d.IntN(5))
		}
		if d.oneIn(5) {
			s.Barrier = &spec.Barrier{TimeoutSeconds: new(pick(d, 4, 12)), RetryUntilPassed: d.oneIn(3)}
		}
		if s.RunPolicy.Suspend = d.oneIn(25); d.oneIn(25) {
			s.ExecutionType = spec.ExecutionCreate
		}
	}
	l.framework = &spec.Framework{Metadata: spec.Metadata{Name: name}, Spec: s}
	return l
}

func newRetryPolicy(d dice, timeless bool) spec.RetryPolicy {
	p := spec.RetryPolicy{FancyRetryPolicy: d.oneIn(2), MaxRetryCount: pick(d, 0, 0, 1, 2, spec.RetryUntilSuccess)}
	if !timeless && d.oneIn(30) {
		p.MaxRetryCount = spec.RetryAlways
	}
	if !d.oneIn(8) {
		p.MinDelaySeconds, p.MaxDelaySeconds = new(pick(d, 0, 0.5, 2)), new(pick(d, 2.0, 8))
	}
	return p
}

// behaviour is what a task's process does, if it is left alone.
type behaviour struct {
	lasts time.Duration
	// code is an exit code, or that of a failure which has none.
	code int
}

var failures = []int{
	1, 1, ruledExit, 137, 139, spec.CodeTransientFailure, spec.CodeTransientConflict, spec.CodePermanentFailure,
	spec.CodeNoExitCode, spec.CodeUnhealthy, spec.CodeMemoryLimit,
}

// behaviourOf depends on which attempt a task is and on nothing else, so that faults do not change it.
// Late attempts succeed, so that every Framework can end.
func (r *run) behaviourOf(t *task) behaviour {
	j, attempt := t.job, t.job.TaskAttempt+t.depth
	role := slices.IndexFunc(r.roles, func(role spec.TaskRole) bool { return role.Name == j.TaskRole })
	stream := func(parts ...int) dice {
		sum := uint64(r.framework.Metadata.Name[1])
		for _, part := range parts {
			sum = (sum+uint64(part)+1)*0x9e3779b97f4a7c15 + sum>>29
		}
		return newDice(r.w.seed, sum)
	}
	d := stream(r.incarnation, j.FrameworkAttempt, role, t.index(), attempt)
	b := behaviour{lasts: d.span(10*ms, pick(d, 2*second, 10*second, 25*second))}
	if r.w.slowTasks && j.FrameworkAttempt == 0 {
		b.lasts += 15 * second
	}
	if j.FrameworkAttempt >= 3 || attempt >= 4 || d.IntN(100) >= r.failRate {
		return b
	}
	b.code = pick(d, failures...)
	if r.w.comparable {
		// Within a Framework attempt one TaskRole fails, in one way, so the order of events decides nothing.
		d = stream(j.FrameworkAttempt)
		if b.code = pick(d, failures...); role != d.IntN(len(r.framework.Spec.TaskRoles)) {
			b.code = spec.CodeSucceeded
		}
	}
	return b
}
