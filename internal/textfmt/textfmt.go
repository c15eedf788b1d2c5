// Package textfmt writes text for people, the same way in a terminal, a page and a spreadsheet.
package textfmt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// colours matches the sequences that set a style or erase a line, which programs write even to a file.
var colours = regexp.MustCompile("\x1b\\[[0-9;:]*[mK]")

// Steers reports whether a terminal would act on r, or reorder text for it, rather than show it.
func Steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clean drops colours from text, and spells out all else that is not plain text, except the characters in keep.
func Clean(text, keep string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	if strings.Contains(text, "\x1b") {
		text = colours.ReplaceAllString(text, "")
	}
	var b strings.Builder
	b.Grow(len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || Steers(r) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// Span writes a duration with about two significant parts.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return d.Truncate(time.Second).String()
	case d < 2*day:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	}
	return fmt.Sprintf("%dd", d/day)
}

// Count writes a number with a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Shorten cuts text that comes from outside to a length that suits a summary.
func Shorten(text string) string {
	const most = 400
	if len(text) > most && utf8.RuneCountInString(text) > most {
		return string([]rune(text)[:most]) + "..."
	}
	return text
}

// OneLine is Shorten for text that may have several lines.
func OneLine(text string) string { return Shorten(strings.Join(strings.Fields(text), " ")) }

// TaskName writes a task's name, such as worker[3].
func TaskName(taskRole string, index int) string { return fmt.Sprintf("%s[%d]", taskRole, index) }

// OnHost writes " on HOST", or nothing if the host is not known.
func OnHost(host string) string {
	if host == "" {
		return ""
	}
	return " on " + Shorten(host)
}

// WithReason writes "TEXT: REASON", or only the text if there is no reason.
func WithReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}
