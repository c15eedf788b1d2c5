package report

import "fmt"

// Limit is the timeoutSeconds that ran out. The report has it because the spec may have changed since the launch.
type Limit struct {
	Scope   Scope
	Seconds int
}

// Scope says whose limit it was.
type Scope string

const (
	// OfProcess is the limit on one run of the process.
	OfProcess Scope = "process"
	// OfTask is the task's limit, which ran out while the process ran.
	OfTask Scope = "task"
	// OfWaitingTask is the task's limit, which ran out while the process waited for a run to start.
	OfWaitingTask Scope = "waiting"
)

// Explain says for people what became of a process.
func (l Limit) Explain(process string) string {
	switch l.Scope {
	case OfTask:
		return fmt.Sprintf("the task ran longer than its timeoutSeconds, %d, so process %s was stopped", l.Seconds, process)
	case OfWaitingTask:
		return fmt.Sprintf("the task ran longer than its timeoutSeconds, %d, while process %s was waiting to start", l.Seconds, process)
	}
	return fmt.Sprintf("process %s ran longer than its timeoutSeconds, %d", process, l.Seconds)
}
