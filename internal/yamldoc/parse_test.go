package yamldoc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// show writes documents compactly, with each scalar quoted.
func show(nodes ...*Node) string {
	var parts []string
	for _, n := range nodes {
		switch n.Kind {
		case Null:
			parts = append(parts, "null")
		case Scalar:
			parts = append(parts, strconv.Quote(n.Text))
		case List:
			parts = append(parts, "["+show(n.Items...)+"]")
		case Map:
			var entries []string
			for _, e := range n.Entries {
				entries = append(entries, e.Key+"="+show(e.Value))
			}
			parts = append(parts, "{"+strings.Join(entries, " ")+"}")
		}
	}
	return strings.Join(parts, " ")
}

func parse(t *testing.T, text string) []*Node {
	t.Helper()
	nodes, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return nodes
}

func wantError(t *testing.T, err error, want ...string) {
	t.Helper()
	if _, ok := errors.AsType[*Error](err); !ok {
		t.Fatalf("got %v, want an *Error with %q", err, want)
	}
	for _, part := range want {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("got %q, want %q in it", err, part)
		}
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func inUTF32(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, r := range text {
		data = order.AppendUint32(data, uint32(r))
	}
	return string(data)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, clean := range []string{"a: |\n  é😀\n  x\nb: 1\n", "{\n\t\"a\":\n\t\"é😀\\nx\\n\",\n\t\"b\": 1}\n"} {
		for name, text := range map[string]string{
			"clean":            clean,
			"BOM":              "\ufeff" + clean,
			"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":               strings.ReplaceAll(clean, "\n", "\r"),
			"no final newline": strings.TrimSuffix(clean, "\n"),
			"UTF-16LE":         inUTF16("\ufeff"+clean, binary.LittleEndian),
			"UTF-16BE":         inUTF16("\ufeff"+clean, binary.BigEndian),
		} {
			nodes := parse(t, text)
			if got, want := show(nodes...), `{a="é😀\nx\n" b="1"}`; got != want || nodes[0].LineOf("b") != 4 {
				t.Errorf("%s: got %s with b on line %d, want %s with b on line 4", name, got, nodes[0].LineOf("b"), want)
			}
		}
	}
}

func TestParse(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"nothing", "", ""},
		{"empty documents", "---\n# none\n---\na: 1\n...\n---\n~\n--- {}\n---\nb: 2\n---", `{a="1"} {b="2"}`},
		{"directives", "%YAML 1.2\n---\na: 1\n...\n%YAML 1.1\n--- # next\nb: 2", `{a="1"} {b="2"}`},
		{"joined files with marks", "\ufeffa: 1\n---\n\ufeffb: 2", `{a="1"} {b="2"}`},
		{"dashes within a script", "a: |\n  ---\n  x\n---b: 1", `{a="---\nx\n" ---b="1"}`},
		{"scalars as written", "[1.10, 007, no, 0x10, 1e3, 2001-01-01, 12:30, True, !!str ~]", `["1.10" "007" "no" "0x10" "1e3" "2001-01-01" "12:30" "True" "~"]`},
		{"aliases", "a: &x [1]\nb: *x", `{a=["1"] b=["1"]}`},
		{"own keys win over merged, and earlier over later", "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", `{a={x="1" y="1"} b={y="2" z="2"} c={x="3" y="1" z="2"}}`},
		{"two merges with no key in common", "a: &a {x: 1}\nb: {<<: *a, <<: {y: 2}}", `{a={x="1"} b={x="1" y="2"}}`},
		{"comments with quotes", "a: it's # don't\nb: say 'x' # it's", `{a="it's" b="say 'x'"}`},
		{"a quoted merge key is a key", `a: {"<<": 1}`, `{a={<<="1"}}`},
		{"Unicode line separators are text", "a: x \u2028 y\nb: \"x\u0085y\u2029\"", `{a="x \u2028 y" b="x\u0085y\u2029"}`},
		{"a bang that is not first", "a: test ! -e x\nb: '! y'\nc: |\n  ! z", `{a="test ! -e x" b="! y" c="! z"}`},
		{"lines that only look empty", "\u00a0\na: x\n\t\n\t# note\nb: |\n  \u00a0\n\t\n  \t# text\n\u00a0 \nc: 'y'\n\t", `{a="x" b="\u00a0\n\n\t# text\n" c="y"}`},
		{"curly quotes and odd spaces that are text", "a: “Fast” run\nb: say “x”\nc: '“x”'\nd: 5\u00a0kg\ne: \"\u00a0\"\nf: |-\n  “x”", `{a="“Fast” run" b="say “x”" c="“x”" d="5\u00a0kg" e="\u00a0" f="“x”"}`},
		{"empty values within braces", "{a: x,é: , c: y, d: }", `{a="x" é=null c="y" d=null}`},
		{"JSON escapes", `{"a":"\/\ud83d\ude00\u00e9\ufffd"}`, `{a="/😀é�"}`},
		{"JSON numbers as written", `{"a":1.10,"b":12345678901234567890,"c":true,"d":null}`, `{a="1.10" b="12345678901234567890" c="true" d=null}`},
		{"JSON with comments and trailing commas", "// top\n{\"a\": [1,], /* \"x\" */ \"b\": \"//,]\", // end\n}", `{a=["1"] b="//,]"}`},
		{"JSON values in a row", "{\"a\":1}\n{\"b\":2}", `{a="1"} {b="2"}`},
		{"JSON beside YAML", "a: 1\n---\n# note\n{\"b\": \"\\/\"}\n--- {\"c\": \"\\/\"}", `{a="1"} {b="/"} {c="/"}`},
		{"YAML in braces", `{a: b, "c": http://x}`, `{a="b" c="http://x"}`},
	} {
		if got := show(parse(t, c.text)...); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for _, c := range []struct{ name, text, place, want string }{
		{"duplicate key", "a:\n  b: 1\n  b: 2", "line 3: a.b:", "the first is on line 2"},
		{"duplicate key in a later document", "a: 1\n---\n\nb: 1\n'b': 2", "line 5: b:", "the first is on line 4"},
		{"duplicate JSON key", "{\"a\": [{\"b\": 1,\n\"b\": 2}]}", "line 2: a[0].b:", "duplicate key"},
		{"placeholder", "a:\n  b: {{FC_TASK_INDEX}}", "line 2: a.b:", `write "{{FC_TASK_INDEX}}"`},
		{"placeholder in a list", "a: [echo, {{FC_TASK_INDEX}}]", "line 1: a[1]:", `write "{{FC_TASK_INDEX}}"`},
		{"placeholder before text", "a: 1\nb:\n  c: 1\n  d: {{FC_TASK_INDEX}}-x\ne: 1", "line 4:", "unquoted {"},
		{"placeholder after text in a list", "a: [echo,\n  b,\n  --rank={{FC_TASK_INDEX}},\n  c]", "line 3:", "unquoted {"},
		{"negated command", "é: ! grep -q error log", "line 1: é:", "put the value in quotes"},
		{"tag", "a: 1\nrack: !a", "line 2: rack:", "put the value in quotes"},
		{"binary", "a: !!binary eA==", "line 1: a:", "tag"},
		{"list as key", "[a]: 1", "line 1:", "a key must be text"},
		{"merge of a scalar", "a:\n  <<: 1", "line 2: a.<<:", "can merge only maps"},
		{"alias within its anchor", "a: &x\n  b: *x", "line 2: a.b:", "inside its own anchor"},
		{"unknown anchor", "a: 1\nb: 2\nc: *x\nd: 1", "line 3:", "an anchor must come first"},
		{"tab", "a:\n  b: 1\n\tc: 2", "line 3:", "not tabs"},
		{"bad indentation far from its block's start", "a:\n  b: 1\n  c:\n    d: 1\n   e: 2\nf: 1", "line 5:", "check the indentation"},
		{"colon in a command", "a: 1\nb: echo x: y", "line 2:", "in quotes"},
		{"open quote", "a: 1\nb: 'x\nc: 2\nd: 3", "line 2:", "the quotes"},
		{"open bracket", "a: 1\nb: [x,\n  y", "line 2:", "bracket on line 2"},
		{"backslash", "a: 1\nb: \"\\d\"", "line 2:", "backslash"},
		{"text after the document", "  a: 1\nb: 2", "line 2:", "check the indentation"},
		{"no-break space", "a:\u00a01\nb: 2", "line 2:", "no-break"},
		{"no-break space after a value", "a: 1\nb: x\u00a0", `line 2: b: in "x\u00a0"`, "no-break"},
		{"no-break space before a value", "a: \u00a0x", "line 1: a:", "no-break"},
		{"no-break space before a comment", "a: x\u00a0# note", "line 1: a:", "no-break"},
		{"indented with no-break spaces", "a:\n\u00a0 - b: 1\n\u00a0 - b: 2", "line 2:", "no-break"},
		{"curly quotes around a value", "a: 1\nb: “x y”", `line 2: b: in "“x y”"`, "straight ones"},
		{"curly quotes around a key", "a: 1\n‘b’: 2", "line 2:", "straight ones"},
		{"curly quotes around a comma", "a: [“x, y”]", "line 1: a[0]:", "straight ones"},
		{"curly quotes around a colon", "a: 1\nb: “x: y”", "line 2:", "the quotes"},
		{"curly quotes in JSON", "{\"a\": 1,\n\"b\": „x“}", "line 2:", "not valid JSON"},
		{"comma in a value within braces", "a: {é: x,y}", "line 1: a.é:", `a comma ends the value, before "y"`},
		{"comma and space in a value within braces", "a: {b: echo x, y é, c: 1}", "line 1: a.b:", "put the value in quotes"},
		{"decimal comma", "a: {cpu: 0,5}", "line 1: a.cpu:", "with a point"},
		{"tab after a dash", "a:\n-\tx", "line 2:", "not tabs"},
		{"UTF-16 added to UTF-8", "a: 1\n" + inUTF16("b: 2", binary.LittleEndian), "line 2:", "save the file as UTF-8"},
		{"fence", "```yaml\na: 1\n```", "line 1:", "Markdown"},
		{"Latin-1", "a: 1\nb: caf\xe9", "line 2:", "save the file as UTF-8"},
		{"cut UTF-16", inUTF16("\ufeffa: 1\nb: 2", binary.LittleEndian) + "x", "line 2:", "save the file as UTF-8"},
		{"UTF-16 without a mark", inUTF16("a: 1", binary.LittleEndian), "line 1:", "save the file as UTF-8"},
		{"UTF-32", inUTF32("\ufeffa: 1", binary.LittleEndian), "line 1:", "save the file as UTF-8"},
		{"anchor as a value", "a: 1\nb: &abc123\nc: 2", "line 2: b:", `"&abc123" for an anchor, which leaves no value; put it in quotes`},
		{"anchor as an item", "a: [x, &y]", "line 1: a[1]:", "put it in quotes"},
		{"comment within a word's quotes", `a: echo "run #1"`, "line 1: a:", "put the whole value in quotes"},
		{"comment within an item's quotes", "a:\n- --title='a # b'", "line 2: a[0]:", "put the whole value in quotes"},
		{"two merges of one key", "a: &a {x: 1}\nb: &b {x: 2}\nc:\n  <<: *a\n  <<: *b", "line 5: c.<<:", "write <<: [*first, *second]"},
		{"control character", "a: 1\nb: \x1b[0m", "line 2:", "U+001B"},
		{"JSON without a comma", "{\n\"a\": 1\n\"b\": 2\n}", "line 3:", "not valid JSON"},
		{"JSON cut short", "{\n\"a\": [1,\n2\n\n", "line 3:", "not valid JSON"},
		{"broken JSON with a comment", "{\"a\": x // why\n}", "line 1:", "not valid JSON"},
		{"half a surrogate pair", `{"a": "\ud83d"}`, "line 1: a:", "surrogate"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Parse(strings.NewReader(c.text))
			wantError(t, err, c.place, c.want)
		})
	}
}

func aliasBomb(leaf string, levels int) string {
	text := "a0: &a0 " + leaf + "\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

func nested(depth int, leaf string) string {
	return strings.Repeat("[", depth-1) + leaf + strings.Repeat("]", depth-1)
}

func TestLimits(t *testing.T) {
	slow.Test(t)
	padded := func(size int) string { return "a: 1\n#" + strings.Repeat("x", size-6) }
	aliased := func(depth int) string { return "- &a " + nested(30, "x") + "\n- " + nested(depth-30, "*a") }
	for _, c := range []struct{ name, within, past, want string }{
		{"size", padded(MaxBytes), padded(MaxBytes + 1), "4 MiB"},
		{"documents", strings.Repeat("---\na: 1\n", MaxDocuments), strings.Repeat("---\na: 1\n", MaxDocuments+1), "1000 documents"},
		{"YAML depth", nested(MaxDepth, "x"), nested(MaxDepth+1, "x"), "64 levels"},
		{"JSON depth", nested(MaxDepth, "1"), nested(MaxDepth+1, "1"), "64 levels"},
		{"depth through an alias", aliased(MaxDepth), aliased(MaxDepth + 1), "64 levels"},
		{"depth past the parser's own", "[]", strings.Repeat("[", 1<<20), "64 levels"},
		{"key", strings.Repeat("k", MaxKeyBytes) + ": 1", strings.Repeat("k", MaxKeyBytes+1) + ": 1", "512 bytes"},
		{"values through aliases", aliasBomb("x", 5), aliasBomb("x", 30), "500000 values"},
		{"text through aliases", aliasBomb(strings.Repeat("x", 10_000), 3), aliasBomb(strings.Repeat("x", 10_000), 4), "16 MiB"},
		{"values over all documents", strings.Repeat("---\n"+aliasBomb("x", 5), 4), strings.Repeat("---\n"+aliasBomb("x", 5), 5), "500000 values"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := Parse(strings.NewReader(c.within)); err != nil {
				t.Errorf("within the limit: %v", err)
			}
			_, err := Parse(strings.NewReader(c.past))
			wantError(t, err, c.want)
		})
	}
}

func TestTooManyValuesAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	slow.Test(t)
	for _, c := range [][2]string{{"[", "a,"}, {"k: &a !!seq [", "[a],"}, {`{"k":[`, "1,"}, {"{", "a: b,"}, {"", "-\n"}, {"", "a: b\n"}, {"", "? a\n"}} {
		text := c[0] + strings.Repeat(c[1], MaxValues+1)
		allocations := testing.AllocsPerRun(1, func() {
			_, err := Parse(strings.NewReader(text))
			wantError(t, err, "500000 values")
		})
		if allocations > 1000 {
			t.Errorf("%q took %v allocations", c, allocations)
		}
	}
}

func TestMarksWithinTextAreNotCountedAsValues(t *testing.T) {
	slow.Test(t)
	marks := "[" + strings.Repeat(",", MaxValues+1)
	for _, format := range []string{"a: x%s", "a: |\n  x\n\n  %s", "a: ['it''s\n  %s']", `{"a":"\"%s"}`, "a: [x] # %s", "- &a >-\n  %s"} {
		if _, err := Parse(strings.NewReader(fmt.Sprintf(format, marks))); err != nil {
			t.Errorf("%q: %v", format, err)
		}
	}
}

func TestTextThatYAMLTakesForSyntaxIsRefused(t *testing.T) {
	var into struct {
		Name string            `json:"name"`
		Env  map[string]string `json:"env"`
	}
	for _, text := range []string{"name: #general", "env:\n  A: #ff0000\n  B: x", "env:\n  A: |\n  B: x", "env:\n  A: >"} {
		wantError(t, Decode(Decoder{}, parse(t, text)[0], "", &into), "leaves no value; put it in quotes")
	}
	for _, text := range []string{"name: # none", "env: #none\nname: x #note", "env:\n  A:\n  #B: x\n  C: ~ #none"} {
		if err := Decode(Decoder{}, parse(t, text)[0], "", &into); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestAnEndlessInputIsNotReadPastTheLimit(t *testing.T) {
	var input endless
	_, err := Parse(&input)
	wantError(t, err, "larger than the limit")
	if input.read != MaxBytes+1 {
		t.Errorf("read %d bytes, want %d", input.read, MaxBytes+1)
	}
}

func TestPaths(t *testing.T) {
	root := parse(t, "# top\na:\n  b: 1\n  b.c: 2\n  none:\n  list:\n  - x\n  - k:\n      v\n")[0]
	for _, c := range []struct {
		path, value string
		line        int
	}{
		{"a.b", `"1"`, 3},
		{"a.b.c", `"2"`, 4},
		{"a.list[1].k", `"v"`, 8},
		{"a.list[0]", `"x"`, 7},
		{"a.none", "", 5},
		{"a.list[2].k", "", 6},
		{"a.bc", "", 2},
		{"z", "", 2},
	} {
		value := ""
		if n := root.Get(c.path); n != nil {
			value = show(n)
		}
		if line := root.LineOf(c.path); value != c.value || line != c.line {
			t.Errorf("%s: got %s on line %d, want %s on line %d", c.path, value, line, c.value, c.line)
		}
	}
}

func TestJSONDoesNotDependOnTheOrderOfKeys(t *testing.T) {
	if got, want := string(parse(t, "b: [{d: 1, c: 2}, 0]\na: x")[0].JSON()), `{"a":"x","b":[{"c":"2","d":"1"},"0"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
