package search

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

// observation is a loss at a place.
type observation struct {
	at   place
	loss float64
}

// shape is what a Gaussian process takes the objective to be like. All are logarithms: the
// first three are named below, and the rest are the distances along each axis over which the objective changes.
type shape []float64

const (
	signalOf = iota // the variance of the objective
	noiseOf         // the variance of the noise, as a share of that
	bendOf          // see warp
	lengthsOf
)

// belief is a normal prior of one number of a shape, and its bounds.
type belief struct{ mean, deviation, low, high float64 }

func beliefs(axes int) []belief {
	// Points lie further apart in more dimensions, and so the lengths grow (Hvarfner et al., 2024).
	length := belief{math.Log(0.3 * math.Sqrt(float64(axes))), 1, math.Log(0.02), math.Log(50)}
	first := []belief{signalOf: {0, 1.5, -3, 6}, noiseOf: {-7, 4, -16, 2}, bendOf: {0, 2, math.Log(0.05), 5}}
	return append(first, slices.Repeat([]belief{length}, axes)...)
}

// hugeLoss is about the largest that can be squared.
const hugeLoss = 1e150

// warp returns the losses on a scale that suits a Gaussian process, with mean 0 and deviation 1, and the logarithm of how much that stretches them.
// The scale is linear up to bend times the median's distance from the best, and logarithmic beyond, so a diverged trial does not flatten the rest.
func warp(seen []observation, bend float64) (warped []float64, stretch float64) {
	warped = make([]float64, len(seen))
	for i, o := range seen {
		warped[i] = min(max(o.loss, -hugeLoss), hugeLoss)
	}
	floats.AddConst(-floats.Min(warped), warped)
	above := slices.DeleteFunc(slices.Sorted(slices.Values(warped)), func(gap float64) bool { return gap == 0 })
	if len(above) == 0 {
		return warped, 0
	}
	for i, gap := range warped {
		warped[i] = math.Log(bend + min(gap/above[(len(above)-1)/2], 1e9))
		stretch -= warped[i]
	}
	mean, deviation := stat.PopMeanStdDev(warped, nil)
	floats.AddConst(-mean, warped)
	floats.Scale(1/deviation, warped)
	return warped, stretch - float64(len(warped))*math.Log(deviation)
}

// kernel is Matérn's, with ν = 5/2. It gives the correlation of the objective at two places.
type kernel struct {
	isList []bool
	// weights are the inverse squares of the lengths.
	weights []float64
}

func (p *problem) whichAreLists() []bool {
	isList := make([]bool, len(p.axes))
	for i := range p.axes {
		isList[i] = p.axes[i].Choices() > 0
	}
	return isList
}

func newKernel(isList []bool, s shape) kernel {
	k := kernel{isList, make([]float64, len(isList))}
	for i := range k.weights {
		k.weights[i] = math.Exp(-2 * s[lengthsOf+i])
	}
	return k
}

// along is an axis's part of the squared distance of two places.
func (k kernel) along(axis int, a, b place) float64 {
	gap := a[axis] - b[axis]
	if gap != 0 && k.isList[axis] {
		gap = 1
	}
	return gap * gap * k.weights[axis]
}

// between also returns the slope which, times along, is the derivative by the logarithm of that axis's length.
func (k kernel) between(a, b place) (correlation, slope float64) {
	squared := 0.0
	for axis := range a {
		squared += k.along(axis, a, b)
	}
	r := math.Sqrt(5 * squared)
	decay := math.Exp(-r)
	return (1 + r + r*r/3) * decay, 5.0 / 3 * (1 + r) * decay
}

// fitShape returns the likeliest shape. It climbs by the gradient's signs (Riedmiller and Braun, 1993), which takes a fixed time.
func fitShape(isList []bool, seen []observation) shape {
	const rounds = 25
	priors := beliefs(len(isList))
	s, strides, previous := make(shape, len(priors)), slices.Repeat([]float64{0.4}, len(priors)), make([]float64, len(priors))
	for i, prior := range priors {
		s[i] = prior.mean
	}
	for range rounds {
		for i, slope := range likelihoodGradient(isList, s, seen) {
			prior := priors[i]
			slope -= (s[i] - prior.mean) / (prior.deviation * prior.deviation)
			switch {
			case slope*previous[i] < 0:
				strides[i], previous[i] = strides[i]/2, 0
				continue
			case slope*previous[i] > 0:
				strides[i] = min(1.2*strides[i], 1.5)
			}
			s[i], previous[i] = min(max(s[i]+math.Copysign(strides[i], slope), prior.low), prior.high), slope
		}
	}
	return s
}

// likelihoodGradient is that of the logarithm of the marginal likelihood (Rasmussen and Williams, 2006, section 5.4).
func likelihoodGradient(isList []bool, s shape, seen []observation) []float64 {
	n, k, signal, noise := len(seen), newKernel(isList, s), math.Exp(s[signalOf]), math.Exp(s[noiseOf])
	correlations, slopes := mat.NewSymDense(n, nil), mat.NewSymDense(n, nil)
	for i := range n {
		correlations.SetSym(i, i, 1+noise)
		for j := range i {
			correlation, slope := k.between(seen[i].at, seen[j].at)
			correlations.SetSym(j, i, correlation)
			slopes.SetSym(j, i, slope)
		}
	}
	gradient := make([]float64, len(s))
	var factor mat.Cholesky
	var inverse mat.SymDense
	if !factor.Factorize(correlations) || factor.InverseTo(&inverse) != nil {
		gradient[noiseOf] = math.MaxFloat32 // more noise makes the matrix regular
		return gradient
	}
	solve := func(bend float64) (weights *mat.VecDense, misfit, stretch float64) {
		warped, stretch := warp(seen, math.Exp(bend))
		values, weights := mat.NewVecDense(n, warped), mat.NewVecDense(n, nil)
		weights.MulVec(&inverse, values)
		return weights, mat.Dot(weights, values) / signal, stretch
	}
	const nudge = 1e-3
	weights, misfit, stretch := solve(s[bendOf])
	_, nudgedMisfit, nudgedStretch := solve(s[bendOf] + nudge)
	gradient[bendOf] = (nudgedStretch - stretch - (nudgedMisfit-misfit)/2) / nudge
	gradient[signalOf] = (misfit - float64(n)) / 2
	for i := range n {
		pull := func(j int) float64 { return weights.AtVec(i)*weights.AtVec(j)/signal - inverse.At(j, i) }
		gradient[noiseOf] += pull(i) * noise / 2
		for j := range i {
			both := pull(j) * slopes.At(j, i)
			for axis := range isList {
				gradient[lengthsOf+axis] += both * k.along(axis, seen[i].at, seen[j].at)
			}
		}
	}
	return gradient
}

// process is a Gaussian process. It keeps the rows of a Cholesky factor, so that places can be added one at a time.
type process struct {
	kernel
	signal float64
	places []place
	rows   [][]float64
	// whitened are the values at the places, solved by the factor.
	whitened, scratch []float64
}

// predict returns the mean and the deviation of the objective at a place, without noise.
func (g *process) predict(at place) (mean, deviation float64) {
	solved := g.scratch[:0]
	for i, row := range g.rows {
		correlation, _ := g.between(at, g.places[i])
		solved = append(solved, (correlation-floats.Dot(row[:i], solved))/row[i])
	}
	g.scratch = solved
	return floats.Dot(solved, g.whitened), math.Sqrt(g.signal * max(1-floats.Dot(solved, solved), 1e-12))
}

// add takes in a value. Its noise is a variance, as a share of the signal's.
func (g *process) add(at place, value, noise float64) {
	mean, deviation := g.predict(at)
	diagonal := math.Sqrt(deviation*deviation/g.signal + noise)
	g.places, g.rows = append(g.places, at), append(g.rows, append(slices.Clone(g.scratch), diagonal))
	g.whitened = append(g.whitened, (value-mean)/diagonal)
}
