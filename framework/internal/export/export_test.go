package export

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/substorm-dev/substorm/framework/spec"
)

var start = time.Date(2030, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))

func TestCell(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "adam": "adam", "a-b=c": "a-b=c", "a;b": "a;b", "NaN": "NaN", "two\nlines": "two\nlines",
		"-1": "-1", "-0.5": "-0.5", "-.5": "-.5", "-1E-07": "-1E-07", "-9007199254740993": "-9007199254740993",
		"=1+1": "'=1+1", "+1+1": "'+1+1", "@SUM(A1)": "'@SUM(A1)", "-1+1": "'-1+1", "-Inf": "'-Inf", "--flag": "'--flag", "-1\n": "'-1\n",
		"  =1": "'  =1", "\ufeff=1": "'\ufeff=1", "＝1": "'＝1", "\t=1": "'\t'=1", "\r=1": `\r=1`, "\x1b[0m=1": "'=1",
		"a;=1": "a;'=1", "a\n@b": "a\n'@b", "\x1b[2J": `\x1b[2J`,
	} {
		if got := cell(text); got != want {
			t.Errorf("cell(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNoSeparatorYieldsAFormula(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.SampledFrom([]rune("=+-@;,\t\r\n\" 1a")), 0, 8, -1).Draw(t, "text")
		var out strings.Builder
		if err := writeCSV(&out, func(yield func([]string) bool) { yield([]string{text, "x", text}) }); err != nil {
			t.Fatal(err)
		}
		cells, err := csv.NewReader(strings.NewReader(out.String())).Read()
		if err != nil || len(cells) != 3 {
			t.Fatalf("%q reads as %q, %v", out.String(), cells, err)
		}
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return
		}
		for _, piece := range append(cells, strings.FieldsFunc(out.String(), func(r rune) bool { return strings.ContainsRune(";\t\r\n", r) })...) {
			if strings.IndexAny(strings.TrimLeft(piece, " \t\n\""), "=+-@") == 0 {
				t.Fatalf("%q has the cell %q", out.String(), piece)
			}
		}
	})
}

func TestTrialsCSV(t *testing.T) {
	s := &spec.ExperimentSpec{
		Objective:  spec.Objective{ObjectiveMetricName: "loss", AdditionalMetricNames: []string{"@acc", "loss"}},
		Parameters: []spec.Parameter{{Name: "=x"}, {Name: "state"}},
	}
	trials := []spec.Trial{{
		Number: 1, Name: "t-1", State: spec.TrialSucceeded, Objective: "-1e-3", StartTime: start, CompletionTime: start.Add(1500 * time.Millisecond),
		ParameterAssignments: []spec.ParameterAssignment{{Name: "state", Value: "=HYPERLINK(\"a\",1)"}, {Name: "=x", Value: "-2"}},
		Observation:          spec.Observation{Metrics: []spec.Metric{{Name: "loss", Min: "-1e-3", Max: "+9007199254740993", Latest: "NaN"}, {Name: "@acc", Min: "1", Max: "4", Latest: "3"}}, AtBest: map[string]spec.MetricValue{"@acc": "2"}},
	}, {Number: 2, Name: "t-2", State: spec.TrialRunning, StartTime: start, Message: "a, b"}}
	var out strings.Builder
	if err := TrialsCSV(&out, s, trials); err != nil {
		t.Fatal(err)
	}
	want := `number,name,state,objective,'=x,parameter.state,loss.min,loss.max,loss.latest,'@acc.min,'@acc.max,'@acc.latest,startTime,completionTime,seconds,message,'@acc.value
1,t-1,Succeeded,-1e-3,-2,"'=HYPERLINK(""a"",1)",-1e-3,9007199254740993,NaN,1,4,3,2030-01-02T03:04:05.000Z,2030-01-02T03:04:06.500Z,1.500,,2
2,t-2,Running,,,,,,,,,,2030-01-02T03:04:05.000Z,,,"a, b",
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}

	r, w := io.Pipe()
	if err := errors.Join(r.Close(), TrialsCSV(w, s, make([]spec.Trial, 500))); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gives %v", err)
	}
}

func TestAttemptsHasEachOnce(t *testing.T) {
	task := func(index int, generation int64, id int, state spec.State) spec.TaskStatus {
		return spec.TaskStatus{Index: index, Generation: generation, State: state, AttemptStatus: spec.TaskAttemptStatus{ID: id}}
	}
	f := &spec.Framework{Status: spec.FrameworkStatus{AttemptStatus: spec.FrameworkAttemptStatus{ID: 1, TaskRoleStatuses: []spec.TaskRoleStatus{
		{Name: "worker", TaskStatuses: []spec.TaskStatus{task(0, 1, 1, "stale"), task(1, 2, 0, "scaled up")}},
		{Name: "chief", TaskStatuses: []spec.TaskStatus{task(0, 1, 0, "current")}},
	}}}}
	history := spec.History{Tasks: []spec.TaskAttempt{
		{TaskRoleName: "absent", TaskStatus: task(0, 1, 0, "removed")},
		{TaskRoleName: "worker", TaskStatus: task(0, 1, 0, "earlier")},
		{FrameworkAttemptID: 1, TaskRoleName: "worker", TaskStatus: task(1, 1, 0, "scaled down")},
		{FrameworkAttemptID: 1, TaskRoleName: "worker", TaskStatus: task(0, 1, 0, "retried")},
		{FrameworkAttemptID: 1, TaskRoleName: "worker", TaskStatus: task(0, 1, 1, "just ended")},
	}}
	var got []string
	for _, a := range Attempts(f, history) {
		got = append(got, fmt.Sprintf("%s[%d] %s", a.TaskRoleName, a.Index, a.State))
	}
	want := []string{
		"worker[0] earlier", "worker[0] retried", "worker[0] just ended", "worker[1] scaled down", "worker[1] scaled up", "chief[0] current", "absent[0] removed",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAttemptsCSV(t *testing.T) {
	ended := spec.TaskAttemptStatus{
		ID: 2, Host: "h", AuroraTaskID: "id", StartTime: start, RunTime: start.Add(time.Second), CompletionTime: start.Add(3 * time.Second),
		CompletionStatus: &spec.CompletionStatus{Code: -1001, Phrase: "Lost", Type: spec.CompletionType{Name: spec.TypeFailed}, Diagnostics: "=1"},
	}
	ended.TaskVersion = spec.TaskVersion{Generation: 4, Digest: "abc"}
	var out strings.Builder
	err := AttemptsCSV(&out, []spec.TaskAttempt{
		{FrameworkAttemptID: 1, TaskRoleName: "w", TaskStatus: spec.TaskStatus{Index: 3, State: spec.StateCompleted, AttemptStatus: ended}},
		{TaskRoleName: "x", TaskStatus: spec.TaskStatus{State: spec.StateAttemptPreparing}},
	})
	want := `taskRole,index,frameworkAttempt,attempt,state,host,auroraTaskId,startTime,runTime,completionTime,seconds,type,code,phrase,diagnostics,specGeneration,taskDigest
w,3,1,2,Completed,h,id,2030-01-02T03:04:05.000Z,2030-01-02T03:04:06.000Z,2030-01-02T03:04:08.000Z,2.000,Failed,-1001,Lost,'=1,4,abc
x,0,0,0,AttemptPreparing,,,,,,,,,,,,
`
	if diff := cmp.Diff(want, out.String()); diff != "" || err != nil {
		t.Error(diff, err)
	}
}
