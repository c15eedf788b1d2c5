package realis

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// UpdateKey names one update of a job.
type UpdateKey struct {
	Job JobKey `json:"job"`
	ID  string `json:"id"`
}

// String returns role/environment/name/id.
func (k UpdateKey) String() string { return k.Job.String() + "/" + k.ID }

func (k UpdateKey) thrift() (*aurora.JobUpdateKey, error) {
	if strings.TrimSpace(k.ID) == "" {
		return nil, invalidf("the update key has no id; StartUpdate gives none when there is nothing to change")
	}
	return &aurora.JobUpdateKey{Job: k.Job.thrift(), ID: k.ID}, k.Job.Validate()
}

func updateKeyFromThrift(k *aurora.JobUpdateKey) UpdateKey {
	k = orZero(k)
	return UpdateKey{keyFromThrift(k.Job), k.ID}
}

// UpdateStatus is the state of an update, by Aurora's name for it.
type UpdateStatus string

// The states of an update.
const (
	UpdateRollingForward           UpdateStatus = "ROLLING_FORWARD"             // moving instances to the new configuration
	UpdateRollForwardPaused        UpdateStatus = "ROLL_FORWARD_PAUSED"         // until resumed
	UpdateRollForwardAwaitingPulse UpdateStatus = "ROLL_FORWARD_AWAITING_PULSE" // until pulsed
	UpdateRollingBack              UpdateStatus = "ROLLING_BACK"                // moving them back
	UpdateRollBackPaused           UpdateStatus = "ROLL_BACK_PAUSED"            // until resumed
	UpdateRollBackAwaitingPulse    UpdateStatus = "ROLL_BACK_AWAITING_PULSE"    // until pulsed
	UpdateRolledForward            UpdateStatus = "ROLLED_FORWARD"              // ended well
	UpdateRolledBack               UpdateStatus = "ROLLED_BACK"                 // ended with the old configuration
	UpdateAborted                  UpdateStatus = "ABORTED"                     // stopped on request, where it was
	UpdateFailed                   UpdateStatus = "FAILED"                      // failed with no rollback, or in it
	UpdateError                    UpdateStatus = "ERROR"                       // stopped by a fault of the scheduler
)

// ActiveUpdateStatuses returns the states in which an update locks its job.
func ActiveUpdateStatuses() []UpdateStatus {
	return []UpdateStatus{
		UpdateRollingForward, UpdateRollForwardPaused, UpdateRollForwardAwaitingPulse,
		UpdateRollingBack, UpdateRollBackPaused, UpdateRollBackAwaitingPulse,
	}
}

// TerminalUpdateStatuses returns the states in which an update has ended.
func TerminalUpdateStatuses() []UpdateStatus {
	return []UpdateStatus{UpdateRolledForward, UpdateRolledBack, UpdateAborted, UpdateFailed, UpdateError}
}

// Terminal reports whether the update has ended.
func (s UpdateStatus) Terminal() bool { return slices.Contains(TerminalUpdateStatuses(), s) }

// Active reports whether the update has not ended. The empty status is neither.
func (s UpdateStatus) Active() bool { return s != "" && !s.Terminal() }

// AwaitingPulse reports whether the update is held up for want of a pulse.
func (s UpdateStatus) AwaitingPulse() bool {
	return s == UpdateRollForwardAwaitingPulse || s == UpdateRollBackAwaitingPulse
}

// UpdateSummary is where an update stands.
type UpdateSummary struct {
	Key      UpdateKey         `json:"key"`
	Status   UpdateStatus      `json:"status"`
	User     string            `json:"user"`
	Created  time.Time         `json:"created"`
	Modified time.Time         `json:"modified"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// UpdateDetails is an update with its plan and its history.
type UpdateDetails struct {
	UpdateSummary
	Settings UpdateSettings `json:"settings"`

	// From is the instances that the update replaces or removes, and To those it
	// starts. To is empty for an update that only shrinks the job.
	From []ConfigGroup `json:"from,omitempty"`
	To   ConfigGroup   `json:"to,omitzero"`

	Events         []UpdateEvent   `json:"events"`
	InstanceEvents []InstanceEvent `json:"instanceEvents,omitempty"`
}

// UpdateEvent is a change of an update's state.
type UpdateEvent struct {
	Time    time.Time    `json:"time"`
	Status  UpdateStatus `json:"status"`
	User    string       `json:"user,omitempty"`
	Message string       `json:"message,omitempty"`
}

// InstanceAction is what an update did to an instance.
type InstanceAction string

// The actions of an update.
const (
	InstanceUpdating       InstanceAction = "INSTANCE_UPDATING"
	InstanceUpdated        InstanceAction = "INSTANCE_UPDATED"
	InstanceUpdateFailed   InstanceAction = "INSTANCE_UPDATE_FAILED"
	InstanceRollingBack    InstanceAction = "INSTANCE_ROLLING_BACK"
	InstanceRolledBack     InstanceAction = "INSTANCE_ROLLED_BACK"
	InstanceRollbackFailed InstanceAction = "INSTANCE_ROLLBACK_FAILED"
)

// InstanceEvent is a step of an update on one instance.
type InstanceEvent struct {
	Time     time.Time      `json:"time"`
	Instance int            `json:"instance"`
	Action   InstanceAction `json:"action"`
	Message  string         `json:"message,omitempty"`
}

// Progress counts the instances that the update has changed and not rolled back, and all that it is to change.
func (d UpdateDetails) Progress() (updated, total int) {
	ranges := slices.Clone(d.To.Instances)
	for _, group := range d.From {
		ranges = append(ranges, group.Instances...)
	}
	done := map[int]bool{}
	for _, e := range d.InstanceEvents {
		done[e.Instance] = e.Action == InstanceUpdated
	}
	return countTrue(slices.Collect(maps.Values(done))...), len(InstancesIn(ranges))
}

// BatchesDone counts the groups of instances that the update has been through going forward.
func (d UpdateDetails) BatchesDone() int {
	done := map[int]bool{}
	for _, e := range d.InstanceEvents {
		if e.Action == InstanceUpdated || e.Action == InstanceUpdateFailed {
			done[e.Instance] = true
		}
	}
	sizes := d.Settings.groupSizes()
	batches := 0
	for left := len(done); left > 0; batches++ {
		left -= max(sizes[min(batches, len(sizes)-1)], 1)
		if left < 0 && d.Status != UpdateRolledForward {
			break // only the last batch may be short
		}
	}
	return batches
}

// UpdateQuery selects updates, by the rules of [Query]. It must have one of Role, Job and Key.
type UpdateQuery struct {
	Role     string // may be [AllRoles]
	Job      JobKey
	Key      UpdateKey
	User     string
	Statuses []UpdateStatus

	Offset, Limit int
}

// thrift returns nil and no error for a query that matches nothing.
func (q UpdateQuery) thrift() (*aurora.JobUpdateQuery, error) {
	if isEmptyFilter(q.Statuses) {
		return nil, nil
	}
	statuses, err := enumSet(q.Statuses, aurora.JobUpdateStatusFromString)
	errs := []error{err, checkRange("the offset", q.Offset, 0), checkRange("the limit", q.Limit, 0)}
	query := &aurora.JobUpdateQuery{User: optional(q.User), UpdateStatuses: statuses, Offset: int32(q.Offset), Limit: int32(q.Limit)}
	if q.Role != AllRoles {
		query.Role = optional(q.Role)
	}
	if q.Job != (JobKey{}) {
		query.JobKey, errs = q.Job.thrift(), append(errs, q.Job.Validate())
	}
	if q.Key != (UpdateKey{}) {
		query.Key, err = q.Key.thrift()
		errs = append(errs, err)
	}
	if q.Role == "" && q.Job == (JobKey{}) && q.Key == (UpdateKey{}) {
		errs = append(errs, errors.New("it names no role, job or update; for the whole cluster, set Role to AllRoles"))
	}
	if err := cmp.Or(errs...); err != nil {
		return nil, invalidf("update query: %w", err)
	}
	return query, nil
}

// Updates returns the updates that match, the latest changed first.
func (c *Client) Updates(ctx context.Context, q UpdateQuery) ([]UpdateSummary, error) {
	query, err := q.thrift()
	if query == nil {
		return nil, err
	}
	return fetch(ctx, c, "getJobUpdateSummaries", arguments{structArg(1, query)}, func(r *aurora.Result_) ([]UpdateSummary, bool) {
		list := orZero(r.GetJobUpdateSummariesResult_).UpdateSummaries
		if list == nil || slices.ContainsFunc(list, summaryIncomplete) {
			return nil, false
		}
		return convert(list, summaryFromThrift), true
	})
}

// UpdatesWithDetails is like [Client.Updates], with each update's plan and history.
func (c *Client) UpdatesWithDetails(ctx context.Context, q UpdateQuery) ([]UpdateDetails, error) {
	query, err := q.thrift()
	if query == nil {
		return nil, err
	}
	return fetch(ctx, c, "getJobUpdateDetails", arguments{structArg(2, query)}, func(r *aurora.Result_) ([]UpdateDetails, bool) {
		list := orZero(r.GetJobUpdateDetailsResult_).DetailsList
		if list == nil || slices.ContainsFunc(list, func(d *aurora.JobUpdateDetails) bool { return summaryIncomplete(orZero(d.Update).Summary) }) {
			return nil, false
		}
		return convert(list, detailsFromThrift), true
	})
}

// UpdateDetails returns one update, or [ErrNotFound].
func (c *Client) UpdateDetails(ctx context.Context, key UpdateKey) (UpdateDetails, error) {
	return oneUpdate(ctx, key, c.UpdatesWithDetails)
}

func oneUpdate[T any](ctx context.Context, key UpdateKey, list func(context.Context, UpdateQuery) ([]T, error)) (T, error) {
	var none T
	if _, err := key.thrift(); err != nil {
		return none, err
	}
	found, err := list(ctx, UpdateQuery{Key: key})
	if err != nil {
		return none, err
	}
	if len(found) == 0 {
		return none, notFoundf("the scheduler knows no update %s", key)
	}
	return found[0], nil
}

func summaryIncomplete(s *aurora.JobUpdateSummary) bool {
	return s == nil || s.Key == nil || s.State == nil
}

func summaryFromThrift(s *aurora.JobUpdateSummary) UpdateSummary {
	return UpdateSummary{
		Key:      updateKeyFromThrift(s.Key),
		Status:   UpdateStatus(enumName(s.State.Status)),
		User:     s.User,
		Created:  fromMillis(s.State.CreatedTimestampMs),
		Modified: fromMillis(s.State.LastModifiedTimestampMs),
		Metadata: metadataFromThrift(s.Metadata),
	}
}

func detailsFromThrift(d *aurora.JobUpdateDetails) UpdateDetails {
	plan := orZero(d.Update.Instructions)
	to := orZero(plan.DesiredState)
	return UpdateDetails{
		UpdateSummary: summaryFromThrift(d.Update.Summary),
		Settings:      settingsFromThrift(orZero(plan.Settings)),
		From: groupsFromThrift(convert(plan.InitialState, func(g *aurora.InstanceTaskConfig) *aurora.ConfigGroup {
			return &aurora.ConfigGroup{Config: g.Task, Instances: g.Instances}
		})),
		To: ConfigGroup{TaskConfigFromThrift(to.Task), rangesFromThrift(to.Instances)},
		Events: convert(d.UpdateEvents, func(e *aurora.JobUpdateEvent) UpdateEvent {
			return UpdateEvent{fromMillis(e.TimestampMs), UpdateStatus(enumName(e.Status)), e.GetUser(), e.GetMessage()}
		}),
		InstanceEvents: convert(d.InstanceEvents, func(e *aurora.JobInstanceUpdateEvent) InstanceEvent {
			return InstanceEvent{fromMillis(e.TimestampMs), int(e.InstanceId), InstanceAction(enumName(e.Action)), e.GetMessage()}
		}),
	}
}
