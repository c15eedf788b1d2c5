package framework_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func outliving(r framework.TaskRole, how framework.AfterSuccess) framework.TaskRole {
	r.FrameworkAttemptCompletionPolicy.AfterSuccess = how
	return r
}

// chiefAnd is a Framework that its chief decides.
func chiefAnd(others ...framework.TaskRole) *framework.Framework {
	return job(append(others, deciding(role("chief", 1), framework.FirstTask))...)
}

// dateSuccess does what a deciding task's wrapper does when its command succeeds.
func (l lab) dateSuccess(role string, index int, at time.Time) {
	l.place(l.taskID(role, index), report.ExitFile, fmt.Sprintf("1 main %d.%06d\n", at.Unix(), at.Nanosecond()/1000))
}

// reportExit has Aurora hear of a process that exited with code 1 at a time.
func (l lab) reportExit(role string, index int, at time.Time) {
	l.Helper()
	exit := report.Report{Process: "main", ExitCode: 1, Time: at, LogTail: "it failed"}
	l.must(l.scheduler.SetTaskStatus(l.taskID(role, index), realis.StatusFailed, report.Format(exit)))
}

func TestOnlyAFailureAfterTheDecidingCommandEndedIsForgiven(t *testing.T) {
	slow.Test(t)
	const succeeded, failed = "Completed 0 by chief[0]", "Completed 1 by a[0]"
	stop, await, peer := framework.AfterSuccessStop, framework.AfterSuccessAwait, framework.AfterSuccessAwaitPeer
	for _, c := range []struct {
		name string
		how  framework.AfterSuccess
		// The chief's command ends at 0. The other task exits at exit, and Aurora hears of the two at the other times.
		exit, exitHeard, successHeard float64
		want, says                    string
	}{
		{"a peer, 2 s before", peer, -2, 0.5, 1, failed, "2.0 s before chief[0]"},
		{"a peer, just before, heard of last", peer, -0.5, 2.5, 0.1, failed, "0.5 s before chief[0]"},
		{"a server, just before, heard of last", stop, -0.5, 2.5, 0.1, failed, "0.5 s before chief[0]"},
		{"a peer, at once, heard of first", peer, 0.01, 0.5, 2, succeeded, "a[0] failed as the work of chief[0] ended"},
		{"a server, at once, heard of first", stop, 0.01, 0.5, 2, succeeded, "a[0] failed"},
		{"a peer, at once by a clock that is a little behind", peer, -0.1, 0.5, 2, succeeded, ""},
		{"a peer, while the chief's final process runs", peer, 1, 2, 120, succeeded, ""},
		{"a peer, at its next step", peer, 8, 9, 1, succeeded, ""},
		{"a peer, long after", peer, 15, 16, 1, failed, "15.0 s after chief[0]"},
		{"a peer, long after, while the chief's final process runs", peer, 15, 16, 120, failed, ""},
		{"an evaluator, at once", await, 1, 2, 1, failed, ""},
	} {
		for _, scope := range []framework.RestartScope{framework.RestartTask, framework.RestartGang} {
			for _, watched := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s, scope %s, watched %t", c.name, scope, watched), func(t *testing.T) {
					simulateMetrics(t, func(l lab) {
						f := chiefAnd(outliving(role("a", 1), c.how))
						f.Spec.RestartScope = scope
						l.start(f)
						zero := time.Now().Add(3 * time.Second)
						at := func(s float64) time.Time { return zero.Add(time.Duration(s * float64(time.Second))) }
						play := func() {
							chief := l.taskID("chief", 0)
							time.AfterFunc(time.Until(zero), func() { l.dateSuccess("chief", 0, zero) })
							time.AfterFunc(time.Until(at(c.exitHeard)), func() { l.reportExit("a", 0, at(c.exit)) })
							time.AfterFunc(time.Until(at(c.successHeard)), func() {
								_ = l.scheduler.SetTaskStatus(chief, realis.StatusFinished, "Task finished.") // it may have been killed
							})
							l.pass(130 * time.Second)
						}
						if watched {
							play()
						} else {
							l.restart(play)
						}
						l.deliberate()
						l.want(c.want)
						if !watched || scope == framework.RestartGang {
							l.wantText(l.outcome().Diagnostics+l.outcome().Trigger.Message, c.says)
						}
					})
				})
			}
		}
	}
}

func TestTheFirstSuccessToEndDecidesThoughAuroraHeardOfItSecond(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(outliving(role("a", 1), framework.AfterSuccessAwaitPeer), completing(role("any", 2), 1, 1)))
		l.restart(func() {
			zero := time.Now()
			l.dateSuccess("any", 1, zero)
			l.pass(2 * time.Second)
			l.dateSuccess("any", 0, time.Now())
			l.end("any", 0, 0)
			l.reportExit("a", 0, zero.Add(time.Second))
			l.pass(time.Second)
			l.end("any", 1, 0)
		})
		l.deliberate()
		l.want("Completed 0 by any[0]")
	})
}

func TestWithoutEvidenceAnExitBeforeAuroraHeardOfTheSuccessCounts(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(gang(outliving(role("a", 1), framework.AfterSuccessAwaitPeer), deciding(role("chief", 1), framework.FirstTask)))
		l.dateSuccess("chief", 0, time.Now())
		l.setTrouble(errRefused)
		l.reportExit("a", 0, time.Now())
		l.pass(time.Second)
		l.end("chief", 0, 0)
		l.pass(15 * time.Second)
		l.want("Running")
		l.pass(15 * time.Second)
		l.want("Completed 1 by a[0]")
		l.wantText(l.outcome().Trigger.Message, "its sandbox could not show that it had ended first")
	})
}

func TestAFinalProcessThatFailsTakesTheForgivenessBack(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(chiefAnd(role("a", 1)))
		l.dateSuccess("chief", 0, time.Now())
		l.reportExit("a", 0, time.Now())
		l.pass(time.Minute)
		l.want("Running")
		l.exit("chief", 0, 3)
		l.deliberate()
		l.want("Completed 1 by a[0]")
	})
}

func TestAForgivenFailureDoesNotUseUpBackoffLimit(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		f := chiefAnd(retrying(outliving(role("a", 1), framework.AfterSuccessAwaitPeer), false, -1))
		f.Spec.RunPolicy.BackoffLimit = new(0)
		l.start(f)
		l.dateSuccess("chief", 0, time.Now())
		l.reportExit("a", 0, time.Now())
		l.settle()
		l.exit("chief", 0, 0)
		l.want("Completed 0 by chief[0]")
	})
}

func TestTheWaitAfterADecidingSuccess(t *testing.T) {
	slow.Test(t)
	finishing := func(t *testing.T, name string, amend func(*framework.FrameworkSpec), then func(l lab)) {
		t.Run(name, func(t *testing.T) {
			simulateMetrics(t, func(l lab) {
				f := chiefAnd(outliving(role("eval", 1), framework.AfterSuccessAwait), role("ps", 1))
				if amend != nil {
					amend(&f.Spec)
				}
				l.start(f)
				l.end("chief", 0, 0)
				l.deliberate()
				l.want("Running")
				l.wantTasks("ps", "Completed -220")
				then(l)
			})
		})
	}
	retried := func(s *framework.FrameworkSpec) { s.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = -1 }
	finishing(t, "ends with the last awaited task, through a restart", nil, func(l lab) {
		l.restart(func() { l.pass(9 * time.Minute) })
		l.exit("eval", 0, 0)
		l.want("Completed 0 by chief[0]")
		if said := l.outcome().Diagnostics; said != "" {
			l.Errorf("it says %q", said)
		}
	})
	finishing(t, "cuts a task off after ten minutes, and says so", nil, func(l lab) {
		l.pass(585 * time.Second)
		l.want("Running")
		l.pass(10 * time.Second)
		l.want("Completed 0 by chief[0]")
		l.wantTasks("eval", "Completed -221")
		l.wantText(l.outcome().Diagnostics, "eval[0] had not finished 600 s after the success of chief[0] (runPolicy.finishTimeoutSeconds), and had to be cut off")
	})
	finishing(t, "can be made longer", func(s *framework.FrameworkSpec) { s.RunPolicy.FinishTimeoutSeconds = new(7200) }, func(l lab) {
		l.pass(time.Hour)
		l.want("Running")
	})
	finishing(t, "retries an awaited task", retried, func(l lab) {
		l.exit("eval", 0, 1)
		l.backOff()
		l.exit("eval", 0, 0)
		l.want("Completed 0 by chief[0]")
	})
	finishing(t, "is no success if such a retry is cut off", retried, func(l lab) {
		l.exit("eval", 0, 1)
		l.pass(10 * time.Minute)
		l.want("Completed -221 by eval[0]")
	})
	finishing(t, "is no success if the task is lost", nil, func(l lab) {
		l.must(l.scheduler.LoseTask(l.taskID("eval", 0)))
		l.settle()
		l.want("Completed -1001 by eval[0]")
	})
	finishing(t, "or stopped", nil, func(l lab) {
		l.must(l.Stop(l.ctx, name))
		l.settle()
		l.want("Completed -210")
	})
	finishing(t, "or past the deadline", func(s *framework.FrameworkSpec) { s.RunPolicy.ActiveDeadlineSeconds = new(60) }, func(l lab) {
		l.pass(time.Minute)
		l.want("Completed -1004")
	})
}

func TestAPeerThatDiesOfItsServersStopIsForgiven(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(chiefAnd(outliving(role("a", 1), framework.AfterSuccessAwaitPeer), role("ps", 1)))
		l.dateSuccess("chief", 0, time.Now())
		l.pass(time.Minute)
		l.end("chief", 0, 0)
		l.deliberate()
		l.reportExit("a", 0, time.Now())
		l.settle()
		l.want("Completed 0 by chief[0]")
	})
}

func TestADeadlineDoesNotUndoASuccessThatOnlyWaitsForNews(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(withDeadline(chiefAnd(role("ps", 1)), 10))
		w.pass(6 * time.Second)
		w.end("chief", 0, 0)
		w.deliberate()
		w.want("Completed 0 by chief[0]")
	})
}
