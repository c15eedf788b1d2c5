package frameworktest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/frameworktest/internal/wrapper"
)

const (
	// unmatchedCode is permanent, so that few policies retry it.
	unmatchedCode = 210
	// maxUnmatched is how many processes with no script exit. Later ones wait, which ends a policy that retries for ever.
	maxUnmatched = 10
)

// history numbers the attempts of tasks and the runs of processes.
type history struct {
	// tasks has the ids of the Aurora tasks that were launched as the same attempt of one task.
	// There are several once Aurora has replaced one by itself.
	tasks map[string][]string
	// runs counts by Aurora task and process.
	runs      map[string]int
	unmatched int
}

func newHistory() history { return history{tasks: map[string][]string{}, runs: map[string]int{}} }

// add returns the Process for a program that is starting.
func (h *history) add(program *wrapper.Program) *Process {
	own := program.Own
	number := func(name string) int {
		n, _ := strconv.Atoi(own[name]) // Substorm has set it
		return n
	}
	id, launch := own["FC_POD_UID"], own["FC_TASK_UID"]+"/"+own["FC_TASK_ATTEMPT_ID"]
	if !slices.Contains(h.tasks[launch], id) {
		h.tasks[launch] = append(h.tasks[launch], id)
	}
	p := &Process{
		Namespace: own["FC_FRAMEWORK_NAMESPACE"], Framework: own["FC_FRAMEWORK_NAME"], FrameworkAttempt: number("FC_FRAMEWORK_ATTEMPT_ID"),
		TaskRole: own["FC_TASKROLE_NAME"], Index: number("FC_TASK_INDEX"), Attempt: number("FC_TASK_ATTEMPT_ID") + slices.Index(h.tasks[launch], id),
		Name: program.Name, Run: h.runs[id+"/"+program.Name], Host: own["SUBSTORM_HOST"], AuroraTaskID: id,
		Command: program.Command, Env: program.Env, program: program,
	}
	h.runs[id+"/"+program.Name]++
	return p
}

// run has the first Script that matches a program stand in for it.
func (c *Cluster) run(program *wrapper.Program) int {
	c.mu.Lock()
	p := c.history.add(program)
	p.cluster = c
	c.processes = append(c.processes, p)
	scripts := slices.Clone(c.scripts)
	c.mu.Unlock()

	for _, s := range scripts {
		if steps, ok := s.take(p); ok {
			return p.follow(steps)
		}
	}
	c.mistake("no script matches %v; add one with On(%q)", p, p.TaskRole)
	fmt.Fprintln(program.Stderr, "frameworktest: no script matches this process")
	c.mu.Lock()
	c.history.unmatched++
	tooMany := c.history.unmatched > maxUnmatched
	c.mu.Unlock()
	if tooMany {
		<-program.Terminated.Done()
	}
	return unmatchedCode
}

func (c *Cluster) reportUnusedScripts() {
	c.mu.Lock()
	scripts := slices.Clone(c.scripts)
	c.mu.Unlock()
	for _, s := range scripts {
		if !s.isUsed() {
			c.mistake("the script at %s was never used; a process follows the first that matches, and these ran: %s", s.place, list(c.Processes()))
		}
	}
}

// list names the first few processes.
func list(processes []*Process) string {
	const shown = 8
	var names []string
	for _, p := range processes[:min(len(processes), shown)] {
		names = append(names, p.String())
	}
	switch {
	case len(processes) == 0:
		return "none"
	case len(processes) > shown:
		names = append(names, fmt.Sprintf("and %d more", len(processes)-shown))
	}
	return strings.Join(names, "; ")
}
