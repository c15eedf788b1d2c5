package record_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestARecordIsTheSameAfterItHasBeenFolded(t *testing.T) {
	// The first Record becomes the dictionary, which is cut short if it is large.
	for _, descriptions := range [][]string{{"", "another"}, {strings.Repeat("long ", 30_000), ""}} {
		var folder record.Folder
		for _, description := range descriptions {
			r := &record.Record{
				Ledger:  record.Ledger{JobCount: 1, Endpoint: "controller:80"},
				Jobs:    []*record.Job{{Name: "job", Instances: "oo"}},
				Earlier: []record.Earlier{{Generation: 1, Digests: map[string]string{"worker": "digest"}}},
			}
			r.Framework.Spec.Description = description
			r.Framework.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{
				{Name: "worker", TaskStatuses: []spec.TaskStatus{running(0), running(1)}},
			}
			r.Pack()
			folded, err := folder.Fold(r)
			if err != nil {
				t.Fatal(err)
			}
			got, err := folded.Unfold()
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(r.Unpacked(), got.Unpacked()); diff != "" {
				t.Errorf("folding has changed the Record:\n%s", diff)
			}
			if got.Jobs[0] != r.Jobs[0] {
				t.Error("the job is a copy, so a read that is under way would not see its changes")
			}
		}
	}
}
