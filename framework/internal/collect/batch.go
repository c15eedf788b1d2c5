package collect

import (
	"math"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// batch is the next version of a Reading, with the points that it has gained.
type batch struct {
	*store.Reading
	points map[string][]spec.MetricPoint
}

func newBatch(stored *store.Reading) *batch {
	b := &batch{Reading: stored.Clone(), points: map[string][]spec.MetricPoint{}}
	b.Version++
	return b
}

// take parses what it can of the bytes at one of the batch's positions.
func (b *batch) take(p *parser, data []byte, pos *store.Position, window int, end ending) {
	splitter{
		window: window, inPieces: !p.json,
		line: func(text []byte, cut bool) {
			if !p.parse(text, cut, b.add) {
				b.BadLines++
			}
		},
		skipped: func() {
			if p.json {
				b.BadLines++
			}
		},
	}.split(data, pos, end)
}

func (b *batch) add(r sample) {
	find := func(name string) (int, bool) {
		return slices.BinarySearchFunc(b.Series, name, func(s store.Series, name string) int { return strings.Compare(s.Name, name) })
	}
	i, known := find(r.standsFor)
	// The first release kept val/acc as acc, and a series that it began goes on so.
	if r.name != r.standsFor && (!known || b.Series[i].StandsFor != "") {
		i, known = find(r.name)
	}
	if !known {
		if b.isFullFor(r) {
			b.Crowded = true
			return
		}
		b.Series = slices.Insert(b.Series, i, store.Series{Metric: spec.Metric{Name: strings.Clone(r.name)}, StandsFor: strings.Clone(r.standsFor)})
	}
	s := &b.Series[i]
	s.Count++
	s.Last = spec.MetricPoint{Step: s.Count, Time: r.time, Value: r.value}
	if !known || !isNaN(r.value) && (isNaN(s.Min) || r.value.Compare(s.Min) < 0) {
		s.Min, s.Lowest = r.value, s.Last
	}
	if !known || r.value.Compare(s.Max) > 0 {
		s.Max, s.Highest = r.value, s.Last
	}
	if r.time.IsZero() || !r.time.Before(s.LatestTime) {
		s.Latest, s.LatestTime = r.value, r.time
	}
	if s.FirstNotFinite.Step == 0 && (isNaN(r.value) || strings.HasSuffix(string(r.value), "Inf")) {
		s.FirstNotFinite = s.Last
	}
	if isKept(s.Count) {
		b.points[s.Name] = append(b.points[s.Name], s.Last)
	}
}

// isFullFor counts qualified names apart, so that they cannot crowd out those of the spec.
func (b *batch) isFullFor(r sample) bool {
	alike := 0
	for i := range b.Series {
		if isQualified(&b.Series[i]) == (r.name != r.standsFor) {
			alike++
		}
	}
	return alike == spec.MaxMetrics
}

func isNaN(v spec.MetricValue) bool { return v == "NaN" }

// isKept thins a long series without ever taking back a point: it keeps every one of
// the first 10,000 steps, and then 1,000 for each doubling.
func isKept(step int) bool {
	const dense = 10_000
	stride := 10
	for upTo := 2 * dense; step > upTo && upTo < math.MaxInt/2; upTo *= 2 {
		stride *= 2
	}
	return step <= dense || step%stride == 0
}
