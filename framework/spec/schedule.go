package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// KindSchedule is the kind of a Schedule document.
const KindSchedule = "Schedule"

// LabelSchedule has the name of the Schedule that made an object.
const LabelSchedule = "substorm/schedule"

// EnvScheduledTime has the time of a firing, as RFC 3339 in the Schedule's time zone, in every task that the firing leads to.
const EnvScheduledTime = "SUBSTORM_SCHEDULED_TIME"

// Schedule makes a child from its template at each due time. Its fields are those of Kubernetes's CronJob. It has no
// end of its own, and finishes only when it is stopped. Submitting it again then begins its next run, which owes no
// earlier time.
//
// A child is in the Schedule's namespace, has the label substorm/schedule, and enters its own queue. Its name adds
// up to 11 characters to the Schedule's. A trigger has no deadline and fires even while the Schedule is suspended,
// and up to 100 can wait.
type Schedule struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   Metadata     `json:"metadata"`
	Spec       ScheduleSpec `json:"spec"`
	// Status is written by the controller and ignored on submission.
	Status ScheduleStatus `json:"status,omitzero"`
}

// ScheduleSpec is what is wanted of a Schedule. All of it can be changed, and no change reaches a child that has been made.
type ScheduleSpec struct {
	// Schedule is cron's five fields, MINUTE HOUR DAY MONTH WEEKDAY, where Sunday is 0 or SUN. If both the day and the
	// weekday are given, either is enough. It may also be @hourly, @daily, @weekly, @monthly or @yearly, or "@every" and
	// a duration of at least 1s, which counts from the submission.
	Schedule string `json:"schedule"`
	// TimeZone is a name such as Europe/Paris. It is UTC when empty, and the controller's own zone never counts.
	TimeZone string `json:"timeZone,omitempty"`
	// StartingDeadlineSeconds is how late a due time may still fire. There is no limit when it is nil. Under Replace,
	// the wait for the old child to end does not count.
	StartingDeadlineSeconds *int `json:"startingDeadlineSeconds,omitempty"`
	// ConcurrencyPolicy says what a firing does while an earlier child is unfinished. It is ConcurrencyAllow when empty,
	// under which a firing still waits once 1,000 children are unfinished.
	ConcurrencyPolicy ConcurrencyPolicy `json:"concurrencyPolicy,omitempty"`
	// Suspend keeps due times from firing. Children that have been made go on.
	Suspend bool `json:"suspend,omitempty"`
	// SuccessfulJobsHistoryLimit is how many children that succeeded are kept, up to 1,000. It is 3 when nil. Older ones
	// are deleted, with their logs.
	SuccessfulJobsHistoryLimit *int `json:"successfulJobsHistoryLimit,omitempty"`
	// FailedJobsHistoryLimit is how many that failed are kept, and how many that were stopped or refused. It is 1 when nil.
	FailedJobsHistoryLimit *int `json:"failedJobsHistoryLimit,omitempty"`
	// ExecutionType is Start, which is the default, or Stop.
	ExecutionType ExecutionType `json:"executionType,omitempty"`
	// Template is what each firing runs. The Schedule names the child.
	Template Template `json:"template"`
}

// ConcurrencyPolicy says what a firing does while an earlier child is unfinished.
type ConcurrencyPolicy string

// The concurrency policies.
const (
	ConcurrencyAllow   ConcurrencyPolicy = "Allow"   // it starts beside that child
	ConcurrencyForbid  ConcurrencyPolicy = "Forbid"  // it waits for that child to end
	ConcurrencyReplace ConcurrencyPolicy = "Replace" // it stops that child, and starts once that has ended
)

// ScheduleStatus is what has become of a Schedule.
type ScheduleStatus struct {
	// Controller, Paused, StopReason and StoppedBy are as in a FrameworkStatus.
	Controller string `json:"controller,omitempty"`
	Paused     string `json:"paused,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
	StoppedBy  string `json:"stoppedBy,omitempty"`
	// CompletionTime is set once it has been stopped and its children have ended.
	CompletionTime time.Time `json:"completionTime,omitzero"`

	// LastScheduleTime is the latest due time that has fired, and LastMissedTime the latest that never will.
	// No time fires that is not after both.
	LastScheduleTime time.Time `json:"lastScheduleTime,omitzero"`
	LastMissedTime   time.Time `json:"lastMissedTime,omitzero"`
	// LastSuccessfulTime is when a child last succeeded.
	LastSuccessfulTime time.Time `json:"lastSuccessfulTime,omitzero"`
	// WaitingTime is a due time that waits for an earlier child to end.
	WaitingTime time.Time `json:"waitingTime,omitzero"`
	// NextScheduleTime is the next due time, as its controller last saw it. It is zero if none is to come.
	NextScheduleTime time.Time `json:"nextScheduleTime,omitzero"`
	// Retiming is set once the schedule or the time zone has been changed.
	Retiming *Retiming `json:"retiming,omitempty"`

	// Triggers has the times of the triggers that have yet to fire, and LastTriggerTime that of the last one that has.
	Triggers        []time.Time `json:"triggers,omitempty"`
	LastTriggerTime time.Time   `json:"lastTriggerTime,omitzero"`

	// Active has the firings whose children are unfinished, and History those that the limits keep. Both are oldest first.
	Active  []Firing `json:"active,omitempty"`
	History []Firing `json:"history,omitempty"`
}

// Retiming is a change to when a Schedule fires.
type Retiming struct {
	// Time is when it was made. The new schedule counts from then.
	Time time.Time `json:"time"`
	// Owed is the latest time of the old schedule that was due then, and had not fired.
	Owed time.Time `json:"owed,omitzero"`
}

// Firing is one due time or trigger of a Schedule, and what has become of its child.
type Firing struct {
	// Name and UID are the child's, which is in the Schedule's namespace. There is no UID until the child has been stored.
	Name string `json:"name"`
	UID  string `json:"uid,omitempty"`
	// ScheduledTime is the due time or, if it is Triggered, when that was asked for.
	ScheduledTime time.Time `json:"scheduledTime"`
	Triggered     bool      `json:"triggered,omitempty"`

	State FiringState `json:"state"`
	// Message says why it did not succeed.
	Message        string    `json:"message,omitempty"`
	StartTime      time.Time `json:"startTime,omitzero"`
	CompletionTime time.Time `json:"completionTime,omitzero"`
	// Removed is set if a history limit of 0 has removed the child. The last firing to end stays in the History even then.
	Removed bool `json:"removed,omitempty"`
}

// FiringState is how a Firing stands.
type FiringState string

// The states of a firing. The last five are final.
const (
	FiringWaiting   FiringState = "Waiting"   // it has no child yet
	FiringActive    FiringState = "Active"    // its child is unfinished
	FiringReplacing FiringState = "Replacing" // its child has been told to stop, for a later firing
	FiringStopping  FiringState = "Stopping"  // its child has been told to stop, with the Schedule
	FiringSucceeded FiringState = "Succeeded"
	FiringFailed    FiringState = "Failed"
	FiringReplaced  FiringState = "Replaced"
	FiringStopped   FiringState = "Stopped" // its child was stopped or deleted
	FiringRefused   FiringState = "Refused" // its child was refused by OnSubmit or a queue, or for its name
)

// firingSuffix is how many characters a child's name adds to its Schedule's.
const firingSuffix = 11

// FiringAt returns the firing of a due time or of a trigger, as it is before it has a child.
func (s *Schedule) FiringAt(at time.Time, triggered bool) Firing {
	suffix := strconv.FormatInt(at.Unix(), 10)
	if triggered {
		suffix = "t" + strconv.FormatInt(at.UnixMilli(), 36)
	}
	return Firing{Name: s.Metadata.Name + "-" + suffix, ScheduledTime: at, Triggered: triggered, State: FiringWaiting}
}

// Firings returns all that the status has, oldest first, and then the triggers that have yet to fire.
func (s *Schedule) Firings() []Firing {
	firings := slices.Concat(s.Status.History, s.Status.Active)
	slices.SortStableFunc(firings, func(a, b Firing) int {
		return cmp.Or(a.StartTime.Compare(b.StartTime), a.ScheduledTime.Compare(b.ScheduledTime))
	})
	for _, at := range s.Status.Triggers {
		firings = append(firings, s.FiringAt(at, true))
	}
	return firings
}

// Clone returns a copy that shares nothing with s but the Content of its files, and the TrialSpec of an Experiment.
func (s *Schedule) Clone() *Schedule {
	c := *s
	unshare(reflect.ValueOf(&c).Elem())
	return &c
}

// SetDefaults fills in every field that is not set and has a default.
func (s *Schedule) SetDefaults() {
	const successes, failures = 3, 1
	s.APIVersion = cmp.Or(s.APIVersion, APIVersion)
	s.Kind = cmp.Or(s.Kind, KindSchedule)
	s.Metadata.Namespace = cmp.Or(s.Metadata.Namespace, DefaultNamespace)
	s.Spec.ConcurrencyPolicy = cmp.Or(s.Spec.ConcurrencyPolicy, ConcurrencyAllow)
	s.Spec.ExecutionType = cmp.Or(s.Spec.ExecutionType, ExecutionStart)
	setDefault(&s.Spec.SuccessfulJobsHistoryLimit, successes)
	setDefault(&s.Spec.FailedJobsHistoryLimit, failures)
	s.Spec.Template.setDefaults()
}

// Validate returns the first thing wrong with the Schedule as a *FieldError, or nil. Fields that have
// a default may be unset. The schedule and the time zone are checked when it is read from a file or submitted.
func (s *Schedule) Validate() error { return firstOf(s.Faults()) }

// Faults is Validate for every fault.
func (s *Schedule) Faults() []*FieldError {
	const longestHistory = 1000
	var c checker
	c.require(s.APIVersion == "" || s.APIVersion == APIVersion, "apiVersion", "must be %s, not %q", APIVersion, s.APIVersion)
	c.require(s.Kind == "" || s.Kind == KindSchedule, "kind", "must be %s, not %q", KindSchedule, s.Kind)
	longest := s.Spec.Template.LongestName() - firingSuffix
	says := fmt.Sprintf("at most %d letters, digits, dots and hyphens, and start with a letter or digit", longest)
	c.objectName(&s.Metadata, nameRule{dottedName.pattern, longest, says})
	c.request(&s.Metadata)
	c.name("metadata.namespace", cmp.Or(s.Metadata.Namespace, DefaultNamespace), objectName)
	c.require(s.Spec.Schedule != "", "spec.schedule", `is missing; "0 3 * * *" is every day at 03:00`)
	c.between("spec.startingDeadlineSeconds", s.Spec.StartingDeadlineSeconds, 0, maxSeconds)
	c.require(slices.Contains([]ConcurrencyPolicy{"", ConcurrencyAllow, ConcurrencyForbid, ConcurrencyReplace}, s.Spec.ConcurrencyPolicy),
		"spec.concurrencyPolicy", "must be Allow, Forbid or Replace, not %q", s.Spec.ConcurrencyPolicy)
	c.between("spec.successfulJobsHistoryLimit", s.Spec.SuccessfulJobsHistoryLimit, 0, longestHistory)
	c.between("spec.failedJobsHistoryLimit", s.Spec.FailedJobsHistoryLimit, 0, longestHistory)
	c.require(slices.Contains([]ExecutionType{"", ExecutionStart, ExecutionStop}, s.Spec.ExecutionType),
		"spec.executionType", "must be Start or Stop, not %q; to hold a Schedule, use suspend", s.Spec.ExecutionType)
	c.template("spec.template", s.Spec.Template)
	return c.all
}

// Diff is like [Framework.Diff].
func (s *Schedule) Diff(old *Schedule) []Difference {
	return diffDocuments(old.Metadata, s.Metadata, old.Spec, s.Spec)
}

// Key returns "namespace/name", by which a controller knows the Schedule.
func (s *Schedule) Key() string { return s.Metadata.Key() }

// Meta returns the Schedule's own Metadata.
func (s *Schedule) Meta() *Metadata { return &s.Metadata }

// Finished reports whether the Schedule has been stopped, and its children have ended.
func (s *Schedule) Finished() bool { return !s.Status.CompletionTime.IsZero() }

// Overview returns how the Schedule stands.
func (s *Schedule) Overview() Overview {
	status := &s.Status
	return Overview{
		Kind: KindSchedule, Controller: status.Controller, Paused: status.Paused, Ending: isEnding(s, s.Spec.ExecutionType),
		Stopped: s.Finished(), StartTime: s.Metadata.CreationTimestamp, CompletionTime: status.CompletionTime,
		StopReason: status.StopReason, StoppedBy: status.StoppedBy,
	}
}

// RefOf returns a name that means the child of one of the Schedule's firings, and no other run. The firing must have a UID.
func (s *Schedule) RefOf(f Firing) string { return s.Metadata.Namespace + "/" + f.Name + "@" + f.UID }
