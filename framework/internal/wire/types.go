package wire

import (
	"cmp"
	"io"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Nothing is the input of a verb that takes none, and the reply of one that returns none.
type Nothing struct{}

// Body is an input that has no query.
type Body[T any] struct{ Body T }

// Info describes a server to one of its users.
type Info struct {
	// User is who the server takes the caller for.
	User    service.User `json:"user"`
	Version string       `json:"version"`
	Cluster string       `json:"cluster,omitempty"`
	// OwnAccount says that tasks are known to run as the server's own Unix user, so that only that user and admins may submit.
	OwnAccount bool `json:"ownAccount,omitempty"`
	// Aurora has the defaults for specs. Its Role is the caller's.
	Aurora spec.Aurora `json:"aurora,omitzero"`
	Site   Site        `json:"site,omitzero"`
}

// Site says how manifests are read for a server's cluster. Its fields are those of manifest.Options.
type Site struct {
	Namespace    string            `json:"namespace,omitempty"`
	Queue        string            `json:"queue,omitempty"`
	IgnoreImages bool              `json:"ignoreImages,omitempty"`
	VolumeRoot   string            `json:"volumeRoot,omitempty"`
	Volumes      map[string]string `json:"volumes,omitempty"`
	SecretRoot   string            `json:"secretRoot,omitempty"`
}

// SubmitInput is an object and what is to become of an unfinished run of its name.
type SubmitInput struct {
	Create   bool `doc:"Refuse to change an unfinished run of the name."`
	TakeUp   bool `doc:"If the spec is the one that was submitted last, leave any scaling or suspension in force."`
	KeptRuns int  `doc:"How many runs of the name are kept from now on, the latest included."`
	Body     Submitted
}

// BatchInput is some Frameworks to submit together.
type BatchInput struct {
	service.SubmitOptions
	KeptRuns int `doc:"How many runs of each name are kept from now on, the latest included."`
	Body     []Submitted
}

// PlanInput is an object to plan.
type PlanInput struct {
	service.PlanOptions
	Body Submitted
}

// Plan is the Service's, with all that its Refusal wraps.
type Plan struct {
	service.Plan
	Cause *Error `json:"cause,omitempty" doc:"The whole error that the refusal stands for."`
}

// ManifestOptions say how a manifest is read and submitted.
type ManifestOptions struct {
	// Name and Set are those of manifest.Options.
	Name string   `doc:"Replaces the name of the one thing that the manifest runs."`
	Set  []string `doc:"Changes a field as the manifest is read, as PATH=VALUE."`
	// Create refuses to change an unfinished run, and DryRun returns Plans in place of Objects.
	Create bool `doc:"Refuse to change an unfinished run."`
	DryRun bool `doc:"Change nothing, and return plans."`
}

// ManifestInput is a whole file, in any format that package manifest reads.
type ManifestInput struct {
	ManifestOptions
	Body io.Reader
}

// ManifestResult has an object or a plan for each thing that a manifest runs.
type ManifestResult struct {
	Objects  []Object        `json:"objects,omitempty"`
	Plans    []*service.Plan `json:"plans,omitempty"`
	Warnings []Fault         `json:"warnings,omitempty"`
}

// RetryInput has the mended object as its body, if there is one.
type RetryInput struct {
	DryRun         bool   `doc:"Change nothing, and say what would be kept and what would run again."`
	RequestKey     string `doc:"Makes the retry safe to repeat, in place of the Idempotency-Key."`
	PlannedAgainst string `doc:"Refuse if another run has begun since the dry run that gave this value."`
	KeptRuns       int    `doc:"How many runs of the name are kept from now on, the latest included."`
	Body           Submitted
}

func (in RetryInput) isDryRun() bool { return in.DryRun }

// Objects are some summaries. The Error tells of others that could not be read.
type Objects struct {
	Objects []Object `json:"objects"`
	Error   *Error   `json:"error,omitempty" doc:"Tells of objects that are damaged, and so are left out."`
}

// partial returns what the Service has given, if its error leaves that worth having.
func partial(values []spec.Object, err error) (Objects, error) {
	if err != nil && len(values) == 0 && service.CodeOf(err) != service.ErrorDamaged {
		return Objects{}, err
	}
	return Objects{objectsOf(values), ErrorOf(err)}, nil
}

// Page is some of a list.
type Page struct {
	Objects  []Object `json:"objects"`
	Continue string   `json:"continue,omitempty" doc:"Asks for the next page. The last has none."`
	Cursor   string   `json:"cursor" doc:"Has a watch report all that changes after this page was read."`
	Error    *Error   `json:"error,omitempty" doc:"Tells of objects that are damaged, and so are left out."`
}

// Change is one thing that a watch reports.
type Change struct {
	Type              service.ChangeType `json:"type"`
	Object            Object             `json:"object,omitzero"`
	SameSpec          bool               `json:"sameSpec,omitempty" doc:"Set if the object's spec is left empty, because it is that of the item before."`
	OnlyChangedStages bool               `json:"onlyChangedStages,omitempty" doc:"Set if a Pipeline's status leaves out the stages that are as in the item before."`
}

func changeOf(c service.Change) (Change, string) {
	return Change{Type: c.Type, Object: Object{Value: c.Object}}, c.Cursor
}

// Resumable is the input of a stream that has only a cursor.
type Resumable struct {
	After string `doc:"The cursor of the last frame that was read."`
}

// Events are those that were stored together. They share one Framework.
type Events struct {
	Framework *spec.Framework `json:"framework"`
	Events    []Event         `json:"events"`
}

// Event is the Service's, without its Framework.
type Event struct {
	Type    service.EventType            `json:"type"`
	Task    *spec.TaskAttempt            `json:"task,omitempty"`
	Attempt *spec.FrameworkAttemptStatus `json:"attempt,omitempty"`
}

func eventsOf(batch []service.Event) Events {
	events := Events{Framework: batch[0].Framework}
	for _, e := range batch {
		events.Events = append(events.Events, Event{e.Type, e.Task, e.Attempt})
	}
	return events
}

// HistoryInput narrows a history to one task if it has an Index.
type HistoryInput struct {
	TaskRole string `doc:"The task role of the task that index names."`
	Index    *int   `doc:"Read the attempts of this task alone."`
}

// EndpointsInput narrows the endpoints to one task role.
type EndpointsInput struct {
	TaskRole string `doc:"Only the tasks of this task role."`
}

// LogLine is the Service's, or with an Error a LogError. Its Cursor is in its Frame.
type LogLine struct {
	service.LogLine
	Bytes []byte `json:"bytes,omitempty" doc:"The line as it was written, if that is not UTF-8."`
	Error *Error `json:"error,omitempty" doc:"Says why this attempt's output cannot be read. The stream goes on with the others."`
}

func logLineOf(line service.LogLine) (LogLine, string) {
	sent := LogLine{LogLine: line}
	if sent.Cursor = ""; !utf8.ValidString(line.Text) {
		sent.Bytes = []byte(line.Text)
	}
	return sent, line.Cursor
}

// Value returns what the Service gave.
func (l *LogLine) Value(cursor string) (service.LogLine, error) {
	if l.Error != nil {
		return service.LogLine{}, &service.LogError{LogOrigin: l.LogOrigin, Err: l.Error}
	}
	line := l.LogLine
	line.Text, line.Cursor = cmp.Or(string(l.Bytes), line.Text), cursor
	return line, nil
}

// LogsInput says what output to read, and in how many items.
type LogsInput struct {
	service.LogQuery
	Joined bool `doc:"Let an item have many lines, with newlines between them, which is much faster. Its partial and its cursor are the last line's."`
}

// FetchInput names a file in one task's sandbox.
type FetchInput struct {
	service.TaskSelector
	Path string `doc:"The file, relative to the sandbox."`
}

// PointsInput names a metric of one attempt, which is the last unless there is an AuroraTaskID.
type PointsInput struct {
	Metric       string `doc:"The name of the metric."`
	AuroraTaskID string `doc:"The attempt to read, which by default is the last."`
}

// ReportInput names the format of a report.
type ReportInput struct {
	Format string `doc:"html, which is the default, csv or json."`
}

// StopInput is what a stop records.
type StopInput struct {
	Reason string `json:"reason,omitempty"`
}

// GCInput is the Service's options without those that name the server's directories.
type GCInput struct {
	service.Selector
	KeptRuns  int    `doc:"Remove all but this many runs of each name."`
	OlderThan string `doc:"Remove only the runs that finished at least this long ago, such as 720h."`
	Latest    bool   `doc:"Remove the latest run of a finished name too."`
	DryRun    bool   `doc:"Remove nothing, and say what would go."`
}

func (in GCInput) isDryRun() bool { return in.DryRun }
