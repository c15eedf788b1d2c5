package translate

// finalSeconds is the time that a final process has however little its task has left. Thermos gives as much after a failure.
const finalSeconds = 60

// limits returns the timeoutSeconds that the process's wrapper enforces, or 0. An
// ephemeral process leaves the task's to the others, since it is stopped after them.
func (w *wrapper) limits() (ofRun, ofTask int) {
	if w.p.Ephemeral {
		return orZero(w.p.TimeoutSeconds), 0
	}
	return orZero(w.p.TimeoutSeconds), orZero(w.task.TimeoutSeconds)
}

func (w *wrapper) isTimed() bool {
	ofRun, ofTask := w.limits()
	return ofRun > 0 || ofTask > 0
}

// writeTimer defines what scripts/timeout.sh runs beside the process.
func (w *wrapper) writeTimer() {
	if !w.isTimed() {
		return
	}
	spare := 0
	if w.p.Final {
		spare = finalSeconds
	}
	ofRun, ofTask := w.limits()
	w.linef("_run_seconds=%d _task_seconds=%d _gap=%d _spare=%d", ofRun, ofTask, orZero(w.p.MinDuration), spare)
	w.include("timeout.sh")
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}
