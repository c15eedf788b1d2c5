package cli

import (
	"context"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

// This file is the one place in the command line that lists the kinds. Each has its face in a file of its own.

// kindNames are in the order in which lists show them.
var kindNames = []string{spec.KindFramework, spec.KindExperiment, spec.KindPipeline, spec.KindSchedule}

// withKinds adds the remaining kinds to a Service that has Frameworks and Experiments.
func withKinds(s *framework.Service) *framework.Service {
	return s.With(pipeline.Kind(), schedule.Kind())
}

func faceOf(object spec.Object) face {
	switch o := object.(type) {
	case *spec.Experiment:
		return experimentFace{o}
	case *spec.Pipeline:
		return pipelineFace{o}
	case *spec.Schedule:
		return scheduleFace{o}
	}
	return frameworkFace{object.(*spec.Framework)}
}

// face is all that the command line does differently for one object's kind. The object may be a summary.
type face interface {
	// listed and listedRun each return a header and the object's row, in 'list' and in 'runs'.
	listed(now time.Time) table
	listedRun(dir stateDir, now time.Time) table
	// size says what its document asks for, counts how far it has come, and active what it has running.
	size(d *manifest.Document) string
	counts() string
	active() string
	// parts says which flag shows or names its parts.
	parts() string

	// showStatus prints its page. all lists its parts however many they are.
	showStatus(ctx context.Context, a *app, st *state, all bool) error
	// whyFailed returns clean lines on a failure that it has had, if it has had one.
	whyFailed(ctx context.Context, a *app, st *state, readsOutput bool) []string

	// introduce returns the line with which a run opens, and what to show of its output.
	introduce(r *runner) (opening string, output *framework.LogQuery)
	// subject returns what follows it in a view. output is nil if none is to be shown.
	subject(n *narrator, output *framework.LogQuery) subject
}

// aKind returns "a Framework", "an Experiment" and so on.
func aKind(o spec.Object) string {
	kind := o.Overview().Kind
	if strings.ContainsAny(kind[:1], "AEIOU") {
		return "an " + kind
	}
	return "a " + kind
}

// notFor refuses a flag that is for another kind.
func (a *app) notFor(flag, kind string, o spec.Object) error {
	return usagef("%s is for %s, but %s is %s; %s", flag, kind, a.nameIn(*o.Meta()), aKind(o), faceOf(o).parts())
}

// tableOf joins the rows that some objects of one kind have.
func tableOf(objects []spec.Object, listed func(face) table) (rows table) {
	for _, o := range objects {
		own := listed(faceOf(o))
		rows = append(rows, own[min(len(rows), 1):]...)
	}
	return rows
}
