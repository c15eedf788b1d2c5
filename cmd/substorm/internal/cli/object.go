package cli

import (
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func isComplete(f *framework.Framework) bool { return f.Finished() }

func isEnding(o spec.Object) bool { return o.Overview().Ending }

func isUndriven(o spec.Object) bool { return !o.Finished() && o.Overview().Controller == "" }

// ownerOf returns the key of the object that made o, such as a trial's Experiment, or "".
func ownerOf(o spec.Object) string {
	key, _, _ := strings.Cut(o.Meta().Owner, "@")
	return key
}

// isSettled reports whether a new spec of its name starts afresh, whatever the spec and the cluster.
// An Experiment's results are kept for it to go on from.
func isSettled(o spec.Object) bool {
	e, isExperiment := o.(*spec.Experiment)
	return o.Finished() && (!isExperiment || e.Status.CurrentOptimalTrial == nil)
}

// isTakenUp reports whether a run that finds it has to see it to its end, rather than begin something new.
func isTakenUp(o spec.Object) bool {
	return !isEnding(o) && (o.Overview().Kind == spec.KindFramework || !o.Finished())
}

// ofKind returns the objects that are a T.
func ofKind[T spec.Object](objects []spec.Object) (typed []T) {
	for _, o := range objects {
		if t, ok := o.(T); ok {
			typed = append(typed, t)
		}
	}
	return typed
}
