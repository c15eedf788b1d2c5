package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// Cores is an amount of CPU. A spec file writes it as a Kubernetes quantity: 2, 0.5 or 500m.
type Cores float64

// Bytes is an amount of memory or disk. A spec file writes it as a Kubernetes
// quantity: 256Mi, 1.5Gi or 2G.
type Bytes int64

// Units of Bytes.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var quantityPattern = lazy.Regexp(`^([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[mkMGTPE])?$`)

var quantityUnits = map[string]*big.Rat{
	"": big.NewRat(1, 1), "m": big.NewRat(1, 1000),
	"k": big.NewRat(1e3, 1), "M": big.NewRat(1e6, 1), "G": big.NewRat(1e9, 1),
	"T": big.NewRat(1e12, 1), "P": big.NewRat(1e15, 1), "E": big.NewRat(1e18, 1),
	"Ki": big.NewRat(1<<10, 1), "Mi": big.NewRat(1<<20, 1), "Gi": big.NewRat(1<<30, 1),
	"Ti": big.NewRat(1<<40, 1), "Pi": big.NewRat(1<<50, 1), "Ei": big.NewRat(1<<60, 1),
}

// parseQuantity reads a positive quantity exactly. Zero is refused because in Go it means "not set".
func parseQuantity(text, examples string) (*big.Rat, error) {
	parts := quantityPattern().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return nil, fmt.Errorf("%q is not a quantity such as %s", text, examples)
	}
	value, ok := new(big.Rat).SetString(parts[1])
	if !ok || value.Sign() <= 0 {
		return nil, fmt.Errorf("must be more than zero, not %s", text)
	}
	return value.Mul(value, quantityUnits[parts[2]]), nil
}

// UnmarshalText reads a quantity.
func (c *Cores) UnmarshalText(text []byte) error {
	// Every stored spec has this form, for which exact arithmetic would give the same, slowly.
	if len(text) <= 30 && len(bytes.Trim(text, "0123456789.")) == 0 {
		if cores, err := strconv.ParseFloat(string(text), 64); err == nil && cores > 0 {
			*c = Cores(cores)
			return nil
		}
	}
	value, err := parseQuantity(string(text), "2, 0.5 or 500m")
	if err != nil {
		return err
	}
	cores, _ := value.Float64()
	*c = Cores(cores)
	return nil
}

// UnmarshalJSON reads a quantity, quoted or not.
func (c *Cores) UnmarshalJSON(data []byte) error { return unmarshalQuantity(data, c.UnmarshalText) }

// UnmarshalText reads a quantity, rounding up to a whole byte.
func (b *Bytes) UnmarshalText(text []byte) error {
	if whole, ok := wholeUnits(string(text)); ok {
		*b = whole
		return nil
	}
	value, err := parseQuantity(string(text), "256Mi, 1.5Gi or 2G")
	if err != nil {
		return err
	}
	if number, ok := strings.CutSuffix(strings.TrimSpace(string(text)), "m"); ok {
		return fmt.Errorf("%s means thousandths of a byte; did you mean %sMi?", text, number)
	}
	if !value.IsInt() && strings.Trim(string(text), "0123456789. ") == "" {
		return fmt.Errorf("%s has no unit, so it counts bytes; did you mean %[1]sGi?", text)
	}
	whole, rest := new(big.Int).QuoRem(value.Num(), value.Denom(), new(big.Int))
	if rest.Sign() != 0 {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		return fmt.Errorf("%s is too large", text)
	}
	*b = Bytes(whole.Int64())
	return nil
}

// wholeUnits reads what Bytes.String writes, without exact arithmetic, which took a third of the time to decode a stored spec.
func wholeUnits(text string) (_ Bytes, ok bool) {
	suffix := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, suffix), 10, 64)
	unit := quantityUnits[suffix]
	if err != nil || n == 0 || len(text) > 30 || unit == nil || !unit.IsInt() {
		return 0, false
	}
	size := unit.Num().Int64()
	return Bytes(n * size), n <= math.MaxInt64/size
}

// UnmarshalJSON reads a quantity, quoted or not.
func (b *Bytes) UnmarshalJSON(data []byte) error { return unmarshalQuantity(data, b.UnmarshalText) }

// MarshalText writes String.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// String uses the largest unit that loses nothing, so that 2Gi and 2G both read as they were written.
func (b Bytes) String() string {
	for _, unit := range []string{"Pi", "P", "Ti", "T", "Gi", "G", "Mi", "M", "Ki", "k"} {
		if size := Bytes(quantityUnits[unit].Num().Int64()); b != 0 && b%size == 0 {
			return strconv.FormatInt(int64(b/size), 10) + unit
		}
	}
	return strconv.FormatInt(int64(b), 10)
}

func unmarshalQuantity(data []byte, parse func([]byte) error) error {
	if string(data) == "null" {
		return nil
	}
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return parse(data)
	}
	if len(data) > 1 && !bytes.Contains(data, []byte(`\`)) {
		return parse(data[1 : len(data)-1])
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return err
	}
	return parse([]byte(text))
}
