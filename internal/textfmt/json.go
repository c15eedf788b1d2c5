package textfmt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
)

// JSONWriter escapes the characters that JSON allows in a string and a terminal would act on.
// Each Write must hold whole characters.
type JSONWriter struct{ io.Writer }

func (w JSONWriter) Write(data []byte) (int, error) {
	if !slices.ContainsFunc(data, func(b byte) bool { return b >= 0x7f }) {
		return w.Writer.Write(data)
	}
	needsEscape := func(r rune) bool { return r >= 0x7f && Steers(r) }
	var safe []byte
	rest := data
	for i := bytes.IndexFunc(rest, needsEscape); i >= 0; i = bytes.IndexFunc(rest, needsEscape) {
		r, size := utf8.DecodeRune(rest[i:])
		safe, rest = fmt.Appendf(append(safe, rest[:i]...), `\u%04x`, r), rest[i+size:]
	}
	if safe != nil {
		rest = append(safe, rest...)
	}
	if _, err := w.Writer.Write(rest); err != nil {
		return 0, err
	}
	return len(data), nil
}

// NewJSONEncoder returns an encoder that writes through a JSONWriter, and leaves HTML's characters as they are.
func NewJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(JSONWriter{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

// WriteJSON writes an indented value through a JSONWriter.
func WriteJSON[T any](w io.Writer, value T) error {
	encoder := NewJSONEncoder(w)
	encoder.SetIndent("", JSONIndent)
	return encoder.Encode(value)
}

// JSONIndent is one level of WriteJSON's indentation.
const JSONIndent = "  "
