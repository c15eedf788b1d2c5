package barrier

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// namedMissing is how many missing tasks are named to those that wait.
	namedMissing = 5
	maxReason    = 1000
)

// answer is a reply to a task. Its body is in pieces, so that tasks can share the long ones.
type answer struct {
	status int
	body   []string
}

func (a answer) isWait() bool {
	return a.status == http.StatusAccepted || a.status == http.StatusConflict
}

// say returns an answer of one line that is safe to print.
func say(status int, text string) answer {
	text = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
	return answer{status, []string{fmt.Sprintf("%.*s", maxReason, text)}}
}

func length(pieces []string) (n int) {
	for _, piece := range pieces {
		n += len(piece)
	}
	return n
}

// view rules on the tasks of a Framework at one revision.
type view struct {
	framework *spec.Framework
	revision  int64
	// live are the tasks that the controller means to run, by Aurora task id.
	live map[string]roster.Member
	// closed says why no task may start, and is empty when they may.
	closed string
	// releases has what the tasks of each TaskRole share, made when the first is released.
	releases map[string]func() (*release, error)
	// servers takes the place of closed and releases in a Framework with no barrier.
	servers map[string]func() servers
}

var notTaken = say(http.StatusConflict, "the controller has not taken this Aurora task as the present attempt of a task")

func newView(f *spec.Framework, revision int64, sandboxURL func(host, taskID string) string) *view {
	gang := roster.NewGang(f, sandboxURL)
	v := &view{framework: f, revision: revision, live: map[string]roster.Member{}, closed: whyClosed(f), releases: map[string]func() (*release, error){}}
	shared := sync.OnceValues(func() (*common, error) { return newCommon(f, gang) })
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		for _, m := range gang.Members(role.Name) {
			if a := &m.AttemptStatus; a.AuroraTaskID != "" && a.CompletionStatus == nil {
				v.live[a.AuroraTaskID] = m
			}
		}
		v.releases[role.Name] = sync.OnceValues(func() (*release, error) {
			c, err := shared()
			if err != nil {
				return nil, err
			}
			return newRelease(c, gang, role)
		})
	}
	if f.Spec.Barrier == nil {
		v.addServers()
	}
	return v
}

// longestHold keeps a request from outlasting the barrier's timeout.
func (v *view) longestHold() time.Duration {
	if v.framework.Spec.Barrier == nil {
		return laterHold
	}
	return time.Duration(*v.framework.Spec.Barrier.TimeoutSeconds) * time.Second
}

// awaits reports whether a task is one of the gang, and not yet known to have asked.
func (v *view) awaits(taskID string) bool {
	m, isLive := v.live[taskID]
	return isLive && v.framework.Spec.Barrier != nil && isPreparing(&m.AttemptStatus)
}

func isPreparing(a *spec.TaskAttemptStatus) bool {
	return a.ArrivalTime.IsZero() && a.RunTime.IsZero() && a.CompletionStatus == nil
}

func (v *view) answer(r request) answer {
	if v.framework.Spec.Barrier == nil {
		return v.answerDependent(r)
	}
	status := &v.framework.Status
	m, isLive := v.live[r.taskID]
	switch b := status.AttemptStatus.Barrier; {
	case isLive && v.closed == "":
		return v.release(m)
	case status.Paused != "":
		return say(http.StatusAccepted, "the controller is paused: "+status.Paused)
	case !isLive:
		return notTaken
	case b != nil && (!b.Deadline.IsZero() || b.Missing == 0 && b.Preparing > 0) && status.AttemptStatus.CompletionStatus == nil:
		return say(http.StatusAccepted, v.closed)
	}
	return say(http.StatusConflict, v.closed)
}

func (v *view) release(m roster.Member) answer {
	r, err := v.releases[m.Role.Name]()
	if err != nil {
		return answerWith(nil, err)
	}
	return answerWith(r.body(m))
}

func answerWith(body []string, err error) answer {
	switch {
	case errors.Is(err, errTooLong):
		return say(http.StatusUnprocessableEntity, err.Error())
	case err != nil:
		return say(http.StatusGone, err.Error())
	}
	return answer{http.StatusOK, body}
}

func whyClosed(f *spec.Framework) string {
	switch attempt := &f.Status.AttemptStatus; {
	case attempt.CompletionStatus != nil:
		return "the Framework's attempt is ending"
	case attempt.Barrier == nil || f.Status.ObservedGeneration != f.Metadata.Generation:
		return "the controller has yet to act on a change to the Framework"
	case attempt.Barrier.Missing == 0 && attempt.Barrier.Preparing > 0:
		return describeTasks(attempt, "waits for %d of its tasks to get ready", attempt.Barrier.Preparing, whyPreparing)
	case attempt.Barrier.Missing > 0 || attempt.Barrier.PassTime.IsZero():
		return describeTasks(attempt, "lacks %d of its tasks", attempt.Barrier.Missing, whyMissing)
	}
	return ""
}

// describeTasks names the first of the n tasks for which there is a reason.
func describeTasks(attempt *spec.FrameworkAttemptStatus, format string, n int, reason func(*spec.TaskStatus) string) string {
	var names []string
	for _, role := range attempt.TaskRoleStatuses {
		for i := 0; i < len(role.TaskStatuses) && len(names) < namedMissing && len(role.WaitingFor) == 0; i++ {
			t := &role.TaskStatuses[i]
			if why := reason(t); why != "" {
				names = append(names, fmt.Sprintf("%s[%d] (%s)", role.Name, t.Index, why))
			}
		}
	}
	if len(names) < n {
		names = append(names, "...")
	}
	return "the gang " + fmt.Sprintf(format, n) + ": " + strings.Join(names, ", ")
}

func whyPreparing(t *spec.TaskStatus) string {
	if !isPreparing(&t.AttemptStatus) {
		return ""
	}
	return cmp.Or(t.AttemptStatus.Activity, "starting")
}

func whyMissing(t *spec.TaskStatus) string {
	switch a := &t.AttemptStatus; {
	case t.DeletionPending:
		return ""
	case t.State == spec.StateAttemptCompleted:
		return "to be retried"
	case a.AuroraStatus == string(realis.StatusPartitioned) && isPreparing(a):
		return "its agent is out of reach"
	case a.Host != "":
		return ""
	case a.PendingReason != "":
		return a.PendingReason
	}
	return "not placed"
}
