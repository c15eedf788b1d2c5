package yamldoc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func asJSON(nodes []*Node) (text string) {
	for _, n := range nodes {
		text += string(n.JSON()) + "\n"
	}
	return text
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"%YAML 1.2\n---\na: &x {b: [1.10, ~, '“c”']}\n\t# note\nd:\n  <<: *x\n  e: |\n    f\u2028\n...\n- ! x",
		"// top\n{\"a\": [1,], /* x */ \"b\": \"\\ud83d\\ude00\"}\n{\"c\": null}",
		"a: >-\n  x\n\n  y\n? b\n: \"\\x41\\\n  z\"\nc: {d: x,y}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		nodes, err := Parse(strings.NewReader(text))
		if err != nil {
			if e, ok := errors.AsType[*Error](err); !ok || e.Line < 0 || e.Line > 1+strings.Count(text, "\n")+strings.Count(text, "\r") {
				t.Fatalf("%q does not point into the file", err)
			}
			return
		}
		want := asJSON(nodes)
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00\ufffd\ufeff") {
			saved := inUTF16("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), binary.LittleEndian)
			if got := asJSON(parse(t, saved)); got != want {
				t.Fatalf("saved on Windows it is %s, and otherwise %s", got, want)
			}
		}
		for _, n := range nodes {
			if n.Kind == Map && asJSON(parse(t, string(n.JSON()))) != asJSON([]*Node{n}) {
				t.Fatalf("%s does not read back", n.JSON())
			}
		}
	})
}

// showJSON is show, with sorted keys, for what encoding/json has read.
func showJSON(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case []any:
		for _, item := range value {
			parts = append(parts, showJSON(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, key+"="+showJSON(value[key]))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return strconv.Quote(fmt.Sprint(value))
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"b": [1.10, -0, 1e400, true, null], "a": "//,] \/\u0000\ud83d\ude00"}`)
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(`{"a":[` + text + "]}")
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		var want any
		if !json.Valid(data) || !utf8.Valid(data) || decoder.Decode(&want) != nil {
			return
		}
		nodes, err := Parse(bytes.NewReader(data))
		if err != nil {
			if !slices.ContainsFunc([]string{"duplicate key", "surrogate", "the limit"}, func(s string) bool { return strings.Contains(err.Error(), s) }) {
				t.Fatalf("valid JSON is refused: %v", err)
			}
			return
		}
		if got := show(parse(t, string(nodes[0].JSON()))...); got != showJSON(want) {
			t.Fatalf("got %s; encoding/json gives %s", got, showJSON(want))
		}
	})
}

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"-3.0", "1e3", "1_000", "0x10", "019", "010", ".5", "9223372036854775808", "1e-999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, bare := &Node{Kind: Scalar, Text: text}, strings.ReplaceAll(strings.TrimSpace(text), "_", "")
		var whole int64
		var fraction float64
		wholeErr, fractionErr := Decode(Decoder{}, n, "", &whole), Decode(Decoder{}, n, "", &fraction)
		if want, err := strconv.ParseInt(text, 10, 64); err == nil && text == fmt.Sprint(want) && (wholeErr != nil || whole != want) {
			t.Fatalf("got %d, %v; want %d", whole, wholeErr, want)
		}
		if want, err := strconv.ParseFloat(bare, 64); err == nil && fractionErr == nil && fraction != want {
			t.Fatalf("got %v; strconv gives %v", fraction, want)
		}
		if wholeErr == nil && (fractionErr != nil || fraction != float64(whole)) {
			t.Fatalf("it is %d as a whole number, but otherwise %v, %v", whole, fraction, fractionErr)
		}
	})
}
