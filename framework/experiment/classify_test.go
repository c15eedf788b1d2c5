package experiment_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

func TestATrialsFailuresAreClassifiedByTheControllersProgram(t *testing.T) {
	simulate(t, func(w *world) {
		w.config.Classify = func(_ context.Context, f framework.Failure) (framework.Classification, error) {
			if strings.Contains(f.Metadata.Owner, name) && len(f.Earlier) == 0 {
				return framework.Classification{Type: framework.Transient, Delay: time.Second}, nil
			}
			return framework.Classification{Code: 1004, Phrase: "Diverged"}, nil
		}
		w.restart()
		w.start(search(1, 1))
		for _, want := range []spec.TrialState{spec.TrialRunning, spec.TrialFailed} {
			w.must(w.scheduler.SetTaskStatus(w.taskID(1), realis.StatusFailed, report.Format(report.Report{Process: "main", ExitCode: 1})))
			w.pass(5 * time.Second)
			if got := w.nth(1).State; got != want {
				t.Fatalf("the trial is %s, want %s", got, want)
			}
		}
		w.wantText(w.nth(1).Message, "code 1004 (Diverged)")
		w.wantAurora(2, 0)
	})
}
