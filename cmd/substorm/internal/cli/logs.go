package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// optionalInt is a flag that tells 0 from not being given.
type optionalInt struct{ value **int }

func (o optionalInt) Type() string { return "int" }

func (o optionalInt) String() string {
	if *o.value == nil {
		return ""
	}
	return strconv.Itoa(**o.value)
}

func (o optionalInt) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("it must be a whole number, 0 or more")
	}
	*o.value = &n
	return nil
}

// selectsTasks gives a command the flags of a trial and a TaskSelector.
func (a *app) selectsTasks(cmd *cobra.Command, trial *string, s *framework.TaskSelector) {
	f := cmd.Flags()
	f.StringVar(trial, "trial", "", "of an Experiment, the trial with this `number` or name (default best)")
	completeFlag(cmd, "trial", a.completeTrials)
	a.selectsTaskRole(cmd, &s.TaskRole)
	f.VarP(optionalInt{&s.Index}, "index", "i", "only the task with this index")
	f.Var(optionalInt{&s.Attempt}, "attempt", "this attempt of each task, from 0 (default its current one)")
	f.Var(optionalInt{&s.FrameworkAttempt}, "framework-attempt", "this attempt of the Framework, from 0 (default its current one)")
}

func (a *app) selectsTaskRole(cmd *cobra.Command, taskRole *string) {
	f := cmd.Flags()
	f.StringVarP(taskRole, "task-role", "r", "", "only the tasks of this task `role`")
	completeFlag(cmd, "task-role", a.completeTaskRoles(""))
	// Here there is no Aurora role that --role could mean.
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "role" {
			name = "task-role"
		}
		return pflag.NormalizedName(name)
	})
}

func (a *app) logsCommand() *cobra.Command {
	var q framework.LogQuery
	var trial string
	var raw, allCursors bool
	stream := choice{among: []string{string(realis.Stdout), string(realis.Stderr)}}
	cmd := a.takesName(&cobra.Command{
		Use: "logs NAME", Short: "Print the output of a Framework's tasks, or of a trial's or a stage's",
		Long: `Print what the current attempt of each task has written, to standard output and then to
standard error, with each line prefixed by its task. With -o json each line is an object,
whose cursor lets a later command go on from there with --after.
Of an Experiment, the output is the best trial's unless --trial names another. Of a
Pipeline, it is that of the first stage to fail, or else the last to start, unless --stage names another.
Of a Schedule, it is that of the latest firing.

A prefix is like worker[1], followed by the process if the task has several. With --all-attempts,
--follow or --after, #2 marks task attempt 2, and #1.2 the same in Framework attempt 1. The two
streams are separate files, so their order relative to each other is lost.

The output comes from the observer on each task's agent, and that of thousands of tasks arrives
late but whole. A sandbox that cannot be read gets a warning and exit status 3, and the others are
still printed. A pipe gets the output byte for byte. On a terminal, colours are dropped and
other control characters are spelled out.`,
		Example: `  substorm logs train --follow
  substorm logs train --task-role worker --index 1 --attempt 0
  substorm logs tune --trial 7`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if q.Tail < 1 && cmd.Flags().Changed("tail") {
				return usagef("--tail is %d; it must be at least 1, or left out for all the output", q.Tail)
			}
			if q.FirstTasks < -1 || q.FirstTasks == 0 && cmd.Flags().Changed("first-tasks") {
				return usagef("--first-tasks is %d; it must be a number of tasks, or -1 for all", q.FirstTasks)
			}
			if allCursors && !a.shared.json() {
				return usagef("--all-cursors is for -o json, which is what prints cursors")
			}
			after, err := readCursor(q.After)
			if err != nil {
				return err
			}
			a.stage.awaited = q.Follow
			q.Stream, q.After, q.NoCursors = realis.Stream(stream.value), after, !a.shared.json()
			controller, f, err := a.sandboxReader(cmd.Context(), args[0], trial)
			if err != nil {
				return err
			}
			if q.Follow && isUndriven(f) && time.Since(f.Metadata.CreationTimestamp) > a.takeUpTime() {
				a.warnf("%s: %s", a.nameOf(f), noController(&f.Metadata))
			}
			a.spareSandboxes(f, &q)
			return a.printLogs(cmd.Context(), controller, f, q, raw, allCursors)
		},
	})
	a.selectsTasks(cmd, &trial, &q.TaskSelector)
	f := cmd.Flags()
	f.BoolVarP(&q.Follow, "follow", "f", false, "go on, through retries, until the Framework is complete")
	f.BoolVarP(&q.AllAttempts, "all-attempts", "a", false, "earlier attempts too")
	f.StringVarP(&q.Process, "process", "p", "", "only the process of this `name`")
	f.Var(&stream, "stream", "only stdout or stderr")
	f.IntVar(&q.Tail, "tail", 0, "start `N` lines from the end of each stream (default all)")
	f.IntVar(&q.FirstTasks, "first-tasks", 0, fmt.Sprintf("only the first `N` tasks of each task role; -1 is all (default all, or %d where one has a parallelism)", fewSandboxes))
	f.StringVar(&q.After, "after", "", "go on after the line that had this `cursor`, or the one in @FILE; give the same selection again")
	f.BoolVar(&allCursors, "all-cursors", false, "with -o json, print every line's cursor even when hundreds of running tasks make it long")
	f.BoolVar(&raw, "no-prefix", false, "leave out the prefix")
	completeFlag(cmd, "stream", cobra.FixedCompletions(stream.among, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// sandboxReader finds a Framework, or that of a trial or a stage, and a controller that can read its sandboxes.
func (a *app) sandboxReader(ctx context.Context, name, trial string) (framework.API, *framework.Framework, error) {
	st, o, err := a.find(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	return a.sandboxesOf(ctx, st, o, trial)
}

func (a *app) sandboxesOf(ctx context.Context, st *state, o spec.Object, trial string) (_ framework.API, _ *framework.Framework, err error) {
	if o, err = a.pastSchedule(ctx, st, o); err != nil {
		return nil, nil, err
	}
	for p, ok := o.(*spec.Pipeline); ok; p, ok = o.(*spec.Pipeline) {
		if o, err = a.likeliestStage(ctx, st, p); err != nil {
			return nil, nil, err
		}
	}
	if e, ok := o.(*spec.Experiment); ok {
		o, err = a.findTrial(ctx, st, e, trial)
	} else if trial != "" {
		err = usagef("--trial is for an Experiment, but %s is %s", a.nameIn(*o.Meta()), aKind(o))
	}
	if err == nil {
		o, err = st.await(ctx, o, a.takeUpTime(), func(o spec.Object) bool { return o.Meta().Cluster != "" })
	}
	if err != nil {
		return nil, nil, err
	}
	f, c := o.(*framework.Framework), a.clusterOf(st, o)
	if c.name == "" && f.Metadata.Cluster != "" {
		return st.service, f, nil // a server reads them
	} else if c.name == "" {
		return nil, nil, usagef("%s has no sandboxes yet: %s", a.nameOf(f), noController(&f.Metadata))
	}
	if !c.isRemote() {
		err := a.embedIdle(st)
		return st.service, f, err
	}
	r, err := a.routeTo(c)
	if err != nil {
		return nil, nil, err
	}
	// Observers answer while their scheduler is down, unless that is a 'substorm local'.
	if r.config.ObserverPort == 0 {
		if err := r.greet(ctx); err != nil && isLoopback(c.name) {
			return nil, nil, err
		}
		if r.local { // it is its own observer, and the names of its simulated agents lead nowhere
			r.config.ObserverURL = r.leader
		}
	}
	err = a.connectRemote(st, r)
	return st.service, f, err
}

// maxLogWarnings bounds the tasks named as unreadable.
const maxLogWarnings = 5

func (a *app) printLogs(ctx context.Context, c framework.API, f *framework.Framework, q framework.LogQuery, raw, allCursors bool) error {
	out := &sharedConsole{console: newConsole(a.stdout), json: jsonLines{allCursors: allCursors}}
	var verdict error
	var label string
	var labelled framework.LogLine // the line for which label was made
	lines, unreadable := 0, 0
	for line, err := range c.Logs(ctx, framework.Ref(f), q) {
		if err != nil && !isA[*framework.LogError](err) {
			return cmp.Or(out.flush(), err)
		}
		if err != nil {
			verdict = silentExit(exitUnreachable)
			if unreadable++; unreadable <= maxLogWarnings {
				a.warnf("%v%s", err, observerHint(err))
			}
			continue
		}
		lines++
		if !raw && (label == "" || line.LogOrigin != labelled.LogOrigin || line.Process != labelled.Process) {
			label, labelled = outputLabel(f, line, q.AllAttempts || q.Follow || q.After != ""), line
		}
		err = out.use(func(c *console) error {
			if a.shared.json() {
				return out.json.print(c, line)
			}
			c.output(label, line)
			return c.err
		})
		if err != nil {
			return cmp.Or(out.flush(), err)
		}
	}
	if unreadable > maxLogWarnings {
		a.warnf("the output of %s could not be read", count(unreadable-maxLogWarnings, "more task"))
	}
	if q.AllAttempts && q.After == "" {
		a.noteTrimmed(ctx, c, f, q.TaskSelector)
	}
	if lines == 0 && verdict == nil && !q.AllAttempts && q.After == "" && f.Status.RestartCount+f.Status.AttemptStatus.ID > 0 {
		a.notef("note: there is no such output; --all-attempts takes in the earlier attempts")
	}
	if !raw {
		_ = out.use(func(c *console) error { c.endLine(); return nil })
	}
	return cmp.Or(out.flush(), verdict)
}

// noteTrimmed tells of the attempts that --all-attempts has left out, because the history has dropped them.
func (a *app) noteTrimmed(ctx context.Context, c framework.API, f *framework.Framework, s framework.TaskSelector) {
	history, _ := c.History(ctx, framework.Ref(f)) // the output has been read, which took the same history
	gaps := historyGaps(history, s)
	for _, gap := range gaps[:min(len(gaps), maxLogWarnings)] {
		a.notef("note: the history no longer has %s, so that output is left out", gap)
	}
	if len(gaps) > maxLogWarnings {
		a.notef("note: attempts of %s are left out too", count(len(gaps)-maxLogWarnings, "more task"))
	}
}

// historyGaps names the runs of selected attempts that are missing between those which a history keeps.
func historyGaps(history framework.History, s framework.TaskSelector) (gaps []string) {
	note := func(before, after int, wanted *int, format string) {
		if first, last := before+1, after-1; first <= last && (wanted == nil || first <= *wanted && *wanted <= last) {
			gaps = append(gaps, fmt.Sprintf(format, first, last))
		}
	}
	for i := 1; i < len(history.Attempts); i++ {
		note(history.Attempts[i-1].ID, history.Attempts[i].ID, s.FrameworkAttempt, "Framework attempts %d to %d")
	}
	latest := map[framework.LogOrigin]int{} // the attempt last seen, by the origin of the task's first
	for i := range history.Tasks {
		t := &history.Tasks[i]
		task := originOf(t)
		task.Attempt = 0
		selected := cmp.Or(s.TaskRole, task.TaskRole) == task.TaskRole && (s.Index == nil || *s.Index == task.Index) &&
			(s.FrameworkAttempt == nil || *s.FrameworkAttempt == task.FrameworkAttempt)
		if before, seen := latest[task]; seen && selected {
			note(before, t.AttemptStatus.ID, s.Attempt, "attempts %d to %d of "+taskName(task.TaskRole, task.Index))
		}
		latest[task] = t.AttemptStatus.ID
	}
	return gaps
}

// sharedConsole flushes a console now and then, so that quick lines share a write and none waits long.
type sharedConsole struct {
	mu      sync.Mutex
	console *console
	json    jsonLines
	timer   *time.Timer
}

func (s *sharedConsole) use(write func(*console) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil {
		s.timer = time.AfterFunc(frameInterval/4, func() { _ = s.flush() }) // the next use returns the error
	}
	return write(s.console)
}

func (s *sharedConsole) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.json.release(s.console)
	return s.console.flush(nil)
}

// outputLabel names the source of a line, with its process where the task has several.
func outputLabel(f *framework.Framework, line framework.LogLine, withAttempt bool) string {
	label := taskName(line.TaskRole, line.Index)
	switch {
	case withAttempt && line.FrameworkAttempt > 0:
		label += fmt.Sprintf(" #%d.%d", line.FrameworkAttempt, line.Attempt)
	case withAttempt && line.Attempt > 0:
		label += fmt.Sprintf(" #%d", line.Attempt)
	}
	if role := f.Spec.TaskRole(line.TaskRole); role == nil || len(role.Task.Processes) > 1 {
		label += " " + line.Process
	}
	return label
}
