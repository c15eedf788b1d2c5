package jobfile

import (
	"cmp"
	"errors"
	"strings"

	"github.com/substorm-dev/substorm/internal/yamldoc"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// A builder fills in a job that is valid from the start, and validates it after each field.
// So realis has the only copy of the rules, and a fault is still reported on its own line.
type builder struct {
	root *yamldoc.Node
	// at is the path of the job within the file.
	at  string
	job realis.Job
	err error
}

func newBuilder(root *yamldoc.Node, at string) *builder {
	return &builder{root: root, at: at, job: realis.Job{
		Key: realis.JobKey{Role: "a", Environment: "a", Name: "a"}, Instances: 1,
		Task: realis.TaskConfig{Resources: realis.Resources{CPU: 1, RAMMB: 1, DiskMB: 1}, Executor: realis.Executor{Data: "{}"}},
	}}
}

// set puts a field's value in its place in b.job.
func set[T any](b *builder, field string, place *T, value T) {
	*place = value
	b.check(field, b.job.Validate())
}

// require is like set for a field that the file must have.
func require[T any](b *builder, field string, place *T, value T) {
	if b.root.Get(yamldoc.Field(b.at, field)) == nil {
		b.refuse(field, "is required")
	}
	set(b, field, place, value)
}

// check blames a field for an error of package realis or thermos, unless an earlier field is at fault.
func (b *builder) check(field string, err error) {
	if inDocument, ok := errors.AsType[*thermos.FieldError](err); ok {
		b.refuse(field, "%s", inDocument.Message)
	} else if err != nil {
		_, reason, _ := strings.Cut(err.Error(), ": ") // after the key, which may still be the placeholder
		b.refuse(field, "%s", cmp.Or(reason, err.Error()))
	}
}

func (b *builder) refuse(field, format string, args ...any) {
	if b.err == nil {
		b.err = fault(b.root, strings.TrimSuffix(yamldoc.Field(b.at, field), "."), format, args...)
	}
}

// setPositive is require for an amount of a resource.
func setPositive[T int64 | float64](b *builder, field string, place *T, value T) {
	if value <= 0 && b.root.Get(yamldoc.Field(b.at, field)) != nil {
		b.refuse(field, "is too small: a task needs some CPU, and at least 1 MB of RAM and of disk")
	}
	require(b, field, place, value)
}

func (b *builder) constrain(field string, c realis.Constraint) {
	set(b, field, &b.job.Task.Constraints, append(b.job.Task.Constraints, c))
}

// setTier gives a production job that names no tier the one that Aurora's client would.
// The scheduler goes by the tier alone, and would run it as preemptible.
func (b *builder) setTier(tier string, production bool) {
	if production {
		tier = cmp.Or(tier, "preferred")
	}
	b.job.Task.Production = production
	set(b, "tier", &b.job.Task.Tier, tier)
}

// checkSettings validates the settings of an update, also where the job is one that cannot be updated.
func (b *builder) checkSettings(field string, settings realis.UpdateSettings) {
	job := b.job
	job.Task.Service, job.CronSchedule = true, ""
	b.check(field, realis.Update{Job: job, Settings: settings}.Validate())
}
