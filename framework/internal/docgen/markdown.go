package main

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// page is a page of the manual that is being written.
type page struct{ bytes.Buffer }

func newPage(title, from string) *page {
	p := &page{}
	fmt.Fprintf(p, "<!-- This page is generated from %s. To change it, edit those and run: go generate ./docs -->\n", from)
	p.paragraph("# " + title)
	return p
}

func (p *page) paragraph(text string) {
	if text != "" {
		fmt.Fprintf(p, "\n%s\n", strings.TrimSpace(text))
	}
}

// table writes nothing if there are no rows.
func (p *page) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(p, "\n| %s |\n%s|\n", strings.Join(head, " | "), strings.Repeat("|---", len(head)))
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(p, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
		}
		fmt.Fprintln(p, "|")
	}
}

func code(text string) string { return "`" + text + "`" }

// docLink matches Go's way to link to a name from a comment, such as [*FieldError].
var docLink = regexp.MustCompile(`\[(\*?(?:\w+\.)?[A-Z][\w.]*)\]`)

// meaning returns a declaration's comment as sentences that stand beside its name.
func (src source) meaning(name string) string {
	text := docLink.ReplaceAllString(src.comments[name], "`$1`")
	if rest, found := strings.CutPrefix(text, name+" means that "); found {
		text = rest
	} else if rest, found := strings.CutPrefix(text, name+" "); found {
		text = "It " + rest
	}
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}
