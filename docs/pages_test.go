package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

type page struct {
	path   string // from the repository's root
	prose  string
	blocks []block
}

type block struct {
	where, language, text string
	options               map[string]string
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	p := page{path: path}
	var open *block
	for i, line := range slices.Collect(strings.Lines(read(t, path))) {
		info, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			language, rest, _ := strings.Cut(info, " ")
			open = &block{where: fmt.Sprintf("%s:%d", path, i+1), language: language, options: map[string]string{}}
			for _, option := range strings.Fields(rest) {
				name, value, _ := strings.Cut(option, "=")
				open.options[name] = value
			}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line
		default:
			p.prose += line
		}
	}
	return p
}

func pages(t *testing.T) []page {
	t.Helper()
	all := []page{readPage(t, "README.md"), readPage(t, "CHANGELOG.md"), readPage(t, "CONTRIBUTING.md")}
	names, _ := filepath.Glob("*.md")
	for _, name := range names {
		all = append(all, readPage(t, "docs/"+name))
	}
	return all
}

func blocksIn(t *testing.T, language string) (blocks []block) {
	t.Helper()
	for _, p := range pages(t) {
		blocks = append(blocks, slices.DeleteFunc(p.blocks, func(b block) bool { return b.language != language })...)
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return blocks
}

func TestEveryBlockNamesItsLanguage(t *testing.T) {
	for _, p := range pages(t) {
		for _, b := range p.blocks {
			if !slices.Contains([]string{"sh", "go", "yaml", "text", "ini", "json"}, b.language) {
				t.Errorf("%s: the language is %q", b.where, b.language)
			}
		}
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w\- ]`)
)

func anchors(p page) (found []string) {
	for _, h := range heading.FindAllStringSubmatch(p.prose, -1) {
		found = append(found, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	slow.Test(t)
	for _, p := range pages(t) {
		for _, l := range link.FindAllStringSubmatch(p.prose, -1) {
			target := p.path
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), l[1])
			}
			if _, err := os.Stat(filepath.Join("..", target)); err != nil || l[2] != "" && !slices.Contains(anchors(readPage(t, target)), l[2]) {
				t.Errorf("%s: the link %s leads nowhere", p.path, l[0][1:])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	for _, p := range all[1:] {
		if !strings.Contains(all[0].prose, "("+p.path+")") {
			t.Errorf("README.md does not list %s", p.path)
		}
	}
}
