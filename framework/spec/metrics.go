package spec

import "time"

// Metrics says where a Framework reports numbers. They are read from its primary task, which is index 0 of the
// primary TaskRole. The zero value reads every name=value in the output of the first TaskRole. Only TimeoutSeconds
// can change while the Framework is unfinished.
//
// The controller looks once in each poll interval at first, and at once when the task ends. It slows to one look in
// 5 s for a long output, and to one in 30 s for a quiet source. The last 100 attempts are kept. If the controller
// ends before it has read everything, the next one goes on.
type Metrics struct {
	// TaskRole is the primary one. It is the first when empty.
	TaskRole string `json:"taskRole,omitempty"`
	// Process is the primary one among the task's Processes. It is the last ordinary one when empty.
	Process string `json:"process,omitempty"`
	// File is a path in the sandbox. When empty, the process's standard output and standard error are read. A file that
	// is truncated or rewritten is read again from its start, as new values.
	File string `json:"file,omitempty"`
	// Format is MetricsText when empty. Text is UTF-8, its colour codes are ignored, and a line may begin with a time in
	// RFC 3339. In JSON, a value is a number, a string that holds one, NaN or Infinity, and "timestamp" is RFC 3339 or
	// seconds since 1970. Other values and other lines are passed over. The latest value goes by time where two values
	// have one.
	Format MetricsFormat `json:"format,omitempty"`
	// Patterns are RE2 expressions for text, whose first group is a name and second a value. Every match of every
	// pattern counts. The second group says where the number begins, and the number is taken whole even if the group
	// stops short. A unit may follow the group.
	Patterns []string `json:"patterns,omitempty"`
	// Names are the metrics to keep, at most 100. When empty, the first 100 to appear are kept.
	Names []string `json:"names,omitempty"`
	// TimeoutSeconds is how long the observer of an ended task may stay unreachable before
	// its metrics are given up: 300 when nil. Only the time in which a controller tries counts.
	TimeoutSeconds *int `json:"timeoutSeconds,omitempty"`
}

// MetricsFormat is how metrics are written.
type MetricsFormat string

// The formats.
const (
	MetricsText MetricsFormat = "TEXT" // the output has lines such as loss=0.41
	MetricsJSON MetricsFormat = "JSON" // each line is a JSON object
)

// MetricsState says how much of what was reported has been read.
type MetricsState string

const (
	// MetricsCollecting may have more to come.
	MetricsCollecting MetricsState = "Collecting"
	// MetricsCollected has been read to its end, which does not mean that there was anything.
	MetricsCollected MetricsState = "Collected"
	// MetricsUnreadable has been given up. What was read before is kept.
	MetricsUnreadable MetricsState = "Unreadable"
)

// MetricsStatus is what has been collected of a Framework.
type MetricsStatus struct {
	// State is MetricsCollecting until the Framework is complete and none of its Attempts is. It is then that of the last.
	State MetricsState `json:"state"`
	// Message is the cause of MetricsUnreadable or of a delay, or says what was missing or skipped.
	Message string `json:"message,omitempty"`
	// Attempts are the last 100 of the primary task that were placed on an agent, oldest first.
	Attempts []AttemptMetrics `json:"attempts"`
}

// AttemptMetrics is what one attempt of the primary task has reported.
type AttemptMetrics struct {
	// AuroraTaskID tells the attempt from every other.
	AuroraTaskID       string       `json:"auroraTaskId"`
	FrameworkAttemptID int          `json:"frameworkAttemptId"`
	TaskAttemptID      int          `json:"taskAttemptId"`
	State              MetricsState `json:"state"`
	Message            string       `json:"message,omitempty"`
	// Metrics are ordered by name.
	Metrics []Metric `json:"metrics"`
}

// Metric sums up every value reported under one name. Min and Max are NaN only if all are.
// Latest is the last, unless timestamps say otherwise.
type Metric struct {
	Name   string      `json:"name"`
	Min    MetricValue `json:"min"`
	Max    MetricValue `json:"max"`
	Latest MetricValue `json:"latest"`
	Count  int         `json:"count"`
}

// MetricPoint is one reported value.
type MetricPoint struct {
	// Step counts the values of this name in this attempt, from 1.
	Step int `json:"step"`
	// Time is the line's own timestamp, if it has one.
	Time  time.Time   `json:"time,omitzero"`
	Value MetricValue `json:"value"`
}
