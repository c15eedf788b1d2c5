package parent_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The paths of a Pipeline that the usual seeds must take.
const (
	stageSkipped  = "a stage is skipped for another's failure"
	ranAnyway     = "a stage runs after a failure that it depends on"
	stageKept     = "a retry keeps a stage"
	stageGoesOn   = "a stage goes on from its earlier run"
	stageRepeated = "a stage that had succeeded runs again"
	nestedStage   = "a stage's own stage is launched"
)

var pipelinePaths = []string{stageSkipped, ranAnyway, stageKept, stageGoesOn, stageRepeated, nestedStage}

// graph is a Pipeline as a subject. Some of its stages are Pipelines too.
type graph struct {
	w      *world
	stages []spec.Stage
	// failures is the chance that a stage's Framework fails, and versions counts the user's edits.
	failures float64
	versions int
	stageWitness
}

func newPipeline(w *world) subject {
	g := &graph{w: w, failures: pick(w, 0, 0.15, 0.4), stageWitness: newStageWitness()}
	g.stages = g.draw(2+w.rand.IntN(5), true)
	return g
}

// draw returns stages that are not listed in the order in which they can run.
func (g *graph) draw(n int, mayNest bool) (stages []spec.Stage) {
	w := g.w
	for i := range n {
		f := oneTask()
		f.Spec.RunPolicy.TTLSecondsAfterFinished = pick(w, nil, nil, nil, new(0))
		stage := spec.Stage{Name: fmt.Sprint("s", i), Template: spec.TemplateOf(f)}
		if mayNest && w.chance(0.2) {
			stage.Template = spec.TemplateOf(&spec.Pipeline{Spec: spec.PipelineSpec{Stages: g.draw(2, false)}})
		}
		for _, earlier := range stages {
			if w.chance(0.5) {
				stage.DependsOn = append(stage.DependsOn, earlier.Name)
			}
		}
		if len(stage.DependsOn) > 0 && w.chance(0.25) {
			stage.When = spec.WhenAlways
		}
		stages = append(stages, stage)
	}
	w.rand.Shuffle(n, func(i, j int) { stages[i], stages[j] = stages[j], stages[i] })
	return stages
}

// edit changes the command of one stage, and gives a new version to each template that holds it.
func (g *graph) edit(stages []spec.Stage) {
	g.versions++
	t, version := pick(g.w, stages...).Template, strconv.Itoa(g.versions)
	t.Object().Meta().Annotations = map[string]string{"version": version}
	if t.Pipeline != nil {
		g.edit(t.Pipeline.Spec.Stages)
		return
	}
	t.Framework.Spec.TaskRoles[0].Task.Command = spec.Exec("true", version)
}

func (g *graph) service(c *framework.Controller) *framework.Service {
	return c.Service().With(pipeline.Kind())
}

func (g *graph) object(more bool) spec.Object {
	if more {
		g.edit(g.stages)
	}
	return &spec.Pipeline{Metadata: spec.Metadata{Name: "p"}, Spec: spec.PipelineSpec{Stages: g.stages}}
}

func (g *graph) entries(*store.Object) []entry { return nil }
func (g *graph) mostAtOnce() int               { return 2 * len(g.stages) }
func (g *graph) fate(*spec.Framework) fate     { return fate{failed: g.w.chance(g.failures)} }
func (g *graph) isRepeatable() bool            { return false }

// checkEnd retries the last run, with edits and then with none, and with no failures sees it through to its success.
func (g *graph) checkEnd(*store.Object) {
	w := g.w
	for _, edited := range []bool{w.chance(0.5), false} {
		if w.violation != nil {
			return
		}
		w.quietly(func() { g.retry(edited) })
		w.settle()
		g.failures = 0
	}
	if last := g.objects[w.latest().UID]; w.violation == nil && len(w.taken) == 0 && !last.succeeded {
		w.fail(converges, "the last retry has not succeeded")
	}
}

func (g *graph) meddle() {
	w := g.w
	running := slices.DeleteFunc(w.heads(), func(h store.Head) bool { return h.Owner == "" || h.Finished || h.Removed })
	switch h := w.latest(); {
	case h == nil:
	case h.Finished:
		g.retry(w.chance(0.5))
	case len(running) > 0 && w.chance(0.6):
		stage := pick(w, running...)
		w.must(w.user.Stop(w.ctx, stage.Key+"@"+stage.UID))
	default:
		stage := pick(w, g.stages...)
		w.proposed("default/" + service.ChildName(stage.Template, "p-"+stage.Name, h.UID+"/"+stage.Name))
		w.takeName()
	}
}

func (g *graph) retry(edited bool) {
	var mended spec.Object
	if edited {
		mended = g.object(true)
	}
	plan, err := g.w.user.Retry(g.w.ctx, parentKey, mended, framework.RetryOptions{})
	g.w.must(err)
	g.w.tracef("the user retries it: %+v", plan.Parts)
}

// stepParent moves a child that is a parent on by one decision, with the real Driver and no faults.
func (w *world) stepParent(session *store.Session, h *store.Head) {
	var work func() func()
	config := parent.Config{
		Store: w.store, Session: session, Key: h.Key, UID: h.UID, Rules: service.Parents(w.user)[h.Kind](),
		Now: func() time.Time { return time.Now().UTC() }, Nudge: func() {}, Logger: slog.New(slog.DiscardHandler),
		Spawn: func(spawned func() func()) { work = spawned },
	}
	for _, c := range w.controllers {
		if c.engine == session {
			config.Drive = c.drive
		}
	}
	driver := parent.NewDriver(config)
	finished, err := driver.Pass(w.ctx)
	w.must(err)
	w.audit()
	if work != nil {
		work()()
		finished, err = driver.Pass(w.ctx)
		w.must(err)
		w.audit()
	}
	if finished && session == w.server {
		w.must(session.Release(w.ctx, h.Key))
	}
}
