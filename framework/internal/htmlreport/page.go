// Package htmlreport draws a Framework, an Experiment or a Pipeline as one HTML file. The file has no
// script and refers to nothing outside itself, and its policy forbids both. The dashboard draws its pages from the same parts.
package htmlreport

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	_ "embed" // for the template and its style
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed style.css
	styleSource string

	pageTemplate = sync.OnceValue(Templates)
)

// IsReport reports whether r begins as a file of this package does.
func IsReport(r io.Reader) bool {
	head, err := io.ReadAll(io.LimitReader(r, 512))
	return err == nil && bytes.Contains(head, []byte(`<meta name="generator" content="substorm report">`))
}

// Page is a report as the template draws it. Text from outside has been through short, long or block.
type Page struct {
	Kind, Name, Description, Written string
	Verdict                          verdict
	Warnings                         []string
	Cards                            []card
	Facts                            []fact
	Sections                         []section
}

type verdict struct {
	look
	Text string
}

// card is a part of the answer: the best trial, or a failure.
type card struct {
	Class, Title, Headline, Text string
	Facts                        []fact
	Lines                        []string
	Output                       string
	// Link leads to more about it, under the words More.
	Link, More string
}

type fact struct{ Name, Value string }

type section struct {
	ID, Title string
	Notes     []string
	Legend    []legendEntry
	Charts    []*chart
	Timeline  *timeline
	Graph     *graph
	Table     *table
}

type table struct {
	Header []cell
	Rows   []row
}

type row struct {
	ID, Class string
	Cells     []cell
}

type cell struct {
	Class, Glyph, Text, Tip, Link string
	// Sorted is the direction of the column by which a table is ordered, and order a number to sort by in place of the Text.
	Sorted, order string
}

func (t *table) dropEmptyLastColumn() {
	last := len(t.Header) - 1
	if slices.ContainsFunc(t.Rows, func(r row) bool { return r.Cells[last].Text != "" }) {
		return
	}
	t.Header = t.Header[:last]
	for i := range t.Rows {
		t.Rows[i].Cells = t.Rows[i].Cells[:last]
	}
}

func newPage(kind string, m spec.Metadata, now time.Time) *Page {
	return &Page{Kind: kind, Name: long((&spec.Framework{Metadata: m}).Key()), Written: moment(now)}
}

// addFact leaves out one with no value.
func addFact(to *[]fact, name, value string) {
	if value != "" {
		*to = append(*to, fact{name, value})
	}
}

func addTimes(to *[]fact, start, end, now time.Time) {
	addFact(to, "Started", moment(start))
	if end.IsZero() {
		addFact(to, "Time so far", between(start, now))
	} else {
		addFact(to, "Took", between(start, end))
	}
}

const mostWaits = 10

// warn tells what the verdict alone would hide.
func (p *Page) warn(why explain.Explanation, live *Live) {
	switch {
	case live != nil:
		why = live.Why
		p.explainLive(why)
		why.Waits = nil
	case !slices.Contains([]explain.Phase{explain.Succeeded, explain.Failed, explain.Stopped}, why.Phase):
		p.Warnings = append(p.Warnings, "This is a snapshot of unfinished work.")
	}
	for _, wait := range why.Waits[:min(len(why.Waits), mostWaits)] {
		p.Warnings = append(p.Warnings, because("Why it is waiting", wait.Message))
	}
	for _, outdated := range why.Outdated {
		p.Warnings = append(p.Warnings, because("Tasks with an older spec", outdated.Message))
	}
}

func (p *Page) write(w io.Writer) error {
	// A browser hashes the style as it has parsed it, which is with no carriage returns.
	style := strings.ReplaceAll(styleSource, "\r", "")
	sum := sha256.Sum256([]byte(style))
	out := bufio.NewWriter(w)
	err := pageTemplate().Execute(out, struct {
		*Page
		Style     template.CSS
		StyleHash string
	}{p, template.CSS(style), base64.StdEncoding.EncodeToString(sum[:])})
	if err != nil {
		return err
	}
	return out.Flush()
}

func cut(text string, most int) string {
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// abridge cuts out the middle, since names that begin alike mostly differ at their ends.
func abridge(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:(most-1)/2]) + "…" + string(runes[len(runes)-most/2:])
	}
	return text
}

// short makes outside text fit a label, long a paragraph, and block a box of several lines.
func short(text string) string { return cut(textfmt.Clean(text, ""), 80) }
func long(text string) string  { return cut(textfmt.Clean(text, ""), 400) }

func block(text string) string {
	const most = 4000
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:] // a progress bar's last state
	}
	runes := []rune(textfmt.Clean(strings.Join(lines, "\n"), "\n\t"))
	if len(runes) > most {
		return "…" + string(runes[len(runes)-most:])
	}
	return string(runes)
}

func because(text, cause string) string { return strings.TrimSuffix(text+": "+long(cause), ": ") }

// numberCell rounds a long fraction, and keeps all of it for the pointer.
func numberCell(text string) cell {
	c := cell{Class: "number", Text: short(text)}
	if v := valueOf(spec.MetricValue(text)); finite(v) && len(text) > 9 && strings.ContainsAny(text, ".eE") {
		c.Text, c.Tip = formatNumber(v, 6), c.Text
	}
	return c
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime) + " UTC"
}

// between is "" for what has not begun.
func between(from, to time.Time) string {
	if from.IsZero() {
		return ""
	}
	return textfmt.Span(to.Sub(from))
}
