package manifest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/space"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	// maxSamples bounds the trials that are read to check an Experiment, and so how far into a list they reach.
	maxSamples = 100
	// sampleBytes is about how much the samples of one file come to. Where templates are large or many, each has fewer.
	sampleBytes = 512 << 10
)

// trialSize is the most that a template can come to with a trial's values.
func trialSize(e *spec.Experiment) int {
	longest := 0
	for _, p := range e.Spec.Parameters {
		for _, value := range p.FeasibleSpace.List {
			longest = max(longest, len(value))
		}
	}
	template := e.Spec.TrialTemplate.TrialSpec
	return len(template) + longest*bytes.Count(template, []byte(placeholderStart))
}

// Sample returns the Framework of a trial from the middle of a valid Experiment's space. It is the first of a Document's Samples.
func Sample(e *spec.Experiment) (*spec.Framework, error) { return Trial(e, &sampleTrials(e, 0)[0]) }

// sampleTrials returns a trial from the middle of the space, its two extremes, and as many more as take in each listed value and fit in room bytes.
func sampleTrials(e *spec.Experiment, room int) []spec.Trial {
	// The middle is off centre, so that a continuous value there is no whole number.
	positions := []float64{math.Phi - 1, 0, 1}
	axes, count := space.Axes(e.Spec.Parameters), len(positions)
	most := min(maxSamples, room/trialSize(e))
	for i := range axes {
		count = max(count, min(axes[i].Choices(), most))
	}
	trials := make([]spec.Trial, count)
	for n := range trials {
		trials[n] = spec.Trial{Name: fmt.Sprint(e.Metadata.SampleName(), "-", n+1), Number: n + 1}
		for i := range axes {
			value := axes[i].At(positions[n%len(positions)])
			if choices := axes[i].Choices(); choices > 0 {
				value = axes[i].Nth(n % choices)
			}
			trials[n].ParameterAssignments = append(trials[n].ParameterAssignments, spec.ParameterAssignment{Name: axes[i].Name, Value: value})
		}
	}
	return trials
}

// checkTrials reads sample trials from the template as it is written, which captures their files, and stores the template.
func (r *reader) checkTrials(d *Document, template *yamldoc.Node) error {
	e := d.Experiment
	if err := checkPlaceholders(d, template); err != nil {
		return err
	}
	trials, files := sampleTrials(e, sampleBytes/r.documents), map[string][]spec.File{}
	for i := range trials {
		own := *r
		own.trial = &trialReading{experiment: e, files: files}
		sample, err := own.readTrial(d, template, &trials[i])
		if err != nil {
			return withValues(err, &trials[i], i > 0 || holdsPlaceholder(d, err))
		}
		d.addRemarks(sample, i == 0)
		if i == 0 {
			d.sample, d.Ignored = sample, sample.Ignored
		}
	}
	storeTemplate(&e.Spec.TrialTemplate, template, files)
	// These are made as the real ones will be, from the Experiment alone.
	for i := range trials {
		f, err := Trial(e, &trials[i])
		if err != nil {
			return err
		}
		d.Samples = append(d.Samples, f)
	}
	return nil
}

func holdsPlaceholder(d *Document, fault *Error) bool {
	return strings.Contains(textAt(d.root, fault.Field), placeholderStart)
}

// withValues names the trial that a fault was found in, if its values matter.
func withValues(fault *Error, t *spec.Trial, matter bool) *Error {
	if matter {
		var values []string
		for _, a := range t.ParameterAssignments {
			values = append(values, a.Name+"="+yamldoc.Quote(a.Value))
		}
		fault.Message += " (in a trial with " + strings.Join(values, ", ") + ")"
	}
	return fault
}

// addRemarks takes over a sample's warnings, one for each field after the first sample's, and the first's notes.
func (d *Document) addRemarks(sample *Document, first bool) {
	known := d.Warnings
	for _, w := range sample.Warnings {
		if w.Field = underTrialSpec(w.Field); first || !slices.ContainsFunc(known, func(k Warning) bool { return k.Field == w.Field }) {
			d.Warnings = append(d.Warnings, w)
		}
	}
	for _, note := range sample.Notes {
		if note.Field = underTrialSpec(note.Field); first {
			d.Notes = append(d.Notes, note)
		}
	}
}

// wordMap matches the paths of the values that are text even where YAML would see a null.
var wordMap = lazy.Regexp(`\]$|(?:^|\.)(?:env|envFromFile|labels|annotations|nodeSelector|files)\.`)

// storeTemplate keeps the template as JSON, in which each task lists all its files with their sums.
// files has them by the path of the map that holds the list.
func storeTemplate(t *spec.TrialTemplate, template *yamldoc.Node, files map[string][]spec.File) {
	kept := map[[2]string]bool{}
	t.TrialSpec = template.Edit(func(path string, n *yamldoc.Node) *yamldoc.Node {
		if n.Kind == yamldoc.Null && wordMap().MatchString(path) {
			return scalar(n.Line, n.Text)
		}
		own, holder := files[path]
		if !holder || len(own) == 0 && n.Get("files") == nil {
			return n
		}
		list := &yamldoc.Node{Kind: yamldoc.List}
		for _, file := range own {
			entry := &yamldoc.Node{Kind: yamldoc.Map}
			for _, field := range [][2]string{
				{"path", file.Path}, {"executable", fmt.Sprint(file.Executable)}, {"size", fmt.Sprint(file.Size)}, {"sha256", file.SHA256},
			} {
				entry = withKey(entry, field[0], scalar(0, field[1]))
			}
			list.Items = append(list.Items, entry)
			if key := [2]string{file.Path, file.SHA256}; !kept[key] {
				t.Files, kept[key] = append(t.Files, file), true
			}
		}
		return withKey(n, "files", list)
	}).JSON()
}
