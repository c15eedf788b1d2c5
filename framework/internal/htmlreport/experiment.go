package htmlreport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Experiment is what the report of an Experiment is made from.
type Experiment struct {
	Experiment *spec.Experiment
	// Trials are in the order of their creation.
	Trials []spec.Trial
	// Points is called for some of the trials. It yields framework.ErrNotFound for one whose Framework is gone.
	Points func(t *spec.Trial, metric string) Points
	// LastOutput returns the end of what a failed trial printed, if that is known.
	LastOutput func(t *spec.Trial) string
	Now        time.Time
	Live       *Live
}

// ExperimentOf reads the rest through api when the page is drawn, so ctx must last until then.
func ExperimentOf(ctx context.Context, api framework.API, e *spec.Experiment, trials []spec.Trial) Experiment {
	in := framework.GatherTrials(ctx, api, e, trials)
	return Experiment{
		Experiment: e, Trials: trials, Now: in.Now,
		Points: func(t *spec.Trial, metric string) Points {
			if _, err := framework.TrialFramework(ctx, api, e, t); err != nil {
				return func(yield func(spec.MetricPoint, error) bool) { yield(spec.MetricPoint{}, err) }
			}
			return api.MetricPoints(ctx, t.FrameworkRef, "", metric)
		},
		LastOutput: func(t *spec.Trial) string {
			f, _ := in.ReadTrial(t)
			return lastOutput(f)
		},
	}
}

// lastOutput returns the end of what a Framework's failed task has printed. f may be nil.
func lastOutput(f *spec.Framework) string {
	if f == nil {
		return ""
	}
	failure := explain.FailureOf(f, explain.Input{})
	if failure == nil || failure.Task == nil || failure.Task.Outcome.Exit == nil {
		return ""
	}
	return failure.Task.Outcome.Exit.LogTail
}

// Write writes nothing if the points cannot be read.
func (e Experiment) Write(w io.Writer) error {
	p, err := e.Page()
	if err != nil {
		return err
	}
	return p.write(w)
}

// Page reads the points, and returns the page.
func (e Experiment) Page() (*Page, error) {
	s := newStudy(e)
	p := newPage(spec.KindExperiment, e.Experiment.Metadata, e.Now)
	p.Verdict, p.Facts, p.Cards = s.verdict(), s.facts(), s.cards()
	p.warn(explain.Of(e.Experiment, explain.Input{Now: e.Now.UTC()}), e.Live)
	if len(e.Trials) > 0 {
		curves, err := s.curves()
		if err != nil {
			return nil, err
		}
		trials := s.table() // It comes first, since the marks lead to its rows.
		p.Sections = []section{s.progress(), curves, s.importance(), s.parameters(), trials}
	}
	return p, nil
}

// study is an Experiment with its trials in order of merit.
type study struct {
	Experiment
	spec      *spec.ExperimentSpec
	objective *spec.Objective
	status    *spec.ExperimentStatus
	// ranked have a result, the best first. Unranked are the others, oldest first.
	ranked, unranked []*spec.Trial
	// listed are those in the table.
	listed map[*spec.Trial]bool
}

// The table has so many trials of the best, and as many more of those with no result as make up mostRows.
const (
	mostRows       = 1000
	mostRankedRows = 800
)

func hasResult(t *spec.Trial) bool { return !math.IsNaN(valueOf(t.Objective)) }

func newStudy(e Experiment) *study {
	s := &study{Experiment: e, spec: &e.Experiment.Spec, objective: &e.Experiment.Spec.Objective, status: &e.Experiment.Status, listed: map[*spec.Trial]bool{}}
	for i := range e.Trials {
		if t := &e.Trials[i]; hasResult(t) {
			s.ranked = append(s.ranked, t)
		} else {
			s.unranked = append(s.unranked, t)
		}
	}
	// Among equals, the status has the last word.
	optimal := cmp.Or(s.status.CurrentOptimalTrial, &spec.OptimalTrial{}).BestTrialName
	slices.SortFunc(s.ranked, func(a, b *spec.Trial) int {
		switch order := s.objective.CompareTrials(a, b); {
		case order != 0:
			return order
		case b.Name == optimal:
			return 1
		case a.Name == optimal:
			return -1
		}
		return cmp.Compare(a.Number, b.Number)
	})
	best := min(len(s.ranked), max(mostRankedRows, mostRows-len(s.unranked)))
	for _, t := range slices.Concat(s.ranked[:best], s.unranked[:min(len(s.unranked), mostRows-best)]) {
		s.listed[t] = true
	}
	return s
}

func (s *study) isBest(t *spec.Trial) bool { return len(s.ranked) > 0 && s.ranked[0] == t }

var trialLooks = map[spec.TrialState]look{
	spec.TrialSucceeded:          succeeded,
	spec.TrialEarlyStopped:       {"early", "○", "Stopped early"},
	spec.TrialFailed:             failed,
	spec.TrialMetricsUnavailable: {"failed", "?", "Without metrics"},
	spec.TrialKilled:             {"stopped", stopped.Glyph, "Killed"},
	spec.TrialRunning:            running,
	spec.TrialPending:            {"waiting", waiting.Glyph, "Pending"},
}

var trialStates = []spec.TrialState{
	spec.TrialSucceeded, spec.TrialEarlyStopped, spec.TrialFailed, spec.TrialMetricsUnavailable, spec.TrialKilled, spec.TrialRunning, spec.TrialPending,
}

func (s *study) verdict() verdict {
	v := verdict{lookOfPhase(explain.PhaseOf(s.Experiment.Experiment)), long(cmp.Or(s.status.Message, string(s.status.Reason)))}
	if len(s.Trials) == 0 && v.Text == "" {
		v.Text = "no trial has started"
	}
	return v
}

func (s *study) facts() (facts []fact) {
	status := s.status
	aim := short(string(s.objective.Type) + " " + s.objective.ObjectiveMetricName)
	for _, strategy := range s.objective.MetricStrategies {
		if strategy.Name == s.objective.ObjectiveMetricName {
			aim += ", by each trial's " + short(string(strategy.Value)) + " value"
		}
	}
	addFact(&facts, "Objective", aim)
	if goal := s.objective.Goal; goal != nil {
		addFact(&facts, "Goal", formatNumber(*goal, -1))
	}
	addFact(&facts, "Search", algorithmText(&s.spec.Algorithm))
	if s.spec.EarlyStopping != nil {
		addFact(&facts, "Early stopping", algorithmText(s.spec.EarlyStopping))
	}
	total := strconv.Itoa(len(s.Trials))
	if s.spec.MaxTrialCount != nil {
		total += " of at most " + strconv.Itoa(*s.spec.MaxTrialCount)
	}
	addFact(&facts, "Trials", total)
	counts := map[look]int{}
	for i := range s.Trials {
		counts[trialLooks[s.Trials[i].State]]++
	}
	var looks []look
	for _, state := range trialStates {
		looks = append(looks, trialLooks[state])
	}
	addFact(&facts, "Outcomes", countsText(looks, counts))
	addFact(&facts, "Stopped by", long(explain.StoppedByOf(s.Experiment.Experiment)))
	addFact(&facts, "Stop reason", long(explain.StopReasonOf(s.Experiment.Experiment)))
	addTimes(&facts, status.StartTime, status.CompletionTime, s.Now)
	return facts
}

func algorithmText(a *spec.Algorithm) string {
	parts := []string{a.AlgorithmName}
	for _, setting := range a.AlgorithmSettings {
		parts = append(parts, setting.Name+"="+setting.Value)
	}
	return long(strings.Join(parts, ", "))
}

func assignments(t *spec.Trial) (facts []fact) {
	for _, a := range t.ParameterAssignments {
		facts = append(facts, fact{short(a.Name), long(a.Value)})
	}
	return facts
}

// cards has the best trial, and the first failure if there is no best or the Experiment has failed.
func (s *study) cards() (cards []card) {
	var first *spec.Trial
	for _, t := range s.unranked {
		if trialLooks[t.State].Class == failed.Class && (first == nil || t.CompletionTime.Before(first.CompletionTime)) {
			first = t
		}
	}
	if first != nil && (len(s.ranked) == 0 || s.verdict().look == failed) {
		cards = append(cards, card{
			Class: failed.Class, Title: "First failure", Headline: trialName(first), Facts: assignments(first),
			Text: long(cmp.Or(first.Message, string(first.State))), Output: block(s.LastOutput(first)),
			Link: s.Live.run(first.FrameworkRef), More: "Open this trial",
		})
	}
	if len(s.ranked) == 0 {
		return cards
	}
	best := s.ranked[0]
	c := card{
		Class: "best", Title: "Best trial", Facts: assignments(best), Text: trialName(best),
		Headline: short(s.objective.ObjectiveMetricName) + " = " + short(string(best.Objective)),
		Link:     s.Live.run(best.FrameworkRef), More: "Open this trial",
	}
	if !s.status.Finished() {
		c.Title += " so far"
	}
	if best.State == spec.TrialEarlyStopped {
		c.Text += ", which was stopped early"
	}
	return append(cards, c)
}

func trialName(t *spec.Trial) string { return fmt.Sprintf("Trial %d, %s", t.Number, short(t.Name)) }

func rowID(t *spec.Trial) string { return "trial-" + strconv.Itoa(t.Number) }

func (s *study) table() section {
	metrics := export.MetricNames(s.objective)
	t := &table{Header: []cell{{Class: "number", Text: "Rank"}, {Class: "number", Text: "Trial"}, {Text: "State"}, {Class: "number", Text: short(metrics[0])}}}
	for _, p := range s.spec.Parameters {
		t.Header = append(t.Header, cell{Class: parameterCell(p, "").Class, Text: short(p.Name)})
	}
	for _, name := range metrics[1:] {
		t.Header = append(t.Header, cell{Class: "number", Text: short(name) + " (" + s.strategyOf(name) + ")"})
	}
	t.Header = append(t.Header, cell{Class: "number", Text: "Ran"}, cell{Text: "Message"})
	// Any order but the ranking can bring any trial to the top.
	isReordered := s.Live != nil && cmp.Or(s.Live.Sort, 1) != 1
	for i, trial := range slices.Concat(s.ranked, s.unranked) {
		if s.listed[trial] || isReordered {
			t.Rows = append(t.Rows, s.row(trial, i, metrics[1:]))
		}
	}
	t.dropEmptyLastColumn()
	out := section{ID: "trials", Title: "Trials", Table: t}
	if s.Live != nil {
		s.sortAndCut(&out)
	} else if len(t.Rows) < len(s.Trials) {
		out.Notes = []string{fmt.Sprintf("Listed are %d of %s: the best, and the first with no result. The CSV and JSON exports have all.",
			len(t.Rows), textfmt.Count(len(s.Trials), "trial"))}
	}
	return out
}

// sortAndCut leaves in the table of all the trials those that come first in the order that was asked for.
func (s *study) sortAndCut(out *section) {
	t := out.Table
	t.sortBy(cmp.Or(s.Live.Sort, 1), s.Live.Run(s.Experiment.Experiment.Metadata.Ref()))
	if most := s.Live.most(mostRows) * 6 / len(t.Header); len(t.Rows) > most {
		t.Rows, out.Notes = t.Rows[:most], []string{fmt.Sprintf("Listed are the first %d of %d trials in this order.", most, len(s.Trials))}
	}
	kept := map[string]bool{}
	for _, r := range t.Rows {
		kept[r.ID] = true
	}
	for i := range s.Trials {
		s.listed[&s.Trials[i]] = kept[rowID(&s.Trials[i])]
	}
}

// strategyOf names the one of a metric's values that stands for a trial.
func (s *study) strategyOf(name string) string {
	if strategy := s.objective.Strategy(name); strategy != "" {
		return string(strategy)
	}
	if slices.ContainsFunc(s.ranked, func(t *spec.Trial) bool { return t.Observation.AtBest[name] != "" }) {
		return "at best step"
	}
	return string(spec.StrategyLatest)
}

func (s *study) row(t *spec.Trial, place int, otherMetrics []string) row {
	r := row{ID: rowID(t), Cells: []cell{
		{Class: "number"}, {Class: "number", Text: strconv.Itoa(t.Number), Tip: short(t.Name), Link: s.Live.run(t.FrameworkRef)},
		trialLooks[t.State].cell(), {Class: "number", Text: short(string(t.Objective))},
	}}
	if hasResult(t) {
		r.Cells[0].Text = strconv.Itoa(place + 1)
	}
	if s.isBest(t) {
		r.Class, r.Cells[0].Glyph = "best", star
	}
	for _, p := range s.spec.Parameters {
		r.Cells = append(r.Cells, parameterCell(p, t.Assignment(p.Name)))
	}
	for _, name := range otherMetrics {
		r.Cells = append(r.Cells, numberCell(string(s.objective.Observed(t.Observation, name))))
	}
	end := cmp.Or(t.CompletionTime, s.Now)
	took := cell{Class: "number", Text: between(t.StartTime, end), order: strconv.FormatInt(int64(end.Sub(t.StartTime)), 10)}
	message := cell{Class: "prose", Text: long(t.Message)}
	if hasResult(t) { // it says why the trial was stopped early, which is not worth a taller row
		message.Class, message.Tip = "aside", message.Text
	}
	r.Cells = append(r.Cells, took, message)
	return r
}

func parameterCell(p spec.Parameter, value string) cell {
	if p.ParameterType == spec.ParameterCategorical {
		return cell{Text: short(value)}
	}
	return numberCell(value)
}
