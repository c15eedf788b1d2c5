package framework_test

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework"
)

func TestDiffComparesWithWhatWasSubmitted(t *testing.T) {
	simulate(t, func(w *world) {
		_, err := w.Diff(w.ctx, job(role("a", 1)))
		w.wantError(err, framework.ErrNotFound)
		w.start(job(role("a", 1)))
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
		for tasks, want := range map[int]string{1: "[]", 2: "[]", 3: "[spec.taskRoles[0].taskNumber: 1 -> 3]"} {
			differences, err := w.Diff(w.ctx, job(role("a", tasks)))
			if got := fmt.Sprint(differences); err != nil || got != want {
				w.Errorf("%d tasks gave %s, %v; want %s", tasks, got, err, want)
			}
		}
	})
}
