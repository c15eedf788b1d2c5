package search

import (
	"math"
	"math/rand/v2"

	"github.com/c-bata/goptuna/sobol"

	"github.com/substorm-dev/substorm/framework/spec"
)

// sequence is Sobol's, whose points fill a space more evenly than random ones do.
type sequence struct {
	*problem
	engine *sobol.Engine
	// point is the one at index, not scrambled.
	point []float64
	index int
}

func newSobol(p *problem, _ *settings) algorithm {
	s := &sequence{problem: p}
	return s.suggest
}

func (s *sequence) suggest(trials []spec.Trial) ([]string, error) {
	index := max(0, len(trials)-s.given)
	if s.engine == nil || index < s.index {
		// The engine leaves out the sequence's first point, which is the origin.
		s.engine, s.point, s.index = sobol.NewEngine(uint32(len(s.axes))), make([]float64, len(s.axes)), 0
	}
	for ; s.index < index; s.index++ {
		s.point = s.engine.Draw()
	}
	values, keys := make([]string, len(s.axes)), s.stream(math.MinInt)
	for i := range values {
		values[i] = s.axes[i].At(scramble(s.point[i], keys.Uint64()))
	}
	return values, nil
}

// scramble flips each binary digit of a position by a coin that the key and the digits before it decide (Owen, 1995).
// Points that lay in different halves, quarters and so on still do.
func scramble(position float64, key uint64) float64 {
	const digits = 32
	plain := uint64(position * (1 << digits))
	scrambled := plain
	for digit := range digits {
		before := (1<<digits | plain) >> (digit + 1) // the leading 1 tells 0 from 00
		coins := rand.NewPCG(key, before*0x9e3779b97f4a7c15)
		scrambled ^= coins.Uint64() >> 63 << digit
	}
	return (float64(scrambled) + 0.5) / (1 << digits)
}
