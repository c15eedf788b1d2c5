package jobfile

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

type australisJob struct {
	Role        string `json:"role"`
	Environment string `json:"environment"`
	Name        string `json:"name"`
	Instances   *int   `json:"instances"`

	CPU  float64 `json:"cpu"`
	RAM  int64   `json:"ram"`
	Disk int64   `json:"disk"`
	GPU  int64   `json:"gpu"`
	Port uint16  `json:"port"` // how many

	Service     *bool             `json:"service"`
	MaxFailures int               `json:"maxFailures"`
	Tier        string            `json:"tier"`
	Priority    int               `json:"priority"`
	Production  bool              `json:"production"`
	Labels      map[string]string `json:"labels"`
	URIs        []realis.FetchURI `json:"uris"`

	Executor realis.Executor `json:"executor"`
	Thermos  []struct {
		Name string `json:"name"`
		Cmd  string `json:"cmd"`
	} `json:"thermos"`
	Container *struct {
		Docker realis.DockerImage `json:"docker"`
	} `json:"container"`

	CronSchedule        string               `json:"cronSchedule"`
	CronCollisionPolicy realis.CronCollision `json:"cronCollisionPolicy"`

	ValueConstraints []struct {
		Name    string   `json:"name"`
		Values  []string `json:"values"`
		Negated bool     `json:"negated"`
	} `json:"valueConstraints"`
	LimitConstraints []struct {
		Name  string `json:"name"`
		Limit int    `json:"limit"`
	} `json:"limitConstraints"`

	// SLAPolicy is ours. Aurora refuses australis's slaAware without one.
	SLAPolicy *struct {
		Percentage float64  `json:"percentage"`
		Count      int      `json:"count"`
		Duration   duration `json:"duration"`
	} `json:"slaPolicy"`
}

var australis = yamldoc.Decoder{Hints: map[reflect.Type]map[string]string{
	reflect.TypeFor[australisJob](): {
		"updateSettings": "it belongs beside jobConfig, and not in it",
		"ports":          "write port, with how many the task needs",
	},
}}

// duration is a time with its unit. australis takes a bare number for nanoseconds, which nobody means.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.TrimSpace(string(text)))
	if err != nil || parsed < 0 {
		return errors.New("must be a time with its unit, such as 45s or 2m")
	}
	*d = duration(parsed)
	return nil
}

func readAustralisJob(root *yamldoc.Node, defaultInstances int) (File, error) {
	// australis ignores updateSettings in a job file, and its own examples have it, with keys that it never knew.
	known := *root
	known.Entries = slices.DeleteFunc(slices.Clone(root.Entries), func(e yamldoc.Entry) bool { return e.Key == "updateSettings" })
	var j australisJob
	if err := yamldoc.Decode(australis, &known, "", &j); err != nil {
		return File{}, err
	}
	b := newBuilder(root, "")
	j.build(b, defaultInstances)
	return File{Job: b.job, IgnoredSettings: root.Get("updateSettings") != nil}, b.err
}

func (j australisJob) build(b *builder, defaultInstances int) {
	job, task := &b.job, &b.job.Task
	require(b, "role", &job.Key.Role, j.Role)
	require(b, "environment", &job.Key.Environment, j.Environment)
	require(b, "name", &job.Key.Name, j.Name)
	if j.Instances == nil && defaultInstances == 0 {
		b.refuse("instances", "is required")
	}
	set(b, "instances", &job.Instances, *cmp.Or(j.Instances, &defaultInstances))
	setPositive(b, "cpu", &task.Resources.CPU, j.CPU)
	setPositive(b, "ram", &task.Resources.RAMMB, j.RAM)
	setPositive(b, "disk", &task.Resources.DiskMB, j.Disk)
	set(b, "gpu", &task.Resources.GPU, j.GPU)
	if j.Port > maxPorts {
		b.refuse("port", "is how many ports the task needs, at most %d, and not a port's number; Aurora chooses the numbers", maxPorts)
	}
	task.Ports, task.Service = realis.UnnamedPorts(int(j.Port)), j.Service != nil && *j.Service
	set(b, "maxFailures", &task.MaxFailures, j.MaxFailures)
	set(b, "priority", &task.Priority, j.Priority)
	b.setTier(j.Tier, j.Production)
	set(b, "labels", &task.Metadata, j.Labels)
	set(b, "uris", &task.Fetch, j.URIs)
	set(b, "cronSchedule", &job.CronSchedule, j.CronSchedule)
	set(b, "cronCollisionPolicy", &job.CronCollision, j.CronCollisionPolicy)
	if len(j.ValueConstraints)+len(j.LimitConstraints) > maxConstraints {
		b.refuse("", "has more than the limit of %d constraints", maxConstraints)
		return
	}
	for i, c := range j.ValueConstraints {
		b.constrain(yamldoc.Index("valueConstraints", i), realis.Constraint{Name: c.Name, Values: c.Values, Negated: c.Negated})
	}
	for i, c := range j.LimitConstraints {
		b.constrain(yamldoc.Index("limitConstraints", i), realis.Constraint{Name: c.Name, Limit: c.Limit})
	}
	if p := j.SLAPolicy; p != nil {
		set(b, "slaPolicy", &task.SLA, &realis.SLAPolicy{Percentage: p.Percentage, Count: p.Count, Duration: time.Duration(p.Duration)})
	}
	j.buildContainer(b)
	j.buildExecutor(b)
}

const (
	maxPorts       = 64
	maxConstraints = 100
)

func (j australisJob) buildContainer(b *builder) {
	if j.Container == nil {
		return
	}
	image, tag := j.Container.Docker.Name, j.Container.Docker.Tag
	// A colon before the last slash is that of a registry's port.
	tagged := strings.ContainsAny(image[strings.LastIndex(image, "/")+1:], ":@")
	if tag != "" && image != "" && !tagged {
		image += ":" + tag
	} else if tag != "" && tagged && !strings.HasSuffix(image, ":"+tag) {
		b.refuse("container.docker.tag", "is %q, but the name has another; give only one", tag)
	}
	set(b, "container.docker.name", &b.job.Task.Container.Docker, &realis.DockerContainer{Image: image})
}

var processField = strings.NewReplacer("task.processes", "thermos", ".cmdline", ".cmd")

func (j australisJob) buildExecutor(b *builder) {
	hasExecutor := j.Executor != realis.Executor{}
	switch {
	case len(j.Thermos) == 0 && !hasExecutor && j.Container == nil:
		b.refuse("", "the job has nothing to run; give it thermos, executor or container")
	case len(j.Thermos) == 0:
		set(b, "executor", &b.job.Task.Executor, j.Executor)
	case hasExecutor:
		b.refuse("executor", "cannot be given with thermos, which is an executor too")
	}
	if len(j.Thermos) == 0 || b.err != nil {
		return
	}
	// As in australis, each process starts when the one before it has succeeded.
	document := thermos.Executor{Role: j.Role, Environment: j.Environment, Task: thermos.Task{Order: [][]string{nil}}}
	for i, p := range j.Thermos {
		if p.Name == "" || strings.TrimSpace(p.Cmd) == "" {
			b.refuse(yamldoc.Index("thermos", i), "needs a name and a cmd")
		}
		document.Task.Processes = append(document.Task.Processes, thermos.Process{Name: p.Name, Cmdline: inASCII(p.Cmd)})
		document.Task.Order[0] = append(document.Task.Order[0], p.Name)
	}
	task, err := b.job.Task.WithThermos(document)
	field := "thermos"
	if inDocument, ok := errors.AsType[*thermos.FieldError](err); ok && strings.HasPrefix(inDocument.Field, "task.processes") {
		field = processField.Replace(inDocument.Field)
	}
	b.check(field, err)
	b.job.Task = task
}

var referenceOrText = regexp.MustCompile(`\{\{[^{}]+\}\}|[^{]+|\{`)

// inASCII encodes a command on which Thermos would stall, and leaves its references for Thermos to expand.
func inASCII(command string) string {
	if thermosdoc.NonASCII(command) < 0 {
		return command
	}
	return "eval " + referenceOrText.ReplaceAllStringFunc(command, func(part string) string {
		if strings.HasPrefix(part, "{{") {
			return part
		}
		return thermos.Quote(part)
	})
}
