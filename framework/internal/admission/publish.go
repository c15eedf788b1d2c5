package admission

import (
	"reflect"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/queue"
)

// Publisher keeps a copy of a leader's queues in the store, for every other process to read.
type Publisher struct {
	// Write stores the queues, or with a nil config takes them down. It may block.
	Write   func(config *queue.Config, root queue.Status) error
	OnError func(error)
	Spawn   async.Spawn
	// Interval is the least time between two writes, since each has every line in it.
	Interval time.Duration

	writing bool
	// stored is what the store has, or nil if that is not known.
	stored *publication
	// looked is when the queues were last compared with it, and term counts the calls of Forget.
	looked time.Time
	term   int
}

type publication struct {
	config   *queue.Config
	root     queue.Status
	revision int64
}

// Forget is for the end of a leader's term, after which somebody else may publish.
func (p *Publisher) Forget() {
	p.stored, p.looked = nil, time.Time{}
	p.term++
}

// Publish stores an Admitter's queues if they have changed, and takes them down if it is nil.
// It returns when to call it again if nothing else happens, or zero for never.
func (p *Publisher) Publish(a *Admitter, now time.Time) (next time.Time) {
	var wanted publication
	if a != nil {
		wanted = publication{config: a.config, revision: a.queues.Revision()}
	}
	isSameConfig := p.stored != nil && p.stored.config == wanted.config
	isAboutToChange := a != nil && len(a.uncounted) == 0 && (len(a.newcomers) > 0 || a.resting)
	if p.writing || isSameConfig && (p.stored.revision == wanted.revision || isAboutToChange) {
		return time.Time{}
	}
	if now.Sub(p.looked).Abs() < p.Interval {
		return p.looked.Add(p.Interval)
	}
	p.looked = now
	if a != nil {
		wanted.root = a.queues.Status()
	}
	if isSameConfig && reflect.DeepEqual(wanted.root, p.stored.root) {
		p.stored = &wanted
		return time.Time{}
	}
	term := p.term
	p.writing, p.stored = true, nil
	p.Spawn(func() func() {
		err := p.Write(wanted.config, wanted.root)
		return func() {
			p.writing = false
			if err != nil {
				p.OnError(err)
			} else if p.term == term {
				p.stored = &wanted
			}
		}
	})
	return time.Time{}
}
