package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

// answerAfterSetBack has the clock set back by an hour between the oldest of the engine's work and its answer.
func (r *rig) answerAfterSetBack() {
	work := r.work[0]
	r.work = r.work[1:]
	done := work()
	r.now = r.now.Add(-time.Hour)
	r.engine.Pass()
	done()
	r.engine.Pass()
}

func TestAClockSetBackDuringAPollStopsNoPolling(t *testing.T) {
	r := newRig(t)
	r.run(load{frameworks: 1, tasksEach: 2})
	_, jobs := r.baseline()
	r.tick()
	r.answerAfterSetBack()
	r.change(jobs)
}

func TestAClockSetBackDuringAWriteStopsNoWriting(t *testing.T) {
	r := newRig(t)
	_, err := r.user.Submit(t.Context(), batch(0, 1))
	must(t, err)
	r.tick()
	r.answerAfterSetBack()
	_, err = r.user.Submit(t.Context(), batch(1, 1))
	must(t, err)
	if r.settle(); r.total().Running != 2 {
		t.Errorf("the tasks are %+v, want two running", r.total())
	}
}

func TestAClockSetBackMakesNoAnswerProveTheFuture(t *testing.T) {
	for _, during := range []string{"poll by ids", "read"} {
		inHideout(t, func(h hideout) {
			h.replace(0, realis.StatusLost)
			if during == "poll by ids" {
				h.settle()
				for byIDs := false; !byIDs; {
					byIDs = h.measure(h.pass).requests == 1
				}
				for range h.engine.Limits.IDsEvery - 1 {
					h.pass()
				}
			}
			if h.tick(); during == "read" {
				h.answer()
			}
			h.answerAfterSetBack()
			h.settle()
			h.replace(0, realis.StatusLost) // the second loss is one too many
			h.end(h.task(100), realis.StatusFinished)
			if h.settle(); h.outcome() != lost {
				t.Errorf("set back during a %s: after a success that a loss came before, the outcome is %s", during, h.outcome())
			}
		})
	}
}

func TestAClockSetBackProlongsNoPauseAfterAFailedWrite(t *testing.T) {
	r := newRig(t)
	_, err := r.user.Submit(t.Context(), batch(0, 1))
	must(t, err)
	works := r.engine.Translate
	r.engine.Translate = func(context.Context, *framework.Framework, record.Launch, string) (realis.Job, error) {
		return realis.Job{}, errors.New("not now")
	}
	r.pass()
	r.engine.Translate, r.now = works, r.now.Add(-time.Hour)
	if r.settle(); r.total().Running != 1 {
		t.Errorf("the tasks are %+v, want one running", r.total())
	}
}
