package jobfile

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// pythonJob is the part of the Python client's Job that goes into the request. The whole is also Thermos's document.
type pythonJob struct {
	Cluster     string `json:"cluster"`
	Role        string `json:"role"`
	Environment string `json:"environment"`
	Name        string `json:"name"`
	Instances   int    `json:"instances"`

	Service         bool              `json:"service"`
	MaxTaskFailures int               `json:"max_task_failures"`
	Tier            string            `json:"tier"`
	Production      bool              `json:"production"`
	Priority        int               `json:"priority"`
	Contact         string            `json:"contact"`
	Constraints     map[string]string `json:"constraints"`
	Metadata        []realis.Label    `json:"metadata"`

	CronSchedule        string `json:"cron_schedule"`
	CronCollisionPolicy string `json:"cron_collision_policy"`

	Executor  realis.Executor `json:"executor_config"`
	Container pythonContainer `json:"container"`
	Update    pythonUpdate    `json:"update_config"`

	PartitionPolicy *struct {
		Reschedule *bool  `json:"reschedule"`
		DelaySecs  uint32 `json:"delay_secs"`
	} `json:"partition_policy"`
	SLAPolicy *struct {
		Percentage     float64 `json:"percentage"`
		Count          int     `json:"count"`
		DurationSecs   uint32  `json:"duration_secs"`
		CoordinatorURL string  `json:"coordinator_url"`
		StatusKey      string  `json:"status_key"`
	} `json:"sla_policy"`
}

// pythonContainer has the keys of Mesos, Docker and the older Container. The JSON does not say which it was.
type pythonContainer struct {
	Docker     *realis.DockerContainer  `json:"docker"`
	Image      *yamldoc.Node            `json:"image"`
	Parameters []realis.DockerParameter `json:"parameters"`
	Volumes    []struct {
		HostPath      string `json:"host_path"`
		ContainerPath string `json:"container_path"`
		Mode          string `json:"mode"`
	} `json:"volumes"`
}

type pythonUpdate struct {
	BatchSize              int    `json:"batch_size"`
	WatchSecs              uint32 `json:"watch_secs"`
	MaxPerShardFailures    int    `json:"max_per_shard_failures"`
	MaxTotalFailures       int    `json:"max_total_failures"`
	RollbackOnFailure      bool   `json:"rollback_on_failure"`
	WaitForBatchCompletion bool   `json:"wait_for_batch_completion"`
	PulseIntervalSecs      uint32 `json:"pulse_interval_secs"`
	SLAAware               bool   `json:"sla_aware"`

	Strategy *struct {
		BatchSize  int   `json:"batch_size"`
		BatchSizes []int `json:"batch_sizes"`
		AutoPause  *bool `json:"autopause_after_batch"` // which only a queue lacks
	} `json:"update_strategy"`
}

var python = yamldoc.Decoder{Skip: map[reflect.Type][]string{
	reflect.TypeFor[pythonJob](): {"task", "announce", "health_check_config", "lifecycle", "task_links", "enable_hooks"},
}}

// readPython does what convert does in the client's config/thrift.py.
func readPython(root *yamldoc.Node) (File, error) {
	if jobs := root.Get("jobs"); jobs != nil {
		if len(jobs.Items) != 1 || len(root.Entries) != 1 {
			return File{}, fault(root, "jobs", "must be the only key, and list one job; write each job to a file of its own")
		}
		root = jobs.Items[0]
	}
	j := pythonJob{Instances: 1, MaxTaskFailures: 1, Update: pythonUpdate{BatchSize: 1, WatchSecs: 45, RollbackOnFailure: true}}
	if err := yamldoc.Decode(python, root, "", &j); err != nil {
		return File{}, err
	}
	b := newBuilder(root, "")
	refuseUnknownKeys(b)
	j.buildJob(b)
	j.buildPolicies(b)
	j.Container.build(b)
	j.buildTask(b)
	settings := j.Update.build(b)
	return File{Job: b.job, Settings: settings, Cluster: j.Cluster}, b.err
}

// refuseUnknownKeys checks the parts that only Thermos reads, which would pass over a misspelt key.
func refuseUnknownKeys(b *builder) {
	b.root.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		known := thermosdoc.KeysAt(path)
		for _, entry := range n.Entries {
			if known != nil && !slices.Contains(known, entry.Key) {
				b.refuse(yamldoc.Field(path, entry.Key), "unknown field; the fields here are %s", strings.Join(known, ", "))
			}
		}
		return n
	})
}

func (j pythonJob) buildJob(b *builder) {
	job, task := &b.job, &b.job.Task
	require(b, "role", &job.Key.Role, j.Role)
	require(b, "environment", &job.Key.Environment, j.Environment)
	require(b, "name", &job.Key.Name, j.Name)
	set(b, "instances", &job.Instances, j.Instances)
	task.Service, task.ContactEmail = j.Service, j.Contact
	set(b, "max_task_failures", &task.MaxFailures, j.MaxTaskFailures)
	set(b, "priority", &task.Priority, j.Priority)
	b.setTier(j.Tier, j.Production)
	set(b, "cron_schedule", &job.CronSchedule, j.CronSchedule)
	if j.CronSchedule != "" {
		set(b, "cron_collision_policy", &job.CronCollision, realis.CronCollision(strings.ToUpper(j.CronCollisionPolicy)))
	}
	labels := map[string]string{}
	for i, label := range j.Metadata {
		if earlier, repeated := labels[label.Key]; repeated && earlier != label.Value {
			b.refuse(yamldoc.Index("metadata", i), "gives %q a second value, and a label can have only one", label.Key)
		}
		labels[label.Key] = label.Value
	}
	if len(labels) > 0 {
		task.Metadata = labels
	}
}

func (j pythonJob) buildPolicies(b *builder) {
	if len(j.Constraints) > maxConstraints {
		b.refuse("constraints", "has more than the limit of %d", maxConstraints)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(j.Constraints)) {
		c := realis.Constraint{Name: name}
		if limit, isLimit := strings.CutPrefix(j.Constraints[name], "limit:"); isLimit {
			c.Limit, _ = strconv.Atoi(strings.TrimSpace(limit)) // a limit of 0 is refused below
		} else {
			values, negated := strings.CutPrefix(j.Constraints[name], "!")
			c.Values, c.Negated = strings.Split(values, ","), negated
		}
		b.constrain("constraints."+name, c)
	}
	if p := j.PartitionPolicy; p != nil {
		b.job.Task.PartitionPolicy = &realis.PartitionPolicy{Reschedule: p.Reschedule == nil || *p.Reschedule, Delay: seconds(p.DelaySecs)}
	}
	if p := j.SLAPolicy; p != nil {
		set(b, "sla_policy", &b.job.Task.SLA, &realis.SLAPolicy{
			Percentage: p.Percentage, Count: p.Count, Duration: seconds(p.DurationSecs), CoordinatorURL: p.CoordinatorURL, StatusKey: p.StatusKey,
		})
	}
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func (p pythonContainer) build(b *builder) {
	c := realis.Container{Docker: p.Docker}
	var image struct {
		Name string `json:"name"`
		Tag  string `json:"tag"`
		ID   string `json:"image_id"`
	}
	if p.Image != nil && p.Image.Kind == yamldoc.Scalar {
		c.Docker = &realis.DockerContainer{Image: p.Image.Text, Parameters: p.Parameters}
	} else if err := yamldoc.Decode(python, p.Image, "container.image", &image); err != nil {
		b.err = cmp.Or(b.err, err)
	} else if image.ID != "" {
		c.Appc = &realis.AppcImage{Name: image.Name, ID: image.ID}
	} else if p.Image != nil {
		c.Image = &realis.DockerImage{Name: image.Name, Tag: image.Tag}
	}
	for i, v := range p.Volumes {
		if v.Mode != "RO" && v.Mode != "RW" {
			b.refuse(yamldoc.Index("container.volumes", i)+".mode", "must be RO or RW")
		}
		c.Volumes = append(c.Volumes, realis.Volume{HostPath: v.HostPath, ContainerPath: v.ContainerPath, ReadOnly: v.Mode == "RO"})
	}
	set(b, "container", &b.job.Task.Container, c)
}

func (j pythonJob) buildTask(b *builder) {
	// These two are left out, so that scaling a job or pacing its update replaces no task.
	data := string(b.root.Without(func(key string) bool { return key == "instances" || key == "update_config" }).TypedJSON())
	task := &b.job.Task
	document, err := thermos.Decode(data)
	if err == nil {
		task.Ports, err = document.Ports()
	}
	field := "task"
	if inDocument, ok := errors.AsType[*thermos.FieldError](err); ok {
		field = cmp.Or(inDocument.Field, field)
	}
	b.check(field, err)
	resources := document.Task.Resources
	setPositive(b, "task.resources.cpu", &task.Resources.CPU, resources.CPU)
	setPositive(b, "task.resources.ram", &task.Resources.RAMMB, resources.RAM/thermos.MiB)
	setPositive(b, "task.resources.disk", &task.Resources.DiskMB, resources.Disk/thermos.MiB)
	set(b, "task.resources.gpu", &task.Resources.GPU, int64(resources.GPU))
	if cmp.Or(j.Executor.Name, thermos.ExecutorName) == thermos.ExecutorName {
		j.Executor = realis.Executor{Name: thermos.ExecutorName, Data: data}
	}
	set(b, "executor_config", &task.Executor, j.Executor)
}

func (u pythonUpdate) build(b *builder) realis.UpdateSettings {
	s := realis.UpdateSettings{
		Strategy: realis.StrategyQueue, GroupSize: u.BatchSize, WatchTime: cmp.Or(seconds(u.WatchSecs), noWatch),
		MaxInstanceFailures: u.MaxPerShardFailures, MaxFailedInstances: u.MaxTotalFailures,
		NoRollback: !u.RollbackOnFailure, PulseTimeout: seconds(u.PulseIntervalSecs), SLAAware: u.SLAAware,
	}
	switch strategy := u.Strategy; {
	case strategy == nil && u.WaitForBatchCompletion:
		s.Strategy = realis.StrategyBatch
	case strategy == nil:
	case u.WaitForBatchCompletion || u.BatchSize > 1:
		b.refuse("update_config.update_strategy", "cannot be given with batch_size or wait_for_batch_completion")
	default:
		s.GroupSize, s.GroupSizes, s.AutoPause = strategy.BatchSize, strategy.BatchSizes, strategy.AutoPause != nil && *strategy.AutoPause
		if strategy.BatchSizes != nil {
			s.Strategy = realis.StrategyVariableBatch
		} else if strategy.AutoPause != nil {
			s.Strategy = realis.StrategyBatch
		}
	}
	b.checkSettings("update_config", s)
	return s
}
