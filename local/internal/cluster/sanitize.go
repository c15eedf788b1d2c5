package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/realis/aurora"
)

// A refusal's text is Aurora's own, capitals and full stops included.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// Tier is a class of service.
type Tier struct {
	Preemptible bool `json:"preemptible"`
	Revocable   bool `json:"revocable"`
}

// DefaultTier is the tier of a task that names none.
const DefaultTier = "preemptible"

// Tiers are those of a stock Aurora.
var Tiers = map[string]Tier{
	"preferred":   {},
	"preemptible": {Preemptible: true},
	"revocable":   {Preemptible: true, Revocable: true},
}

const (
	executorName       = "AuroraExecutor"
	dedicatedAttribute = "dedicated"
	maxSLASeconds      = 2 * 60 * 60
)

func goodIdentifier(s string) bool {
	return s != "" && len(s) <= 255 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	})
}

// ValidKey reports whether Aurora takes k as a job key.
func ValidKey(k *aurora.JobKey) bool {
	return k != nil && goodIdentifier(k.Role) && goodIdentifier(k.Environment) && goodIdentifier(k.Name)
}

// sanitizeJob checks a job and rewrites it in place, as Aurora does before it stores one.
func (s *Settings) sanitizeJob(j *aurora.JobConfiguration) error {
	switch {
	case j.TaskConfig == nil:
		return refuse("Job configuration must have taskConfig set.")
	case j.InstanceCount <= 0:
		return refuse("Instance count must be positive.")
	case !ValidKey(j.Key):
		return refuse("Job key %s is invalid.", describeKey(j.Key))
	case !s.allowsEnvironment(j.Key.Environment):
		return refuse("Job environment %s doesn't match: %s", j.Key.Environment, s.Environments)
	case j.Owner != nil && !goodIdentifier(j.Owner.GetUser()):
		return refuse("Job user contains illegal characters: %s", j.Owner.GetUser())
	}
	if err := s.sanitizeTask(j.TaskConfig, j.InstanceCount); err != nil {
		return err
	}
	if j.GetCronSchedule() != "" && j.TaskConfig.IsService {
		return refuse("A service task may not be run on a cron schedule: %s", path(*j.Key))
	}
	return nil
}

func (s *Settings) allowsEnvironment(name string) bool {
	return s.Environments.FindString(name) == name
}

// sanitizeTask makes Aurora's checks in Aurora's order, since the first to fail is the answer.
func (s *Settings) sanitizeTask(t *aurora.TaskConfig, instances int32) error {
	t.Tier = cmp.Or(t.Tier, new(DefaultTier))
	t.Container = cmp.Or(t.Container, &aurora.Container{Mesos: &aurora.MesosContainer{}})
	tier, known := Tiers[*t.Tier]
	switch {
	case !goodIdentifier(*t.Tier):
		return refuse("Tier contains illegal characters: %s", *t.Tier)
	case !known:
		return refuse("Invalid tier '%s' in TaskConfig.", *t.Tier)
	case !ValidKey(t.Job):
		return refuse("Job key %s is invalid.", describeKey(t.Job))
	}
	t.Production = new(!tier.Preemptible)
	err := cmp.Or(checkExecutor(t), checkDedicated(t), s.checkContainerType(t), checkResources(t),
		s.checkFeatures(t), s.checkSLAPolicy(t, instances))
	if err != nil {
		return err
	}
	if s.ImageRefusal != "" && t.Container.Docker != nil {
		return errors.New(s.ImageRefusal)
	}
	fillDefaults(t)
	return nil
}

func checkExecutor(t *aurora.TaskConfig) error {
	switch e := t.ExecutorConfig; {
	case e == nil && t.Container.Docker == nil:
		return refuse("Configuration may not be null.")
	case e != nil && e.Name == nil:
		return refuse("Executor name may not be left unset.")
	case e != nil && *e.Name != executorName:
		return refuse("Configuration for executor '%s' doesn't exist.", *e.Name)
	}
	return nil
}

func dedicatedConstraint(t *aurora.TaskConfig) *aurora.Constraint {
	for _, constraint := range t.Constraints {
		if constraint.Name == dedicatedAttribute {
			return constraint
		}
	}
	return nil
}

func checkDedicated(t *aurora.TaskConfig) error {
	d := dedicatedConstraint(t)
	switch {
	case d == nil:
		return nil
	case d.Constraint == nil || d.Constraint.Value == nil:
		return refuse("A dedicated constraint must be of value type.")
	case len(d.Constraint.Value.Values) != 1:
		return refuse("A dedicated constraint must have exactly one value")
	}
	if role, _, _ := strings.Cut(d.Constraint.Value.Values[0], "/"); role != "*" && role != t.Job.Role {
		return refuse("Only %s may use hosts dedicated for that role.", role)
	}
	return nil
}

func (s *Settings) checkContainerType(t *aurora.TaskConfig) error {
	switch docker := t.Container.Docker; {
	case docker == nil:
	case docker.Image == nil:
		return refuse("A container must specify an image.")
	case len(docker.Parameters) > 0 && !s.DockerParameters:
		return refuse("This scheduler is configured to disallow Docker parameters.")
	case t.ExecutorConfig == nil && !s.BareImage:
		return refuse("This scheduler is configured to require an executor for Docker-based tasks.")
	case !s.Docker:
		return refuse("This scheduler is not configured to allow the container type DOCKER")
	}
	return nil
}

func checkResources(t *aurora.TaskConfig) error {
	var count [len(kinds)]int
	var positive [len(kinds)]bool
	var repeated []string
	for _, r := range t.Resources {
		kind, amount := measure(r)
		positive[kind] = amount > 0 || r.GetNumCpus() > 0
		if count[kind]++; count[kind] == 2 && kind != Ports {
			repeated = append(repeated, kinds[kind].name)
		}
	}
	if slices.Sort(repeated); len(repeated) > 0 {
		return refuse("Multiple resource values are not supported for %s", strings.Join(repeated, ", "))
	}
	for kind, name := range []string{MilliCPUs: "num_cpus", RAMMB: "ram_mb", DiskMB: "disk_mb"} {
		if !positive[kind] {
			return refuse("%s must be greater than 0.0", name)
		}
	}
	return nil
}

func (s *Settings) checkFeatures(t *aurora.TaskConfig) error {
	switch {
	case !s.GPUs && slices.ContainsFunc(t.Resources, (*aurora.Resource).IsSetNumGpus):
		return refuse("GPU resource support is disabled in this cluster.")
	case !s.Fetcher && len(t.MesosFetcherUris) > 0:
		return refuse("Mesos Fetcher for individual jobs is disabled in this cluster.")
	case !s.Volumes && t.Container.Mesos != nil && len(t.Container.Mesos.Volumes) > 0:
		return refuse("This scheduler is configured to disallow container volumes.")
	}
	return nil
}

func (s *Settings) checkSLAPolicy(t *aurora.TaskConfig, instances int32) error {
	policy, n := t.SlaPolicy, float64(instances)
	if policy == nil {
		return nil
	}
	const tooLong = "%s: durationSecs=%d must be less than cluster-wide maximum of %d secs."
	switch count, share := policy.CountSlaPolicy, policy.PercentageSlaPolicy; {
	case !*t.Production:
		return refuse("Tier '%s' does not support SlaPolicy.", *t.Tier)
	case policy.CoordinatorSlaPolicy == nil && int(instances) < s.MinSLAInstances:
		return refuse("Job with fewer than %d instances cannot have Percentage/Count SlaPolicy.", s.MinSLAInstances)
	case count != nil && count.Count >= int64(instances):
		return refuse("Current CountSlaPolicy: count=%d will not allow any instances to be killed. Must be less than instanceCount=%d.",
			count.Count, instances)
	case count != nil && count.DurationSecs > maxSLASeconds:
		return refuse(tooLong, "CountSlaPolicy", count.DurationSecs, maxSLASeconds)
	case share != nil && n-float64(n*(share.Percentage/100)) < 1:
		return refuse("Current PercentageSlaPolicy: percentage=%f will not allow any instances to be killed. Must be less than %f.",
			share.Percentage, (n-1)/n*100)
	case share != nil && share.DurationSecs > maxSLASeconds:
		return refuse(tooLong, "PercentageSlaPolicy", share.DurationSecs, maxSLASeconds)
	}
	return nil
}

// fillDefaults sets what Aurora's stored form always has.
func fillDefaults(t *aurora.TaskConfig) {
	if t.PartitionPolicy != nil {
		t.PartitionPolicy.DelaySecs = new(t.PartitionPolicy.GetDelaySecs())
	}
	for _, uri := range t.MesosFetcherUris {
		uri.Extract, uri.Cache = new(uri.GetExtract()), new(uri.GetCache())
	}
	// URIs that differed only in what was unset are now one member of the set.
	identity := func(u *aurora.MesosFetcherURI) string {
		return fmt.Sprintf("%q %t %t %t %q", u.Value, *u.Extract, *u.Cache, u.IsSetOutputFile(), u.GetOutputFile())
	}
	slices.SortFunc(t.MesosFetcherUris, func(a, b *aurora.MesosFetcherURI) int { return strings.Compare(identity(a), identity(b)) })
	t.MesosFetcherUris = slices.CompactFunc(t.MesosFetcherUris, (*aurora.MesosFetcherURI).Equals)

	if len(t.TaskLinks) > 0 {
		return
	}
	for _, r := range t.Resources {
		if port := r.GetNamedPort(); port == "http" || port == "health" {
			if t.TaskLinks == nil {
				t.TaskLinks = map[string]string{}
			}
			t.TaskLinks[port] = "http://%host%:%port:" + port + "%"
		}
	}
}
