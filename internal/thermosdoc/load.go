package thermosdoc

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Assignment is what references can name beyond the document itself.
type Assignment struct {
	TaskID, Hostname, User string
	Instance               int
	Ports                  map[string]int
}

// Document is a parsed document. Parsing costs more than loading, so one can be loaded many times.
type Document struct{ job *node }

// Parse fails as CheckShape does.
func Parse(data string) (Document, *Fault) {
	job, fault := parse(data)
	return Document{job}, fault
}

// Load parses data and loads it.
func Load(data string, a Assignment) (*Plan, *Fault) {
	d, fault := Parse(data)
	if fault != nil {
		return nil, fault
	}
	return d.Load(a)
}

// Load does what the executor, and then the runner it starts, do with a document
// before the first process. It expands the text as many times as they do, which
// matters because each pass takes one & from an escaped tag.
func (d Document) Load(a Assignment) (*Plan, *Fault) {
	instance, fault := loadInstance(d.job, a)
	if fault != nil {
		return nil, fault
	}
	ports, fault := readPortmap(instance).resolve(a.Ports)
	if fault != nil {
		return nil, fault
	}
	task, fault := expandTimes(2, instance.get("task"), scope{instance})
	if fault != nil {
		return nil, crashed(fault)
	}
	if fault := task.typecheck(); fault != nil {
		fault.Message = "Failed to load task: " + fault.Message
		return nil, fault
	}
	plan, fault := loadRunner(task, a, ports)
	if fault != nil {
		return nil, fault
	}
	health, _, fault := expand(instance.get("health_check_config"), scope{instance})
	if fault != nil {
		return nil, crashed(fault)
	}
	plan.Ports = ports
	plan.Health = readHealth(health, thermosBinding(a.TaskID, "", a.Ports))
	plan.Lifecycle = readLifecycle(instance.get("lifecycle", "http"))
	return plan, nil
}

func crashed(fault *Fault) *Fault {
	fault.Message = crashMessage
	return fault
}

// loadInstance keeps the parts of the job that the executor acts on, with every
// reference expanded but those under thermos.
func loadInstance(job *node, a Assignment) (instance *node, fault *Fault) {
	if job.get("task") == nil {
		return nil, crash("task", "is missing")
	}

	number := &node{schema: integer, scalar: intScalar(int64(a.Instance))}
	instance = &node{schema: instanceSchema, fields: map[string]*node{"instance": number}}
	for _, f := range instanceSchema.fields {
		if n := job.get(f.key); n != nil {
			if instance.fields[f.key], _, fault = expand(n, scope{job}); fault != nil {
				return nil, fault
			}
		}
	}
	mesos := binding("mesos", mesosSchema, map[string]*node{"instance": number, "hostname": textNode(a.Hostname)})
	task, _, fault := expand(instance.get("task"), scope{instance, mesos})
	if fault == nil {
		fault = checkTask(task)
	}
	if fault == nil {
		fault = checkBound(instance, scope{mesos})
	}
	if fault != nil {
		return nil, fault
	}
	instance, _, fault = expand(instance, scope{mesos})
	return instance, fault
}

// loadRunner is the runner's part. It checks the task again, but can only exit.
func loadRunner(task *node, a Assignment, ports map[string]int) (*Plan, *Fault) {
	exit := func(fault *Fault) (*Plan, *Fault) {
		fault.Message = runnerPrefix + "Thermos exited for unknown reason (exit status: 1)"
		return nil, fault
	}
	// The task reaches the runner as a file, with nothing of the job around it.
	task, fault := build(taskSchema, task.appendJSON(nil), task.path, false)
	if fault == nil {
		fault = checkTask(task)
	}
	if fault != nil {
		return exit(fault)
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		if strings.Contains(name, ":") || NonASCII(name) >= 0 {
			return exit(&Fault{Reason: fmt.Sprintf("the port name %s has a colon or is not ASCII", Excerpt(name))})
		}
	}
	_, left, fault := expand(task, nil)
	if fault != nil {
		return exit(fault)
	}
	for _, u := range left {
		name, isPort := portOf(u.ref)
		if _, assigned := ports[name]; isPort && !assigned {
			return nil, &Fault{u.field, fmt.Sprintf("refers to the port %q, which is not assigned", name),
				runnerPrefix + "Thermos failed with internal error."}
		}
	}
	if task, fault = expandTimes(2, task, scope{thermosBinding(a.TaskID, a.User, ports)}); fault != nil {
		return exit(fault)
	}
	if fault := checkTask(task); fault != nil {
		return exit(fault)
	}
	if task, fault = expandTimes(3, task, nil); fault != nil {
		return exit(fault)
	}
	plan, fault := readTask(task)
	if fault != nil {
		return exit(fault)
	}
	plan.TaskJSON = task.appendJSON(nil)
	return plan, nil
}

// expandTimes makes several passes, of which only the first sees s.
func expandTimes(times int, n *node, s scope) (_ *node, fault *Fault) {
	for i := 0; i < times && fault == nil; i++ {
		n, _, fault = expand(n, s)
		s = nil
	}
	return n, fault
}

func checkTask(task *node) *Fault {
	processes := task.get("processes")
	if processes == nil {
		return crash("task.processes", "is missing")
	}
	for _, p := range processes.items {
		if p.get("name") == nil {
			return crash(p.path, "has no name")
		}
		if name := p.text("name"); name == "" || name[0] == '.' || strings.Contains(name, "/") {
			return reject(p.path+".name", invalidPrefix+"Task has invalid process: Invalid process name: "+name,
				"must not be empty, start with a dot or hold a slash: %s", Excerpt(name))
		}
	}
	if fault := task.typecheck(); fault != nil {
		fault.Message = rejectPrefix + invalidPrefix + "Failed to fully evaluate task: " + fault.Message
		return fault
	}
	if _, fault := readTask(task); fault != nil {
		return fault
	}
	return checkBound(task, nil)
}

// checkBound looks for references that nothing will ever bind.
func checkBound(n *node, s scope) *Fault {
	_, left, fault := expand(n, s)
	if fault != nil {
		return fault
	}
	ports := map[string]int{}
	for _, u := range left {
		if name, ok := portOf(u.ref); ok {
			ports[name] = 30000
		} else if len(u.ref) > 2 && u.ref[0] == ".thermos" && u.ref[1] == ".ports" {
			return crash(u.field, "has %s instead of {{thermos.ports[NAME]}}", u.ref)
		}
	}
	if n, _, fault = expand(n, s.within(thermosBinding("dummy_task_id", "dummy_user", ports))); fault != nil {
		return fault
	}
	if _, left, fault = expand(n, nil); fault != nil || len(left) == 0 {
		return fault
	}
	var tags []string
	for _, u := range left {
		tags = append(tags, u.ref.String())
	}
	slices.Sort(tags)
	return reject(left[0].field,
		invalidPrefix+"Unexpected unbound refs: "+strings.Join(slices.Compact(tags), " ")+". Make sure you are not nesting template variables.",
		"has the unknown reference %s", left[0].ref)
}

func textNode(text string) *node { return &node{schema: str, scalar: textScalar(text)} }

func binding(name string, s *schema, fields map[string]*node) *node {
	return &node{schema: bindingSchema, fields: map[string]*node{name: {schema: s, fields: fields}}}
}

// thermosBinding binds the references under thermos; an empty user stays unbound.
func thermosBinding(taskID, user string, ports map[string]int) *node {
	numbers := &node{schema: portsSchema, fields: map[string]*node{}}
	for name, port := range ports {
		numbers.fields[name] = &node{schema: integer, scalar: intScalar(int64(port))}
	}
	fields := map[string]*node{"task_id": textNode(taskID), "ports": numbers}
	if user != "" {
		fields["user"] = textNode(user)
	}
	return binding("thermos", thermosSchema, fields)
}
