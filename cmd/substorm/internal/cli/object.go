package cli

import (
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

func isUndriven(o spec.Object) bool { return !o.Finished() && o.Overview().Controller == "" }

// ownerOf returns the key of the object that made o, such as a trial's Experiment, or "".
func ownerOf(o spec.Object) string {
	key, _, _ := strings.Cut(o.Meta().Owner, "@")
	return key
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
