package yamldoc

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Files that were joined have a byte-order mark at the start of each.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns data as UTF-8, with \n ending its lines and no byte-order marks.
func decodeText(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", errorf(0, "", "%v", err)
	}
	text, wasUTF8 := lineEnds.Replace(string(decoded)), utf8.Valid(data)
	line := 1
	for _, r := range text {
		switch {
		case r == '\n':
			line++
		case r == 0 || r == utf8.RuneError && !wasUTF8:
			return "", errorf(line, "", "the text is neither UTF-8 nor UTF-16 with a byte-order mark; save the file as UTF-8")
		case r < ' ' && r != '\t':
			return "", errorf(line, "", `holds the control character %U; if it is wanted, write it as \u%04x within double quotes`, r, r)
		}
	}
	return text, nil
}
