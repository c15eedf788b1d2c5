package thermos

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
)

// FieldError is a document that cannot be encoded, decoded or run.
type FieldError struct {
	// Field is the place in the JSON document, such as "task.processes[0].cmdline".
	// It is empty when the fault lies in no one field.
	Field string
	// Message says what is wrong there.
	Message string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return "thermos: " + e.Message
	}
	return "thermos: " + e.Field + ": " + e.Message
}

func invalid(field, format string, args ...any) error {
	return &FieldError{field, fmt.Sprintf(format, args...)}
}

func fromFault(fault *thermosdoc.Fault) error { return &FieldError{fault.Field, fault.Reason} }

// Validate returns a [*FieldError] for a document that Thermos would reject,
// crash on or stall on, or of which it would silently ignore a part.
func (e Executor) Validate() error {
	_, err := e.Encode()
	return err
}

// Ports validates the document and lists, sorted, the named ports that its task
// must ask the scheduler for: those that it refers to or announces. The HTTP
// health check and the lifecycle use a port only if it is asked for anyway.
func (e Executor) Ports() ([]string, error) {
	data, err := e.EncodeUnchecked()
	if err != nil {
		return nil, err
	}
	return check(data)
}

// check loads data as Thermos would, for a task whose references have long
// values, and returns the ports that it needs.
func check(data string) ([]string, error) {
	task := thermosdoc.Assignment{
		TaskID: strings.Repeat("t", 160), Hostname: strings.Repeat("h", 64), User: strings.Repeat("u", 32),
		Instance: math.MaxInt32, Ports: map[string]int{},
	}
	document, fault := thermosdoc.Parse(data)
	if fault != nil {
		return nil, fromFault(fault)
	}
	ports, fault := document.Ports(task)
	if fault != nil {
		return nil, fromFault(fault)
	}
	if len(ports) > 0 {
		other, fault := document.Ports(thermosdoc.Assignment{Hostname: "other"})
		if fault != nil {
			return nil, fromFault(fault)
		}
		if !slices.Equal(ports, other) {
			return nil, invalid("", "a port's name differs from task to task, so the job cannot ask for it")
		}
	}
	for _, name := range ports {
		task.Ports[name] = math.MaxUint16
	}
	plan, fault := document.Load(task)
	if fault != nil {
		return nil, fromFault(fault)
	}
	if err := cmp.Or(checkProcesses(plan), checkTask(plan), checkHealth(plan), checkLifecycle(plan.Lifecycle)); err != nil {
		return nil, err
	}
	return ports, nil
}

func notNegative[T int64 | time.Duration](field string, value T) error {
	if value < 0 {
		return invalid(field, "must not be negative")
	}
	return nil
}

func positive[T int64 | float64 | time.Duration](field string, value T) error {
	if value <= 0 {
		return invalid(field, "must be greater than zero")
	}
	return nil
}

func checkProcesses(plan *thermosdoc.Plan) error {
	if !slices.ContainsFunc(plan.Regular.Processes, func(p thermosdoc.Process) bool { return !p.Ephemeral }) {
		return invalid("task.processes", "needs a process that is not final or ephemeral, or the task ends at once")
	}
	names := map[string]bool{}
	for i, p := range plan.Processes {
		field := thermosdoc.Index("task.processes", i)
		if names[p.Name] {
			return invalid(field+".name", "repeats the name %q, and only the last process of a name runs", p.Name)
		}
		names[p.Name] = true
		err := cmp.Or(
			checkName(field+".name", p.Name),
			checkCommand(field+".cmdline", p.Cmdline),
			notNegative(field+".max_failures", p.MaxFailures),
			notNegative(field+".min_duration", p.MinDuration),
			positive(field+".logger.rotate.log_size", p.LogSize),
			positive(field+".logger.rotate.backups", p.Backups))
		if err != nil {
			return err
		}
	}
	// Thermos itself refuses a list with some unknown names, and ignores one with only those.
	for i, order := range plan.Order {
		if !names[order[0]] {
			return invalid(thermosdoc.Index("task.constraints", i)+".order", "names the unknown process %s", thermosdoc.Excerpt(order[0]))
		}
	}
	return nil
}

func checkName(field, name string) error {
	switch {
	case len(name) > thermosdoc.MaxName:
		return invalid(field, "is %d bytes, and a process with a name of more than %d never starts", len(name), thermosdoc.MaxName)
	case strings.ContainsAny(name, "%\x00") || thermosdoc.NonASCII(name) >= 0:
		return invalid(field, "must be ASCII with no %% and no NUL, or the task is lost: %s", thermosdoc.Excerpt(name))
	}
	return nil
}

func checkCommand(field, command string) error {
	switch offset := thermosdoc.NonASCII(command); {
	case command == "":
		return invalid(field, "is required")
	case strings.Contains(command, "\x00"):
		return invalid(field, "holds a NUL, which no process can receive")
	case offset >= 0:
		return invalid(field, "is not ASCII at byte %d, so it never starts on an agent in the C locale; pass such text through Quote", offset)
	case len(command) > thermosdoc.MaxCommand:
		return invalid(field, "can expand to %d bytes, and a command of more than %d never starts", len(command), thermosdoc.MaxCommand)
	}
	return nil
}

func checkTask(plan *thermosdoc.Plan) error {
	r := plan.Resources
	if r == nil {
		return invalid("task.resources", "is required")
	}
	return cmp.Or(
		positive("task.resources.cpu", r.CPU),
		positive("task.resources.ram", r.RAM),
		positive("task.resources.disk", r.Disk),
		notNegative("task.resources.gpu", r.GPU),
		notNegative("task.max_failures", plan.MaxFailures),
		notNegative("task.max_concurrency", plan.MaxConcurrency),
		notNegative("task.finalization_wait", plan.FinalizationWait),
		checkStarvation(plan.Regular, plan.MaxConcurrency))
}

// checkStarvation finds a process that daemons could keep from ever starting.
func checkStarvation(stage thermosdoc.Stage, slots int64) error {
	if slots <= 0 {
		return nil
	}
	var daemons int64
	behind := map[string]int64{} // for a process, the daemons that it is or that wait for it
	for _, p := range stage.Processes {
		if !p.Daemon {
			continue
		}
		daemons++
		seen := map[string]bool{}
		for queue := []string{p.Name}; len(queue) > 0; queue = queue[1:] {
			if name := queue[0]; !seen[name] {
				seen[name] = true
				behind[name]++
				queue = append(queue, stage.After[name]...)
			}
		}
	}
	for _, p := range stage.Processes {
		if daemons-behind[p.Name] >= slots {
			return invalid("task.max_concurrency", "is %d, so daemons can take every slot and %q would never start", slots, p.Name)
		}
	}
	return nil
}

func checkHealth(plan *thermosdoc.Plan) error {
	const field, shell = "health_check_config.", "health_check_config.health_checker.shell.shell_command"
	h := plan.Health
	_, hasPort := plan.Ports["health"]
	var err error
	switch {
	case h.Broken != nil:
		err = fromFault(h.Broken)
	case len(h.Unexpanded) > 0:
		err = invalid(shell, "has %s, which is not expanded in a health check", h.Unexpanded[0])
	case h.Shell != nil:
		err = checkCommand(shell, *h.Shell)
	case h.HTTP != nil:
		err = checkEndpoint(field+"health_checker.http.endpoint", h.HTTP.Endpoint)
		if code := h.HTTP.Code; code != 0 && (code < 100 || code > 599) {
			err = invalid(field+"health_checker.http.expected_response_code", "is %d, which is no HTTP status", code)
		}
		if thermosdoc.NonASCII(h.HTTP.Response) >= 0 {
			err = invalid(field+"health_checker.http.expected_response", "must be ASCII, or it never matches")
		}
	case hasPort:
		err = invalid(field+"health_checker", "has neither http nor shell, so every check fails")
	}
	return cmp.Or(err,
		notNegative(field+"initial_interval_secs", h.Initial),
		positive(field+"interval_secs", h.Interval),
		positive(field+"timeout_secs", h.Timeout),
		notNegative(field+"max_consecutive_failures", h.MaxFailures),
		notNegative(field+"min_consecutive_successes", h.MinSuccesses))
}

func checkEndpoint(field, endpoint string) error {
	if (endpoint != "" && endpoint[0] != '/') || strings.ContainsFunc(endpoint, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return invalid(field, "must be a path that starts with a slash, in ASCII without spaces: %s", thermosdoc.Excerpt(endpoint))
	}
	return nil
}

// stopDeadline is when the executor reports KILLED, whether or not it has sent SIGTERM.
const stopDeadline = 120 * time.Second

func checkLifecycle(l *thermosdoc.Lifecycle) error {
	const field = "lifecycle.http"
	if l == nil {
		return nil
	}
	graceful, last := l.Steps[0], l.Steps[1]
	if total := graceful.Wait + last.Wait; total >= stopDeadline {
		return invalid(field, "waits %v in all, but after %v a task is reported killed while it still runs", total, stopDeadline)
	}
	return cmp.Or(
		checkEndpoint(field+".graceful_shutdown_endpoint", graceful.Endpoint),
		checkEndpoint(field+".shutdown_endpoint", last.Endpoint),
		notNegative(field+".graceful_shutdown_wait_secs", graceful.Wait),
		notNegative(field+".shutdown_wait_secs", last.Wait))
}
