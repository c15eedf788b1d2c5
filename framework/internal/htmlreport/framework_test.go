package htmlreport

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// eventful has failed, after every other outcome.
func eventful() Framework {
	end, last := outcome(3), attempt("worker", 1, 1, 40, 90, 3)
	end.Trigger = &spec.Trigger{TaskRoleName: "worker", TaskIndex: 1, Message: "one worker has failed"}
	last.AttemptStatus.CompletionStatus.Exit = &spec.ProcessExit{LogTail: "10%\r90%\r\n\x1b[31mout of memory\x1b[0m\n"}
	f := frameworkOf(end, attempt("chief", 0, 0, 0, 100, spec.CodeAttemptCompleted), attempt("worker", 0, 0, 0, 50, 0),
		attempt("worker", 1, 0, 0, 30, spec.CodeLost), last)
	f.Framework.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{{Name: "worker", TaskStatuses: []spec.TaskStatus{{}, last.TaskStatus}}}
	metrics := []spec.Metric{{Name: "loss", Min: "0.1", Max: "2", Latest: "NaN", Count: 5000}, {Name: "size", Min: "7", Max: "7", Latest: "7", Count: 1}}
	f.Metrics = &spec.MetricsStatus{State: spec.MetricsUnreadable, Message: "the observer is away", Attempts: []spec.AttemptMetrics{
		{AuroraTaskID: "short", Metrics: metrics}, {AuroraTaskID: "long", TaskAttemptID: 1, Metrics: metrics},
	}}
	f.Points = func(id, _ string) Points {
		return pointsOf(map[string]int{"short": 900, "long": 5000}[id], func(step int) float64 {
			return math.Sqrt(4800-float64(step))/(50+float64(step)/20) + math.Sin(float64(step*step))/20 + float64(len(id)-4)/4
		})
	}
	return f
}

func TestFrameworks(t *testing.T) {
	queued := frameworkOf(nil, spec.TaskAttempt{TaskRoleName: "worker"})
	queued.Framework.Status, queued.Metrics = spec.FrameworkStatus{State: spec.StateQueued}, &spec.MetricsStatus{}

	unplaced := attempt("worker", 1, 0, 5, 0)
	unplaced.AttemptStatus.RunTime, unplaced.AttemptStatus.PendingReason = time.Time{}, "Insufficient: RAM"

	again := attempt("worker", 0, 0, 60, 100, 0)
	again.FrameworkAttemptID = 1
	restarted := frameworkOf(outcome(0), attempt("worker", 0, 0, 0, 10, 1), attempt("worker", 0, 7, 20, 50, 2), again)
	restarted.Ended = []spec.FrameworkAttemptStatus{{StartTime: epoch}, {ID: 1, StartTime: second(59)}}
	restarted.Framework.Status.AttemptStatus.ID = 1

	for name, c := range map[string]struct {
		report Framework
		want   []string
	}{
		"eventful": {eventful(), []string{
			"× Failed with code 3 (Broke): one worker has failed", "Deciding failure worker[1], attempt 1", "Host agent-1 90% out of memory",
			"First failure worker[1], attempt 0", "1 succeeded, 1 failed, 1 lost, 1 stopped", "lost or preempted", "0s 15s 30s 45s 1m 1m15s 1m30s",
			"the observer is away", "NaN at step 4801, the first", "Thinned from up to 5000", "loss 1 NaN 0.1 2 5000 size 1 7",
			"worker[1] 0 ! Lost -1001 agent-1 1.0s 29s",
		}},
		"queued": {queued, []string{"Queued", "No task has been launched", "Nothing has been collected"}},
		"running": {
			frameworkOf(nil, attempt("worker", 0, 0, 0, 0), unplaced, spec.TaskAttempt{TaskRoleName: "xenial"}),
			[]string{"► Running", "no live controller", "ran 1m39s", "Insufficient: RAM", "xenial[0] not launched"},
		},
		"restarted": {restarted, []string{"✓ Succeeded", "which the Framework survived worker[0], attempt 0.0", "Some attempts are missing", "Framework attempt 1", "attempt 1.0: Succeeded"}},
		"halted":    {frameworkOf(outcome(spec.CodeStopped), attempt("worker", 0, 0, 0, 9, spec.CodeAttemptCompleted)), []string{"■ Stopped Summary"}},
		"skewed":    {frameworkOf(outcome(0), attempt("worker", 0, 0, -50, -70, 0), attempt("worker", 1, 0, 1e7, 0)), []string{"0d 20d 40d", "ran 0.0s"}},
	} {
		t.Run(name, func(t *testing.T) { draw(t, c.report).says(t, c.want...) })
	}
}

func TestEachAttemptHasItsBar(t *testing.T) {
	var got []string
	for _, l := range eventful().timeline(nil).Timeline.Panels[0].Lanes {
		for _, b := range l.Bars {
			got = append(got, strings.Join([]string{l.Label, b.Class, b.Start.String(), b.Run.String(), (b.Run + b.Ran).String()}, " "))
		}
	}
	want := []string{
		"chief[0] stopped 0.00% 1.00% 100.00%", "worker[0] succeeded 0.00% 1.00% 50.00%",
		"worker[1] lost 0.00% 1.00% 30.00%", "worker[1] failed 40.00% 41.00% 90.00%",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACrowdIsFoldedAndKeepsItsFailure(t *testing.T) {
	page := draw(t, crowd(10_000))
	page.says(t, "The 10001 attempts of 10000 tasks are folded into 20 lanes", "worker[0–499]: 500 attempts succeeded",
		"worker[500–999]: 1 attempt failed The earliest is worker[777], attempt 0", "Listed are 500 of 10001 attempts", "Details worker[777] 0 × Failed")
	if len(page) > 300<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func TestFoldingBoundsScatteredBars(t *testing.T) {
	var attempts []spec.TaskAttempt
	for i := range 2 * mostBars {
		from := float64(i / 40 * 100)
		attempts = append(attempts, attempt("worker", i%40, i/40, from, from+2, 1))
	}
	if bars := draw(t, frameworkOf(nil, attempts...)).count(`<rect class="bar"`); bars < 40 || bars > mostBars {
		t.Errorf("there are %d bars", bars)
	}
}

func BenchmarkHundredThousandTasks(b *testing.B) {
	f := crowd(100_000)
	var out bytes.Buffer
	for b.Loop() {
		out.Reset()
		if err := f.Write(&out); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(out.Len()), "page-bytes")
}
