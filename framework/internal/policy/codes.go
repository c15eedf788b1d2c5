package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

type codeInfo struct {
	phrase     string
	attributes []spec.Attribute
}

var (
	transient = []spec.Attribute{spec.Transient}
	conflict  = []spec.Attribute{spec.Transient, spec.Conflict}
	permanent = []spec.Attribute{spec.Permanent}
)

// codes has FrameworkController's phrase wherever it has the code.
var codes = map[int]codeInfo{
	spec.CodeSucceeded:         {"Succeeded", nil},
	spec.CodeTransientFailure:  {"ContainerTransientFailed", transient},
	spec.CodeTransientConflict: {"ContainerTransientConflictFailed", conflict},
	spec.CodePermanentFailure:  {"ContainerPermanentFailed", permanent},

	130: {"ContainerSigIntReceived", transient},
	131: {"ContainerSigQuitReceived", transient},
	132: {"ContainerSigIllReceived", permanent},
	134: {"ContainerSigAbrtReceived", nil},
	135: {"ContainerSigBusReceived", permanent},
	136: {"ContainerSigFpeReceived", permanent},
	137: {"ContainerSigKillReceived", transient},
	139: {"ContainerSigSegvReceived", permanent},
	141: {"ContainerSigPipeReceived", permanent},
	143: {"ContainerSigTermReceived", transient},

	spec.CodeKilledExternally:     {"PodExternalDeleted", transient},
	spec.CodeQuotaExceeded:        {"PodCreationTransientError", conflict},
	spec.CodeJobRefused:           {"PodCreationPermanentError", permanent},
	spec.CodeStopped:              {"StopFrameworkRequested", permanent},
	spec.CodeAttemptCompleted:     {"FrameworkAttemptCompletion", permanent},
	spec.CodeCutOff:               {"FinishTimeoutExceeded", permanent},
	spec.CodeScaledDown:           {"DeleteTaskRequested", permanent},
	spec.CodeSuspended:            {"SuspendFrameworkRequested", transient},
	spec.CodeBackoffLimitExceeded: {"BackoffLimitExceeded", permanent},
	spec.CodeDependencyFailed:     {"DependencyFailed", nil},
	spec.CodeQueuePreempted:       {"QueuePreempted", transient},
	spec.CodeQueueRejected:        {"QueueRejected", permanent},
	spec.CodeReplaced:             {"ReplaceTaskRequested", transient},
	spec.CodeNoExitCode:           {"PodFailedWithoutFailedContainer", nil},
	spec.CodeVanished:             {"TaskVanished", nil},
	spec.CodeUnhealthy:            {"HealthCheckFailed", nil},
	spec.CodeDiskLimit:            {"DiskLimitExceeded", permanent},
	spec.CodeImageNotFound:        {"ImageNotFound", permanent},
	spec.CodeImagePullRefused:     {"ImagePullRefused", permanent},
	spec.CodeImagePullFailed:      {"ImagePullFailed", nil},
	spec.CodeNoContainerRuntime:   {"NoContainerRuntime", nil},
	spec.CodeContainerNotStarted:  {"ContainerNotStarted", nil},
	spec.CodeVolumeMissing:        {"VolumeMissing", nil},
	spec.CodeFetchFailed:          {"FetchFailed", nil},
	spec.CodeSetupFailed:          {"SetupFailed", nil},
	spec.CodeTimedOut:             {"TimedOut", nil},
	spec.CodeDrained:              {"PodEvicted", transient},
	spec.CodeLost:                 {"PodNodeLost", transient},
	spec.CodePreempted:            {"PodPreemptedForCriticalPod", transient},
	spec.CodeDeadlineExceeded:     {"PodDeadlineExceeded", permanent},
	spec.CodeMemoryLimit:          {"ContainerDockerOOMKilled", permanent},
}

// KnownOutcomes returns what each code means that has a meaning of its own, for the manual. Exit codes come first.
func KnownOutcomes() (outcomes []*spec.CompletionStatus) {
	byPlace := func(a, b int) int {
		if a >= 0 && b >= 0 {
			return cmp.Compare(a, b)
		}
		return cmp.Compare(b, a)
	}
	for _, code := range slices.SortedFunc(maps.Keys(codes), byPlace) {
		outcomes = append(outcomes, outcomeOf(code, ""))
	}
	return outcomes
}

// outcomeOf returns the completion that a code means when no rule says otherwise.
func outcomeOf(code int, diagnostics string) *spec.CompletionStatus {
	info, known := codes[code]
	if !known {
		info.phrase = spec.PhraseUnrecognized
	}
	name := spec.TypeFailed
	if code == spec.CodeSucceeded {
		name = spec.TypeSucceeded
	}
	return &spec.CompletionStatus{
		Code: code, Phrase: info.phrase, Diagnostics: diagnostics,
		Type: spec.CompletionType{Name: name, Attributes: info.attributes},
	}
}
