// Package space lays each parameter of an Experiment out on the interval from 0 to 1.
//
// The layout follows the parameter's distribution, so a uniform draw of a position is a draw
// from that distribution, and an algorithm needs to know nothing of types, steps or scales.
package space

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Axis is the values of one parameter.
type Axis struct {
	Name string

	list  []string
	index map[string]int // of list

	low, high *big.Rat
	// step and count are nil for a continuous parameter.
	step  *big.Rat
	count *big.Int
	// Each value of a stepped parameter owns the step above it, so from and width take in one more.
	from, width, stride float64
	log, normal         bool
}

// Axes returns the axes of parameters that are valid.
func Axes(parameters []spec.Parameter) []Axis {
	axes := make([]Axis, len(parameters))
	for i, p := range parameters {
		if len(p.FeasibleSpace.List) > 0 {
			axes[i] = listed(p.FeasibleSpace.List)
		} else {
			axes[i] = bounded(p.ParameterType, p.FeasibleSpace)
		}
		axes[i].Name = p.Name
	}
	return axes
}

func listed(list []string) Axis {
	a := Axis{list: list, index: map[string]int{}, count: big.NewInt(int64(len(list)))}
	for i, value := range list {
		a.index[value] = i
	}
	return a
}

func bounded(kind spec.ParameterType, s spec.FeasibleSpace) Axis {
	a := Axis{
		low: exact(s.Min), high: exact(s.Max),
		log:    s.Distribution == spec.LogUniform || s.Distribution == spec.LogNormal,
		normal: s.Distribution == spec.Normal || s.Distribution == spec.LogNormal,
	}
	width := new(big.Rat).Sub(a.high, a.low)
	if kind == spec.ParameterInt || s.Step != "" || width.Sign() == 0 {
		a.step = exact(cmp.Or(s.Step, "1"))
		steps := new(big.Rat).Quo(width, a.step)
		a.count = new(big.Int).Quo(steps.Num(), steps.Denom())
		a.count.Add(a.count, big.NewInt(1))
		width.SetInt(a.count).Mul(width, a.step)
		a.stride = nearest(a.step)
	}
	a.from, a.width = nearest(a.low), nearest(width)
	return a
}

func exact(text string) *big.Rat {
	number, _ := new(big.Rat).SetString(text)
	return number
}

func nearest(number *big.Rat) float64 {
	f, _ := number.Float64()
	return f
}

// Choices returns the length of a discrete or categorical parameter's list, and 0 for another.
func (a *Axis) Choices() int { return len(a.list) }

// Count returns the number of values, and false if the parameter is continuous. It stops at math.MaxInt.
func (a *Axis) Count() (int, bool) {
	if a.count == nil {
		return 0, false
	}
	if a.count.Cmp(big.NewInt(math.MaxInt)) > 0 {
		return math.MaxInt, true
	}
	return int(a.count.Int64()), true
}

// Combinations returns the size of a space. It is math.MaxInt for one that is larger, or has a continuous parameter.
func Combinations(axes []Axis) int {
	n := 1
	for i := range axes {
		count, stepped := axes[i].Count()
		if !stepped || n > math.MaxInt/count {
			return math.MaxInt
		}
		n *= count
	}
	return n
}

// Span returns the distance between the bounds, or between their logarithms.
func (a *Axis) Span() float64 {
	if a.log {
		return math.Log1p(a.width / a.from)
	}
	return a.width
}

// Nth returns value number i, from 0, of a parameter that is not continuous.
func (a *Axis) Nth(i int) string {
	if a.list != nil {
		return a.list[i]
	}
	return a.stepped(big.NewInt(int64(i)))
}

func (a *Axis) stepped(steps *big.Int) string {
	value := new(big.Rat).SetInt(steps)
	return decimal(value.Mul(value, a.step).Add(value, a.low))
}

// decimal writes all the digits of a number, with no exponent, which not every program reads.
func decimal(number *big.Rat) string {
	places, _ := number.FloatPrec()
	return number.FloatString(places)
}

// A normal distribution has its bounds three deviations from its centre, and is cut off there.
const deviations = 3

var withinBounds = math.Erf(deviations / math.Sqrt2)

// At returns the value at a position. It is always within the bounds and on the step.
func (a *Axis) At(position float64) string {
	position = min(max(position, 0), 1)
	if a.list != nil {
		return a.list[min(int(position*float64(len(a.list))), len(a.list)-1)]
	}
	offset := a.offset(position)
	if a.step == nil {
		return a.continuous(position, offset)
	}
	steps, _ := big.NewFloat(offset / a.stride).Int(nil)
	if position == 1 || steps.Cmp(a.count) >= 0 {
		steps.Sub(a.count, big.NewInt(1))
	}
	return a.stepped(steps)
}

// offset returns how far above the lower bound a position lies.
func (a *Axis) offset(position float64) float64 {
	if a.normal && position > 0 {
		position = max(0, 0.5+math.Erfinv((2*position-1)*withinBounds)*math.Sqrt2/(2*deviations))
	}
	if a.log {
		return a.from * math.Expm1(position*a.Span())
	}
	return position * a.width
}

// digits is how many significant digits a continuous value has, if its range is not narrow beside it.
const digits = 7

func (a *Axis) continuous(position, offset float64) string {
	near := a.from + offset
	further := max(0, math.Ceil(math.Log10(math.Abs(near)/a.width)))
	value := exact(strconv.FormatFloat(near, 'e', min(digits+int(further), 17)-1, 64))
	switch {
	case position == 0 || value.Cmp(a.low) < 0:
		value = a.low
	case position == 1 || value.Cmp(a.high) > 0:
		value = a.high
	}
	return decimal(value)
}

// Position is the inverse of At: it returns the middle of the positions that give a value, and false for no value of the parameter.
func (a *Axis) Position(value string) (float64, bool) {
	if a.list != nil {
		i, ok := a.index[value]
		return (float64(i) + 0.5) / float64(len(a.list)), ok
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
	if err != nil || math.IsNaN(number) {
		return 0, false
	}
	offset := number - a.from
	return (a.position(offset) + a.position(offset+a.stride)) / 2, true
}

// Snap returns about the Position of the value At a position, in far less time.
func (a *Axis) Snap(position float64) float64 {
	position = min(max(position, 0), 1)
	if n := float64(len(a.list)); n > 0 {
		return (min(math.Floor(position*n), n-1) + 0.5) / n
	}
	if a.step == nil {
		return position
	}
	offset := min(math.Floor(a.offset(position)/a.stride)*a.stride, a.width-a.stride)
	return (a.position(offset) + a.position(offset+a.stride)) / 2
}

// Spell returns a value that the parameter [Holds] as At would write it, so that equal numbers are equal text.
func (a *Axis) Spell(value string) string {
	if a.list != nil {
		return value
	}
	number := new(big.Rat)
	if whole, ok := new(big.Int).SetString(value, 10); ok {
		number.SetInt(whole)
	} else {
		x, _ := strconv.ParseFloat(value, 64)
		number = exact(strconv.FormatFloat(x, 'e', -1, 64))
	}
	if a.step == nil {
		return decimal(number)
	}
	steps := number.Quo(number.Sub(number, a.low), a.step)
	return a.stepped(exact(steps.FloatString(0)).Num())
}

func (a *Axis) position(offset float64) float64 {
	offset = min(max(offset, 0), a.width)
	position := offset / a.width
	if a.log {
		position = math.Log1p(offset/a.from) / a.Span()
	}
	if a.normal {
		position = (math.Erf((position-0.5)*2*deviations/math.Sqrt2)/withinBounds + 1) / 2
	}
	return min(max(position, 0), 1)
}
