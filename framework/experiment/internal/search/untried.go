package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// tried has the combinations of the trials so far, whatever has become of them.
type tried struct {
	keys map[string]bool
	// trials is how many have been added.
	trials int
}

// key joins values with a byte that none can hold.
func key(values []string) string { return strings.Join(values, "\x00") }

func (t *tried) has(values []string) bool { return t.keys[key(values)] }

// remember adds the trials that are new since the last suggestion. A trial's values never change.
func (p *problem) remember(trials []spec.Trial) {
	if p.tried.keys == nil || len(trials) < p.tried.trials {
		p.tried = tried{keys: map[string]bool{}}
	}
	values := make([]string, len(p.axes))
	for ; p.tried.trials < len(trials); p.tried.trials++ {
		for i := range values {
			values[i] = p.value(&trials[p.tried.trials], i)
		}
		p.tried.keys[key(values)] = true
	}
}

// untriedNear returns values if no trial has had them, and otherwise others that lie as near as it can find.
func (p *problem) untriedNear(values []string, rng *rand.Rand) ([]string, error) {
	const tries = 200
	from, near := p.place(func(i int) string { return values[i] }), values
	for try := 0; try < tries && p.tried.has(near); try++ {
		reach := math.Pow(float64(try+1)/tries, 2)
		near = slices.Clone(values)
		for i := range near {
			if p.axes[i].Choices() == 0 {
				near[i] = p.axes[i].At(from[i] + reach*rng.NormFloat64())
			} else if rng.Float64() < reach {
				near[i] = p.axes[i].At(rng.Float64())
			}
		}
	}
	if !p.tried.has(near) {
		return near, nil
	}
	if p.combinations == math.MaxInt {
		return nil, ErrExhausted // its ranges are so narrow that a float has no more values in them
	}
	return p.untriedFrom(rng.IntN(p.combinations))
}

// untriedFrom returns the first combination that no trial has had, in a grid's order from the one that has an index.
func (p *problem) untriedFrom(index int) ([]string, error) {
	for range p.tried.trials + 1 {
		// The index is read as an odometer whose last wheel turns fastest.
		values, rest := make([]string, len(p.axes)), index
		for i := len(p.axes) - 1; i >= 0; i-- {
			count, _ := p.axes[i].Count()
			values[i], rest = p.axes[i].Nth(rest%count), rest/count
		}
		if !p.tried.has(values) {
			return values, nil
		}
		index++
	}
	return nil, ErrExhausted
}
