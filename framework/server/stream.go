package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/wire"
)

const (
	// firstBeat is how long the status of a quiet stream is held back, so that an early error can have its own.
	firstBeat = 100 * time.Millisecond
	// flushDelay lets the frames of a burst go out together.
	flushDelay = time.Millisecond
)

var errDraining = fmt.Errorf("the server is shutting down, so %w", framework.ErrClosed)

func (s *Server) serveStream(ctx context.Context, w http.ResponseWriter, r *http.Request, call *wire.Request) {
	if s.open.Err() != nil {
		fail(w, errDraining)
		return
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(s.open, func() { end(errDraining) })()
	// If this fails, so will the verb, in its own words.
	if call.Route.Named() {
		if found, err := service.Find(ctx, s.config.Service, call.Name); err == nil {
			call.Name = found.Value.Meta().Ref()
			w.Header().Set(wire.RefHeader, call.Name)
		}
	}
	if s.config.Authenticate != nil {
		var asking sync.WaitGroup
		defer asking.Wait()
		defer end(nil)
		asking.Go(func() { s.keepAsking(ctx, r, call.User, end) })
	}
	out := newFrameWriter(w)
	defer out.close()
	call.Send = func(frame any) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return out.send(frame)
	}
	_, err := call.Route.Serve(ctx, call)
	if ctx.Err() != nil { // then what has been sent may not be all
		err = context.Cause(ctx)
	}
	if begun := out.close(); err != nil && !begun {
		fail(w, err)
		return
	}
	// A reader who has gone needs no last frame.
	_ = out.write(wire.Frame[wire.Nothing]{End: true, Error: wire.ErrorOf(err)})
}

// keepAsking ends a stream once Config.Authenticate no longer takes its request for the same user.
func (s *Server) keepAsking(ctx context.Context, r *http.Request, user framework.User, end context.CancelCauseFunc) {
	for beats := time.Tick(wire.Heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-beats:
			if !s.stillSignedIn(r, user) {
				end(errRefused)
			}
		}
	}
}

// frameWriter sends frames, and an empty line when there are none. It has a timer and no goroutine.
type frameWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController
	encoder *json.Encoder

	// turn is no Mutex, since fake time would stand still while somebody waited for that.
	turn  chan struct{}
	timer *time.Timer
	// pending says that there is something to flush.
	begun, pending, closed bool
}

func newFrameWriter(w http.ResponseWriter) *frameWriter {
	f := &frameWriter{w: w, control: http.NewResponseController(w), encoder: newEncoder(w), turn: make(chan struct{}, 1)}
	defer f.lock()()
	f.timer = time.AfterFunc(firstBeat, f.beat)
	return f
}

func (f *frameWriter) lock() (unlock func()) {
	f.turn <- struct{}{}
	return func() { <-f.turn }
}

// prepare comes before each write.
func (f *frameWriter) prepare() {
	if !f.begun {
		f.begun = true
		f.w.Header().Set("Content-Type", "application/x-ndjson")
		f.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the frames back
	}
}

func (f *frameWriter) write(frame any) error {
	f.prepare()
	return f.encoder.Encode(frame)
}

func (f *frameWriter) send(frame any) error {
	defer f.lock()()
	err := f.write(frame)
	if !f.pending {
		f.pending = true
		f.timer.Reset(flushDelay)
	}
	return err
}

// beat needs no errors, since a write that fails ends the request's context.
func (f *frameWriter) beat() {
	defer f.lock()()
	if f.closed {
		return
	}
	if f.prepare(); !f.pending {
		_, _ = f.w.Write([]byte("\n"))
	}
	_ = f.control.Flush()
	f.pending = false
	f.timer.Reset(wire.Heartbeat)
}

// close leaves the ResponseWriter to the caller, and reports whether the reply has begun.
func (f *frameWriter) close() (begun bool) {
	defer f.lock()()
	f.closed = true
	f.timer.Stop()
	return f.begun
}
