package queueing

// Outlook is how some work would fare in the queues.
type Outlook struct {
	// Queue is the path of the queue that it would be in, and Others counts the other work that waits there.
	Queue  string
	Others int
	// Shortage says what it would wait for. It is empty if there is room.
	Shortage string
}

// Foresee judges work against a Status, for a process that has only that and the Config. The State is zero for work that
// has not been placed, and the error is then that of Add. A Status does not count executors, so those of other work are left out.
func Foresee(c Config, root Status, w Work, state State) (Outlook, error) {
	s, err := New(c)
	if err != nil {
		return Outlook{}, err
	}
	if state.Queue != "" {
		s.Restore(w, state)
	} else if _, err := s.Add(w); err != nil {
		return Outlook{}, err
	}
	s.setCapacity(new(boundOf(root.Capacity, 0).resources()))
	statuses := map[string]*Status{}
	root.index(statuses)
	e := s.entries[w.ID]
	outlook := Outlook{Queue: e.node.path}
	if own := statuses[outlook.Queue]; own != nil {
		for _, wait := range own.Line {
			if wait.ID != w.ID {
				outlook.Others++
			}
		}
	}
	for _, g := range e.gates {
		used, running := statuses[g.node.path].usedAt(g)
		g.used = s.charge(used, 0)
		g.used[dimApplications] = int64(running)
		if short := e.need().over(g.free()); short != 0 {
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
