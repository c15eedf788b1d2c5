package translate

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/thermos"
)

// tailBytes is how much of each log a report keeps.
const tailBytes = 512

// wrapper is the making of one process's command line.
type wrapper struct {
	*translation
	script
	p *process
	// lookups are the names in $(NAME) whose values the agent looks up.
	lookups []string
	// holders has the shell variable for each of them.
	holders map[string]string
}

// cmdline returns what Thermos runs for p: its settings, the functions that it needs, and scripts/wrapper.sh.
func (t *translation) cmdline(p *process) (string, error) {
	w := &wrapper{translation: t, p: p, holders: map[string]string{}}
	w.Grow(usualScript + t.siteGrowth)
	w.writeSettings()
	w.include("begin.sh", "exec.sh")
	if len(t.processes) > 1 || t.step(p) != noStep || len(p.EnvFrom) > 0 {
		w.include("setup.sh")
	}
	t.writeVariables(&w.script)
	if p.Final {
		w.line(`_report=$_state/pending.$_name _ends=`, names(t.ends()))
		w.include("outcome.sh")
		w.line("export SUBSTORM_EXIT_CODE=$_outcome")
	}
	w.writeTools()

	w.line("_run() {")
	w.writeSharedDir()
	if err := w.writePreparation(); err != nil {
		return "", err
	}
	w.writeSidecars()
	w.writeStart()
	w.line("}")
	if err := w.writeLoad(); err != nil {
		return "", err
	}
	w.writeChecks()
	w.writeTimer()
	w.writeHooks()
	w.include("wrapper.sh")
	return w.finish()
}

func (w *wrapper) writeSettings() {
	p, kind, tail, pause := w.p, "ordinary", tailBytes, ""
	if p.Ephemeral {
		kind = "ephemeral"
	} else if p.Final {
		kind = "final"
	}
	if w.task.HideLogTail {
		tail = 0
	}
	// Thermos would fail a daemon at its hundredth run, so the wrapper repeats it.
	if p.Daemon {
		if pause = strconv.Itoa(*p.MinDuration); pause == "0" {
			pause = ".1"
		}
	}
	w.linef("_id=%s _name=%s _kind=%s _limit=%d _pause=%s _grace=%d _tail=%d _told=%s _all=%s", thermos.TaskIDRef, p.Name, kind,
		maxFailures(p), pause, *w.task.KillGraceSeconds, tail, flag(w.rulesReadOutput()), names(w.processes))
}

// writeSharedDir makes the shared directory. One that the spec names is the user's to protect.
func (w *wrapper) writeSharedDir() {
	if w.sharedDir == "" {
		return
	}
	mkdir := `mkdir -p "$SUBSTORM_SHARED_DIR"`
	if reader := w.site.SharedDirReader; reader != nil && w.framework.Spec.SharedDir == "" {
		mkdir = `([ "$UID" != ` + strconv.Itoa(*reader) + ` ] || umask 77; ` + mkdir + `)`
	}
	w.line(`[ -d "$SUBSTORM_SHARED_DIR" ] || `, mkdir, ` || _fail 1 "cannot make the sharedDir on $SUBSTORM_HOST"`)
}

// flag is a bash word that is empty for false.
func flag(set bool) string {
	if set {
		return "1"
	}
	return "''"
}

// rulesReadOutput reports whether a verdict may depend on the task's output, which must then arrive with its status.
func (t *translation) rulesReadOutput() bool {
	return slices.ContainsFunc(t.framework.Spec.FailureRules, func(r spec.FailureRule) bool {
		return r.Message != "" && (len(r.TaskRoles) == 0 || slices.Contains(r.TaskRoles, t.launch.TaskRole))
	})
}

// writeTools defines the functions for downloads and containers, if the process needs them.
func (w *wrapper) writeTools() {
	prepares := w.step(w.p) == prepare
	pulls := w.p.hasImage() || prepares && slices.ContainsFunc(w.processes, (*process).hasImage)
	if pulls || prepares && len(w.task.Fetch) > 0 {
		w.writeSite()
	}
	if pulls {
		w.writeImageTools()
	}
	if w.p.hasImage() {
		w.writeContainerTools()
	}
	if w.usesMemory() {
		w.line("_memory=", memoryDir)
		w.include("memory.sh")
	}
}

func (w *wrapper) writeSidecars() {
	sidecars := slices.DeleteFunc(slices.Clone(w.p.before), func(q *process) bool { return !q.IsSidecar() })
	if len(sidecars) > 0 {
		w.include("sidecar.sh")
	}
	for _, q := range sidecars {
		w.line("_follow_sidecar ", q.Name)
	}
}

// writeStart ends _run with the command.
func (w *wrapper) writeStart() {
	p, command := w.p, w.command()
	w.line("_load")
	if w.isTimed() {
		w.line("_in_time")
	}
	if p.hasImage() {
		w.writeVolumes()
	}
	if w.notesRuns() {
		w.line("_note_start")
	}
	switch {
	case p.hasImage():
		w.line("_in_image ", command)
	case w.isWatched():
		w.line(`echo none >"$_state/run.$_name"; _on_agent `, command)
	default:
		w.line("_on_agent ", command)
	}
}

func (w *wrapper) writeHooks() {
	if maxFailures(w.p) > 1 {
		w.include("failures.sh")
	}
	if w.p.Daemon || w.p.hasImage() || w.isTimed() {
		w.include("again.sh")
	}
	if w.p.Final {
		w.include("final.sh")
	}
	if len(w.processes) > 1 {
		w.include("cleaned.sh")
	}
	if others := w.outlasted(w.p); len(others) > 0 {
		w.line("_others=", names(others))
		w.include("outlast.sh")
	}
	var started, ended string
	if w.isTimed() {
		started, ended = "_start_timer; ", "_stop_timer; "
	}
	ended += w.datesExit()
	if w.isWatched() {
		started += "_start_watch; "
		ended += "_unwatch; "
	}
	if w.p.IsSidecar() && w.p.StartupCheck == nil {
		// A run may be too short to be seen.
		ended += `((_code)) || : >"$_state/up.$_name"; `
	}
	if w.p.hasImage() {
		ended += "_leave; "
	}
	if w.notesRuns() {
		w.include("runs.sh")
		ended += "_note_exit; "
	}
	if started != "" {
		w.line("_started() { ", started, "}")
	}
	if ended != "" {
		w.line("_ended() { ", ended, "}")
	}
}

// notesRuns reports whether the process has a report.RunsFile.
func (w *wrapper) notesRuns() bool {
	startsLate := w.p.hasImage() || w.getsLists() || len(w.task.Fetch) > 0
	return len(w.processes) > 1 || w.p.Daemon || maxFailures(w.p) > 1 || startsLate
}

// datesExit returns what records a success in report.ExitFile, for a process whose end the task's peers may die of.
func (w *wrapper) datesExit() string {
	if !w.framework.Spec.TaskRole(w.launch.TaskRole).FrameworkAttemptCompletionPolicy.Decides() {
		return ""
	}
	ends := w.ends()
	if !slices.Contains(ends, w.p) || w.p.Daemon {
		return ""
	}
	return fmt.Sprintf(`((_code)) || [ "$_stop$_sick" ] || { _stamp; mkdir -p .substorm; echo %d "$_name" "${_time%%.*N}" >>%s; }; `, len(ends), report.ExitFile)
}
