package htmlreport

import (
	"iter"
	"math"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Points are the values of one metric of one attempt, in step order.
type Points = iter.Seq2[spec.MetricPoint, error]

// point has a step of 0 where there is none.
type point struct {
	step  int
	value float64
}

// bucket is what is kept of a stretch of points: the extremes, and the first that is not finite.
type bucket struct{ low, high, odd point }

func (b *bucket) add(p point) {
	switch {
	case p.step == 0:
	case !finite(p.value):
		if b.odd.step == 0 {
			b.odd = p
		}
	case b.low.step == 0:
		b.low, b.high = p, p
	case p.value < b.low.value:
		b.low = p
	case p.value > b.high.value:
		b.high = p
	}
}

// curve is a metric's points, thinned to what a chart can show.
type curve struct {
	points []point
	// whole is the bucket of all the points.
	whole bucket
	// count is the last step. It counts the values that were reported, of which not all need have been stored.
	count int
}

// diverges reports whether any value is not finite.
func (c curve) diverges() bool { return c.whole.odd.step != 0 }

// readCurve has an even number of buckets, and doubles their width in steps whenever a point lies beyond them.
func readCurve(points Points, bucketCount int) (curve, error) {
	var c curve
	buckets := make([]bucket, bucketCount)
	var first, last point
	width := 1
	for reported, err := range points {
		if err != nil {
			return curve{}, err
		}
		last = point{reported.Step, valueOf(reported.Value)}
		if first.step == 0 {
			first = last
		}
		for ; (last.step-1)/width >= bucketCount; width *= 2 {
			widen(buckets)
		}
		buckets[max(0, last.step-1)/width].add(last)
		c.whole.add(last)
	}
	c.points, c.count = []point{first, last}, last.step
	for _, b := range buckets {
		c.points = append(c.points, b.low, b.high, b.odd)
	}
	c.points = slices.DeleteFunc(c.points, func(p point) bool { return p.step == 0 })
	slices.SortFunc(c.points, func(a, b point) int { return a.step - b.step })
	c.points = slices.CompactFunc(c.points, func(a, b point) bool { return a.step == b.step })
	return c, nil
}

// widen merges the buckets in pairs, which empties the second half.
func widen(buckets []bucket) {
	for i := range len(buckets) / 2 {
		merged, next := buckets[2*i], buckets[2*i+1]
		merged.add(next.low)
		merged.add(next.high)
		merged.add(next.odd)
		buckets[i] = merged
	}
	clear(buckets[len(buckets)/2:])
}

// valueOf is NaN for what is not a number.
func valueOf(v spec.MetricValue) float64 {
	if f, ok := v.Float(); ok {
		return f
	}
	return math.NaN()
}
