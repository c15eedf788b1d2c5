package realis

import (
	"slices"

	"github.com/substorm-dev/substorm/thermos"
)

// WithThermos returns a copy of the task that runs the given document, and also
// asks for each port that the document refers to or announces.
//
// The task's Resources are the one source for Mesos and for Thermos, also if you change
// them later. The document's own figure for a resource counts only where the task has
// none, or where you have changed it from the document that the task has now.
func (t TaskConfig) WithThermos(e thermos.Executor) (TaskConfig, error) {
	t = t.Clone()
	t.Resources = t.Resources.adopt(e.Task.Resources, t.documentResources())
	if !t.Resources.countableInBytes() {
		return TaskConfig{}, invalidf("the resources %+v are too large to count in bytes", t.Resources)
	}
	e.Task.Resources = t.Resources.inDocument(e.Task.Resources)
	data, err := e.Encode()
	if err != nil {
		return TaskConfig{}, invalidf("%w", err)
	}
	ports, err := e.Ports()
	if err != nil {
		return TaskConfig{}, invalidf("%w", err)
	}
	t.Executor = Executor{Name: thermos.ExecutorName, Data: data}
	t.Ports = sortedSet(slices.Concat(t.Ports, ports))
	return t, nil
}

// Thermos decodes the task's executor data, as it would be sent.
func (t TaskConfig) Thermos() (thermos.Executor, error) {
	if t.Executor.Data == "" {
		return thermos.Executor{}, invalidf("the task has no executor data; Tasks leaves it out, TasksWithConfigs does not")
	}
	e, err := thermos.Decode(t.executorData())
	if err != nil {
		return thermos.Executor{}, invalidf("%w", err)
	}
	return e, nil
}
