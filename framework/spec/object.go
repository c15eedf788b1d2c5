package spec

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// Object is a stored piece of work of any kind: a [*Framework], an [*Experiment], a [*Pipeline] or a [*Schedule].
type Object interface {
	// Key returns "namespace/name". No two objects share one, even of different kinds, except the runs of one name.
	Key() string
	// Meta returns the object's own Metadata.
	Meta() *Metadata
	// Finished reports whether the object has its verdict, which then never changes.
	Finished() bool
	// Overview returns what every kind can say of how it stands.
	Overview() Overview
}

// Overview is how an Object stands, whatever its kind.
type Overview struct {
	Kind string
	// Controller describes the live controller that drives it, and Paused says why that cannot act. Either may be "".
	Controller, Paused string
	// Ending is set while an unfinished object has been told to stop, or is being deleted.
	Ending bool
	// Succeeded and Stopped tell how a finished object ended. One that has neither has failed.
	Succeeded, Stopped        bool
	StartTime, CompletionTime time.Time
	// StopReason is the reason that was given for stopping it, if any. It may have ended by itself before the stop took effect.
	StopReason string
	// StoppedBy is the user who asked for that stop.
	StoppedBy string
}

func isEnding(o Object, wanted ExecutionType) bool {
	return !o.Finished() && (wanted == ExecutionStop || !o.Meta().DeletionTimestamp.IsZero())
}

// Metadata identifies an object. The fields from UID on are written by the controller. Of those, a submission
// looks only at UID and Generation: an object that was read, and has changed since, is a conflict.
type Metadata struct {
	// Name has up to 63 letters, digits, dots and hyphens, and starts with a letter or digit. It is required unless there is
	// a GenerateName.
	Name string `json:"name"`
	// GenerateName is the start of a name, to which each submission adds five random characters. It is ignored beside a
	// Name.
	GenerateName string `json:"generateName,omitempty"`
	// Namespace follows the same rule as Name, without dots, and the two identify the object. It is DefaultNamespace when
	// empty.
	Namespace string `json:"namespace,omitempty"`
	// Labels are kept with the object, and lists can select by them. Some name a queue.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are kept with the object.
	Annotations map[string]string `json:"annotations,omitempty"`
	// SharedWith names up to 32 groups whose members may see and change it. A child has those of its parent.
	SharedWith []string `json:"sharedWith,omitempty"`

	// RequestKey makes a submission safe to repeat: another by the same user with the same key returns the
	// run that the first one did, and changes nothing. It belongs to the request, so no stored object has it.
	RequestKey string `json:"requestKey,omitempty"`
	// PlannedAgainst is the value that a plan gave. The submission is a conflict if what has the name has changed or
	// finished since that plan. Like RequestKey, it is not stored with the object.
	PlannedAgainst string `json:"plannedAgainst,omitempty"`

	// UID tells apart the runs of a name, and Run numbers them from 1.
	UID string `json:"uid,omitempty"`
	Run int    `json:"run,omitempty"`
	// Generation counts the changes to what is wanted, from 1.
	Generation int64 `json:"generation,omitempty"`
	// SuspendedGeneration is the Generation that last turned RunPolicy.Suspend on. An attempt that
	// started before it is suspended, even if the Framework has been resumed since.
	SuspendedGeneration int64 `json:"suspendedGeneration,omitempty"`
	// Restarts has the latest requests to replace tasks. Those up to the status's ObservedGeneration have been taken up.
	Restarts []Restart `json:"restarts,omitempty"`
	// RetryOf is set in a run that a retry has begun. It has, oldest first, the run that was
	// first retried, any whose results it keeps, and the one before it.
	RetryOf []EarlierRun `json:"retryOf,omitempty"`
	// Owner is the Ref of the object that made this one, such as a trial's Experiment.
	Owner string `json:"owner,omitempty"`
	// Inherited is what it has from that object, or from the run that it goes on from.
	Inherited Inherited `json:"inherited,omitzero"`
	// User is who submitted it, and Groups are theirs.
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Roles is set if a confined user wrote its spec. It and its children may then run only as one of these Aurora roles.
	Roles []string `json:"roles,omitempty"`
	// Cluster is where it runs. It is empty until that is known, and then never changes.
	Cluster           string    `json:"cluster,omitempty"`
	CreationTimestamp time.Time `json:"creationTimestamp,omitzero"`
	// DeletionTimestamp is set while a deleted object waits for its tasks to end.
	DeletionTimestamp time.Time `json:"deletionTimestamp,omitzero"`
}

// EarlierRun names a run that another goes on from. It may have been removed since.
type EarlierRun struct {
	Run int    `json:"run"`
	UID string `json:"uid"`
}

// FirstUID returns the UID of the run that was first retried, or the run's own if it is no retry.
func (m *Metadata) FirstUID() string {
	if len(m.RetryOf) > 0 {
		return m.RetryOf[0].UID
	}
	return m.UID
}

// NoRun is the PlannedAgainst of a name that has no run.
const NoRun = "none"

// GeneratedSuffix is how many characters are added to a GenerateName.
const GeneratedSuffix = 5

// SampleName returns Name or, if that is to be generated, one that is as valid as any that will be.
func (m *Metadata) SampleName() string {
	if m.Name == "" && m.GenerateName != "" {
		return m.GenerateName + strings.Repeat("x", GeneratedSuffix)
	}
	return m.Name
}

// Key returns "namespace/name".
func (m *Metadata) Key() string { return cmp.Or(m.Namespace, DefaultNamespace) + "/" + m.Name }

// Ref returns "namespace/name@uid", a name that means this run and no other.
func (m *Metadata) Ref() string { return m.Key() + "@" + m.UID }

// SharedName returns the name of the run's directory under a controller's SharedRoot.
func (m *Metadata) SharedName() string { return cmp.Or(m.Inherited.SharedName, m.Name+"-"+m.UID) }

// EarliestStart returns a time before which nothing has run under this UID.
func (m *Metadata) EarliestStart() time.Time { return cmp.Or(m.Inherited.Since, m.CreationTimestamp) }

// Key returns "namespace/name", by which a controller knows the Framework.
func (f *Framework) Key() string { return f.Metadata.Key() }

// Meta returns the Framework's own Metadata.
func (f *Framework) Meta() *Metadata { return &f.Metadata }

// DefaultSharedDir returns the directory that this run has under a controller's SharedRoot, if its spec names none.
func (f *Framework) DefaultSharedDir(root string) string {
	return path.Join(filepath.ToSlash(root), f.Metadata.SharedName())
}

// Finished reports whether the Framework is complete.
func (f *Framework) Finished() bool { return f.Status.State == StateCompleted }

// Overview returns how the Framework stands.
func (f *Framework) Overview() Overview {
	s, outcome := &f.Status, f.Status.AttemptStatus.CompletionStatus
	return Overview{
		Kind: KindFramework, Controller: s.Controller, Paused: s.Paused, Ending: isEnding(f, f.Spec.ExecutionType),
		Succeeded: s.Succeeded(), Stopped: f.Finished() && outcome != nil && outcome.Code == CodeStopped,
		StartTime: s.StartTime, CompletionTime: s.CompletionTime, StopReason: s.StopReason, StoppedBy: s.StoppedBy,
	}
}

// Key returns "namespace/name", by which a controller knows the Experiment.
func (e *Experiment) Key() string { return e.Metadata.Key() }

// Meta returns the Experiment's own Metadata.
func (e *Experiment) Meta() *Metadata { return &e.Metadata }

// Finished reports whether the Experiment has succeeded or failed.
func (e *Experiment) Finished() bool { return e.Status.Finished() }

// Overview returns how the Experiment stands.
func (e *Experiment) Overview() Overview {
	s := &e.Status
	return Overview{
		Kind: KindExperiment, Controller: s.Controller, Paused: s.Paused, Ending: isEnding(e, e.Spec.ExecutionType),
		Succeeded: s.State == ExperimentSucceeded, Stopped: s.State == ExperimentFailed && s.Reason == ReasonStopped,
		StartTime: s.StartTime, CompletionTime: s.CompletionTime, StopReason: s.StopReason, StoppedBy: s.StoppedBy,
	}
}
