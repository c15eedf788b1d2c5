package schedule_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/internal/backuptest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// loseFirings serves a Schedule until some time, and then restores a backup that was taken before it first fired.
func (w *world) loseFirings(s *spec.Schedule, until string, meanwhile func()) {
	file := backuptest.New(w.T)
	w.config.Store = file.Open(w.T)
	w.connect()
	w.submit(s)
	backup := file.Backup(w.T)
	w.serve()
	meanwhile()
	w.until(until)
	w.kill()
	w.cluster.Pass(time.Second)
	w.config.Store = backup.Open(w.T)
	w.connect()
}

func TestAfterARestore(t *testing.T) {
	slow.Test(t)
	simulate(t, "neither a due time nor a trigger fires again", func(w *world) {
		w.cluster.On("main")
		w.loseFirings(hourly(""), "2h10m", func() {
			w.until("1h30m")
			w.trigger()
		})
		w.serve()
		w.until("3h10m")
		w.wantRan("01:00 01:30 02:00 03:00")
		w.wantFirings("01:30=Succeeded 02:00=Succeeded 03:00=Succeeded")
	})
	simulate(t, "Forbid waits for a stage that the store had lost", func(w *world) {
		w.cluster.On("main").Sleep(50 * time.Minute)
		s := hourly(spec.ConcurrencyForbid)
		s.Spec.Template = spec.Template{Pipeline: &spec.Pipeline{Spec: spec.PipelineSpec{Stages: []spec.Stage{
			{Name: "a", Template: s.Spec.Template}, {Name: "b", DependsOn: []string{"a"}, Template: s.Spec.Template},
		}}}}
		w.loseFirings(s, "2h10m", func() {})
		w.serve()
		w.until("2h30m")
		w.wantFirings("01:00=Active")
		w.until("2h50m")
		w.wantFirings("01:00=Succeeded 02:00=Active")
		w.wantRan("01:00 01:00 02:00")
	})
	simulate(t, "a stop reaches the children that the store had lost", func(w *world) {
		var stopped atomic.Int32
		w.cluster.On("main").OnStop(func(*frameworktest.Process) { stopped.Add(1) }).Forever()
		s := hourly("")
		s.Spec.FailedJobsHistoryLimit = new(5)
		w.loseFirings(s, "2h10m", func() {})
		w.must(w.user.Stop(w.Context(), "job"))
		w.serve()
		w.until("3h10m")
		w.wantFirings("01:00=Stopped 02:00=Stopped")
		w.wantRan("01:00 02:00")
		w.same("the number of processes that were stopped is", fmt.Sprint(stopped.Load()), "2")
	})
}
