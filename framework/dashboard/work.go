package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

const (
	groupRows = 40
	// effort is how many names are looked at for one group. A search of more goes on in further pages.
	effort = 1200
)

// group is a part of the list of work, with pages of its own.
type group struct {
	ID, Title      string
	mine, finished bool

	Objects []spec.Object
	// More is the address of its next page, if it has one. Again is set if that begins the group anew, by name.
	More  string
	Again bool
}

type workPage struct {
	Groups        []group
	States, Kinds []string
	Filtered      bool
	// Damage tells of work that cannot be read.
	Damage string
	// Searching is the address at which a search that has found nothing so far goes on.
	Searching string
}

func showWork(v *visit) error {
	page := workPage{
		States:   []string{"running", "waiting", "failed", "succeeded", "stopped"},
		Kinds:    []string{spec.KindFramework, spec.KindExperiment, spec.KindPipeline, spec.KindSchedule},
		Filtered: slices.ContainsFunc([]string{"q", "state", "kind", "user", "queue", "label", "group"}, func(name string) bool { return v.filter(name) != "" }),
	}
	only, state, user := v.filter("group"), v.filter("state"), v.filter("user")
	for i, g := range []group{
		{Title: "Yours, under way", mine: true}, {Title: "Yours, finished", mine: true, finished: true},
		{Title: "Other people's, under way"}, {Title: "Other people's, finished", finished: true},
	} {
		id := strconv.Itoa(i)
		g.ID = "group-" + id
		if only != "" && only != id || state != "" && g.finished == (state == "running" || state == "waiting") || user != "" && g.mine != (user == v.User.Name) {
			continue
		}
		found, err := v.find(g)
		if store.IsDamage(err) {
			page.Damage = err.Error()
		} else if err != nil {
			return err
		}
		if g.Objects = found.Objects; found.Continue != "" {
			next := maps.Clone(v.Query)
			next.Set("group", id)
			next.Set("after", found.Continue)
			g.More, g.Again = "?"+next.Encode(), found.Continue == service.FromTheStart
		}
		slices.SortStableFunc(g.Objects, func(a, b spec.Object) int { return lastEvent(b).Compare(lastEvent(a)) })
		if len(g.Objects) == 0 && g.More != "" && only != "" {
			page.Searching = g.More
			v.w.Header().Set("Refresh", "0; url="+g.More)
		} else if len(g.Objects) > 0 || g.More != "" {
			page.Groups = append(page.Groups, g)
		}
	}
	return v.render(http.StatusOK, frame{Template: "work", Title: "Work", Live: page.Searching == "", Data: page})
}

// lastEvent is when a run finished, or else when it was submitted.
func lastEvent(o spec.Object) time.Time {
	return cmp.Or(o.Overview().CompletionTime, o.Meta().CreationTimestamp)
}

func (v *visit) filter(name string) string { return strings.TrimSpace(v.Query.Get(name)) }

// find returns a page of the work in a group that meets the filters.
func (v *visit) find(g group) (framework.Page, error) {
	text, state, queue := strings.ToLower(v.filter("q")), v.filter("state"), v.filter("queue")
	search := service.Search{
		Effort: effort,
		WantHead: func(key, user string, finished bool) bool {
			return finished == g.finished && (user == v.User.Name) == g.mine && strings.Contains(strings.ToLower(key), text)
		},
		Want: func(o spec.Object) bool {
			return (state == "" || htmlreport.LookOfPhase(explain.PhaseOf(o)).Class == state) &&
				(queue == "" || strings.Contains("."+queueOf(o)+".", "."+queue+"."))
		},
	}
	search.Limit, search.Continue = groupRows, v.Query.Get("after")
	search.Newest = search.Continue == ""
	search.Selector = framework.Selector{Kind: v.filter("kind"), User: v.filter("user"), Labels: v.filter("label"), Unfinished: !g.finished}
	// Trials, stages and firings are on their parents' pages, unless they are looked for.
	search.TopLevel = text+queue+search.Labels == ""
	if g.mine {
		search.User = v.User.Name
	}
	page, err := service.ListSome(v.ctx, v.service, search)
	if err != nil || text == "" || len(page.Objects) > 0 || page.Continue == "" || search.Continue != "" {
		return page, err
	}
	// A whole name is found at once, however much work there is.
	search.Name = text[strings.IndexByte(text, '/')+1:]
	named, err := service.ListSome(v.ctx, v.service, search)
	page.Objects = named.Objects
	return page, err
}

func queueOf(o spec.Object) string {
	placed := kind.Of(o).Queue
	if f, ok := o.(*spec.Framework); ok {
		return cmp.Or(placed, f.Spec.Queue)
	}
	return placed
}
