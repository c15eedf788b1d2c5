package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

func finishedTrials(s *spec.ExperimentStatus) int {
	return s.Trials - s.TrialsPending - s.TrialsRunning
}

// concludedTrials leaves out the killed ones, which may run again.
func concludedTrials(s *spec.ExperimentStatus) int { return finishedTrials(s) - s.TrialsKilled }

// plannedTrials is 0 if there is no bound. The status has it once a controller has seen the spec.
func plannedTrials(e *spec.Experiment) int {
	if most := e.Spec.MaxTrialCount; most != nil && e.Status.ObservedGeneration != e.Metadata.Generation {
		return *most
	}
	return e.Status.TrialsPlanned
}

func failedTrials(s *spec.ExperimentStatus) int { return s.TrialsFailed + s.TrialMetricsUnavailable }

// budgetText is how many trials have finished, out of how many if there is a bound.
func budgetText(e *spec.Experiment) string {
	if most := plannedTrials(e); most > 0 {
		return outOf(finishedTrials(&e.Status), most)
	}
	return strconv.Itoa(finishedTrials(&e.Status))
}

func trialsText(e *spec.Experiment) string {
	return budgetText(e) + " finished: " + trialCountsText(&e.Status)
}

func trialCountsText(s *spec.ExperimentStatus) string {
	return cmp.Or(joinCounts([]namedCount{
		{"pending", s.TrialsPending}, {"running", s.TrialsRunning}, {"succeeded", s.TrialsSucceeded}, {"stopped early", s.TrialsEarlyStopped},
		{"failed", s.TrialsFailed}, {"without metrics", s.TrialMetricsUnavailable}, {"killed", s.TrialsKilled},
	}), "no trials")
}

// searchText says what an Experiment looks for, and how.
func searchText(e *spec.Experiment) string {
	s := &e.Spec
	text := fmt.Sprintf("%s over %s to %s %s", s.Algorithm.AlgorithmName, count(len(s.Parameters), "parameter"),
		s.Objective.Type, shorten(s.Objective.ObjectiveMetricName))
	if goal := s.Objective.Goal; goal != nil {
		text += fmt.Sprintf(", with the goal %v", *goal)
	}
	return text
}

func objectiveText(e *spec.Experiment, value spec.MetricValue) string {
	return shorten(e.Spec.Objective.ObjectiveMetricName) + "=" + shorten(string(value))
}

// briefValue rounds the value of a continuous parameter, for a line that has several.
func briefValue(e *spec.Experiment, a spec.ParameterAssignment) string {
	continuous := slices.ContainsFunc(e.Spec.Parameters, func(p spec.Parameter) bool {
		return p.Name == a.Name && p.ParameterType == spec.ParameterDouble && p.FeasibleSpace.Step == ""
	})
	if x, err := strconv.ParseFloat(a.Value, 64); err == nil && continuous {
		return strconv.FormatFloat(x, 'g', 4, 64)
	}
	return shorten(a.Value)
}

func assignmentsText(e *spec.Experiment, assignments []spec.ParameterAssignment) string {
	parts := make([]string, len(assignments))
	for i, a := range assignments {
		parts[i] = a.Name + "=" + briefValue(e, a)
	}
	return strings.Join(parts, " ")
}

func isFailure(t spec.Trial) bool {
	return t.State == spec.TrialFailed || t.State == spec.TrialMetricsUnavailable
}

// endText says in a few words how a trial has ended.
func endText(e *spec.Experiment, t *spec.Trial) string {
	text := cmp.Or(map[spec.TrialState]string{
		spec.TrialSucceeded: "succeeded", spec.TrialEarlyStopped: "was stopped early", spec.TrialFailed: "failed",
		spec.TrialMetricsUnavailable: "has no metrics", spec.TrialKilled: "was killed",
	}[t.State], string(t.State))
	if t.Objective != "" {
		text += " with " + objectiveText(e, t.Objective)
	}
	text = fmt.Sprintf("trial %d (%s) %s", t.Number, assignmentsText(e, t.ParameterAssignments), text)
	if (isFailure(*t) || t.State == spec.TrialKilled) && t.Message != "" {
		text += ": " + oneLine(t.Message)
	}
	return text
}

// bestLines are clean lines on the best trial, which end with its exact parameters. There are none without one.
func bestLines(e *spec.Experiment, trials []spec.Trial) []string {
	best := e.Status.CurrentOptimalTrial
	if best == nil {
		return nil
	}
	head, results := best.BestTrialName, []string{objectiveText(e, best.Objective)}
	if i := slices.IndexFunc(trials, func(t spec.Trial) bool { return t.Name == best.BestTrialName }); i >= 0 {
		head = fmt.Sprintf("%d (%s)", trials[i].Number, head)
		if trials[i].State == spec.TrialEarlyStopped {
			head += ", which was stopped early"
		}
	}
	for _, m := range best.Observation.Metrics {
		if slices.Contains(e.Spec.Objective.AdditionalMetricNames, m.Name) {
			results = append(results, shorten(m.Name)+"="+shorten(string(e.Spec.Objective.Observed(best.Observation, m.Name))))
		}
	}
	lines := []string{cleanLine(fmt.Sprintf("Best trial: %s, with %s", head, strings.Join(results, " ")))}
	for _, a := range best.ParameterAssignments {
		lines = append(lines, cleanLine("  "+a.Name+"="+a.Value))
	}
	return lines
}

// unfinishedTrials returns a copy of those that wait or run.
func unfinishedTrials(trials []spec.Trial) (unfinished []spec.Trial) {
	for i := range trials {
		if !trials[i].State.Finished() {
			unfinished = append(unfinished, trials[i])
		}
	}
	return unfinished
}

// whyTrialFailed returns clean lines on the last trial to fail, if any has.
func (a *app) whyTrialFailed(ctx context.Context, c framework.API, e *spec.Experiment, trials []spec.Trial, readsOutput bool) []string {
	failure := explain.FailureOf(e, explain.Input{Trials: trials})
	if failure == nil || failure.Trial == nil {
		return nil
	}
	t := *failure.Trial
	lines := []string{cleanLine(endText(e, &t))}
	f, err := trialWhole(ctx, c, e, &t)
	switch {
	case err != nil: // it was refused, or has been removed
		return lines
	case t.State == spec.TrialFailed:
		if details := a.whyFailed(ctx, c, f, readsOutput); len(details) > 0 {
			t.Message = "" // the details say it again
			return append([]string{cleanLine(endText(e, &t))}, details...)
		}
		return lines
	}
	if m, err := metricsOf(ctx, c, f); err == nil && m != nil && m.State == framework.MetricsCollected && !hasReported(&t, e.Spec.Objective.ObjectiveMetricName) {
		lines = append(lines, cleanLine(whatIsRead(f.Spec.Metrics, e.Spec.Objective.ObjectiveMetricName)))
	}
	return append(lines, fmt.Sprintf("its output: substorm logs %s --trial %d", a.nameIn(e.Metadata), t.Number))
}

func hasReported(t *spec.Trial, metric string) bool {
	return slices.ContainsFunc(t.Observation.Metrics, func(m spec.Metric) bool { return m.Name == metric })
}

// trialWhole is framework.TrialFramework, with the tasks.
func trialWhole(ctx context.Context, c framework.API, e *spec.Experiment, t *spec.Trial) (*framework.Framework, error) {
	f, err := framework.TrialFramework(ctx, c, e, t)
	if err != nil {
		return nil, err
	}
	return wholeOf(ctx, c, framework.Ref(f))
}

const bestTrial = "best"

// findTrial returns the summary of the Framework of a trial that is given by its number or name, or as bestTrial.
func (a *app) findTrial(ctx context.Context, st *state, e *spec.Experiment, which string) (*framework.Framework, error) {
	name, wanted := a.nameIn(e.Metadata), cmp.Or(which, bestTrial)
	trials, err := st.service.Trials(ctx, e.Metadata.Ref())
	if err != nil {
		return nil, err
	}
	if len(trials) == 0 {
		return nil, usagef("%s has no trials yet", name)
	}
	if best := e.Status.CurrentOptimalTrial; wanted == bestTrial && best == nil {
		return nil, usagef("%s has no best trial, since none has a result; name one with --trial, from 1 to %d", name, len(trials))
	} else if wanted == bestTrial {
		wanted = best.BestTrialName
	}
	i := slices.IndexFunc(trials, func(t spec.Trial) bool { return t.Name == wanted || strconv.Itoa(t.Number) == wanted })
	if i < 0 {
		return nil, usagef("%s has no trial %q; --trial is %s, a number from 1 to %d, or a trial's name", name, which, bestTrial, len(trials))
	}
	t := &trials[i]
	if which == "" {
		a.notef("note: this is trial %d (%s), the best; --trial names another", t.Number, t.Name)
	}
	f, err := framework.TrialFramework(ctx, st.service, e, t)
	if errors.Is(err, framework.ErrNotFound) {
		return nil, usagef("%s: %s, and has no Framework: it was refused, or has been removed", name, endText(e, t))
	}
	return f, err
}
