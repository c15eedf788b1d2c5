package decide

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// game plays a user, an algorithm and the trials' Frameworks against a State, and keeps what it stores.
type game struct {
	testing.TB
	*rand.Rand
	seed   uint64
	state  *State
	stored struct {
		Experiment spec.Experiment
		Memo       Memo
		Trials     []Trial
	}
	views    map[int]View
	proposal *Proposal
	now      time.Time
}

func newGame(tb testing.TB, seed uint64) *game {
	g := &game{TB: tb, Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, views: map[int]View{}, now: time.Unix(1e9, 0).UTC()}
	e := &g.stored.Experiment
	e.Metadata.Generation = 1
	e.Spec.Objective = spec.Objective{Type: []spec.ObjectiveType{spec.Minimize, spec.Maximize}[g.IntN(2)], ObjectiveMetricName: "loss"}
	if g.IntN(2) == 0 {
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "medianstop", AlgorithmSettings: []spec.AlgorithmSetting{
			{Name: "start_step", Value: "1"}, {Name: "min_trials_required", Value: "1"},
		}}
	} else if seed%2 == 0 {
		e.Spec.EarlyStopping = &spec.Algorithm{AlgorithmName: "asha", AlgorithmSettings: []spec.AlgorithmSetting{{Name: "start_step", Value: "1"}}}
	}
	g.change()
	return g
}

// change sets new counts, as a user would.
func (g *game) change() {
	maybe := func(n int) *int { return []*int{nil, &n}[g.IntN(2)] }
	e := &g.stored.Experiment
	e.Metadata.Generation++
	e.Spec.ParallelTrialCount, e.Spec.MaxTrialCount, e.Spec.MaxFailedTrialCount = new(1+g.IntN(4)), new(1+g.IntN(12)), maybe(g.IntN(6))
	e.Spec.ExecutionType, e.Spec.Objective.Goal = spec.ExecutionStart, nil
	if goal := maybe(g.IntN(20)); goal != nil {
		e.Spec.Objective.Goal = new(float64(*goal))
	}
	if g.IntN(12) == 0 {
		e.Spec.ExecutionType = spec.ExecutionStop
	}
	if e.Status.Finished() {
		Reopen(&e.Status, &g.stored.Memo)
	}
	g.state = g.load()
}

func (g *game) load() *State {
	c := g.stored
	c.Experiment, c.Memo, c.Trials = spec.Experiment{}, Memo{}, nil
	encoded, err := json.Marshal(g.stored)
	g.check(err == nil && json.Unmarshal(encoded, &c) == nil, "the state cannot be stored: %v", err)
	return New(&c.Experiment, c.Memo, c.Trials)
}

func (g *game) check(ok bool, format string, about ...any) {
	if !ok {
		g.Helper()
		g.Fatalf("seed %d: %s\n%+v", g.seed, fmt.Sprintf(format, about...), g.stored)
	}
}

func reportsOf(values ...spec.MetricValue) (reports []spec.MetricPoint) {
	for i, value := range values {
		reports = append(reports, spec.MetricPoint{Step: i + 1, Value: value})
	}
	return reports
}

// move lets a trial's Framework go a step further.
func (g *game) move(t *Trial) {
	v := g.views[t.Number]
	if v.Framework == nil {
		return
	}
	status := &v.Framework.Status
	complete := func(code int, name spec.CompletionTypeName) {
		status.State, status.AttemptStatus.CompletionStatus = spec.StateCompleted, &spec.CompletionStatus{Code: code, Type: spec.CompletionType{Name: name}}
	}
	switch roll := g.IntN(20); {
	case roll == 0:
		v = View{}
	case status.State == spec.StateCompleted:
		v.Metrics.State = []spec.MetricsState{spec.MetricsUnreadable, spec.MetricsCollected}[min(roll/3, 1)]
	case t.Stopping != "" && roll < 16:
		complete(spec.CodeStopped, spec.TypeFailed)
	case status.State == spec.StateQueued:
		status.State, status.AttemptStatus.RunTime = spec.StateAttemptRunning, g.now
		if value := spec.MetricValue(append([]string{"NaN", "-Inf", "+Inf", ""}, slices.Repeat([]string{fmt.Sprint(g.IntN(20))}, 16)...)[roll-1]); value != "" {
			v.Metrics.Attempts = []spec.AttemptMetrics{{Metrics: []spec.Metric{{Name: "loss", Min: value, Max: value, Latest: value, Count: 1}}}}
			v.Reports = reportsOf(value)
		}
	case roll < 4:
		complete(1, spec.TypeFailed)
		v.Died = roll == 1
	default:
		complete(0, spec.TypeSucceeded)
	}
	g.views[t.Number] = v
}

// step runs one, stores it, and checks it against the rules, which it works out from the trials alone.
func (g *game) step() {
	g.now = g.now.Add(time.Second)
	in, before := Input{Now: g.now, Views: g.views}, slices.Clone(g.stored.Trials)
	if g.IntN(3) > 0 { // a proposal may come late
		in.Proposal, g.proposal = g.proposal, nil
	}
	out := g.state.Step(in)
	if save := out.Save; save != nil {
		g.stored.Experiment.Status, g.stored.Memo = g.state.Experiment.Status, g.state.Memo
		for _, t := range save.Trials {
			if t.Number > len(g.stored.Trials) {
				g.stored.Trials = append(g.stored.Trials, t)
			}
			g.stored.Trials[t.Number-1] = t
		}
		if save.Launch != nil {
			number := in.Proposal.Trial.Number
			g.check(number > len(before) || (g.views[number].Died || before[number-1].Withdrawn) && save.Replaces == before[number-1].FrameworkUID, "trial %d is run twice", number)
			g.views[number] = View{Framework: save.Launch.Object.(*spec.Framework), Metrics: &spec.MetricsStatus{State: spec.MetricsCollecting}}
		}
	}
	g.check(len(g.state.Trials) == 0 || reflect.DeepEqual(g.state.Trials, g.stored.Trials), "a change was not stored")
	g.audit(before)
	if wanted := out.Wanted; wanted != nil && g.proposal == nil {
		g.check(wanted.FinishedBefore <= g.state.Memo.FinishOrder, "trial %d would go by results that there are not", wanted.Number)
		g.proposal = &Proposal{Generation: g.state.Experiment.Metadata.Generation, Trial: *wanted}
		if g.proposal.Trial.Name = fmt.Sprint(wanted.Number); wanted.Number <= len(g.stored.Trials) {
			g.proposal.Replaces = g.stored.Trials[wanted.Number-1].FrameworkUID
		} else {
			g.proposal.Exhausted = g.IntN(20) == 0
		}
		if g.IntN(15) > 0 {
			g.proposal.Launch = &store.Submission{Object: &spec.Framework{
				Metadata: spec.Metadata{UID: g.now.String()}, Status: spec.FrameworkStatus{State: spec.StateQueued},
			}}
		}
	}
}

func (g *game) audit(before []Trial) {
	e, trials := &g.stored.Experiment, g.stored.Trials
	sign := map[spec.ObjectiveType]float64{spec.Minimize: 1, spec.Maximize: -1}[e.Spec.Objective.Type]
	limits := func(trials []Trial) (best float64, goal, failed bool, counts map[spec.TrialState]int) {
		best, counts = math.Inf(1), map[spec.TrialState]int{}
		for _, t := range trials {
			if counts[t.State]++; t.Objective != "" {
				x, _ := t.Objective.Float()
				g.check(x-x == 0 && (t.State == spec.TrialSucceeded || t.State == spec.TrialEarlyStopped), "trial %d has an objective", t.Number)
				best = min(best, sign*x)
			}
		}
		limit := e.Spec.MaxFailedTrialCount
		return best, e.Spec.Objective.Goal != nil && best <= sign**e.Spec.Objective.Goal,
			limit != nil && counts[spec.TrialFailed]+counts[spec.TrialMetricsUnavailable] >= max(1, *limit), counts
	}
	best, goal, failed, counts := limits(trials)
	status, stopped, unfinished := e.Status, Stopping(e), counts[spec.TrialPending]+counts[spec.TrialRunning]
	g.check(slices.Equal(
		[]int{status.Trials, status.TrialsPending, status.TrialsRunning, status.TrialsSucceeded, status.TrialsFailed, status.TrialMetricsUnavailable, status.TrialsEarlyStopped, status.TrialsKilled},
		[]int{len(trials), counts["Pending"], counts["Running"], counts["Succeeded"], counts["Failed"], counts["MetricsUnavailable"], counts["EarlyStopped"], counts["Killed"]},
	), "the counts are wrong")
	if optimal := status.CurrentOptimalTrial; optimal != nil || !math.IsInf(best, 1) {
		g.check(optimal != nil && optimal.Objective == spec.MetricValue(fmt.Sprint(sign*best)), "the best is %v", sign*best)
	}
	if len(trials) > len(before) {
		_, goal, failed, _ := limits(trials[:len(before)])
		g.check(!goal && !failed && !stopped && len(trials) <= *e.Spec.MaxTrialCount && unfinished <= *e.Spec.ParallelTrialCount, "a trial was started past a limit")
	}
	var order []int
	for i, t := range trials {
		g.check(i >= len(before) || !before[i].State.Finished() || before[i].Withdrawn || reflect.DeepEqual(before[i], t), "trial %d changed after its end", t.Number)
		g.check(t.State != spec.TrialPending || t.Stopping != "" || !goal && !failed && !stopped && t.Number <= *e.Spec.MaxTrialCount, "trial %d may still start", t.Number)
		if v := g.views[t.Number]; t.State == spec.TrialSucceeded && v.Framework != nil {
			g.check(v.Framework.Status.Succeeded() && v.Metrics.State == spec.MetricsCollected && t.Objective != "", "trial %d has no result", t.Number)
		}
		if i < len(before) && t.FrameworkUID != before[i].FrameworkUID {
			g.check(!goal && !failed && !stopped && t.Number <= *e.Spec.MaxTrialCount, "trial %d was started again past a limit", t.Number)
			g.check(!before[i].Withdrawn || unfinished <= *e.Spec.ParallelTrialCount, "trial %d was started again with no room", t.Number)
		}
		if t.State.Finished() && !t.Withdrawn {
			order = append(order, t.FinishOrder)
		}
	}
	slices.Sort(order)
	g.check(len(order) == 0 || order[0] == 1 && len(slices.Compact(order)) == order[len(order)-1], "the order of finishing is %v", order)
	if status.Finished() {
		for _, t := range trials {
			g.check(!t.Withdrawn || goal || failed || stopped || t.Number > *e.Spec.MaxTrialCount, "trial %d is lost", t.Number)
		}
		g.check(unfinished == 0, "it has finished before its trials")
		g.check((status.State == spec.ExperimentSucceeded) == (goal || !failed && !stopped && !math.IsInf(best, 1)), "the verdict is wrong")
		g.check((status.Reason == spec.ReasonGoalReached) == goal, "the reason is wrong")
	}
}

func TestEveryStepKeepsTheRules(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(100) {
		g := newGame(t, seed)
		for turn := 0; turn < 30 || !g.state.Experiment.Status.Finished(); turn++ {
			g.check(turn < 1000, "it does not finish")
			for _, number := range g.state.Unfinished {
				if g.IntN(2) == 0 {
					g.move(&g.state.Trials[number-1])
				}
			}
			if turn < 30 && g.IntN(15) == 0 {
				g.change()
			}
			g.step()
		}
		g.check(slices.Equal(g.load().median.averages, g.state.median.averages), "a restart would forget an average")
		g.check(slices.Equal(g.load().withdrawn, g.state.withdrawn), "a restart would forget a withdrawn trial")
		seen[string(g.state.Experiment.Status.Reason)] = true
		for _, trial := range g.stored.Trials {
			seen[string(trial.State)] = true
		}
	}
	if len(seen) != 10 {
		t.Errorf("the games do not reach every reason and outcome, only %v", seen)
	}
}

func TestTheThresholdIsTheMedianOfTheAverages(t *testing.T) {
	m := medianRule{minTrials: 2}
	for i, c := range []struct {
		reports []spec.MetricValue
		want    float64
	}{
		{[]spec.MetricValue{"1", "NaN", "3"}, 0},
		{[]spec.MetricValue{"1.7e308", "1.7e308"}, 1.7e308 / 2},
		{[]spec.MetricValue{"4", "inf"}, 4},
		{[]spec.MetricValue{"-1"}, 3},
	} {
		m.add(*average(reportsOf(c.reports...)))
		if got := m.threshold(); (got == nil) != (i == 0) || got != nil && *got != c.want {
			t.Errorf("with the averages %v the threshold is not %v", m.averages, c.want)
		}
	}
	if average(reportsOf("NaN")) != nil {
		t.Error("NaN alone has an average")
	}
}

// BenchmarkStep shows that finished trials cost a step nothing.
func BenchmarkStep(b *testing.B) {
	for _, finished := range []int{10, 100_000} {
		b.Run(fmt.Sprint(finished, " finished"), func(b *testing.B) {
			g := newGame(b, 1)
			for number := 1; number <= finished+8; number++ {
				trial := spec.Trial{Number: number, State: spec.TrialSucceeded}
				if number > finished {
					trial.State, g.views[number] = spec.TrialPending, View{Framework: &spec.Framework{}}
				}
				g.stored.Trials = append(g.stored.Trials, Trial{Trial: trial})
			}
			state := New(&g.stored.Experiment, g.stored.Memo, g.stored.Trials)
			for b.Loop() {
				state.Step(Input{Now: g.now, Views: g.views})
			}
		})
	}
}
