package realis

import (
	"bytes"
	"io"
	"net/http"
	"sync"
)

// spareBuffers hold replies while they are decoded, so that a poll need not allocate megabytes.
var spareBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// releaseBuffer gives a buffer to a later reply, unless it is too large to be kept alive by small ones.
func releaseBuffer(b *bytes.Buffer) {
	if b.Cap() <= 32<<20 {
		b.Reset()
		spareBuffers.Put(b)
	}
}

// readReply reads a body that starts like Thrift or a JSON list, up to limit bytes.
func readReply(into *bytes.Buffer, req request, response *http.Response, limit int64) error {
	// The first byte is read alone, so that an endless page of some other server is refused at once.
	_, err := into.ReadFrom(io.LimitReader(response.Body, 1))
	switch {
	case into.Len() > 0 && replyProtocol(into.Bytes()[0]) == "":
		return badReplyf("it is not Aurora's (Content-Type %.60q)", response.Header.Get("Content-Type"))
	case err != nil:
		return err
	case into.Len() == 0:
		return badReplyf("it is empty")
	}
	rest := &io.LimitedReader{R: response.Body, N: limit}
	if req.parts == nil {
		_, err = into.ReadFrom(rest)
	} else {
		err = req.parts.read(into, req.method, rest)
	}
	if rest.N == 0 {
		return tooLarge(limit)
	}
	return err
}

func tooLarge(limit int64) error { return badReplyf("it is larger than the limit of %d bytes", limit) }
