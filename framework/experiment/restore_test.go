package experiment_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/internal/backuptest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// loseTrials restores a backup that knows some of the trials, of which 1 to 3 have succeeded and 4 and 5 run.
// The algorithm never gives the same value twice, so trial n has x=n only if it is not asked again.
func (w *world) loseTrials(known int) {
	asked := 0
	w.algorithms = map[string]experiment.Algorithm{"counter": func(context.Context, experiment.Request) ([]spec.ParameterAssignment, error) {
		asked++
		return []spec.ParameterAssignment{{Name: "x", Value: fmt.Sprint(asked)}}, nil
	}}
	file, e := backuptest.New(w.T), search(2, 6)
	w.config.Store, e.Spec.Algorithm.AlgorithmName = file.Open(w.T), "counter"
	w.restart()
	w.submit(e)
	backup := file.Backup(w.T)
	w.start(e)
	if known > 0 {
		backup = file.Backup(w.T)
	}
	for number, loss := range []string{"0.5", "0.4", "0.1"} {
		w.succeed(number+1, loss)
	}
	w.wantAurora(5, 2)
	w.config.Store = backup.Open(w.T)
	w.restart()
}

func TestARestoredExperimentFindsItsLaterTrials(t *testing.T) {
	slow.Test(t)
	adopt := func(w *world) {
		w.must(w.Adopt(w.ctx, name))
		w.settle()
		w.settle()
	}
	goOn := func(w *world) {
		w.want("Running best 3", "Succeeded=0.5 Succeeded=0.4 Succeeded=0.1 Running Running")
		w.wantAurora(5, 2)
		w.succeed(4, "0.3")
		w.wantAurora(6, 2)
		for _, trial := range w.trials() {
			if x := trial.ParameterAssignments[0].Value; x != fmt.Sprint(trial.Number) {
				w.Errorf("trial %d has x=%s", trial.Number, x)
			}
		}
	}
	for then, test := range map[string]func(w *world){
		"adopt": func(w *world) {
			adopt(w)
			goOn(w)
		},
		"serve": func(w *world) {
			defer w.serve(w.Runner)()
			w.settle()
			w.settle()
			goOn(w)
		},
		"stop": func(w *world) {
			w.must(w.Stop(w.ctx, name))
			adopt(w)
			w.want("Failed Stopped best 3", "Succeeded=0.5 Succeeded=0.4 Succeeded=0.1 Killed Killed")
			w.wantAurora(5, 0)
		},
		"delete": func(w *world) {
			w.must(w.Delete(w.ctx, name))
			adopt(w)
			_, err := w.Get(w.ctx, name)
			w.wantError(err, framework.ErrNotFound)
			w.wantAurora(5, 0)
		},
	} {
		for _, known := range []int{0, 2} {
			t.Run(fmt.Sprintf("%s, with %d known", then, known), func(t *testing.T) {
				simulate(t, func(w *world) {
					w.loseTrials(known)
					test(w)
				})
			})
		}
	}
}
