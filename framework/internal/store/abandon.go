package store

import (
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// abandon completes a Framework that is being forgotten, so that those who wait for it learn why. It passes over anything else.
func (t *tx) abandon(h *Head, now time.Time) {
	o, err := t.framework(h)
	if err != nil || h.Finished {
		return
	}
	status := &o.Framework().Status
	status.State, status.CompletionTime = spec.StateCompleted, now
	status.AttemptStatus.CompletionStatus = &spec.CompletionStatus{
		Code: spec.CodeStopped, Phrase: "StopFrameworkRequested", Diagnostics: "the Framework was forgotten; its tasks may still be running",
		Type: spec.CompletionType{Name: spec.TypeFailed, Attributes: []spec.Attribute{spec.Permanent}},
	}
	put(t, only(h, StatusRow), 0, &statusRecord{Status: status, Private: o.Private, sizes: o.sizes})
	h.Finished = true
	t.putHead(h)
}
