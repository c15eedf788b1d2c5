//go:build linux

package containers_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
)

// BenchmarkStart times three ways to a program's first act, with the image cached: a task with
// an image, a plain task, and the runtime's own run with the same user, network and directory.
// It reports their medians. The target is a ratio of 1.2 or less, which is (task - plain) / run.
func BenchmarkStart(b *testing.B) {
	for _, name := range containertest.Names() {
		b.Run(name, func(b *testing.B) {
			s := newSite(b, containertest.Start(b, name))
			var task, plain, own []time.Duration
			s.timeTask(b, s.busybox)
			timeRun := s.runTimer(b)
			timeRun()
			for b.Loop() {
				task, plain, own = append(task, s.timeTask(b, s.busybox)), append(plain, s.timeTask(b, "")), append(own, timeRun())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(task), "ms/task")
			b.ReportMetric(median(plain), "ms/plain")
			b.ReportMetric(median(own), "ms/run")
			b.ReportMetric((median(task)-median(plain))/median(own), "ratio")
		})
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// timeUntil returns the time from the call of start until a file exists.
func timeUntil(b *testing.B, path string, start func()) time.Duration {
	began := time.Now()
	for start(); !exists(path); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience {
			b.Fatal("the program did not run")
		}
	}
	return time.Since(began)
}

func (s site) timeTask(b *testing.B, image string) time.Duration {
	w := s.world(b)
	mark := filepath.Join(w.shared, "mark")
	took := timeUntil(b, mark, func() { w.start(w.job(1, framework.Task{Image: image, Command: framework.Exec("touch", mark)})) })
	w.wait(0)
	return took
}

func (s site) runTimer(b *testing.B) func() time.Duration {
	image, flags := s.busybox, []string{"run", "--rm", "--network=host", "--volume"}
	switch s.runtime.Name {
	case "apptainer": // an unpacked image is its fastest
		image, flags = filepath.Join(s.runtime.Env["HOME"], "unpacked"), []string{"exec", "--compat", "--bind"}
		s.runtime.Run(b, "build", "--no-https", "--sandbox", image, "docker://"+s.busybox)
	case "podman":
		flags = slices.Insert(flags, 1, "--userns=keep-id")
	}
	return func() time.Duration {
		dir := b.TempDir()
		mark := filepath.Join(dir, "mark")
		cmd := s.runtime.Command(append(slices.Clone(flags), dir+":"+dir, image, "touch", mark)...)
		if s.runtime.Name != "apptainer" {
			cmd.Args = slices.Insert(cmd.Args, 2, "--entrypoint=")
		}
		took := timeUntil(b, mark, func() {
			if err := cmd.Start(); err != nil {
				b.Fatal(err)
			}
		})
		if err := cmd.Wait(); err != nil {
			b.Fatal(err)
		}
		return took
	}
}
