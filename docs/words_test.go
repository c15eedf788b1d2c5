package docs

import (
	"strings"
	"testing"
)

const (
	wordsOnAPage  = 2500
	wordsInManual = 45_000
)

// Words are counted as wc does, so code and the bars of tables count too.
func TestTheWrittenPagesStayShort(t *testing.T) {
	total := 0
	for _, p := range pages(t) {
		text := read(t, p.path)
		if firstLine, _, _ := strings.Cut(text, "\n"); strings.Contains(firstLine, "generated") {
			continue
		}
		words := len(strings.Fields(text))
		if words >= wordsOnAPage {
			t.Errorf("%s has %d words, and must have under %d", p.path, words, wordsOnAPage)
		}
		total += words
	}
	if total >= wordsInManual {
		t.Errorf("the written pages have %d words, and must have under %d", total, wordsInManual)
	}
}
