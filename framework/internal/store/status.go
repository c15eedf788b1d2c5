package store

import (
	"encoding/json"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/spec"
)

// saveStatus stores what has happened to an object of any kind. A verdict starts its time to
// live, or removes it at once if it has been deleted.
func (t *tx) saveStatus(h *Head, object spec.Object, private json.RawMessage, stored sizes) {
	parts := kind.Of(object)
	put(t, only(h, StatusRow), 0, &statusRecord{Status: parts.Status, Private: private, sizes: stored})
	if !object.Finished() {
		t.touch(h)
		return
	}
	h.Finished, h.Expires = true, Expiry(object.Overview().CompletionTime, parts.TTLSeconds)
	if object.Meta().DeletionTimestamp.IsZero() {
		t.putHead(h)
		return
	}
	t.remove(h, object.Overview().CompletionTime)
}
