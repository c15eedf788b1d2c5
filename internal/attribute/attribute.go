// Package attribute knows how the value of an agent's attribute reaches Aurora.
package attribute

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

var number = regexp.MustCompile(`^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|0[xX][[:xdigit:]]+)$`)

// Scalar returns Aurora's spelling of a value that Mesos takes for a number, which is Java's: 1 becomes 1.0.
func Scalar(value string) (spelling string, isNumber bool) {
	if !number.MatchString(value) {
		return value, false
	}
	text := value
	if strings.ContainsAny(value, "xX") {
		text += "p0"
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return value, false
	}
	if size := math.Abs(x); size == 0 || size >= 1e-3 && size < 1e7 {
		return withFraction(strconv.FormatFloat(x, 'f', -1, 64)), true
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withFraction(digits) + "E" + strconv.Itoa(power), true
}

func withFraction(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}
