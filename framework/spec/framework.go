package spec

// The type of a native Framework document, and the namespace of one that names none.
const (
	APIVersion       = "substorm/v1"
	KindFramework    = "Framework"
	DefaultNamespace = "default"
)

// Framework is a job made of TaskRoles, with the rules that decide when it is
// retried and when it is complete.
type Framework struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	Metadata   Metadata      `json:"metadata"`
	Spec       FrameworkSpec `json:"spec"`
	// Status is written by the controller and ignored on submission.
	Status FrameworkStatus `json:"status,omitzero"`
}

// FrameworkSpec is what is wanted of a Framework.
type FrameworkSpec struct {
	// Description is free text.
	Description string `json:"description,omitempty"`
	Aurora      Aurora `json:"aurora,omitzero"`
	// Queue is the queue to ask for. Without one, the placement rules choose. A Framework that names one runs only under a
	// controller that has queues.
	Queue string `json:"queue,omitempty"`
	// Priority orders Frameworks in the queues; higher goes first. It means nothing to Aurora.
	Priority int32 `json:"priority,omitempty"`
	// ExecutionType holds, starts or stops the Framework. It is ExecutionStart when empty.
	ExecutionType ExecutionType `json:"executionType,omitempty"`
	// RetryPolicy decides whether a Framework attempt is followed by another. By default it is not.
	RetryPolicy RetryPolicy `json:"retryPolicy,omitzero"`
	RunPolicy   RunPolicy   `json:"runPolicy,omitzero"`
	// RestartScope says what runs again when a task is retried. It is RestartTask when empty.
	RestartScope RestartScope `json:"restartScope,omitempty"`
	Barrier      *Barrier     `json:"barrier,omitempty"`
	// FailureRules classify failed tasks. The first that matches wins.
	FailureRules []FailureRule `json:"failureRules,omitempty"`
	// SharedDir is an absolute path that every agent has mounted. All tasks and attempts see it as SUBSTORM_SHARED_DIR. On
	// the embedded scheduler, the command line makes one for each run.
	SharedDir string `json:"sharedDir,omitempty"`
	// Metrics, if set, has the controller collect the numbers that the primary task reports.
	Metrics *Metrics `json:"metrics,omitempty"`
	// The Framework runs these groups of tasks, of which it may have up to 1,000.
	TaskRoles []TaskRole `json:"taskRoles"`
}

// TaskRole returns the TaskRole of that name, or nil.
func (s *FrameworkSpec) TaskRole(name string) *TaskRole {
	for i := range s.TaskRoles {
		if s.TaskRoles[i].Name == name {
			return &s.TaskRoles[i]
		}
	}
	return nil
}

// Aurora says as whom and by what means the Framework's jobs run.
type Aurora struct {
	// Role is the Aurora role, and the Unix user on the agents. The command line's default is the current user.
	Role string `json:"role,omitempty"`
	// Environment is the second part of each job's key. It is "devel" when empty.
	Environment string `json:"environment,omitempty"`
	// Tier is one of Aurora's tiers, such as preferred. It is the cluster's default when empty.
	Tier string `json:"tier,omitempty"`
	// ContainerRuntime runs the images. When empty it is that of the Controller that launches the jobs, or RuntimeAuto.
	ContainerRuntime ContainerRuntime `json:"containerRuntime,omitempty"`
}

// ExecutionType holds, starts or stops some work. It changes only from Create to Start to Stop.
type ExecutionType string

// The execution types.
const (
	// ExecutionCreate stores the work, and holds it until it is resumed.
	ExecutionCreate ExecutionType = "Create"
	// ExecutionStart runs the work.
	ExecutionStart ExecutionType = "Start"
	// ExecutionStop ends the work.
	ExecutionStop ExecutionType = "Stop"
)

// RetryPolicy decides whether an attempt, of a task or of a Framework, is
// followed by another. With no field set, it never retries.
type RetryPolicy struct {
	// FancyRetryPolicy retries Transient failures without counting them, and
	// never retries Permanent ones.
	FancyRetryPolicy bool `json:"fancyRetryPolicy,omitempty"`
	// MaxRetryCount is the number of counted retries. RetryUntilSuccess retries until an attempt succeeds, and RetryAlways
	// also after a success.
	MaxRetryCount int `json:"maxRetryCount,omitempty"`
	// MinDelaySeconds is the first wait before a retry, which then doubles, with jitter. It is 1 when nil,
	// or 60 when the fancy policy retries a Conflict, such as exit code 201.
	MinDelaySeconds *float64 `json:"minDelaySeconds,omitempty"`
	// MaxDelaySeconds is the longest wait. It is 60 when nil, or 900 after such a Conflict.
	MaxDelaySeconds *float64 `json:"maxDelaySeconds,omitempty"`
}

// Values of MaxRetryCount that set no limit.
const (
	RetryUntilSuccess = -1
	RetryAlways       = -2 // also after a success
)

// RunPolicy bounds a Framework's life, with Kubeflow's meanings.
type RunPolicy struct {
	// ActiveDeadlineSeconds fails the Framework this long after its start or its last resume. It must be at least 1.
	ActiveDeadlineSeconds *int `json:"activeDeadlineSeconds,omitempty"`
	// BackoffLimit fails the Framework when the retries of all its tasks and
	// attempts together would reach this number; 0 fails it at the first.
	BackoffLimit *int `json:"backoffLimit,omitempty"`
	// BackoffRule says how BackoffLimit is read. It is BackoffReached when empty.
	BackoffRule BackoffRule `json:"backoffRule,omitempty"`
	// Suspend ends every task and keeps the Framework. Clearing it starts a new attempt.
	Suspend bool `json:"suspend,omitempty"`
	// FinishTimeoutSeconds is how long tasks get to finish once others have settled the attempt's outcome, as under
	// CompletionPolicy.AfterSuccess or when a dependency has failed. It is DefaultFinishTimeoutSeconds when nil.
	FinishTimeoutSeconds *int `json:"finishTimeoutSeconds,omitempty"`
	// TTLSecondsAfterFinished removes the record this long after completion.
	TTLSecondsAfterFinished *int `json:"ttlSecondsAfterFinished,omitempty"`
}

// DefaultFinishTimeoutSeconds is the default of RunPolicy.FinishTimeoutSeconds.
const DefaultFinishTimeoutSeconds = 600

// FinishTimeout returns FinishTimeoutSeconds, or its default.
func (p *RunPolicy) FinishTimeout() int {
	return valueOr(p.FinishTimeoutSeconds, DefaultFinishTimeoutSeconds)
}

// BackoffRule says what RunPolicy.BackoffLimit counts.
type BackoffRule string

const (
	// BackoffReached is Kubeflow's meaning: a limit of 3 allows 2 retries.
	BackoffReached BackoffRule = "Reached"
	// BackoffExceeded is that of a Kubernetes Job: a limit of 3 allows 3 retries.
	BackoffExceeded BackoffRule = "Exceeded"
	// BackoffFailures is like BackoffExceeded, and also counts each failure of a task that is not retried.
	BackoffFailures BackoffRule = "Failures"
)

// AllowedRetries returns how many retries BackoffLimit allows in all, and false if it is not set.
func (p *RunPolicy) AllowedRetries() (int, bool) {
	switch {
	case p.BackoffLimit == nil:
		return 0, false
	case p.BackoffRule == BackoffExceeded, p.BackoffRule == BackoffFailures:
		return *p.BackoffLimit, true
	}
	return max(*p.BackoffLimit-1, 0), true
}

// TaskRole is a group of identical tasks.
type TaskRole struct {
	// Name follows the rule for a Framework's name, and must be unique whatever its case.
	Name string `json:"name"`
	// TaskNumber is the number of tasks, which may be 0. It is 1 when nil.
	TaskNumber *int `json:"taskNumber,omitempty"`
	// Parallelism is the most tasks that are active at once, and no limit when nil. The others wait their turn, in index order.
	// Lowering it kills nothing, and at 0 nothing more is launched until it is raised.
	Parallelism                      *int             `json:"parallelism,omitempty"`
	FrameworkAttemptCompletionPolicy CompletionPolicy `json:"frameworkAttemptCompletionPolicy,omitzero"`
	// DependsOn holds the TaskRole back until others have reached a state.
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// KeepSucceeded carries the tasks that have succeeded into the next Framework attempt, so that they
	// do not run again. When nil, it is true for a TaskRole whose success another depends on.
	KeepSucceeded *bool `json:"keepSucceeded,omitempty"`
	// UpdatePolicy has a changed Task replace the running ones. When nil, a change reaches only later launches.
	UpdatePolicy *UpdatePolicy `json:"updatePolicy,omitempty"`
	// Task says what each task runs.
	Task Task `json:"task"`
}

// Tasks returns the number of tasks that the TaskRole asks for.
func (r *TaskRole) Tasks() int { return valueOr(r.TaskNumber, 1) }

// CompletionPolicy says how many of a TaskRole's tasks end the Framework
// attempt. Only tasks whose own retries are over count.
type CompletionPolicy struct {
	// MinFailedTaskCount is how many failed tasks fail the attempt. It is 1 when nil, or Never under FailAtEnd or WorkQueue.
	// Never, or 0, ignores the TaskRole's failures.
	MinFailedTaskCount *int `json:"minFailedTaskCount,omitempty"`
	// MinSucceededTaskCount is how many succeeded tasks end the attempt with success. It is Never when nil, which like 0
	// turns the rule off.
	MinSucceededTaskCount *int `json:"minSucceededTaskCount,omitempty"`
	// SucceedsWith names the tasks that decide the attempt, whatever their number: it
	// succeeds when they have, and fails when one of them has failed for good.
	SucceedsWith SuccessRule `json:"succeedsWith,omitempty"`
	// SuccessSets each make the attempt succeed once they are met. There may be up to 20.
	SuccessSets []SuccessSet `json:"successSets,omitempty"`
	// FailAtEnd has a failure that MinFailedTaskCount tolerates fail the attempt once every task is complete.
	FailAtEnd bool `json:"failAtEnd,omitempty"`
	// WorkQueue is for tasks that share their work, and succeed when none is left. Once one has succeeded, no other is
	// launched or retried, and those that run are left to end. If none succeeds, the attempt fails as under FailAtEnd.
	WorkQueue bool `json:"workQueue,omitempty"`
	// AfterSuccess says what becomes of the TaskRole's unfinished tasks once the tasks that decide
	// the attempt, by SucceedsWith, SuccessSets or MinSucceededTaskCount, have succeeded. It is AfterSuccessStop when empty.
	AfterSuccess AfterSuccess `json:"afterSuccess,omitempty"`
}

// AfterSuccess is what becomes of tasks that outlive a deciding success. Those that are waited for are cut off after
// RunPolicy.FinishTimeoutSeconds. A stop, a suspension, a preemption or the deadline ends the wait without a
// success.
//
// A failure that came before the deciding commands ended counts, except that of a Stop or AwaitPeer task which its
// policy would have retried alone, since the work was done without it. If a deciding task's sandbox cannot be read
// within 20 s, its success is dated by when Aurora heard of it, so a doubt goes against the job. Under AwaitPeer,
// task 0 of a role that itself decides is treated as under Await.
type AfterSuccess string

const (
	// AfterSuccessStop kills them. It is for servers, which never end by themselves.
	AfterSuccessStop AfterSuccess = "Stop"
	// AfterSuccessAwait waits for them, and counts their failures as before.
	AfterSuccessAwait AfterSuccess = "Await"
	// AfterSuccessAwaitPeer waits for those that run. They talk to the deciding
	// tasks and may die of their leaving, so an exit within ten seconds of it is forgiven.
	AfterSuccessAwaitPeer AfterSuccess = "AwaitPeer"
)

// Decides reports whether the success of some of the TaskRole's tasks is that of the attempt.
func (p *CompletionPolicy) Decides() bool {
	return p.SucceedsWith != "" || len(p.SuccessSets) > 0 || valueOr(p.MinSucceededTaskCount, Never) >= 1
}

// SuccessRule names some of a TaskRole's tasks.
type SuccessRule string

// The success rules.
const (
	// FirstTask names the task with index 0.
	FirstTask SuccessRule = "FirstTask"
	// AllTasks names every task.
	AllTasks SuccessRule = "AllTasks"
)

// Never turns off a threshold of a CompletionPolicy.
const Never = -1

// Dependency names a TaskRole and the state that it must reach. There may be no cycle.
//
// If a failure that the completion policy tolerates puts that state out of reach, the attempt fails once the other
// work is over. Every role whose success another depends on runs to its end, and the rest then get
// RunPolicy.FinishTimeoutSeconds. Servers are not waited for: a role that another needs Running, one that retries
// always, and any role of a Framework that has a deciding success.
type Dependency struct {
	// Role names the TaskRole to wait for.
	Role string `json:"role"`
	// State is what that TaskRole must reach.
	State DependencyState `json:"state"`
}

// DependencyState is what a Dependency waits for.
type DependencyState string

const (
	// DependencyRunning is met once every task of the TaskRole runs or is
	// complete, and not all have failed. The dependent tasks get its addresses, as FB_ROLE_ADDRESSES and the like.
	DependencyRunning DependencyState = "Running"
	// DependencySucceeded is met once every task of the TaskRole has succeeded.
	DependencySucceeded DependencyState = "Succeeded"
)

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
