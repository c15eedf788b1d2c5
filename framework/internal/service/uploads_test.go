package service_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/spec"
)

var script = spec.File{Path: "train.py", Content: []byte("print(1)\n")}.Hashed()

// naming returns an object that has only the hash of the script, and is wrong about its size.
func (w *team) naming(shape, name string) spec.Object {
	object := w.object(strings.ReplaceAll(shape, "SPEC", `{taskRoles: [{name: main, task: {command: work, files: [{path: train.py, size: 1, sha256: `+script.SHA256+`}]}}]}`), "")
	object.Meta().Name = name
	return object
}

func TestAnUploadServesOnlyItsOwnUser(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			withTeam(t, nil, func(w *team) {
				before := errorOf(w.Submit(w.eve, w.naming(shape, "copy")))
				w.want(before, framework.ErrorInvalid)
				w.must(w.PutFile(w.ann, script.SHA256, bytes.NewReader(script.Content)))
				w.submit(w.ann, w.naming(shape, "work"))
				w.wantRoles("ann")

				missing, err := w.MissingFiles(w.eve, []string{script.SHA256})
				if after := errorOf(w.Submit(w.eve, w.naming(shape, "copy"))); err != nil || len(missing) != 1 || after == nil || after.Error() != before.Error() {
					w.Errorf("eve misses %v (%v), and is told %v where she was told %v", missing, err, after, before)
				}
			})
		})
	}
}

func TestWorkKeepsItsFilesAfterTheirUploadsHaveGone(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		w.must(w.PutFile(w.ann, script.SHA256, bytes.NewReader(script.Content)))
		w.submit(w.ann, w.naming(aFramework, "work"))
		w.cluster.Pass(26 * time.Hour)
		missing, err := w.MissingFiles(w.ann, []string{script.SHA256})
		w.must(err)
		again, err := w.Submit(w.ann, w.naming(aFramework, "work"))
		w.must(err)
		if size := kind.Of(again).Files[0].Size; len(missing) != 1 || size != script.Size {
			w.Errorf("ann misses %v, and the file has %d bytes", missing, size)
		}
	})
}

func TestAnUploadIsCheckedAgainstItsHashAndTheLimit(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		w.want(w.PutFile(w.ann, script.SHA256, strings.NewReader("other")), framework.ErrorInvalid)
		w.want(w.PutFile(w.ann, "../x", strings.NewReader("")), framework.ErrorInvalid)
		w.want(w.PutFile(w.ann, script.SHA256, bytes.NewReader(make([]byte, spec.MaxFileBytes+1))), framework.ErrorTooLarge)
		w.want(w.PutFile(w.as(framework.User{}), script.SHA256, bytes.NewReader(script.Content)), framework.ErrorForbidden)
		w.want(errorOf(w.MissingFiles(w.ann, make([]string, framework.MaxUploads+1))), framework.ErrorTooLarge)
	})
}
