package spec

import "time"

// UpdatePolicy has a changed task replace the running ones, a few at a time.
type UpdatePolicy struct {
	// MaxUnavailable is how many of the TaskRole's tasks may be down, for whatever reason, once one more has been
	// killed to be replaced. It is 1 when nil.
	MaxUnavailable *int `json:"maxUnavailable,omitempty"`
	// MinReadySeconds is how long a replacement must stay healthy before it counts as up. It is 10 when nil.
	MinReadySeconds *int `json:"minReadySeconds,omitempty"`
	// ProgressDeadlineSeconds stops the update when a replacement is not healthy this long after its launch. It is 600 when nil.
	ProgressDeadlineSeconds *int `json:"progressDeadlineSeconds,omitempty"`
	// AutoRollback returns the tasks to the spec that they had before an update that has stopped.
	AutoRollback bool `json:"autoRollback,omitempty"`
}

// DefaultProgressDeadlineSeconds is the default of UpdatePolicy.ProgressDeadlineSeconds.
const DefaultProgressDeadlineSeconds = 600

func (p *UpdatePolicy) setDefaults() {
	if p != nil {
		setDefault(&p.MaxUnavailable, 1)
		setDefault(&p.MinReadySeconds, 10)
		setDefault(&p.ProgressDeadlineSeconds, DefaultProgressDeadlineSeconds)
	}
}

func (c *checker) updatePolicy(path string, role *TaskRole, s *FrameworkSpec) {
	p := role.UpdatePolicy
	if p == nil {
		return
	}
	c.between(path+".maxUnavailable", p.MaxUnavailable, 1, maxTasks)
	c.between(path+".minReadySeconds", p.MinReadySeconds, 0, maxSeconds)
	c.between(path+".progressDeadlineSeconds", p.ProgressDeadlineSeconds, 1, maxSeconds)
	c.require(s.IsReplacedWhole() || !role.Task.hasLimit(), path,
		"cannot be combined with a limit constraint: a replacement is a job of its own, and Aurora counts the limit per job; "+
			"replace all tasks together with restartScope: Gang instead")
}

// IsReplacedWhole reports whether the tasks are a gang, so that an update or a restart of any replaces them all at once.
func (s *FrameworkSpec) IsReplacedWhole() bool {
	return s.RestartScope == RestartGang || s.Barrier != nil
}

// UpdatePolicyOf returns the policy by which a TaskRole is updated, or nil. The first in a gang holds for its TaskRoles that have none.
func (s *FrameworkSpec) UpdatePolicyOf(role *TaskRole) *UpdatePolicy {
	policy := role.UpdatePolicy
	for i := 0; policy == nil && s.IsReplacedWhole() && i < len(s.TaskRoles); i++ {
		policy = s.TaskRoles[i].UpdatePolicy
	}
	return policy
}

// UpdateState is where an update stands.
type UpdateState string

const (
	// UpdateQueued needs more than the Framework holds. It replaces nothing until the queue has admitted that.
	UpdateQueued UpdateState = "Queued"
	// UpdateProgressing is replacing tasks, or waits until it may.
	UpdateProgressing UpdateState = "Progressing"
	// UpdateStopped has met a replacement that failed, or was not healthy in time. It ends with a new spec, a rollback or a restart.
	UpdateStopped UpdateState = "Stopped"
	// UpdateRolledBack has stopped, and AutoRollback has returned every task to the earlier spec. It ends as UpdateStopped does.
	UpdateRolledBack UpdateState = "RolledBack"
	// UpdateComplete has left no task to replace.
	UpdateComplete UpdateState = "Complete"
)

// UpdateStatus is the latest update of a TaskRole. A restart or a rollback is an update too.
type UpdateStatus struct {
	TaskRole string      `json:"taskRole"`
	State    UpdateState `json:"state"`
	// To is the TaskRole's present spec, with the Generation at which the update began.
	To TaskVersion `json:"to"`
	// From is the earlier spec, if the update has one to go back to. While the update is queued or stopped, tasks are launched from that.
	From TaskVersion `json:"from,omitzero"`
	// RollingBack is set once AutoRollback has turned the update round, so that it leads to From.
	RollingBack bool `json:"rollingBack,omitempty"`
	// UpToDate counts those of the TaskRole's Tasks that have the present spec, and have stayed healthy on it for long enough.
	UpToDate int `json:"upToDate"`
	Tasks    int `json:"tasks"`
	// WaitsFor says what a progressing update waits for, and Reason why one has stopped or is rolling back.
	WaitsFor string `json:"waitsFor,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// StartTime is when the update began, and TransitionTime when its State last changed.
	StartTime      time.Time `json:"startTime"`
	TransitionTime time.Time `json:"transitionTime"`
}

// IsUnderWay reports whether the update will go on by itself.
func (u *UpdateStatus) IsUnderWay() bool {
	return u.State == UpdateQueued || u.State == UpdateProgressing
}

// Update returns the latest update of the TaskRole of that name, or nil.
func (s *FrameworkStatus) Update(taskRole string) *UpdateStatus {
	for i := range s.Updates {
		if s.Updates[i].TaskRole == taskRole {
			return &s.Updates[i]
		}
	}
	return nil
}

// Probation is the time from a task's launch by an update until it has stayed healthy for MinReadySeconds.
type Probation struct {
	StartTime time.Time `json:"startTime"`
	// HealthyTime is since when the task has been seen RUNNING without a break, or zero.
	HealthyTime time.Time `json:"healthyTime,omitzero"`
	// Failed marks a task whose failure has stopped the update. It stays down until the update goes on or is undone.
	Failed bool `json:"failed,omitempty"`
}

// Restart is a request to replace tasks.
type Restart struct {
	// Generation is the one that the request began.
	Generation int64 `json:"generation"`
	// TaskRole and Index, where set, narrow it.
	TaskRole string `json:"taskRole,omitempty"`
	Index    *int   `json:"index,omitempty"`
	// OnlyOutdated leaves out the tasks that have the present spec, as a rollback does.
	OnlyOutdated bool `json:"onlyOutdated,omitempty"`
}
