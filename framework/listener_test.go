package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

// A goroutine that waits on a real socket would keep fake time from passing.
func TestASimulationInMemoryNeedsNoSocketForItsFiles(t *testing.T) {
	for _, advertise := range []string{"", "127.0.0.1"} {
		simulate(t, func(w *world) {
			w.config.Listen, w.config.Advertise = nil, advertise
			c := w.controller(w.config)
			_, err := c.Submit(w.ctx, &framework.Framework{
				Metadata: framework.Metadata{Name: name},
				Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "w", Task: framework.Task{
					Command: framework.Shell("true"), Files: []framework.File{{Path: "data", Content: make([]byte, 5000)}},
				}}}},
			})
			w.must(err)
			w.must(c.Adopt(w.ctx, name))
			time.Sleep(time.Minute)
			f, err := c.Get(w.ctx, name)
			w.must(err)
			if f.Status.State != framework.StateAttemptRunning {
				w.Errorf("it is %s: %s", f.Status.State, f.Status.Paused)
			}
		})
	}
}
