package store

import (
	"context"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/spec"
)

// keptEarlier is how many of a Framework's earlier specs are kept even if nothing uses them.
const keptEarlier = 3

// Earlier returns the specs that a Framework had before its tasks were changed, oldest first.
func (s *Store) Earlier(ctx context.Context, uid string) ([]record.Earlier, error) {
	return readObject(ctx, s, Ref{UID: uid}, func(t *tx, h *Head) ([]record.Earlier, error) {
		earlier, err := t.earlier(h)
		return earlier, unreadable(h, err)
	})
}

func (t *tx) earlier(h *Head) ([]record.Earlier, error) {
	return list[record.Earlier](t, rows.All(h.ID, EarlierRows))
}

// keepEarlier keeps the spec of an unfinished Framework if the object that takes its place changes a task.
func (t *tx) keepEarlier(latest *Object, next spec.Object) error {
	f, h := latest.Framework(), &latest.Head
	if f == nil || h.Finished {
		return nil
	}
	outgoing := record.Earlier{Generation: h.Generation, Spec: f.Spec, Digests: map[string]string{}}
	changed, incoming := false, &next.(*spec.Framework).Spec
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		outgoing.Digests[role.Name] = f.Spec.TaskDigest(role)
		if successor := incoming.TaskRole(role.Name); successor != nil && incoming.TaskDigest(successor) != outgoing.Digests[role.Name] {
			changed = true
		}
	}
	if !changed {
		return nil
	}
	earlier, err := t.earlier(h)
	if err != nil {
		return unreadable(h, err)
	}
	wanted := versionsInUse(&f.Status)
	keep := func(e *record.Earlier, isRecent bool) bool {
		before := len(wanted)
		maps.DeleteFunc(wanted, func(v roleVersion, _ bool) bool { return e.Digests[v.taskRole] == v.digest })
		return isRecent || len(wanted) < before
	}
	keep(&outgoing, true)
	for i, e := range slices.Backward(earlier) {
		if !keep(&e, len(earlier)-i < keptEarlier) {
			t.Delete(rows.Named(h.ID, EarlierRows, "").At(e.Generation))
		}
	}
	put(t, rows.Key{Object: h.ID, Section: EarlierRows, Index: outgoing.Generation}, 0, &outgoing)
	return nil
}

type roleVersion struct{ taskRole, digest string }

// versionsInUse returns those that tasks run, those by which a retry judges their results, and those that an update may go back to.
func versionsInUse(status *spec.FrameworkStatus) map[roleVersion]bool {
	used := map[roleVersion]bool{}
	for _, role := range status.AttemptStatus.TaskRoleStatuses {
		for _, version := range role.TaskVersions {
			used[roleVersion{role.Name, version.Digest}] = true
		}
	}
	for _, u := range status.Updates {
		if u.From.Digest != "" {
			used[roleVersion{u.TaskRole, u.From.Digest}] = true
		}
	}
	return used
}
