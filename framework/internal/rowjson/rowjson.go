// Package rowjson is the durable stores' decoder. It is apart from package rows so that a
// program with only the memory store does not link it.
package rowjson

import (
	"github.com/go-json-experiment/json"
	v1 "github.com/go-json-experiment/json/v1"
)

// The errors of encoding/json would take a second pass over every row.
var options = json.JoinOptions(v1.DefaultOptionsV1(), v1.ReportErrorsWithLegacySemantics(false))

// Unmarshal gives the values that encoding/json would, two or three times as fast. Unlike
// some quicker decoders, it leaves no spare room in the maps and slices that a controller goes on to hold.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, options) }
