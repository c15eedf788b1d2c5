package record

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Launch describes a job to create: Count tasks of a TaskRole from FirstIndex on,
// all of the same Generation and at the same task attempt.
type Launch struct {
	Name             string
	FrameworkAttempt int
	TaskRole         string
	FirstIndex       int
	Count            int
	TaskAttempt      int
	CountedRetries   int
	Generation       int64
	TaskVersion      spec.TaskVersion
}

// JobName gives job number n of a Framework its name. The Framework's and the
// TaskRole's names are only there to be read, and are cut short because the task
// id, which contains the job's name, must fit in a directory name on the agent.
func JobName(framework, uid string, n int, l Launch) string {
	return fmt.Sprintf("%.30s.%.30s.%d-%d.a%d.j%d.%.18s",
		framework, l.TaskRole, l.FirstIndex, l.FirstIndex+l.Count-1, l.FrameworkAttempt, n, uid)
}

// JobNumber returns the number in a name that JobName has made.
func JobNumber(name string) (n int, ok bool) {
	parts := strings.Split(name, ".")
	if len(parts) < 2 {
		return 0, false
	}
	digits, marked := strings.CutPrefix(parts[len(parts)-2], "j")
	n, err := strconv.Atoi(digits)
	return n, marked && err == nil
}

// Found is a job as Aurora describes it. Aurora does not know its TaskAttempt or its Generation.
type Found struct {
	Launch
	Number int
}
