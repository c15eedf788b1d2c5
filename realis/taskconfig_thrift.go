package realis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/realis/aurora"
	"github.com/substorm-dev/substorm/thermos"
)

// thrift converts a checked configuration. Every set is sorted, so that equal
// configurations give equal bytes.
func (t TaskConfig) thrift(key JobKey) *aurora.TaskConfig {
	task := &aurora.TaskConfig{
		Job:             key.thrift(),
		IsService:       t.Service,
		Priority:        int32(t.Priority),
		MaxTaskFailures: int32(t.MaxFailures),
		Production:      optional(t.Production),
		Tier:            optional(t.Tier),
		ContactEmail:    optional(t.ContactEmail),
		Resources:       t.Resources.thrift(),
		Constraints:     convert(constraintSet(t.Constraints), Constraint.thrift),
		Metadata:        metadataToThrift(t.Metadata),
		Container:       t.Container.thrift(),
		MesosFetcherUris: convert(fetchSet(t.Fetch), func(f FetchURI) *aurora.MesosFetcherURI {
			return &aurora.MesosFetcherURI{Value: f.URI, Extract: &f.Extract, Cache: &f.Cache, OutputFile: optional(f.OutputFile)}
		}),
	}
	for _, port := range sortedSet(t.Ports) {
		task.Resources = append(task.Resources, &aurora.Resource{NamedPort: &port})
	}
	if len(t.Links) > 0 {
		task.TaskLinks = maps.Clone(t.Links)
	}
	if t.Owner != "" {
		task.Owner = &aurora.Identity{User: &t.Owner}
	}
	if e := t.Executor; e != (Executor{}) {
		task.ExecutorConfig = &aurora.ExecutorConfig{Name: new(cmp.Or(e.Name, thermos.ExecutorName)), Data: new(t.executorData())}
	}
	if p := t.PartitionPolicy; p != nil {
		task.PartitionPolicy = &aurora.PartitionPolicy{Reschedule: p.Reschedule, DelaySecs: new(inUnits(p.Delay, time.Second))}
	}
	if t.SLA != nil {
		task.SlaPolicy = t.SLA.thrift()
	}
	return task
}

// TaskConfigFromThrift converts a generated struct. Any part of it may be unset.
func TaskConfigFromThrift(t *aurora.TaskConfig) TaskConfig {
	t = orZero(t)
	executor := orZero(t.ExecutorConfig)
	task := TaskConfig{
		Resources:    resourcesFromThrift(t.Resources),
		Tier:         t.GetTier(),
		Priority:     int(t.Priority),
		Production:   t.GetProduction(),
		Service:      t.IsService,
		MaxFailures:  int(t.MaxTaskFailures),
		Owner:        orZero(t.Owner).GetUser(),
		ContactEmail: t.GetContactEmail(),
		Metadata:     metadataFromThrift(t.Metadata),
		Constraints:  constraintSet(convert(t.Constraints, constraintFromThrift)),
		Container:    containerFromThrift(orZero(t.Container)),
		SLA:          slaFromThrift(orZero(t.SlaPolicy)),
		Executor:     Executor{executor.GetName(), executor.GetData()},
		Fetch: fetchSet(convert(t.MesosFetcherUris, func(f *aurora.MesosFetcherURI) FetchURI {
			return FetchURI{f.Value, f.GetExtract(), f.GetCache(), f.GetOutputFile()}
		})),
	}
	for _, r := range t.Resources {
		if r.NamedPort != nil {
			task.Ports = append(task.Ports, *r.NamedPort)
		}
	}
	slices.Sort(task.Ports)
	if len(t.TaskLinks) > 0 {
		task.Links = maps.Clone(t.TaskLinks)
	}
	if p := t.PartitionPolicy; p != nil {
		task.PartitionPolicy = &PartitionPolicy{p.Reschedule, fromSeconds(p.GetDelaySecs())}
	}
	return task
}

func (r Resources) thrift() []*aurora.Resource {
	resources := []*aurora.Resource{{NumCpus: &r.CPU}, {RamMb: &r.RAMMB}, {DiskMb: &r.DiskMB}}
	// A default scheduler refuses even an entry for no GPU.
	if r.GPU != 0 {
		resources = append(resources, &aurora.Resource{NumGpus: &r.GPU})
	}
	if r.IPAddresses != 0 {
		resources = append(resources, &aurora.Resource{IpAddr: &r.IPAddresses})
	}
	return resources
}

func resourcesFromThrift(resources []*aurora.Resource) Resources {
	var sum Resources
	for _, r := range resources {
		sum.CPU += r.GetNumCpus()
		sum.RAMMB += r.GetRamMb()
		sum.DiskMB += r.GetDiskMb()
		sum.GPU += r.GetNumGpus()
		sum.IPAddresses += r.GetIpAddr()
	}
	return sum
}

// setOf sorts entries by their printed form and drops repeats. It reorders its argument.
func setOf[T any](entries []T) []T {
	compare := func(a, b T) int { return cmp.Compare(fmt.Sprintf("%#v", a), fmt.Sprintf("%#v", b)) }
	slices.SortFunc(entries, compare)
	return slices.CompactFunc(entries, func(a, b T) bool { return compare(a, b) == 0 })
}

func fetchSet(uris []FetchURI) []FetchURI { return setOf(slices.Clone(uris)) }

func constraintSet(constraints []Constraint) []Constraint {
	return setOf(convert(constraints, func(c Constraint) Constraint {
		c.Values = sortedSet(c.Values)
		return c
	}))
}

func (c Constraint) thrift() *aurora.Constraint {
	rule := &aurora.TaskConstraint{}
	if c.Limit != 0 {
		rule.Limit = &aurora.LimitConstraint{Limit: int32(c.Limit)}
	} else {
		rule.Value = &aurora.ValueConstraint{Negated: c.Negated, Values: c.Values}
	}
	return &aurora.Constraint{Name: c.Name, Constraint: rule}
}

func constraintFromThrift(c *aurora.Constraint) Constraint {
	rule := orZero(c.Constraint)
	value := orZero(rule.Value)
	return Constraint{c.Name, value.Values, value.Negated, int(orZero(rule.Limit).Limit)}
}

func (c Container) thrift() *aurora.Container {
	if d := c.Docker; d != nil {
		return &aurora.Container{Docker: &aurora.DockerContainer{
			Image: new(d.Image),
			Parameters: convert(d.Parameters, func(p DockerParameter) *aurora.DockerParameter {
				return &aurora.DockerParameter{Name: p.Name, Value: p.Value}
			}),
		}}
	}
	mesos := &aurora.MesosContainer{Volumes: convert(c.Volumes, func(v Volume) *aurora.Volume {
		mode := aurora.Mode_RW
		if v.ReadOnly {
			mode = aurora.Mode_RO
		}
		return &aurora.Volume{HostPath: v.HostPath, ContainerPath: v.ContainerPath, Mode: mode}
	})}
	if c.Image != nil {
		mesos.Image = &aurora.Image{Docker: &aurora.DockerImage{Name: c.Image.Name, Tag: c.Image.Tag}}
	} else if c.Appc != nil {
		mesos.Image = &aurora.Image{Appc: &aurora.AppcImage{Name: c.Appc.Name, ImageId: c.Appc.ID}}
	}
	return &aurora.Container{Mesos: mesos}
}

func containerFromThrift(c *aurora.Container) Container {
	if d := c.Docker; d != nil {
		return Container{Docker: &DockerContainer{d.GetImage(), convert(d.Parameters, func(p *aurora.DockerParameter) DockerParameter {
			return DockerParameter{p.Name, p.Value}
		})}}
	}
	mesos := orZero(c.Mesos)
	container := Container{Volumes: convert(mesos.Volumes, func(v *aurora.Volume) Volume {
		return Volume{HostPath: v.HostPath, ContainerPath: v.ContainerPath, ReadOnly: v.Mode == aurora.Mode_RO}
	})}
	if image := orZero(mesos.Image); image.Docker != nil {
		container.Image = &DockerImage{image.Docker.Name, image.Docker.Tag}
	} else if image.Appc != nil {
		container.Appc = &AppcImage{image.Appc.Name, image.Appc.ImageId}
	}
	return container
}

func (p SLAPolicy) thrift() *aurora.SlaPolicy {
	seconds := inUnits(p.Duration, time.Second)
	switch {
	case p.CoordinatorURL != "":
		return &aurora.SlaPolicy{CoordinatorSlaPolicy: &aurora.CoordinatorSlaPolicy{CoordinatorUrl: p.CoordinatorURL, StatusKey: cmp.Or(p.StatusKey, "drain")}}
	case p.Count != 0:
		return &aurora.SlaPolicy{CountSlaPolicy: &aurora.CountSlaPolicy{Count: int64(p.Count), DurationSecs: seconds}}
	}
	return &aurora.SlaPolicy{PercentageSlaPolicy: &aurora.PercentageSlaPolicy{Percentage: p.Percentage, DurationSecs: seconds}}
}

func slaFromThrift(p *aurora.SlaPolicy) *SLAPolicy {
	switch {
	case p.CoordinatorSlaPolicy != nil:
		return &SLAPolicy{CoordinatorURL: p.CoordinatorSlaPolicy.CoordinatorUrl, StatusKey: p.CoordinatorSlaPolicy.StatusKey}
	case p.CountSlaPolicy != nil:
		return &SLAPolicy{Count: int(p.CountSlaPolicy.Count), Duration: fromSeconds(p.CountSlaPolicy.DurationSecs)}
	case p.PercentageSlaPolicy != nil:
		return &SLAPolicy{Percentage: p.PercentageSlaPolicy.Percentage, Duration: fromSeconds(p.PercentageSlaPolicy.DurationSecs)}
	}
	return nil
}
