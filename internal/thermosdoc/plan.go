package thermosdoc

import (
	"encoding/json"
	"math"
	"strings"
	"time"
)

// Limits past which Thermos loads a document but cannot start its process.
const (
	// MaxCommand is the longest command in bytes: Linux's limit on one argument.
	MaxCommand = 131071
	// MaxName is the longest process name in bytes that fits a checkpoint's file name.
	MaxName = 243
)

// Plan is a loaded document: defaults filled in, references expanded. Its
// numbers are the wire's, so 0 can mean "no limit", and they can be negative.
type Plan struct {
	Name             string
	Processes        []Process // as listed, duplicates included
	Order            [][]string
	Regular, Final   Stage
	Resources        *Resources
	MaxFailures      int64
	MaxConcurrency   int64
	FinalizationWait time.Duration
	Health           Health
	Lifecycle        *Lifecycle
	// Ports has the assigned ports and the aliases and fixed numbers of announce.portmap.
	Ports map[string]int
	// TaskJSON is the expanded task, as the observer shows it.
	TaskJSON json.RawMessage
}

// Process is one command of a plan.
type Process struct {
	Name, Cmdline            string
	Daemon, Ephemeral, Final bool
	MaxFailures              int64
	MinDuration              time.Duration
	Destination              string // file, console, both or none
	Rotate                   bool
	LogSize, Backups         int64
}

// Resources is what a task declares. Thermos enforces only Disk.
type Resources struct {
	CPU            float64
	RAM, Disk, GPU int64
}

// Health is a task's health check settings.
type Health struct {
	Shell                      *string
	HTTP                       *HTTPCheck
	Initial, Interval, Timeout time.Duration
	MaxFailures, MinSuccesses  int64
	// Unexpanded lists the references in Shell that Thermos leaves as they are.
	Unexpanded []string
	// Broken is set when the settings raise an error once the processes have started.
	Broken *Fault
}

// HTTPCheck is the check made when a port is named health and there is no shell check.
type HTTPCheck struct {
	Endpoint, Response string
	Code               int64
}

// Lifecycle is the requests that precede SIGTERM when Port is assigned.
type Lifecycle struct {
	Port  string
	Steps [2]LifecycleStep
}

// LifecycleStep is one request and the wait after it.
type LifecycleStep struct {
	Endpoint string
	Wait     time.Duration
}

// NonASCII returns the offset of the first byte that Python 2 cannot handle in
// the C locale, or -1.
func NonASCII(text string) int {
	return strings.IndexFunc(text, func(r rune) bool { return r >= 0x80 })
}

// Seconds converts a number of seconds, stopping at a century either way.
func Seconds(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Round(max(-century, min(century, seconds)) * float64(time.Second)))
}

func (n *node) text(key string) string { return n.fields[key].scalar.text }
func (n *node) flag(key string) bool   { return n.text(key) == "true" }

func (n *node) integer(key string) int64 {
	value, _ := n.fields[key].scalar.Int()
	return value
}

func (n *node) float(key string) float64 {
	value, _ := n.fields[key].scalar.Float()
	return value
}

func (n *node) seconds(key string) time.Duration { return Seconds(n.float(key)) }

// readTask reads a task that has passed its type check, and checks its order.
func readTask(task *node) (*Plan, *Fault) {
	plan := &Plan{
		Name:             task.text("name"),
		MaxFailures:      task.integer("max_failures"),
		MaxConcurrency:   task.integer("max_concurrency"),
		FinalizationWait: task.seconds("finalization_wait"),
	}
	if r := task.get("resources"); r != nil {
		plan.Resources = &Resources{r.float("cpu"), r.integer("ram"), r.integer("disk"), r.integer("gpu")}
	}
	for _, p := range task.get("processes").items {
		plan.Processes = append(plan.Processes, readProcess(p))
	}
	for _, constraint := range task.get("constraints").items {
		order := constraint.get("order")
		if order == nil {
			return nil, crash(constraint.path, "has no order")
		}
		var names []string
		for _, name := range order.items {
			names = append(names, name.scalar.text)
		}
		plan.Order = append(plan.Order, names)
	}
	var fault *Fault
	if plan.Regular, fault = newStage(plan.Processes, plan.Order, false); fault != nil {
		return nil, fault
	}
	plan.Final, fault = newStage(plan.Processes, plan.Order, true)
	return plan, fault
}

func readProcess(n *node) Process {
	p := Process{
		Name: n.text("name"), Cmdline: n.text("cmdline"),
		Daemon: n.flag("daemon"), Ephemeral: n.flag("ephemeral"), Final: n.flag("final"),
		MaxFailures: n.integer("max_failures"), MinDuration: n.seconds("min_duration"),
		Destination: "file", LogSize: 100 << 20, Backups: 5,
	}
	if logger := n.get("logger"); logger != nil {
		p.Destination, p.Rotate = logger.text("destination"), logger.text("mode") == "rotate"
	}
	if rotate := n.get("logger", "rotate"); rotate != nil {
		p.LogSize, p.Backups = rotate.integer("log_size"), rotate.integer("backups")
	}
	return p
}

// readHealth reads the health settings. A shell command sees only binding.
func readHealth(n, binding *node) Health {
	h := Health{Broken: n.typecheck()}
	if h.Broken != nil {
		return h
	}
	h.Initial, h.Interval, h.Timeout = n.seconds("initial_interval_secs"), n.seconds("interval_secs"), n.seconds("timeout_secs")
	h.MaxFailures, h.MinSuccesses = n.integer("max_consecutive_failures"), n.integer("min_consecutive_successes")
	if http := n.get("health_checker", "http"); http != nil {
		h.HTTP = &HTTPCheck{http.text("endpoint"), http.text("expected_response"), http.integer("expected_response_code")}
	}
	if command := n.get("health_checker", "shell", "shell_command"); command != nil {
		var left []unbound
		if command, left, h.Broken = expand(command, scope{binding}); h.Broken != nil {
			return h
		}
		h.Shell = &command.scalar.text
		for _, u := range left {
			h.Unexpanded = append(h.Unexpanded, u.ref.String())
		}
	}
	return h
}

func readLifecycle(http *node) *Lifecycle {
	if http == nil {
		return nil
	}
	return &Lifecycle{http.text("port"), [2]LifecycleStep{
		{http.text("graceful_shutdown_endpoint"), http.seconds("graceful_shutdown_wait_secs")},
		{http.text("shutdown_endpoint"), http.seconds("shutdown_wait_secs")},
	}}
}
