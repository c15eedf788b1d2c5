package realis

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Sandbox reads one task's files from the Thermos observer on its agent.
//
// Its methods make one try. They fail with [ErrNotFound] for a task, process or
// file that the observer does not know, and with [ErrUnavailable] if it cannot
// be reached. An observer learns of a new task up to 5 s late, and forgets an
// ended one when the agent deletes its directory. A simulated scheduler has no
// files to come, and says so with an error that is [fs.ErrNotExist] as well.
type Sandbox struct {
	client       *Client
	host, taskID string
}

// Sandbox returns the sandbox of a task, given its Host and ID. It sends nothing.
func (c *Client) Sandbox(host, taskID string) Sandbox { return Sandbox{c, host, taskID} }

// URL returns the address under which the observer serves the sandbox's files, with
// no final slash. It is empty if the host is not a host name. It can take one call, as Config.ObserverPort says.
func (s Sandbox) URL() string {
	_ = s.client.findObserver(s.client.life, s.host) // An embedded scheduler that is down has no sandboxes to serve.
	base, err := s.client.observerURL(s.host)
	if err != nil {
		return ""
	}
	return base.String() + "/download/" + url.PathEscape(s.taskID)
}

// ProcessState is the state of one run of a Thermos process.
type ProcessState string

// The states of a run.
const (
	ProcessWaiting ProcessState = "WAITING" // not yet started
	ProcessForked  ProcessState = "FORKED"  // about to run
	ProcessRunning ProcessState = "RUNNING"
	ProcessSuccess ProcessState = "SUCCESS" // exited with 0
	ProcessFailed  ProcessState = "FAILED"  // exited with another code, which the observer does not give
	ProcessKilled  ProcessState = "KILLED"  // died of a signal
	ProcessLost    ProcessState = "LOST"    // Thermos lost track of it
)

// Process is the latest run of a Thermos process.
type Process struct {
	Name    string       `json:"name"`
	Run     int          `json:"run"` // from 0; every earlier run has logs too
	State   ProcessState `json:"state"`
	Started time.Time    `json:"started,omitzero"`
	Stopped time.Time    `json:"stopped,omitzero"` // the observer leaves it out for a failed run
}

// Processes returns the task's processes in the order in which their latest runs
// started. It fails with [ErrNotFound] until the first has started.
func (s Sandbox) Processes(ctx context.Context) ([]Process, error) {
	var tasks map[string]map[string]struct {
		Run   *int `json:"process_run"`
		State ProcessState
		Start float64 `json:"start_time"`
		Stop  float64 `json:"stop_time"`
	}
	if err := s.getJSON(ctx, "observer/processes", "/j/processes?task_id="+url.QueryEscape(s.taskID), &tasks); err != nil {
		return nil, err
	}
	var processes []Process
	for name, p := range tasks[s.taskID] {
		if p.Run != nil && *p.Run >= 0 {
			processes = append(processes, Process{name, *p.Run, p.State, observerTime(p.Start), observerTime(p.Stop)})
		}
	}
	if len(processes) == 0 {
		return nil, notFoundf("the observer on %s knows no process of task %s", s.host, s.taskID)
	}
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Name, b.Name)) })
	return processes, nil
}

// observerTime takes for unknown a time that JSON could not hold.
func observerTime(seconds float64) time.Time {
	const year10000 = 253402300800
	if seconds < 0 || seconds >= year10000 {
		return time.Time{}
	}
	return fromMillis(int64(seconds * 1000))
}

// Download copies a file to w and returns its length. The path is relative to the sandbox.
func (s Sandbox) Download(ctx context.Context, path string, w io.Writer) (int64, error) {
	file, err := s.open(ctx, path, 0, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	return io.Copy(w, file)
}

// Chunk is a part of a file, as raw bytes.
type Chunk struct {
	Data   []byte
	Offset int64 // where Data starts in the file
}

// Next returns the offset at which to go on reading.
func (c Chunk) Next() int64 { return c.Offset + int64(len(c.Data)) }

const defaultChunk = 1 << 20

// ReadFile returns up to limit bytes of a file, or 1 MiB if limit is 0. A
// negative offset counts from the end. At or past the end, Data is empty.
func (s Sandbox) ReadFile(ctx context.Context, path string, offset int64, limit int) (Chunk, error) {
	if limit < 0 {
		return Chunk{}, invalidf("the limit is %d; it must not be negative", limit)
	}
	length := int64(cmp.Or(limit, defaultChunk))
	file, err := s.open(ctx, path, offset, length)
	if err != nil {
		return Chunk{}, err
	}
	defer func() { _ = file.Close() }()
	// The length that the reply claims is trusted only so far.
	var data bytes.Buffer
	data.Grow(int(min(file.length, length, 2*defaultChunk)) + bytes.MinRead)
	if _, err := data.ReadFrom(io.LimitReader(file, length)); err != nil {
		return Chunk{}, err
	}
	return Chunk{data.Bytes(), file.offset}, nil
}

// open starts reading a file at an offset. A length of 0 means to its end. It
// uses /download, because the observer's /filedata and /logdata alter the bytes.
func (s Sandbox) open(ctx context.Context, path string, offset, length int64) (*observerBody, error) {
	parts := slices.DeleteFunc(strings.Split(path, "/"), func(p string) bool { return p == "" || p == "." })
	if len(parts) == 0 || strings.HasPrefix(path, "/") || slices.Contains(parts, "..") {
		return nil, invalidf("the path %q must name a file inside the sandbox, relative to it", path)
	}
	var span string
	switch {
	case offset < 0:
		span = fmt.Sprintf("bytes=%d", offset)
	case length > 0 && offset+length > 0:
		span = fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)
	case offset > 0:
		span = fmt.Sprintf("bytes=%d-", offset)
	}
	body, err := s.get(ctx, "observer/download", "/download/"+url.PathEscape(s.taskID)+"/"+strings.Join(convert(parts, url.PathEscape), "/"), span)
	if err != nil {
		return nil, err
	}
	switch body.status {
	case http.StatusOK:
		// A proxy may ignore the range, and send the whole file.
		if body.offset = offset; offset < 0 {
			body.offset = max(body.length+offset, 0)
		}
		if _, err = io.CopyN(io.Discard, body, body.offset); errors.Is(err, io.EOF) {
			err = nil
		}
	case http.StatusPartialContent:
		if _, scanErr := fmt.Sscanf(body.contentRange, "bytes %d-", &body.offset); scanErr != nil || body.offset < 0 || (offset >= 0 && body.offset != offset) {
			err = s.unavailable(badReplyf("it has the range %.60q for %q", body.contentRange, span))
		}
	case http.StatusRequestedRangeNotSatisfiable:
		body.offset, body.empty = max(offset, 0), true
	case http.StatusNotFound:
		err = s.whyNoFile(body, path)
	case http.StatusGone:
		err = markedError{s.whyNoFile(body, path), fs.ErrNotExist}
	default:
		err = body.badStatus()
	}
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return body, nil
}

// whyNoFile reads the observer's error page, whose words alone tell a directory from a path that does not exist.
func (s Sandbox) whyNoFile(page io.Reader, path string) error {
	text, _ := io.ReadAll(io.LimitReader(page, 8<<10)) // without it, the file counts as missing
	if strings.Contains(string(text), "<pre>File does not exist.</pre>") {
		return notFoundf("%q is a directory, or something else that is no regular file, in the sandbox of task %s; "+
			"the observer serves one file at a time, so name one, or have the task make an archive", path, s.taskID)
	}
	return notFoundf("the observer on %s has no file %q of task %s", s.host, path, s.taskID)
}

func (s Sandbox) getJSON(ctx context.Context, method, path string, into any) error {
	body, err := s.get(ctx, method, path, "")
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if body.status != http.StatusOK {
		return body.badStatus()
	}
	limit := min(s.client.config.MaxReplyBytes, 32<<20)
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	if int64(len(data)) > limit {
		err = tooLarge(limit)
	}
	if err != nil {
		return mark(ErrUnavailable, err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return s.unavailable(badReplyf("%w", err))
	}
	return nil
}

func (s Sandbox) unplaced() error {
	return notFoundf("task %s has no host, and so no sandbox", s.taskID)
}

func (s Sandbox) unavailable(err error) error {
	if errors.Is(err, statusError(http.StatusUnauthorized)) || errors.Is(err, statusError(http.StatusForbidden)) {
		err = markedError{err, ErrAuth}
	}
	return mark(ErrUnavailable, fmt.Errorf("the observer on %s: %w", s.host, err))
}

func (c *Client) observerURL(host string) (*url.URL, error) {
	hostPort, err := joinHostPort(host, c.config.ObserverPort)
	if err != nil {
		return nil, invalidf("the task's host: %w", err)
	}
	template := c.observerTemplate()
	if template == "" {
		return &url.URL{Scheme: "http", Host: hostPort}, nil
	}
	if err := refuseCredentials(template); err != nil {
		return nil, err
	}
	bracketed := hostPort[:strings.LastIndexByte(hostPort, ':')]
	u, err := url.Parse(strings.ReplaceAll(strings.TrimRight(template, "/"), "{host}", bracketed))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, invalidf("the observer URL %q is not an http or https URL", template)
	}
	return u, nil
}

func (s Sandbox) get(ctx context.Context, method, path, span string) (*observerBody, error) {
	c := s.client
	if !isIdentifier(strings.Trim(s.taskID[:min(len(s.taskID), 255)], ".")) || strings.ContainsAny(s.taskID, ",/") {
		return nil, invalidf("%q is not a task id", s.taskID)
	}
	if s.host == "" {
		return nil, s.unplaced()
	}
	if err := c.findObserver(ctx, s.host); err != nil {
		return nil, s.unavailable(err)
	}
	base, err := c.observerURL(s.host)
	if err != nil {
		return nil, err
	}
	if err := c.stopped(ctx); err != nil {
		return nil, s.unavailable(err)
	}
	ctx, cancel := context.WithCancelCause(withErrand(ctx, method, c.pool))
	body := &observerBody{sandbox: s, ctx: ctx, cancel: cancel}
	body.idle = time.AfterFunc(c.config.RequestTimeout, func() {
		cancel(timeoutError{fmt.Sprintf("silent for %v", c.config.RequestTimeout)})
	})
	response, way, err := s.roundTrip(ctx, base, path, span) //nolint:bodyclose // observerBody.Close closes it
	body.idle.Stop()
	if err != nil {
		err = s.unavailable(way.explain(cmp.Or(context.Cause(ctx), err)))
		cancel(nil)
		return nil, err
	}
	body.body, body.status, body.way = response.Body, response.StatusCode, way
	body.length, body.contentRange = response.ContentLength, response.Header.Get("Content-Range")
	return body, nil
}

func (s Sandbox) roundTrip(ctx context.Context, base *url.URL, path, span string) (*http.Response, route, error) {
	r, err := s.newRequest(ctx, base, path, span)
	if err != nil {
		return nil, route{}, err
	}
	way, err := s.client.routeOf(r)
	if err != nil {
		return nil, route{}, err
	}
	response, err := s.client.transport.RoundTrip(r)
	return response, way, err
}

func (s Sandbox) newRequest(ctx context.Context, base *url.URL, path, span string) (*http.Request, error) {
	c := s.client
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, base.String()+path, nil)
	if err != nil {
		return nil, err
	}
	r.Header.Set("User-Agent", c.config.UserAgent)
	r.Header.Set("Accept-Encoding", "identity") // or a file that is itself gzip would be unpacked
	if span != "" {
		r.Header.Set("Range", span)
	}
	port := cmp.Or(base.Port(), map[string]string{"http": "80", "https": "443"}[base.Scheme])
	if !c.leaders.isListed(base.Scheme + "://" + net.JoinHostPort(strings.ToLower(base.Hostname()), port)) {
		return r, nil
	}
	r = r.WithContext(c.confide(ctx))
	return r, c.authorize(r)
}

// observerBody is a reply that may take any time in all, so long as it keeps coming.
type observerBody struct {
	sandbox Sandbox
	ctx     context.Context
	cancel  context.CancelCauseFunc
	idle    *time.Timer
	body    io.ReadCloser
	way     route

	status       int
	length       int64
	contentRange string
	offset       int64 // of the next byte in the file
	empty        bool  // the body is an error page, and the range has no bytes
}

func (b *observerBody) badStatus() error {
	return b.sandbox.unavailable(route{through: b.way.through}.explain(statusError(b.status)))
}

func (b *observerBody) Read(p []byte) (int, error) {
	if b.empty {
		return 0, io.EOF
	}
	b.idle.Reset(b.sandbox.client.config.RequestTimeout)
	n, err := b.body.Read(p)
	b.idle.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.sandbox.unavailable(cmp.Or(context.Cause(b.ctx), err))
	}
	return n, err
}

func (b *observerBody) Close() error {
	defer b.cancel(nil)
	if b.empty {
		// Draining keeps the connection, and a follower gets this page at every poll.
		b.empty = false
		_, _ = io.CopyN(io.Discard, b, 64<<10)
	}
	return b.body.Close()
}
