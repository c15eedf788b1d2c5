package yamldoc

import (
	"encoding"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

func decodeScalar(n *Node, at place, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		if n.Kind == List || n.Kind == Map {
			return notText(n, at, "a string")
		}
		v.SetString(n.Text)
		return checkEaten(n, at)
	case v.Kind() == reflect.Bool:
		return decodeBool(n, at, v)
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return decodeNumber(n, at, v)
	}
	return errorf(at.line, at.path, "cannot be set from a file")
}

// notText reports a list or map where text was wanted, which is mostly text that lacked quotes.
func notText(n *Node, at place, wanted string) error {
	return errorf(at.line, at.path, `must be %s, not %s; text that holds ": " or starts with { or [ needs quotes`, wanted, n.describe())
}

func decodeTextual(n *Node, at place, u encoding.TextUnmarshaler, kind reflect.Kind) error {
	if n.Kind != Scalar {
		return at.wants("a single value", n)
	}
	if kind != reflect.String {
		if err := checkOctal(n.Text); err != nil {
			return at.wrap(err)
		}
	}
	return at.wrap(u.UnmarshalText([]byte(n.Text)))
}

func decodeBool(n *Node, at place, v reflect.Value) error {
	switch strings.ToLower(strings.TrimSpace(n.Text)) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return at.wants("true or false", n)
	}
	return nil
}

// maxNumber is a length that keeps a hostile number from costing time.
const maxNumber = 400

var (
	decimalNumber  = lazy.Regexp(`^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,4})?$`)
	prefixedNumber = lazy.Regexp(`^[+-]?0(?:x[[:xdigit:]]+|o[0-7]+|b[01]+)$`)
	groupedNumber  = lazy.Regexp(`^[+-]?\d+(?:_\d+)+(?:\.\d*)?$`)
	octalNumber    = lazy.Regexp(`^[+-]?0+[1-7][0-7]{1,18}$`)
)

// checkOctal refuses a number that YAML 1.1 and YAML 1.2 read differently.
func checkOctal(text string) error {
	if !octalNumber().MatchString(text) {
		return nil
	}
	decimal, _ := new(big.Int).SetString(text, 10)
	octal, _ := new(big.Int).SetString(text, 8)
	return fmt.Errorf("%s is %v to some YAML readers and %v to others; write it without the leading zero", text, decimal, octal)
}

func decodeNumber(n *Node, at place, v reflect.Value) error {
	wanted := "a whole number"
	if v.CanFloat() {
		wanted = "a number"
	}
	text := strings.TrimSpace(n.Text)
	if groupedNumber().MatchString(text) {
		text = strings.ReplaceAll(text, "_", "")
	}
	if err := checkOctal(text); err != nil {
		return at.wrap(err)
	}
	if len(text) > maxNumber || !decimalNumber().MatchString(text) && !prefixedNumber().MatchString(text) {
		return at.wants(wanted, n)
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok || !v.CanFloat() && !number.IsInt() {
		return at.wants(wanted, n)
	}
	if !setNumber(v, number) {
		return errorf(at.line, at.path, "%s is out of range", Quote(text))
	}
	return nil
}

// setNumber reports whether v can hold number.
func setNumber(v reflect.Value, number *big.Rat) bool {
	whole := number.Num()
	switch {
	case v.CanFloat():
		f, _ := number.Float64()
		v.SetFloat(f)
		return !math.IsInf(v.Float(), 0) && (v.Float() != 0 || number.Sign() == 0)
	case v.CanInt() && whole.IsInt64() && !v.OverflowInt(whole.Int64()):
		v.SetInt(whole.Int64())
	case v.CanUint() && whole.IsUint64() && !v.OverflowUint(whole.Uint64()):
		v.SetUint(whole.Uint64())
	default:
		return false
	}
	return true
}
