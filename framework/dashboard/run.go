package dashboard

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

const (
	mostRuns      = 20
	mostChanges   = 30
	mostSpecBytes = 16 << 10
	nextTimes     = 5
)

// runPage is the page of a run of any kind.
type runPage struct {
	Object  spec.Object
	Report  *htmlreport.Page
	Actions []action
	// Key is new each time, and tells a form that is sent again from a second press.
	Key string
	// Tasks is set for a Framework.
	Tasks *tasksPart
	Spec  string
	// Runs are the name's latest, newest first. Before is the one before this, and Latest is set if this is not the last.
	Runs           []spec.Object
	Before, Latest spec.Object
	Changes        []spec.Difference
	MoreChanges    int
}

func showRun(v *visit) error {
	api := glancing{v.service}
	object, err := api.Get(v.ctx, v.name())
	if err != nil {
		return err
	}
	page := runPage{Object: object, Key: rand.Text()}
	in := framework.Gather(v.ctx, api, object)
	in.Now = in.Now.UTC()
	live := &htmlreport.Live{Why: explain.Of(object, in), Run: v.Run}
	switch o := object.(type) {
	case *spec.Framework:
		page.Report, page.Tasks, err = v.frameworkReport(o, in, live)
	case *spec.Experiment:
		report := htmlreport.ExperimentOf(v.ctx, api, o, in.Trials)
		live.Sort, _ = strconv.Atoi(v.Query.Get("sort"))
		report.Live = live
		page.Report, err = report.Page()
	case *spec.Pipeline:
		page.Report = htmlreport.Pipeline{Pipeline: o, Stages: export.Stages(o), Why: live.Why, Now: in.Now, Live: live}.Page()
	case *spec.Schedule:
		report := htmlreport.Schedule{Schedule: o, Now: in.Now, Live: live}
		if !o.Spec.Suspend && !o.Finished() && !o.Overview().Ending {
			report.Next, _ = schedule.NextTimes(o, in.Now, nextTimes) // none, if this machine does not know its time zone
		}
		page.Report = report.Page()
	}
	if err != nil {
		return err
	}
	runs, err := v.service.Runs(v.ctx, object.Key())
	if err != nil && !store.IsDamage(err) {
		return err
	}
	page.addRuns(runs)
	page.Actions = actionsOn(object, page.Latest == nil, v.isPart(object))
	if page.Spec, err = specText(object); err != nil {
		return err
	}
	return v.render(http.StatusOK, frame{Template: "run", Title: object.Meta().Name + ": " + string(live.Why.Phase), Live: true, Data: page})
}

func (p *runPage) addRuns(runs []spec.Object) {
	for _, run := range runs {
		if order := cmp.Compare(run.Meta().Run, p.Object.Meta().Run); order < 0 {
			p.Before = run
		} else if order > 0 {
			p.Latest = run
		}
	}
	if slices.Reverse(runs); len(runs) > 1 {
		p.Runs = runs[:min(len(runs), mostRuns)]
	}
	if p.Before != nil {
		changes := differences(p.Object, p.Before)
		p.Changes, p.MoreChanges = changes[:min(len(changes), mostChanges)], max(0, len(changes)-mostChanges)
	}
}

func differences(next, old spec.Object) []spec.Difference {
	if was, is := old.Overview().Kind, next.Overview().Kind; was != is {
		return []spec.Difference{{Field: "kind", Old: []byte(strconv.Quote(was)), New: []byte(strconv.Quote(is))}}
	}
	switch next := next.(type) {
	case *spec.Framework:
		return next.Diff(old.(*spec.Framework))
	case *spec.Experiment:
		return next.Diff(old.(*spec.Experiment))
	case *spec.Pipeline:
		return next.Diff(old.(*spec.Pipeline))
	}
	return next.(*spec.Schedule).Diff(old.(*spec.Schedule))
}

// specText writes a spec as YAML, with the names and the order that it has in JSON.
func specText(o spec.Object) (string, error) {
	var encoded, text strings.Builder
	var node yaml.Node
	if err := textfmt.NewJSONEncoder(&encoded).Encode(kind.Of(o).Spec); err != nil {
		return "", err
	}
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if yaml.Unmarshal([]byte(encoded.String()), &node) != nil || encoder.Encode(plain(&node)) != nil {
		text = encoded // YAML cannot read all of JSON's escapes.
	}
	if text.Len() > mostSpecBytes {
		return textfmt.Clean(text.String()[:mostSpecBytes], "\n") + "\n… The rest is left out.", nil
	}
	return textfmt.Clean(text.String(), "\n\t"), nil
}

// plain takes JSON's braces and quotes off a node.
func plain(node *yaml.Node) *yaml.Node {
	node.Style = 0
	for _, child := range node.Content {
		plain(child)
	}
	return node
}
