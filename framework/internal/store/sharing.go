package store

import "encoding/json"

// SharedWith returns the groups with which an object is shared. They are in its head, so that
// a list need not decode other people's work, and a parent's change reaches its children at once.
func SharedWith(h *Head) (groups []string) {
	if h.SharedWith != "" {
		_ = json.Unmarshal([]byte(h.SharedWith), &groups) // A damaged list shares with nobody.
	}
	return groups
}

func joinGroups(groups []string) string {
	if len(groups) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(groups) // Strings always can be.
	return string(encoded)
}

// shareDescendants gives the descendants of an object the groups that it is shared with.
func (t *tx) shareDescendants(h *Head) {
	for _, member := range t.family(h)[1:] {
		if member.SharedWith != h.SharedWith {
			member.SharedWith = h.SharedWith
			t.putHead(&member)
		}
	}
}
