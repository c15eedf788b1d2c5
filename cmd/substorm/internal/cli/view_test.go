package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestAViewTellsWhatEndedBetweenTheStartAndItsFirstLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		scheduler, client := localtest.New(t, local.Config{Simulate: true, InMemory: true})
		controller, err := framework.New(framework.Config{Client: client, Aurora: framework.Aurora{Role: "tester"}})
		must(err)
		defer func() { must(controller.Close()) }()
		f, err := controller.Start(t.Context(), &framework.Framework{
			Metadata: framework.Metadata{Name: "job"},
			Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{
				{Name: "w", TaskNumber: new(2), Task: framework.Task{Command: framework.Shell("true")}},
			}},
		})
		must(err)
		finish := func(index int) {
			time.Sleep(5 * time.Second)
			now, err := controller.Get(t.Context(), "job")
			must(err)
			must(scheduler.SetTaskStatus(now.Status.AttemptStatus.TaskRole("w").TaskStatuses[index].AttemptStatus.AuroraTaskID, realis.StatusFinished, ""))
			time.Sleep(5 * time.Second)
		}

		var out strings.Builder
		v := (&app{stdout: &out, state: &state{frameworks: controller}}).newView(controller.Service(), nil)
		finish(0)
		v.since = time.Now()
		finish(1)
		v.add(f, "", nil)
		must(v.follow(t.Context()))
		if got := out.String(); got != "job: w[1] succeeded\n" {
			t.Errorf("the view said %q, want only the end of w[1]", got)
		}
	})
}
