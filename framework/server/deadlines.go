package server

import (
	"io"
	"net/http"
	"slices"
	"time"
)

// Each read and write has a deadline, so a peer that stalls or vanishes soon gives back what it holds.
// A ResponseWriter that has no deadlines works all the same, so the errors of setting them are ignored.

const (
	// patience is how long a peer may send nothing of a body, or take less than a piece of a reply.
	patience = time.Minute
	piece    = 64 << 10
	// bodyTime is enough for the largest upload at 1 Mbit/s.
	bodyTime = 10 * time.Minute
	// unreadTime is how long a body is waited for that the handler has not asked for, as that of a caller who is refused.
	unreadTime = 10 * time.Second
)

func withDeadlines(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request) {
	control := http.NewResponseController(w)
	// With no body, a deadline would end the request's context.
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(unreadTime))
		r = r.WithContext(r.Context())
		r.Body = &timedBody{ReadCloser: r.Body, control: control, until: time.Now().Add(bodyTime)}
	}
	return &timedWriter{ResponseWriter: w, control: control}, r
}

type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
	until   time.Time
	// ended is set once the connection has more to do than carry the body. net/http has then lifted the deadline.
	ended bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	if !b.ended {
		_ = b.control.SetReadDeadline(time.Now().Add(min(patience, time.Until(b.until))))
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}

type timedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	renewed time.Time
}

// renew does nothing within a second of the last time, since over HTTP/2 it costs more than a small write.
func (w *timedWriter) renew() {
	if now := time.Now(); now.Sub(w.renewed) > time.Second {
		w.renewed = now
		_ = w.control.SetWriteDeadline(now.Add(patience))
	}
}

func (w *timedWriter) Write(p []byte) (written int, _ error) {
	for part := range slices.Chunk(p, piece) {
		w.renew()
		n, err := w.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what an http.ResponseController calls.
func (w *timedWriter) FlushError() error {
	w.renew()
	return w.control.Flush()
}
