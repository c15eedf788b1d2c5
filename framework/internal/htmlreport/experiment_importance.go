package htmlreport

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The bounds of the results from which the parameters' importance is estimated.
const fewestForImportance, mostForImportance = 8, 1000

// importance shows how much of the trials' ranking each parameter explains.
func (s *study) importance() section {
	out := section{ID: "importance", Title: "Which parameters mattered"}
	if len(s.ranked) < fewestForImportance {
		out.Notes = []string{fmt.Sprintf("It takes %d trials with a result to tell.", fewestForImportance)}
		return out
	}
	shares := importanceOf(s.spec.Parameters, s.ranked)
	order := make([]int, len(shares))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(shares[b], shares[a]) })
	out.Table = &table{Header: []cell{{Text: "Parameter"}, {Class: "number", Text: "Importance"}, {Text: "To scale"}}}
	for _, i := range order {
		out.Table.Rows = append(out.Table.Rows, row{Cells: []cell{
			{Text: short(s.spec.Parameters[i].Name)},
			{Class: "number", Text: fmt.Sprintf("%.0f%%", 100*shares[i])},
			{Glyph: strings.Repeat("█", int(math.Round(20*shares[i])))},
		}})
	}
	out.Notes = []string{"A parameter's importance is the share of the differences in rank that it explains, among the values that were tried. " +
		"The rest is noise, or too fine for this many trials to show."}
	return out
}

// example is a trial as a position on each axis, and its rank.
type example struct {
	at   []float64
	rank float64
}

// forest grows regression trees with random cuts (Geurts et al., 2006). Each cut is chosen on some of the trials and credited
// with what it explains of the others, so a parameter gains nothing by chance, or by having settled along with one that matters.
type forest struct {
	axes      []space.Axis
	rng       *rand.Rand
	explained []float64 // by axis
}

// importanceOf returns a share from 0 to 1 for each parameter. It goes by ranks, lest one diverged trial decide all.
func importanceOf(parameters []spec.Parameter, ranked []*spec.Trial) []float64 {
	const trees, depth = 60, 6
	f := forest{axes: space.Axes(parameters), rng: rand.New(rand.NewPCG(1, 1)), explained: make([]float64, len(parameters))}
	examples, total := f.examples(ranked), 0.0
	for range trees {
		f.rng.Shuffle(len(examples), func(i, j int) { examples[i], examples[j] = examples[j], examples[i] })
		heldOut, seen := examples[:len(examples)/4], examples[len(examples)/4:]
		total += squaredError(heldOut, meanRank(seen))
		f.grow(seen, heldOut, depth)
	}
	for i, explained := range f.explained {
		f.explained[i] = 0
		if explained > 0 {
			f.explained[i] = min(explained/total, 1)
		}
	}
	return f.explained
}

func (f *forest) examples(ranked []*spec.Trial) (examples []example) {
	n, rank := min(len(ranked), mostForImportance), 0
	nth := func(i int) *spec.Trial { return ranked[i*len(ranked)/n] }
	for i := range n {
		if nth(i).Objective.Compare(nth(rank).Objective) != 0 {
			rank = i
		}
		e := example{at: make([]float64, len(f.axes)), rank: float64(rank)}
		for j := range f.axes {
			e.at[j], _ = f.axes[j].Position(nth(i).Assignment(f.axes[j].Name))
		}
		examples = append(examples, e)
	}
	return examples
}

// division parts the examples at a position of an axis, or on a list, into those that have one value and the rest.
type division struct {
	axis     int
	position float64
	isList   bool
}

func (d division) takes(e example) bool {
	return e.at[d.axis] == d.position || !d.isList && e.at[d.axis] < d.position
}

func (d division) apply(examples []example) (taken, left []example) {
	return slices.DeleteFunc(slices.Clone(examples), func(e example) bool { return !d.takes(e) }), slices.DeleteFunc(slices.Clone(examples), d.takes)
}

// gain is how much less the squared error is with a mean for each part. It is 0 if a part is too small to have a fair mean.
func (d division) gain(examples []example, mean float64) float64 {
	var n, excess float64
	for _, e := range examples {
		if d.takes(e) {
			n, excess = n+1, excess+e.rank-mean
		}
	}
	rest := float64(len(examples)) - n
	if min(n, rest) < 2 {
		return 0
	}
	return excess * excess * (1/n + 1/rest)
}

func (f *forest) grow(seen, heldOut []example, depth int) {
	if depth == 0 || len(heldOut) == 0 {
		return
	}
	const cutsPerAxis = 4
	mean, best, bestGain := meanRank(seen), division{}, 0.0
	for i := range cutsPerAxis * len(f.axes) {
		axis := i % len(f.axes)
		d := division{axis, seen[f.rng.IntN(len(seen))].at[axis], f.axes[axis].Choices() > 0}
		if gain := d.gain(seen, mean); gain > bestGain {
			best, bestGain = d, gain
		}
	}
	if bestGain == 0 {
		return
	}
	seenTaken, seenLeft := best.apply(seen)
	taken, left := best.apply(heldOut)
	f.explained[best.axis] += agreement(taken, mean, meanRank(seenTaken)) + agreement(left, mean, meanRank(seenLeft))
	f.grow(seenTaken, taken, depth-1)
	f.grow(seenLeft, left, depth-1)
}

// agreement is how far the examples bear out a move from one guess to another. For a true move it is what the squared
// error falls by. For one made by chance it is about 0, whereas that error would rise and cancel the true moves.
func agreement(examples []example, from, to float64) (sum float64) {
	for _, e := range examples {
		sum += (e.rank - from) * (to - from)
	}
	return sum
}

func meanRank(examples []example) (sum float64) {
	for _, e := range examples {
		sum += e.rank
	}
	return sum / float64(len(examples))
}

func squaredError(examples []example, guess float64) (sum float64) {
	for _, e := range examples {
		sum += (e.rank - guess) * (e.rank - guess)
	}
	return sum
}
