package observer

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
)

// open returns a regular file of the task's sandbox, or nil. Of anything else that is there, it returns only the FileInfo.
func (o observer) open(id, name string) (*os.File, fs.FileInfo) {
	t := o.find(id)
	if t == nil {
		return nil, nil
	}
	root, err := os.OpenRoot(t.dir.Sandbox())
	if err != nil {
		return nil, nil
	}
	defer func() { _ = root.Close() }()
	// The task could have put a link in the place of its sandbox.
	opened, _ := root.Stat(".")
	if named, _ := os.Lstat(t.dir.Sandbox()); !os.SameFile(opened, named) {
		return nil, nil
	}
	file, err := root.OpenFile(followLinks(t.dir.Sandbox(), name), os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, info
	}
	return file, info
}

// followLinks rewrites name without links, since an os.Root refuses an absolute
// link even to a place inside it. It is still the Root that keeps the bounds.
func followLinks(sandbox, name string) string {
	sandbox, err := filepath.Abs(sandbox)
	if err == nil {
		sandbox, err = filepath.EvalSymlinks(sandbox)
	}
	if err != nil {
		return name
	}
	target, err := filepath.EvalSymlinks(sandbox + "/" + name)
	if inside, ok := strings.CutPrefix(target, sandbox+"/"); ok && err == nil {
		return inside
	}
	return name
}

func (o observer) serveLog(w http.ResponseWriter, r *http.Request, id, process, run, stream string) {
	t := o.find(id)
	switch number, err := strconv.Atoi(run); {
	case err != nil, t != nil && len(t.Runs[process]) == 0:
		writeInternalError(w)
	case t == nil, number >= len(t.Runs[process]), stream != "stdout" && stream != "stderr":
		writeNothing(w)
	default:
		runs := len(t.Runs[process])
		o.serveChunk(w, r, id, path.Join(checkpoint.LogDir(process, (number%runs+runs)%runs), stream))
	}
}

// serveChunk sends part of a file as JSON. There is no cap on the length, so it streams.
func (o observer) serveChunk(w http.ResponseWriter, r *http.Request, id, name string) {
	file, info := o.open(id, name)
	if file == nil {
		writeNothing(w)
		return
	}
	defer func() { _ = file.Close() }()
	offset, badOffset := strconv.ParseInt(cmp.Or(r.URL.Query().Get("offset"), "-1"), 10, 64)
	length, badLength := strconv.ParseInt(cmp.Or(r.URL.Query().Get("length"), "-1"), 10, 64)
	switch {
	case badOffset != nil || badLength != nil:
		writeNothing(w)
		return
	case offset < -1:
		writeInternalError(w)
		return
	case offset == -1:
		offset = info.Size()
	}
	if rest := max(0, info.Size()-offset); length < 0 || length > rest {
		length = rest
	}

	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"length": %d, `, length)
	if length > 0 {
		fmt.Fprint(out, `"data": "`)
		writeEscaped(out, bufio.NewReader(io.NewSectionReader(file, offset, length)))
		fmt.Fprint(out, `", `)
	}
	fmt.Fprintf(out, `"offset": %d}`, offset)
	_ = out.Flush() // the client has gone
}

var escapes = [utf8.RuneSelf]string{
	'<': "&lt;", '>': "&gt;", '&': "&amp;", '"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`,
}

// writeEscaped writes text escaped for HTML and then for JSON, in ASCII.
func writeEscaped(out *bufio.Writer, in *bufio.Reader) {
	for {
		c, err := readRune(in)
		switch {
		case err != nil:
		case c < utf8.RuneSelf && escapes[c] != "":
			_, err = out.WriteString(escapes[c])
		case c >= ' ' && c <= '~':
			err = out.WriteByte(byte(c))
		case c > 0xffff:
			high, low := utf16.EncodeRune(c)
			_, err = fmt.Fprintf(out, `\u%04x\u%04x`, high, low)
		default:
			_, err = fmt.Fprintf(out, `\u%04x`, c)
		}
		if err != nil {
			return
		}
	}
}

// readRune gives one U+FFFD for a character that is cut short, where Go gives one a byte.
func readRune(in *bufio.Reader) (rune, error) {
	c, size, err := in.ReadRune()
	if c != utf8.RuneError || size != 1 {
		return c, err
	}
	_ = in.UnreadRune()              // follows a ReadRune
	ahead, _ := in.Peek(utf8.UTFMax) // shorter at the end
	for size < len(ahead) && !utf8.FullRune(ahead[:size+1]) {
		size++
	}
	_, err = in.Discard(size)
	return c, err
}

func (o observer) serveDownload(w http.ResponseWriter, r *http.Request, id, name string) {
	file, info := o.open(id, name)
	if file == nil && info != nil {
		writeError(w, o.missing, "File does not exist.") // the real observer's words for a directory
		return
	}
	if file == nil {
		writeError(w, o.missing, "No such file")
		return
	}
	defer func() { _ = file.Close() }()
	start, end, status := int64(0), info.Size(), http.StatusOK
	if ranges := r.Header.Get("Range"); ranges != "" {
		var ok bool
		if start, end, ok = firstRange(ranges, info.Size()); !ok {
			writeError(w, http.StatusRequestedRangeNotSatisfiable, "Requested Range Not Satisfiable")
			return
		}
		status = http.StatusPartialContent
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, end-1, info.Size()))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment; filename="+strconv.Quote(path.Base(name)))
	w.Header().Set("Content-Length", strconv.FormatInt(end-start, 10))
	w.Header().Set("Accept-Ranges", "bytes")
	w.WriteHeader(status)
	if r.Method != http.MethodHead {
		_, _ = io.Copy(w, io.NewSectionReader(file, start, end-start)) // a short reply tells the client
	}
}

// firstRange returns the first range that holds any bytes. Unlike http.ServeContent,
// the real observer refuses every range of an empty file, and never sends several.
func firstRange(header string, size int64) (start, end int64, ok bool) {
	ranges, ok := strings.CutPrefix(header, "bytes=")
	if !ok {
		return 0, 0, false
	}
	for spec := range strings.SplitSeq(ranges, ",") {
		from, to, dashed := strings.Cut(strings.TrimSpace(spec), "-")
		first, badFirst := strconv.ParseInt(from, 10, 64)
		last, badLast := strconv.ParseInt(to, 10, 64)
		switch {
		case !dashed || last < 0:
			continue
		case from == "" && badLast == nil:
			start, end = max(0, size-last), size
		case to == "" && badFirst == nil:
			start, end = first, size
		case badFirst == nil && badLast == nil:
			start, end = first, min(last, size-1)+1
		default:
			continue
		}
		if start < end {
			return start, end, true
		}
	}
	return 0, 0, false
}
