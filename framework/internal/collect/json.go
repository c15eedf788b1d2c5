package collect

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"
)

const timestampKey = "timestamp"

// parseJSON passes over a line that does not begin like an object, since output has other lines too.
func (p *parser) parseJSON(line []byte, emit func(sample)) bool {
	if at(line, 0) != '{' {
		return true
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(line, &object) != nil && json.Unmarshal(quoteSpelt(line), &object) != nil {
		return false
	}
	stamp := jsonTime(unquoted(object[timestampKey]))
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if name == timestampKey || !p.keeps(name) {
			continue
		}
		if value, ok := wholeNumber(unquoted(object[name])); ok {
			emit(sample{name, name, value, stamp})
		}
	}
	return true
}

var stringOrSpelt = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[+-]?(?i:nan|inf(?:inity)?)\b`)

// quoteSpelt makes strings of the bare NaN and Infinity that Python writes, and JSON lacks.
func quoteSpelt(line []byte) []byte {
	return stringOrSpelt.ReplaceAllFunc(line, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return slices.Concat([]byte(`"`), token, []byte(`"`))
	})
}

// unquoted returns the content of a string, and any other value as it is.
func unquoted(value json.RawMessage) []byte {
	var text string
	if at(value, 0) != '"' || json.Unmarshal(value, &text) != nil {
		return value
	}
	return bytes.TrimSpace([]byte(text))
}

// jsonTime reads RFC 3339, or seconds since 1970 to the microsecond.
func jsonTime(text []byte) time.Time {
	value, ok := wholeNumber(text)
	if !ok {
		return timestamp(text)
	}
	if seconds, _ := value.Float(); math.Abs(seconds) < 1e12 {
		return storable(time.UnixMicro(int64(math.Round(seconds * 1e6))))
	}
	return time.Time{}
}
