package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// wantPlan compares the action, the effects and the queue's answer, whose message must begin with says.
func (w *world) wantPlan(object spec.Object, want, says string) {
	w.Helper()
	plan, err := w.user.Plan(w.Context(), object, framework.PlanOptions{})
	w.must(err)
	got := string(plan.Action)
	for _, c := range plan.Changes {
		got += fmt.Sprint(", ", c.Field, " ", c.Effect)
	}
	w.same("the plan is", got+"; "+string(plan.Queue.Answer), want)
	if !strings.HasPrefix(plan.Queue.Message, says) {
		w.Errorf("of the queue it says %q, want %q", plan.Queue.Message, says)
	}
}

// twoStages has a first stage that takes all of the queue, and a second with some CPUs.
func twoStages(cpu spec.Cores) *spec.Pipeline {
	first, second := oneTask(), oneTask()
	first.Spec.TaskRoles[0].Task.Resources.CPU, second.Spec.TaskRoles[0].Task.Resources.CPU = 2, cpu
	return &spec.Pipeline{Metadata: spec.Metadata{Name: "stages"}, Spec: spec.PipelineSpec{Stages: []spec.Stage{
		{Name: "first", Template: spec.Template{Framework: first}},
		{Name: "second", DependsOn: []string{"first"}, Template: spec.Template{Framework: second}},
	}}}
}

func (w *world) serveWithQueue() {
	w.config.Queues = &queue.Config{Root: queue.Queue{
		SubmitACL: "*", Max: queue.Quota{queue.MilliCPU: 2000}, Queues: []queue.Queue{{Name: "default"}},
		Properties: map[string]string{"aurora.roles": w.config.Aurora.Role},
	}}
	w.serve()
	w.cluster.Pass(time.Minute)
}

func TestPlans(t *testing.T) {
	simulate(t, "of a Pipeline", func(w *world) {
		w.cluster.On("main").Forever()
		w.serveWithQueue()
		w.wantPlan(twoStages(1), "NewRun; Enough", "for stage first, queue root.default has room")
		w.wantPlan(twoStages(3), "NewRun; Rejected", "for stage second, it would be rejected")
		_, err := w.user.Submit(w.Context(), twoStages(1))
		w.must(err)
		w.cluster.Pass(time.Minute)

		w.wantPlan(twoStages(1), "NoChange; ", "")
		const cpu = ".template.spec.taskRoles[0].task.resources.cpu "
		w.wantPlan(twoStages(2), "Update, spec.stages[1]"+cpu+"LaterLaunches; Short", "for stage second")
		changed := twoStages(1)
		changed.Spec.Stages[0].Template.Framework.Spec.TaskRoles[0].Task.Resources.CPU = 1
		w.wantPlan(changed, "Refused, spec.stages[0]"+cpu+"Refused; ", "")
		stopped := twoStages(1)
		stopped.Spec.ExecutionType = spec.ExecutionStop
		w.wantPlan(stopped, "Update, spec.executionType StopsTasks; NotNeeded", "")
	})
	simulate(t, "of a Schedule", func(w *world) {
		w.serveWithQueue()
		s := hourly("")
		s.Spec.Template = spec.Template{Pipeline: &spec.Pipeline{Spec: twoStages(3).Spec}}
		w.wantPlan(s, "NewRun; Rejected", "for stage second")

		s = hourly("")
		w.submit(s)
		s.Spec.Suspend, s.Spec.Template.Framework.Spec.TaskRoles[0].TaskNumber = true, new(2)
		w.wantPlan(s, "Update, spec.suspend InPlace, spec.template.spec.taskRoles[0].taskNumber LaterLaunches; Enough", "queue root.default")
	})
}
