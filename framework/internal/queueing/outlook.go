package queueing

// Outlook is how some work would fare in the queues.
type Outlook struct {
	// Queue is the path of the queue that it would be in, and Others counts the other work that waits there.
	Queue  string
	Others int
	// Shortage says what it would wait for. It is empty if there is room.
	Shortage string
}

// Foresight judges work against a Status, for a process that has only that and the Config.
// A Status does not count executors, so those of other work are left out.
type Foresight struct {
	system   *System
	statuses map[string]*Status
}

// NewForesight fails as New does.
func NewForesight(c Config, root Status) (*Foresight, error) {
	s, err := New(c)
	if err != nil {
		return nil, err
	}
	s.setCapacity(new(boundOf(root.Capacity, 0).resources()))
	f := &Foresight{system: s, statuses: map[string]*Status{}}
	root.index(f.statuses)
	return f, nil
}

// Of judges one piece of work by itself. The State is zero for work that has not been placed, and the error is then that of Add.
func (f *Foresight) Of(w Work, state State) (Outlook, error) {
	s := f.system
	if state.Queue != "" {
		s.Restore(w, state)
	} else if _, err := s.Add(w); err != nil {
		return Outlook{}, err
	}
	defer s.Remove(w.ID)
	e := s.entries[w.ID]
	outlook := Outlook{Queue: e.node.path}
	if own := f.statuses[outlook.Queue]; own != nil {
		for _, wait := range own.Line {
			if wait.ID != w.ID {
				outlook.Others++
			}
		}
	}
	for _, g := range e.gates {
		used, running := f.statuses[g.node.path].usedAt(g)
		loaded := *g
		loaded.used = s.charge(used, 0)
		loaded.used[dimApplications] = int64(running)
		if short := e.need().over(loaded.free()); short != 0 {
			outlook.Shortage = g.shortage(e.need(), short)
			break
		}
	}
	return outlook, nil
}

func (q *Status) index(byPath map[string]*Status) {
	byPath[q.Path] = q
	for i := range q.Queues {
		q.Queues[i].index(byPath)
	}
}

// usedAt returns what is charged to one of a queue's gates. The Status is nil for a queue that is yet to be created.
func (q *Status) usedAt(g *gate) (_ Resources, running int) {
	if q == nil {
		return Resources{}, 0
	}
	if !g.isAccount() {
		return q.Used, q.Running
	}
	for _, l := range q.Limits {
		if g.account.group && l.Group == g.account.name || !g.account.group && l.User == g.account.name {
			return l.Used, l.Running
		}
	}
	return Resources{}, 0
}
