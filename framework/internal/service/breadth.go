package service

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Each Framework has limits of its own, but stages and documents multiply them. These bound one request of a confined user.
const (
	maxRequestRoles = 10_000
	maxRequestTasks = 1_000_000
	// rolesPerExperiment is what an Experiment counts as, since several of its trials are checked.
	rolesPerExperiment = 10
)

// CheckBreadth returns ErrTooLarge if some objects, which need not be valid, would be too much work to check and start together.
func CheckBreadth(objects ...spec.Object) error {
	var b breadth
	for _, object := range objects {
		b.add(object)
	}
	if b.roles > maxRequestRoles || b.tasks > maxRequestTasks {
		return fmt.Errorf("%w: one request may have at most %d task roles and %d tasks, counting all its documents and stages", ErrTooLarge, maxRequestRoles, maxRequestTasks)
	}
	return nil
}

type breadth struct{ roles, tasks int }

func (b *breadth) add(object spec.Object) {
	switch o := object.(type) {
	case *spec.Framework:
		b.roles += len(o.Spec.TaskRoles)
		for i := range o.Spec.TaskRoles {
			// Validation has better words for one number that is out of range.
			if tasks := o.Spec.TaskRoles[i].Tasks(); tasks > 0 && tasks <= maxRequestTasks {
				b.tasks += tasks
			}
		}
	case *spec.Experiment:
		b.roles += rolesPerExperiment
	case *spec.Schedule:
		b.add(o.Spec.Template.Object())
	case *spec.Pipeline:
		for _, stage := range o.Spec.Stages {
			b.add(stage.Template.Object())
		}
	}
}
