package framework_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
)

func (l lab) writeAs(index int, path, text string) {
	l.editTask(l.taskID("a", index), func(s *sandbox) { s.files[path] += text })
}

// readOn reads up to so many lines, or until none has come for a while, and moves the query on. It shows an error as a line.
func (w *world) readOn(q *framework.LogQuery, most int) (shown []string) {
	ctx, cancel := context.WithTimeout(w.ctx, 2*time.Second)
	defer cancel()
	for line, err := range w.Logs(ctx, name, *q) {
		if failure, ok := errors.AsType[*framework.LogError](err); ok {
			shown = append(shown, fmt.Sprintf("a[%d] %s", failure.Index, framework.ErrorCodeOf(err)))
			continue
		} else if err != nil {
			w.wantError(err, context.DeadlineExceeded)
			break
		}
		if q.After, shown = line.Cursor, append(shown, showLine(line)); len(shown) == most {
			break
		}
	}
	return shown
}

func (w *world) wantNext(q *framework.LogQuery, most int, want ...string) {
	w.Helper()
	if diff := cmp.Diff(want, w.readOn(q, most)); diff != "" {
		w.Fatalf("logs (-want +got):\n%s", diff)
	}
}

func retriedAtOnce(tasks int) *framework.Framework {
	r := retrying(role("a", tasks), false, 1000)
	r.Task.RetryPolicy.MinDelaySeconds, r.Task.RetryPolicy.MaxDelaySeconds = new(0.0), new(0.0)
	return job(r)
}

// A reader is cut off at random, while tasks write, fail, come and go, and the Framework is suspended.
func TestLogsThatResumeGiveEveryLineOnce(t *testing.T) {
	slow.Test(t)
	for seed := range uint64(6) {
		simulateMetrics(t, func(l lab) {
			random, tasks := rand.New(rand.NewPCG(seed, 0)), 3
			l.start(retriedAtOnce(tasks))
			var written, got []string
			write := func(index int) {
				stream := []string{"stdout", "stderr"}[random.IntN(2)]
				l.editTask(l.taskID("a", index), func(s *sandbox) {
					s.run += random.IntN(8) / 7
					s.files[fmt.Sprintf(".logs/main/%d/%s", s.run, stream)] += fmt.Sprintln(len(written))
				})
				attempt := fmt.Sprintf("%d.%d", l.status().AttemptStatus.ID, l.task("a", index).AttemptStatus.ID)
				written = append(written, fmt.Sprintf("a[%d] %s main %s: %d", index, attempt, stream, len(written)))
			}
			write(0)
			l.exit("a", 0, 1)
			l.backOff()
			q := framework.LogQuery{AllAttempts: seed%2 == 0}
			if !q.AllAttempts {
				written = nil
			}
			for round := range 25 {
				for i := range tasks {
					for range 1 + random.IntN(2) {
						write(i)
					}
				}
				if q.Follow = random.IntN(2) == 0; round == 0 || random.IntN(3) > 0 {
					got = append(got, l.readOn(&q, 1+random.IntN(12))...)
				}
				switch random.IntN(6) {
				case 0, 1:
					l.exit("a", random.IntN(tasks), 1)
				case 2:
					tasks = 1 + random.IntN(4)
					l.must(l.Scale(l.ctx, name, map[string]int{"a": tasks}))
				case 3:
					l.must(l.Suspend(l.ctx, name))
					l.must(l.Resume(l.ctx, name))
				}
				l.pass(8 * time.Second)
			}
			l.must(l.Stop(l.ctx, name))
			l.settle()
			for more := []string{""}; len(more) > 0; got = append(got, more...) {
				more = l.readOn(&q, 20)
			}
			slices.Sort(got)
			slices.Sort(written)
			if diff := cmp.Diff(written, got); diff != "" {
				t.Errorf("seed %d (-written +read):\n%s", seed, diff)
			}
		})
	}
}

func TestACursorFromAFollowerKnowsOfTheAttemptsThatBeganMeanwhile(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(retriedAtOnce(1))
		l.writeAs(0, stdout, "line\n")
		q := framework.LogQuery{Follow: true, MarkEnds: true}
		var all, cursors []string
		steps := []func(){
			func() { l.exit("a", 0, 1); l.writeAs(0, stdout, "line\n") },
			func() {
				l.must(l.Suspend(l.ctx, name))
				l.must(l.Resume(l.ctx, name))
				l.backOff()
				l.writeAs(0, stdout, "line\n")
			},
			func() { l.exit("a", 0, 0) },
		}
		for line, err := range l.Logs(l.ctx, name, q) {
			l.must(err)
			if all, cursors = append(all, showLine(line)), append(cursors, line.Cursor); !line.End {
				steps[len(all)/2]()
			}
		}
		l.wantText(fmt.Sprint(len(all), " ", all[5]), "6 a[0] 1.0 end")
		for i := range cursors[:5] {
			q.After = cursors[i]
			l.wantNext(&q, 0, all[i+1:]...)
			l.wantNext(&q, 0)
		}
	})
}

func TestATailThatResumesSkipsNothingThatWasWrittenMeanwhile(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 3)))
		for i := range 3 {
			l.writeAs(i, stdout, "old\nlast\n")
		}
		l.exit("a", 2, 0)
		q := framework.LogQuery{Tail: 1}
		l.wantNext(&q, 1, "a[0] 0.0 main stdout: last")
		l.writeAs(1, stdout, "new\n")
		l.wantNext(&q, 0, "a[1] 0.0 main stdout: last", "a[1] 0.0 main stdout: new", "a[2] 0.0 main stdout: last")
	})
}

func TestLogsWithNoCursorsGiveTheSameLinesAlsoAfterACursor(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.writeAs(0, stdout, "first\nsecond\n")
		l.exit("a", 0, 0)
		q := framework.LogQuery{MarkEnds: true}
		l.wantNext(&q, 1, "a[0] 0.0 main stdout: first")
		q.NoCursors = true
		var got []string
		for line, err := range l.Logs(l.ctx, name, q) {
			l.must(err)
			got = append(got, line.Text+line.Cursor)
		}
		if !slices.Equal(got, []string{"second", ""}) {
			t.Errorf("got %q, want the second line and the end", got)
		}
	})
}

func TestLogsResumeWithinALineAndSplitNoCharacter(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		long, q := strings.Repeat("x", 256<<10-1), framework.LogQuery{}
		l.writeAs(0, stdout, "half \xc3")
		l.wantNext(&q, 0, "a[0] 0.0 main stdout: half ...")
		l.writeAs(0, stdout, "\xa9\n"+long+"é\n")
		l.wantNext(&q, 2, "a[0] 0.0 main stdout: é", "a[0] 0.0 main stdout: "+long+"...")
		l.wantNext(&q, 0, "a[0] 0.0 main stdout: é")
	})
}

func TestLogsSayThatALogWasCut(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.writeAs(0, stdout, "a long line\n")
		var q framework.LogQuery
		l.wantNext(&q, 0, "a[0] 0.0 main stdout: a long line")
		l.edit(func(s *sandbox) { s.files[stdout] = "new\n" })
		l.wantNext(&q, 0, "a[0] NotFound", "a[0] 0.0 main stdout: new")
		l.wantNext(&q, 0)
	})
}

func TestLogsThatResumeTryAnUnreachableAgentAgain(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 2)))
		for i := range 2 {
			l.writeAs(i, stdout, "line\n")
			l.exit("a", i, 0)
		}
		l.trouble[l.taskID("a", 0)] = errRefused
		q := framework.LogQuery{MarkEnds: true}
		l.wantNext(&q, 0, "a[0] ClusterUnavailable", "a[0] 0.0 end", "a[1] 0.0 main stdout: line", "a[1] 0.0 end")
		clear(l.trouble)
		l.wantNext(&q, 0, "a[0] 0.0 main stdout: line")
	})
}

func TestLogsThatResumeTooLateSayWhatTheHistoryHasDropped(t *testing.T) {
	slow.Test(t)
	simulateMetrics(t, func(l lab) {
		l.start(retriedAtOnce(1))
		var q framework.LogQuery
		for attempt := range 103 {
			if l.writeAs(0, stdout, "line\n"); attempt == 0 {
				l.readOn(&q, 0)
			}
			l.exit("a", 0, 1)
		}
		l.writeAs(0, stdout, "")
		l.wantNext(&q, 2, "a[0] NotFound", "a[0] 0.3 main stdout: line")
	})
}

func TestACursorIsRefusedByAnotherRunOrQuery(t *testing.T) {
	simulateMetrics(t, func(l lab) {
		l.start(job(role("a", 1)))
		l.writeAs(0, stdout, "one\ntwo\n")
		l.exit("a", 0, 0)
		var q framework.LogQuery
		l.readOn(&q, 1)
		refused := func(q framework.LogQuery, why string) {
			_, err := l.logs(q)
			l.wantError(err, framework.ErrInvalid)
			l.wantText(err.Error(), why)
		}
		refused(framework.LogQuery{After: q.After, Stream: realis.Stdout}, "a query that selects other")
		refused(framework.LogQuery{After: q.After[:len(q.After)-1]}, "cut or changed")
		refused(framework.LogQuery{After: "12.0"}, "not a cursor")
		l.start(job(role("a", 1)))
		refused(q, "from run 1 of this or another Framework, and this is run 2")
		for line, err := range l.Logs(l.ctx, name+"#1", q) {
			l.must(err)
			l.wantText(line.Text, "two")
		}
	})
}
