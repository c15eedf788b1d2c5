package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestCleanOutput(t *testing.T) {
	for text, want := range map[string]string{
		"plain é\t漢 \"q\" \\":        "plain é\t漢 \"q\" \\",
		"\x1b[1;31mred\x1b[0m\x1b[K": "red",
		"\x1b\x1b[m[2J":              `\x1b[2J`,
		"\x1b]52;c;eA==\a":           `\x1b]52;c;eA==\a`,
		"\u009b2J \x9b \u202e \x7f":  `\u009b2J \x9b \u202e \x7f`,
		"10%\r100%\r":                "100%",
	} {
		if got := cleanOutput(text); got != want {
			t.Errorf("cleanOutput(%q) = %q, want %q", text, got, want)
		}
	}
}

const unsafeRunes = "\x1b\a\r\b\x00\x7f\u009b\u009d\u202e"

func TestNoTextSteersATerminal(t *testing.T) {
	pieces := append(strings.Split(unsafeRunes+"\n\t[m]0;é", ""), "\x9b", "\xff")
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		f := waitingFramework(2, func(int) framework.TaskStatus {
			return framework.TaskStatus{State: framework.StateAttemptPreparing, AttemptStatus: framework.TaskAttemptStatus{Host: text, PendingReason: text}}
		})
		f.Spec.Description, f.Status.Paused, f.Status.Controller, f.Metadata.Cluster = text, text, text, text
		outcome := &framework.CompletionStatus{Code: 1, Phrase: text, Diagnostics: text, Exit: &framework.ProcessExit{LogTail: text}}
		outcome.Type.Name = spec.TypeFailed
		failed := &f.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[1]
		failed.State, failed.AttemptStatus.CompletionStatus = framework.StateCompleted, outcome

		var screen, encoded bytes.Buffer
		a := &app{stderr: &screen}
		a.report(fmt.Errorf("%s", text))
		a.warnf("%s", text)
		c := &console{out: &screen, terminal: 0}
		c.note(bad, text)
		c.output(text, framework.LogLine{Text: text})
		empty, _ := framework.New(framework.Config{})
		lines := append(a.describe(t.Context(), empty.Service(), f, nil, true), faceOf(f).listed(time.Now()).lines()...)
		var decoded string
		for _, err := range []error{c.flush(nil), printLines(&screen, lines), printJSON(&encoded, text), json.Unmarshal(encoded.Bytes(), &decoded)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if shown := screen.String() + encoded.String(); strings.ContainsAny(shown, unsafeRunes) || !utf8.ValidString(shown) {
			t.Fatalf("the terminal got %q", shown)
		}
		if strings.Contains(strings.Join(lines, ""), "\n") || utf8.ValidString(text) && decoded != text {
			t.Fatalf("a cell broke its line in %q, or JSON gave %q", lines, decoded)
		}
	})
}

func waitingFramework(tasks int, status func(index int) framework.TaskStatus) *framework.Framework {
	role := framework.TaskRoleStatus{Name: "w", Counts: framework.TaskCounts{Pending: tasks}}
	for i := range tasks {
		role.TaskStatuses = append(role.TaskStatuses, status(i))
		role.TaskStatuses[i].Index = i
	}
	f := &framework.Framework{Metadata: framework.Metadata{Name: "job", Namespace: "default"}}
	f.Spec.TaskRoles = []framework.TaskRole{{Name: "w", TaskNumber: &tasks}}
	f.Status.State, f.Status.AttemptStatus.TaskRoleStatuses = framework.StateAttemptRunning, []framework.TaskRoleStatus{role}
	return f
}

func TestStatusStaysShortWithManyTasksAndReasons(t *testing.T) {
	slow.Test(t)
	f := waitingFramework(100_000, func(i int) framework.TaskStatus {
		t := framework.TaskStatus{State: framework.StateAttemptPreparing}
		if t.AttemptStatus.PendingReason = "Insufficient: RAM"; i < 1000 {
			t.AttemptStatus.PendingReason = fmt.Sprint("reason ", i)
		}
		return t
	})
	lines := new(app).describe(t.Context(), nil, f, nil, false)
	text := strings.Join(lines, "\n")
	if len(lines) > 25 || !strings.Contains(text, "w[1000] and 98999 more: not placed: Insufficient: RAM") || !strings.Contains(text, "996 more reasons") {
		t.Errorf("the status is:\n%s", text)
	}
}

func TestAFloodOfFailuresIsCounted(t *testing.T) {
	w, now := &watched{latest: waitingFramework(5000, func(int) framework.TaskStatus { return framework.TaskStatus{} })}, time.Now()
	for i := range 5000 {
		ended := &framework.TaskAttempt{TaskRoleName: "w", TaskStatus: framework.TaskStatus{Index: i, State: framework.StateCompleted}}
		ended.AttemptStatus.CompletionStatus = &framework.CompletionStatus{Code: 1, Type: framework.CompletionType{Name: spec.TypeFailed}}
		w.story.take(w, framework.Event{Type: framework.EventTaskAttemptEnded, Task: ended}, now)
	}
	remarks := w.story.due(now.Add(remarkPeriod))
	if last := remarks[len(remarks)-1].text; len(remarks) != 21 || last != "4980 more task attempts failed" {
		t.Errorf("%d remarks, the last of them %q", len(remarks), last)
	}
}

func TestProgressIsRedrawnBelowTheOutput(t *testing.T) {
	var screen bytes.Buffer
	c := &console{out: &screen, terminal: -1, live: true}
	bar := c.bar(framework.TaskCounts{Succeeded: 99_999, Failed: 1})
	for _, progress := range [][]string{{strings.Repeat("=", 100), bar}, {strings.Repeat("=", 100), bar}, nil} {
		if progress == nil {
			c.note(plain, "done")
		}
		if err := c.flush(progress); err != nil {
			t.Fatal(err)
		}
	}
	want := strings.Repeat("=", 75) + "\n    " + strings.Repeat("=", 25) + "\n" + strings.Repeat("█", 19) + "x\n" + "\r\x1b[3A\x1b[J" + "done\n"
	if diff := cmp.Diff(want, screen.String()); diff != "" {
		t.Errorf("the screen (-want +got):\n%s", diff)
	}
}

func TestWideCharactersKeepATableAligned(t *testing.T) {
	if got := (table{{"漢字", "a"}, {"é", "b"}}).lines(); got[0] != "漢字  a" || got[1] != "é     b" {
		t.Errorf("got %q", got)
	}
}

func TestASearchShowsABarAndItsBestTrial(t *testing.T) {
	e := &spec.Experiment{
		Spec: spec.ExperimentSpec{Objective: spec.Objective{ObjectiveMetricName: "loss"}},
		Status: spec.ExperimentStatus{
			State: spec.ExperimentRunning, Trials: 5, TrialsPlanned: 10, TrialsSucceeded: 2, TrialMetricsUnavailable: 1, TrialsRunning: 2,
			CurrentOptimalTrial: &spec.OptimalTrial{Objective: "-0.5", ParameterAssignments: []spec.ParameterAssignment{{Name: "x", Value: "a\x1b]0;"}}},
		},
	}
	now := time.Now()
	search := &tuning{narrator: &narrator{view: &view{console: &console{}}, name: "tune"}, latest: e, began: now.Add(-time.Minute)}
	want := []string{
		"tune  Running  1m0s  3/10 finished",
		"  ████xx▒▒▒▒··········  2 running, 2 succeeded, 1 without metrics",
		`  best: loss=-0.5 at x=a\x1b]0;`,
	}
	if diff := cmp.Diff(want, search.progress(now)); diff != "" {
		t.Error(diff)
	}
}
