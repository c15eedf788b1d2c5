package storetest

import (
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// upload keeps a file for a user who may have three files, and ten bytes in all.
func (t *T) upload(user string, file spec.File, at time.Duration) error {
	return t.Store.PutUpload(t.Context(), user, file.SHA256, file.Content, store.UploadRoom{Files: 3, Bytes: 10}, Epoch.Add(at))
}

// uploaded returns the paths of those of some files that a user has uploaded. It does not count as a use.
func (t *T) uploaded(user string, files ...spec.File) (paths []string) {
	t.Helper()
	for _, file := range files {
		if content, err := t.Store.Upload(t.Context(), user, file.SHA256); err == nil {
			Equal(t, content, file.Content)
			paths = append(paths, file.Path)
		} else {
			t.Is(err, store.ErrNotFound)
		}
	}
	return paths
}

var userCases = []testCase{
	{"a revocation is news here at once, and elsewhere through Relay", func(t *T) {
		token := store.Token{ID: "a", SHA256: "sum", User: "ann", Groups: []string{"g"}, Roles: []string{"r"}, Admin: true, Note: "n", Created: Epoch, Expires: Epoch}
		t.OK(t.Store.AddToken(t.Context(), token))
		Equal(t, t.Store.AddToken(t.Context(), store.Token{ID: "a"}) != nil, true)
		all, err := t.Store.Tokens(t.Context())
		t.OK(err)
		Equal(t, all, []store.Token{token})

		other := store.New(t.Store.DB())
		revision := other.Relay(t.Context(), -1)
		here, there := t.listen(t.Store, store.Revocations), t.listen(other, store.Revocations)
		t.OK(t.Store.RevokeToken(t.Context(), "a"))
		revision = other.Relay(t.Context(), revision)
		Equal(t, []int{len(here()), len(there())}, []int{1, 1})
		t.OK(t.Put(Framework("a")))
		other.Relay(t.Context(), revision)
		Equal(t, there(), nil)
		_, err = other.Token(t.Context(), "a")
		t.Is(err, store.ErrNotFound)
		t.Is(other.RevokeToken(t.Context(), "a"), store.ErrNotFound)
	}},
	{"content lasts for as long as an upload or an object has it", func(t *T) {
		file := File("a", "aaaa")
		t.OK(t.upload("ann", file, 0))
		t.OK(t.upload("bob", file, time.Hour))
		t.OK(t.Put(Framework("a", file)))
		Equal(t, t.uploaded("carol", file), nil)
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.OK(t.Store.ExpireUploads(t.Context(), Epoch.Add(store.UploadsFor+time.Minute)))
		Equal(t, [][]string{t.uploaded("ann", file), t.uploaded("bob", file)}, [][]string{nil, {"a"}})

		t.OK(t.Put(Framework("b", file)))
		t.OK(t.Store.ExpireUploads(t.Context(), Epoch.Add(2*store.UploadsFor)))
		Equal(t, t.uploaded("bob", file), nil)
		Equal(t, t.contentSize(), 4)
		t.OK(t.Store.Remove(t.Context(), "uid-b", Epoch))
		Equal(t, t.contentSize(), 0)
	}},
	{"the uploads that have gone unused the longest make room, and those in use do not", func(t *T) {
		a, b, c, d, empty := File("a", "aaaa"), File("b", "bbbb"), File("c", "cccc"), File("d", "d"), File("empty", "")
		t.OK(t.upload("ann", a, 0))
		t.OK(t.upload("ann", b, time.Minute))
		t.OK(t.upload("ann", b, time.Minute))
		t.Is(t.upload("ann", c, 2*time.Minute), store.ErrUploadsFull)
		t.OK(t.upload("bob", c, 2*time.Minute))

		missing, err := t.Store.UseUploads(t.Context(), "ann", []string{a.SHA256, c.SHA256}, Epoch.Add(5*time.Minute))
		t.OK(err)
		Equal(t, missing, []string{c.SHA256})
		t.OK(t.upload("ann", c, time.Hour))
		t.OK(t.upload("ann", empty, time.Hour))
		Equal(t, t.uploaded("ann", a, b, c, empty), []string{"a", "c", "empty"})
		t.OK(t.upload("ann", d, time.Hour))
		t.Is(t.upload("ann", File("e", "e"), time.Hour), store.ErrUploadsFull)
	}},
}
