package docs

import (
	"go/parser"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var comment = regexp.MustCompile(`(^|\s)//.*`)

// statements returns the lines of Go code without comments or spacing.
func statements(code string) (lines []string) {
	for line := range strings.Lines(code) {
		if line = strings.Join(strings.Fields(comment.ReplaceAllString(line, "")), ""); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// holds reports whether function has the lines of shown in their order. It may
// have others between them, such as the error checks that a page leaves out.
func holds(function, shown []string) bool {
	for _, line := range function {
		if len(shown) > 0 && line == shown[0] {
			shown = shown[1:]
		}
	}
	return len(shown) == 0
}

func TestGoCodeIsThatOfATestOrAnExample(t *testing.T) {
	var functions, programs [][]string
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, _ fs.DirEntry, err error) error {
		program := strings.HasPrefix(path, "examples/") && strings.HasSuffix(path, ".go")
		if program {
			programs = append(programs, statements(read(t, path)))
		}
		if program || strings.HasSuffix(path, "example_test.go") || path == "docs/snippets_test.go" {
			for function := range strings.SplitSeq(read(t, path), "\nfunc ") {
				// An Example with no output is compiled and never run.
				if !strings.HasPrefix(function, "Example") || strings.Contains(function, "// Output:") {
					functions = append(functions, statements(function))
				}
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range blocksIn(t, "go") {
		if b.options["needs"] != "" {
			if _, err := parser.ParseExpr("func() {\n" + b.text + "\n}"); err != nil {
				t.Errorf("%s: %v", b.where, err)
			}
			continue
		}
		shown := statements(b.text)
		isProgram := slices.ContainsFunc(programs, func(p []string) bool { return slices.Equal(p, shown) })
		if !isProgram && !slices.ContainsFunc(functions, func(f []string) bool { return holds(f, shown) }) {
			t.Errorf("%s: no example program, Example or test in snippets_test.go has this code", b.where)
		}
	}
}
