package spec

import (
	"fmt"
	"slices"
)

// CompletionStatus says how an attempt, of a task or of a Framework, ended.
type CompletionStatus struct {
	// Code is the process's exit code, one of the Code constants, or that of a FailureRule or a Classification.
	Code        int            `json:"code"`
	Phrase      string         `json:"phrase"`
	Type        CompletionType `json:"type"`
	Diagnostics string         `json:"diagnostics,omitempty"`
	// OriginalCode is what Code was before a FailureRule or a Classification replaced it.
	OriginalCode int `json:"originalCode,omitempty"`
	// LaunchFailures is set for a task that failed before any of its commands had run. It counts
	// such failures in a row, this one included. At MaxLaunchFailures no policy retries it.
	LaunchFailures int `json:"launchFailures,omitempty"`
	// Action is that of the FailureRule which matched, unless a Classification has overruled it.
	Action FailureAction `json:"action,omitempty"`
	// Classified is set if a program that was asked about the failure had an opinion, or failed to answer.
	Classified *ClassifiedStatus `json:"classified,omitempty"`
	// Exit describes the process that failed the task, where that is known.
	Exit *ProcessExit `json:"exit,omitempty"`
	// Trigger names the task that ended a Framework attempt, if one did.
	Trigger *Trigger `json:"trigger,omitempty"`
}

// MaxLaunchFailures is how many times in a row a task may fail before any of its commands has run.
const MaxLaunchFailures = 5

// PhraseUnrecognized is FrameworkController's phrase for an exit code that has no meaning of its own.
const PhraseUnrecognized = "ContainerUnrecognizedFailed"

// CodeText returns the code for people to read, with its phrase where that says more than the number.
func (c *CompletionStatus) CodeText() string {
	if c.Phrase == PhraseUnrecognized {
		return fmt.Sprintf("code %d", c.Code)
	}
	return fmt.Sprintf("code %d (%s)", c.Code, c.Phrase)
}

// Succeeded reports whether the attempt has ended, and well. It is false for nil.
func (c *CompletionStatus) Succeeded() bool { return c != nil && c.Type.Name == TypeSucceeded }

// Failed reports whether the attempt has ended, and not well. It is false for nil.
func (c *CompletionStatus) Failed() bool { return c != nil && c.Type.Name != TypeSucceeded }

// CompletionType is what the retry policy goes by. A failure with no attribute is of unknown type.
type CompletionType struct {
	Name       CompletionTypeName `json:"name"`
	Attributes []Attribute        `json:"attributes,omitempty"`
}

// Has reports whether the type has the attribute.
func (t CompletionType) Has(a Attribute) bool { return slices.Contains(t.Attributes, a) }

// CompletionTypeName tells success from failure.
type CompletionTypeName string

// The type names.
const (
	TypeSucceeded CompletionTypeName = "Succeeded"
	TypeFailed    CompletionTypeName = "Failed"
)

// Attribute qualifies a failure.
type Attribute string

const (
	// Transient marks a failure that may not recur.
	Transient Attribute = "Transient"
	// Permanent marks a failure that would recur.
	Permanent Attribute = "Permanent"
	// Conflict marks a Transient failure that came of competing for resources.
	Conflict Attribute = "Conflict"
)

// ProcessExit describes a failed process.
type ProcessExit struct {
	Process string `json:"process"`
	// Code is 128 plus the signal's number for a process that a signal ended, and CodeTimedOut for one that a time limit did.
	Code int `json:"code"`
	// LogTail is the end of its output.
	LogTail string `json:"logTail,omitempty"`
}

// Trigger names the task whose end ended a Framework attempt.
type Trigger struct {
	Message      string `json:"message"`
	TaskRoleName string `json:"taskRoleName"`
	TaskIndex    int    `json:"taskIndex"`
}

// Exit codes by which a task tells the policy how to treat it.
const (
	CodeSucceeded         = 0   // the attempt succeeded
	CodeTransientFailure  = 200 // a task exits with this to ask for a retry
	CodeTransientConflict = 201 // a task exits with this to ask for a retry after a longer wait
	CodePermanentFailure  = 210 // a task exits with this to forbid a retry
)

// Codes for endings that no exit code describes. docs/codes.md has the phrase and the attributes of each.
const (
	CodeKilledExternally     = -101  // somebody else killed or restarted the task
	CodeQuotaExceeded        = -120  // Aurora refused the job for lack of quota
	CodeJobRefused           = -200  // Aurora refused the job, and the diagnostics have its reason. Once a Framework has run, refused credentials only pause it
	CodeStopped              = -210  // the Framework was stopped or deleted. It is never retried
	CodeAttemptCompleted     = -220  // the Framework attempt ended before the task did. It is never retried
	CodeCutOff               = -221  // the task had not finished within RunPolicy.FinishTimeoutSeconds of a deciding success. It is never retried
	CodeScaledDown           = -230  // the task was scaled away. It is never retried
	CodeSuspended            = -240  // the Framework was suspended
	CodeBackoffLimitExceeded = -250  // another retry would pass RunPolicy.BackoffLimit. It is never retried
	CodeDependencyFailed     = -260  // a TaskRole's dependency can no longer be met. It has the attributes of the task that failed
	CodeQueuePreempted       = -270  // another queue took back its share. The Framework waits its turn again, which costs no retry
	CodeQueueRejected        = -280  // its queue does not allow the Framework, or could never fit it. It is never retried
	CodeReplaced             = -290  // an update or a restart replaced the task, or its whole gang. It costs no retry
	CodeNoExitCode           = -300  // the task failed and no exit code could be had, as when its executor crashes
	CodeVanished             = -320  // Aurora has no record of the task, so its outcome is unknown. It was pruned unseen, or killed before it was placed
	CodeUnhealthy            = -330  // the health check failed
	CodeDiskLimit            = -340  // the sandbox, logs included, outgrew the disk that the task had reserved
	CodeImageNotFound        = -350  // the registry has no such image, or under the pull policy PullNever the agent does not have it
	CodeImagePullRefused     = -351  // the registry wants a login, or refuses that of the task's Unix user
	CodeImagePullFailed      = -352  // the pull failed for another reason, such as a registry that does not answer
	CodeNoContainerRuntime   = -353  // the agent has no container runtime that works
	CodeContainerNotStarted  = -354  // the runtime had the image, but could not start the container
	CodeVolumeMissing        = -360  // a volume's path is not on the agent
	CodeFetchFailed          = -361  // something in Task.Fetch could not be downloaded or unpacked. The diagnostics name the URI
	CodeSetupFailed          = -362  // the task could not be set up, as when its Unix user is missing. The diagnostics say why
	CodeTimedOut             = -370  // the task or one of its processes ran longer than its Task.TimeoutSeconds
	CodeDrained              = -1000 // the task's host went into maintenance
	CodeLost                 = -1001 // the task was lost, as when its agent goes away
	CodePreempted            = -1003 // Aurora preempted the task for another
	CodeDeadlineExceeded     = -1004 // the Framework ran past RunPolicy.ActiveDeadlineSeconds. It is never retried
	CodeMemoryLimit          = -1200 // the task used more memory than it had reserved
)
