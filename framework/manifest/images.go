package manifest

import (
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// ignoreImages takes every image out of the task at a path of the Framework, and refuses what cannot do without one.
func ignoreImages(at string, task *spec.Task) error {
	check := func(field string, p *spec.Process, volumes []spec.Volume) error {
		switch {
		case task.ImageOf(p) == "":
		case p.Command.IsZero():
			return &spec.FieldError{Field: field + ".command", Message: "is missing, and with Options.IgnoreImages there is no entry point to run; write it here"}
		case len(volumes) > 0:
			return &spec.FieldError{Field: field + ".volumes", Message: "need a container, and with Options.IgnoreImages there is none"}
		}
		return nil
	}
	for i, p := range taskspec.Processes(task) {
		field := at
		if len(task.Processes) > 0 {
			field = yamldoc.Index(at+".processes", i)
		}
		if err := check(field, &p, p.Volumes); err != nil {
			return err
		}
		if err := check(at, &p, task.Volumes); err != nil {
			return err
		}
	}
	task.Image, task.ImagePullPolicy = "", ""
	for i := range task.Processes {
		task.Processes[i].Image, task.Processes[i].ImagePullPolicy = "", ""
	}
	return nil
}
