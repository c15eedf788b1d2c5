package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// staged is one Pipeline in a view. Each stage that runs is a subject within it.
type staged struct {
	*narrator
	latest *spec.Pipeline
	// output, if set, is what to show of each stage.
	output *framework.LogQuery
	// began is the time before which the end of a stage is no news.
	began time.Time

	// news waits to be told, in order.
	news    []stageNews
	running []runningStage
}

// stageNews is the start of a stage, which has its object, or else its end.
type stageNews struct {
	stage spec.StageStatus
	start func()
	// by is when an end is told even if the stage's output has not all been shown.
	by time.Time
}

type runningStage struct {
	name string
	subject
}

func (k pipelineFace) subject(n *narrator, output *framework.LogQuery) subject {
	return &staged{narrator: n, latest: k.p, output: output, began: cmp.Or(n.since, time.Now())}
}

func (s *staged) open(ctx context.Context) {
	ref, known := s.latest.Metadata.Ref(), map[string]spec.StageState{}
	s.watch(ctx, s.narrator, func(bool) error {
		for change, err := range s.state.service.Track(ctx, ref) {
			if err != nil {
				return err
			}
			p := change.Object.(*spec.Pipeline)
			news := s.readNews(ctx, p, known)
			// The view goes on until the news has been told.
			s.post(ctx, func() { s.latest, s.news, s.reading = p, append(s.news, news...), s.reading+len(news) })
			if p.Finished() {
				break
			}
		}
		return nil
	})
}

// readNews returns, in the order of time, what has happened to the stages since they were in the known states.
func (s *staged) readNews(ctx context.Context, p *spec.Pipeline, known map[string]spec.StageState) (news []stageNews) {
	for _, stage := range p.Status.Stages {
		was := cmp.Or(known[stage.Name], spec.StageWaiting)
		known[stage.Name] = stage.State
		if stage.State == was || stage.State.Finished() && stage.CompletionTime.Before(s.began) {
			continue
		}
		if was == spec.StageWaiting && stage.State != spec.StageSkipped && stage.Ref != "" {
			if child, err := s.state.service.Summary(ctx, stage.Ref); err == nil {
				news = append(news, stageNews{stage: stage, start: func() { s.follow(ctx, stage.Name, child) }})
			}
		}
		if stage.State.Finished() {
			news = append(news, stageNews{stage: stage, by: time.Now().Add(lastWords)})
		}
	}
	slices.SortStableFunc(news, func(a, b stageNews) int { return a.time().Compare(b.time()) })
	return news
}

func (n stageNews) time() time.Time {
	if n.start != nil {
		return n.stage.StartTime
	}
	return n.stage.CompletionTime
}

// follow has the view show a stage, under its own name, or under its Pipeline's too where there may be several.
func (s *staged) follow(ctx context.Context, name string, child spec.Object) {
	s.say(plain, "stage "+name+" has started")
	if len(s.latest.Spec.Stages) > fewFrameworks && s.output == nil {
		return
	}
	n, output := s.newNarrator(name, ""), s.output
	if s.isLabelled() {
		n.name = s.name + "/" + name
	}
	if _, isSearch := child.(*spec.Experiment); isSearch && !s.showsTrials {
		output = nil
	}
	n.isPart = true
	stage := runningStage{name, faceOf(child).subject(n, output)}
	stage.open(ctx)
	s.running = append(s.running, stage)
}

func (s *staged) tell(now time.Time) {
	for _, stage := range s.running {
		stage.tell(now)
	}
	for len(s.news) > 0 && s.tellNext(s.news[0], now) {
		s.news = s.news[1:]
		s.reading--
	}
}

// tellNext reports false for the end of a stage whose output is still coming.
func (s *staged) tellNext(n stageNews, now time.Time) bool {
	if n.start != nil {
		n.start()
		return true
	}
	if i := slices.IndexFunc(s.running, func(r runningStage) bool { return r.name == n.stage.Name }); i >= 0 {
		if !s.running[i].isQuiet() && now.Before(n.by) {
			return false
		}
		s.running[i].tell(now.Add(time.Hour))
		// One that still has something to say stays, so that it is told.
		if s.running[i].isQuiet() {
			s.running = slices.Delete(s.running, i, i+1)
		}
	}
	s.say(map[spec.StageState]tone{spec.StageSucceeded: good, spec.StageFailed: bad}[n.stage.State], "stage "+stageEndText(&n.stage))
	return true
}

func (s *staged) isQuiet() bool {
	return s.latest.Finished() && len(s.news) == 0 && len(s.running) == 0
}

func (s *staged) look(now time.Time) {
	for _, stage := range s.running {
		stage.look(now)
	}
	s.holdFor(s.latest, reasonsFor(s.latest, explain.WaitsOf(s.latest, explain.Input{Now: now})), now)
}

func (s *staged) printCounts(now time.Time) {
	for _, stage := range s.running {
		stage.printCounts(now)
	}
}

func (s *staged) progress(now time.Time) []string {
	p, c := s.latest, s.console
	counts := framework.TaskCounts{
		Succeeded: p.Status.Count(spec.StageSucceeded), Failed: p.Status.Count(spec.StageFailed), Running: p.Status.Count(spec.StageRunning),
		Stopped: p.Status.Count(spec.StageStopped, spec.StageSkipped), Pending: p.Status.Count(spec.StageWaiting),
	}
	lines := append([]string{
		fmt.Sprintf("%s  %s  %s", c.paint(strong, s.name), explain.PhaseOf(p), s.took(now)),
		"  stages  " + c.bar(counts) + "  " + pipelineFace{p}.counts(),
	}, s.reasonLines()...)
	for _, stage := range s.running {
		if status := p.Status.Stage(stage.name); status != nil && status.State == spec.StageRunning {
			lines = append(lines, indent(stage.progress(now))...)
		}
	}
	return lines
}

func (s *staged) took(now time.Time) string {
	p := s.latest
	return span(cmp.Or(p.Status.CompletionTime, now).Sub(cmp.Or(p.Status.StartTime, p.Metadata.CreationTimestamp)))
}

func (s *staged) conclude(ctx context.Context, readsOutput bool) error {
	p, k, took, verdict := s.latest, pipelineFace{s.latest}, s.took(time.Now()), error(silentExit(exitFailed))
	switch phase := explain.PhaseOf(p); {
	case !p.Finished() || !p.Metadata.DeletionTimestamp.IsZero() && phase == explain.Stopped:
		s.notef("%s was deleted before it was complete", s.name)
	case phase == explain.Succeeded:
		verdict = nil
		s.console.note(good, fmt.Sprintf("%s succeeded in %s: %s", s.name, took, count(len(p.Spec.Stages), "stage")))
	case phase == explain.Stopped:
		s.notef("%s was stopped after %s: %s%s", s.name, took, p.Status.Message, stopReasonText(p))
	default:
		s.showFailure(fmt.Sprintf("%s failed after %s: %s", s.name, took, p.Status.Message), func() []string {
			return k.whyFailed(ctx, s.app, s.state, readsOutput)
		})
	}
	if s.flush(nil); s.shared.json() {
		return cmp.Or(printExplained(s.stdout, p, k.input(ctx, s.state)), verdict)
	}
	return verdict
}
