package translate

import (
	"net"
	"slices"
)

// preparationStep is a process's part in what happens once in a sandbox, before any
// command of the user's. A Thermos process for that would cost a second, so one of the
// user's does it, and leaves the marker "ready" when it is done.
type preparationStep int

const (
	// noStep follows a process that has succeeded, or there is nothing to prepare.
	noStep preparationStep = iota
	// prepare starts at once, and fails the task if it fails.
	prepare
	// await may start while the sandbox is being prepared.
	await
	// require is a final process, which may start when the preparation has been given up.
	require
)

func (t *translation) step(p *process) preparationStep {
	switch {
	case len(t.task.Files)+len(t.task.Fetch) == 0 && !t.getsLists() && !slices.ContainsFunc(t.processes, (*process).hasImage):
		return noStep
	case p.Final:
		return require
	case p.Ephemeral:
		return await
	case p.waitsForThermos():
		return noStep
	case p == t.processes[slices.IndexFunc(t.processes, func(q *process) bool { return q.ordinary() && !q.waitsForThermos() })]:
		return prepare
	}
	return await
}

// writePreparation waits until the sandbox is ready, or makes it so, and finds the process's own image.
func (w *wrapper) writePreparation() error {
	if w.p.hasImage() {
		w.line("_runtime=")
	}
	switch w.step(w.p) {
	case noStep:
	case await:
		w.line("_await ready")
	case require:
		w.line(`[ -e "$_state/ready" ] || _fail 0 "skipped, because no other process was started"`)
	case prepare:
		w.line(`if [ ! -e "$_state/ready" ]; then`)
		// What is slow comes before the barrier, so that peers do not wait for it after they have started.
		w.writePulls()
		w.writeFetch()
		if w.asksController() {
			w.writeRequest()
		}
		if err := w.writeFiles(&w.script); err != nil {
			return err
		}
		w.writeBarrier(&w.script)
		w.line(`: >"$_state/ready" || _fail 1 "cannot write to the sandbox"`)
		w.line("fi")
	}
	if w.p.hasImage() {
		w.line(`[ "$_runtime" ] || `, w.obtain(w.p))
	}
	return nil
}

// writeRequest defines the function by which the task asks the controller.
func (w *wrapper) writeRequest() {
	host, port, err := net.SplitHostPort(w.site.Endpoint)
	if err != nil {
		// The job can still be rendered, and a task would say which address it cannot reach.
		host = w.site.Endpoint
	}
	w.linef("_host=%s _port=%s _patience=%d", quote(host), quote(port), patienceSeconds)
	w.include("request.sh")
}
