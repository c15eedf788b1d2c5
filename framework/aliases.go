package framework

import "github.com/substorm-dev/substorm/framework/spec"

// An alias, so that one import is enough. Package [spec] describes the type and its fields.
//
//nolint:revive // FrameworkSpec and the like keep FrameworkController's names.
type (
	Inherited              = spec.Inherited
	Amount                 = spec.Amount
	AttemptMetrics         = spec.AttemptMetrics
	Attribute              = spec.Attribute
	AfterSuccess           = spec.AfterSuccess
	Aurora                 = spec.Aurora
	BackoffRule            = spec.BackoffRule
	Barrier                = spec.Barrier
	BarrierStatus          = spec.BarrierStatus
	Bytes                  = spec.Bytes
	Classification         = spec.Classification
	ClassifiedStatus       = spec.ClassifiedStatus
	Command                = spec.Command
	CompletionPolicy       = spec.CompletionPolicy
	CompletionStatus       = spec.CompletionStatus
	CompletionType         = spec.CompletionType
	CompletionTypeName     = spec.CompletionTypeName
	Constraint             = spec.Constraint
	ContainerRuntime       = spec.ContainerRuntime
	Cores                  = spec.Cores
	Dependency             = spec.Dependency
	DependencyState        = spec.DependencyState
	Difference             = spec.Difference
	Object                 = spec.Object
	EnvSource              = spec.EnvSource
	ExecutionType          = spec.ExecutionType
	Failure                = spec.Failure
	FailureAction          = spec.FailureAction
	FailureRule            = spec.FailureRule
	Fetch                  = spec.Fetch
	FieldError             = spec.FieldError
	File                   = spec.File
	FinishingStatus        = spec.FinishingStatus
	Framework              = spec.Framework
	FrameworkAttemptStatus = spec.FrameworkAttemptStatus
	FrameworkSpec          = spec.FrameworkSpec
	FrameworkStatus        = spec.FrameworkStatus
	HTTPCheck              = spec.HTTPCheck
	HealthCheck            = spec.HealthCheck
	History                = spec.History
	Kept                   = spec.Kept
	EarlierRun             = spec.EarlierRun
	Metadata               = spec.Metadata
	Metric                 = spec.Metric
	MetricPoint            = spec.MetricPoint
	MetricValue            = spec.MetricValue
	Metrics                = spec.Metrics
	MetricsFormat          = spec.MetricsFormat
	MetricsState           = spec.MetricsState
	MetricsStatus          = spec.MetricsStatus
	ArrayStatus            = spec.ArrayStatus
	IndexRanges            = spec.IndexRanges
	Probation              = spec.Probation
	Restart                = spec.Restart
	UpdatePolicy           = spec.UpdatePolicy
	UpdateState            = spec.UpdateState
	UpdateStatus           = spec.UpdateStatus
	Process                = spec.Process
	ProcessExit            = spec.ProcessExit
	PullPolicy             = spec.PullPolicy
	QueueEvent             = spec.QueueEvent
	QueueEventType         = spec.QueueEventType
	QueueStatus            = spec.QueueStatus
	Resources              = spec.Resources
	RestartScope           = spec.RestartScope
	RetryPolicy            = spec.RetryPolicy
	RetryPolicyStatus      = spec.RetryPolicyStatus
	Roster                 = spec.Roster
	RunPolicy              = spec.RunPolicy
	Share                  = spec.Share
	Signal                 = spec.Signal
	State                  = spec.State
	SuccessRule            = spec.SuccessRule
	SuccessSet             = spec.SuccessSet
	Task                   = spec.Task
	TaskAttempt            = spec.TaskAttempt
	TaskAttemptStatus      = spec.TaskAttemptStatus
	TaskCounts             = spec.TaskCounts
	TaskRole               = spec.TaskRole
	TaskRoleStatus         = spec.TaskRoleStatus
	TaskStatus             = spec.TaskStatus
	TaskVersion            = spec.TaskVersion
	TaskVersionCount       = spec.TaskVersionCount
	Trigger                = spec.Trigger
	Volume                 = spec.Volume
)

// The constants of package spec that describe a Framework and its status. The completion codes are only there.
const (
	ExecutionCreate = spec.ExecutionCreate
	ExecutionStart  = spec.ExecutionStart
	ExecutionStop   = spec.ExecutionStop

	RetryUntilSuccess = spec.RetryUntilSuccess
	RetryAlways       = spec.RetryAlways
	Never             = spec.Never

	BackoffReached  = spec.BackoffReached
	BackoffExceeded = spec.BackoffExceeded
	BackoffFailures = spec.BackoffFailures

	ActionIgnore        = spec.ActionIgnore
	ActionCount         = spec.ActionCount
	ActionFailTask      = spec.ActionFailTask
	ActionFailFramework = spec.ActionFailFramework

	AfterSuccessStop      = spec.AfterSuccessStop
	AfterSuccessAwait     = spec.AfterSuccessAwait
	AfterSuccessAwaitPeer = spec.AfterSuccessAwaitPeer

	FirstTask = spec.FirstTask
	AllTasks  = spec.AllTasks

	RestartTask = spec.RestartTask
	RestartGang = spec.RestartGang

	RuntimeAuto      = spec.RuntimeAuto
	RuntimeApptainer = spec.RuntimeApptainer
	RuntimePodman    = spec.RuntimePodman
	RuntimeDocker    = spec.RuntimeDocker
	RuntimeMesos     = spec.RuntimeMesos

	DependencyRunning   = spec.DependencyRunning
	DependencySucceeded = spec.DependencySucceeded

	MetricsText = spec.MetricsText
	MetricsJSON = spec.MetricsJSON

	MetricsCollecting = spec.MetricsCollecting
	MetricsCollected  = spec.MetricsCollected
	MetricsUnreadable = spec.MetricsUnreadable

	QueueAccepted  = spec.QueueAccepted
	QueueRejected  = spec.QueueRejected
	QueueAdmitted  = spec.QueueAdmitted
	QueuePreempted = spec.QueuePreempted
	QueueReleased  = spec.QueueReleased

	UpdateQueued      = spec.UpdateQueued
	UpdateProgressing = spec.UpdateProgressing
	UpdateStopped     = spec.UpdateStopped
	UpdateRolledBack  = spec.UpdateRolledBack
	UpdateComplete    = spec.UpdateComplete

	KiB = spec.KiB
	MiB = spec.MiB
	GiB = spec.GiB
	TiB = spec.TiB

	TypeSucceeded = spec.TypeSucceeded
	TypeFailed    = spec.TypeFailed

	Transient = spec.Transient
	Permanent = spec.Permanent
	Conflict  = spec.Conflict
	Counted   = spec.Counted

	StateAttemptCreationPending   = spec.StateAttemptCreationPending
	StateAttemptCreationRequested = spec.StateAttemptCreationRequested
	StateAttemptPreparing         = spec.StateAttemptPreparing
	StateAttemptRunning           = spec.StateAttemptRunning
	StateAttemptDeletionPending   = spec.StateAttemptDeletionPending
	StateAttemptDeletionRequested = spec.StateAttemptDeletionRequested
	StateAttemptDeleting          = spec.StateAttemptDeleting
	StateAttemptCompleted         = spec.StateAttemptCompleted
	StateQueued                   = spec.StateQueued
	StateSuspended                = spec.StateSuspended
	StateCompleted                = spec.StateCompleted
)

// Shell returns a Command that runs script in bash.
func Shell(script string) Command { return spec.Shell(script) }

// Exec returns a Command that runs a program with exactly these arguments.
func Exec(program string, args ...string) Command { return spec.Exec(program, args...) }

// CaptureFiles is [ReadFiles], and also returns what the directories left out.
func CaptureFiles(dir string, names ...string) ([]File, Omissions, error) {
	return spec.CaptureFiles(dir, names...)
}

// Omission is a file or a directory that [CaptureFiles] left out.
type Omission = spec.Omission

// Omissions prints as one line.
type Omissions = spec.Omissions

// ReadFiles captures files and directories, named relative to dir, for a Task's Files.
func ReadFiles(dir string, names ...string) ([]File, error) { return spec.ReadFiles(dir, names...) }
