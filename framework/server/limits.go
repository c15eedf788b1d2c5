package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Limits bound what one request may ask of a Server. A field that is 0 has its default.
type Limits struct {
	// BodyBytes bounds the body of a request, but for an upload, which may have spec.MaxFileBytes. The default is 16 MiB.
	BodyBytes int64
	// PageSize is the most objects on a page of a list. The default is 1,000.
	PageSize int
}

func (l *Limits) setDefaults() error {
	if l.BodyBytes < 0 || l.PageSize < 0 {
		return errors.New("the Limits must not be negative")
	}
	l.BodyBytes, l.PageSize = cmp.Or(l.BodyBytes, 16<<20), cmp.Or(l.PageSize, 1000)
	return nil
}

// maxKey leaves room in a RequestKey for the number of a manifest's document.
const maxKey = 200

// admit holds a call to the limits, after its user has signed in and before any of its work is done.
// It returns the body to read, and the function to call when the request has ended.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, call *wire.Request) (body io.Reader, release func(), _ error) {
	limit := s.config.Limits.BodyBytes
	if call.Route == wire.PutFile.Route {
		limit = int64(spec.MaxFileBytes)
	}
	switch {
	case r.ContentLength > limit:
		return nil, nil, tooLarge(limit)
	case len(call.Key) > maxKey:
		return nil, nil, fmt.Errorf("%w: an %s may have at most %d bytes", framework.ErrInvalid, wire.KeyHeader, maxKey)
	}
	return boundedBody{http.MaxBytesReader(w, r.Body, limit)}, func() {}, nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("%w: its body may have at most %v", framework.ErrTooLarge, spec.Bytes(limit))
}

// boundedBody gives codes to the errors of a body.
type boundedBody struct{ io.Reader }

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if past, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, tooLarge(past.Limit)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return n, fmt.Errorf("%w: its body has been cut off: %w", framework.ErrInvalid, err)
	}
	return n, err
}
