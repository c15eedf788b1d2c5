package project

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// api has a checkout's public packages by import path.
type api map[string]*types.Package

// loadAPI leaves out the generated bindings, which follow Aurora and the Thrift compiler.
func loadAPI(t *testing.T, dir string) api {
	t.Helper()
	list := exec.Command("go", "list", "-deps", "-export", "-f", "{{.ImportPath}}|{{.Name}}|{{.DepOnly}}|{{.Export}}", "./...")
	list.Dir, list.Stderr = dir, os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	compiled, packages := map[string]string{}, api{}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		path, name, isDependency, file := fields[0], fields[1], fields[2] == "true", fields[3]
		compiled[path] = file
		if isDependency || file == "" || name == "main" || name == "aurora" || strings.Contains(path+"/", "/internal/") {
			continue
		}
		packages[path], err = from.Import(path)
		if err != nil {
			t.Fatal(err)
		}
	}
	return packages
}

var (
	code = regexp.MustCompile("(?s)```go\n.*?```|`[^`\n]+`")
	// exported matches a name, with whatever qualifies it.
	exported = regexp.MustCompile(`(\w*\.)?\b([A-Z]\w*)`)
)

// manual is the code that a checkout shows its users: that of its pages, and its example programs.
type manual struct {
	// words has every exported identifier. It decides which methods are shown.
	words map[string]bool
	// shown has the names at the top of a package that it refers to.
	shown map[types.Object]bool
}

func readManual(t *testing.T, dir string, packages api) manual {
	t.Helper()
	return readCode(t, dir, packages, "README.md", "docs/*.md", "examples/*/*.go", "examples/internal/*/*.go")
}

func readCode(t *testing.T, dir string, packages api, patterns ...string) manual {
	t.Helper()
	m := manual{words: map[string]bool{}, shown: map[types.Object]bool{}}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text := string(content)
			if strings.HasSuffix(path, ".md") {
				text = strings.Join(code.FindAllString(text, -1), "\n")
			}
			m.read(text, packages)
		}
	}
	return m
}

// read takes in the code of one page or program. A name that stands alone, and that several
// packages have, is taken for that of each package which the same text uses as a qualifier.
func (m manual) read(text string, packages api) {
	for _, match := range exported.FindAllStringSubmatch(text, -1) {
		qualifier, name := match[1], match[2]
		m.words[name] = true
		var candidates []types.Object
		for _, p := range packages {
			if o := p.Scope().Lookup(name); o != nil {
				candidates = append(candidates, o)
			}
		}
		for _, o := range candidates {
			own := o.Pkg().Name() + "."
			if qualifier == own || qualifier == "" && (len(candidates) == 1 || strings.Contains(text, own)) {
				m.shown[o] = true
			}
		}
	}
}
