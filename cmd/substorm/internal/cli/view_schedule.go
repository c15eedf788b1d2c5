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

// scheduled is one Schedule in a view.
type scheduled struct{ *family[*spec.Schedule] }

func (k scheduleFace) subject(n *narrator, output *framework.LogQuery) subject {
	return scheduled{newFamily(n, k.s, output)}
}

func (s scheduled) open(ctx context.Context) {
	var known map[string]spec.Firing
	s.track(ctx, func(schedule *spec.Schedule) (news []childNews) {
		firings := map[string]spec.Firing{}
		for _, f := range schedule.Firings() {
			firings[f.Name] = f
			news = append(news, s.readNews(ctx, schedule, known[f.Name], f)...)
		}
		for name, was := range known {
			if _, isKept := firings[name]; !isKept && was.UID != "" && was.CompletionTime.IsZero() {
				news = append(news, childNews{name: name, text: name + " has ended, and is past the history limit", by: time.Now().Add(lastWords)})
			}
		}
		known = firings
		return news
	})
}

func (s scheduled) readNews(ctx context.Context, schedule *spec.Schedule, was, f spec.Firing) (news []childNews) {
	hasEnded := !f.CompletionTime.IsZero()
	if hasEnded && (f.CompletionTime.Before(s.began) || !was.CompletionTime.IsZero()) {
		return nil
	}
	if f.UID != "" && was.UID == "" {
		if child, err := s.state.service.Summary(ctx, schedule.RefOf(f)); err == nil {
			news = append(news, childNews{name: f.Name, at: f.StartTime, start: func() {
				s.say(plain, fmt.Sprintf("%s has started, %s", f.Name, scheduleFace{schedule}.occasion(f)))
				s.show(ctx, f.Name, f.Name, child)
			}})
		}
	}
	if hasEnded {
		tones := map[spec.FiringState]tone{spec.FiringSucceeded: good, spec.FiringFailed: bad, spec.FiringRefused: bad}
		news = append(news, childNews{name: f.Name, at: f.CompletionTime, text: firingEndText(f), tone: tones[f.State], by: time.Now().Add(lastWords)})
	}
	return news
}

func (s scheduled) progress(now time.Time) []string {
	head := fmt.Sprintf("%s  %s  %s", s.console.paint(strong, s.name), explain.PhaseOf(s.latest), scheduleFace{s.latest}.nextText(now))
	lines := append([]string{head}, s.reasonLines()...)
	for _, child := range s.running {
		if slices.ContainsFunc(s.latest.Status.Active, func(f spec.Firing) bool { return f.Name == child.name }) {
			lines = append(lines, indent(child.progress(now))...)
		}
	}
	return lines
}

func (s scheduled) conclude(ctx context.Context, _ bool) error {
	if s.latest.Finished() && s.latest.Metadata.DeletionTimestamp.IsZero() {
		s.notef("%s was stopped after %s%s", s.name, tookCell(s.latest), stopReasonText(s.latest))
	} else {
		s.notef("%s was deleted", s.name)
	}
	if s.flush(nil); s.shared.json() {
		return cmp.Or(printExplained(s.stdout, s.latest, framework.Gather(ctx, s.api, s.latest)), error(silentExit(exitFailed)))
	}
	return silentExit(exitFailed)
}
