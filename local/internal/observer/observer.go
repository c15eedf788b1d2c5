// Package observer serves the Thermos observer's JSON, log and file endpoints,
// with the real one's defects. It has none of its HTML pages.
package observer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
)

// New returns a handler for /j/, /logdata/, /filedata/ and /download/; any other
// path is 404. It reads only what is on disk under workDir, the executor's
// WorkDir, so it also serves the tasks of an earlier process.
func New(workDir string) http.Handler { return observer{workDir, http.StatusNotFound} }

// Simulated is New for tasks that run no process, where workDir may be empty. A file that is missing
// will not come, and its status is 410, so that a client does not wait for the observer to catch up.
func Simulated(workDir string) http.Handler {
	if workDir != "" {
		return observer{workDir, http.StatusGone}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/download/", func(w http.ResponseWriter, _ *http.Request) { writeError(w, http.StatusGone, "No such file") })
	return mux
}

type observer struct {
	workDir string
	// missing is the status for a download of what is not there.
	missing int
}

// ServeHTTP routes by hand, because a ServeMux would answer ".." with a redirect.
func (o observer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		writeError(w, http.StatusMethodNotAllowed, "Method not allowed.")
		return
	}
	route, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if route == "j" {
		route, rest, _ = strings.Cut(rest, "/")
		route = "j/" + route
	}
	var args []string
	if rest != "" {
		args = strings.Split(rest, "/")
	}
	var queried []string
	if ids := r.URL.Query().Get("task_id"); ids != "" {
		queried = strings.Split(ids, ",")
	}

	switch n := len(args); {
	case n > 0 && o.isClosed(args[0]), slices.ContainsFunc(queried, o.isClosed):
		writeError(w, http.StatusForbidden, "The sandbox belongs to another user.")
	case route == "j/task" && n == 0:
		o.serveTasks(w, queried)
	case route == "j/task" && n == 1:
		o.serveTasks(w, args)
	case route == "j/task_ids" && n <= 3:
		o.serveListing(w, padded(args))
	case route == "j/task_id_count" && n == 0:
		o.serveCount(w)
	case route == "j/process" && n >= 1 && n <= 3:
		o.serveProcess(w, padded(args))
	case route == "j/processes" && n == 0:
		o.serveProcesses(w, queried)
	case route == "logdata" && n == 4:
		o.serveLog(w, r, args[0], args[1], args[2], args[3])
	case route == "filedata" && n >= 2:
		o.serveChunk(w, r, args[0], strings.Join(args[1:], "/"))
	case route == "download" && n >= 2:
		o.serveDownload(w, r, args[0], strings.Join(args[1:], "/"))
	default:
		writeError(w, http.StatusNotFound, "Not found")
	}
}

func padded(args []string) (out [3]string) {
	copy(out[:], args)
	return out
}

// task is a task that has begun to run.
type task struct {
	*checkpoint.Record
	id  string
	dir checkpoint.Dir
}

// find returns nil for a task that the observer does not know.
func (o observer) find(id string) *task {
	dir, err := checkpoint.For(o.workDir, id)
	if err != nil {
		return nil
	}
	record, err := dir.Read()
	if err != nil {
		return nil
	}
	return &task{record, id, dir}
}

// isClosed reports whether this process may not read a task's sandbox, which must not pass
// for a task with no output. The real observer runs as root, and never meets one.
func (o observer) isClosed(id string) bool {
	dir, err := checkpoint.For(o.workDir, id)
	if err != nil {
		return false
	}
	_, err = os.Stat(dir.Sandbox() + "/.")
	return errors.Is(err, fs.ErrPermission)
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		writeInternalError(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(data) // the client has gone
}

// writeNothing is the reply for most things that the observer does not know.
func writeNothing(w http.ResponseWriter) { writeJSON(w, struct{}{}) }

func writeInternalError(w http.ResponseWriter) {
	writeError(w, http.StatusInternalServerError, "Internal Server Error")
}

// writeError sends a page with a fixed text, never anything from the request.
func writeError(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/html; charset=UTF-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<!DOCTYPE html>\n<title>Error %d</title>\n<pre>%s</pre>\n", status, text)
}
