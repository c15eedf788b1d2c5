package collect

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/spec"
)

// maxValue has room for the largest float64 written out in full.
const maxValue = 400

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// at returns a byte, or 0 for one that text does not have.
func at(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func skipSign(text []byte, i int) int {
	if b := at(text, i); b == '+' || b == '-' {
		return i + 1
	}
	return i
}

func skipDigits(text []byte, i int) int {
	for isDigit(at(text, i)) {
		i++
	}
	return i
}

// number returns the longest number at the start of text, and its length, which is 0 if there is none.
func number(text []byte) (spec.MetricValue, int) {
	text = text[:min(len(text), 2*maxValue)]
	start := skipSign(text, 0)
	end := skipDigits(text, start)
	if at(text, end) == '.' {
		// A point with no digit after it ends a sentence, except in NumPy's 1.e-3.
		if after := skipDigits(text, end+1); after > end+1 || end > start && skipExponent(text, after) > after {
			end = after
		}
	}
	if end == start {
		return spelt(text, start)
	}
	end = skipExponent(text, end)
	if end > maxValue {
		return "", 0
	}
	return spec.MetricValue(text[:end]), end
}

func skipExponent(text []byte, i int) int {
	if b, digits := at(text, i), skipSign(text, i+1); (b == 'e' || b == 'E') && isDigit(at(text, digits)) {
		return skipDigits(text, digits)
	}
	return i
}

// spelt is number for one that has no digits, and whose sign ends at start.
func spelt(text []byte, start int) (spec.MetricValue, int) {
	for _, word := range [...]string{"nan", "infinity", "inf"} {
		switch end := start + len(word); {
		case end > len(text) || !bytes.EqualFold(text[start:end], []byte(word)):
		case word == "nan":
			return "NaN", end
		case text[0] == '-':
			return "-Inf", end
		default:
			return "+Inf", end
		}
	}
	return "", 0
}

// wholeNumber parses text that is one number and nothing else.
func wholeNumber(text []byte) (spec.MetricValue, bool) {
	value, n := number(text)
	return value, n > 0 && n == len(text)
}

// goesOn reports whether what follows a number makes it part of something else:
// 12ms, 1e, 0.5.3, 1,234, 3/10, 12:30, 2030-01-02.
func goesOn(rest []byte) bool {
	switch r, _ := utf8.DecodeRune(rest); r {
	case '.':
		next, _ := utf8.DecodeRune(rest[1:])
		return isWord(next)
	case ',', '\'', '/', ':', '-', '+', '^', '*':
		return isDigit(at(rest, 1))
	default:
		return isWord(r)
	}
}

// beganEarlier reports whether what comes before a number is itself the start of that number.
func beganEarlier(before []byte) bool {
	n := len(before)
	earlier, _ := utf8.DecodeLastRune(before[:max(0, n-1)])
	switch b := at(before, n-1); b {
	case '.':
		return earlier != '.' && !unicode.IsLetter(earlier)
	case '-', '+':
		exponent := (earlier == 'e' || earlier == 'E') && isDigit(at(before, n-3))
		return exponent || b == '-' && !isWord(earlier)
	case 'e', 'E':
		return isDigit(at(before, n-2))
	default:
		return isDigit(b)
	}
}
