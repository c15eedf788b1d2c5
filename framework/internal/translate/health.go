package translate

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/thermos"
)

// checkers returns the processes beside which the task's health check runs. Each takes over
// when those before it have succeeded, so the check goes on for as long as the task does.
func (t *translation) checkers() []*process {
	switch h := t.task.HealthCheck; {
	case h == nil:
		return nil
	case h.Process != "":
		return t.where(func(p *process) bool { return p.Name == h.Process })
	}
	ends := t.ends()
	image := ends[0].image
	return slices.DeleteFunc(ends, func(p *process) bool { return p.image != image && entersContainer(t.task.HealthCheck) })
}

func entersContainer(h *spec.HealthCheck) bool { return h.HTTP == nil && !h.OnAgent }

// isWatched reports whether the process has a check, or others that wait until it is up.
func (w *wrapper) isWatched() bool {
	return w.p.StartupCheck != nil || w.p.IsSidecar() && len(w.p.after) > 0 || slices.Contains(w.checkers(), w.p)
}

// writeChecks defines what scripts/watch.sh runs beside the process.
func (w *wrapper) writeChecks() {
	if !w.isWatched() {
		return
	}
	w.include("watch.sh")
	if w.p.hasImage() {
		w.include("enter.sh")
	} else {
		w.line("_running() { :; }")
	}
	w.line("_checks() {")
	if h := w.p.StartupCheck; h != nil {
		w.writeCheck("_until_up", h, w.p.at+".startupCheck", true)
	} else {
		w.line(`: >"$_state/up.$_name"`)
	}
	checkers := w.checkers()
	if turn := slices.Index(checkers, w.p); turn >= 0 {
		for _, q := range checkers[:turn] {
			w.line("_await ok.", q.Name)
		}
		h := w.task.HealthCheck
		w.writeCheck("_while_healthy", h, w.at+".healthCheck", h.Process != "")
	}
	w.line("}")
}

// writeCheck hands a check to one of the loops of scripts/watch.sh.
func (w *wrapper) writeCheck(loop string, h *spec.HealthCheck, at string, inProcessDir bool) {
	w.line("_check() {")
	switch {
	case h.HTTP != nil:
		w.include("http.sh")
		w.line("_http ", thermos.PortRef(h.HTTP.Port), " ", w.use(at+".http.path", w.word(h.HTTP.Path, nil)))
	case w.p.hasImage() && entersContainer(h):
		w.line("_load; _in_container ", w.words(h.Command, at+".command", shellInImage, nil))
	case inProcessDir && !w.p.hasImage():
		w.line("_load; _on_agent ", w.words(h.Command, at+".command", shellOnAgent, nil))
	default:
		w.line("_load; _dir=; _on_agent ", w.words(h.Command, at+".command", shellOnAgent, nil))
	}
	w.line("}")
	w.linef("%s _check %d %d %d %d", loop, *h.InitialIntervalSeconds, *h.IntervalSeconds, *h.TimeoutSeconds, *h.MaxConsecutiveFailures)
}
