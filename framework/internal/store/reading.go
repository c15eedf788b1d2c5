package store

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Collection is the metrics of a Framework.
type Collection struct {
	Open bool
	// Abandoned is set if the Framework was removed while the collection was open.
	Abandoned bool
	// Readings are in the order in which they were first saved.
	Readings []Reading
}

// Reading is how far the output of one attempt has been read, and the sum of what was in it.
type Reading struct {
	Version            int64  `json:"version"`
	AuroraTaskID       string `json:"auroraTaskId"`
	Host               string `json:"host"`
	FrameworkAttemptID int    `json:"frameworkAttemptId"`
	// Generation is the task's, which tells it from an earlier one that was scaled away.
	Generation    int64 `json:"generation"`
	TaskAttemptID int   `json:"taskAttemptId"`

	State   spec.MetricsState `json:"state"`
	Message string            `json:"message,omitempty"`
	// Waited is how long controllers have tried in vain to reach the observer of the ended
	// task, and Denied how long it has answered that it does not know the task.
	Waited time.Duration `json:"waited,omitempty"`
	Denied time.Duration `json:"denied,omitempty"`

	// Run is the run of the process whose output is being read.
	Run    int      `json:"run,omitempty"`
	Stdout Position `json:"stdout,omitzero"`
	Stderr Position `json:"stderr,omitzero"`
	File   Position `json:"file,omitzero"`

	// Series are ordered by name.
	Series []Series `json:"series,omitempty"`
	// BadLines counts the lines that could not be parsed, and Crowded says that a name found no room.
	BadLines int  `json:"badLines,omitempty"`
	Crowded  bool `json:"crowded,omitempty"`
}

// Position is where to go on in a file.
type Position struct {
	Offset int64 `json:"offset"`
	// Check is the CRC-32 of the bytes just before Offset, by which a rewritten file is known.
	Check uint32 `json:"check,omitempty"`
	// Skipping is set within something that is too long to parse.
	Skipping bool `json:"skipping,omitempty"`
}

// Series sums up one metric.
type Series struct {
	spec.Metric
	// StandsFor is the name in the spec for which it was kept: its own, or acc for val/acc. The first release left it empty.
	StandsFor string `json:"standsFor,omitempty"`
	// LatestTime is the timestamp of Latest.
	LatestTime time.Time `json:"latestTime,omitzero"`
	// These points are kept whether or not they are among those saved. One with no Step has not come.
	Last           spec.MetricPoint `json:"last"`
	Lowest         spec.MetricPoint `json:"lowest"`
	Highest        spec.MetricPoint `json:"highest"`
	FirstNotFinite spec.MetricPoint `json:"firstNotFinite,omitzero"`
}

// Clone returns a copy that shares nothing with r.
func (r *Reading) Clone() *Reading {
	c := *r
	c.Series = slices.Clone(r.Series)
	return &c
}
