package thermosdoc

import (
	"encoding/json"
	"slices"
	"strings"
)

type kind int

const (
	kindString kind = iota
	kindInteger
	kindFloat
	kindBoolean
	kindEnum
	kindOpaque // a choice of types, which the executor never looks into
	kindStruct
	kindList
	kindMap
)

// schema is one type of Thermos's schema. Its name appears in status messages.
type schema struct {
	kind   kind
	name   string
	fields []field  // of a struct
	elem   *schema  // of a list or a map
	values []string // of an enum
}

type field struct {
	key      string
	schema   *schema
	required bool
	fallback json.RawMessage
}

func object(name string, fields ...field) *schema {
	return &schema{kind: kindStruct, name: name, fields: fields}
}

func listOf(elem *schema) *schema {
	return &schema{kind: kindList, name: elem.name + "List", elem: elem}
}

func mapOf(elem *schema) *schema {
	return &schema{kind: kindMap, name: "String" + elem.name + "Map", elem: elem}
}

func enum(values ...string) *schema {
	return &schema{kind: kindEnum, name: "Enum_" + strings.Join(values, "_"), values: values}
}

func optional(key string, s *schema) field { return field{key: key, schema: s} }
func required(key string, s *schema) field { return field{key: key, schema: s, required: true} }

func defaulted(key string, s *schema, fallback string) field {
	return field{key: key, schema: s, fallback: json.RawMessage(fallback)}
}

var (
	str     = &schema{kind: kindString, name: "String"}
	integer = &schema{kind: kindInteger, name: "Integer"}
	float   = &schema{kind: kindFloat, name: "Float"}
	boolean = &schema{kind: kindBoolean, name: "Boolean"}
	opaque  = &schema{kind: kindOpaque, name: "Choice"}

	resourcesSchema = object("Resources",
		required("cpu", float), required("ram", integer), required("disk", integer), defaulted("gpu", integer, "0"))

	processSchema = object("Process",
		required("name", str),
		required("cmdline", str),
		optional("resources", resourcesSchema),
		defaulted("max_failures", integer, "1"),
		defaulted("min_duration", integer, "5"),
		defaulted("daemon", boolean, "false"),
		defaulted("ephemeral", boolean, "false"),
		defaulted("final", boolean, "false"),
		optional("logger", object("Logger",
			defaulted("destination", enum("file", "console", "both", "none"), `"file"`),
			defaulted("mode", enum("standard", "rotate"), `"standard"`),
			optional("rotate", object("RotatePolicy",
				defaulted("log_size", integer, "104857600"), defaulted("backups", integer, "5"))))))

	taskSchema = object("Task",
		optional("processes", listOf(processSchema)),
		defaulted("name", str, `"{{processes[0].name}}"`),
		defaulted("constraints", listOf(object("Constraint", optional("order", listOf(str)))), "[]"),
		optional("resources", resourcesSchema),
		defaulted("max_failures", integer, "1"),
		defaulted("max_concurrency", integer, "0"),
		defaulted("finalization_wait", integer, "30"),
		optional("user", str))

	healthSchema = object("HealthCheckConfig",
		defaulted("health_checker", object("HealthCheckerConfig",
			optional("http", object("HttpHealthChecker",
				defaulted("endpoint", str, `"/health"`),
				defaulted("expected_response", str, `"ok"`),
				defaulted("expected_response_code", integer, "0"))),
			optional("shell", object("ShellHealthChecker", required("shell_command", str)))), `{"http":{}}`),
		defaulted("initial_interval_secs", float, "15"),
		defaulted("interval_secs", float, "10"),
		defaulted("timeout_secs", float, "1"),
		defaulted("max_consecutive_failures", integer, "0"),
		defaulted("min_consecutive_successes", integer, "1"))

	lifecycleSchema = object("LifecycleConfig",
		optional("http", object("HttpLifecycleConfig",
			defaulted("port", str, `"health"`),
			defaulted("graceful_shutdown_endpoint", str, `"/quitquitquit"`),
			defaulted("shutdown_endpoint", str, `"/abortabortabort"`),
			defaulted("graceful_shutdown_wait_secs", integer, "5"),
			defaulted("shutdown_wait_secs", integer, "5"))))

	announceSchema = object("Announcer",
		defaulted("primary_port", str, `"http"`),
		defaulted("portmap", mapOf(str), `{"aurora":"{{primary_port}}"}`),
		optional("zk_path", str))

	jobSchema = object("MesosJob",
		required("task", taskSchema),
		defaulted("health_check_config", healthSchema, "{}"),
		defaulted("lifecycle", lifecycleSchema, `{"http":{}}`),
		optional("announce", announceSchema),
		defaulted("name", str, `"{{task.name}}"`),
		required("role", str),
		required("environment", str),
		required("cluster", str),
		optional("contact", str),
		optional("tier", str),
		optional("cron_schedule", str),
		defaulted("cron_collision_policy", str, `"KILL_EXISTING"`),
		defaulted("instances", integer, "1"),
		defaulted("max_task_failures", integer, "1"),
		defaulted("priority", integer, "0"),
		defaulted("service", boolean, "false"),
		defaulted("production", boolean, "false"),
		defaulted("enable_hooks", boolean, "false"),
		optional("constraints", mapOf(str)),
		optional("task_links", mapOf(str)),
		defaulted("metadata", listOf(object("Metadata", required("key", str), required("value", str))), "[]"),
		defaulted("update_config", object("UpdateConfig",
			defaulted("batch_size", integer, "1"),
			defaulted("watch_secs", integer, "45"),
			defaulted("max_per_shard_failures", integer, "0"),
			defaulted("max_total_failures", integer, "0"),
			defaulted("rollback_on_failure", boolean, "true"),
			defaulted("wait_for_batch_completion", boolean, "false"),
			defaulted("sla_aware", boolean, "false"),
			optional("pulse_interval_secs", integer),
			optional("update_strategy", opaque)), "{}"),
		defaulted("executor_config", object("ExecutorConfig",
			defaulted("name", str, `"AuroraExecutor"`), defaulted("data", str, `""`)), "{}"),
		optional("partition_policy", object("PartitionPolicy",
			defaulted("reschedule", boolean, "true"), defaulted("delay_secs", integer, "0"))),
		optional("sla_policy", opaque),
		optional("container", opaque))

	// instanceSchema is what the executor keeps of a job.
	instanceSchema = object("MesosTaskInstance",
		required("task", taskSchema),
		defaulted("health_check_config", healthSchema, "{}"),
		optional("lifecycle", lifecycleSchema),
		optional("announce", announceSchema),
		required("instance", integer),
		required("role", str),
		required("environment", str))

	mesosSchema   = object("MesosContext", optional("instance", integer), optional("hostname", str))
	portsSchema   = mapOf(integer)
	thermosSchema = object("ThermosContext", optional("ports", portsSchema), optional("task_id", str), optional("user", str))
	bindingSchema = object("Environment", optional("mesos", mesosSchema), optional("thermos", thermosSchema))
)

// KeysAt returns the keys that a job's schema has for the object at a path, such as task.processes[0].
// It returns nil where any key may stand, or no object does.
func KeysAt(path string) []string {
	s := jobSchema
	for _, step := range stepPattern.FindAllString("."+path, -1) {
		i := slices.IndexFunc(s.fields, func(f field) bool { return "."+f.key == step })
		switch {
		case s.kind == kindList:
			s = s.elem
		case i >= 0:
			s = s.fields[i].schema
		default:
			return nil
		}
	}
	var keys []string
	for _, f := range s.fields {
		keys = append(keys, f.key)
	}
	return keys
}
