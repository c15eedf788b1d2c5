package realis

import (
	"bufio"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// roundTripGzip asks for gzip and unpacks it, as the pool would by itself. Unpacking is most of the
// cost of a large poll, and with this library the poll takes about 30% less.
func roundTripGzip(pool *http.Transport, r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept-Encoding", "gzip")
	response, err := pool.RoundTrip(r)
	if err != nil || !strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		return response, err
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength, response.Uncompressed = &gzipBody{packed: response.Body}, -1, true
	return response, nil
}

// A gzipBody reads nothing until it is read itself, so that a bad header is an error of the body and not of the request.
type gzipBody struct {
	packed io.ReadCloser
	plain  *gzip.Reader
	err    error
}

func (b *gzipBody) Read(p []byte) (int, error) {
	if b.plain == nil && b.err == nil {
		b.plain, b.err = gzip.NewReader(bufio.NewReaderSize(b.packed, 32<<10))
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.plain.Read(p)
}

func (b *gzipBody) Close() error { return b.packed.Close() }
