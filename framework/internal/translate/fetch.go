package translate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/fetchuri"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/secreturl"
)

// fetchedName returns the path in the sandbox of what is fetched.
func fetchedName(f spec.Fetch) string {
	path := f.URI
	if end := strings.IndexAny(path, "?#"); end >= 0 && fetchuri.IsDownload(path) {
		path = path[:end]
	}
	return cmp.Or(f.OutputFile, path[strings.LastIndexByte(path, '/')+1:])
}

// leftToMesos reports whether Mesos's fetcher must get a URI. An image of Mesos's sees neither the agent's files nor its curl.
func (t *translation) leftToMesos(f spec.Fetch) bool {
	return t.mesosImage() != "" || fetchuri.NeedsMesos(f.URI)
}

// mesosCopy returns where Mesos puts the fetch of this index, from its own directory and from the sandbox.
func (t *translation) mesosCopy(i int) (outputFile, fromSandbox string) {
	name := ".fetched-" + strconv.Itoa(i)
	if t.mesosImage() != "" {
		return "sandbox/" + name, name
	}
	return name, "../" + name
}

// writeFetch gets and unpacks what the task lists under fetch, as the task's user.
func (w *wrapper) writeFetch() {
	if len(w.task.Fetch) == 0 {
		return
	}
	w.include("fetch.sh")
	for i, f := range w.task.Fetch {
		name := fetchedName(f)
		arguments := quote(f.URI) + " " + quote(name)
		if shown := secreturl.Redact(f.URI); shown != f.URI {
			arguments += " " + quote(shown)
		}
		w.line("_fetch ", w.use(item(w.at+".fetch", i), word{bash: arguments}))
		switch path, local := fetchuri.LocalPath(f.URI); {
		case w.leftToMesos(f):
			_, fetched := w.mesosCopy(i)
			w.line("_copy_from ", fetched, "; rm -f ", fetched, " 2>/dev/null")
		case local:
			w.line("_copy_from ", quote(path))
		case f.Cache:
			w.line("_download_cached ", digest([]byte(f.URI))[:32])
		default:
			w.line(`_download "$_path"`)
		}
		if f.Executable {
			w.line(`_step fetch chmod +x "$_path"`)
		}
		if command := unpacker(name); f.Extract && command != "" {
			w.line("_step unpack ", command, ` "$_path"`)
		}
	}
	w.line("_doing ''")
}

// unpacker returns the command that unpacks a file of this name, or "" if it is no archive.
func unpacker(name string) string {
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case ends(".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".tar.zst"):
		return "tar --no-same-owner -xf"
	case ends(".zip"):
		return "unzip -oq"
	case ends(".gz"):
		return "gzip -df"
	}
	return ""
}
