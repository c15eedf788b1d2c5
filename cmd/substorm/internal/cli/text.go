package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"charm.land/lipgloss/v2"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// cleanLine makes any text safe as one line or one cell.
func cleanLine(text string) string { return textfmt.Clean(text, "") }

// cleanText makes text of several lines safe.
func cleanText(text string) string { return textfmt.Clean(text, "\n\t") }

// cleanOutput makes a line of a task's output safe. Of a line that was redrawn, it keeps the last state.
func cleanOutput(text string) string {
	text = strings.TrimRight(text, "\r")
	return textfmt.Clean(text[strings.LastIndexByte(text, '\r')+1:], "\t")
}

// table is aligned text. An empty cell shows as a dash, so that rows split cleanly.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) lines() []string {
	const gap = 2
	show := func(cell string) string { return cmp.Or(cleanLine(cell), "-") }
	var widths []int
	for _, row := range t {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(show(cell)))
		}
	}
	lines := make([]string, len(t))
	var line []byte
	for n, row := range t {
		line = line[:0]
		for i, cell := range row[:len(row)-1] {
			cell = show(cell)
			line = append(append(line, cell...), strings.Repeat(" ", widths[i]+gap-columns(cell))...)
		}
		lines[n] = string(line) + show(row[len(row)-1])
	}
	return lines
}

// columns is the width of clean text on a terminal.
func columns(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return len(text)
	}
	return lipgloss.Width(text)
}

// page is blocks of clean lines with a blank one between.
type page []string

func (p *page) add(block []string) {
	if len(*p) > 0 && len(block) > 0 {
		*p = append(*p, "")
	}
	*p = append(*p, block...)
}

// section adds nothing without a body.
func (p *page) section(title string, body []string) {
	if len(body) > 0 {
		p.add(append([]string{title}, indent(body)...))
	}
}

// filledTables leaves out those that have only a header.
func filledTables(tables ...table) (p page) {
	for _, t := range tables {
		if len(t) > 1 {
			p.add(t.lines())
		}
	}
	return p
}

func printLines(w io.Writer, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func indent(lines []string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = "  " + line
	}
	return indented
}

var (
	span, count      = textfmt.Span, textfmt.Count
	shorten, oneLine = textfmt.Shorten, textfmt.OneLine
	taskName, onHost = textfmt.TaskName, textfmt.OnHost
)

// nameIn returns a name as the user would type it. After --run it has the run's number, so that advice leads to the same run.
func (a *app) nameIn(m framework.Metadata) string {
	name := m.SampleName()
	if a.runs.chosen.int != 0 {
		name = fmt.Sprint(name, "#", m.Run)
	}
	key := m.Namespace + "/" + name
	if m.Namespace == spec.DefaultNamespace && a.shared.qualify(name) == key {
		return name
	}
	return key
}

func (a *app) nameOf(f *framework.Framework) string { return a.nameIn(f.Metadata) }
