package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// staged is one Pipeline in a view.
type staged struct{ *family[*spec.Pipeline] }

func (k pipelineFace) subject(n *narrator, output *framework.LogQuery) subject {
	return &staged{newFamily(n, k.p, output)}
}

func (s *staged) open(ctx context.Context) {
	known := map[string]spec.StageState{}
	s.track(ctx, func(p *spec.Pipeline) []childNews { return s.readNews(ctx, p, known) })
}

// readNews returns what has happened to the stages since they were in the known states.
func (s *staged) readNews(ctx context.Context, p *spec.Pipeline, known map[string]spec.StageState) (news []childNews) {
	for _, stage := range p.Status.Stages {
		was := cmp.Or(known[stage.Name], spec.StageWaiting)
		known[stage.Name] = stage.State
		if stage.State == was || stage.State.Finished() && stage.CompletionTime.Before(s.began) {
			continue
		}
		if was == spec.StageWaiting && stage.State != spec.StageSkipped && stage.Ref != "" {
			if child, err := s.state.service.Summary(ctx, stage.Ref); err == nil {
				news = append(news, childNews{name: stage.Name, at: stage.StartTime, start: func() { s.follow(ctx, stage.Name, child) }})
			}
		}
		if stage.State.Finished() {
			news = append(news, childNews{
				name: stage.Name, at: stage.CompletionTime, by: time.Now().Add(lastWords),
				text: "stage " + stageEndText(&stage), tone: map[spec.StageState]tone{spec.StageSucceeded: good, spec.StageFailed: bad}[stage.State],
			})
		}
	}
	return news
}

// follow has the view show a stage, under its own name, or under its Pipeline's too where there may be several.
func (s *staged) follow(ctx context.Context, name string, child spec.Object) {
	s.say(plain, "stage "+name+" has started")
	switch {
	case len(s.latest.Spec.Stages) > fewFrameworks && s.output == nil:
	case s.isLabelled():
		s.show(ctx, name, s.name+"/"+name, child)
	default:
		s.show(ctx, name, name, child)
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
			return append(k.whyFailed(ctx, s.app, s.state, readsOutput), s.retryHint(p, p.Status.Count(spec.StageSucceeded))...)
		})
	}
	if s.flush(nil); s.shared.json() {
		return cmp.Or(printExplained(s.stdout, p, framework.Gather(ctx, s.api, p)), verdict)
	}
	return verdict
}
