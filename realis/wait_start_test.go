package realis_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func TestWaitStartedJudgesOnlyTheNewTasks(t *testing.T) {
	const kill realis.Status = "" // by a request
	for name, c := range map[string]struct {
		service, pending, finish bool
		maxFailures              int
		after2s                  realis.Status
		want                     error
	}{
		"a task that runs on":                        {after2s: realis.StatusRunning},
		"a batch task that finishes":                 {after2s: realis.StatusFinished},
		"a batch task that fails within the watch":   {after2s: realis.StatusFailed, want: realis.ErrEnded},
		"a batch task that fails and is tried again": {after2s: realis.StatusFailed, maxFailures: 2},
		"a batch task that never finishes":           {after2s: realis.StatusRunning, finish: true, want: context.DeadlineExceeded},
		"a service that is lost and replaced":        {service: true, after2s: realis.StatusLost},
		"a service that exits with 0":                {service: true, after2s: realis.StatusFinished, want: realis.ErrEnded},
		"a service that is killed":                   {service: true, after2s: kill, want: realis.ErrEnded},
		"a task that is killed while pending":        {pending: true, after2s: kill, want: realis.ErrEnded},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, scheduler *local.Scheduler, client *realis.Client) {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
				defer cancel()
				// An earlier run has ended the other way.
				earlier := realis.StatusFailed
				if c.want != nil {
					earlier = realis.StatusFinished
				}
				job := testJob()
				job.Key.Name, job.Instances, job.Task.Service = "again", 1, false
				check(t, client.CreateJob(ctx, job))
				before := must(client.WaitInstances(ctx, job.Key, 1))
				check(t, scheduler.SetTaskStatus(before[0].ID, earlier, ""))

				if c.pending {
					defer scheduler.HoldOffers()()
				}
				job.Task.Service, job.Task.MaxFailures = c.service, c.maxFailures
				check(t, client.CreateJob(ctx, job))
				time.AfterFunc(2*time.Second, func() {
					if c.after2s == kill {
						must(client.KillJob(ctx, job.Key, ""))
					} else if c.after2s != realis.StatusRunning {
						running := must(client.Tasks(ctx, realis.Query{JobName: "again", Role: job.Key.Role, Statuses: realis.LiveStatuses()}))
						check(t, scheduler.SetTaskStatus(running[0].ID, c.after2s, ""))
					}
				})
				_, err := client.WaitStarted(ctx, job.Key, realis.Start{Instances: []int{0}, Before: before, Watch: 5 * time.Second, Finish: c.finish})
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

func TestARestartStopsAtTheFirstBatchThatFails(t *testing.T) {
	simulate(t, func(t *testing.T, scheduler *local.Scheduler, c *realis.Client) {
		active := realis.Query{Jobs: []realis.JobKey{testKey}, Statuses: []realis.Status{realis.StatusRunning}}
		old := must(c.Tasks(t.Context(), active))
		time.AfterFunc(30*time.Second, func() {
			check(t, scheduler.SetTaskStatus(must(c.Tasks(t.Context(), active))[0].ID, realis.StatusFailed, "broken"))
		})
		err := c.RestartInBatches(t.Context(), testKey, []int{0, 1}, 1, time.Minute)
		wantIs(t, err, realis.ErrEnded)
		untouched := slices.ContainsFunc(must(c.Tasks(t.Context(), active)), func(t realis.Task) bool { return t.ID == old[1].ID })
		if !untouched || !strings.HasSuffix(err.Error(), "not restarted: 1") {
			t.Errorf("instance 1 is untouched: %v, after %v", untouched, err)
		}
	})
}

func TestADiffAgreesWithTheSchedulers(t *testing.T) {
	simulate(t, func(t *testing.T, _ *local.Scheduler, c *realis.Client) {
		u := testUpdate()
		u.Job.Task.Executor = realis.Executor{Data: `{"a": 1, "b": 2}`}
		key, _, err := c.StartUpdate(t.Context(), u, "")
		check(t, err)
		must(c.WaitUpdate(t.Context(), key))
		for _, data := range []string{`{"a": 1, "b": 2}`, `{"b":2,"a":1}`, `{"a": 1}`, "text"} {
			u.Job.Task.Executor.Data = data
			ours, theirs := must(c.DiffJob(t.Context(), u.Job, testKey, nil)), must(c.DiffUpdate(t.Context(), u))
			if len(ours.Update) != len(theirs.Update) || len(ours.Unchanged) != len(theirs.Unchanged) {
				t.Errorf("%s: got %+v, and the scheduler says %+v", data, ours, theirs)
			}
		}
	})
}

func TestInstanceRanges(t *testing.T) {
	for text, want := range map[string]string{"7,0-3": "0-3,7", "1, 5, 9": "1,5,9", "2-4,3-5,6": "2-6", "0-0": "0"} {
		if got := realis.FormatRanges(realis.RangesOf(must(realis.ParseInstances(text)))); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", " ", ",", "1,", "3-1", "-1", "1-", "1-2-3", "0--0", "a", "*", "0-2147483647"} {
		if instances, err := realis.ParseInstances(text); !errors.Is(err, realis.ErrInvalid) {
			t.Errorf("%q gave %v and %v", text, instances, err)
		}
	}
}
