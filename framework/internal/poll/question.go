package poll

import (
	"errors"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A question is the second part of an inquiry, in which a program is asked to classify the failure.

// questions are those of one Framework. They share nothing with another's, so none waits for another.
type questions struct {
	// waiting has the inquiries whose turn has not come, and open counts the calls that are under way.
	waiting []*inquiry
	open    int
	// timeouts counts the calls in a row that have run out of time.
	timeouts int
}

var gaveUp = policy.Answer{Error: "it was not called, since the calls just before had all run out of time"}

// addQuestion ends an inquiry's visits, so that the answer is applied to the failure that the program was shown.
func (f *Freshness) addQuestion(q *inquiry, ask policy.Inquiry) {
	q.answered, q.finding.Asked, q.Failure = true, true, ask.Failure
	q.job.inquiries.busy++
	f.questions.waiting = append(f.questions.waiting, q)
}

// askInOrder is ask for new questions, of which the earliest failures go first.
func (f *Freshness) askInOrder() {
	slices.SortStableFunc(f.questions.waiting, func(a, b *inquiry) int { return a.Ended.Compare(b.Ended) })
	f.ask()
}

// ask begins as many calls as the Framework has room for.
func (f *Freshness) ask() {
	all := &f.questions
	for len(all.waiting) > 0 && all.open < classifier.CallsForOne && f.ctx.Err() == nil {
		q := all.waiting[0]
		all.waiting[0] = nil
		all.waiting = all.waiting[1:]
		if f.isSettled(q) {
			q.job.inquiries.busy--
			continue
		}
		all.open++
		failure := *q.Failure
		f.poller.Spawn(func() func() {
			answer, timedOut, err := f.put(failure)
			return func() {
				all.open--
				if f.ctx.Err() != nil { // the controller is letting go, which is no fault of the program's or the store's
					return
				}
				f.poller.OnStoreError(err)
				f.noteAnswer(q, answer)
				f.countTimeouts(timedOut)
				f.ask()
			}
		})
	}
}

// put blocks on the store and on the program. It gives no answer if the store fails in a way that may pass.
func (f *Freshness) put(failure spec.Failure) (_ *policy.Answer, timedOut bool, storeErr error) {
	failure.Earlier, storeErr = f.poller.ReadEarlier(f.ctx, failure)
	if store.IsDamage(storeErr) {
		return &policy.Answer{Error: "it was not called, since the record of the task's earlier attempts is damaged"}, false, storeErr
	}
	if storeErr != nil {
		return nil, false, storeErr
	}
	classification, err := f.poller.Classify(f.ctx, failure)
	if err != nil {
		return &policy.Answer{Error: err.Error()}, errors.Is(err, classifier.ErrTimeout), nil
	}
	return &policy.Answer{Classification: classification}, false, nil
}

// countTimeouts gives up the waiting questions once a whole round of calls has run out of time.
// Otherwise thousands of failures would each take the whole of that time in their turn.
func (f *Freshness) countTimeouts(timedOut bool) {
	all := &f.questions
	if !timedOut {
		all.timeouts = 0
		return
	}
	all.timeouts++
	if all.timeouts < classifier.CallsForOne {
		return
	}
	waiting := all.waiting
	all.waiting, all.timeouts = nil, 0
	for _, q := range waiting {
		f.noteAnswer(q, &gaveUp)
	}
}

// noteAnswer takes nil for a question that could not be put. The policy asks that again at the next read.
func (f *Freshness) noteAnswer(q *inquiry, answer *policy.Answer) {
	f.driver.WhenIdle(func() {
		inquiries := &q.job.inquiries
		inquiries.busy--
		inquiries.hasNews = inquiries.hasNews || answer != nil
		q.finding.Asked, q.finding.Answer, q.Failure = answer != nil, answer, nil
		f.repeatLastRead(q)
	})
}
