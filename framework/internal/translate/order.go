package translate

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
)

// process is one of the task's processes, with its place among the others.
type process struct {
	*spec.Process
	// at is its path in the spec.
	at string
	// image is the one that the wrapper runs it in, or empty.
	image string
	// before and after are its neighbours in the order.
	before, after []*process
	// depth is the length of the longest chain that leads to it. See (*process).level.
	depth int
}

// ordinary reports whether the process keeps the task alive.
func (p *process) ordinary() bool { return !p.Ephemeral && !p.Final }

// waitsForThermos reports whether Thermos holds the process back. It cannot wait for a sidecar, so the wrapper does that.
func (p *process) waitsForThermos() bool {
	return slices.ContainsFunc(p.before, func(q *process) bool { return !q.IsSidecar() })
}

// level returns the number of processes in the longest chain that ends with p.
func (p *process) level() int {
	if p.depth == 0 {
		p.depth = 1
		for _, q := range p.before {
			p.depth = max(p.depth, q.level()+1)
		}
	}
	return p.depth
}

func (t *translation) listProcesses() []*process {
	all := taskspec.Processes(t.task)
	list, byName := make([]*process, len(all)), map[string]*process{}
	for i := range all {
		p := &process{Process: &all[i], at: t.at}
		if len(t.task.Processes) > 0 {
			p.at = item(t.at+".processes", i)
		}
		if t.runtime != spec.RuntimeMesos {
			p.image = t.task.ImageOf(p.Process)
		}
		list[i], byName[p.Name] = p, p
	}
	for _, chain := range chains(t.task) {
		for i := 1; i < len(chain); i++ {
			if p, q := byName[chain[i-1]], byName[chain[i]]; !slices.Contains(p.after, q) {
				p.after, q.before = append(p.after, q), append(q.before, p)
			}
		}
	}
	return list
}

// chains returns the task's order with the chains that go without saying.
func chains(task *spec.Task) [][]string {
	named := slices.Concat(task.Order...)
	var ordinary, final []string
	for _, p := range task.Processes {
		if p.Final && !slices.Contains(named, p.Name) {
			final = append(final, p.Name)
		} else if task.Order == nil && !p.Daemon && !p.Ephemeral {
			ordinary = append(ordinary, p.Name)
		}
	}
	return append(slices.Clone(task.Order), ordinary, final)
}

// thermosOrder returns the order as Thermos enforces it.
func (t *translation) thermosOrder() (order [][]string) {
	for _, p := range t.processes {
		for _, q := range p.after {
			if !p.IsSidecar() {
				order = append(order, []string{p.Name, q.Name})
			}
		}
		if p.Final && len(p.after) == 0 {
			order = append(order, []string{p.Name, endProcess})
		}
	}
	return order
}

// where returns the processes for which a condition holds.
func (t *translation) where(holds func(*process) bool) []*process {
	return slices.DeleteFunc(slices.Clone(t.processes), func(p *process) bool { return !holds(p) })
}

func (t *translation) finals() []*process { return t.where(func(p *process) bool { return p.Final }) }

// ends returns the ordinary processes that no other follows, the last in the order first.
// When they have succeeded, all have.
func (t *translation) ends() []*process {
	ends := t.where(func(p *process) bool { return p.ordinary() && !slices.ContainsFunc(p.after, (*process).ordinary) })
	slices.Reverse(ends)
	slices.SortStableFunc(ends, func(p, q *process) int { return q.level() - p.level() })
	return ends
}

// outlasted returns the processes that must have ended before p is stopped.
func (t *translation) outlasted(p *process) []*process {
	return t.where(func(q *process) bool {
		return p.Ephemeral && q.ordinary() || p.IsSidecar() && slices.Contains(p.after, q)
	})
}

// names returns the processes' names as one bash word.
func names(processes []*process) string {
	var text []byte
	for _, p := range processes {
		text = append(append(text, ' '), p.Name...)
	}
	if len(text) == 0 {
		return ""
	}
	return "'" + string(text[1:]) + "'"
}
