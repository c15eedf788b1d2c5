package spec

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const (
	maxParameters = 200
	maxListValues = 10_000
)

// boundPattern has lengths that keep every bound, and the difference of any two, well within a float64.
var boundPattern = lazy.Regexp(`^[+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?0?\d{1,2})?$`)

func (c *checker) parameters(at string, parameters []Parameter) {
	c.require(len(parameters) > 0, at, "needs at least one parameter")
	c.require(len(parameters) <= maxParameters, at, "has %d parameters; the limit is %d", len(parameters), maxParameters)
	seen := map[string]bool{}
	for i, p := range parameters {
		field := item(at, i)
		c.uniqueName(field+".name", p.Name, seen)
		c.require(!strings.ContainsAny(p.Name, "{}"), field+".name", "%q must hold no braces", p.Name)
		switch p.ParameterType {
		case ParameterInt, ParameterDouble:
			c.boundedSpace(field+".feasibleSpace", p.ParameterType, p.FeasibleSpace)
		case ParameterDiscrete, ParameterCategorical:
			c.listedSpace(field+".feasibleSpace", p.ParameterType, p.FeasibleSpace)
		default:
			c.require(false, field+".parameterType", "must be int, double, discrete or categorical, not %q", p.ParameterType)
		}
	}
}

func (c *checker) boundedSpace(at string, kind ParameterType, s FeasibleSpace) {
	c.require(len(s.List) == 0, at+".list", "is for discrete and categorical parameters; %s takes min and max", kind)
	low, high, step := c.bound(at+".min", kind, s.Min), c.bound(at+".max", kind, s.Max), c.bound(at+".step", kind, cmp.Or(s.Step, "1"))
	c.require(low.Cmp(high) <= 0, at+".max", "%s is less than min, %s", s.Max, s.Min)
	c.require(step.Sign() > 0, at+".step", "must be more than zero, not %s", s.Step)
	c.require(slices.Contains([]Distribution{"", Uniform, LogUniform, Normal, LogNormal}, s.Distribution),
		at+".distribution", "must be uniform, logUniform, normal or logNormal, not %q", s.Distribution)
	c.require(low.Sign() > 0 || s.Distribution != LogUniform && s.Distribution != LogNormal, at+".min", "must be more than zero for %s, not %s", s.Distribution, s.Min)
}

// bound returns a number of a feasible space, or zero for a bad one.
func (c *checker) bound(at string, kind ParameterType, text string) *big.Rat {
	c.require(text != "", at, "is missing")
	number := new(big.Rat)
	if boundPattern().MatchString(text) {
		number.SetString(text)
	} else {
		c.require(false, at, "%.60q is not a number such as 10, 0.5 or 1e-4", text)
	}
	if nearest, _ := number.Float64(); kind == ParameterInt {
		c.require(number.IsInt(), at, "must be a whole number for an int parameter, not %s", text)
		c.require(math.Abs(nearest) <= math.MaxUint64, at, "%s is too large for an int parameter", text)
	}
	return number
}

func (c *checker) listedSpace(at string, kind ParameterType, s FeasibleSpace) {
	for _, field := range [][2]string{{"min", s.Min}, {"max", s.Max}, {"step", s.Step}} {
		c.require(field[1] == "", at+"."+field[0], "is for int and double parameters; %s takes a list", kind)
	}
	c.require(s.Distribution == "" || s.Distribution == Uniform, at+".distribution", "must be uniform for a list, not %q", s.Distribution)
	c.require(len(s.List) > 0, at+".list", "needs at least one value")
	c.require(len(s.List) <= maxListValues, at+".list", "has %d values; the limit is %d", len(s.List), maxListValues)
	seen := map[string]bool{}
	for i, value := range s.List {
		c.text(item(at+".list", i), value)
		c.require(!seen[value], item(at+".list", i), "%q is given twice", value)
		seen[value] = true
	}
}
