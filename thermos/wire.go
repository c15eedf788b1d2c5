package thermos

import (
	"encoding/json"
	"strings"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
)

// Encode validates the document and returns it as the text for an Aurora task's
// executor data. Equal documents give the same bytes.
func (e Executor) Encode() (string, error) {
	data, err := e.EncodeUnchecked()
	if err == nil {
		_, err = check(data)
	}
	if err != nil {
		return "", err
	}
	return data, nil
}

// Decode reads executor data, such as the official client's. What has no field
// of its own goes to [Executor.Extra], so encoding the result loses nothing.
// Decode refuses data of the wrong shape or type with a [*FieldError]; it is
// [Executor.Validate] that says whether the document would run.
func Decode(data string) (Executor, error) {
	data = strings.TrimPrefix(data, "\ufeff")
	if fault := thermosdoc.CheckShape(data); fault != nil {
		return Executor{}, fromFault(fault)
	}
	var e Executor
	var err error
	root := &object{decoding: true, err: &err}
	if root.load(json.RawMessage(data)); err == nil {
		e.fields(root)
	}
	if err != nil {
		return Executor{}, err
	}
	if len(root.entries) > 0 {
		e.Extra = root.entries
	}
	return e, nil
}

// MarshalJSON is [Executor.Encode], for a document inside other JSON.
func (e Executor) MarshalJSON() ([]byte, error) {
	data, err := e.Encode()
	return []byte(data), err
}

// UnmarshalJSON is [Decode], for a document inside other JSON.
func (e *Executor) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	decoded, err := Decode(string(data))
	if err == nil {
		*e = decoded
	}
	return err
}

// EncodeUnchecked gives the same text as [Executor.Encode], but does not load it as Thermos would, which is most of
// Encode's cost. It is for a program that makes many documents to a pattern that its tests have validated.
func (e Executor) EncodeUnchecked() (string, error) {
	if len(e.Task.Processes) == 0 {
		return "", invalid("task.processes", "needs a process")
	}
	var err error
	root := &object{entries: map[string]json.RawMessage{}, err: &err}
	for key, value := range e.Extra {
		if !json.Valid(value) {
			return "", invalid(key, "is not JSON in Extra")
		}
		root.entries[key] = encode(root, value)
	}
	e.fields(root)
	data := root.encoded()
	return string(data), err
}

// Each fields method lists a type's place on the wire, once for both directions.

func (e *Executor) fields(o *object) {
	o.child("task", e.Task.fields)
	optional(o, "health_check_config", &e.HealthCheck, (*HealthCheck).fields)
	optional(o, "lifecycle", &e.Lifecycle, (*Lifecycle).fields)
	optional(o, "announce", &e.Announce, (*Announce).fields)
	text(o, "name", &e.Name)
	text(o, "role", &e.Role)
	text(o, "environment", &e.Environment)
	text(o, "cluster", &e.Cluster)
	text(o, "contact", &e.Contact)
	text(o, "tier", &e.Tier)
}

func (t *Task) fields(o *object) {
	text(o, "name", &t.Name)
	list(o, "processes", &t.Processes, (*Process).fields)
	list(o, "constraints", &t.Order, func(names *[]string, o *object) { o.names("order", names) })
	o.child("resources", t.Resources.fields)
	o.limit("max_failures", &t.MaxFailures)
	count(o, "max_concurrency", &t.MaxConcurrency, zeroIsDefault)
	o.duration("finalization_wait", &t.FinalizationWait, wholeSeconds)
}

func (r *Resources) fields(o *object) {
	o.float("cpu", &r.CPU)
	count(o, "ram", &r.RAM, zeroIsDefault)
	count(o, "disk", &r.Disk, zeroIsDefault)
	count(o, "gpu", &r.GPU, zeroIsDefault)
}

func (p *Process) fields(o *object) {
	o.requiredText("name", &p.Name)
	o.requiredText("cmdline", &p.Cmdline)
	o.flag("daemon", &p.Daemon)
	o.flag("ephemeral", &p.Ephemeral)
	o.flag("final", &p.Final)
	o.limit("max_failures", &p.MaxFailures)
	o.duration("min_duration", &p.MinDuration, wholeSeconds)
	optional(o, "resources", &p.Resources, (*Resources).fields)
	optional(o, "logger", &p.Logger, func(l *Logger, o *object) {
		text(o, "destination", &l.Destination)
		text(o, "mode", &l.Mode)
		optional(o, "rotate", &l.Rotate, func(r *Rotation, o *object) {
			count(o, "log_size", &r.Size, zeroIsUnset)
			count(o, "backups", &r.Backups, zeroIsUnset)
		})
	})
}

func (h *HealthCheck) fields(o *object) {
	if o.decoding || h.Shell != "" || h.HTTP != nil {
		bare := o.entries["health_checker"]
		o.child("health_checker", func(o *object) {
			optional(o, "http", &h.HTTP, (*HTTPCheck).fields)
			if o.decoding || h.Shell != "" {
				o.child("shell", func(o *object) { text(o, "shell_command", &h.Shell) })
			}
		})
		// A checker of neither kind differs from the default one, so it is kept whole.
		if bare != nil && h.Shell == "" && h.HTTP == nil {
			o.entries["health_checker"] = bare
		}
	}
	o.duration("initial_interval_secs", &h.InitialInterval, anySeconds)
	o.duration("interval_secs", &h.Interval, anySeconds)
	o.duration("timeout_secs", &h.Timeout, anySeconds)
	count(o, "max_consecutive_failures", &h.MaxConsecutiveFailures, zeroIsDefault)
	count(o, "min_consecutive_successes", &h.MinConsecutiveSuccesses, zeroIsUnset)
}

func (c *HTTPCheck) fields(o *object) {
	const response, empty = "expected_response", `""`
	text(o, "endpoint", &c.Endpoint)
	text(o, response, &c.ExpectedResponse)
	count(o, "expected_response_code", &c.ExpectedCode, zeroIsDefault)
	switch {
	case o.decoding && string(o.entries[response]) == empty:
		c.AnyResponse = true
		delete(o.entries, response)
	case c.AnyResponse && c.ExpectedResponse != "":
		o.fail(response, "is set together with AnyResponse")
	case c.AnyResponse:
		o.entries[response] = json.RawMessage(empty)
	}
}

func (l *Lifecycle) fields(o *object) {
	if o.decoding {
		l.Disabled = o.entries["http"] == nil
	}
	if l.Disabled {
		if *l != (Lifecycle{Disabled: true}) {
			o.fail("http", "has settings although the lifecycle is disabled")
		}
		delete(o.entries, "http")
		return
	}
	o.child("http", func(o *object) {
		text(o, "port", &l.Port)
		text(o, "graceful_shutdown_endpoint", &l.GracefulShutdownEndpoint)
		text(o, "shutdown_endpoint", &l.ShutdownEndpoint)
		o.duration("graceful_shutdown_wait_secs", &l.GracefulShutdownWait, wholeSeconds)
		o.duration("shutdown_wait_secs", &l.ShutdownWait, wholeSeconds)
	})
}

func (a *Announce) fields(o *object) {
	text(o, "primary_port", &a.PrimaryPort)
	text(o, "zk_path", &a.ZKPath)
	o.textMap("portmap", &a.PortMap)
}
