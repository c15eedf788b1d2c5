package cli

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
)

func TestStreamedJSONIsWhatTheEncoderWouldPrint(t *testing.T) {
	busy := &framework.Framework{Spec: framework.FrameworkSpec{Description: "<a> \u202e \"status\": {"}}
	busy.Status.AttemptStatus.TaskRoleStatuses = []framework.TaskRoleStatus{
		{Name: "none"}, {Name: "some", TaskStatuses: []framework.TaskStatus{{Index: 0}, {Index: 1}}},
	}
	same := func(streamed func(*strings.Builder) error, value any) {
		t.Helper()
		var got, want strings.Builder
		if err := streamed(&got); err != nil || printJSON(&want, value) != nil || got.String() != want.String() {
			t.Errorf("got %v and\n%s\nwant\n%s", err, &got, &want)
		}
	}
	for _, f := range []*framework.Framework{{Status: framework.FrameworkStatus{State: framework.StateQueued}}, busy} {
		whole := struct {
			*framework.Framework
			Status shownStatus `json:"status"`
		}{f, shownStatus{FrameworkStatus: f.Status, Explanation: explain.Of(f, explain.Input{})}}
		same(func(w *strings.Builder) error { return printFramework(w, f, nil) }, whole)
	}
	for _, list := range [][]*framework.Framework{{}, {busy, busy}} {
		same(func(w *strings.Builder) error { return printList(w, list) }, list)
	}
}
