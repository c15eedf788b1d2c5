package local

import (
	"compress/gzip"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/internal/owner"
)

// serve answers on listener until Close, as the scheduler itself or as a standby.
func (s *Scheduler) serve(listener net.Listener, standby bool) {
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.route(w, r, standby) }),
		ReadHeaderTimeout: 30 * time.Second,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelError),
		ConnContext:       owner.ConnContext,
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.background.Add(1)
				s.do(func() { s.conns[conn] = !standby })
			case http.StateClosed:
				s.do(func() { delete(s.conns, conn) })
				s.background.Done()
			}
		},
	}
	s.servers = append(s.servers, server)
	s.background.Go(func() {
		if err := server.Serve(listener); s.ctx.Err() == nil {
			s.logger.Error("the scheduler has stopped listening", "error", err)
		}
	})
}

func (s *Scheduler) route(w http.ResponseWriter, r *http.Request, standby bool) {
	if reason := forgery(r); reason != "" {
		http.Error(w, "The embedded scheduler refuses "+reason+".", http.StatusForbidden)
		return
	}
	if s.turnAwayStranger(w, r) {
		return
	}
	first, rest, nested := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if !standby && (first == "j" || first == "logdata" || first == "filedata" || first == "download") {
		s.observer.ServeHTTP(w, r) // an observer belongs to its agent, and knows nothing of failovers
		return
	}
	if s.executor != nil {
		s.executor.CatchUp(r.Context())
	}
	view := s.leaderView(standby)
	switch {
	case r.URL.Path == "/health":
		writeText(w, http.StatusOK, "OK\n")
	case r.URL.Path == "/leaderhealth":
		view.writeHealth(w)
	case r.Header.Get("Bypass-Leader-Redirect") == "" && view.turnAway(w, r):
	case first == "api" && !nested:
		s.serveThrift(w, r, view.ready)
	case first == "apibeta" && nested:
		s.servePlain(w, r, rest, view.ready)
	default:
		s.servePage(w, r)
	}
}

func writeText(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain;charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	fmt.Fprint(w, text)
}

// writeErrorPage answers in HTML, as Aurora's web server does when it has no Thrift to give.
func writeErrorPage(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", "text/html;charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<html><body><h2>HTTP ERROR %d</h2><p>%s</p></body></html>\n", status, html.EscapeString(reason))
}

var compressors = sync.Pool{New: func() any {
	z, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return z
}}

func writeBody(w http.ResponseWriter, r *http.Request, contentType string, body []byte) {
	stream(w, r, contentType, func(to io.Writer) error {
		_, err := to.Write(body)
		return err
	})
}

// stream sends a reply, compressed if the client takes that. A failed write
// means that the client has gone, and there is nobody to tell.
func stream(w http.ResponseWriter, r *http.Request, contentType string, write func(io.Writer) error) {
	w.Header().Set("Content-Type", contentType)
	if !acceptsGzip(r) {
		_ = write(w)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	z := compressors.Get().(*gzip.Writer)
	defer compressors.Put(z)
	z.Reset(w)
	_ = write(z)
	_ = z.Close()
}

func acceptsGzip(r *http.Request) bool {
	for offer := range strings.SplitSeq(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", ""), ",") {
		if coding, weight, weighted := strings.Cut(offer, ";q="); strings.EqualFold(coding, "gzip") {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
