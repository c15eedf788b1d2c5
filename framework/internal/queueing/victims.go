package queueing

import (
	"cmp"
	"slices"
)

// searchSteps bounds the search for the smallest set of victims, which is a covering problem.
const searchSteps = 20_000

// candidate is work that a claimant has the right to preempt.
type candidate struct {
	*entry
	// meet is where its path meets the claimant's. lead is how far the claimant's priority is above its own there.
	meet *node
	lead int64
	// frees is what it gives towards each lack.
	frees []int64
}

// selection is a set of victims in the making.
type selection struct {
	candidates []candidate
	short      dimensionSet
	// lacking is what each lack still comes to. It goes below zero.
	lacking []int64
	chosen  []candidate
	taken   map[*node]vector
	// largest[i] is the most that any one of candidates[i:] frees, for each lack.
	largest [][]int64
	steps   int
}

// chooseVictims finds as few borrowers as make up for what c lacks, and reports whether c can be met.
// Among sets of one size it prefers the lowest priority, then the most recently admitted.
// It leaves fresh work alone, so that no decision both admits and preempts the same.
//
// If the search runs out of steps, the set is one from which no member can be spared.
func (c *claim) chooseVictims(borrowers []*entry, fresh map[*entry]bool) bool {
	// No preemption is for the sake of a user's or a group's limit.
	if len(c.scopes) == 0 || slices.ContainsFunc(c.lacks, func(l lack) bool { return l.gate.isAccount() }) {
		return false
	}
	if len(c.lacks) == 0 {
		return true
	}
	s := &selection{short: c.short(), taken: map[*node]vector{}}
	for _, e := range borrowers {
		if meet, lead := c.outranks(e); meet != nil && !e.preempted && !fresh[e] && s.sparesAlone(e, meet) {
			s.candidates = append(s.candidates, candidate{e, meet, lead, c.freedBy(e)})
		}
	}
	for i := range c.lacks {
		l := &c.lacks[i]
		for _, v := range s.candidates {
			l.unmet = max(l.unmet-v.frees[i], 0)
		}
		s.lacking = append(s.lacking, l.amount)
	}
	if slices.ContainsFunc(c.lacks, func(l lack) bool { return l.unmet > 0 }) {
		return false
	}
	s.arrange()
	c.victims = s.greedy()
	for size := 1; size <= cmp.Or(len(c.victims), len(s.candidates)) && s.steps < searchSteps; size++ {
		if s.search(0, size) {
			c.victims = s.entries()
			break
		}
	}
	return c.victims != nil
}

func (s *selection) sparesAlone(e *entry, meet *node) bool {
	for n := e.node; n != meet; n = n.parent {
		if !n.spares(e.held, n.gate.used.less(n.gate.leaving).less(e.held), s.short, e.node.straddlers) {
			return false
		}
	}
	return true
}

func (c *claim) freedBy(e *entry) []int64 {
	frees := make([]int64, len(c.lacks))
	for i, l := range c.lacks {
		if slices.Contains(e.gates, l.gate) {
			frees[i] = min(e.held[l.dimension], l.amount)
		}
	}
	return frees
}

// arrange puts the candidates in order of preference.
func (s *selection) arrange() {
	slices.SortFunc(s.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.lead, a.lead), b.admitted.Compare(a.admitted), byAge(b.entry, a.entry))
	})
	s.largest = make([][]int64, len(s.candidates))
	most := make([]int64, len(s.lacking))
	for i, c := range slices.Backward(s.candidates) {
		most = slices.Clone(most)
		for j, amount := range c.frees {
			most[j] = max(most[j], amount)
		}
		s.largest[i] = most
	}
}

func (s *selection) done() bool {
	return !slices.ContainsFunc(s.lacking, func(amount int64) bool { return amount > 0 })
}

func (s *selection) entries() []*entry {
	entries := make([]*entry, len(s.chosen))
	for i, c := range s.chosen {
		entries[i] = c.entry
	}
	return entries
}

// add chooses c, if it helps and every queue can spare what is then taken from it.
func (s *selection) add(c candidate) bool {
	helps := false
	for i, amount := range c.frees {
		helps = helps || amount > 0 && s.lacking[i] > 0
	}
	if !helps {
		return false
	}
	s.chosen = append(s.chosen, c)
	s.book(c, +1)
	for n := c.node; n != c.meet; n = n.parent {
		if n.guaranteed == (vector{}) {
			continue
		}
		rest := n.gate.used.less(n.gate.leaving).less(s.taken[n])
		for _, v := range s.chosen {
			if commonAncestor(n, v.node) == n && !n.spares(v.held, rest, s.short, v.node.straddlers) {
				s.drop(len(s.chosen) - 1)
				return false
			}
		}
	}
	return true
}

func (s *selection) drop(i int) {
	s.book(s.chosen[i], -1)
	s.chosen = slices.Delete(s.chosen, i, i+1)
}

func (s *selection) book(c candidate, sign int64) {
	for i, amount := range c.frees {
		s.lacking[i] -= sign * amount
	}
	for n := c.node; n != c.meet; n = n.parent {
		taken := s.taken[n]
		taken.book(sign, c.held)
		s.taken[n] = taken
	}
}

// greedy takes the largest first, then lets go those that are not needed. It returns nil if that fails, and leaves nothing chosen.
func (s *selection) greedy() []*entry {
	worth := func(c candidate) (sum float64) {
		for i, amount := range c.frees {
			sum += float64(amount) / float64(s.lacking[i])
		}
		return sum
	}
	for _, c := range slices.SortedStableFunc(slices.Values(s.candidates), func(a, b candidate) int { return cmp.Compare(worth(b), worth(a)) }) {
		s.add(c)
	}
	var found []*entry
	if s.done() {
		for i := len(s.chosen) - 1; i >= 0; i-- {
			if s.needless(s.chosen[i]) {
				s.drop(i)
			}
		}
		found = s.entries()
	}
	for len(s.chosen) > 0 {
		s.drop(len(s.chosen) - 1)
	}
	return found
}

func (s *selection) needless(chosen candidate) bool {
	for i, amount := range chosen.frees {
		if s.lacking[i]+amount > 0 {
			return false
		}
	}
	return true
}

// search tries to finish the set with at most size more of candidates[from:].
func (s *selection) search(from, size int) bool {
	if s.done() {
		return true
	}
	for i := from; i < len(s.candidates) && s.steps < searchSteps && s.reachable(i, size); i++ {
		c := s.candidates[i]
		// Its twin has just been tried in this position.
		if i > from && s.candidates[i-1].node == c.node && s.candidates[i-1].held == c.held {
			continue
		}
		s.steps++
		if !s.add(c) {
			continue
		}
		if s.search(i+1, size-1) {
			return true
		}
		s.drop(len(s.chosen) - 1)
	}
	return false
}

func (s *selection) reachable(from, size int) bool {
	for i, amount := range s.lacking {
		if most := s.largest[from][i]; amount > 0 && (most == 0 || (amount-1)/most >= int64(size)) {
			return false
		}
	}
	return true
}
