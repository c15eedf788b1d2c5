package schedule_test

import (
	"errors"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAMendedRetryOfAFiringKeepsItsTimeAndItsResults(t *testing.T) {
	twoRoles := func(last string) *spec.Framework {
		f := oneTask()
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, spec.TaskRole{
			Name: "last", DependsOn: []spec.Dependency{{Role: "main", State: spec.DependencySucceeded}}, Task: spec.Task{Command: spec.Exec(last)},
		})
		return f
	}
	scheduled := func(last string) *spec.Schedule {
		s := hourly("")
		s.Spec.Template.Framework = twoRoles(last)
		return s
	}
	simulate(t, "twice", func(w *world) {
		w.cluster.On("main")
		w.cluster.On("last").Exit(1)
		w.submit(scheduled("typo"))
		w.serve()
		w.until("1h10m")
		w.wantRan("01:00 01:00")
		child := w.get().Firings()[0].Name

		other := scheduled("mended")
		other.Metadata.Name = "other"
		_, err := w.user.Retry(w.Context(), child, other, framework.RetryOptions{})
		if _, isFault := errors.AsType[*spec.FieldError](err); !isFault {
			w.Errorf("a retry with another Schedule gives %v", err)
		}
		_, err = w.user.Retry(w.Context(), child, twoRoles("mended"), framework.RetryOptions{})
		w.must(err)
		w.until("1h20m")
		w.wantRan("01:00 01:00 01:00")
		_, err = w.user.Retry(w.Context(), child, scheduled("mended-again"), framework.RetryOptions{})
		w.must(err)
		w.until("1h30m")
		w.wantRan("01:00 01:00 01:00 01:00")
	})
}
