package realis_test

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// bulkyTasks take 7 MB, which is three parts.
func bulkyTasks() []*aurora.ScheduledTask {
	tasks := frameworkTasks(3, 100, false)
	for _, task := range tasks {
		task.AssignedTask.Task.ExecutorConfig.Data = new(strings.Repeat("x", 23_000))
	}
	return tasks
}

func pollInParts(t *testing.T, c *realis.Client) (poll realis.TaskPoll, parts int, err error) {
	poll.Bytes, err = c.PollTasksInParts(t.Context(), testKey.Query(), func(tasks []realis.TaskState, first bool) {
		if first {
			poll.Tasks, parts = nil, 0
		}
		poll.Tasks = append(poll.Tasks, tasks...)
		parts++
	})
	return poll, parts, err
}

func TestPartsAddUpToThePoll(t *testing.T) {
	slow.Test(t)
	odd := bulkyTasks()
	odd[200].Status = 99 // the scanner leaves it, and all after it, to the generated code
	for name, c := range map[string]struct {
		reply []byte
		parts int
	}{
		"no task":     {encodeReply(tasksMethod, tasksResult([]*aurora.ScheduledTask{}...)), 1},
		"a few":       {encodeReply(tasksMethod, tasksResult(frameworkTasks(2, 5, true)...)), 1},
		"many":        {encodeReply(tasksMethod, tasksResult(bulkyTasks()...)), 3},
		"an odd task": {encodeReply(tasksMethod, tasksResult(odd...)), 3},
	} {
		client := replying(t, &c.reply)
		want := must(client.PollTasks(t.Context(), testKey.Query()))
		if got, parts, err := pollInParts(t, client); err != nil || parts != c.parts || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %d parts have %d of %d tasks and %d of %d bytes: %v", name, parts, len(got.Tasks), len(want.Tasks), got.Bytes, want.Bytes, err)
		}
	}
}

func TestPartsBeginAgainAfterABrokenReplyAndCountTowardsTheLimit(t *testing.T) {
	slow.Test(t)
	synctest.Test(t, func(t *testing.T) {
		reply := encodeReply(tasksMethod, tasksResult(bulkyTasks()...))
		sent := reply[:len(reply)/2]
		scheduler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			now := sent
			sent = reply
			w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
			page(http.StatusOK, string(now))(w, r)
		})
		if poll, _, err := pollInParts(t, clientOf(t, scheduler, realis.Config{})); err != nil || len(poll.Tasks) != 300 || poll.Bytes != len(reply) {
			t.Errorf("read %d tasks in %d of %d bytes: %v", len(poll.Tasks), poll.Bytes, len(reply), err)
		}
		_, _, err := pollInParts(t, clientOf(t, scheduler, realis.Config{MaxReplyBytes: int64(len(reply)) - 1}))
		wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply)

		short := reply[:len(reply)-100]
		_, _, err = pollInParts(t, replying(t, &short))
		wantKind(t, err, realis.ErrUnavailable, realis.ErrBadReply)
	})
}
