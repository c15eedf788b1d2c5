package policy_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// stage plays a scenario. It is a controller that reads every job at every step, and an Aurora that answers at once.
type stage struct {
	t      *testing.T
	now    time.Time
	wake   time.Time
	record record.Record

	jobs []*job
	// results are Aurora's answers since the last step.
	results []policy.Result
	// exits answers the questions about sandboxes, none of which says when its command ended.
	exits map[policy.ExitQuery]time.Time
	// nextLaunch is what goes wrong with the next launch, or "".
	nextLaunch          string
	full, refusesFences bool
	historySince        time.Time

	// told has what was last printed of the Framework and of each task, and lines the output so far.
	told  map[string]string
	lines []string
}

// job is a launch, with the tasks that Aurora has of it.
type job struct {
	record.Launch
	number int
	tasks  []realis.TaskState
}

func newStage(t *testing.T) *stage {
	return &stage{t: t, now: start, told: map[string]string{}, exits: map[policy.ExitQuery]time.Time{}}
}

// play runs commands, one to a line, and returns what happens. The indented lines after "submit" are a spec.
func (s *stage) play(commands string) string {
	s.lines = nil
	commands, document, _ := strings.Cut(commands, "\n  ")
	for line := range strings.Lines(commands) {
		s.do(strings.Fields(line), "  "+document)
		if s.record.Framework.Metadata.UID != "" {
			s.settle()
		}
	}
	return cmp.Or(strings.Join(s.lines, "\n"), "nothing happens")
}

func (s *stage) do(words []string, document string) {
	f := &s.record.Framework
	switch line := strings.Join(words, " "); {
	// The user.
	case line == "submit":
		s.submit(document)
	case words[0] == "scale": // scale ROLE NUMBER
		f.Spec.TaskRole(words[1]).TaskNumber = new(s.number(words[2]))
		f.Metadata.Generation++
	case words[0] == "cap": // cap ROLE PARALLELISM
		f.Spec.TaskRole(words[1]).Parallelism = new(s.number(words[2]))
		f.Metadata.Generation++
	case line == "suspend", line == "resume":
		f.Spec.RunPolicy.Suspend = line == "suspend"
		f.Metadata.Generation++
	case words[0] == "change": // change ROLE
		s.change(words[1])
	case words[0] == "restart": // restart ROLE, or ROLE/INDEX
		s.restart(words[1])
	case line == "the first release launched these":
		s.forgetVersions()
	case line == "stop":
		f.Spec.ExecutionType = spec.ExecutionStop
		f.Metadata.Generation++
	case words[0] == "wait": // wait DURATION
		length, err := time.ParseDuration(words[1])
		s.must(err)
		s.wait(length)

	// A task, named ROLE/INDEX.
	case len(words) == 3 && words[1] == "exits":
		if code := s.number(words[2]); code == 0 {
			s.move(words[0], realis.StatusFinished, "")
		} else {
			s.move(words[0], realis.StatusFailed, report.Format(report.Report{Process: "main", ExitCode: code, Time: s.now, LogTail: "..."}))
		}
	case line == words[0]+" is placed":
		s.move(words[0], realis.StatusRunning, "")
	case line == words[0]+" is partitioned":
		s.move(words[0], realis.StatusPartitioned, "")
	case line == words[0]+" is lost":
		j, lost := s.move(words[0], realis.StatusLost, "")
		s.create(j, lost.Instance, lost.ID)

	// Aurora.
	case line == "the cluster is full":
		s.full = true
	case line == "the cluster has room":
		s.full = false
	case line == "fences are refused":
		s.refusesFences = true
	case line == "aurora forgets all that has ended":
		s.historySince = s.now.Add(time.Nanosecond)
	case strings.HasPrefix(line, "the next launch "):
		s.nextLaunch = strings.TrimPrefix(line, "the next launch ")
	default:
		s.t.Fatalf("there is no command %q", line)
	}
}

// submit gives every task a command, so that a scenario need not.
func (s *stage) submit(document string) {
	var tree map[string]any
	s.must(yaml.Unmarshal([]byte(document), &tree))
	encoded, err := json.Marshal(tree)
	s.must(err)
	f := &s.record.Framework
	f.Metadata = spec.Metadata{Name: "story", UID: "0123456789abcdef", Generation: 1, CreationTimestamp: s.now}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	s.must(decoder.Decode(&f.Spec))
	for i := range f.Spec.TaskRoles {
		f.Spec.TaskRoles[i].Task.Command = spec.Exec("work")
	}
	f.SetDefaults()
	s.must(f.Validate())
}

// wait takes a step each second, and whenever the policy has asked for one.
func (s *stage) wait(length time.Duration) {
	for end := s.now.Add(length); s.now.Before(end); {
		next := s.now.Truncate(time.Second).Add(time.Second)
		if s.wake.After(s.now) && s.wake.Before(next) {
			next = s.wake
		}
		s.now = next
		s.finishKills()
		s.settle()
	}
}

// settle takes steps until the policy has nothing more to say at this moment.
func (s *stage) settle() {
	for range 20 {
		in := policy.Input{Now: s.now, AsOf: s.now, Results: s.results, Exits: s.exits}
		for _, j := range s.jobs {
			in.Reads = append(in.Reads, policy.Read{Job: j.Name, Begun: s.now, Tasks: j.tasks, KeptSince: s.historySince})
		}
		out := policy.Step(&s.record, in)
		s.results, s.wake = nil, out.Wake
		s.narrate(&out)
		s.carryOut(&out)
		if !out.Changed && len(s.results) == 0 {
			return
		}
	}
	s.t.Fatal("the policy never comes to rest")
}

func (s *stage) say(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf("%5.1fs  ", s.now.Sub(start).Seconds())+fmt.Sprintf(format, args...))
}

// narrate prints what a step has changed, as a user would see it in the status.
func (s *stage) narrate(out *policy.Output) {
	tell := func(who, state string) {
		if state != "" && state != s.told[who] {
			s.say("%s %s", who, state)
		}
		s.told[who] = state
	}
	status := &s.record.Unpacked().Framework.Status
	for _, ended := range out.Delta.Ended.Tasks {
		tell(taskName(ended.TaskRoleName, ended.Index), describeEnd(ended.AttemptStatus.CompletionStatus))
	}
	for _, role := range status.AttemptStatus.TaskRoleStatuses {
		for _, t := range role.TaskStatuses {
			name, state := taskName(role.Name, t.Index), describeEnd(t.AttemptStatus.CompletionStatus)
			switch {
			case t.Kept != nil:
				state = "is kept from an earlier attempt"
			case t.State == spec.StateAttemptRunning && t.AttemptStatus.ID > 0:
				state = fmt.Sprintf("runs, as retry %d", t.AttemptStatus.ID)
			case t.State == spec.StateAttemptRunning:
				state = "runs"
			}
			tell(name, state)
			tell("the retry of "+name, describeRetry(t.State, &t.RetryPolicyStatus))
		}
	}
	for _, ended := range out.Delta.Ended.Attempts {
		tell(fmt.Sprint("attempt ", ended.ID), describeEnd(ended.CompletionStatus))
	}
	tell(fmt.Sprint("attempt ", status.AttemptStatus.ID), describeEnd(status.AttemptStatus.CompletionStatus))
	tell("the next attempt", describeRetry(status.State, &status.RetryPolicyStatus))
	for _, u := range explain.UpdatesOf(&s.record.Framework) {
		tell("status of "+u.TaskRole+":", strings.TrimPrefix(u.Message, u.TaskRole+": "))
	}
	tell("the Framework", map[spec.State]string{spec.StateSuspended: "is suspended", spec.StateCompleted: "is complete"}[status.State])
}

func taskName(role string, index int) string { return fmt.Sprint(role, "/", index) }

func describeEnd(outcome *spec.CompletionStatus) string {
	if outcome == nil {
		return ""
	}
	text := "succeeds"
	if outcome.Failed() {
		text = "ends with " + outcome.CodeText()
	}
	if trigger := outcome.Trigger; trigger != nil {
		text += ", decided by " + taskName(trigger.TaskRoleName, trigger.TaskIndex)
	}
	return text
}

func describeRetry(state spec.State, retry *spec.RetryPolicyStatus) string {
	if state != spec.StateAttemptCompleted || retry.RetryTime.IsZero() {
		return ""
	}
	text := fmt.Sprintf("is due at %.1fs", retry.RetryTime.Sub(start).Seconds())
	if !retry.RetryAccountable {
		text += ", and is not counted"
	}
	return text
}

func (s *stage) number(word string) int {
	n, err := strconv.Atoi(word)
	s.must(err)
	return n
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
