package queueing

import "math/bits"

// line is waiting work in order. It finds the first that fits some room without
// looking at the rest: it is a treap, and each subtree knows the least that its work needs.
type line struct {
	order func(a, b *entry) int
	top   *spot
	added uint64
}

type spot struct {
	entry       *entry
	need        vector
	weight      uint64
	left, right *spot
	size        int
	floor       floor
}

func (l *line) insert(e *entry) {
	l.added++
	l.top = l.insertUnder(l.top, &spot{entry: e, need: e.need(), weight: scramble(l.added)})
}

func (l *line) insertUnder(top, s *spot) *spot {
	switch {
	case top == nil || s.weight > top.weight:
		s.left, s.right = l.split(top, s.entry)
		return s.refresh()
	case l.order(s.entry, top.entry) < 0:
		top.left = l.insertUnder(top.left, s)
	default:
		top.right = l.insertUnder(top.right, s)
	}
	top.size++
	top.floor.add(s.need)
	return top
}

// scramble is the finalizer of SplitMix64. It balances the treap without a random source.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (l *line) split(top *spot, at *entry) (before, after *spot) {
	if top == nil {
		return nil, nil
	}
	if l.order(top.entry, at) < 0 {
		top.right, after = l.split(top.right, at)
		return top.refresh(), after
	}
	before, top.left = l.split(top.left, at)
	return before, top.refresh()
}

func (l *line) remove(e *entry) { l.top = l.removeUnder(l.top, e) }

func (l *line) removeUnder(top *spot, e *entry) *spot {
	switch {
	case top.entry == e:
		return join(top.left, top.right)
	case l.order(e, top.entry) < 0:
		top.left = l.removeUnder(top.left, e)
	default:
		top.right = l.removeUnder(top.right, e)
	}
	return top.refresh()
}

func join(before, after *spot) *spot {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.weight > after.weight:
		before.right = join(before.right, after)
		return before.refresh()
	}
	after.left = join(before, after.left)
	return after.refresh()
}

func (s *spot) refresh() *spot {
	s.size, s.floor.count = 1+s.left.count()+s.right.count(), 0
	s.floor.add(s.need)
	for _, child := range [...]*spot{s.left, s.right} {
		for i := 0; child != nil && i < child.floor.count; i++ {
			s.floor.add(child.floor.points[i])
		}
	}
	return s
}

func (s *spot) count() int {
	if s == nil {
		return 0
	}
	return s.size
}

// ahead counts the work that comes before e, which need not be in l.
func (l *line) ahead(e *entry) int {
	count := 0
	for s := l.top; s != nil; {
		if l.order(s.entry, e) < 0 {
			count, s = count+1+s.left.count(), s.right
		} else {
			s = s.left
		}
	}
	return count
}

// first returns the first work that fits room, or nil.
func (l *line) first(room vector) *entry {
	var found *entry
	l.top.each(&room, func(e *entry) bool { found = e; return false })
	return found
}

// each visits in order the work that fits room, while visit returns true.
func (s *spot) each(room *vector, visit func(*entry) bool) bool {
	if s == nil || !s.floor.admits(room) {
		return true
	}
	return s.left.each(room, visit) && (!s.need.within(*room) || visit(s.entry)) && s.right.each(room, visit)
}

// floor is a few amounts, such that every need of a subtree is at least one of them.
// One would do if all work had the same shape; work heavy in CPU beside work heavy in memory takes two.
type floor struct {
	points [8]vector
	count  int
}

func (f *floor) admits(room *vector) bool {
	for i := range f.count {
		if f.points[i].within(*room) {
			return true
		}
	}
	return false
}

func (f *floor) add(v vector) {
	if f.admits(&v) {
		return
	}
	kept := 0
	for i := range f.count {
		if !v.within(f.points[i]) {
			f.points[kept], kept = f.points[i], kept+1
		}
	}
	f.count = kept
	if kept < len(f.points) {
		f.points[kept], f.count = v, kept+1
		return
	}
	nearest := 0
	for i := range f.points {
		if distance(v, f.points[i]) < distance(v, f.points[nearest]) {
			nearest = i
		}
	}
	f.points[nearest] = f.points[nearest].least(v)
}

// distance counts the doublings between two amounts.
func distance(v, w vector) int {
	sum := 0
	for d := range v {
		a, b := bits.Len64(uint64(v[d])), bits.Len64(uint64(w[d]))
		sum += max(a-b, b-a)
	}
	return sum
}
