package htmlreport

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Schedule is what the page of a Schedule is made from. It is only ever live.
type Schedule struct {
	Schedule *spec.Schedule
	// Next are the times to come.
	Next []time.Time
	Now  time.Time
	Live *Live
}

var firingLooks = map[spec.FiringState]look{
	spec.FiringWaiting: waiting, spec.FiringActive: running, spec.FiringSucceeded: succeeded, spec.FiringFailed: failed, spec.FiringRefused: failed,
}

// Page returns the page.
func (r Schedule) Page() *Page {
	s := r.Schedule
	p := newPage(spec.KindSchedule, s.Metadata, r.Now)
	p.Verdict = verdict{lookOfPhase(r.Live.Why.Phase), r.when()}
	addFact(&p.Facts, "Each firing", s.Spec.Template.Object().Overview().Kind)
	addFact(&p.Facts, "Concurrency", string(s.Spec.ConcurrencyPolicy))
	addFact(&p.Facts, "Last success", r.local(s.Status.LastSuccessfulTime))
	addFact(&p.Facts, "Last time missed", r.local(s.Status.LastMissedTime))
	addFact(&p.Facts, "Stopped by", long(r.Live.Why.StoppedBy))
	next := card{Title: "Next runs", Headline: "None is due"}
	for _, at := range r.Next {
		next.Lines = append(next.Lines, r.local(at))
	}
	if len(r.Next) > 0 {
		next.Headline = "In " + between(r.Now, r.Next[0])
	}
	p.Cards, p.Sections = []card{next}, []section{r.firings()}
	p.warn(r.Live.Why, r.Live)
	return p
}

func (r Schedule) when() string {
	return short(r.Schedule.Spec.Schedule) + " (" + short(cmp.Or(r.Schedule.Spec.TimeZone, "UTC")) + ")"
}

// local writes a time in the Schedule's own zone.
func (r Schedule) local(at time.Time) string {
	zone, err := time.LoadLocation(r.Schedule.Spec.TimeZone)
	if err != nil || at.IsZero() {
		return moment(at)
	}
	return at.In(zone).Format(time.DateTime + " MST")
}

func (r Schedule) firings() section {
	out, firings := section{ID: "firings", Title: "Past runs"}, r.Schedule.Firings()
	if len(firings) == 0 {
		out.Notes = []string{"It has not fired yet."}
		return out
	}
	out.Table = &table{Header: []cell{{Text: "Run"}, {Text: "State"}, {Text: "For"}, {Class: "number", Text: "Took"}, {Text: "Details"}}}
	for _, f := range slices.Backward(firings[max(0, len(firings)-r.Live.most(mostRows)):]) {
		name, state := cell{Text: short(f.Name)}, cmp.Or(firingLooks[f.State], stopped)
		if state.Label = string(f.State); f.UID != "" && !f.Removed {
			name.Link = r.Live.run(r.Schedule.RefOf(f))
		}
		occasion := []string{r.local(f.ScheduledTime)}
		if f.Triggered {
			occasion = append(occasion, "by a trigger")
		}
		out.Table.Rows = append(out.Table.Rows, row{Cells: []cell{
			name, state.cell(), {Text: strings.Join(occasion, ", ")},
			{Class: "number", Text: between(f.StartTime, cmp.Or(f.CompletionTime, r.Now))}, {Class: "prose", Text: long(f.Message)},
		}})
	}
	out.Table.dropEmptyLastColumn()
	return out
}
