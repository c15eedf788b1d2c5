package sim

import (
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// paths lists what must happen in a batch of seeds, beside every fault, for its passing to mean something.
var paths []string

func path(name string) string {
	paths = append(paths, name)
	return name
}

var (
	readPartOfJob       = path("read sees part of a createJob")
	readInit            = path("read sees INIT")
	readBeforeSuccessor = path("read sees LOST and no successor yet")
	landsAfterCrash     = path("write lands after its controller has died")
	saveRefused         = path("Save is refused as stale")
	takeover            = path("another controller carries on")
	secondRunRefused    = path("second controller is refused")
	promptBesideTrouble = path("Framework is prompt beside one in trouble")

	polledByCounts   = path("poll: by counts")
	hiddenFromCounts = path("poll: a replacement hides from the counts")
	foundByIDs       = map[realis.Status]string{
		realis.StatusLost:       path("poll: a hidden loss is found in time"),
		realis.StatusRestarting: path("poll: a hidden restart is found in time"),
		realis.StatusDraining:   path("poll: a hidden drain is found in time"),
		realis.StatusPreempting: path("poll: a hidden preemption is found in time"),
	}

	launchAdopted    = path("launch: a dead controller's is adopted")
	launchNotSent    = path("launch: not sent, and renamed")
	launchFencedOff  = path("launch: fenced off")
	launchAbandoned  = path("launch: abandoned without a fence")
	launchVouchedFor = path("launch: repeated for an older task's record")
	secondJobOfRole  = path("launch: TaskRole of several jobs")
	dependencyMet    = path("launch: after a dependency")
	unfencedLands    = path("launch: lands for want of a fence")
	fenceStopsLaunch = path("fence: stops a late createJob")
	fenceFindsJob    = path("fence: finds the job there")
	fenceRemoved     = path("fence: removed")

	endCounted          = path("task: end counted")
	tailRead            = path("task: tail read from its sandbox")
	codeRead            = path("task: code read from its sandbox")
	codeOutOfReach      = path("task: code out of reach")
	refusalCounted      = path("task: refusal counted")
	taskRetried         = path("task: retried")
	taskScaledAway      = path("task: scaled away")
	replacementAdopted  = path("task: replacement adopted")
	replacementKilled   = path("task: replacement killed")
	lostWithScheduler   = path("task: lost with its scheduler")
	vanishedSeen        = path("task: vanished")
	vanishedUnseen      = path("task: vanished, never seen")
	tooOldToTell        = path("task: launch too old to tell")
	prunedAndReplaced   = path("task: replaced and pruned")
	partitionWrittenOff = path("task: written off while partitioned")
	dyingWrittenOff     = path("task: written off while dying")
	blamedWhileDying    = path("task: blamed by its gang while still dying")

	admittedByOffers = path("queues: admitted by the offers")
	growthAdmitted   = path("queues: growth admitted")
	growthRejected   = path("queues: growth rejected")
	gangPassed       = path("queues: small work passes a gang")
	readmitted       = path("queues: admitted again after preemption")
	stalledPreempted = path("queues: stalled work preempted")
	queueDrains      = path("queues: a removed one drains")
	idleQueueRead    = path("queues: an idle one reads zero")

	falseStart       = path("Framework: retried until its barrier is passed")
	frameworkRetried = path("Framework: retried")
	resumedAtOnce    = path("Framework: suspended and resumed at once")
	deletedAtOnce    = path("Framework: deleted with no controller")
	expired          = path("Framework: expired")
	compared         = path("Framework: compared with a fault-free run")
	verdictInherited = path("verdict: a task's failure")
	verdictOfGang    = path("verdict: a gang's first failure")
	verdictOfBarrier = path("verdict: barrier timed out")
	verdictPaths     = map[int]string{
		spec.CodeSucceeded:            path("verdict: succeeded"),
		spec.CodeStopped:              path("verdict: stopped"),
		spec.CodeSuspended:            path("verdict: suspended"),
		spec.CodeDeadlineExceeded:     path("verdict: deadline"),
		spec.CodeBackoffLimitExceeded: path("verdict: backoffLimit"),
		spec.CodeDependencyFailed:     path("verdict: dependency failed"),
		spec.CodeQueuePreempted:       path("verdict: preempted by a queue"),
		spec.CodeQueueRejected:        path("verdict: rejected by a queue"),
	}
)

// newCounts has a zero for every fault and path.
func newCounts() map[string]int {
	counts := map[string]int{}
	for _, f := range faults {
		counts[f.name] = 0
	}
	for _, name := range paths {
		counts[name] = 0
	}
	return counts
}

func sortedNames(counts map[string]int) []string { return slices.Sorted(maps.Keys(counts)) }
