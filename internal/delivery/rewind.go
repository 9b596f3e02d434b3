package delivery

import (
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// writerGrace is how long a retry waits for the failed try to stop reading the body.
const writerGrace = time.Second

// rewindingBody starts again with each round trip. reverse_proxy gives a retry the
// reader that the failed try has used up, and never calls GetBody.
//
// It rewinds before a round trip, and not on Close, which a transport may call when
// the next try is under way. So a try gets the exact bytes, or too few and fails.
type rewindingBody struct {
	open func() (io.ReadCloser, error)

	mu sync.Mutex
	// reader is nil at the start of the body.
	reader io.Reader
	// written is closed when the round trip has written its request. It is nil between round trips.
	written chan struct{}
	// buffered is true if a handler has read ahead. It has the start of the body, which must not come twice.
	buffered bool
}

// withRewindingBody returns a copy of r that a proxy can send more than once, if r has GetBody.
func withRewindingBody(r *http.Request) *http.Request {
	if r.GetBody == nil || r.ContentLength == 0 {
		return r
	}
	body := &rewindingBody{open: r.GetBody}
	trace := &httptrace.ClientTrace{GetConn: body.beginTrip, WroteRequest: body.endTrip}
	r = r.WithContext(httptrace.WithClientTrace(r.Context(), trace))
	r.Body = body
	return r
}

func (b *rewindingBody) beginTrip(string) {
	b.mu.Lock()
	written := b.written
	begun := b.reader != nil
	b.mu.Unlock()
	if written != nil && begun {
		select {
		case <-written:
		case <-time.After(writerGrace):
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.written = make(chan struct{})
	if !b.buffered {
		b.reader = nil
	}
}

func (b *rewindingBody) endTrip(httptrace.WroteRequestInfo) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.written != nil {
		close(b.written)
		b.written = nil
	}
}

func (b *rewindingBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		reader, err := b.open()
		if err != nil {
			return 0, err
		}
		b.reader = reader
		b.buffered = b.written == nil
	}
	return b.reader.Read(p)
}

func (*rewindingBody) Close() error { return nil }
