// Package textfile reads small UTF-8 files however they were saved. It needs only the
// standard library, so that realis can use it.
package textfile

import (
	"errors"
	"strings"
)

// Files that were joined, as certificates often are, have a byte-order mark at the start of each.
var cleaner = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n")

// Decode returns a file's text with no byte-order mark, and with \n ending its lines.
func Decode(data []byte) (string, error) {
	text := string(data)
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return "", errors.New("the file is UTF-16; save it as UTF-8")
	}
	return cleaner.Replace(text), nil
}
