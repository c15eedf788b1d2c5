package cli

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

func TestARefusedSandboxIsNotBlamedOnThePort(t *testing.T) {
	if hint := observerHint(errors.Join(realis.ErrUnavailable, realis.ErrAuth)); !strings.Contains(hint, "another user") {
		t.Errorf("got %q", hint)
	}
}

func TestARetryIsToldWithAReasonThatNoOutputHas(t *testing.T) {
	exit := &framework.ProcessExit{Code: 200}
	for want, outcome := range map[string]*framework.CompletionStatus{
		"retrying in 2.0s: cannot pull app:1 no route": {Code: -352, Diagnostics: "cannot pull app:1\nno route"},
		"retrying in 2.0s: no command was started":     {Code: 200, Diagnostics: "no command was started", Exit: exit, LaunchFailures: 1},
		"retrying in 2.0s":                             {Code: 200, Diagnostics: "process main exited with code 200", Exit: exit},
	} {
		var s story
		ended := &framework.TaskAttempt{TaskRoleName: "worker"}
		ended.State, ended.RetryPolicyStatus.RetryDelaySec, ended.AttemptStatus.CompletionStatus = framework.StateAttemptCompleted, 2, outcome
		s.taskEnded(&watched{latest: new(framework.Framework)}, ended, time.Now())
		if got := s.due(time.Now())[0].text; !strings.HasSuffix(got, want) {
			t.Errorf("%q does not end in %q", got, want)
		}
	}
}

func TestAttemptsThatTheHistoryHasDroppedAreNamed(t *testing.T) {
	history := framework.History{Attempts: []framework.FrameworkAttemptStatus{{ID: 0}, {ID: 4}, {ID: 5}}}
	for _, attempt := range [][2]int{{0, 0}, {1, 0}, {1, 1}, {0, 21}, {0, 22}} {
		task := framework.TaskStatus{Index: attempt[0], AttemptStatus: framework.TaskAttemptStatus{ID: attempt[1]}}
		history.Tasks = append(history.Tasks, framework.TaskAttempt{TaskRoleName: "w", FrameworkAttemptID: 5, TaskStatus: task})
	}
	for want, selector := range map[string]framework.TaskSelector{
		"Framework attempts 1 to 3; attempts 1 to 20 of w[0]": {},
		"Framework attempts 1 to 3":                           {Index: new(1)},
		"":                                                    {FrameworkAttempt: new(5), Attempt: new(0)},
	} {
		if got := strings.Join(historyGaps(history, selector), "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
