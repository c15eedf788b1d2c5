package cli

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/manifest"
)

// shownNotes bounds the notes of one sort on one command's documents.
const shownNotes = 5

// showRemarks prints what in the documents will not behave as it is written.
func (a *app) showRemarks(documents []manifest.Document) {
	var warnings, notes []manifest.Warning
	for _, d := range documents {
		warnings = append(warnings, d.Warnings...)
		for _, note := range []*manifest.Note{d.Ignored, d.Skipped} {
			if note != nil {
				notes = append(notes, manifest.Warning(*note))
			}
		}
	}
	for _, line := range withoutRepeats(warnings) {
		a.warnf("%s", flagNames.Replace(line))
	}
	a.showNotes(notes, "on what has no effect")
}

// showDefaults prints the notes on the resources that the documents leave out.
func (a *app) showDefaults(documents []manifest.Document) {
	var notes []manifest.Warning
	for _, d := range documents {
		for _, note := range d.Notes {
			notes = append(notes, manifest.Warning(note))
		}
	}
	a.showNotes(notes, "on defaults; 'substorm validate -o json' shows them all applied")
}

func (a *app) showNotes(notes []manifest.Warning, subject string) {
	lines := withoutRepeats(notes)
	for _, line := range lines[:min(len(lines), shownNotes)] {
		a.notef("note: %s", line)
	}
	if len(lines) > shownNotes {
		a.notef("note: and %d more %s", len(lines)-shownNotes, subject)
	}
}

// withoutRepeats gives each message one line, at the first place that it is about.
func withoutRepeats(remarks []manifest.Warning) (lines []string) {
	places := map[string]int{}
	for _, r := range remarks {
		places[r.Message]++
	}
	for _, r := range remarks {
		switch n := places[r.Message]; {
		case n == 1:
			lines = append(lines, r.String())
		case n > 1:
			lines = append(lines, fmt.Sprintf("%v (likewise in %s)", r, count(n-1, "other place")))
		}
		delete(places, r.Message)
	}
	return lines
}
